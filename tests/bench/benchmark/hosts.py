"""The hosts of a trial: addresses on loopback. drivers/hosts.hpp is the other side."""

import json
from pathlib import Path

SUBNET_SIZE = 250


def subnet(host: int) -> str:
    return f"127.0.{1 + host // SUBNET_SIZE}"


def address(host: int) -> str:
    return f"{subnet(host)}.{1 + host % SUBNET_SIZE}"


def host_list(hosts: int) -> str:
    """The first hosts, in Slurm's notation."""
    firsts = range(0, hosts, SUBNET_SIZE)
    return ",".join(f"{subnet(first)}.[1-{min(SUBNET_SIZE, hosts - first)}]" for first in firsts)


def write_network(hosts: int, ranks: int) -> str:
    """Gives the name of a network file for a pairwise job."""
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
