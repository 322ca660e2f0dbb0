"""An error gives the true cause, and blames no rank or host that did nothing wrong."""

import pytest

from harness import PORT, SLACK, results
from harness.scripted_rank import ScriptedRank, exchange_round, join_all

SHORT = "1500ms"


def multi_homed(host, *names):
    host.set_names(*names)
    host.shell("echo 'multi on' > host.conf; mount --bind host.conf /etc/host.conf")


@pytest.mark.parametrize(
    "stray_host, stray, where",
    [
        ("b", {"job": "trian", "root": "a"}, 'rank 2 is waiting on b as job "trian"'),
        ("b", {"job": "train", "root": "a", "step": "mr"}, 'rank 2 is waiting on b at step "mr"'),
        ("b", {"job": "train", "root": "c"}, "rank 2 is waiting on b for another root, c"),
        ("c", {"job": "train", "root": "b"}, "rank 2 is waiting on c for another root, b"),
        ("a", {"job": "train", "root": "c"}, "rank 2 is waiting on a for another root, c"),
    ],
)
def test_a_timeout_says_where_the_missing_rank_waits(cluster, stray_host, stray, where):
    hosts = {host.name: host for host in cluster.daemons("a", "b", "c")}
    options = dict(stray)
    job = options.pop("job")
    hosts[stray_host].barrier(job, 2, 3, **options)
    hosts[stray["root"]].wait_for_job(job, missing=[0, 1])
    hosts["a"].barrier("train", 0, 3)
    hosts["a"].wait_for_job("train", missing=[1, 2])
    late = hosts["b"].barrier("train", 1, 3, root="a", timeout=SHORT)
    assert late.failure(3, "timeout", where)["missing"] == [2]


def test_a_stray_that_has_timed_out_is_still_mentioned_but_not_to_another_user(cluster):
    a, b = cluster.daemons("a", "b")
    b.barrier("trian", 1, 2, root="a", timeout=SHORT).expect(3)
    a.barrier("train", 0, 2, timeout="200ms").failure(3, "timeout", "rank 1 waited on b", "trian")
    report = a.barrier("train", 0, 2, timeout="200ms", uid=1234).failure(3, "timeout")
    assert "trian" not in report["message"]


@pytest.mark.parametrize("holder", ["is running", "was killed", "has finished"])
def test_a_latecomer_is_told_that_the_job_started_and_who_holds_its_rank(cluster, holder):
    a, b = cluster.daemons("a", "b")
    ranks = join_all([a, a, b])
    exchange_round(ranks)
    if holder == "was killed":
        ranks[2].process.kill()
        ranks[0].barrier().failure("peer_failed", [2])
    elif holder == "has finished":
        for rank in ranks:
            rank.leave()
    report = b.barrier("job", 2, 3, root="a", timeout=SHORT).failure(
        3, "timeout", "already started", f"held by pid {ranks[2].process.pid} on b"
    )
    assert "never arrived" not in report["message"]


def test_a_rank_whose_daemon_paused_as_the_job_started_learns_of_its_failure(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout=f"{1 + SLACK}s")
    cut_off = ScriptedRank(b).join(job="job", rank=1, size=2, root="a", timeout=600_000)
    last = ScriptedRank(a).join(job="job", rank=0, size=2, timeout=600_000)
    cut_off.exchange(1)
    a.wait_for_job("job", missing=[0])
    b.daemon.pause()
    last.exchange(0).failure("peer_failed", [1])
    b.daemon.resume()
    # It has the other's payload if that was waiting in the socket, and then fails its next call.
    answer = cut_off.answer()
    if not answer.error:
        assert answer.value == [0, 1]
        answer = cut_off.barrier().answer()
    assert (answer.error, answer.ranks) == ("peer_failed", [1])


def test_a_rank_that_was_cut_off_as_the_job_started_learns_of_its_failure(cluster):
    (a,) = cluster.daemons("a", peer_timeout=f"{1 + SLACK}s")
    (b,) = cluster.daemons("b", peer_timeout="5m")
    cut_off = ScriptedRank(b).join(job="job", rank=1, size=2, root="a", timeout=600_000)
    last = ScriptedRank(a).join(job="job", rank=0, size=2, timeout=600_000)
    cut_off.exchange(1)
    a.wait_for_job("job", missing=[0])
    b.unplug()
    last.exchange(0).failure("peer_failed", [1])
    b.daemon.kill()
    b.plug()
    b.daemon.restart()
    assert "it started while the daemon on b" in cut_off.failure("peer_failed", [1]).message


@pytest.mark.parametrize("first_call", [True, False])
def test_the_odd_call_is_named_with_its_host_and_latecomers_do_not_wait(cluster, first_call):
    a, b = cluster.daemons("a", "b")
    ranks = join_all([b, a, a, a, a], root="a", timeout=600_000)
    if not first_call:
        exchange_round(ranks)
    odd, *others, late = ranks
    a.daemon.pause()  # so that they arrive together, however busy the machine is
    odd.barrier()
    for rank in others:
        rank.exchange(0)
    b.wait_for_job("job", state="waiting")
    a.daemon.resume()
    number = f"call number {1 if first_call else 2}"
    for rank in [odd, *others]:
        message = rank.failure("mismatch", [0]).message
        assert "rank 0 (b) calls barrier" in message and number in message
    late.exchange(0).failure("mismatch", [0])


@pytest.mark.parametrize("security", ["keyed", "insecure"])
def test_a_root_with_no_descriptor_left_says_so(cluster, security):
    root = cluster.host("root")
    root.start_daemon(wrapper=["prlimit", "--nofile=38"], security=security)
    *holders, late = cluster.daemons(*"abcdefg", security=security)
    for host in holders:
        host.barrier(host.name, 0, 2, root="root")
        host.wait_for_job(host.name, missing=[1])
    report = late.barrier("job", 0, 2, root="root", timeout=SHORT).failure(
        3, "timeout", "limit of open files", "LimitNOFILE"
    )
    assert "allow" not in report["message"]
    assert "Too many open files" not in root.daemon.log


@pytest.mark.parametrize("stale", ["silent", "refusing"])
def test_a_root_knows_itself_under_an_alias_with_a_stale_address(cluster, stale):
    a, b, other = (cluster.host(name) for name in ["a", "b", "other"])
    if stale == "silent":
        other.unplug()
    for host in (a, b):
        multi_homed(host, f"{other.address} head", f"{a.address} head")
        host.start_daemon()
    exchange_round(join_all([a, b], root="head"))
    assert "head" in a.cli("doctor", "head").wait().out


def test_a_host_that_took_itself_for_the_root_turns_to_the_real_one(cluster):
    a, head = cluster.host("a"), cluster.host("real")
    a.shell("ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0")
    multi_homed(a, "172.17.0.1 head", f"{head.address} head")
    a.start_daemon()
    a.barrier("brief", 0, 2, root="head", timeout=SHORT).failure(3, "timeout", "refuses")
    early = a.exchange("job", 0, 2, 0, root="head")
    a.wait_for_job("job", missing=[1])
    head.start_daemon()
    assert results([early, head.exchange("job", 1, 2, 1)]) == [[0, 1]] * 2


@pytest.mark.parametrize("address", ["224.0.0.1", "255.255.255.255", "ff02::1"])
def test_a_root_whose_name_is_no_single_host_is_refused_at_once(cluster, address):
    (a,) = cluster.daemons("a")
    a.set_names(f"{address} head")
    a.barrier("job", 0, 2, root="head", timeout="1h").failure(
        2, "invalid_argument", f"head:{PORT}", "multicast or broadcast"
    )
