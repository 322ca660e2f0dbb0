"""`exec --pmi`, with a client that sends the lines that it is given."""

import json
import os
import signal

import pytest
from harness import results

CLIENT = """
import json, os, socket, sys, time
server = socket.socket(fileno=int(os.environ["PMI_FD"])).makefile("rw")
replies, name = [], ""
for line in sys.argv[1:]:
    if line == "sleep":
        time.sleep(600)
    server.write(line.replace("KVS", "kvsname=" + name).replace("RANK", os.environ["PMI_RANK"]))
    server.write("\\n")
    server.flush()
    replies.append(server.readline().removesuffix("\\n"))
    if replies[-1].startswith("cmd=my_kvsname"):
        name = replies.pop().split("kvsname=")[1]
print(json.dumps(replies))
"""
INIT = "cmd=init pmi_version=1 pmi_subversion=1", "cmd=get_my_kvsname"
FINALIZE = "cmd=finalize"


def client(host, rank, size, *lines, options=()):
    job = ["--job", "j", "--rank", rank, "--size", size, "--root", "a", *options]
    return host.cli("exec", "--pmi", *job, "--", "/usr/bin/python3", "-Sc", CLIENT, *lines)


def test_a_value_is_visible_after_the_next_barrier(cluster):
    a, b = cluster.daemons("a", "b")
    get = "cmd=get KVS key=of-1"
    lines = "cmd=put KVS key=of-RANK value= a=b  RANK ", get, "cmd=barrier_in", get
    ranks = [client(host, rank, 2, *INIT, *lines, FINALIZE) for rank, host in enumerate([a, b])]
    assert results(ranks)[0] == [
        "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1",
        "cmd=put_result rc=0",
        "cmd=get_result rc=-1 msg=key_not_found",
        "cmd=barrier_out rc=0",
        "cmd=get_result rc=0 value= a=b  1 ",
        "cmd=finalize_ack rc=0",
    ]


def test_the_process_mapping_follows_the_hosts(cluster):
    hosts = {host.name: host for host in cluster.daemons("a", "b", "c")}
    lines = *INIT, "cmd=get KVS key=PMI_process_mapping", FINALIZE
    ranks = [client(hosts[name], rank, 6, *lines) for rank, name in enumerate("aabbca")]
    mapping = "cmd=get_result rc=0 value=(vector,(0,2,2),(2,1,1),(0,1,1))"
    assert [replies[1] for replies in results(ranks)] == [mapping] * 6


def test_each_question_and_each_refusal_has_its_reply(cluster):
    (a,) = cluster.daemons("a")
    dialogue = [
        ("cmd=get_maxes", "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024"),
        ("cmd=get_appnum", "cmd=appnum rc=0 appnum=0"),
        ("  cmd=get_universe_size \t", "cmd=universe_size rc=0 size=1"),
        ("cmd=put KVS key=k value=", "cmd=put_result rc=0"),
        ("cmd=put KVS key=k value=2", "cmd=put_result rc=0"),
        (INIT[0], "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1"),
        ("cmd=get KVS key=k", "cmd=get_result rc=0 value=2"),
        (f"cmd=put KVS key={'k' * 64} value=2", "cmd=put_result rc=-1 msg=invalid_key"),
        (f"cmd=put KVS key=l value={'v' * 1024}", "cmd=put_result rc=-1 msg=invalid_value"),
        ("cmd=get kvsname=other key=k", "cmd=get_result rc=-1 msg=unknown_kvsname"),
        ("cmd=lookup_name service=s", "cmd=lookup_result rc=1 msg=names_are_not_served"),
        (FINALIZE, "cmd=finalize_ack rc=0"),
        (FINALIZE, "cmd=finalize_ack rc=0"),
        # A script's second MPI program starts afresh.
        (INIT[0], "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1"),
        ("cmd=get KVS key=k", "cmd=get_result rc=-1 msg=key_not_found"),
        (FINALIZE, "cmd=finalize_ack rc=0"),
    ]
    replies = client(a, 0, 1, *INIT, *(line for line, _ in dialogue)).json()
    assert replies[1:] == [reply for _, reply in dialogue]


@pytest.mark.parametrize(
    "lines, cause",
    [
        (["GET / HTTP/1.1"], "not a line of KEY=VALUE words"),
        (["cmd=barrier_in"], "starts with cmd=init"),
        (["cmd=init pmi_version=2 pmi_subversion=0"], "only version 1"),
        ([*INIT, "mcmd=spawn"], "no processes can be spawned"),
        ([*INIT, "cmd=dance"], "no request of PMI-1"),
        (["x" * 5000], "over 4096 bytes"),
        ([], "run --pmix"),
        ([*INIT], "without calling MPI_Finalize"),
        ([*INIT, "cmd=abort exitcode=256"], "rank 0 on a aborted"),
    ],
)
def test_a_client_that_breaks_off_or_breaks_the_protocol_fails(cluster, lines, cause):
    (a,) = cluster.daemons("a", security="closed")
    rank = client(a, 0, 1, *lines)
    assert rank.status != 0 and cause in rank.err


def test_a_rank_that_ends_before_a_barrier_is_named(cluster):
    a, b = cluster.daemons("a", "b")
    waiting = client(a, 0, 2, *INIT, "cmd=barrier_in", FINALIZE)
    client(b, 1, 2, *INIT).expect(5)
    assert "rank 1 (b)" in waiting.expect(5).err


def test_one_rank_may_say_init_again_and_replace_a_value(cluster):
    a, b = cluster.daemons("a", "b")
    put, barrier, get = "cmd=put KVS key=k value=", "cmd=barrier_in", "cmd=get KVS key=k"
    ranks = [
        client(a, 0, 2, *INIT, *INIT, put + "1", barrier, put + "2", barrier, get, FINALIZE),
        client(b, 1, 2, *INIT, barrier, barrier, get, FINALIZE),
    ]
    assert [replies[-2] for replies in results(ranks)] == ["cmd=get_result rc=0 value=2"] * 2


@pytest.mark.parametrize("code, statuses", [(0, [0, 0, 0]), (3, [5, 5, 3])])
def test_an_abort_stops_the_others_and_with_status_0_is_a_success(cluster, code, statuses):
    a, b = cluster.daemons("a", "b")
    ranks = [
        client(a, 0, 3, *INIT, "cmd=barrier_in"),
        client(a, 1, 3, *INIT, "sleep"),
        client(b, 2, 3, *INIT, f"cmd=abort exitcode={code}"),
    ]
    assert [rank.status for rank in ranks] == statuses


def test_the_command_is_still_a_rank_of_the_launcher_around_it(cluster):
    script = 'rdma-rendezvous exchange --data $RDMA_RENDEZVOUS_RANK; "$@" >/dev/null'
    command = "sh", "-c", script, "sh", "/usr/bin/python3", "-Sc", CLIENT, *INIT, FINALIZE
    run = cluster.host("a").cli("run", "-n", 2, "--pmi", *command).expect(0)
    assert [json.loads(line) for line in run.out.splitlines()] == [[0, 1]] * 2


def test_a_signal_to_run_reaches_the_command_once(cluster):
    script = (
        "import signal as s; both = {s.SIGUSR1, s.SIGUSR2}; s.pthread_sigmask(s.SIG_BLOCK, both)\n"
        "import os; print('ready', os.getppid(), flush=True)\n"
        "while s.sigwait(both) == s.SIGUSR1: print('caught', flush=True)"
    )
    run = cluster.host("a").cli("run", "-n", 1, "--pmi", "/usr/bin/python3", "-Sc", script)
    run.wait_for_output("\n")
    wrapper = int(run.out.split()[1])
    os.kill(wrapper, signal.SIGSTOP)  # or a second signal could merge with the first
    run.signal(signal.SIGUSR1)
    run.wait_for_output("caught")
    os.kill(wrapper, signal.SIGUSR2)
    os.kill(wrapper, signal.SIGCONT)
    assert run.wait().out.count("caught") == 1
