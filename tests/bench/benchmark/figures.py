"""A figure is the summary of one entrant's cold or warm samples, and one line of JSON."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .outcome import Outcome
from .plan import Case, Entrant


@dataclass(frozen=True)
class Figure:
    case: Case
    entrant: Entrant
    links: str  # "cold" or "warm"
    median_ms: float
    min_ms: float
    max_ms: float
    samples: int
    late: int  # samples in which a rank missed the release
    measures: dict[str, float]  # the median of busiest_cpu_ms, and the most of the others

    def to_json(self) -> str:
        line = {
            "system": self.entrant.system,
            "hosts": self.case.hosts,
            "ranks": self.case.ranks,
            "links": self.links,
            "median_ms": self.median_ms,
            "min_ms": self.min_ms,
            "max_ms": self.max_ms,
            "samples": self.samples,
            "late": self.late,
            "case": self.case.kind,
            "form": self.entrant.form or None,
            "settings": self.entrant.settings or None,
            "delay_ms": self.entrant.delay_ms or None,
            **self.measures,
        }
        return json.dumps({key: value for key, value in line.items() if value is not None})

    @staticmethod
    def from_json(text: str) -> "Figure":
        line = json.loads(text)
        take = line.pop
        return Figure(
            Case(take("case"), take("hosts"), take("ranks")),
            Entrant(take("system"), take("form", ""), take("settings", ""), take("delay_ms", 0)),
            take("links"),
            take("median_ms"),
            take("min_ms"),
            take("max_ms"),
            take("samples"),
            take("late"),
            line,
        )


def load(path: Path) -> list[Figure]:
    return [Figure.from_json(line) for line in path.read_text().splitlines() if line.strip()]


def summarise(case: Case, entrant: Entrant, outcomes: list[Outcome]) -> Iterable[Figure]:
    names = outcomes[0].measures
    measures = {name: max(outcome.measures[name] for outcome in outcomes) for name in names}
    for links, jobs in (("warm", slice(1, None)), ("cold", slice(0, 1))):
        samples = [ms for outcome in outcomes for ms in outcome.samples_ms[jobs]]
        late = sum(sum(outcome.late[jobs]) for outcome in outcomes)
        if not samples:
            continue
        median, least, most = round(statistics.median(samples), 4), min(samples), max(samples)
        busiest = statistics.median(ms for outcome in outcomes for ms in outcome.busiest_ms[jobs])
        own = measures | ({"busiest_cpu_ms": round(busiest, 4)} if busiest else {})
        yield Figure(case, entrant, links, median, least, most, len(samples), late, own)


def keep_best_tcpstore(figures: list[Figure]) -> list[Figure]:
    """Keeps only TCPStore's fastest cold and fastest warm figure of a plain exchange."""
    forms = [f for f in figures if f.entrant.system == "tcpstore" and f.case.kind == "exchange"]
    best = {form.links: form for form in sorted(forms, key=lambda form: -form.median_ms)}
    return [figure for figure in figures if figure not in forms or figure is best[figure.links]]
