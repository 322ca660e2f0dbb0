"""Every wait ends, and says who was missing and why."""

import re

import pytest

from harness import SLACK, wait_until
from harness.scripted_rank import exchange_round, join_all

SHORT = "1500ms"


def test_every_host_names_exactly_the_missing_ranks(cluster):
    a, b, c = cluster.daemons("node0", "node1", "node2")
    waiters = [host.barrier("train", r, 12, root="node0") for r, host in [(0, a), (4, b), (5, c)]]
    for host in (a, b, c):
        job = host.wait_for_job("train", missing=[1, 2, 3, *range(6, 12)], state="waiting")
        assert "1-3,6-11" in job["detail"]
    late = {
        r: host.barrier("train", r, 12, root="node0", timeout="2s")
        for r, host in [(1, a), (6, b), (7, c)]
    }
    for rank in late.values():
        report = rank.failure(
            3, "timeout", '"train"', "2s", "ranks 2-3,8-11", "never arrived", "node0", "uid 0"
        )
        assert report["missing"] == [2, 3, 8, 9, 10, 11]
        assert 2 <= rank.elapsed < 2.5 + SLACK
    assert all(waiter.running for waiter in waiters)


def test_a_rank_that_timed_out_waiting_is_not_missing_but_one_that_died_is(cluster):
    a, b = cluster.daemons("a", "b")
    killed, stays = (b.barrier("job", r, 5, root="a") for r in (1, 4))
    a.wait_for_job("job", missing=[0, 2, 3])
    killed.kill()
    b.barrier("job", 2, 5, root="a", timeout=SHORT).expect(3)
    report = a.barrier("job", 0, 5, timeout="300ms").failure(3, "timeout", "rank 3", "rank 1")
    assert report["missing"] == [1, 3]
    assert "never arrived" in report["message"] and "died" in report["message"]


@pytest.mark.parametrize("order", [(0, 2), (2, 0)])
def test_a_rank_that_waited_only_in_the_last_attempt_is_missing_from_this_one(cluster, order):
    (a,) = cluster.daemons("a")
    for rank in (0, 1):
        a.barrier("job", rank, 3, timeout="100ms").expect(3)
    first, second = order
    a.barrier("job", first, 3)
    a.wait_for_job("job", state="waiting", local_ranks=[first])
    report = a.barrier("job", second, 3, timeout="300ms").failure(3, "timeout", "never arrived")
    assert report["missing"] == [1]


@pytest.mark.parametrize("listed_by", ["name", "address"])
@pytest.mark.parametrize(
    "arrivals, certain",
    [
        ({0: "a", 2: "b", 3: "b"}, True),
        ({0: "a", 2: "a", 3: "b"}, False),  # dealt out in turn
        ({0: "a", 2: "b", 3: "unlisted"}, False),
        ({2: "a"}, False),
    ],
)
def test_no_host_is_named_once_arrivals_contradict_the_list(cluster, listed_by, arrivals, certain):
    hosts = {host.name: host for host in cluster.daemons("a", "b", "unlisted")}
    a, b = (getattr(hosts[name], listed_by) for name in "ab")
    hostfile = cluster.folder / "hostfile"
    hostfile.write_text(f"{a} slots=2\n{b} slots=2\n")
    ranks = [
        hosts[name].barrier("job", rank, 4, hostfile=hostfile, timeout=f"{1 + SLACK}s")
        for rank, name in arrivals.items()
    ]
    for rank in ranks:
        report = rank.failure(3, "timeout")
        assert report["missing"] == sorted({0, 1, 2, 3} - set(arrivals))
        named = re.findall(r"\(([^()]*)\) never arrived", report["message"])
        assert named == ([a] if certain else [])


def test_the_cause_is_given_for_each_expected_host(cluster):
    root, member, idle = cluster.daemons("root", "member", "idle")
    cluster.host("down")
    cluster.daemons("dark")[0].filter_input("meta l4proto tcp drop")
    cluster.daemons("open", security="insecure")
    rekeyed = cluster.host("rekeyed")
    rekeyed.start_daemon("--key-file", cluster.key_file("other.key"), security="closed")
    causes = {
        "idle": "never arrived",
        "down": "refuses",
        "dark": "answer",
        "open": "insecure",
        "rekeyed": "key",
        "unknown": "resolve",
    }
    hosts = ",".join(["root", "member", *causes])
    ranks = [
        host.barrier("job", r, 8, hosts=hosts, timeout=f"{4 + SLACK}s")
        for r, host in enumerate([root, member])
    ]
    for host in (root, member):
        wait_until(lambda: "refuses" in host.wait_for_job("job")["detail"], "the cause in status")
    for rank in ranks:
        report = rank.failure(3, "timeout")
        assert report["missing"] == [2, 3, 4, 5, 6, 7]
        for name, cause in causes.items():
            clauses = [part for part in re.split(";| Also, ", report["message"]) if name in part]
            assert any(cause in clause for clause in clauses), (name, report["message"])


@pytest.mark.parametrize(
    "state, cause",
    [
        ("down", "refuses"),
        ("dark", "answer"),
        ("paused", "answer"),
        ("unknown", "resolve"),
        ("rekeyed", "key"),
        ("insecure", "insecure"),
        ("forbidding", "allow"),
    ],
)
def test_when_the_root_is_the_problem_the_error_says_so(cluster, state, cause):
    head = cluster.host("head")
    (b,) = cluster.daemons("b")
    if state == "dark":
        head.unplug()
    elif state == "paused":
        head.start_daemon().pause()
    elif state == "unknown":
        b.set_names()
    elif state == "rekeyed":
        head.start_daemon("--key-file", cluster.key_file("other.key"), security="closed")
    elif state == "insecure":
        head.start_daemon(security="insecure")
    elif state == "forbidding":
        head.start_daemon(allow="127.0.0.0/8")
    ranks = [b.barrier("job", r, 4, root="head", timeout=SHORT) for r in (1, 2)]
    for rank in ranks:
        report = rank.failure(3, "timeout", "root", "head", cause)
        assert not {1, 2} & set(report["missing"]) and "never arrived" not in report["message"]
        assert rank.elapsed < 2 + SLACK


def test_a_root_that_goes_silent_while_ranks_wait_does_not_hold_them(cluster):
    head, b = cluster.daemons("head", "b")
    rank = b.barrier("job", 1, 3, root="head", timeout=f"{2 + SLACK}s")
    head.wait_for_job("job", missing=[0, 2])
    head.daemon.pause()
    assert 1 not in rank.failure(3, "timeout", "root", "head")["missing"]
    assert rank.elapsed < 2.5 + 2 * SLACK


def test_ranks_that_forgot_the_root_are_told_that_it_was_a_default(cluster):
    hosts = cluster.daemons("node0", "node1")
    ranks = [host.barrier("job", r, 2, timeout="300ms") for r, host in enumerate(hosts)]
    for r, rank in enumerate(ranks):
        assert rank.failure(3, "timeout", f"node{r}", "default", "--root")["missing"] == [1 - r]


@pytest.mark.parametrize("call", ["barrier", "exchange", "each"])
@pytest.mark.parametrize("impatient", [0, 3])
def test_a_timeout_in_a_later_round_names_the_same_ranks_everywhere(cluster, call, impatient):
    hosts = cluster.daemons("node0", "node1", "node2", "node3", "node4", radix=2)
    ranks = join_all([*hosts, hosts[1]])
    exchange_round(ranks)
    ranks[impatient].set_timeout(1500)
    callers = [r for r in (0, 1, 3, 4) if r != impatient] + [impatient]
    for r in callers:
        ranks[r].send(
            *{"barrier": ["barrier"], "exchange": ["exchange", r], "each": ["each"]}[call]
        )
    for r in callers:
        answer = ranks[r].failure("timeout", [2, 5])
        assert "node2" in answer.message and "node1" in answer.message
        assert r == impatient or f"rank {impatient}" in answer.message
        assert answer.ms < 2000 + SLACK * 1000
    assert ranks[2].barrier().answer().error in ("timeout", "peer_failed")


def test_status_names_a_default_root_plainly_and_peers_says_that_the_job_waits(cluster):
    (a,) = cluster.daemons("a")
    a.barrier("job", 0, 2)
    assert a.wait_for_job("job", missing=[1])["root"] == "a"
    a.cli("peers", "job", "--json").failure(1, "not_found", "still waits", "rank 1")


def test_peers_gives_the_age_of_a_finished_job(cluster):
    (a,) = cluster.daemons("a")
    a.exchange("job", 0, 1, 0).expect(0)
    wait_until(lambda: a.cli("peers", "--json").json()["age_ms"] > 200, "the job to age")
    a.barrier("job", 0, 1).expect(0)
    a.exchange("job", 0, 2, 1, timeout="10ms").expect(3)
    ended = a.wait_for_job("job", state="failed")
    peers = a.cli("peers", "--json").json()
    assert (peers["state"], peers["endpoints"]) == ("done", [0])
    assert peers["age_ms"] > ended["age_ms"] + 200


def test_peers_gives_the_state_of_the_job_that_exchanged_and_not_of_a_namesake(cluster):
    (a,) = cluster.daemons("a")
    exchange_round(join_all([a], job="job"))
    a.barrier("job", 0, 1).expect(0)
    a.wait_for_job("job", state="done")
    assert a.cli("peers", "job", "--json").json()["state"] == "idle"


def test_status_shows_who_is_missing_from_a_later_round(cluster):
    hosts = cluster.daemons("a", "b", "c")
    ranks = join_all(hosts)
    exchange_round(ranks)
    ranks[0].exchange(0)
    ranks[1].exchange(1)
    for host in hosts[:2]:
        host.wait_for_job("job", missing=[2], rounds=1)


def test_two_members_that_cannot_reach_each_other_are_both_named(cluster):
    a, b, c = hosts = cluster.daemons("node0", "node1", "node2", peer_timeout="2s")
    b.filter_input(f"ip saddr {c.address} drop", f"ip6 saddr {c.address6} drop")
    ranks = [rank.pattern(5000) for rank in join_all(hosts, timeout=20_000)]  # not through the root
    for rank in ranks[1:]:
        answer = rank.answer()
        assert answer.error in ("peer_failed", "timeout") and 0 not in answer.ranks
        assert "node1" in answer.message and "node2" in answer.message


def test_hosts_that_time_out_together_make_no_storm(cluster):
    hosts = cluster.daemons(*(f"n{i}" for i in range(24)))
    exchange_round(join_all(hosts, job="first"))  # so that no handshake eats into the timeout
    ranks = join_all(
        hosts, size=25, hosts=",".join(host.name for host in hosts + hosts[:1]), timeout=3000
    )
    for rank in [rank.exchange(0) for rank in ranks]:
        rank.failure("timeout", [24])
    assert sum(host.dials() for host in hosts) <= 2 * len(hosts)


def test_a_message_stays_short_when_a_million_ranks_are_missing(cluster):
    a, b = cluster.daemons("a", "b")
    size = 1 << 20
    report = b.barrier("job", 7, size, root="a", timeout=SHORT).failure(
        3, "timeout", f"0-6,8-{size - 1}"
    )
    assert len(report["missing"]) == size - 1 and len(report["message"]) < 1000
