"""`./dev bench store`: Gloo's pattern against TCPStore, what a write costs, and how soon a root
is back after a crash.

Each trial starts this module again in private namespaces. docs/reference/performance.md has the
method.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from . import trial
from .daemons import Daemons, cpu_nanoseconds
from .hosts import address
from .outcome import drive
from .plan import RELEASE, US, Case
from .programs import REMEDIES, locate

JOBS = 3

Measures = dict[str, float]


def ours(
    programs: dict[str, str], form: str, hosts: int, count: int, release: str | None
) -> Measures:
    if release:
        programs = programs | {"daemon": f"{release}/bin/rdma-rendezvousd"}
    daemons = Daemons(programs, hosts, "", journals=not release)
    cpu = [cpu_nanoseconds(proc) for proc in daemons.proc()]
    command = [programs["store"], count, JOBS, form, address(0), *daemons.sockets]
    library = ["env", f"LD_LIBRARY_PATH={release}/lib"] if release else []
    outcome = drive([*library, *command], JOBS)
    used = [cpu_nanoseconds(proc) - before for proc, before in zip(daemons.proc(), cpu)]
    return {
        "ms": statistics.median(outcome.samples_ms),
        "busiest_cpu_ms": max(used) / JOBS / 1e6,
        "all_cpu_ms": sum(used) / JOBS / 1e6,
    }


def restart(programs: dict[str, str], keys: int) -> Measures:
    """From the start of a root that was killed until it has given the last key."""
    daemons = Daemons(programs, 1, "")
    drive([programs["store"], keys, 1, "fill", address(0), *daemons.sockets], 1)
    (root,) = daemons.processes
    root.kill()
    root.wait()
    get = [programs["cli"], "store", "get", str(keys - 1), "--store=bench-0"]
    began = time.monotonic()
    again = subprocess.Popen(root.args, stderr=subprocess.DEVNULL)
    subprocess.run([*get, f"--socket={daemons.sockets[0]}"], check=True, capture_output=True)
    ms = 1000 * (time.monotonic() - began)
    return {"ms": ms, "busiest_cpu_ms": cpu_nanoseconds(Path(f"/proc/{again.pid}")) / 1e6}


def tcpstore(programs: dict[str, str], ranks: int) -> Measures:
    outcome = drive([programs["tcpstore"], ranks, JOBS, 1, "gloo"], JOBS)
    cpu = statistics.mean(outcome.busiest_ms)
    return {"ms": statistics.median(outcome.samples_ms), "busiest_cpu_ms": cpu, "all_cpu_ms": cpu}


def run_here(system: str, form: str, hosts: int, count: int) -> None:
    os.chdir(Path(os.environ["RDZV_BENCH_GATE"]).parent)
    programs = locate()
    if system == "tcpstore":
        ran = tcpstore(programs, count)
    elif form == "restart":
        ran = restart(programs, count)
    else:
        ran = ours(programs, form, hosts, count, programs[RELEASE] if system == RELEASE else None)
    print(json.dumps(ran))


def run(order: tuple[str, str, int, int]) -> Measures:
    command = [trial.FOLDER / "isolate", sys.executable, "-m", "benchmark.store", "--here"]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("RDMA_RENDEZVOUS_")}
    output = subprocess.check_output(
        [*map(str, command), json.dumps(order)], env=inherited | trial.ENVIRONMENT, timeout=600
    )
    return dict(json.loads(output))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench store", allow_abbrev=False)
    parser.add_argument("--case", type=Case.parse, default="32x8", help="HOSTSxRANKS (32x8)")
    parser.add_argument("--writes", type=int, default=10_000, help="one at a time (10000)")
    parser.add_argument("--keys", type=int, default=100_000, help="before a restart (100000)")
    parser.add_argument("--only", nargs="+", choices=["gloo", "write", "restart"])
    parser.add_argument("--trials", type=int, default=5, help="fresh starts, taken in turn (5)")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return run_here(*json.loads(options.here))
    if min(options.trials, options.writes, options.keys) < 1:
        parser.error("--writes, --keys and --trials must be at least 1")

    orders = [(US, "gloo", options.case.hosts, options.case.ranks)]
    if "tcpstore" in locate():
        orders.append(("tcpstore", *orders[0][1:]))
    else:
        print(f"bench: could not find tcpstore: {REMEDIES['tcpstore']}", file=sys.stderr)
    builds = [US, RELEASE] if RELEASE in locate() else [US]
    orders += [(build, "write", hosts, options.writes) for hosts in (1, 2) for build in builds]
    orders.append((US, "restart", 1, options.keys))
    orders = [order for order in orders if order[1] in (options.only or [order[1]])]
    trials = [[run(order) for order in orders] for _ in range(options.trials)]
    for (system, form, hosts, count), own in zip(orders, zip(*trials)):
        counted = {"gloo": "ranks", "write": "writes", "restart": "keys"}[form]
        line = {"system": system, "case": form, "hosts": hosts, counted: count}
        line |= {name: round(statistics.median(t[name] for t in own), 2) for name in own[0]}
        line |= {"min_ms": min(t["ms"] for t in own), "max_ms": max(t["ms"] for t in own)}
        print(json.dumps(line))


if __name__ == "__main__":
    main()
