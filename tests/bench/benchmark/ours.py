"""A trial of rdma-rendezvous: real daemons, and what each kind of case does with them."""

import os
import time
from pathlib import Path

from . import accounting
from .daemons import Daemons
from .hosts import address, host_list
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

    def do_jobs(self, count: int) -> Outcome:
        """New processes do `count` jobs."""
        form = self.entrant.form
        meeting_place = host_list(self.case.hosts) if form == "host-list" else address(0)
        command = [self.driver, self.case.ranks, count, form, meeting_place]
        if self.library:
            command = ["env", f"LD_LIBRARY_PATH={self.library}", *command]
        return drive([*command, *self.daemons.sockets], count)

    def run(self, jobs: int) -> Outcome:
        special = {"account": self.account, "idle": self.idle}
        return special.get(self.case.kind, self.do_jobs)(jobs)

    def account(self, jobs: int) -> Outcome:
        outcome = self.do_jobs(1)
        time.sleep(SETTLE_SECONDS)
        before = self.daemons.messages()
        accounting.enable()
        counted = self.do_jobs(jobs)
        outcome.extend(counted, first=1)
        time.sleep(SETTLE_SECONDS)
        pairs = zip(self.daemons.messages(), before)
        messages = [(now - then) / jobs for now, then in pairs]
        outcome.measures = accounting.measures(self.case, jobs) | {
            "host_messages": round(sum(messages) / len(messages), 2),
            "root_messages": round(messages[0], 2),
        }
        return outcome

    def idle(self, jobs: int) -> Outcome:
        outcome = self.do_jobs(jobs)
        outcome.measures = self.daemons.idle()
        return outcome
