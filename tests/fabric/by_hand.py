"""Runs a command as the ranks of one job on a modelled cluster, and prints what each printed."""

import argparse
import sys
from contextlib import closing

from fabric import MACHINES, RANK, Fabric, Timing
from fabric.fabric import MODEL
from harness import Cluster


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/fabric/run", description=__doc__)
    parser.add_argument("machine", choices=MACHINES)
    parser.add_argument("-n", "--ranks", type=int, default=8, help="on each host (8)")
    parser.add_argument("-H", "--hosts", type=int, default=2, help="(2)")
    parser.add_argument("-t", "--seconds", type=float, default=60, help="the time limit (60)")
    parser.add_argument("--command-ms", type=float, default=0, help="of a device's firmware (0)")
    parser.epilog = "The command follows --, with build/bin on its PATH (fabric-rank)."
    split = [*sys.argv, "--"].index("--")
    arguments = parser.parse_args(sys.argv[1:split])
    command = sys.argv[split:][1:] or [str(RANK)]
    if not MODEL.exists():
        parser.error("the model is not built. Run ./dev test -R fabric.model first")
    timing = Timing(command=arguments.command_ms / 1000, lost=1)
    with closing(Cluster()) as cluster:
        fabric = Fabric(cluster, MACHINES[arguments.machine], arguments.hosts, timing)
        ranks = fabric.launch(*command, ranks=arguments.ranks)
        for number, rank in enumerate(ranks):
            print(rank.wait(arguments.seconds).out, end="", flush=True)
            for line in rank.err.splitlines():
                print(f"rank {number}: {line}", file=sys.stderr)
        return next((rank.status for rank in ranks if rank.status), 0)


if __name__ == "__main__":
    sys.exit(main())
