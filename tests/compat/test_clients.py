"""The CLI and the library of one release on the daemons of the other."""

import base64
import json

import pytest

from harness import results
from harness.release import host_of
from harness.scripted_rank import ScriptedRank, exchange_round, join_all, values
from harness.wire import network_file


@pytest.fixture(params=[("new", "old"), ("old", "new")], ids=["old clients", "old daemons"])
def hosts(request, cluster):
    daemon, clients = request.param
    return [host_of(cluster, name, daemon, clients, max_payload="4MiB") for name in "ab"]


def test_the_cli_exchanges_json_bytes_and_parts(hosts):
    def both(*arguments, data):
        options = {"job": "job", "size": 2, "root": "a"}
        ranks = [
            host.cli("exchange", *arguments, rank=r, data=data[r], **options)
            for r, host in enumerate(hosts)
        ]
        return results(ranks)

    assert both(data=['{"a": 18446744073709551615}', "[]"]) == [[{"a": 2**64 - 1}, []]] * 2
    as_bytes = [{"base64": base64.b64encode(data).decode()} for data in (b"x", b"{")]
    assert both("--bytes", data=["x", "{"]) == [as_bytes] * 2
    assert both("--each", data=["[1, 2]", '{"0": 3}']) == [[1, 3], [2, None]]
    assert results([h.barrier("job", r, 2, root="b") for r, h in enumerate(hosts)]) == [{}] * 2


def test_the_cli_shows_status_peers_metrics_and_probes(hosts):
    a, b = hosts
    first = a.exchange("job", 0, 2, "x")
    job = a.wait_for_job("job", state="waiting", missing=[1])
    assert (job["local_ranks"], job["size"], job["protocol"]) == ([0], 2, "mesh")
    assert results([first, b.exchange("job", 1, 2, "y", root="a")]) == [["x", "y"]] * 2
    peers = b.cli("peers", "job", "--json").json()
    assert (peers["endpoints"], peers["hosts"]) == (["x", "y"], ["a", "b"])
    b.cli("peers", "other", "--json").failure(1, "not_found")
    status = b.status()
    assert (status["name"], status["security"]) == ("b", "keyed")
    assert [link["up"] for link in status["links"]] == [True]
    assert b.metric("calls_total") == 1 and b.metric("mesh_sent_bytes_total") > 0
    checks = json.loads(a.cli("doctor", "--json", "b").wait().out)["checks"]
    assert [check["status"] for check in checks if check["check"] == "host"] == ["ok"]


def test_the_cli_gets_each_kind_of_error(hosts):
    a, b = hosts
    assert a.barrier("alone", 1, 3, timeout="300ms").failure(3, "timeout")["missing"] == [0, 2]
    a.barrier("n" * 256, 0, 1).failure(6, "too_large", "max-job-name")
    a.barrier("job", 0, 2)
    a.wait_for_job("job", missing=[1])
    assert b.barrier("job", 0, 2, root="a").failure(5, "duplicate_rank")["ranks"] == [0]
    b.barrier("job", 1, 3, root="a").failure(5, "mismatch", "size")


def test_the_library_makes_many_calls_of_each_kind(hosts):
    ranks = join_all([*hosts, hosts[0]])
    for turn, sizes in enumerate([[0, 1, 2], [4 << 20, 70_001, 0]]):
        exchange_round(ranks, turn)
        assert values(rank.pattern(size) for rank, size in zip(ranks, sizes)) == [sizes] * 3
        assert values(rank.barrier() for rank in ranks) == [None] * 3
        got = values(rank.each({(r + 1) % 3: turn}) for r, rank in enumerate(ranks))
        assert got == [[[(r - 1) % 3, turn]] for r in range(3)]


def test_a_refused_call_leaves_the_job_usable(hosts):
    ranks = join_all(hosts)
    for turn in range(2):
        assert "max-payload" in ranks[0].pattern(5 << 20).failure("too_large").message
        ranks[1].send("exchange", "{").failure("bad_json")
        exchange_round(ranks, turn)


@pytest.mark.parametrize("how", ["killed", "leaves", "cancels"])
def test_the_library_is_told_of_a_rank_that_goes(hosts, how):
    stays, goes, _ = ranks = join_all([*hosts, hosts[1]])
    exchange_round(ranks)
    stays.barrier()
    if how == "cancels":
        goes.barrier().cancel()
        goes.failure("cancelled")
    else:
        goes.process.kill() if how == "killed" else goes.leave()
    stays.failure("peer_failed", [1])


def test_a_waiting_rank_outlives_a_restart_of_its_daemon(hosts):
    a, b = hosts
    early = ScriptedRank(b).join(job="job", rank=1, size=2, root="a").exchange("early")
    a.wait_for_job("job", missing=[0])
    b.daemon.kill()
    b.daemon.restart()
    assert [a.exchange("job", 0, 2, "late").json(), early.value()] == [["late", "early"]] * 2


def test_a_pairwise_job_runs(hosts):
    ranks = join_all(hosts, network=network_file(hosts))
    for turn in range(2):
        exchange_round(ranks, turn)
