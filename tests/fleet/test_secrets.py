"""Tenants that share a uid keep their jobs and stores apart with secrets."""

import hashlib
import re

import pytest

from harness import needs_other_users, results, wait_until
from harness.scripted_rank import ScriptedRank, exchange_round, running_job, values
from harness.wire import (
    FAILURE,
    HELLO,
    frame,
    network_file,
    number,
    read_outcome,
    sized,
)

VARIABLE = "RDMA_RENDEZVOUS_SECRET"
RED, BLUE = {VARIABLE: "red-s3cret"}, {VARIABLE: "blue-s3cret"}


def digest(secret):
    """Ranks of all releases must agree on it, so it never changes."""
    return hashlib.sha256(b"rdma-rendezvous secret\n" + secret.encode()).hexdigest()[:32]


def test_only_ranks_with_the_same_secret_meet(cluster):
    a, b = cluster.daemons("a", "b")
    tenants = {"red": RED, "blue": BLUE, "none": {}}
    first = [a.exchange("train", 0, 2, f"{t}0", root="a", env=e) for t, e in tenants.items()]
    wait_until(lambda: len(a.status()["jobs"]) == 3, "three jobs")
    assert sorted(job["protected"] for job in a.status()["jobs"]) == [False, True, True]
    for (tenant, env), waiting in zip(tenants.items(), first):
        second = b.exchange("train", 1, 2, f"{tenant}1", root="a", env=env)
        assert results([waiting, second]) == [[f"{tenant}0", f"{tenant}1"]] * 2


@pytest.mark.parametrize("env, phrase", [({}, "with a secret"), (BLUE, "with another secret")])
def test_a_rank_without_the_secret_times_out_and_learns_why(cluster, env, phrase):
    a, b = cluster.daemons("a", "b")
    member = a.exchange("train", 0, 2, "rkey", root="a", env=RED)
    a.wait_for_job("train")
    outsider = b.exchange("train", 1, 2, 0, root="a", env=env, timeout="500ms")
    outsider.failure(3, "timeout", f"rank 0 is waiting on a {phrase}")
    assert member.running


def test_peers_needs_the_secret_even_from_root(cluster):
    needs_other_users()
    [a] = cluster.daemons("a")
    assert a.exchange("train", 0, 1, "rkey", env=RED, uid=1501, step="qp").json() == ["rkey"]
    for uid in 0, 1501:
        a.cli("peers", "train", "--json", uid=uid).failure(6, "denied", "has a secret", VARIABLE)
        a.cli("peers", "train", "--json", uid=uid, env=BLUE).failure(1, "not_found", "that secret")
        a.cli("peers", "--json", uid=uid).failure(1, "not_found")
        for which in [], ["train"], ["train", "--step=qp"]:
            shown = a.cli("peers", *which, "--json", uid=uid, env=RED).json()
            assert (shown["name"], shown["endpoints"]) == ("train", ["rkey"])


def test_successors_subgroups_and_restarts_keep_the_secret_and_never_show_it(cluster):
    a, b = cluster.daemons("a", "b", log_level="debug")
    secret = RED[VARIABLE]
    ranks = running_job([a, a, b, b], secret=secret)
    for host in a, b:
        host.daemon.restart()
    exchange_round(ranks, "restarted")

    ranks.pop().process.kill()
    for rank in ranks:
        rank.replace()
    newcomer = {"job": "job", "rank": 3, "size": 4, "root": "a", "replace": 1}
    refusal = ScriptedRank(b).join(**newcomer, timeout=500).barrier().failure("timeout")
    ranks.append(ScriptedRank(b).join(**newcomer, secret=secret).barrier())
    values(ranks[:3])
    values([*(rank.barrier() for rank in ranks[:3]), ranks[3]])

    ranks.pop().process.kill()
    loss = ranks[0].barrier().failure("peer_failed")
    values([rank.shrink() for rank in ranks])
    values([rank.split(0) for rank in ranks])
    exchange_round(ranks, "part")
    b.cli("peers", "job/0", "--json").failure(6, "denied")
    assert b.cli("peers", "job/0", "--json", env=RED).json()["endpoints"][0] == "part from 0"

    shown = [refusal.message, loss.message, *(daemon.log for daemon in cluster.watched)]
    for command in ["status"], ["status", "--json"], ["status", "--hosts=a,b"], ["metrics"]:
        shown += [host.cli(*command, env=RED).expect(0).out for host in (a, b)]
    for command in ["env", "--job=j", "--rank=0", "--size=1"], ["doctor"]:
        shown.append(a.cli(*command, env=RED).wait().out)
    for text in shown:
        assert secret not in text and digest(secret)[:8] not in text and "\\x00" not in text, text


def test_knowing_a_jobs_id_does_not_let_a_process_in(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = running_job([a, a], secret="s")
    job = int(re.search(r"id (\w+)\) started", a.daemon.log)[1], 16)
    address = sized(bytes(10) + b"\xff\xff" + bytes([10, 77, 0, 1]) + number(7477))
    daemon = sized(number(int(a.status()["id"], 16)) + sized(b"a") + b"\1" + address)
    both_ranks = sized(daemon + b"\0" + sized(b"\1\2\0\2") + b"\2\0\0")
    roster = sized(number(job) + sized(b"job") + b"\2" + daemon + b"\0\1" + both_ranks)
    barrier = frame(b"\4\2" + number(30_000) + b"\0\0\0")
    for host in a, b:
        connection = host.connect_to_daemon()
        connection.sendall(HELLO + frame(b"\x0b" + roster + b"\1\1") + barrier)
        answer = read_outcome(connection)
        assert answer[0] == FAILURE and b"does not have this rank's secret" in answer
        connection.close()
    exchange_round(ranks, "unharmed")


def test_each_secret_opens_a_store_of_its_own(cluster):
    a, b = cluster.daemons("a", "b")

    def store(host, env, *words):
        return host.cli("store", *words, "--json", store="s", root="a", env=env)

    store(b, RED, "set", "rkey", "--data=17").expect(0)
    assert store(a, RED, "list").json() == {"rkey": 17}
    for env in {}, BLUE:
        store(a, env, "set", "own", "--data=1").expect(0)
        assert store(b, env, "list").json() == {"own": 1}
    error = store(b, RED, "get", "absent", "--timeout=100ms").failure(3, "timeout", 'store "s"')
    assert "\\x00" not in error["message"]
    listed = sorted((each["name"], each["protected"]) for each in a.status()["stores"])
    assert listed == [("s", False), ("s", True), ("s", True)]


def test_a_file_gives_the_same_secret_as_the_variable_and_wins_over_it(cluster):
    [a] = cluster.daemons("a")
    file = cluster.folder / "secret"
    file.write_text(f"\ufeff{RED[VARIABLE]}\r\n")
    inner = "rdma-rendezvous", "exchange", "--data=2"
    ranks = [
        a.exchange("job", 0, 3, 0, env=RED),
        a.exchange("job", 1, 3, 1, env=BLUE, secret_file=file),
        a.cli("exec", "--job=job", "--rank=2", "--size=3", "--secret-file", file, "--", *inner),
    ]
    assert results(ranks) == [[0, 1, 2]] * 3
    assert a.cli("peers", "--json", secret_file=file).json()["endpoints"] == [0, 1, 2]


def test_a_secret_that_cannot_be_kept_is_refused(cluster):
    [a] = cluster.daemons("a")
    a.barrier("job", 0, 1, env={VARIABLE: ""}).failure(2, "invalid_argument", VARIABLE, "empty")
    file = cluster.folder / "secret"
    a.barrier("job", 0, 1, secret_file=file).failure(2, "invalid_argument", str(file))
    for content, cause in (b"\n", "is empty"), (b"a\0b", "NUL"):
        file.write_bytes(content)
        a.barrier("job", 0, 1, secret_file=file).failure(2, "invalid_argument", cause)
    pairwise = a.cli("barrier", "--json", network=network_file([a]), rank=0, env=RED)
    assert "cannot keep a job's secret" in pairwise.wait().err and pairwise.status != 0


def test_a_secret_takes_none_of_a_names_length(cluster):
    [a] = cluster.daemons("a", max_job_name=8)
    a.barrier("12345678", 0, 1, env=RED).expect(0)
    a.barrier("123456789", 0, 1, env=RED).failure(6, "too_large", "9 bytes")
