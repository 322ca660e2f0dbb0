"""Ranks learn of losses, carry on in a successor, and form subgroups."""

import pytest

from harness import PORT, wait_until
from harness.scripted_rank import ScriptedRank, exchange_round, join_all, running_job, values
from harness.successors import kill, shrink
from harness.wire import network_file


# Knowing


def test_ranks_that_make_no_call_learn_of_each_loss_with_its_cause(cluster):
    a, b, c = cluster.daemons("a", "b", "c", peer_timeout="1s")
    ranks = running_job([a, a, b, b, c])
    assert ranks[0].wait_for_loss(20).value() == []
    ranks[0].wait_for_loss()
    kill(ranks[2])
    assert ranks[0].value() == [[2, "died"]]
    ranks[3].leave()
    c.unplug()
    everything = [[2, "died"], [3, "left"], [4, "host_lost"]]
    for rank in ranks[:2]:
        wait_until(lambda: rank.wait_for_loss(0).value() == everything, "all three losses")
    lost = {"died": [2], "left": [3], "host_lost": [4], "evicted": []}
    a.wait_for_job("job", lost=lost, missing=[2, 3, 4])
    assert "rank 2 died" in a.daemon.log


def test_status_and_the_log_name_a_rank_that_died_between_calls(cluster):
    root, a, b = cluster.daemons("root", "a", "b")
    ranks = running_job([a, b], root="root")
    kill(ranks[1])
    for host in root, a:
        assert "rank 1 died" in host.wait_for_job("job", state="failed", missing=[1])["detail"]
        wait_until(lambda: "rank 1 died" in host.daemon.log, f"a line in {host.name}'s log")


def test_an_error_names_both_of_two_ranks_that_died(cluster):
    a, b, c = cluster.daemons("a", "b", "c")
    ranks = running_job([a, b, c])
    a.daemon.pause()  # so that they die together, however busy this machine is
    kill(ranks[1], ranks[2])
    for host in b, c:
        wait_until(lambda: host.metric("clients") == 1, f"{host.name} to see the death")
    a.daemon.resume()
    assert "ranks 1-2 (b, c) died" in ranks[0].barrier().failure("peer_failed", [1, 2]).message


def test_a_wait_for_a_loss_can_be_cancelled_and_spoils_nothing(cluster):
    (a,) = cluster.daemons("a")
    ranks = running_job([a, a])
    ranks[0].wait_for_loss()
    wait_until(lambda: a.metric("clients") == 4, "the watch to begin")
    ranks[0].cancel()
    ranks[0].failure("cancelled")
    exchange_round(ranks)


# Carrying on


def test_survivors_of_several_deaths_shrink_twice(cluster):
    a, b, c = cluster.daemons("a", "b", "c")
    ranks = running_job([a, b, b, c, c])
    values([rank.barrier() for rank in ranks])
    kill(ranks[0], ranks[3])
    survivors = [ranks[1], ranks[2], ranks[4]]
    survivors[0].barrier().failure("peer_failed")
    place = shrink(survivors)
    assert (place["previous_ranks"], place["previous_rounds"]) == ([1, 2, 4], 2)
    assert (place["hosts"], place["root"]) == (["b", "b", "c"], f"a:{PORT}")

    kill(survivors.pop(1))
    place = shrink(survivors)
    assert (place["previous_ranks"], place["previous_rounds"]) == ([0, 2], 1)


def test_a_rank_may_die_during_the_shrink(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a, b, b, b])
    kill(ranks[4])
    for rank in ranks[:3]:
        rank.shrink()
    assert "never called shrink" in a.wait_for_job("job", missing=[3])["detail"]
    kill(ranks[1])
    wait_until(lambda: a.status()["jobs"][0]["lost"]["died"] == [1, 4], "the second death")
    survivors = [ranks[0], ranks[2], ranks[3].shrink()]
    assert [place["previous_ranks"] for place in values(survivors)] == [[0, 2, 3]] * 3
    exchange_round(survivors)


@pytest.mark.parametrize("how", ["unplug", "kill"])
def test_the_survivors_of_the_roots_host_shrink(cluster, how):
    a, b, c = cluster.daemons("a", "b", "c", peer_timeout="2s")
    ranks = running_job([a, a, b, c, c])
    a.unplug() if how == "unplug" else a.daemon.kill()
    kill(*ranks[:2])
    assert ranks[4].wait_for_loss().value() == [[0, "host_lost"], [1, "host_lost"]]
    place = shrink(ranks[2:])
    assert (place["previous_ranks"], place["root"]) == ([2, 3, 4], f"b:{PORT}")


def test_only_the_larger_side_of_a_partition_has_a_successor(cluster):
    a, b, c = cluster.daemons("a", "b", "c", peer_timeout="2s")
    ranks = running_job([a, a, b, c, c])
    a.unplug()
    for rank in ranks[:2]:
        rank.shrink()
    assert shrink(ranks[2:])["previous_ranks"] == [2, 3, 4]
    for rank in ranks[:2]:
        assert "more than half" in rank.failure("peer_failed", [2, 3, 4]).message
    a.plug()
    for rank in ranks[:2]:
        rank.set_timeout(3000)
        rank.shrink()
    assert all(rank.answer().error in ("peer_failed", "timeout") for rank in ranks[:2])
    exchange_round(ranks[2:])


def test_half_of_the_ranks_cannot_shrink_while_the_lowest_may_be_alive(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="1s")
    ranks = running_job([a, b])
    a.unplug()
    refusal = ranks[1].shrink().failure("peer_failed", [0]).message
    assert "only 1 of its 2 ranks remain" in refusal and "or half with rank 0" in refusal


def test_a_shrink_that_times_out_names_the_absent_and_can_be_tried_again(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a, b])
    kill(ranks[1])
    ranks[0].set_timeout(1000)
    assert "rank 2 (b) never called shrink" in ranks[0].shrink().failure("timeout", [2]).message
    ranks[0].set_timeout(60_000)
    assert shrink([ranks[0], ranks[2]])["previous_ranks"] == [0, 2]


def test_a_rank_that_hangs_is_blamed_alone_though_others_have_timed_out(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a, b, b])
    for rank in ranks[:3]:
        rank.set_timeout(500)
        rank.shrink().failure("timeout")
    ranks[2].set_timeout(2000)
    assert ": rank 3 (b) never called shrink (" in ranks[2].shrink().failure("timeout", [3]).message


def test_all_who_stayed_in_touch_go_on_when_their_root_comes_back(cluster):
    root, *others = hosts = cluster.daemons("root", "a", "b", "c", "d", peer_timeout="2s")
    cut_off, *ranks = running_job(hosts)
    root.unplug()
    for rank in [rank.barrier() for rank in [cut_off, *ranks]][1:]:
        rank.failure("peer_failed", [0])
    cut_off.failure("peer_failed")
    assert "more than half" in cut_off.shrink().failure("peer_failed").message
    for rank in ranks[:2]:
        rank.shrink()
    root.plug()
    for host in others:
        host.wait_for_job("job", root=f"root:{PORT}")
    root.wait_for_job("job", state="waiting", missing=[3, 4])
    for rank in ranks[2:]:
        rank.shrink()
    assert [place["previous_ranks"] for place in values(ranks)] == [[1, 2, 3, 4]] * 4
    exchange_round(ranks)


def test_newcomers_take_the_lost_ranks_on_any_host(cluster):
    a, b, spare = cluster.daemons("a", "b", "spare")
    ranks = running_job([a, a, b, b, b])
    kill(ranks[1], ranks[3])
    options = {"job": "job", "size": 5, "root": "a", "replace": 1}
    ranks[1] = ScriptedRank(spare).join(rank=1, **options).exchange(1)
    survivors = [ranks[r].replace() for r in (0, 2, 4)]
    assert "got no replacement" in a.wait_for_job("job", missing=[3])["detail"]
    ranks[3] = ScriptedRank(b).join(rank=3, **options).exchange(3)
    assert [place["rank"] for place in values(survivors)] == [0, 2, 4]
    for r in 0, 2, 4:
        ranks[r].exchange(r)
    assert values(ranks) == [[0, 1, 2, 3, 4]] * 5
    for place in values([rank.describe() for rank in ranks]):
        assert place["previous_ranks"] == [0, None, 2, None, 4]
        assert place["hosts"] == ["a", "spare", "b", "b", "b"]


def test_a_newcomer_is_told_why_it_has_no_place(cluster):
    (a,) = cluster.daemons("a")
    ranks = running_job([a, a])
    reasons = {
        ("job", 2): "rank 1 (a) is not known to be lost",
        ("job", 3): "has 2 ranks, not 3",
        ("other", 2): "no job of that name",
    }
    newcomers = [
        ScriptedRank(a).join(job=job, rank=1, size=n, root="a", replace=1, timeout=1000).barrier()
        for job, n in reasons
    ]
    for newcomer, reason in zip(newcomers, reasons.values()):
        assert reason in newcomer.failure("timeout").message
    exchange_round(ranks)


# Subgroups and locality


def test_a_job_knows_its_hosts_and_its_root(cluster):
    root, a, b = cluster.daemons("root", "a", "b")
    places = values([rank.describe() for rank in running_job([b, a, b, b], root="root")])
    assert [(p["local_rank"], p["local_size"]) for p in places] == [(0, 3), (0, 1), (1, 3), (2, 3)]
    assert [(p["hosts"], p["root"]) for p in places] == [(["b", "a", "b", "b"], f"root:{PORT}")] * 4


def test_split_orders_by_key_and_keeps_the_root_and_the_diagnosis(cluster):
    root, a, b = cluster.daemons("root", "a", "b")
    ranks = join_all([a, a, b, b, b], root="root")
    choices = [(7, 5), (0, 0), (7, -1), (None, 0), (0, 0)]
    places = values([rank.split(*choice) for rank, choice in zip(ranks, choices)])
    previous = [place and place["previous_ranks"] for place in places]
    assert previous == [[2, 0], [1, 4], [2, 0], None, [1, 4]]
    assert (places[0]["hosts"], places[0]["root"]) == (["b", "a"], f"root:{PORT}")
    sevens, zeros = [ranks[2], ranks[0]], [ranks[1], ranks[4]]
    exchange_round(sevens, "seven")
    exchange_round(zeros, "zero")
    root.wait_for_job("job/7", size=2, rounds=1)

    zeros[0].set_timeout(1000)
    assert "rank 1 (b) never arrived" in zeros[0].barrier().failure("timeout", [1]).message
    exchange_round(sevens, "unharmed")
    for rank in sevens + zeros:
        rank.return_to_parent()
    exchange_round(ranks, "whole")


def test_polls_on_a_new_subgroup_report_the_loss_of_the_roots_host(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="2s")
    ranks = running_job([a, b, b])
    values([rank.split(0) for rank in ranks])
    a.unplug()
    wait_until(lambda: ranks[1].wait_for_loss(0).value() == [[0, "host_lost"]], "the loss")


def test_a_subgroup_does_not_wait_for_a_root_that_its_job_has_given_up(cluster):
    root, a, b = cluster.daemons("root", "a", "b", peer_timeout="8s")
    ranks = running_job([a, b], root="root")
    root.unplug()
    values([rank.split(0) for rank in ranks])
    assert all(rank.answer().ms < 6000 for rank in [rank.barrier() for rank in ranks])
    assert [place["root"] for place in values([r.describe() for r in ranks])] == [f"a:{PORT}"] * 2


def test_a_rank_that_exchanges_while_others_split_is_refused(cluster):
    (a,) = cluster.daemons("a")
    ranks = running_job([a, a, a])
    for rank in ranks[0].split(0), ranks[1].split(0), ranks[2].exchange("split 0 0"):
        rank.failure("mismatch", [2])


def test_a_first_call_that_splits_does_not_meet_one_that_exchanges(cluster):
    (a,) = cluster.daemons("a")
    ranks = join_all([a, a])
    for rank in ranks[0].split(0), ranks[1].exchange(1):
        assert "rank 0 (a) calls split" in rank.failure("mismatch").message


def test_a_job_with_no_members_yet_or_a_pairwise_one_says_why_it_cannot_shrink(cluster):
    (a,) = cluster.daemons("a")
    (fresh,) = join_all([a])
    assert "first call" in fresh.shrink().failure("invalid_argument").message
    assert fresh.exchange(1).value() == [1]
    (pairwise,) = running_job([a], network=network_file([a]))
    assert "pairwise" in pairwise.wait_for_loss(0).failure("unsupported").message
