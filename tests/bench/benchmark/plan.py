"""What is measured: cases, the systems that run in each, and how many samples they give."""

import re
from dataclasses import dataclass, replace

US = "rdma-rendezvous"
RELEASE = "release"  # the latest one's daemons and library, under the same driver
OURS = (US, RELEASE)
SYSTEMS = (*OURS, "tree-floor", "tcpstore", "pmix", "openmpi", "ibverbs-rs")
QUICK_SYSTEMS = (US, "tree-floor", "tcpstore")

ENDPOINT_SIZE = 240  # as in drivers/payload.hpp

# The ways in which we do an exchange: see drivers/rendezvous.cpp.
OUR_FORMS = ("host-list", "later-call")
TCPSTORE_FORMS = ("append", "multi-get")
FORMS = (*OUR_FORMS, *TCPSTORE_FORMS)

NAMED_CASES = {"delay": "16x8", "account": "8x8", "idle": "8x8"}
CASES = ("2x8", "8x8", "32x8", "128x8", "64x1", "240x1", *NAMED_CASES)
QUICK_CASES = ("8x8", "32x8")


@dataclass(frozen=True)
class Case:
    kind: str  # "exchange", or one of NAMED_CASES
    hosts: int
    ranks: int

    @staticmethod
    def parse(text: str) -> "Case":
        """Reads "32x8", "delay" or "delay:4x2"."""
        kind, _, shape = text.rpartition(":")
        if text in NAMED_CASES:
            kind, shape = text, NAMED_CASES[text]
        match = re.fullmatch(r"([1-9]\d{0,3})x([1-9]\d{0,3})", shape)
        if not match or (kind and kind not in NAMED_CASES):
            names = ", ".join(NAMED_CASES)
            raise ValueError(f'"{text}" is not HOSTSxRANKS, NAME or NAME:HOSTSxRANKS ({names})')
        return Case(kind or "exchange", int(match[1]), int(match[1]) * int(match[2]))

    def __str__(self) -> str:
        shape = f"{self.hosts} × {self.ranks // self.hosts}"
        return shape if self.kind == "exchange" else f"{self.kind}, {shape}"


@dataclass(frozen=True)
class Entrant:
    """One way in which one system does a case."""

    system: str
    form: str = ""
    settings: str = ""  # more lines for our daemons' configuration, with "; " between them
    delay_ms: int = 0  # one way, between any two hosts

    def __str__(self) -> str:
        delay = f"{self.delay_ms} ms" if self.delay_ms else ""
        details = ", ".join(filter(None, (self.form, self.settings, delay)))
        return f"{self.system} ({details})" if details else self.system

    def configuration(self) -> str:
        return self.settings.replace("; ", "\n") + "\n"


@dataclass(frozen=True)
class Effort:
    """A trial starts everything anew. Its first job is a cold sample, and the rest are warm."""

    trials: int
    warm_jobs: int


# By system: the effort up to each number of ranks. Past the last, a trial would take a minute.
FAST = {64: Effort(9, 7), 256: Effort(9, 5), 1024: Effort(3, 3), 8192: Effort(2, 3)}
EFFORTS = {
    US: FAST,
    RELEASE: FAST,
    "tree-floor": FAST,
    "append": {
        16: Effort(5, 7),
        64: Effort(9, 7),
        256: Effort(7, 5),
        1024: Effort(3, 3),
        4096: Effort(1, 2),
    },
    "multi-get": {64: Effort(2, 7), 256: Effort(1, 5)},
    "pmix": {64: Effort(3, 2), 256: Effort(1, 1)},
    "openmpi": {16: Effort(3, 3), 64: Effort(2, 3), 256: Effort(1, 3)},
    "ibverbs-rs": {64: Effort(5, 0), 256: Effort(2, 0)},
}


def our_forms(case: Case, chosen: list[str]) -> list[str]:
    usual = ["host-list", "later-call"] if case.kind == "delay" else ["host-list"]
    return [form for form in chosen if form in OUR_FORMS] or usual


def peers(case: Case, forms: list[str]) -> list[Entrant]:
    chosen = [form for form in forms if form in TCPSTORE_FORMS]
    tcpstore = [Entrant("tcpstore", form) for form in chosen or TCPSTORE_FORMS]
    # One rank a host is there to try us against the fastest peers only.
    slow = ["pmix", "openmpi", "ibverbs-rs"] if case.ranks > case.hosts else []
    release = [Entrant(RELEASE, form) for form in forms if form in OUR_FORMS]
    release = release or [Entrant(RELEASE, "host-list")]
    by_kind = {
        "exchange": [*release, Entrant("tree-floor"), *tcpstore, *map(Entrant, slow)],
        "delay": [Entrant("tree-floor"), *tcpstore],
        "account": [*release, Entrant("tree-floor")],
    }
    return by_kind.get(case.kind, [])


@dataclass(frozen=True)
class Choice:
    """Which entrants are wanted. A system of which `forms` names none runs in its usual ones."""

    systems: list[str]
    forms: list[str]
    settings: str
    delays_ms: list[int]


def entrants(case: Case, choice: Choice) -> list[Entrant]:
    everyone = [Entrant(US, form, choice.settings) for form in our_forms(case, choice.forms)]
    everyone += peers(case, choice.forms)
    if case.kind == "delay":
        everyone = [replace(one, delay_ms=ms) for one in everyone for ms in choice.delays_ms]
    return [entrant for entrant in everyone if entrant.system in choice.systems]


def full_effort(case: Case, entrant: Entrant) -> Effort | None:
    if case.kind == "idle":
        return Effort(1, 0)
    if case.kind == "account":
        return Effort(1, 11)
    if case.kind == "delay":
        return Effort(3, 7)
    efforts = EFFORTS[entrant.form if entrant.system == "tcpstore" else entrant.system]
    return next((effort for most, effort in efforts.items() if case.ranks <= most), None)


def effort(case: Case, entrant: Entrant, quick: bool) -> Effort | None:
    """None if the entrant sits this case out."""
    full = full_effort(case, entrant)
    if not (quick and full):
        return full
    return None if entrant.form == "multi-get" else Effort(min(full.trials, 3), full.warm_jobs)
