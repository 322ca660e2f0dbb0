"""Membership: who is in a job, and what the others learn when one goes."""

import os
import signal

import pytest

from harness import SLACK, needs_other_users, results, wait_until
from harness.build import uid_count
from harness.scripted_rank import ScriptedRank, exchange_round, join_all, values

PROMPT_MS = (1 + SLACK) * 1000


@pytest.mark.parametrize("comes_back_on", ["b", "c"])
def test_a_rank_killed_while_waiting_restarts_with_a_new_endpoint(cluster, comes_back_on):
    a, b, c = cluster.daemons("a", "b", "c")
    first, doomed = a.exchange("job", 0, 3, "zero"), b.exchange("job", 1, 3, "old", root="a")
    a.wait_for_job("job", missing=[2])
    doomed.kill()
    a.wait_for_job("job", missing=[1, 2])
    last = c.exchange("job", 2, 3, "two", root="a")
    a.wait_for_job("job", missing=[1])
    again = {"b": b, "c": c}[comes_back_on].exchange("job", 1, 3, "new", root="a")
    assert results([first, again, last]) == [["zero", "new", "two"]] * 3


def test_a_rank_that_restarts_before_its_death_is_noticed_takes_its_place(cluster):
    a, b = cluster.daemons("a", "b")
    first, doomed = a.exchange("job", 0, 3, "zero"), b.exchange("job", 1, 3, "old", root="a")
    a.wait_for_job("job", missing=[2])
    again, last = (ScriptedRank(b).join(job="job", rank=r, size=3, root="a") for r in (1, 2))
    b.daemon.pause()
    doomed.kill()
    again.exchange("new")
    last.exchange("two")
    b.daemon.resume()
    assert [first.json(), *values([again, last])] == [["zero", "new", "two"]] * 3


def test_a_rank_that_timed_out_waiting_comes_back(cluster):
    a, b = cluster.daemons("a", "b")
    first = a.exchange("job", 0, 3, "zero")
    b.exchange("job", 1, 3, "old", root="a", timeout="300ms").expect(3)
    others = [b.exchange("job", r, 3, r, root="a") for r in (2, 1)]
    assert results([first, *others]) == [["zero", 1, 2]] * 3


@pytest.mark.parametrize("second_on", ["b", "c"])
def test_the_second_claim_on_a_rank_fails_naming_both(cluster, second_on):
    a, b, c = cluster.daemons("a", "b", "c")
    holder = b.exchange("job", 1, 2, "first", root="a")
    a.wait_for_job("job", missing=[0])
    rival = {"b": b, "c": c}[second_on].exchange("job", 1, 2, "second", root="a")
    report = rival.failure(5, "duplicate_rank", "rank 1", f"pid {holder.pid}", f"pid {rival.pid}")
    assert report["ranks"] == [1]
    assert {"b", second_on} <= set(
        report["message"].translate(str.maketrans("(),;.", "     ")).split()
    )
    assert results([a.exchange("job", 0, 2, "zero"), holder]) == [["zero", "first"]] * 2


@pytest.mark.parametrize("hosts", ["ab", "bb"])
def test_disagreement_on_the_size_shows_both_to_all(cluster, hosts):
    named = dict(zip("ab", cluster.daemons("a", "b")))
    ranks = [named[hosts[r]].barrier("job", r, size, root="a") for r, size in enumerate([30, 40])]
    for rank in ranks:
        rank.failure(5, "mismatch", "size", "30", "40")
    exchange_round(join_all(list(named.values())))


def test_disagreement_on_the_operation_shows_both_to_all(cluster):
    a, b = cluster.daemons("a", "b")
    for rank in [a.barrier("job", 0, 3), b.exchange("job", 1, 3, 1, root="a")]:
        rank.failure(5, "mismatch", "barrier", "exchange")


@pytest.mark.parametrize("odd_one", [0, 1, 2])
def test_disagreement_in_a_later_round_fails_everyone(cluster, odd_one):
    a, b = cluster.daemons("a", "b")
    ranks = join_all([a, b, b])
    exchange_round(ranks)
    for r, rank in enumerate(ranks):
        rank.barrier() if r == odd_one else rank.exchange(r)
    for rank in ranks:
        assert "barrier" in rank.failure("mismatch").message


@pytest.mark.parametrize("victim", [0, 2, 4])
@pytest.mark.parametrize("how", ["killed", "leaves"])
def test_a_member_that_goes_is_named_promptly_on_every_host(cluster, how, victim):
    hosts = cluster.daemons("a", "b", "c", "d", radix=2)
    ranks = join_all([*hosts, hosts[1]])
    exchange_round(ranks)
    gone = ranks.pop(victim)
    for rank in ranks[:2]:
        rank.exchange("waits")
    gone.process.kill() if how == "killed" else gone.leave()
    for rank in ranks[:2] + [rank.exchange("comes later") for rank in ranks[2:]]:
        answer = rank.failure("peer_failed", [victim])
        assert f"rank {victim}" in answer.message and answer.ms < PROMPT_MS


def test_a_newcomer_cannot_take_a_dead_members_place(cluster):
    a, b = cluster.daemons("a", "b")
    stays, dies = join_all([a, b])
    exchange_round([stays, dies])
    dies.process.kill()
    newcomer = b.exchange("job", 1, 2, "new", root="a", timeout="1s")
    stays.exchange("second").failure("peer_failed", [1])
    assert newcomer.failure(3, "timeout")["missing"] == [0]


def test_a_rank_that_forks_a_sleeper_and_dies_counts_as_dead(cluster):
    a, b = cluster.daemons("a", "b")
    stays, dies = join_all([a, b])
    exchange_round([stays, dies])
    sleeper = dies.send("fork").value()
    dies.process.kill()
    assert stays.barrier().failure("peer_failed", [1]).ms < PROMPT_MS
    os.kill(sleeper, signal.SIGKILL)


def test_a_dead_waiter_whose_child_holds_the_socket_is_withdrawn(cluster):
    (a,) = cluster.daemons("a")
    dies = ScriptedRank(a).join(job="job", rank=1, size=2)
    sleeper = dies.send("fork").value()
    dies.exchange("old")
    a.wait_for_job("job", missing=[0])
    dies.process.kill()
    again = a.exchange("job", 1, 2, "new")
    assert results([a.exchange("job", 0, 2, "zero"), again]) == [["zero", "new"]] * 2
    os.kill(sleeper, signal.SIGKILL)


def test_a_timer_signal_neither_ends_a_call_nor_moves_its_deadline(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = join_all([a, b])
    values(rank.send("tick") for rank in ranks)
    assert values(rank.pattern(4 << 20) for rank in ranks) == [[4 << 20] * 2] * 2
    ranks[0].set_timeout(1000)
    assert 1000 <= ranks[0].barrier().failure("timeout", [1]).ms < 1500 + SLACK * 1000


@pytest.mark.parametrize("ending", ["exits", "is killed"])
def test_a_rank_that_goes_on_success_still_reaches_a_slow_host(cluster, ending):
    a, b, c = cluster.daemons("a", "b", "c")
    ranks = join_all([a, b, c])
    exchange_round(ranks)
    c.throttle("1mbit")
    sizes = [1_000_000, 10, 10]
    for rank, size in zip(ranks, sizes):
        rank.pattern(size)
    for rank in ranks[:2]:
        assert rank.value() == sizes
        rank.leave() if ending == "exits" else rank.process.kill()
    assert ranks[2].poll() is None
    c.throttle(None)
    assert ranks[2].value() == sizes
    ranks[2].barrier().failure("peer_failed")


def test_a_daemon_forwards_for_others_after_its_own_ranks_have_gone(cluster):
    hosts = cluster.daemons(*(f"n{i}" for i in range(8)), radix=2, relay_limit=0)
    ranks = join_all(hosts)
    part = "x" * 300_000
    for host in hosts:
        host.throttle("20mbit")
    for r, rank in enumerate(ranks):
        rank.each({0: part, 6: part} if r == 7 else {}).process.close_input()
    assert values(ranks) == [[[7, part]] if r in (0, 6) else [] for r in range(8)]


def test_a_daemon_drains_what_it_owes_before_it_stops(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = join_all([a, b])
    exchange_round(ranks)
    ranks[1].pattern(10)
    b.throttle("100mbit")
    assert ranks[0].pattern(6 << 20).value() == [6 << 20, 10]
    ranks[0].leave()
    a.daemon.stop()
    assert ranks[1].value() == [6 << 20, 10]


def test_a_stopped_rank_delays_nobody_once_it_has_called(cluster):
    a, b = cluster.daemons("a", "b")
    stopped = b.exchange("job", 1, 3, 1, root="a")
    a.wait_for_job("job", missing=[0, 2])
    stopped.signal(signal.SIGSTOP)
    assert (
        results([a.exchange("job", 0, 3, 0), b.exchange("job", 2, 3, 2, root="a")])
        == [[0, 1, 2]] * 2
    )
    stopped.signal(signal.SIGCONT)
    assert stopped.json() == [0, 1, 2]


def test_members_may_compute_for_longer_than_any_timeout_of_the_daemon(cluster):
    hosts = cluster.daemons("a", "b", "c", peer_timeout="2s", idle_timeout="500ms")
    ranks = join_all(hosts)
    exchange_round(ranks, "before")
    wait_until(lambda: hosts[1].status()["jobs"][0]["age_ms"] > 3000, "the job to have idled")
    exchange_round(ranks, "after")


def test_users_with_one_job_name_have_separate_jobs(cluster):
    needs_other_users()
    a, b = cluster.daemons("a", "b")
    uids = [0, 1234, min(4_000_000_000, uid_count() - 3)]
    firsts = [a.exchange("job", 0, 2, uid, uid=uid) for uid in uids]
    wait_until(lambda: len(a.status()["jobs"]) == 3, "root to see every user's job")
    assert [job["uid"] for job in a.status(uid=1234)["jobs"]] == [1234]
    for uid, first in zip(uids, firsts):
        second = b.exchange("job", 1, 2, -uid, root="a", uid=uid)
        assert results([first, second]) == [[uid, -uid]] * 2
    assert b.cli("peers", "job", "--json", uid=1234).json()["endpoints"] == [1234, -1234]
    b.cli("peers", "job", "--json", uid=4321).failure(1, "not_found")


def test_a_containers_root_is_the_user_that_the_kernel_reports(cluster):
    needs_other_users()
    (a,) = cluster.daemons("a")
    real_root = a.exchange("job", 0, 2, "root's")
    command = "rdma-rendezvous exchange --job job --rank 1 --size 2 --data 1".split()
    contained = a.spawn("unshare", "--user", "--map-root-user", *command, uid=1234)
    a.wait_for_job("job", uid=1234, missing=[0])
    assert results([a.exchange("job", 0, 2, 0, uid=1234), contained]) == [[0, 1]] * 2
    assert real_root.running


def test_a_client_outside_the_daemons_pid_namespace_takes_part(cluster):
    a = cluster.host("a")
    contained = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    a.start_daemon(wrapper=contained)
    exchange_round(join_all([a, a]))
    a.daemon.kill()
