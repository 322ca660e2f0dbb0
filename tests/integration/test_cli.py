"""The command line's contract: options, variables, output and exit statuses."""

import json
import os
import signal

import pytest

from harness import CLI, DAEMON, results
from harness.wire import network_file

ALONE = ["--job", "job", "--rank", "0", "--size", "1"]


@pytest.fixture
def host(cluster):
    return cluster.daemons("a", security="closed")[0]


def test_both_programs_give_their_version(cluster):
    for program in (CLI, DAEMON):
        assert os.environ["RDZV_RELEASE"] in cluster.spawn(program, "--version").expect(0).out


def test_help_lists_the_commands_and_each_shows_an_example(cluster):
    overview = cluster.spawn(CLI, "--help").expect(0).out
    for command in ["exchange", "barrier", "peers", "status", "run"]:
        assert command in overview
        text = cluster.spawn(CLI, command, "--help").expect(0).out
        assert f"rdma-rendezvous {command}" in text.partition("Example")[2]
    assert "--key-file" in cluster.spawn(DAEMON, "--help").expect(0).out


def test_an_example_in_the_help_stays_on_one_line(cluster):
    example = """--job train --rank 0 --size 2 --root node1 --data '{"qpn":17}'"""
    assert f"\n  rdma-rendezvous exchange {example}\n" in cluster.spawn(CLI, "--help").expect(0).out


def test_help_is_also_a_command(cluster):
    for command in [], ["run"], ["exchange"]:
        expected = cluster.spawn(CLI, *command, "--help").expect(0).out
        assert cluster.spawn(CLI, "help", *command).expect(0).out == expected


def test_bad_usage_exits_2_and_names_the_fault(host):
    for arguments, phrase in [
        ([], "--help"),
        (["exchnage"], "exchnage"),
        (["help", "exchnage"], '"exchnage" is not a command'),
        (["barrier", *ALONE, "--colour"], "--colour"),
        (["barrier"], "rank"),
        (["barrier", "--job=j", "--rank=-1", "--size=2"], "-1"),
        (["barrier", "--job=j", "--rank=2", "--size=2"], "rank 2"),
        (["barrier", "--job=j", "--rank=0", "--size=0"], "size"),
        (["barrier", "--job=j", "--rank=0x1", "--size=2"], "0x1"),
        (["barrier", *ALONE, "--timeout=soon"], "soon"),
        (["barrier", *ALONE, "--timeout=0"], "timeout"),
        (["barrier", *ALONE, "--root=a:b"], "a:b"),
        (["exchange", *ALONE], "--data"),
        (["exchange", *ALONE, "--data=1", "--data-file=-"], "--data"),
        (["exchange", *ALONE, "--data={"], "JSON"),
        (["exchange", *ALONE, "--data=hello"], """--data '"hello"'. For raw data, add --bytes"""),
        (["exchange", *ALONE, "--data-file=absent"], "absent"),
        (["exchange", *ALONE, "--data-file=/"], "directory"),
        (["exchange", *ALONE, "--each", "--data=[1,2]"], "2"),
        (["exchange", *ALONE, "--each", "--data=7"], "array"),
        (["exchange", *ALONE, "--each", '--data={"1":7}'], "1"),
        (["exchange", *ALONE, "--each", '--data={"0":7,"0":8}'], "0"),
        (["run", "-n", "0", "--", "true"], "-n"),
        (["run", "-n", "2"], "command"),
        (["--socket=s", "status"], "Options go after it"),
        (["run", "-np", "2", "--", "true"], "from 1 to 4096"),
        (["run", "-n", "2", "--colour", "red", "--", "true"], '"--colour" is not an option'),
        (["run", "-n", "2", "--timeout", "soon", "--", "true"], '--timeout: "soon"'),
    ]:
        run = host.cli(*arguments).expect(2)
        assert phrase.lower() in run.err.lower() and run.out == "", run


def test_with_json_an_error_goes_to_both_outputs(host):
    late = host.barrier("job", 0, 6, timeout="200ms")
    report = late.failure(3, "timeout")
    assert report["missing"] == [1, 2, 3, 4, 5]
    assert report["message"] in late.err
    host.cli("exchange", *ALONE, "--json", "--data={").failure(2, "bad_json")
    host.cli("barrier", "--json", "--colour").failure(2, "invalid_argument")


def test_with_no_daemon_every_command_exits_4(cluster):
    host = cluster.host("a")
    commands = [["status"], ["peers"], ["barrier", *ALONE], ["exchange", *ALONE, "--data=1"]]
    for run in [host.cli(*command, "--json") for command in commands]:
        run.failure(4, "no_daemon", str(host.socket), "rdma-rendezvousd")


def test_success_prints_one_line_and_a_barrier_nothing(host):
    exchange = host.cli("exchange", *ALONE, "--data", "-1").expect(0)
    barrier = host.cli("barrier", *ALONE).expect(0)
    assert (exchange.out, exchange.err, barrier.out, barrier.err) == ("[-1]\n", "", "", "")


def test_a_result_that_cannot_be_written_is_a_failure(host):
    script = f"rdma-rendezvous exchange {' '.join(ALONE)} --data 1 > /dev/full"
    assert "space" in host.spawn("sh", "-c", script).expect(1).err


def test_data_comes_from_a_file_or_standard_input_minified(host):
    text = '{\n  "a b": [1.10, 2]\n}\n'
    (host.folder / "data.json").write_text(text)
    piped = host.cli("exchange", *ALONE, "--data-file", "-")
    piped.write(text.encode())
    piped.close_input()
    assert piped.expect(0).out == '[{"a b":[1.10,2]}]\n'
    assert host.cli("exchange", *ALONE, data_file="data.json").expect(0).out == piped.out


def test_each_takes_an_array_or_an_object_and_prints_null_for_no_part(host):
    parts = [["00", None, "02"], {"2": "12", "0": {"qp": 10}}, {}]
    ranks = [host.exchange("job", r, 3, parts[r], each=True) for r in range(3)]
    assert results(ranks) == [["00", {"qp": 10}, None], [None] * 3, ["02", "12", None]]


def test_flags_win_over_variables(host):
    wrong = {"SOCKET": "/absent", "JOB": "theirs", "RANK": 5, "SIZE": 9, "TIMEOUT": "1ms"}
    wrong = {f"RDMA_RENDEZVOUS_{name}": value for name, value in wrong.items()}
    flagged = host.exchange("mine", 0, 2, "flags", socket=host.socket, timeout="1m", env=wrong)
    right = {"RDMA_RENDEZVOUS_JOB": "mine", "RDMA_RENDEZVOUS_RANK": 1, "RDMA_RENDEZVOUS_SIZE": 2}
    inherited = host.cli("exchange", data='"variables"', env=right)
    assert results([flagged, inherited]) == [["flags", "variables"]] * 2


def test_a_leading_zero_is_not_octal(host):
    assert host.barrier("job", "010", 12, timeout="200ms").json(3)["missing"] == [*range(10), 11]


def test_an_interrupted_rank_is_withdrawn(host):
    rank = host.barrier("job", 0, 3)
    waiter = host.barrier("job", 1, 3)
    host.wait_for_job("job", missing=[2])
    rank.signal(signal.SIGINT)
    assert rank.status != 0
    host.wait_for_job("job", missing=[0, 2])
    assert waiter.running


def test_status_shows_jobs_and_links(cluster):
    a, b = cluster.daemons("a", "b")
    ranks = [b.barrier("train", r, 4, root="a") for r in (0, 1)]
    a.wait_for_job("train", missing=[2, 3])
    job = b.wait_for_job("train", missing=[2, 3])
    expected = {"uid": 0, "protocol": "mesh", "size": 4, "state": "waiting", "local_ranks": [0, 1]}
    assert {key: job[key] for key in expected} == expected
    status = b.status()
    assert (status["name"], status["version"]) == ("b", os.environ["RDZV_RELEASE"])
    assert [(link["peer"], link["up"]) for link in status["links"]] == [("a", True)]
    table = b.cli("status").expect(0).out
    assert all(word in table for word in ["train", "waiting", "2-3", a.address])

    for rank in ranks + [a.barrier("train", r, 4, root="a") for r in (2, 3)]:
        rank.expect(0)
    b.wait_for_job("train", state="done", rounds=1, missing=[])


def test_status_lists_only_the_first_missing_ranks_and_a_timeout_all(host):
    host.barrier("huge", 1, 1_000_000)
    job = host.wait_for_job("huge", missing_count=999_999)
    assert job["missing"] == [0, *range(2, 4097)]
    assert host.barrier("late", 0, 5000, timeout="200ms").json(3)["missing"] == [*range(1, 5000)]
    host.exchange("done", 0, 1, 7).expect(0)
    assert host.cli("peers", "done", "--json").json()["missing_count"] == 0


def test_peers_shows_the_latest_endpoints_of_a_name_or_of_any_job(host):
    host.cli("peers", "--json").failure(1, "not_found")
    for job, value in [("first", "old"), ("first", "new"), ("second", "last")]:
        host.exchange(job, 0, 1, value).expect(0)
    assert host.cli("peers", "first", "--json").json()["endpoints"] == ["new"]
    assert host.cli("peers", "--json").json()["endpoints"] == ["last"]
    host.barrier("first", 0, 1).expect(0)
    assert '"new"' in host.cli("peers", "first").expect(0).out
    assert host.cli("peers", "--json").json()["endpoints"] == ["last"]
    host.cli("peers", "third", "--json").failure(1, "not_found", "third")


def test_peers_shows_a_network_files_latest_exchange_on_either_protocol(host):
    file = network_file([host] * 3)
    for n, mesh in enumerate([[], ["--mesh"], []]):
        results([host.cli("exchange", *mesh, network=file, rank=r, data=n) for r in range(3)])
        peers = host.cli("peers", "--json", network=file).json()
        assert (peers["endpoints"], peers["local_ranks"]) == ([n] * 3, [0, 1, 2])


def test_odd_names_and_payloads_cannot_disturb_a_terminal(host):
    name = "tré\x1b[2J\nning"
    data = json.dumps("\u009b2J\u202e", ensure_ascii=False)
    host.cli("exchange", job=name, rank=0, size=1, data=data).expect(0)
    failed = host.barrier(name, 0, 2, timeout="50ms").expect(3)
    assert name in [job["name"] for job in host.status()["jobs"]]
    shown = host.cli("status").expect(0).out + host.cli("peers", name).expect(0).out
    assert not set("\x1b\u009b\u202e") & set(shown + failed.err + host.daemon.log)
