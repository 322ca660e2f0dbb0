"""What one user's heavy load costs a daemon in memory, and another user in waiting.

It runs as root, under tests/harness/run. docs/reference/performance.md has the method.
"""

import argparse
import gc
import json
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from multiprocessing.connection import Connection

from harness import Cluster, Host
from harness.bystander import ahead_of, small_call
from harness.crowd import Crowd
from harness.loads import LOADS, MIB, Load, memory_bound

HISTORY = MIB
QUOTAS = [64, 4096]
LONGEST_WAIT_MS = 50


@dataclass
class Figure:
    load: str
    quota_mib: int
    peak_mib: float
    bound_mib: float
    wait_ms: float  # the most processor time of the daemon during one small call
    small_calls: int
    outcomes: dict[str, int]  # of the load's own clients

    def row(self) -> str:
        peak = f"{self.peak_mib:.0f}" + ("!" if self.peak_mib > self.bound_mib else " ")
        wait = f"{self.wait_ms:.1f}" + ("!" if self.wait_ms > LONGEST_WAIT_MS else " ")
        outcomes = ", ".join(f"{count} {name}" for name, count in sorted(self.outcomes.items()))
        return ROW.format(
            self.load, self.quota_mib, peak, f"{self.bound_mib:.0f}", wait, self.small_calls,
            outcomes,
        )


HEADINGS = ["LOAD", "QUOTA MiB", "PEAK MiB", "BOUND MiB", "WAIT ms", "CALLS", "CLIENTS"]
ROW = "{:<23} {:>9} {:>9} {:>9} {:>8} {:>6}  {}"


def watch_waits(host: Host, parent: Connection) -> None:
    gc.disable()
    waits: list[float] = []
    with ahead_of(host):
        parent.send("ready")
        while not waits or not parent.poll(0.002):
            before = host.daemon.cpu_seconds()
            small_call(host)
            waits.append(host.daemon.cpu_seconds() - before)
    parent.send((max(waits), len(waits)))


def result_files(pid: int) -> int:
    """Bytes in the memfds that a process has open, which its resident set leaves out."""
    sizes = {}
    for entry in os.scandir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            if os.readlink(entry.path).startswith("/memfd:"):
                status = os.stat(entry.path)
                sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def watch_memory(host: Host, parent: Connection) -> None:
    peak = 0
    parent.send("ready")
    while not parent.poll(0.01):
        # The lesser of two readings, since payloads are freed as their copy in a file grows.
        before, files = host.daemon.memory(), result_files(host.daemon.pid)
        peak = max(peak, min(before, host.daemon.memory()) + files)
    parent.send(max(peak, host.daemon.memory("VmHWM")))


def start(watcher: Callable[[Host, Connection], None], host: Host) -> Connection:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=watcher, args=(host, theirs)).start()
    theirs.close()
    ours.recv()
    return ours


def measure(load: Load, quota: int) -> Figure:
    cluster = Cluster()
    common = {"history_memory": HISTORY, "max_job_name": 4096, "peer_timeout": "5m"}
    (a,) = cluster.daemons("a", max_user_memory=quota * MIB, **common)
    (b,) = cluster.daemons("b", max_user_memory="4GiB", **common)
    waits, memory = start(watch_waits, a), start(watch_memory, a)
    crowd = Crowd(1234, patience=300)
    try:
        load(crowd, a, b)
        outcomes = dict(crowd.tally())
        crowd.close()
        time.sleep(0.5)  # letting go is work too
    finally:
        for watcher in (waits, memory):
            with suppress(BrokenPipeError):
                watcher.send("stop")
    (wait, calls), peak = waits.recv(), memory.recv()
    b.throttle(None)
    cluster.close()
    bound = memory_bound(quota * MIB, HISTORY)
    return Figure(load.__name__, quota, peak / MIB, bound / MIB, wait * 1000, calls, outcomes)


def main() -> int:
    loads = {load.__name__: load for load in LOADS}
    parser = argparse.ArgumentParser(
        prog="./dev bench isolation",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="loads:\n" + "\n".join(f"  {name:<23} {loads[name].__doc__}" for name in loads),
    )
    parser.add_argument("loads", nargs="*", metavar="LOAD", help="default: all")
    parser.add_argument("--quota", type=int, action="append", metavar="MIB", help="may be repeated")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each figure")
    options = parser.parse_args()
    if unknown := set(options.loads) - set(loads):
        parser.error(f"there is no load called {', '.join(sorted(unknown))}")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16384), most))

    if not options.json:
        print(ROW.format(*HEADINGS))
    status = 0
    for name in options.loads or loads:
        for quota in options.quota or QUOTAS:
            try:
                figure = measure(loads[name], quota)
                print(json.dumps(asdict(figure)) if options.json else figure.row(), flush=True)
            except (AssertionError, EOFError, OSError) as error:
                print(f"bench: {name} FAILED at {quota} MiB: {error!r}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
