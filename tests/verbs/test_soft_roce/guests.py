"""Runs jobs in the guests, and changes their networks for a while."""

import contextlib
import itertools
import json
import shlex

from harness import SOURCE

CHECK = "rdma-rendezvous check"
PYTHON = (
    f"PYTHONPATH={shlex.quote(str(SOURCE / 'client/python'))} "
    "RDMA_RENDEZVOUS_LIBRARY=$RDZV_BUILD/lib/librdma-rendezvous.so.1 python3"
)
JOBS = itertools.count()


def job(*ranks, network=None, name=None):
    """Runs (guest, command) for each rank that is not None, and returns their outcomes."""
    if network:
        hosts = [
            {"hostname": host, "port": 10000 + rank, "ibdev": device, "rankid": rank}
            for rank, (host, device) in enumerate(network)
        ]
        for guest in {guest for guest, _ in ranks}:
            guest.run(f"echo {shlex.quote(json.dumps({'hosts': hosts}))} >/run/network.json")
        variables = {"NETWORK": "/run/network.json"}
    else:
        variables = {"JOB": name or f"job{next(JOBS)}", "SIZE": len(ranks), "ROOT": "node1"}
    exports = " ".join(f"RDMA_RENDEZVOUS_{key}={value}" for key, value in variables.items())
    started = [
        entry[0].start(f"export {exports} RDMA_RENDEZVOUS_RANK={rank}; {entry[1]}")
        for rank, entry in enumerate(ranks)
        if entry
    ]
    return [command.wait() for command in started]


def reports(*ranks, **options):
    return [outcome.json() for outcome in job(*ranks, **options)]


def faulty(fault, command):
    return f"FAULT={fault} LD_PRELOAD=$RDZV_BUILD/lib/libverbs-faults.so {command}"


@contextlib.contextmanager
def changed(guest, change, undo):
    guest.run(change)
    try:
        yield
    finally:
        guest.run(undo)


def dropping(guest, packets, family="inet"):
    rules = (
        f"table {family} t {{ chain c {{ type filter hook input priority 0; {packets} drop; }}; }}"
    )
    return changed(guest, f"nft '{rules}'", f"nft delete table {family} t")


def on_all(guests, script):
    for command in [guest.start(script) for guest in guests]:
        command.expect()


def until(condition):
    """A line of shell that waits for the kernel, which updates its GID tables in the background."""
    return f"until {condition}; do ((SECONDS < 100)); sleep 0.1; done"


def sysctls(**values):
    return "; ".join(f"echo {v} >/proc/sys/net/ipv4/conf/all/{name}" for name, v in values.items())


@contextlib.contextmanager
def two_devices(guests, prefix):
    """Gives nodeN an rxe1, whose address is the prefix and N."""
    on_all(
        guests,
        f"""{sysctls(arp_ignore=2, accept_local=1)}
        ip link set eth1 mtu $(</sys/class/net/eth0/mtu) up
        ip address add {prefix}${{HOSTNAME#node}}/24 dev eth1
        rdma link add rxe1 type rxe netdev eth1
        {until("grep -q ACTIVE /sys/class/infiniband/rxe1/ports/1/state")}""",
    )
    try:
        yield
    finally:
        on_all(
            guests,
            f"""rdma link delete rxe1; ip address flush eth1; ip link set eth1 down
            {sysctls(arp_ignore=0, accept_local=0)}""",
        )


def one_network(guests):
    return two_devices(guests, "10.77.0.1")


@contextlib.contextmanager
def separate_rails(guests):
    """Both rails are on one switch, so rules keep RoCE from crossing between them."""
    crossings = [
        "ip saddr 10.77.0.0/24 ip daddr 10.78.0.0/24",
        "ip saddr 10.78.0.0/24 ip daddr 10.77.0.0/24",
        "meta nfproto ipv6",
    ]
    rules = "".join(f"{packets} udp dport 4791 drop; " for packets in crossings)
    chain = f"chain c {{ type filter hook input priority 0; {rules}}};"
    with two_devices(guests, "10.78.0."):
        on_all(guests, f"nft 'table inet rails {{ {chain} }}'")
        try:
            yield
        finally:
            on_all(guests, "nft delete table inet rails")


def port_down(guest):
    state = "grep -q {} /sys/class/infiniband/rxe1/ports/1/state"
    return changed(
        guest,
        f"ip link set eth1 down; {until(state.format('DOWN'))}",
        f"ip link set eth1 up; {until(state.format('ACTIVE'))}",
    )
