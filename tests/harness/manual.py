"""Reads the manual's pages, so that tests can run their samples. See docs/internals/testing.md."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .build import BUILD, SOURCE

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```\n", re.S | re.M)
FILE_NAME = re.compile(r"(?://|#) (\w+\.\w+)\n")
PROMPT = re.compile(r"^(node\d)?\$ (.*)\n", re.M)


def steady(line: str) -> str:
    """Without what differs from run to run: ages, the release, and the widths of columns."""
    line = re.sub(r"(?<!after )\b\d+m?s\b", "AGE", " ".join(line.split()))
    return re.sub(r"(?<=rdma-rendezvousd )[\d.]+", "RELEASE", line)


@dataclass
class Command:
    """A line of a `console` block, and the output under it."""

    host: str  # empty if the prompt names none
    line: str
    output: str

    def check(self, status: int, printed: str) -> None:
        """Ranks print in any order. A command must fail if its output is the tool's error."""
        wanted = sorted(map(steady, self.output.splitlines()))
        lines = sorted(map(steady, printed.splitlines()))
        patterns = [re.escape(line).replace(re.escape("..."), ".*") for line in wanted]
        report = f"$ {self.line}\nexited with {status}, and printed:\n{printed}"
        assert len(lines) == len(patterns) and all(map(re.fullmatch, patterns, lines)), report
        assert (status != 0) == self.output.startswith("rdma-rendezvous: "), report


class Page:
    def __init__(self, name: str) -> None:
        """`name` is relative to the project's root."""
        self.name = name
        self.path = SOURCE / name
        self.text = self.path.read_text()
        self.prose = FENCE.sub("", self.text)

    def blocks(self, language: str) -> list[str]:
        return [code for _, kind, code in FENCE.findall(self.text) if kind == language]

    def fragments(self, language: str) -> list[str]:
        """The blocks that are not whole files."""
        return [code for code in self.blocks(language) if not FILE_NAME.match(code)]

    def recipe(self, words: str) -> str:
        """The one line of the `sh` blocks that has these words."""
        (line,) = (line for line in "".join(self.blocks("sh")).splitlines() if words in line)
        return line

    def files(self) -> dict[str, str]:
        blocks = (code for _, _, code in FENCE.findall(self.text))
        return {name[1]: code for code in blocks if (name := FILE_NAME.match(code))}

    def save_files(self, folder: Path) -> None:
        for name, code in self.files().items():
            (folder / name).write_text(code)

    def sessions(self) -> list[list[Command]]:
        """The commands of each `console` block."""
        found = []
        for code in self.blocks("console"):
            before, *parts = PROMPT.split(code)
            assert not before, f"{self.name}: a console block must start with a prompt: {code}"
            triples = zip(parts[::3], parts[1::3], parts[2::3])
            found.append([Command(host or "", line, output) for host, line, output in triples])
        return found


def pages() -> list[Page]:
    paths = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/**/*.md"))]
    return [Page(str(path.relative_to(SOURCE))) for path in paths]


def install(prefix: Path) -> dict[str, str]:
    """Installs the build under test, and gives the variables with which a program finds it."""
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    (description,) = prefix.glob("**/rdma-rendezvous.pc")
    (module,) = prefix.glob("**/rdma_rendezvous/__init__.py")
    return {
        "PKG_CONFIG_PATH": str(description.parent),
        "LD_LIBRARY_PATH": str(description.parents[1]),
        "PYTHONPATH": str(module.parents[1]),
    }


def shell(script: str, folder: Path) -> tuple[str, ...]:
    """The command that runs a script as a reader would, with that folder as the home."""
    return "bash", "-c", f"cd {folder}; HOME=$PWD; exec 2>&1; {script}"
