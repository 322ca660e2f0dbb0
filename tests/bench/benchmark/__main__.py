"""The command line, and the order in which trials run."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from . import plan, plot, tables, trial
from .figures import Figure, keep_best_tcpstore, load, summarise
from .outcome import Outcome, TrialError
from .plan import Case, Effort, Entrant
from .programs import REMEDIES, locate

T = TypeVar("T")


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def list_of(parse: Callable[[str], T]) -> Callable[[str], list[T]]:
    def parse_list(text: str) -> list[T]:
        try:
            return list(dict.fromkeys(parse(word) for word in text.split(",")))
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_list


def between(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f'"{text}" is not a number from {low} to {high}')
        return int(text)

    return parse


def one_of(names: Sequence[str]) -> Callable[[str], str]:
    def parse(name: str) -> str:
        if name not in names:
            raise ValueError(f'"{name}" is not one of {", ".join(names)}')
        return name

    return parse


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", allow_abbrev=False)
    add = parser.add_argument
    add("--quick", action="store_true", help="only 8x8 and 32x8, and only the fast systems")
    add("--json", action="store_true", help="print a line of JSON for each figure, not tables")
    add("--cases", type=list_of(Case.parse), help=f"default: {','.join(plan.CASES)}")
    add("--systems", type=list_of(one_of(plan.SYSTEMS)), help=f"default: {','.join(plan.SYSTEMS)}")
    add("--forms", type=list_of(one_of(plan.FORMS)), default=[], help=",".join(plan.FORMS))
    add("--trials", type=between(1, 1000), help="fresh starts, each of which gives a cold sample")
    add("--jobs", type=between(0, 10000), help="warm samples in each trial")
    add("--delays", type=list_of(between(1, 100)), default="20,40", help="one way, in ms")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="configure our daemons")
    add("--load", type=Path, metavar="FILE", help="take the figures from saved --json output")
    add("--plot", type=Path, metavar="FILE", help="also draw time against ranks, as an SVG")
    return parser.parse_args()


def choose_efforts(
    case: Case, systems: list[str], options: argparse.Namespace
) -> dict[Entrant, Effort]:
    efforts = {}
    choice = plan.Choice(systems, options.forms, "; ".join(options.set), options.delays)
    for entrant in plan.entrants(case, choice):
        if usual := plan.effort(case, entrant, options.quick):
            # An entrant without warm jobs cannot have any.
            keep_jobs = options.jobs is None or usual.warm_jobs == 0
            warm_jobs = usual.warm_jobs if keep_jobs else options.jobs
            efforts[entrant] = Effort(options.trials or usual.trials, warm_jobs)
    return efforts


def interleave(efforts: dict[Entrant, Effort]) -> list[Entrant]:
    """Spreads each entrant's trials evenly, so that a slow spell of the machine hits them all."""
    turns = [
        ((index + 0.5) / effort.trials, entrant)
        for entrant, effort in efforts.items()
        for index in range(effort.trials)
    ]
    return [entrant for _, entrant in sorted(turns, key=lambda turn: turn[0])]


def measure_case(
    programs: dict[str, str], case: Case, efforts: dict[Entrant, Effort]
) -> tuple[list[Figure], bool]:
    """The figures, and whether every trial worked. An entrant that fails once gets none."""
    outcomes: dict[Entrant, list[Outcome]] = {entrant: [] for entrant in efforts}
    for entrant in interleave(efforts):
        if entrant not in outcomes:
            continue
        try:
            jobs = 1 + efforts[entrant].warm_jobs
            outcomes[entrant].append(trial.run(programs, case, entrant, jobs))
        except TrialError as error:
            say(f"{entrant} FAILED at {case}:\n{error}")
            del outcomes[entrant]
    figures = [f for entrant, own in outcomes.items() for f in summarise(case, entrant, own)]
    return keep_best_tcpstore(figures), len(outcomes) == len(efforts)


def measure(options: argparse.Namespace) -> tuple[list[Figure], bool]:
    programs = locate()
    wanted = options.systems or (plan.QUICK_SYSTEMS if options.quick else plan.SYSTEMS)
    for name in options.systems or plan.SYSTEMS:
        if name not in programs:
            say(f"could not find {name}: {REMEDIES[name]}")
    systems = [name for name in wanted if name in programs]

    figures, worked = [], True
    usual_cases = plan.QUICK_CASES if options.quick else plan.CASES
    for case in options.cases or map(Case.parse, usual_cases):
        start = time.monotonic()
        new, all_worked = measure_case(programs, case, choose_efforts(case, systems, options))
        say(f"{case}: {len(new)} figures in {time.monotonic() - start:.0f} s")
        if options.json:
            for figure in new:
                print(figure.to_json(), flush=True)
        figures += new
        worked &= all_worked
    return figures, worked


def main() -> int:
    options = parse_options()
    figures, worked = (load(options.load), True) if options.load else measure(options)
    if late := sum(figure.late for figure in figures):
        say(f"ranks missed the release in {late} samples. Is the machine busy?")
    if options.load or not options.json:
        print(tables.report(figures), end="")
    if options.plot:
        options.plot.write_text(plot.draw(figures))
    return 0 if worked and figures else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError) as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
