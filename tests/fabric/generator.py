"""Makes up a cluster, its faults and a job from a seed."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from random import Random
from typing import Callable

from .machines import front_end, infiniband, nvlink_management, roce
from .ports import DOWN, INIT, INTEL, Port
from .sysfs import GPUS

MOST_HOSTS = 7  # more than a port probes directly

BACK_ENDS: dict[str, Callable[[int], list[Port]]] = {
    "one InfiniBand fabric": infiniband,
    "an InfiniBand fabric for each rail": lambda h: infiniband(h, "rail{}"),
    "an InfiniBand fabric for each socket": lambda h: [
        replace(port, wire=f"socket{i // 4}") for i, port in enumerate(infiniband(h))
    ],
    "InfiniBand that needs the global header": lambda h: infiniband(h, needs_grh=True),
    "one RoCE subnet": lambda h: roce(h, "10.16.{rail}.{host}/16", route=""),
    "one RoCE subnet on separate rails": lambda h: roce(h, "10.16.{rail}.{host}/16", "", "rail{}"),
    "routed rails": roce,
    "rails with default routes": lambda h: roce(h, route="default"),
    "rails with no routes": lambda h: roce(h, route=""),
    "separate rails": lambda h: roce(h, route="", wire="rail{}"),
    "separate rails with default routes": lambda h: roce(h, route="default", wire="rail{}"),
    "a /31 for each port": lambda h: roce(h, "10.{rail}.0.{odd}/31", "default"),
    "a /31 on separate rails": lambda h: roce(h, "10.{rail}.0.{odd}/31", "default", "rail{}"),
    "IPv6": lambda h: roce(h, "fd00:0:0:{rail}::{host}/64", "fd00::/48"),
    "RoCE with LIDs": lambda h: roce(h, lid=1, vendor=INTEL),
}


@dataclass
class Scenario:
    story: list[str]
    ports: list[list[Port]]  # of each host
    ranks: list[int]  # how many each host has
    gpus: list[int]  # the visible ones, in order
    rails: int

    def __str__(self) -> str:
        lines = [", ".join(self.story), f"ranks {self.ranks}, GPUs {self.gpus}, rails {self.rails}"]
        for host, ports in enumerate(self.ports):
            for port in ports:
                given = [f for f in fields(port) if getattr(port, f.name) != f.default]
                members = " ".join(f"{f.name}={getattr(port, f.name)}" for f in given)
                lines.append(f"host{host} {members}")
        return "\n".join(lines)


def healthy_hosts(random: Random, count: int, story: list[str]) -> list[list[Port]]:
    back_end = random.choice(list(BACK_ENDS))
    step, gbps = random.choice([1, 1, 1, 2, 4, 8]), random.choice([100, 200, 400, 400])
    front, front_gbps = random.choice(["", "front"]), random.choice([25, 100, 100, 400])
    storage, private = random.random() < 0.25, random.random() < 0.25
    private_gbps = random.choice([100, 400])
    story.append(back_end)

    def host(h: int) -> list[Port]:
        ports = [front_end(h, front, front_gbps)]
        ports += [replace(port, gbps=private_gbps) for port in nvlink_management(h, 0)] * private
        ports += [replace(port, gbps=gbps) for port in BACK_ENDS[back_end](h)[::step]]
        return ports + [Port("storage", "storage", 200, sm_lid=1)] * storage

    return [host(h) for h in range(count)]


def add_fault(random: Random, hosts: list[list[Port]], story: list[str]) -> None:
    number = random.randrange(len(hosts))
    ports = hosts[number]
    back = [slot for slot, port in enumerate(ports) if port.gpu is not None]
    slot, other = random.choice(back), random.choice(back)
    port = ports[slot]
    dead = replace(port, state=DOWN) if port.interface else replace(port, state=INIT, sm_lid=0)
    faults = {
        "a port that is down": {slot: replace(port, state=DOWN)},
        "a port that is not up yet": {slot: dead},
        "a port that is plugged into nothing else": {slot: replace(port, wire=f"stray{number}")},
        "two cables swapped": {
            slot: replace(port, wire=ports[other].wire),
            other: replace(ports[other], wire=port.wire),
        },
        "a slow link": {slot: replace(port, gbps=max(port.gbps // 2, 25))},
        "a missing route": {slot: replace(port, route="")},
        "a small MTU": {slot: replace(port, mtu=1024)},
        "lost datagrams": {slot: replace(port, loses_first=2)},
        "a back end that is down": {s: replace(ports[s], state=DOWN) for s in back},
        "a back end that is cut off": {s: replace(ports[s], wire=f"island{number}") for s in back},
        "a host that ignores itself": {s: replace(ports[s], hears_own_host=False) for s in back},
    }
    name = random.choice(list(faults))
    story.append(f"{name} on host{number}")
    for at, changed in faults[name].items():
        ports[at] = changed


def give_names_and_lids(random: Random, hosts: list[list[Port]]) -> None:
    """Each fabric's manager counts from 2, so LIDs repeat between fabrics."""
    shuffled = random.random() < 0.4
    lids: Counter[str] = Counter()
    for ports in hosts:
        slots = [slot for slot, port in enumerate(ports) if port.device]
        if shuffled:
            random.shuffle(slots)
        for number, slot in enumerate(slots):
            port = replace(ports[slot], device=f"mlx5_{number}")
            if not port.interface:
                lids[port.wire] += 1
                port = replace(port, lid=65535 if port.state == INIT else lids[port.wire] + 1)
            ports[slot] = port


def generate(seed: int) -> Scenario:
    random = Random(seed)
    story: list[str] = []
    hosts = healthy_hosts(random, random.choice([1, 2, 2, 2, 2, 3, 3, 4, MOST_HOSTS]), story)
    for _ in range(random.choice([0, 0, 1, 1, 1, 2, 3])):
        add_fault(random, hosts, story)
    give_names_and_lids(random, hosts)
    most = random.choice([1, 2, 2, 4, 8] if len(hosts) <= 2 else [1, 1, 2, 3])
    uneven = random.random() < 0.3
    ranks = [random.randint(1, most) if uneven else most for _ in hosts]
    gpus = sorted(random.sample(range(GPUS), most if random.random() < 0.3 else GPUS))
    return Scenario(story, hosts, ranks, gpus, random.choice([1, 1, 1, 1, 2, 2, 4]))
