"""What connect_all costs on the model of adapters, beside the time of one device's commands.

It runs under tests/harness/run. docs/reference/performance.md has the method.
"""

import argparse
import json
import statistics
from collections import Counter
from contextlib import closing
from typing import Any

from fabric import MACHINES, Fabric, Timing
from harness import Cluster, program, results

DRIVER = program("bench-connect-all")
RANKS_PER_HOST, LARGE_JOB = 8, 16384


def connecting(fabric: Fabric, options: argparse.Namespace, case: str) -> dict[str, Any]:
    """Rank 0 has a host to itself, and its peers fill the others. In a pair, one rank stands for
    them all, so that their work does not have to share this machine's processors."""
    starts = range(0, options.peers, RANKS_PER_HOST)
    ranks = [1, *(min(RANKS_PER_HOST, options.peers - start) for start in starts)]
    arguments = [case, options.rails]
    if case == "pair":
        ranks, arguments = [1, 1], ["mesh", options.rails, options.peers]
    times = []
    for _ in range(options.trials):
        fabric.rewire(fabric.ports)
        report = results(fabric.launch(DRIVER, *arguments, ranks=ranks))[0]
        times.append(report["ms"])
    by_device = Counter(command.device for command in fabric.commands(0))
    device_ms = max(by_device.values()) * options.command_ms
    return {
        "case": case,
        "peers": options.peers,
        "rails": options.rails,
        "median_ms": round(statistics.median(times), 1),
        "min_ms": round(min(times), 1),
        "max_ms": round(max(times), 1),
        "commands_of_busiest_device": max(by_device.values()),
        "commands_of_all_devices": sum(by_device.values()),
        "device_ms": round(device_ms, 1),
        "ratio": round(statistics.median(times) / device_ms, 2),
        "exchanges": len(report["received"]),
    }


def choosing(fabric: Fabric) -> dict[str, Any]:
    """Bytes grow in proportion to the hosts, which gives those of a large job."""
    reports = results(fabric.launch(DRIVER, "choose", 1, ranks=RANKS_PER_HOST))
    received = max((report["received"] for report in reports), key=sum)
    return {
        "case": "choose",
        "ranks": len(reports),
        "exchanges": len(received),
        "bytes_received": received,
        f"mib_scaled_to_{LARGE_JOB}_ranks": round(
            sum(received) / len(reports) * LARGE_JOB / 2**20, 2
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench connect-all", description=__doc__)
    parser.add_argument("--machine", choices=MACHINES, default="h100-ib", help="(h100-ib)")
    parser.add_argument("--peers", type=int, default=64, help="of rank 0 (64)")
    parser.add_argument("--rails", type=int, default=4, help="(4)")
    parser.add_argument("--command-ms", type=float, default=0.3, help="(0.3)")
    parser.add_argument("--trials", type=int, default=5, help="(5)")
    options = parser.parse_args()
    if min(options.peers, options.rails, options.command_ms, options.trials) <= 0:
        parser.error("each number must be positive")
    hosts = 2 + (options.peers - 1) // RANKS_PER_HOST
    timing = Timing(command=options.command_ms / 1000)
    with closing(Cluster()) as cluster:
        fabric = Fabric(cluster, MACHINES[options.machine], hosts, timing)
        for case in "pair", "star":
            print(json.dumps(connecting(fabric, options, case)), flush=True)
        print(json.dumps(choosing(fabric)))


if __name__ == "__main__":
    main()
