"""`run --across`, and the variables of `--torch`, on hosts that have no daemon."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest
from harness import needs_other_users, wait_until
from runs import SECRET, across, printed, run_on

WHO = '"[$RDMA_RENDEZVOUS_RANK, \\"$(hostname)\\"]"'
EXCHANGE = "sh", "-c", f"rdma-rendezvous exchange --data {WHO}"
READY = "rdma-rendezvous barrier; echo ready"


def started_with(scratch):
    def has(process):
        try:
            return f"TMPDIR={scratch}".encode() in (process / "environ").read_bytes().split(b"\0")
        except OSError:
            return False

    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if has(process)]


@pytest.fixture
def hosts(cluster):
    """Afterwards no file or process may be left."""
    yield [cluster.host(name) for name in "ab"]
    for scratch in cluster.folder.glob("*/tmp"):
        wait_until(lambda: not started_with(scratch), "the end of all that run started")
        assert os.listdir(scratch) == []


def wait_for_ranks(runs):
    for run in runs:
        run.wait_for_output("ready")


def test_hosts_with_different_numbers_of_ranks_are_one_job(cluster, hosts):
    runs = across([*hosts, cluster.host("c")], [2, 1, 3], *EXCHANGE)
    assert printed(runs) == [[list(each) for each in enumerate("aabccc")]] * 6
    assert [run.err for run in runs] == [""] * 3


def test_a_rank_knows_its_place_on_its_host_before_any_call(hosts):
    runs = across(hosts, [1, 2], "rdma-rendezvous", "env", "--json")
    jobs = [json.loads(line) for run in runs for line in run.expect(0).out.splitlines()]
    places = sorted((j["rank"], j["size"], j["local_rank"], j["local_size"]) for j in jobs)
    assert places == [(0, 3, 0, 1), (1, 3, 0, 2), (2, 3, 1, 2)]


def test_a_pod_needs_no_root_and_only_waits_for_a_name_that_resolves_late(hosts):
    needs_other_users()
    pod = {"LWS_GROUP_SIZE": 2, "LWS_LEADER_ADDRESS": "a.train", "HOME": "/nowhere"}
    pod["RDMA_RENDEZVOUS_SECRET"] = SECRET
    servers, runs = [], []
    for index, host in enumerate(hosts):
        host.set_names()
        servers.append(host.silence_name_server("timeout:1 attempts:1"))
        env = pod | {"LWS_WORKER_INDEX": index}
        runs.append(host.cli("run", "-n", 1, "--across", *EXCHANGE, env=env, uid=1234))
    for host, server in zip(hosts, servers):
        server.recv(512)
        server.close()
        host.set_names(f"{hosts[0].address} a.train")
    assert printed(runs) == [[[0, "a"], [1, "b"]]] * 2


def test_the_links_are_encrypted_and_another_secret_is_kept_out(hosts):
    a, b = hosts
    command = "--root", "a", "rdma-rendezvous", "status", "--json"
    root = run_on(a, 0, 2, 1, *command)
    other = run_on(b, 1, 2, 1, "--timeout", "1s", *command, RDMA_RENDEZVOUS_SECRET=SECRET + "x")
    assert "with the same secret" in other.expect(3).err
    (b.folder / "secret").write_text(SECRET + "\n")
    right = run_on(b, 1, 2, 1, "--secret-file", "secret", *command, RDMA_RENDEZVOUS_SECRET="x")
    assert [run.json()["security"] for run in (root, right)] == ["keyed"] * 2


def test_a_short_secret_is_no_key(cluster, hosts):
    short = {"RDMA_RENDEZVOUS_SECRET": SECRET[1:]}
    (refused,) = [run_on(hosts[0], 0, 2, 1, "--root", "a", "true", **short)]
    assert "32 characters or more" in refused.expect(2).err
    assert printed(across(hosts, [1, 1], "echo", 1, HOME=cluster.folder, **short)) == [1, 1]
    assert (cluster.folder / ".rdma-rendezvous/key").exists()


@pytest.mark.parametrize("present, phrase", [(0, "rank 1 (b)"), (1, "the root, a (with rank 0)")])
def test_a_host_that_never_comes_is_named(hosts, present, phrase):
    words = "--hosts", "a,b", "--timeout", "2s", "--json", "echo", "ran"
    run = run_on(hosts[present], present, 2, 2, *words)
    assert run.failure(3, "timeout", phrase)["missing"] == [1 - present]


@pytest.mark.parametrize("rank, host", [(0, "a"), (3, "b")])
def test_a_rank_that_fails_stops_all_hosts_and_is_named(hosts, rank, host):
    script = f"{READY}; [ $RDMA_RENDEZVOUS_RANK = {rank} ] && exit 42; sleep 600"
    for run in across(hosts, [2, 2], "sh", "-c", script):
        assert run.expect(42).err.count(f"rank {rank} on {host} exited with status 42") == 1


def test_a_host_whose_ranks_succeeded_reports_a_later_failure(hosts):
    script = "[ $RDMA_RENDEZVOUS_RANK = 1 ] && exec echo ready; read line; exit 7"
    first, second = across(hosts, [1, 1], "sh", "-c", script)
    second.wait_for_output("ready")
    first.close_input()
    assert "rank 0 on a exited" in second.expect(7).err
    first.expect(7)


def test_with_keep_going_the_others_finish_and_the_failure_still_counts(hosts):
    script = f"{READY}; [ $RDMA_RENDEZVOUS_RANK = 1 ] && exit 7; read line; echo finished"
    first, second = across(hosts, [1, 1], "--keep-going", "sh", "-c", script)
    second.wait_for_output("rank 1 on b exited")
    first.close_input()
    assert "finished" in first.expect(7).out and "rank 1 on b exited" in first.err
    second.expect(7)


def test_a_run_that_is_killed_is_named_with_its_ranks(hosts):
    first, second = runs = across(hosts, [1, 2], "sh", "-c", f"{READY}; sleep 600")
    wait_for_ranks(runs)
    second.kill()
    assert "the run on b, with ranks 1-2, was killed" in first.expect(5).err


def test_the_others_stop_when_the_roots_host_vanishes(hosts):
    first, second = runs = across(hosts, [1, 1], "sh", "-c", f"{READY}; sleep 600")
    wait_for_ranks(runs)
    hosts[0].unplug()
    assert "the run on a, with rank 0," in second.expect(5, timeout=90).err
    first.expect(5, timeout=90)


def test_a_signal_ends_the_wait_for_the_others(hosts):
    run = run_on(hosts[0], 0, 2, 1, "--root", "a", "true")
    wait_until(lambda: list(hosts[0].folder.glob("tmp/*/socket")), "the daemon")
    run.signal(signal.SIGINT)
    run.expect(128 + signal.SIGINT)


def test_a_signal_to_every_process_leaves_the_job_to_ranks_that_catch_it(hosts):
    trap = "trap 'trap \"\" TERM; rdma-rendezvous barrier; exit $?' TERM"
    runs = across(hosts, [1, 1], "sh", "-c", f"{trap}; echo ready; while :; do read line; done")
    wait_for_ranks(runs)
    for pid in [pid for host in hosts for pid in started_with(host.folder / "tmp")]:
        os.kill(pid, signal.SIGTERM)
    assert [run.status for run in runs] == [0, 0]


def test_lines_do_not_interleave(hosts):
    r = "$RDMA_RENDEZVOUS_RANK"
    script = f"printf {r}; printf e{r} >&2; rdma-rendezvous barrier; seq -s {r} 9000; printf z{r}"
    (run,) = across(hosts[:1], [3], "sh", "-c", script)
    whole = [rank + rank.join(map(str, range(1, 9001))) for rank in "012"]
    assert sorted(run.expect(0).out.splitlines()) == [*whole, "z0", "z1", "z2"]
    assert sorted(run.err.splitlines()) == ["e0", "e1", "e2"]


def test_output_that_cannot_be_written_is_a_failure(hosts):
    run = "rdma-rendezvous run -n 1 --across --job j --rank 0 --size 1"
    full = hosts[0].spawn("sh", "-c", f"{run} echo lost >/dev/full")
    assert "No space left" in full.expect(1).err
    assert hosts[0].shell(f"{run} yes | head -n 1") == "y\n"


def test_runs_with_different_options_are_refused(hosts):
    a, b = hosts
    runs = run_on(a, 0, 2, 1, "--root=a", "true"), run_on(b, 1, 2, 1, "--root=a", "--torch", "true")
    for run in runs:
        assert "on a has none, and the one on b has --torch" in run.expect(5).err


@pytest.mark.parametrize(
    "words, phrase",
    [
        ("--root a", "add --across"),
        ("--across", "no launcher was found"),
        ("--torch --pmix", "exclude each other"),
        ("--pmi --keep-going", "MPI needs every rank"),
        ("--socket s", "is not an option of run"),
    ],
)
def test_bad_usage_is_explained(cluster, words, phrase):
    assert phrase in cluster.host("a").cli("run", "-n", 1, *words.split(), "true").expect(2).err


# --torch

PLACE = "[$RANK, $WORLD_SIZE, $LOCAL_RANK, $LOCAL_WORLD_SIZE, $GROUP_RANK, $NODE_RANK"
TORCH = "sh", "-c", f'echo "{PLACE}, \\"$MASTER_ADDR\\", $MASTER_PORT]"'


@pytest.mark.parametrize("root, master", [("a", "a"), ("b", "10.77.0.1")])
def test_torch_gets_its_variables_and_an_address_that_needs_no_other_name(hosts, root, master):
    ranks = printed(across(hosts, [1, 2], "--root", root, "--torch", *TORCH, RANK=9))
    places = [[0, 3, 0, 1, 0, 0], [1, 3, 0, 2, 1, 1], [2, 3, 1, 2, 1, 1]]
    assert ranks == [[*place, master, ranks[0][-1]] for place in places]


def test_exec_gives_the_same_to_ranks_in_any_order(cluster):
    a, b = cluster.daemons("a", "b")
    job = "--torch", "--job", "j", "--size", 3, "--root", "a"
    ranks = printed([h.cli("exec", *job, "--rank", r, *TORCH) for r, h in enumerate([b, a, b])])
    places = [[0, 3, 0, 2, 0, 0], [1, 3, 0, 1, 1, 1], [2, 3, 1, 2, 0, 0]]
    assert ranks == [[*place, b.address, ranks[0][-1]] for place in places]


def test_the_port_is_kept_for_rank_0_and_the_ranks_are_still_runs_job(hosts):
    a, _ = hosts
    run = a.cli("run", "-n", 1, "--torch", "sh", "-c", "echo $MASTER_PORT; cat")
    run.wait_for_output("\n")
    with a.network(), socket.socket() as stranger, pytest.raises(OSError, match="in use"):
        stranger.bind(("", int(run.out)))
    a.listen(int(run.out))
    run.close_input()
    run.expect(0)
    shown = a.cli("run", "-n", 2, "--torch", "rdma-rendezvous", "env", "--json").expect(0).out
    assert [json.loads(line)["job"] for line in shown.splitlines()] == ["run"] * 2
