"""Users share a daemon's turns, its links and its descriptors."""

from pathlib import Path

import pytest

from harness import SANITIZED, wait_until
from harness.bystander import BYSTANDER, ahead_of, small_call
from harness.crowd import BARRIER, EACH, Crowd, call, exchange, join
from harness.loads import MIB


def per_peer_calls():
    size = 700 if SANITIZED else 2000
    return [[call(EACH, ((to, b"8 bytes.") for to in range(size)))]] * size


def large_calls():
    data = bytes(16 * MIB)
    return [exchange(rank, data) for rank in range(24)]


@pytest.mark.parametrize("make_calls", [per_peer_calls, large_calls])
def test_others_are_served_while_a_large_result_is_made(cluster, crowd, make_calls):
    (a,) = cluster.daemons("a")
    calls = make_calls()
    last = len(calls)
    for rank, pieces in enumerate(calls):
        crowd.connect(a, join("job", rank, last + 1), *pieces)
    crowd.flush()
    a.wait_for_job("job", missing=[last])
    nothing = [call(EACH, [])] if make_calls is per_peer_calls else exchange(last, b"")
    served = 0
    with ahead_of(a):
        crowd.connect(a, join("job", last, last + 1), *nothing)
        while crowd.tally()["waiting"]:
            small_call(a)
            served += 1
            while crowd.step():
                pass
    assert crowd.tally() == {"ok": last + 1}
    assert served >= 8  # a daemon that does it all in one turn serves one or two


def received(host):
    """Bytes, by the kernel's count."""
    lines = Path(f"/proc/{host.daemon.pid}/net/dev").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if "eth0:" in line)


def start_job(crowd, name, hosts):
    size = len(hosts)
    ranks = [
        crowd.connect(host, join(name, rank, size, hosts[0].name), call(BARRIER, []))
        for rank, host in enumerate(hosts)
    ]
    assert crowd.finish(ranks) == {"ok": size}
    return ranks


def bytes_ahead_of_a_small_call(cluster, crowd, jobs):
    """How many cross a link during another user's call, while `jobs` share 100 MiB on it."""
    a, b = cluster.daemons(f"a{jobs}", f"b{jobs}", max_payload="100MiB", peer_timeout="5m")
    other = Crowd(BYSTANDER)
    small = start_job(other, "small", [a, b])
    bulk = [start_job(crowd, job, [a, b]) for job in range(jobs)]
    b.throttle("40mbit")
    data = bytes(100 * MIB // jobs)
    for giver, _ in bulk:
        giver.send(*exchange(0, data))
    crowd.flush()
    for _, taker in bulk:
        taker.send(*exchange(1, b""))
    crowd.flush()
    start = received(b)
    wait_until(lambda: received(b) > start + 2 * MIB, "the link to fill")
    counts = []
    for _ in range(3):
        before = received(b)
        for rank, client in enumerate(small):
            client.send(*exchange(rank, b"8 bytes."))
        assert other.finish() == {"ok": 2}
        counts.append(received(b) - before)
    assert received(b) < start + 90 * MIB, "the link was no longer busy"
    b.throttle(None)
    return min(counts)  # the others may hold a moment in which this process did not run


def test_a_users_many_jobs_take_no_more_of_a_link_than_one(cluster, crowd):
    beside_one = bytes_ahead_of_a_small_call(cluster, crowd, 1)
    assert bytes_ahead_of_a_small_call(cluster, crowd, 200) <= 2 * beside_one + MIB


def test_idle_links_make_way_for_new_hosts(cluster):
    (root,) = cluster.daemons("root", wrapper=["prlimit", "--nofile=64"])
    hosts = cluster.daemons(*(f"n{index}" for index in range(24)))
    for host in hosts + hosts[:2]:
        assert host.exchange("job", 0, 1, 7, root="root", timeout="20s").json() == [7]
