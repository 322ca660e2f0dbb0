"""A job takes in the processes that wait for it."""

from harness import PORT
from harness.scripted_rank import ScriptedRank, exchange_round, running_job, values
from harness.successors import agree, grow, kill, newcomer, shrink, wait_for_newcomers


def test_with_nobody_waiting_a_grow_is_one_round_of_the_same_job(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, b, b])
    for _ in range(5):
        assert values([rank.grow() for rank in ranks]) == [None] * 3
    a.wait_for_job("job", state="idle", rounds=6, newcomers=[])
    exchange_round(ranks)


def test_newcomers_become_the_next_ranks_in_the_order_in_which_they_came(cluster):
    a, b, c = cluster.daemons("a", "b", "c")
    ranks = running_job([a, b])
    waiting = []
    for host in c, a, c:
        waiting.append(newcomer(host, "a"))
        wait_for_newcomers(a, *waiting)
    assert values([rank.grow(0, 0) for rank in ranks]) == [None] * 2

    places = values([rank.grow(0, 2) for rank in ranks])
    ranks += waiting[:2]
    values(waiting[:2])
    place = agree(ranks, places + values([rank.describe() for rank in waiting[:2]]))
    assert (place["hosts"], place["previous_ranks"]) == (["a", "b", "c", "a"], [0, 1, None, None])
    wait_for_newcomers(a, waiting[2])
    assert grow(ranks, waiting[2])["previous_ranks"] == [0, 1, 2, 3, None]


def test_status_shows_who_waits_at_the_root_and_on_the_newcomers_host(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a])
    waiting = newcomer(b, "a")
    listed = [{"host": "b", "pid": waiting.process.pid, "rank": None}]
    a.wait_for_job("job", size=2, state="idle", newcomers=listed)
    b.wait_for_job("job", size=0, state="waiting", newcomers=listed)
    line = f"waiting to join: pid {waiting.process.pid} on b"
    assert line in a.cli("status").expect(0).out
    assert a.cli("status", "job", hosts="a,b").expect(0).out.count(line) == 2
    grow(ranks, waiting)
    wait_for_newcomers(a)


def test_a_grow_waits_for_as_many_as_it_needs(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = [rank.grow(at_least=2) for rank in running_job([a, b])]
    first = newcomer(b, "a")
    wait_for_newcomers(a, first)
    assert [rank.poll() for rank in [*ranks, first]] == [None] * 3
    second = newcomer(a, "a")
    places = values(ranks)
    values([first, second])
    agree([*ranks, first, second], places + values([first.describe(), second.describe()]))


def test_a_grow_that_gets_too_few_times_out_and_a_shrink_keeps_every_rank(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, b])
    ranks[0].set_timeout(500)
    for rank in ranks:
        rank.grow(at_least=1)
    assert "newcomer" in ranks[0].failure("timeout").message
    assert ranks[1].answer().error in ("timeout", "peer_failed")
    ranks[0].set_timeout(60_000)
    assert shrink(ranks)["previous_ranks"] == [0, 1]


def test_ranks_that_give_different_bounds_are_refused(cluster):
    (a,) = cluster.daemons("a")
    ranks = running_job([a, a, a])
    for rank in ranks[0].grow(0, 1), ranks[1].grow(0, 2), ranks[2].grow(0, 1):
        rank.failure("mismatch")


def test_a_newcomer_that_gives_up_and_tries_again_gets_in_once(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a])
    waiting = newcomer(b, "a", timeout=500)
    assert "grow" in waiting.failure("timeout").message
    dying = newcomer(b, "a")
    wait_for_newcomers(a, dying)
    kill(dying)
    wait_for_newcomers(a)
    assert values([rank.grow() for rank in ranks]) == [None] * 2
    waiting.start_join(job="job", root="a", grow=1)
    assert grow(ranks, waiting)["hosts"] == ["a", "a", "b"]


def test_a_newcomer_may_come_before_the_job_and_outwaits_a_shrink_and_restarts(cluster):
    a, b = cluster.daemons("a", "b")
    waiting = newcomer(b, "a")
    b.wait_for_job("job", size=0)
    ranks = running_job([a, a, a])
    kill(ranks.pop())
    shrink(ranks)
    for host in a, b:
        host.daemon.restart()
    assert grow(ranks, waiting)["hosts"] == ["a", "a", "b"]


def test_a_newcomer_needs_the_jobs_secret(cluster):
    (a,) = cluster.daemons("a")
    ranks = running_job([a], secret="ours")
    strangers = [newcomer(a, "a", timeout=1000), newcomer(a, "a", timeout=1000, secret="other")]
    friend = newcomer(a, "a", secret="ours")
    wait_for_newcomers(a, friend)
    assert len(ranks[0].grow().value()["hosts"]) == 2
    friend.value()
    for stranger in strangers:
        stranger.failure("timeout")


def test_no_job_takes_a_newcomer_that_two_of_one_name_could_take(cluster):
    (a,) = cluster.daemons("a")
    first, second = running_job([a, a]), running_job([a, a])
    waiting = newcomer(a, "a", timeout=2000)
    a.wait_for_job("job", size=0)
    for ranks in first, second:
        assert values([rank.grow() for rank in ranks]) == [None] * 2
    assert "several running jobs of that name" in waiting.failure("timeout").message
    kill(*second)
    waiting.start_join(job="job", root="a", grow=1)
    assert grow(first, waiting)["hosts"] == ["a"] * 3


def test_a_repaired_host_comes_back_through_any_root_that_the_job_has_had(cluster):
    a, b, c = cluster.daemons("a", "b", "c", peer_timeout="1s")
    ranks = running_job([a, b, c])
    a.unplug()
    kill(ranks.pop(0))
    assert shrink(ranks)["root"] == f"b:{PORT}"
    a.plug()
    for root in "a", "b":
        waiting = newcomer(a, root)
        assert grow(ranks, waiting)["hosts"][-1] == "a"
        ranks.append(waiting)


def test_a_first_root_that_has_been_restarted_sends_newcomers_on(cluster):
    a, b, c = cluster.daemons("a", "b", "c", peer_timeout="1s")
    ranks = running_job([a, b, c])
    a.daemon.kill()
    kill(ranks.pop(0))
    assert shrink(ranks)["root"] == f"b:{PORT}"
    a.daemon.restart()
    assert grow(ranks, newcomer(a, "a"))["hosts"] == ["b", "c", "a"]


def test_a_rank_that_dies_during_a_grow_costs_the_newcomer_nothing(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a, b])
    waiting = newcomer(b, "a")
    wait_for_newcomers(a, waiting)
    for rank in ranks[:2]:
        rank.grow()
    kill(ranks.pop())
    for rank in ranks:
        rank.failure("peer_failed", [2])
    shrink(ranks)
    assert grow(ranks, waiting)["hosts"] == ["a", "a", "b"]


def test_a_process_that_replaces_a_rank_is_shown_and_is_not_taken_by_a_grow(cluster):
    (a,) = cluster.daemons("a")
    ranks = running_job([a, a])
    spare = ScriptedRank(a).join(job="job", rank=1, size=2, root="a", replace=1).barrier()
    listed = [{"host": "a", "pid": spare.process.pid, "rank": 1}]
    a.wait_for_job("job", local_ranks=[0, 1], newcomers=listed)
    assert f"pid {spare.process.pid} on a as rank 1" in a.cli("status").expect(0).out
    assert values([rank.grow() for rank in ranks]) == [None] * 2
