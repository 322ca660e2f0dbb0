"""Daemons that restart, links that drop, and hosts that go silent."""

import pytest

from harness import PORT, SLACK, results, wait_until
from harness.scripted_rank import exchange_round, join_all, values
from harness.wire import network_file


@pytest.mark.parametrize("how", ["stop", "kill"])
@pytest.mark.parametrize("which", ["a", "b", "ab"])
def test_a_restart_during_the_first_roll_is_invisible(cluster, which, how):
    a, b, c = cluster.daemons("a", "b", "c")
    ranks = [host.exchange("job", r, 4, r, root="a") for r, host in enumerate([a, b, c])]
    a.wait_for_job("job", missing=[3])
    restarting = [host for host in (a, b) if host.name in which]
    for host in restarting:
        getattr(host.daemon, how)()
    for host in restarting:
        host.daemon.restart()
    b.wait_for_job("job", local_ranks=[1])
    a.wait_for_job("job", missing=[3])
    assert results([*ranks, c.exchange("job", 3, 4, 3, root="a")]) == [[0, 1, 2, 3]] * 4


def test_a_ticket_replaces_its_own_stale_claim(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="5m")
    waiter = b.exchange("job", 1, 2, 1, root="a")
    a.wait_for_job("job", missing=[0])
    # The root never hears that the first daemon died.
    port = b.shell("ss -Htn state established").split()[2].rpartition(":")[2]
    a.filter_input(f"tcp sport {port} drop")
    b.daemon.kill()
    b.daemon.restart()
    b.wait_for_job("job", missing=[0])
    assert results([a.exchange("job", 0, 2, 0), waiter]) == [[0, 1]] * 2


def test_a_restart_between_joining_and_the_first_call_is_invisible(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = join_all([a, b])
    b.daemon.restart()
    exchange_round(ranks)


def test_a_restart_does_not_move_the_deadline(cluster):
    (a,) = cluster.daemons("a")
    (rank,) = join_all([a], size=2, timeout=5000)
    rank.barrier()
    wait_until(lambda: a.wait_for_job("job")["age_ms"] > 3600, "most of the timeout to pass")
    a.daemon.restart()
    answer = rank.answer()
    assert answer.error in ("timeout", "no_daemon") and 5000 <= answer.ms < 5500 + SLACK * 1000


def test_a_daemon_that_stays_away_is_blamed_at_the_deadline(cluster):
    (a,) = cluster.daemons("a")
    rank = a.barrier("job", 0, 2, timeout="5s")
    a.wait_for_job("job")
    a.daemon.kill()
    rank.failure(4, "no_daemon", str(a.socket))
    assert 5 <= rank.elapsed < 5.5 + SLACK


def test_a_stopped_local_daemon_cannot_hold_a_call_past_its_deadline(cluster):
    (a,) = cluster.daemons("a")
    (rank,) = join_all([a], timeout=500)
    a.daemon.pause()
    status = a.cli("status")
    answer = rank.pattern(8 << 20).answer()
    assert answer.error in ("timeout", "no_daemon") and "daemon" in answer.message
    assert answer.ms < 1000 + SLACK * 1000
    assert str(a.socket) in status.expect(4).err


@pytest.mark.parametrize("how", ["kill", "stop"])
@pytest.mark.parametrize("victim", [0, 1])
def test_a_daemon_that_does_not_come_back_fails_the_job_clearly(cluster, victim, how):
    hosts = cluster.daemons("node0", "node1", "node2", peer_timeout="1s")
    ranks = join_all(hosts)
    exchange_round(ranks)
    getattr(hosts[victim].daemon, how)()
    ranks[victim].set_timeout(500)
    for r, rank in enumerate([rank.barrier() for rank in ranks]):
        answer = rank.failure("no_daemon") if r == victim else rank.failure("peer_failed", [victim])
        assert r == victim or f"node{victim}" in answer.message


def test_a_pairwise_rank_survives_a_restart_before_it_has_met_anyone(cluster):
    a, b = cluster.daemons("a", "b")
    first, second = join_all([a, b], network=network_file([a, b]))
    second.exchange(1)
    wait_until(lambda: b.is_listening(10001), "rank 1 to listen")
    b.daemon.restart()
    assert values([first.exchange(0), second]) == [[0, 1]] * 2


def test_links_that_are_reset_resume_without_failing_the_job(cluster):
    a, b, c = hosts = cluster.daemons("a", "b", "c")
    ranks = join_all(hosts)
    exchange_round(ranks)
    for size in (10, 3 << 20):
        before = sum(host.dials() for host in hosts)
        # The reset comes in the middle of a large message.
        b.filter_input(f"meta l4proto tcp quota over {size // 2} bytes reject with tcp reset")
        for rank in ranks:
            rank.pattern(size)
        wait_until(lambda: sum(host.dials() for host in hosts) > before, "a redial")
        b.filter_input()
        assert values(ranks) == [[size] * 3] * 3


def test_a_short_partition_fails_nothing(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = join_all([a, b])
    exchange_round(ranks)
    b.unplug()
    for r, rank in enumerate(ranks):
        rank.exchange(r)
    wait_until(lambda: a.status()["links"][0]["idle_ms"] > 1000, "a second of silence")
    b.plug()
    assert values(ranks) == [[0, 1]] * 2


def test_a_silent_host_is_noticed_in_about_ten_seconds_by_default(cluster):
    a, b, cut, paused = cluster.daemons("a", "b", "cut", "paused")
    jobs = {
        (cut, 2): join_all([a, b, cut], job="cut member"),
        (paused, 2): join_all([a, b, paused], job="paused member"),
        (cut, 0): join_all([cut, a, b], job="cut root"),
        (paused, 0): join_all([paused, a, b], job="paused root"),
    }
    for ranks in jobs.values():
        exchange_round(ranks)
    cut.unplug()
    paused.daemon.pause()
    waiting = [
        (rank.exchange(0), host, lost)
        for (host, lost), ranks in jobs.items()
        for rank in ranks
        if rank.host is not host
    ]
    for rank, host, lost in waiting:
        answer = rank.failure("peer_failed", [lost])
        assert host.name in answer.message and 5000 < answer.ms < (12 + SLACK) * 1000

    cut.plug()
    paused.daemon.resume()
    for (_, lost), ranks in jobs.items():
        ranks[lost].barrier().failure("peer_failed")
    exchange_round(join_all([a, b, cut, paused]))


def test_a_waiter_on_a_silent_host_is_withdrawn_and_returns_with_it(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="2s")
    ranks = [host.exchange("job", r, 3, r, root="a") for r, host in enumerate([a, b])]
    a.wait_for_job("job", missing=[2])
    b.unplug()
    a.wait_for_job("job", missing=[1, 2])
    ranks.append(a.exchange("job", 2, 3, 2))
    a.wait_for_job("job", missing=[1])
    b.plug()
    assert results(ranks) == [[0, 1, 2]] * 3


@pytest.mark.parametrize("rebooted", [0, 1, 2])
def test_an_idle_link_that_died_does_not_fail_the_next_job(cluster, rebooted):
    hosts = cluster.daemons("a", "b", "c")
    results([host.exchange("job", r, 3, r, root="a") for r, host in enumerate(hosts)])
    host = hosts[rebooted]
    host.filter_input("meta l4proto tcp drop")
    for other in hosts:
        other.filter_input(f"ip saddr {host.address} drop", f"ip6 saddr {host.address6} drop")
    host.daemon.kill()
    host.daemon.restart()
    for other in hosts:
        other.filter_input()
    exchange_round(join_all(hosts))


def test_an_idle_link_that_a_firewall_forgot_does_not_fail_the_next_job(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="3s")
    results([host.exchange("job", r, 2, r, root="a") for r, host in enumerate([a, b])])
    port = b.shell(f"ss -Htn state established dport {PORT}").split()[2].rpartition(":")[2]
    a.filter_input(f"tcp sport {port} drop")
    b.filter_input(f"tcp dport {port} drop")
    exchange_round(join_all([a, b]))
