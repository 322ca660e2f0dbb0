"""What is measured: cases, the systems that run in each, and how many samples they give."""

import re
from dataclasses import dataclass, replace

US = "rdma-rendezvous"
RELEASE = "release"  # the latest one's daemons and library, under the same driver
OURS = (US, RELEASE)
SYSTEMS = (*OURS, "tree-floor", "floor", "tcpstore", "pmix", "openmpi", "ibverbs-rs")
QUICK_SYSTEMS = (US, "tree-floor", "tcpstore")

ENDPOINT_SIZE = 240  # as in drivers/payload.hpp

# The ways in which we do an exchange: see drivers/rendezvous.cpp.
OUR_FORMS = ("host-list", "no-list", "no-launcher", "later-call")
TCPSTORE_FORMS = ("append", "multi-get")
FORMS = (*OUR_FORMS, *TCPSTORE_FORMS)

NAMED_CASES = {
    "links": "64x8",
    "after": "8x1",
    "delay": "16x8",
    "account": "8x8",
    "per-peer": "32x8",
    "memory": "4x8",
    "pairwise": "8x8",
    "idle": "8x8",
}
CASES = ("2x8", "8x8", "32x8", "128x8", "64x1", "240x1", "512x8", *NAMED_CASES)
QUICK_CASES = ("8x8", "32x8")


@dataclass(frozen=True)
class Case:
    kind: str  # "exchange", or one of NAMED_CASES
    hosts: int
    ranks: int

    @staticmethod
    def parse(text: str) -> "Case":
        """Reads "32x8", "per-peer" or "per-peer:4x2"."""
        kind, _, shape = text.rpartition(":")
        if text in NAMED_CASES:
            kind, shape = text, NAMED_CASES[text]
        match = re.fullmatch(r"([1-9]\d{0,3})x([1-9]\d{0,3})", shape)
        if not match or (kind and kind not in NAMED_CASES):
            names = ", ".join(NAMED_CASES)
            raise ValueError(f'"{text}" is not HOSTSxRANKS, NAME or NAME:HOSTSxRANKS ({names})')
        return Case(kind or "exchange", int(match[1]), int(match[1]) * int(match[2]))

    @property
    def value_size(self) -> int:
        return {"memory": 1 << 20, "per-peer": 64}.get(self.kind, ENDPOINT_SIZE)

    def __str__(self) -> str:
        shape = f"{self.hosts} × {self.ranks // self.hosts}"
        return shape if self.kind == "exchange" else f"{self.kind}, {shape}"


@dataclass(frozen=True)
class Entrant:
    """One way in which one system does a case."""

    system: str
    form: str = ""
    radix: int | None = None
    settings: str = ""  # more lines for our daemons' configuration, with "; " between them
    after: str = ""  # the shape of the job that comes before each warm one
    delay_ms: int = 0  # one way, between any two hosts

    def __str__(self) -> str:
        radix = f"radix {self.radix}" if self.radix else ""
        after = f"after {self.after}" if self.after else ""
        delay = f"{self.delay_ms} ms" if self.delay_ms else ""
        details = ", ".join(filter(None, (self.form, radix, self.settings, after, delay)))
        return f"{self.system} ({details})" if details else self.system

    def configuration(self) -> str:
        radix = f"radix = {self.radix}\n" if self.radix else ""
        return radix + self.settings.replace("; ", "\n") + "\n"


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
    "floor": FAST,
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


def earlier_shapes(case: Case) -> list[str]:
    """The case's own shape, then more ranks a host, fewer, and fewer hosts."""
    hosts, each = case.hosts, case.ranks // case.hosts
    shapes = [(hosts, each), (hosts, max(8, 2 * each)), (hosts, 1), (max(1, hosts // 2), each)]
    return [f"{count}x{ranks}" for count, ranks in dict.fromkeys(shapes)]


def our_forms(case: Case, chosen: list[str]) -> list[str]:
    usual = {
        "exchange": ["host-list", "no-list"],
        "links": ["host-list"],
        "delay": ["host-list", "no-list", "later-call"],
        "account": ["host-list", "no-list"],
        "after": ["host-list", "no-list", "no-launcher"],
    }
    if case.kind in usual:
        return [form for form in chosen if form in OUR_FORMS] or usual[case.kind]
    return ["each", "plain"] if case.kind == "per-peer" else [""]


def peers(case: Case, forms: list[str]) -> list[Entrant]:
    chosen = [form for form in forms if form in TCPSTORE_FORMS]
    tcpstore = [Entrant("tcpstore", form) for form in chosen or TCPSTORE_FORMS]
    # One rank a host is there to try us against the fastest peers only.
    slow = ["pmix", "openmpi", "ibverbs-rs"] if case.ranks > case.hosts else []
    release = [Entrant(RELEASE, form) for form in forms if form in OUR_FORMS]
    release = release or [Entrant(RELEASE, "host-list")]
    floors = [Entrant("tree-floor"), Entrant("floor")]
    by_kind = {
        "exchange": [*release, *floors, *tcpstore, *map(Entrant, slow)],
        "delay": [Entrant("tree-floor"), *tcpstore],
        "account": [*release, Entrant("tree-floor")],
        "pairwise": [Entrant("ibverbs-rs")],
    }
    return by_kind.get(case.kind, [])


@dataclass(frozen=True)
class Choice:
    """Which entrants are wanted. A system of which `forms` names none runs in its usual ones."""

    systems: list[str]
    forms: list[str]
    radixes: list[int | None]
    settings: str
    delays_ms: list[int]


def entrants(case: Case, choice: Choice) -> list[Entrant]:
    everyone = [
        Entrant(US, form, radix, choice.settings)
        for radix in choice.radixes
        for form in our_forms(case, choice.forms)
    ]
    everyone += peers(case, choice.forms)
    if case.kind == "after":
        everyone = [replace(us, after=shape) for us in everyone for shape in earlier_shapes(case)]
    elif case.kind == "delay":
        everyone = [replace(one, delay_ms=ms) for one in everyone for ms in choice.delays_ms]
    return [entrant for entrant in everyone if entrant.system in choice.systems]


def full_effort(case: Case, entrant: Entrant) -> Effort | None:
    if case.kind == "idle":
        return Effort(1, 0)
    if case.kind == "memory":
        return Effort(3, 0)
    if case.kind == "links":
        return Effort(1, 3)
    if case.kind == "account":
        return Effort(1, 11)
    if case.kind in ("after", "delay"):
        return Effort(3, 7)
    if case.kind != "exchange" and entrant.system == US:
        return Effort(5, 3)
    efforts = EFFORTS[entrant.form if entrant.system == "tcpstore" else entrant.system]
    return next((effort for most, effort in efforts.items() if case.ranks <= most), None)


def effort(case: Case, entrant: Entrant, quick: bool) -> Effort | None:
    """None if the entrant sits this case out."""
    full = full_effort(case, entrant)
    if not (quick and full):
        return full
    return None if entrant.form == "multi-get" else Effort(min(full.trials, 3), full.warm_jobs)
