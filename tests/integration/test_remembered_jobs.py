"""What a daemon still knows of a job after a restart, with no call from any of its ranks."""

import os
from pathlib import Path

import pytest

from harness import wait_until
from harness.scripted_rank import exchange_round, running_job, values


def restart_together(hosts, how):
    for host in hosts:
        getattr(host.daemon, how)()
    for host in hosts:
        host.daemon.restart()


def take_pid(host, pid):
    def has_it():
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
        return host.spawn("sleep", "600").pid == pid

    wait_until(has_it, f"another process to have pid {pid}")


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_status_and_drain_know_an_idle_job_and_it_goes_on(cluster, how):
    root, a, b = hosts = cluster.daemons("root", "a", "b")
    ranks = running_job([a, a, b], root="root")
    restart_together(hosts, how)
    pids = [{"rank": r, "pid": rank.process.pid} for r, rank in enumerate(ranks)]
    root.wait_for_job("job", state="idle", size=3, rounds=1)
    a.wait_for_job("job", state="idle", rounds=1, processes=pids[:2])
    b.wait_for_job("job", state="idle", rounds=1, processes=pids[2:])
    for host in hosts:
        assert '1 job: "job"' in host.cli("drain", timeout="100ms").expect(3).err
    exchange_round(ranks)
    for rank in ranks:
        rank.leave()
    restart_together(hosts, how)
    for host in hosts:
        wait_until(lambda: host.metric("jobs") == 0, f"{host.name} to have no job")


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_an_idle_job_can_be_cancelled_and_then_stays_so(cluster, how):
    root, a, b = hosts = cluster.daemons("root", "a", "b", history_time="1s")
    ranks = running_job([a, a, b], root="root")
    restart_together(hosts, how)
    for host in a, b:
        host.wait_for_job("job", state="idle")
    root.wait_for_job("job", state="idle")
    root.cli("cancel", "job", reason="over time").expect(0)
    for host in hosts:
        wait_until(lambda: host.metric("jobs") == 0, f"{host.name} to have no job")
    wait_until(lambda: not b.status()["jobs"], "history to forget it")
    restart_together(hosts, how)
    for rank in ranks:
        assert "over time" in rank.barrier().failure("cancelled").message
    for rank in [rank.shrink() for rank in ranks]:
        assert "over time" in rank.failure("cancelled").message


def test_a_host_that_was_down_learns_of_a_cancellation_from_a_restarted_root(cluster):
    root, a, b = cluster.daemons("root", "a", "b")
    ranks = running_job([a, b, b], root="root")
    b.daemon.kill()
    a.cli("cancel", "job").expect(0)
    wait_until(lambda: root.metric("jobs") == 0, "the root to end it")
    restart_together([root], "kill")
    b.daemon.restart()
    b.wait_for_job("job", state="failed", processes=[])
    for rank in [rank.shrink() for rank in ranks[1:]]:
        rank.failure("cancelled")


def test_a_rank_that_dies_while_its_daemon_is_down_is_lost_though_its_pid_is_taken(cluster):
    a, b = cluster.daemons("a", "b")
    victim, survivor = running_job([b, a], root="a")
    b.daemon.kill()
    victim.process.kill()
    # The kernel tells when a process started only to a tick.
    uptime = Path("/proc/uptime")
    died = float(uptime.read_text().split()[0])
    tick = 1 / os.sysconf("SC_CLK_TCK")
    wait_until(lambda: float(uptime.read_text().split()[0]) > died + tick, "the next tick")
    take_pid(b, victim.process.pid)
    b.daemon.restart()
    wait_until(lambda: a.wait_for_job("job")["lost"]["died"] == [0], "the death to be known")
    assert values([survivor.shrink()])[0]["previous_ranks"] == [1]


def test_a_rank_that_leaves_or_dies_before_a_restart_keeps_its_cause(cluster):
    (a,) = cluster.daemons("a")
    ranks = running_job([a, a, a])
    ranks[0].leave()
    ranks[1].process.kill()
    wait_until(lambda: a.wait_for_job("job")["missing"] == [0, 1], "both losses")
    restart_together([a], "kill")
    assert ranks[2].wait_for_loss().value() == [[0, "left"], [1, "died"]]
    assert ranks[2].shrink().value()["previous_ranks"] == [2]


def test_a_rank_that_left_while_its_daemon_was_down_says_so_when_it_next_reaches_it(cluster):
    a, b = cluster.daemons("a", "b")
    leaver, survivor = running_job([b, a], root="a")
    b.daemon.kill()
    leaver.leave()
    b.daemon.restart()
    leaver.join(job="next", rank=0, size=1)
    assert survivor.wait_for_loss().value() == [[0, "left"]]
    assert values([survivor.shrink()])[0]["previous_ranks"] == [1]
