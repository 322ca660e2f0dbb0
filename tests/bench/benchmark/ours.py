"""A trial of rdma-rendezvous: real daemons, and what each kind of case does with them."""

import os
import time
from pathlib import Path

from . import accounting
from .daemons import Daemons
from .hosts import address, host_list, write_network
from .outcome import Outcome, drive
from .plan import RELEASE, US, Case, Entrant

SETTLE_SECONDS = 0.5  # for the daemons to clear a job away


class Trial:
    def __init__(self, programs: dict[str, str], case: Case, entrant: Entrant) -> None:
        self.driver, self.case, self.entrant = programs[US], case, entrant
        release = Path(programs[RELEASE]) if entrant.system == RELEASE else None
        self.library = release / "lib" if release else None
        if release:
            programs = programs | {"daemon": str(release / "bin/rdma-rendezvousd")}
        self.daemons = Daemons(programs, case.hosts, entrant.configuration(), journals=not release)
        os.environ["RDZV_BENCH_SERVERS"] = " ".join(str(p.pid) for p in self.daemons.processes)

    def do_jobs(self, count: int, shape: Case | None = None) -> Outcome:
        """New processes do `count` jobs, of the case's shape or of one on no more hosts."""
        shape = shape or self.case
        by_kind = {"pairwise": "pairwise", "memory": "bytes"}
        form = by_kind.get(self.case.kind, self.entrant.form or "no-launcher")
        if form == "pairwise":
            meeting_place = write_network(shape.hosts, shape.ranks)
        else:
            meeting_place = host_list(shape.hosts) if form == "host-list" else address(0)
        command = [self.driver, shape.ranks, count, form, self.case.value_size, meeting_place]
        if self.library:
            command = ["env", f"LD_LIBRARY_PATH={self.library}", *command]
        return drive([*command, *self.daemons.sockets[: shape.hosts]], count)

    def run(self, jobs: int) -> Outcome:
        special = {
            "account": self.account,
            "after": self.after,
            "idle": self.idle,
            "links": self.links,
            "memory": self.memory,
            "per-peer": self.per_peer,
        }
        return special.get(self.case.kind, self.do_jobs)(jobs)

    def account(self, jobs: int) -> Outcome:
        outcome = self.do_jobs(1)
        time.sleep(SETTLE_SECONDS)
        before = self.daemons.traffic()
        accounting.enable()
        counted = self.do_jobs(jobs)
        outcome.extend(counted, first=1)
        time.sleep(SETTLE_SECONDS)
        pairs = zip(self.daemons.traffic(), before)
        messages = [(now.messages - then.messages) / jobs for now, then in pairs]
        outcome.measures = accounting.measures(self.case, jobs) | {
            "host_messages": round(sum(messages) / len(messages), 2),
            "root_messages": round(messages[0], 2),
        }
        return outcome

    def after(self, jobs: int) -> Outcome:
        outcome = self.do_jobs(1)
        for _ in range(1, jobs):
            self.do_jobs(1, Case.parse(self.entrant.after))
            outcome.extend(self.do_jobs(1))
        return outcome

    def idle(self, jobs: int) -> Outcome:
        outcome = self.do_jobs(jobs)
        outcome.measures = self.daemons.idle()
        return outcome

    def links(self, jobs: int) -> Outcome:
        outcome = self.do_jobs(1)
        time.sleep(SETTLE_SECONDS)
        cold = self.daemons.traffic()
        root, *others = (each.links for each in cold)
        outcome.measures = {
            "root_links": root,
            "most_links": max(others, default=0),
            "cold_messages": max(each.messages for each in cold),
        }
        if jobs > 1:
            outcome.extend(self.do_jobs(jobs - 1))
            time.sleep(SETTLE_SECONDS)
            pairs = zip(self.daemons.traffic(), cold)
            busiest = max(now.messages - then.messages for now, then in pairs)
            outcome.measures["warm_messages"] = busiest / (jobs - 1)
        return outcome

    def memory(self, jobs: int) -> Outcome:
        with self.daemons.watching_memory() as watches:
            outcome = self.do_jobs(jobs)
        result = self.case.ranks * self.case.value_size
        outcome.measures = {
            "result_bytes": result,
            "peak_bytes": max(watch.peak_bound(result) for watch in watches),
            "seen_bytes": max(watch.most_seen for watch in watches),
        }
        return outcome

    def per_peer(self, jobs: int) -> Outcome:
        outcome = self.do_jobs(jobs)
        before = self.daemons.bytes_sent()
        self.do_jobs(1)
        outcome.measures = {"mesh_bytes": self.daemons.bytes_sent() - before}
        return outcome
