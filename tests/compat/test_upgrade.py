"""A cluster goes from the daemons of the latest release to today's."""

import pytest

from harness import DAEMON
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
