"""Figures as the Markdown tables of docs/reference/performance.md."""

from collections.abc import Callable
from dataclasses import replace

from .accounting import PARTIES, QUANTITIES
from .figures import Figure
from .plan import OURS, US, Case, Entrant


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def size(count: float) -> str:
    return f"{number(count / (1 << 20))} MiB"


MEASURES = {
    "resident_bytes": ("resident", size),
    "cpu_percent": ("CPU", lambda percent: f"{percent:g}%"),
}


def table(title: str, header: list[str], rows: list[list[str]], alignment: str) -> str:
    """`alignment` has an l or an r for each column. A table without rows is left out."""
    if not rows:
        return ""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows)]
    rule = ["-" * (width - 1) + "-:"[side == "r"] for width, side in zip(widths, alignment)]
    lines = []
    for row in (header, rule, *rows):
        cells = zip(row, widths, alignment)
        padded = (cell.rjust(n) if side == "r" else cell.ljust(n) for cell, n, side in cells)
        lines.append(f"| {' | '.join(padded)} |\n")
    return f"### {title}\n\n{''.join(lines)}"


def column_name(entrant: Entrant) -> str:
    return str(entrant if entrant.system in OURS else replace(entrant, form=""))


def by_shape(
    figures: list[Figure], links: str, what: str, value: Callable[[Figure], float | None]
) -> str:
    chosen = [f for f in figures if f.case.kind == "exchange" and f.links == links]
    cells = {(f.case, column_name(f.entrant)): number(ms) for f in chosen if (ms := value(f))}
    columns = list(dict.fromkeys(column for _, column in cells))
    rows = [
        [str(case), *(cells.get((case, column), "") for column in columns)]
        for case in dict.fromkeys(case for case, _ in cells)
    ]
    title = f"{links.capitalize()}: {what} in ms"
    return table(title, ["Hosts × ranks", *columns], rows, "l" + "r" * len(columns))


def times(figures: list[Figure], links: str) -> str:
    return by_shape(figures, links, "median time", lambda f: f.median_ms)


def busiest(figures: list[Figure], links: str) -> str:
    what = "the busiest server's CPU time"
    return by_shape(figures, links, what, lambda f: f.measures.get("busiest_cpu_ms"))


def details(figures: list[Figure]) -> str:
    """Our figures, and those that have no place in another table: warm where there are both."""
    chosen = [f for f in figures if f.entrant.system == US or f.case.kind != "exchange"]
    chosen = [f for f in chosen if f.case.kind not in ("delay", "account")]
    warm = {(f.case, f.entrant) for f in chosen if f.links == "warm"}
    rows = []
    for figure in chosen:
        if figure.links == "cold" and (figure.case, figure.entrant) in warm:
            continue
        measures = [
            f"{label}: {show(figure.measures[name])}"
            for name, (label, show) in MEASURES.items()
            if name in figure.measures
        ]
        spread = f"{number(figure.min_ms)} to {number(figure.max_ms)}"
        row = [str(figure.case), str(figure.entrant), figure.links, number(figure.median_ms)]
        rows.append([*row, spread, str(figure.samples), "; ".join(measures)])
    header = ["Case", "System", "Links", "Median ms", "Range", "Samples", "Also measured"]
    return table("Details", header, rows, "lllrrrl")


def delays(figures: list[Figure]) -> str:
    """A round trip is what makes a time grow by twice as much as the delay does.

    The two longest delays give the count, since work on shared processors hides short waits.
    """
    series: dict[tuple[Case, Entrant, str], dict[int, float]] = {}
    for figure in figures:
        if figure.case.kind == "delay":
            key = figure.case, replace(figure.entrant, delay_ms=0), figure.links
            series.setdefault(key, {})[figure.entrant.delay_ms] = figure.median_ms
    columns = sorted({delay for medians in series.values() for delay in medians})
    rows = []
    for (case, entrant, links), medians in series.items():
        low, high = min(sorted(medians)[-2:]), max(medians)
        trips = f"{(medians[high] - medians[low]) / (2 * (high - low)):.1f}" if high > low else ""
        cells = [number(medians[delay]) if delay in medians else "" for delay in columns]
        rows.append([str(case), str(entrant), links, *cells, trips])
    header = ["Case", "System", "Links", *(f"{delay} ms" for delay in columns), "Round trips"]
    title = "Median time in ms, by the one-way delay between hosts"
    return table(title, header, rows, "lll" + "r" * (len(columns) + 1))


def accounts(figures: list[Figure]) -> str:
    columns = QUANTITIES | {"messages": "Messages in and out"}
    rows = []
    for figure in figures:
        if figure.case.kind == "account" and figure.links == "warm":
            for party, title in PARTIES.items():
                values = (figure.measures.get(f"{party}_{name}") for name in columns)
                cells = ["" if value is None else number(value) for value in values]
                rows.append([str(figure.case), str(figure.entrant), title, *cells])
    header = ["Case", "System", "Of", *columns.values()]
    return table("Used in one warm job", header, rows, "lll" + "r" * len(columns))


def report(figures: list[Figure]) -> str:
    parts = [part(figures, links) for part in (times, busiest) for links in ("warm", "cold")]
    return "\n".join(filter(None, [*parts, details(figures), delays(figures), accounts(figures)]))
