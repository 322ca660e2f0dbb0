"""A cluster goes from the daemons of the latest release to today's."""

import pytest

from harness import CLI, DAEMON
from harness.release import released
from harness.scripted_rank import exchange_round, running_job, values


def released_hosts(cluster, *names):
    hosts = cluster.daemons(*names, program=released().programs / DAEMON.name)
    for host in hosts:
        host.programs = released().programs
    return hosts


def upgrade(host):
    host.daemon.stop()
    host.start_daemon()


def test_an_idle_job_outlasts_the_upgrade_of_all_its_daemons(cluster):
    a, b, c = hosts = released_hosts(cluster, "a", "b", "c")
    ranks = running_job([a, b, c, b], secret="s3cret")
    exchange_round(ranks, "before")
    for host in hosts:
        upgrade(host)
    exchange_round(ranks, "after")
    exchange_round(ranks, "large" * 1000)
    ranks.pop().process.kill()
    ranks[0].barrier().failure("peer_failed", [3])
    values(rank.shrink() for rank in ranks)
    exchange_round(ranks, "shrunk")


@pytest.mark.parametrize("root", ["old", "new"])
def test_a_daemon_of_the_other_version_is_named_in_the_error(cluster, root):
    (old,), (new,) = released_hosts(cluster, "old"), cluster.daemons("new")
    caller = new if root == "old" else old
    rank = caller.barrier("job", 1, 2, root=root, timeout="2s")
    rank.failure(3, "timeout", "Upgrade the daemon on old")


def test_an_upgrade_waits_for_a_store_that_the_released_daemon_would_lose(cluster):
    (a,) = released_hosts(cluster, "a")
    a.cli("store", "add", "n", 1, store="counter").expect(0)
    waiting = a.spawn(CLI, "drain", "--wait-only", "--timeout=300ms")
    assert 'store "counter"' in waiting.expect(3).err


def test_the_released_library_keeps_its_keys_through_restarts(cluster):
    a, b = cluster.daemons("a", "b")
    b.programs = released().programs
    options = {"store": "s", "root": "a"}
    holder = b.cli("store", "set", "name", "--hold", data=1, **options)
    a.cli("store", "get", "name", **options).expect(0)
    for count, host in enumerate([a, b, a], 1):
        assert b.cli("store", "add", "n", 1, **options).json() == count
        host.daemon.kill()
        host.daemon.restart()
        assert a.cli("store", "get", "name", **options).json() == 1
    server = b.cli("accept", "server", data=2, **options)
    assert (a.cli("connect", "server", data=3, **options).json(), server.json()) == (2, 3)
    server = a.cli("accept", "server", data=4, **options)
    assert (b.cli("connect", "server", data=5, **options).json(), server.json()) == (4, 5)
    assert holder.running
