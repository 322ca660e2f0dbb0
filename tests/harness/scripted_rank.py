"""Ranks that use the library and live through many calls."""

import json
import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Iterable, Mapping, Optional, Sequence

from .host import Host
from .waiting import PATIENCE


@dataclass
class Answer:
    ms: int  # how long the call took, by the rank's own clock
    notices: list[str]
    value: Any = None
    error: Optional[str] = None
    message: str = ""
    ranks: list[int] = field(default_factory=list)


class ScriptedRank:
    """A call returns at once. Collect each with value(), failure() or answer(), in order."""

    def __init__(
        self,
        host: Host,
        uid: Optional[int] = None,
        under: Sequence[object] = (),
        env: Optional[Mapping[str, object]] = None,
    ) -> None:
        """`under` is the start of a command line that runs it."""
        self.host = host
        self.process = host.spawn(*under, host.programs / "scripted-rank", uid=uid, env=env)
        self._read = 0

    def send(self, *words: object) -> "ScriptedRank":
        with suppress(BrokenPipeError):  # its death shows when the answer is collected
            self.process.write(("\t".join(map(str, words)) + "\n").encode())
        return self

    def start_join(self, **options: object) -> "ScriptedRank":
        """Takes job, rank, size, root, hosts, network, secret, replace, grow and timeout (ms)."""
        return self.send("join", *(word for pair in options.items() for word in pair))

    def join(self, **options: object) -> "ScriptedRank":
        self.start_join(**options).value()
        return self

    def set_timeout(self, ms: int) -> None:
        self.send("timeout", ms).value()

    def exchange(self, value: object) -> "ScriptedRank":
        return self.send("exchange", json.dumps(value))

    def each(self, parts: Mapping[int, object]) -> "ScriptedRank":
        """Its value is a list of [source, part]."""
        return self.send("each", *(w for to, part in parts.items() for w in (to, json.dumps(part))))

    def pattern(self, size: int) -> "ScriptedRank":
        """Exchanges that many bytes. Its value is the size of each payload that came intact."""
        return self.send("pattern", size)

    def barrier(self) -> "ScriptedRank":
        return self.send("barrier")

    def describe(self) -> "ScriptedRank":
        """Its value tells of the rank's place in its job, as do those of the next four, after
        which the rank makes its calls in the new job."""
        return self.send("describe")

    def shrink(self, evict: bool = False) -> "ScriptedRank":
        return self.send("evict" if evict else "shrink")

    def grow(self, at_least: int = 0, at_most: Optional[int] = None) -> "ScriptedRank":
        """Its value is None if nobody was taken in."""
        return self.send("grow", at_least, at_most)

    def replace(self) -> "ScriptedRank":
        return self.send("replace")

    def split(self, color: Optional[int], key: int = 0) -> "ScriptedRank":
        return self.send("split", color, key)

    def return_to_parent(self) -> None:
        self.send("parent").value()

    def wait_for_loss(self, ms: Optional[int] = None) -> "ScriptedRank":
        """Its value is a list of [rank, cause]."""
        return self.send("loss") if ms is None else self.send("loss", ms)

    def cancel(self) -> None:
        self.process.signal(signal.SIGUSR1)

    def leave(self) -> None:
        self.send("leave").value()

    def poll(self) -> Optional[Answer]:
        with self.process.out_file.open("rb") as output:
            output.seek(self._read)
            line = output.readline()
        if not line.endswith(b"\n"):
            return None
        self._read += len(line)
        return Answer(**json.loads(line))

    def answer_unless_dead(self) -> Optional[Answer]:
        start = time.monotonic()
        while self.process.running:
            if answer := self.poll():
                return answer
            waited = time.monotonic() - start
            assert waited < PATIENCE, f"no answer from {self.process}"
            time.sleep(min(0.0005 + waited / 10, 0.02))
        return self.poll()

    def answer(self) -> Answer:
        answer = self.answer_unless_dead()
        assert answer, f"the rank died: {self.process}"
        return answer

    def value(self) -> Any:
        answer = self.answer()
        assert not answer.error, f"on {self.host.name}: {answer}"
        return answer.value

    def failure(self, error: str, ranks: Optional[list[int]] = None) -> Answer:
        answer = self.answer()
        assert answer.error == error, f"on {self.host.name}: {answer}"
        assert ranks is None or answer.ranks == ranks, f"on {self.host.name}: {answer}"
        return answer


def join_all(hosts: Sequence[Host], /, **options: object) -> list[ScriptedRank]:
    """Rank r runs on hosts[r]. A mesh job is by default called "job", and rooted on hosts[0]."""
    if "network" not in options:
        options = {"job": "job", "size": len(hosts), "root": hosts[0].name, **options}
    ranks = [ScriptedRank(host).start_join(rank=r, **options) for r, host in enumerate(hosts)]
    values(ranks)
    return ranks


def values(ranks: Iterable[ScriptedRank]) -> list[Any]:
    return [rank.value() for rank in list(ranks)]


def exchange_round(ranks: Sequence[ScriptedRank], label: object = "") -> None:
    """One exchange by all, which must give each the right vector."""
    vector = [f"{label} from {r}" for r in range(len(ranks))]
    assert values(rank.exchange(mine) for rank, mine in zip(ranks, vector)) == [vector] * len(ranks)


def running_job(hosts: Sequence[Host], /, **options: object) -> list[ScriptedRank]:
    """As join_all, and they have made their first call."""
    ranks = join_all(hosts, **options)
    exchange_round(ranks, "first")
    return ranks
