"""Daemons of release 1.0.0 and today's in one job, each with clients of its own age."""

import json
import random

import pytest

from harness import results, wait_until
from harness.release import host_of
from harness.scripted_rank import exchange_round, join_all, values
from harness.wire import network_file

OTHER = {"old": "new", "new": "old"}


@pytest.fixture(params=["old", "new"], ids=["old root", "new root"])
def mixed(request, cluster):
    """Makes hosts of alternating ages. The first is the root."""

    def make(count, **settings):
        ages = ([request.param, OTHER[request.param]] * count)[:count]
        return [host_of(cluster, f"{age}{i}", age, **settings) for i, age in enumerate(ages)]

    return make


def each_round(ranks, choice, padding=0):
    size = len(ranks)
    sent = [
        {to: [r, to, "x" * padding] for to in choice.sample(range(size), choice.randint(0, size))}
        for r in range(size)
    ]
    assert values(rank.each(parts) for rank, parts in zip(ranks, sent)) == [
        [[r, sent[r][me]] for r in range(size) if me in sent[r]] for me in range(size)
    ]


def barrier_round(ranks):
    assert values(rank.barrier() for rank in ranks) == [None] * len(ranks)


def pattern_round(ranks, sizes):
    assert values(rank.pattern(size) for rank, size in zip(ranks, sizes)) == [sizes] * len(ranks)


def leave(ranks):
    for rank in ranks:
        rank.leave()
        rank.process.close_input()


@pytest.mark.parametrize("security", ["keyed", "insecure"])
@pytest.mark.parametrize("relay_limit", [0, "1MiB"])
def test_every_operation_works_first_and_in_later_rounds(mixed, security, relay_limit):
    a, b, c = mixed(3, security=security, relay_limit=relay_limit)
    choice = random.Random(1)
    operations = [exchange_round, barrier_round, lambda ranks: each_round(ranks, choice)]
    for first in range(3):
        ranks = join_all([a, b, c, b, a], job=f"job{first}")
        for turn in range(6):
            operations[(first + turn) % 3](ranks)
        leave(ranks)


def test_payloads_from_empty_to_the_limit_arrive_intact(mixed):
    a, b, c = mixed(3)
    ranks = join_all([a, b, c, b])
    pattern_round(ranks, [0, 1 << 20, 70_001, 1])
    pattern_round(ranks, [16 << 20, 0, 1, 0])
    pattern_round(ranks, [0, 16 << 20, 1, 0])
    each_round(ranks, random.Random(2), padding=300_000)
    pattern_round(ranks, [0] * 4)


def test_more_hosts_than_the_radix_forward_for_each_other(mixed):
    hosts = mixed(7, radix=2, relay_limit=0)
    choice = random.Random(3)
    for count in (3, 4, 7):
        placement = hosts[:count] + choice.choices(hosts[:count], k=2)
        choice.shuffle(placement)
        ranks = join_all(placement, job=f"on{count}", root=hosts[0].name)
        exchange_round(ranks)
        each_round(ranks, choice)
        pattern_round(ranks, [choice.randrange(200_000) for _ in ranks])
        each_round(ranks, choice, padding=40_000)
        leave(ranks)


def test_a_host_list_or_a_root_with_no_rank_changes_nothing(mixed):
    hosts = mixed(6)
    listed = join_all(hosts, hosts=",".join(host.name for host in hosts))
    apart = join_all(hosts[1:], job="apart", root=hosts[0].name)
    for turn in range(3):
        exchange_round(listed, turn)
        exchange_round(apart, turn)


def test_ranks_that_race_ahead_never_mix_rounds(mixed):
    ranks = join_all(mixed(4, radix=2))
    for r, rank in enumerate(ranks):
        for turn in range(30):
            rank.exchange([turn, r]).barrier().each({(r + 1) % 4: turn})
    for r, rank in enumerate(ranks):
        for turn in range(30):
            assert rank.value() == [[turn, source] for source in range(4)]
            assert rank.value() is None
            assert rank.value() == [[(r - 1) % 4, turn]]


def test_a_first_call_that_times_out_names_the_missing_ranks(mixed):
    a, b, c = mixed(3)
    for host in (a, b, c):
        job = {"job": host.name, "size": 6, "root": a.name}
        waiting = [a.barrier(rank=0, **job), b.barrier(rank=1, **job)]
        a.wait_for_job(host.name, missing=[2, 3, 4, 5])
        late = host.barrier(rank=3, timeout="1s", **job)
        assert late.failure(3, "timeout")["missing"] == [2, 4, 5]
        waiting += [where.barrier(rank=r, **job) for r, where in enumerate([c, b, a, b], 2)]
        assert results(waiting) == [{}] * 6


@pytest.mark.parametrize("impatient", [1, 2])
def test_a_later_call_that_times_out_names_the_missing_ranks(mixed, impatient):
    a, b, c = mixed(3)
    ranks = join_all([a, b, c, b, c])
    exchange_round(ranks)
    others = [ranks[r].barrier() for r in (0, 3 - impatient)]
    ranks[impatient].set_timeout(1500)
    ranks[impatient].barrier().failure("timeout", [3, 4])
    assert all(rank.answer().error in ("timeout", "peer_failed") for rank in others)


@pytest.mark.parametrize("how", ["killed", "leaves"])
def test_a_rank_that_goes_is_named_on_every_host(mixed, how):
    hosts = mixed(4, radix=2)
    for victim in range(3):
        ranks = join_all(hosts, job=f"job{victim}")
        exchange_round(ranks)
        gone = ranks.pop(victim)
        for rank in ranks[:2]:
            rank.exchange("waits")
        gone.process.kill() if how == "killed" else gone.leave()
        for rank in ranks[:2] + [ranks[2].exchange("comes later")]:
            assert f"rank {victim}" in rank.failure("peer_failed", [victim]).message


def test_a_rank_killed_before_the_job_forms_comes_back_on_the_other_release(mixed):
    a, b, c = mixed(3)
    first = a.exchange("job", 0, 3, "zero")
    doomed = b.exchange("job", 1, 3, "stale", root=a.name)
    a.wait_for_job("job", missing=[2])
    c.exchange("job", 1, 3, "rival", root=a.name).failure(5, "duplicate_rank", "rank 1")
    doomed.kill()
    a.wait_for_job("job", missing=[1, 2])
    others = [host.exchange("job", r, 3, r, root=a.name) for r, host in [(1, c), (2, b)]]
    assert results([first, *others]) == [["zero", 1, 2]] * 3


def test_ranks_that_disagree_are_all_told(mixed):
    a, b = mixed(2)
    for rank in [a.barrier("sizes", 0, 30), b.barrier("sizes", 1, 40, root=a.name)]:
        rank.failure(5, "mismatch", "30", "40")
    ranks = join_all([a, b])
    exchange_round(ranks)
    for rank in [ranks[0].barrier(), ranks[1].exchange(1)]:
        assert "barrier" in rank.failure("mismatch").message


@pytest.mark.parametrize("victim", [0, 1, 2])
def test_a_daemon_that_dies_during_a_call_fails_it(mixed, victim):
    hosts = mixed(3, peer_timeout="2s")
    ranks = join_all(hosts)
    exchange_round(ranks)
    waiting = [rank.barrier() for r, rank in enumerate(ranks) if r != victim]
    hosts[victim].daemon.kill()
    for rank in waiting:
        assert hosts[victim].name in rank.failure("peer_failed").message


def test_a_job_with_an_old_daemon_in_it_says_why_it_cannot_shrink(mixed):
    hosts = mixed(2)
    ranks = join_all(hosts)
    exchange_round(ranks)
    [new] = [rank for rank in ranks if rank.host.name.startswith("new")]
    assert "release 1.0. Upgrade" in new.shrink().failure("unsupported").message
    exchange_round(ranks)


def test_an_upgrade_can_wait_for_the_jobs_of_an_old_root(cluster):
    old, new = (host_of(cluster, age, age) for age in ("old", "new"))
    (rank,) = join_all([new], root="old")
    rank.barrier().value()
    assert "too old" in new.cli("drain", socket=old.socket).expect(2).err
    drain = new.cli("drain", "--wait-only", socket=old.socket)
    drain.wait_for_output('waiting for 1 job: "job"')
    rank.leave()
    drain.expect(0)


def test_a_job_that_ends_well_is_done_everywhere_and_frees_its_name(mixed):
    hosts = mixed(3)
    for turn in range(3):
        ranks = join_all(hosts)
        exchange_round(ranks, turn)
        leave(ranks[turn:] + ranks[:turn])
    for host in hosts:
        wait_until(lambda: host.metric("jobs") == 0, f"the job to end on {host.name}")
        wait_until(lambda: host.metric("quota_memory_bytes") == 0, "its memory to be released")
        assert {job["state"] for job in host.status()["jobs"]} == {"done"}
        peers = host.cli("peers", "job", "--json").json()
        assert peers["endpoints"] == [f"2 from {r}" for r in range(3)]
        assert peers["hosts"] == [other.name for other in hosts]
        assert " warning: " not in host.daemon.log and " error: " not in host.daemon.log


def test_the_pairwise_protocol_works_between_them(mixed):
    hosts = mixed(3)
    ranks = join_all(hosts, network=network_file(hosts))
    for turn in range(3):
        exchange_round(ranks, turn)


def test_each_finds_the_other_in_a_probe(mixed):
    a, b = mixed(2)
    checks = json.loads(a.cli("doctor", "--json", b.name).wait().out)["checks"]
    (probe,) = [check for check in checks if check["check"] == "host"]
    assert probe["status"] in ("ok", "warning"), probe
