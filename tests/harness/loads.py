"""Heavy but legal loads by one user, for the tests of isolation and for its benchmark.

Each takes that user's crowd and two hosts, strains the daemon of the first, and returns at the
load's height or its end. Any part of a load may be refused or held back.
"""

import select
from typing import Callable

from .crowd import (
    BARRIER, EACH, EXCHANGE, GET_METRICS, JSON, LEAVE, Client, Crowd, call, exchange, get_peers,
    host_list, join, join_pairwise, probe,
)
from .host import Host
from .wire import GET_STATUS

MIB = 1 << 20
# Seconds without progress, after which a load counts as held back.
STALL = 5.0

Load = Callable[[Crowd, Host, Host], None]


def memory_bound(quota: int, history: int) -> int:
    """The most that one user can make a daemon hold."""
    return quota * 5 // 4 + 32 * MIB + history


def _until_answered(clients: list[Client]) -> None:
    """For those that never read."""
    poll = select.poll()
    waiting = {client.socket.fileno() for client in clients}
    for descriptor in waiting:
        poll.register(descriptor, select.POLLIN)
    while waiting and (events := poll.poll(STALL * 1000)):
        for descriptor, _ in events:
            poll.unregister(descriptor)
            waiting.remove(descriptor)


def slow_link(crowd: Crowd, a: Host, b: Host, jobs: int = 100) -> None:
    """100 jobs in turn, each of which leaves 8 MiB queued for a link of 50 Mbit/s"""
    b.throttle("50mbit")
    data = bytes(8 * MIB)
    for job in range(jobs):
        crowd.connect(b, join(job, 1, 2, a.name), *exchange(1, b""))
        giver = crowd.connect(a, join(job, 0, 2), *exchange(0, data))
        if not crowd.run(lambda: giver.outcomes, STALL):
            return
        giver.close()


def unread_status(crowd: Crowd, a: Host, b: Host, askers: int = 400) -> None:
    """400 clients ask for a status of 2 MiB, and never read"""
    for job in range(500):
        crowd.connect(a, join(f"{job:4000}", 0, 2), call(BARRIER, []))
    crowd.finish([crowd.connect(a, GET_METRICS)])
    _until_answered([crowd.connect(a, GET_STATUS, reads=False) for _ in range(askers)])


def padded_pairwise(crowd: Crowd, a: Host, b: Host, jobs: int = 20) -> None:
    """20 pairwise jobs in turn, whose ranks give 3 KB of JSON and 15 MiB of blanks"""
    padded = b'"' + b"x" * 3000 + b'"' + b" " * (15 * MIB)
    for job in range(jobs):
        hosts = host_list([(a.name, 10000 + job), (b.name, 10000 + job)])
        ranks = [
            crowd.connect(host, join_pairwise(rank, hosts), *exchange(rank, padded, JSON))
            for rank, host in enumerate([a, b])
        ]
        crowd.finish(ranks)
        for client in ranks:
            client.socket.send(LEAVE)
            client.close()


def large_payloads(crowd: Crowd, a: Host, b: Host, ranks: int = 60) -> None:
    """60 local ranks give 16 MiB each"""
    data = bytes(16 * MIB)
    for rank in range(ranks):
        crowd.connect(a, join("job", rank, ranks), *exchange(rank, data))
    crowd.finish()


def large_between_hosts(crowd: Crowd, a: Host, b: Host) -> None:
    """30 ranks on another host give 16 MiB each"""
    data = bytes(16 * MIB)
    crowd.connect(a, join("job", 0, 31), *exchange(0, data))
    for rank in range(1, 31):
        crowd.connect(b, join("job", rank, 31, a.name), *exchange(rank, data))
    crowd.finish()


def _tiny_parts(crowd: Crowd, hosts: list[Host]) -> None:
    parts = call(EACH, ((to, b"8 bytes.") for to in range(len(hosts))))
    for rank, host in enumerate(hosts):
        crowd.connect(host, join("job", rank, len(hosts), hosts[0].name), parts)
    crowd.finish()


def per_peer(crowd: Crowd, a: Host, b: Host, ranks: int = 4000) -> None:
    """4,000 local ranks give 8 bytes to each other"""
    _tiny_parts(crowd, [a] * ranks)


def per_peer_between_hosts(crowd: Crowd, a: Host, b: Host) -> None:
    """2,000 ranks on two hosts give 8 bytes to each other"""
    _tiny_parts(crowd, [a, b] * 1000)


def per_peer_within_quota(crowd: Crowd, a: Host, b: Host) -> None:
    """700 ranks on two hosts give 8 bytes to each other"""
    _tiny_parts(crowd, [a, b] * 350)


def million_parts(crowd: Crowd, a: Host, b: Host) -> None:
    """20 ranks each give a byte to each of 1,048,576"""
    parts = call(EACH, ((to, b"x") for to in range(1 << 20)), timeout_ms=3000)
    for rank in range(20):
        crowd.connect(a, join("job", rank, 1 << 20), parts)
    crowd.run(lambda: not crowd.tally()["waiting"])


def million_json_parts(crowd: Crowd, a: Host, b: Host) -> None:
    """4 ranks each give a JSON value to each of 1,048,576"""
    parts = call(EACH, ((to, b"[]") for to in range(1 << 20)), JSON, timeout_ms=3000)
    for rank in range(4):
        crowd.connect(a, join("job", rank, 1 << 20), parts)
    crowd.run(lambda: not crowd.tally()["waiting"])


def large_json(crowd: Crowd, a: Host, b: Host) -> None:
    """24 jobs at once give 16 MiB of JSON: numbers, nested arrays, or one string"""
    documents = [
        b"[" + b"1," * (8 * MIB - 2) + b"1]",
        b"[" + (b"[" * 100 + b"]" * 100 + b",") * (16 * MIB // 202) + b"1]",
        b'"' + b"\\u00e9" * (16 * MIB // 6 - 1) + b'"',
    ]
    for job in range(24):
        crowd.connect(a, join(job, 0, 1), *exchange(0, documents[job % 3], JSON))
    crowd.run(lambda: not crowd.tally()["waiting"])


def pairwise_json(crowd: Crowd, a: Host, b: Host) -> None:
    """A pairwise job whose 3 other ranks give 15 MiB of JSON numbers"""
    hosts = host_list([(host.name, 10000 + rank) for rank, host in enumerate([a, b, b, b])])
    numbers = b"[" + b"1," * (15 * MIB // 2) + b"1]"
    crowd.connect(a, join_pairwise(0, hosts), *exchange(0, b"0", JSON))
    for rank in range(1, 4):
        crowd.connect(b, join_pairwise(rank, hosts), *exchange(rank, numbers, JSON))
    crowd.finish()


def pairwise_ranks(crowd: Crowd, a: Host, b: Host) -> None:
    """A pairwise job of 128 local ranks, with 1 KB each"""
    hosts = host_list([("127.0.0.1", 10000 + rank) for rank in range(128)])
    for rank in range(128):
        crowd.connect(a, join_pairwise(rank, hosts), *exchange(rank, b'"%1000d"' % rank, JSON))
    crowd.finish()


def many_ranks(crowd: Crowd, a: Host, b: Host) -> None:
    """4,000 local ranks exchange 12 bytes, then 4 KiB, and all close at once"""
    for rank in range(4000):
        crowd.connect(a, join("job", rank, 4000), *exchange(rank, bytes(12)))
    if set(crowd.finish()) == {"ok"}:
        for rank, client in enumerate(crowd.clients):
            client.send(*exchange(rank, bytes(4096)))
        crowd.finish()
    crowd.close()


def many_jobs(crowd: Crowd, a: Host, b: Host) -> None:
    """1,000 jobs of 1,048,576 ranks, of which 4 arrive, time out together"""
    for job in range(1000):
        for rank in range(0, 1 << 20, 1 << 18):
            crowd.connect(a, join(job, rank, 1 << 20), call(BARRIER, [], timeout_ms=2000))
    crowd.run(lambda: not crowd.tally()["waiting"])


def scattered_ranks(crowd: Crowd, a: Host, b: Host) -> None:
    """Every second rank of 8,000 arrives, and times out with a list of the others"""
    for rank in range(0, 8000, 2):
        crowd.connect(a, join("job", rank, 8000), call(BARRIER, [], timeout_ms=2000))
    crowd.run(lambda: not crowd.tally()["waiting"])


def host_lists(crowd: Crowd, a: Host, b: Host) -> None:
    """40 jobs each name 200,000 hosts"""
    hosts = host_list([(f"node{index}.test", 0) for index in range(200_000)])
    for job in range(40):
        crowd.connect(a, join(job, 0, 200_000, hosts=hosts), call(BARRIER, [], timeout_ms=500))
    crowd.run(lambda: not crowd.tally()["waiting"])


def short_jobs(crowd: Crowd, a: Host, b: Host) -> None:
    """20,000 jobs of 4 KiB come and go, 500 at a time"""
    for first in range(0, 20_000, 500):
        crowd.close()
        crowd.clients.clear()
        for job in range(first, first + 500):
            crowd.connect(a, join(job, 0, 1, b.name), *exchange(0, bytes(4096)))
        crowd.finish()


def absent_roots(crowd: Crowd, a: Host, b: Host) -> None:
    """1,000 jobs each name a root that does not resolve"""
    for job in range(1000):
        crowd.connect(a, join(job, 0, 2, f"root{job}.test"), call(BARRIER, [], timeout_ms=2000))
    crowd.run(lambda: not crowd.tally()["waiting"])


def pairwise_absent(crowd: Crowd, a: Host, b: Host) -> None:
    """20 pairwise ranks each dial 200,000 closed ports"""
    absent = [(b.address, 10000 + rank % 50_000) for rank in range(200_000)]
    for job in range(20):
        hosts = host_list([(a.name, 10000 + job), *absent])
        crowd.connect(a, join_pairwise(0, hosts), call(EXCHANGE, [(0, b"0")], JSON, 2000))
    crowd.run(lambda: not crowd.tally()["waiting"])


def tiny_requests(crowd: Crowd, a: Host, b: Host) -> None:
    """100 clients each ask 5,000 times at once for the metrics"""
    askers = [crowd.connect(a, GET_METRICS * 5000) for _ in range(100)]
    crowd.run(lambda: all(len(asker.outcomes) == 5000 for asker in askers), STALL)


def probes(crowd: Crowd, a: Host, b: Host) -> None:
    """100 probes at once, each of 1,024 closed ports"""
    for first in range(10000, 20000, 100):
        crowd.connect(a, probe(host_list([(b.address, first + n) for n in range(1024)]), 2000))
    crowd.run(lambda: not crowd.tally()["waiting"])


def status_flood(crowd: Crowd, a: Host, b: Host) -> None:
    """20 clients each ask 200 times at once for the status of 1,000 jobs"""
    for job in range(1000):
        crowd.connect(a, join(job, 0, 2), call(BARRIER, []))
    askers = [crowd.connect(a, GET_STATUS * 200) for _ in range(20)]
    crowd.run(lambda: all(len(asker.outcomes) == 200 for asker in askers), STALL)


def unread_results(crowd: Crowd, a: Host, b: Host) -> None:
    """300 jobs of one rank each make 40 calls of 60 KiB, and never read"""
    data = bytes(60 << 10)
    clients = [crowd.connect(a, join(job, 0, 1), reads=False) for job in range(300)]
    for _ in range(40):
        for client in clients:
            client.send(*exchange(0, data))
        crowd.connect(a, GET_METRICS)
        if not crowd.flush(STALL):
            return


def unread_peers(crowd: Crowd, a: Host, b: Host) -> None:
    """2,000 clients ask for a finished job's 512 KiB of endpoints, and never read"""
    crowd.finish([crowd.connect(a, join("job", 0, 1), *exchange(0, bytes(MIB // 2)))])
    _until_answered([crowd.connect(a, get_peers("job"), reads=False) for _ in range(2000)])


def unfinished_requests(crowd: Crowd, a: Host, b: Host) -> None:
    """4,000 clients each send all but the last byte of a call of 200 KiB"""
    data = bytes(200 << 10)
    most = data[1:]
    for rank in range(4000):
        crowd.connect(a, join("job", rank, 4000), exchange(rank, data)[0], most)
    crowd.flush(STALL)


LOADS: list[Load] = [
    slow_link, large_payloads, large_between_hosts, large_json, per_peer, per_peer_between_hosts,
    per_peer_within_quota, million_parts, million_json_parts, many_ranks, many_jobs, short_jobs,
    scattered_ranks, host_lists, absent_roots, padded_pairwise, pairwise_json, pairwise_ranks,
    pairwise_absent, probes, status_flood, tiny_requests, unread_status, unread_results,
    unread_peers, unfinished_requests,
]
