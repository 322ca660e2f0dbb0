"""The hosts of a trial. drivers/hosts.hpp is the other side.

They are addresses on one loopback device, until separate() makes a network namespace of each.
"""

import json
import os
import subprocess
from pathlib import Path

from .outcome import TrialError

SUBNET_SIZE = 250


def have_namespaces() -> bool:
    return "RDZV_BENCH_NAMESPACES" in os.environ


def subnet(host: int) -> str:
    return "192.0.2" if have_namespaces() else f"198.18.{1 + host // SUBNET_SIZE}"


def address(host: int) -> str:
    return f"{subnet(host)}.{1 + host % SUBNET_SIZE}"


def host_list(hosts: int) -> str:
    """The first hosts, in Slurm's notation."""
    firsts = range(0, hosts, SUBNET_SIZE)
    return ",".join(f"{subnet(first)}.[1-{min(SUBNET_SIZE, hosts - first)}]" for first in firsts)


def on_host(host: int) -> list[str]:
    """What to put before a command, to run it there."""
    return ["nsenter", f"--net=/run/netns/h{host}"] if have_namespaces() else []


def separate(delay_line: str, hosts: int, delay_ms: int) -> None:
    """From now on, every packet between two hosts takes `delay_ms`."""
    if hosts > SUBNET_SIZE:
        raise TrialError(f"at most {SUBNET_SIZE} hosts can have a delay between them")
    os.environ["RDZV_BENCH_NAMESPACES"] = "1"
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    additions = "".join(f"netns add h{host}\n" for host in range(hosts))
    subprocess.run(["ip", "-batch", "-"], input=additions, text=True, check=True)
    line = subprocess.Popen([delay_line, str(hosts), str(delay_ms)], stdout=subprocess.PIPE)
    if not (line.stdout and line.stdout.readline()):
        raise TrialError("the delay line did not start")
    for host in range(hosts):
        # Packets as large as loopback's keep the line's own work small.
        setup = f"""link set lo up
            address add {address(host)}/24 dev line
            link set line mtu 65535 txqueuelen 10000 up
        """.strip()
        subprocess.run([*on_host(host), "ip", "-batch", "-"], input=setup, text=True, check=True)


def write_network(hosts: int, ranks: int) -> str:
    """Gives the name of a network file for ibverbs-rs."""
    entries = [
        {
            "hostname": address(rank * hosts // ranks),
            "port": 10000 + rank,
            "ibdev": "none",
            "rankid": rank,
        }
        for rank in range(ranks)
    ]
    Path("network.json").write_text(json.dumps({"hosts": entries}))
    return "network.json"
