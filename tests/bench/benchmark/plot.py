"""Time against ranks as an SVG, on logarithmic axes, with a panel for warm and one for cold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from .figures import Figure
from .plan import US

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
LINES = {
    US: ("rdma-rendezvous", "#0072b2"),
    "tree-floor": ("tree floor", "#000000"),
    "tcpstore": ("TCPStore", "#d55e00"),
    "pmix": ("PMIx", "#009e73"),
    "openmpi": ("Open MPI", "#e69f00"),
    "ibverbs-rs": ("ibverbs-rs", "#cc79a7"),
}
WIDTH, HEIGHT, TOP, BOTTOM, PANEL_WIDTH = 760, 380, 36, 296, 300
RANKS_A_HOST = 8


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return round(self.start + share * (self.end - self.start), 1)


def text(x: float, y: float, content: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{content}</text>'


def line(points: list[tuple[float, float]], system: str) -> str:
    path = " ".join(f"{x},{y}" for x, y in points)
    style = f'stroke="{LINES[system][1]}" stroke-width="{3 if system == US else 1.5}"'
    dashes = ' stroke-dasharray="5 3"' if system == "tree-floor" else ""
    return f'<polyline points="{path}" fill="none" {style}{dashes}/>'


def panel(figures: list[Figure], links: str, left: int) -> Iterator[str]:
    ranks = sorted({figure.case.ranks for figure in figures})
    exponents = [math.log10(figure.median_ms) for figure in figures]
    decades = range(math.floor(min(exponents)), math.floor(max(exponents)) + 2)
    x = Axis(ranks[0] / 1.3, ranks[-1] * 1.3, left, left + PANEL_WIDTH)
    y = Axis(10 ** decades[0], 10 ** decades[-1], BOTTOM, TOP)

    middle = left + PANEL_WIDTH / 2
    yield f'<g font-weight="bold">{text(middle, TOP - 14, links.capitalize())}</g>'
    yield text(middle, BOTTOM + 38, f"ranks, {RANKS_A_HOST} a host")
    for ms in (10**decade for decade in decades):
        yield f'<path d="M{left} {y(ms)}h{PANEL_WIDTH}" stroke="#ddd"/>'
        yield text(left - 6, y(ms) + 4, f"{ms:g} ms" if ms < 1000 else f"{ms / 1000:g} s", "end")
    for count in ranks:
        yield text(x(count), BOTTOM + 18, f"{count:,}")
    for system, (_, colour) in reversed(LINES.items()):
        own = [f for f in figures if f.entrant.system == system and f.links == links]
        points = sorted((x(figure.case.ranks), y(figure.median_ms)) for figure in own)
        if points:
            yield line(points, system)
        for across, down in points:
            yield f'<circle cx="{across}" cy="{down}" r="3" fill="{colour}"/>'


def legend(figures: list[Figure]) -> Iterator[str]:
    left, middle = 64, HEIGHT - 18
    for system, (name, _) in LINES.items():
        if any(figure.entrant.system == system for figure in figures):
            yield line([(left, middle), (left + 22, middle)], system)
            yield text(left + 28, middle + 4, name, "start")
            left += 42 + 6 * len(name)


def draw(figures: list[Figure]) -> str:
    shown = [
        figure
        for figure in figures
        if figure.case.kind == "exchange"
        and figure.case.ranks == RANKS_A_HOST * figure.case.hosts
        and figure.entrant.system in LINES
        and (figure.entrant.system != US or figure.entrant.form == "host-list")
    ]
    if not shown:
        raise ValueError(f"there is no case with {RANKS_A_HOST} ranks a host to draw")
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="12" fill="#222">',
        "<title>Median time until every rank holds every value, against ranks</title>",
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        *panel(shown, "warm", 64),
        *panel(shown, "cold", 440),
        *legend(shown),
        "</svg>",
    ]
    return "\n".join(elements) + "\n"
