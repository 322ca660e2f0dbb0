"""Runs clang-tidy on sources, grouped as a build folder compiles them: tidy.py FOLDER SOURCE...

Nearly all of clang-tidy's time goes on headers, so a part's sources are read as one. They are
joined and not included, because some checks look only at the main file.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# libstdc++ 12 calls what it has itself deprecated, and new Clangs blame the caller. The build still
# refuses our own use of it.
OPTIONS = ["-Wreserved-identifier", "-fno-caret-diagnostics", "-U__DEPRECATED"]


@dataclass
class Unit:
    file: Path
    sources: list[Path]
    options: list[str]


def read_unit(entry: dict[str, str]) -> Unit:
    file = Path(entry["file"])
    sources = [file]
    if file.parent.name == "Unity":
        sources = [Path(path) for path in re.findall('#include "(.*)"', file.read_text())]
    words = shlex.split(entry["command"])
    return Unit(file, sources, words[1:words.index("-o")])


def check(unit: Unit) -> bool:
    lines = [
        (f"{source}:{number}:", line)
        for source in unit.sources
        for number, line in enumerate(source.read_text().splitlines(), 1)
    ]
    file = unit.file
    if unit.sources != [file]:
        file = file.with_stem("joined")
        file.write_text("".join(f"{line}\n" for _, line in lines))
    folders = {f"-iquote{source.parent}" for source in unit.sources}
    command = [os.environ.get("CLANG_TIDY", "clang-tidy"), "--quiet", str(file), "--"]
    done = subprocess.run(
        [*command, *unit.options, *folders, *OPTIONS],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    place = re.compile(re.escape(str(file)) + r":(\d+):")
    print(place.sub(lambda found: lines[int(found[1]) - 1][0], done.stdout), end="", flush=True)
    return done.returncode == 0


def main() -> int:
    folder, *wanted = (Path(word).resolve() for word in sys.argv[1:])
    units = map(read_unit, json.loads((folder / "compile_commands.json").read_text()))
    chosen = [unit for unit in units if not set(wanted).isdisjoint(unit.sources)]
    # A source that this configuration does not build, for want of its library, cannot be parsed.
    for source in sorted(set(wanted).difference(*(unit.sources for unit in chosen))):
        print(f"NOT CHECKED by clang-tidy, since it is not built here: {source}", file=sys.stderr)
    chosen.sort(key=lambda unit: -len(unit.sources))
    workers = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(workers) as pool:
        return 0 if all(list(pool.map(check, chosen))) else 1


if __name__ == "__main__":
    sys.exit(main())
