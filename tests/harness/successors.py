"""What tests do to a job of scripted ranks, to take it to a successor."""

import signal
from typing import Any, Sequence

from .host import Host
from .scripted_rank import ScriptedRank, exchange_round, values
from .waiting import wait_until


def kill(*ranks: ScriptedRank) -> None:
    for rank in ranks:
        rank.process.signal(signal.SIGKILL)
    for rank in ranks:
        rank.process.wait()


def agree(members: Sequence[ScriptedRank], places: Sequence[Any]) -> Any:
    """Checks that these are the ranks of one working job, and gives what they all know of it."""
    assert [place["rank"] for place in places] == list(range(len(members)))
    shared = ["hosts", "root", "previous_ranks", "previous_rounds"]
    assert all(place[key] == places[0][key] for key in shared for place in places), places
    exchange_round(members, "after")
    return places[0]


def shrink(survivors: Sequence[ScriptedRank]) -> Any:
    return agree(survivors, values([rank.shrink() for rank in survivors]))


def evict(survivors: Sequence[ScriptedRank], after_ms: int = 700) -> Any:
    for rank in survivors:
        rank.set_timeout(after_ms)
    places = values([rank.shrink(evict=True) for rank in survivors])
    for rank in survivors:
        rank.set_timeout(60_000)
    return agree(survivors, places)


def newcomer(host: Host, root: str, **options: object) -> ScriptedRank:
    """It waits to be taken into the job "job"."""
    return ScriptedRank(host).start_join(job="job", root=root, grow=1, **options)


def wait_for_newcomers(root: Host, *waiting: ScriptedRank) -> None:
    """Until the root lists just these, in this order."""

    def listed() -> list[tuple[str, int]]:
        jobs = (job for job in root.status()["jobs"] if job["size"] > 0)
        return [(each["host"], each["pid"]) for job in jobs for each in job["newcomers"]]

    wanted = [(rank.host.name, rank.process.pid) for rank in waiting]
    wait_until(lambda: listed() == wanted, f"{root.name} to list the newcomers {wanted}")


def grow(ranks: Sequence[ScriptedRank], *newcomers: ScriptedRank) -> Any:
    """Takes in just these, in this order."""
    places = values([rank.grow(len(newcomers), len(newcomers)) for rank in ranks])
    values(newcomers)
    return agree([*ranks, *newcomers], places + values([rank.describe() for rank in newcomers]))
