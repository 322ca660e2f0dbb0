"""A job goes on without a rank that hangs, and with half of its ranks."""

import signal

import pytest

from harness import PORT, wait_until
from harness.scripted_rank import ScriptedRank, exchange_round, running_job, values
from harness.successors import agree, evict, grow, kill, shrink

# Evicting


@pytest.mark.parametrize("call", ["barrier", "shrink", "grow", "wait_for_loss"])
def test_a_stopped_rank_is_evicted_is_told_when_it_wakes_and_can_come_back(cluster, call):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, b, b])
    hung = ranks.pop(1)
    hung.process.signal(signal.SIGSTOP)
    assert evict(ranks)["previous_ranks"] == [0, 2]
    ranks[0].exchange("first")
    hung.process.signal(signal.SIGCONT)
    assert "evicted" in getattr(hung, call)().failure("evicted").message
    hung.shrink(evict=True).failure("evicted")
    assert values([ranks[0], ranks[1].exchange("second")]) == [["first", "second"]] * 2
    hung.start_join(job="job", root="a", grow=1)
    assert grow(ranks, hung)["previous_ranks"] == [0, 1, None]


def test_a_rank_that_was_stopped_in_a_call_is_evicted(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a, b])
    hung = ranks.pop().barrier()
    b.wait_for_job("job", state="waiting")
    hung.process.signal(signal.SIGSTOP)
    assert evict(ranks)["previous_ranks"] == [0, 1]
    hung.process.signal(signal.SIGCONT)
    assert hung.answer().error in ("evicted", "mismatch")  # the shrink ended that call first
    hung.shrink().failure("evicted")
    exchange_round(ranks)


def test_an_eviction_outlasts_restarts_of_the_daemons(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a, b])
    hung = ranks.pop()
    evict(ranks)
    for host in a, b:
        host.daemon.restart()
    hung.set_timeout(700)
    assert hung.shrink(evict=True).answer().error in ("evicted", "peer_failed", "timeout")
    exchange_round(ranks)


def test_a_rank_that_calls_in_time_is_kept(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a, b])
    for rank in ranks[:2]:
        rank.shrink(evict=True)
    a.wait_for_job("job", state="waiting", missing=[2])
    ranks[2].shrink(evict=True)
    assert agree(ranks, values(ranks))["previous_ranks"] == [0, 1, 2]


def test_one_impatient_rank_evicts_nobody(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a, b])
    ranks[0].set_timeout(300)
    ranks[0].shrink(evict=True)
    assert ranks[1].wait_for_loss(1000).value() == []
    places = values([ranks[0], ranks[1].shrink(), ranks[2].shrink()])
    ranks[0].set_timeout(60_000)
    assert agree(ranks, places)["previous_ranks"] == [0, 1, 2]


@pytest.mark.parametrize("asked", ["root", "a", "b", "hosts"])
def test_cancel_evicts_a_rank_from_any_host_of_the_job(cluster, asked):
    root, a, b, outside = cluster.daemons("root", "a", "b", "outside")
    ranks = running_job([a, b, a], root="root")
    hung = ranks.pop(1)
    hung.process.signal(signal.SIGSTOP)
    for rank in ranks:
        rank.barrier()
    host = {"root": root, "a": a, "b": b, "hosts": outside}[asked]
    hosts = "a,b" if asked == "hosts" else None
    done = host.cli("cancel", "job", rank=1, reason="its GPU hangs", hosts=hosts).expect(0)
    assert done.out.count('Evicted rank 1 from job "job"') == 1
    for rank in ranks:
        assert "evicted" in rank.failure("peer_failed", [1]).message
        assert rank.wait_for_loss().value() == [[1, "evicted"]]
    root.wait_for_job("job", lost={"died": [], "left": [], "host_lost": [], "evicted": [1]})
    assert shrink(ranks)["previous_ranks"] == [0, 2]
    hung.process.signal(signal.SIGCONT)
    assert "its GPU hangs" in hung.barrier().failure("evicted").message
    exchange_round(ranks)


def test_a_rank_that_cancel_has_evicted_can_be_replaced(cluster):
    (a,) = cluster.daemons("a")
    survivor, hung = running_job([a, a])
    spare = ScriptedRank(a).join(job="job", rank=1, size=2, root="a", replace=1).barrier()
    survivor.replace()
    assert len(a.cli("cancel", "job", "--json", rank=1).json()["cancelled"]) == 1
    assert survivor.value()["previous_ranks"] == [0, None]
    values([survivor.barrier(), spare])
    hung.barrier().failure("evicted")


def test_cancel_counts_ranks_as_the_successor_does(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a, b, b])
    first = ranks.pop(0)
    evict(ranks)
    a.cli("cancel", "job", rank=2).expect(0)
    assert shrink(ranks[:2])["hosts"] == ["a", "b"]
    for rank in first, ranks[2]:
        rank.barrier().failure("evicted")


def test_cancel_refuses_a_rank_that_the_job_does_not_have(cluster):
    (a,) = cluster.daemons("a")
    ranks = running_job([a, a])
    a.cli("cancel", "job", "--json", rank=2).failure(2, "invalid_rank", "0 to 1")
    a.cli("cancel", "other", "--json", rank=0).failure(1, "not_found", "other")
    exchange_round(ranks)


# Half


def test_one_rank_goes_on_when_all_others_are_known_to_be_dead(cluster):
    a, b = cluster.daemons("a", "b")
    *others, last = running_job([a, a, a, b])
    kill(*others)
    assert shrink([last])["previous_ranks"] == [3]


@pytest.mark.parametrize("dead", [0, 1])
def test_a_job_on_two_hosts_loses_one_whose_ranks_were_seen_to_die(cluster, dead):
    hosts = cluster.daemons("a", "b", peer_timeout="1s")
    ranks = running_job(hosts * 2)
    kill(*ranks[dead::2])
    survivors = ranks[1 - dead::2]
    wait_until(lambda: len(survivors[0].wait_for_loss().value()) == 2, "both deaths")
    hosts[dead].unplug()
    place = shrink(survivors)
    assert (place["hosts"], place["root"]) == ([(name := "ba"[dead])] * 2, f"{name}:{PORT}")


@pytest.mark.parametrize("evicting", [False, True])
@pytest.mark.parametrize("root", ["a", "b"])
def test_of_two_equal_halves_only_the_one_with_the_lowest_rank_goes_on(cluster, root, evicting):
    a, b = cluster.daemons("a", "b", peer_timeout="1s")
    ranks = running_job([a, b, b, a], root=root)
    winners, losers = ranks[::3], ranks[1:3]
    a.unplug()
    for rank in losers:
        rank.set_timeout(500 if evicting else 60_000)
        rank.shrink(evicting)
    assert shrink(winners)["previous_ranks"] == [0, 3]
    assert all(rank.answer().error in ("peer_failed", "timeout") for rank in losers)
    a.plug()
    for rank in losers:
        rank.set_timeout(1000)
        rank.shrink(evicting)
    assert all(rank.answer().error in ("peer_failed", "timeout", "evicted") for rank in losers)
    exchange_round(winners)


def test_the_ranks_of_a_successor_still_count_once_they_have_left_the_old_job(cluster):
    a, b, c = cluster.daemons("a", "b", "c", peer_timeout="1s")
    cut_off, *ranks = running_job([a, b, c], root="b")
    a.unplug()
    assert shrink(ranks)["previous_ranks"] == [1, 2]
    a.plug()
    cut_off.set_timeout(1500)
    assert cut_off.shrink().answer().error in ("peer_failed", "timeout")
    exchange_round(ranks)
