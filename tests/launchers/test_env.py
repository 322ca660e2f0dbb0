"""`rdma-rendezvous env`, and which job real processes take themselves to be in."""

import json
import sys

import pytest
from harness import CLI, results
from harness.wire import network_file

SLURM = {
    "SLURM_JOB_ID": 100,
    "SLURM_STEP_ID": 0,
    "SLURM_PROCID": 1,
    "SLURM_LOCALID": 0,
    "SLURM_STEP_NUM_TASKS": 2,
    "SLURM_STEP_NODELIST": "a,b",
    "SLURM_STEP_TASKS_PER_NODE": "1(x2)",
}
TORCH = {"WORLD_SIZE": 2, "MASTER_ADDR": "a", "MASTER_PORT": 29500}
# As Lightning does: the first worker sets the variables within itself, and starts the others.
LIGHTNING = """
import os, subprocess
os.environ.update(WORLD_SIZE="4", NODE_RANK="0", MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
command = ["rdma-rendezvous", "exchange", "--data"]
workers = [subprocess.Popen([*command, r], env=os.environ | {"LOCAL_RANK": r}) for r in "0123"]
raise SystemExit(max(worker.wait() for worker in workers))
"""


def lines(process):
    return [json.loads(line) for line in process.expect(0).out.splitlines()]


def test_it_prints_the_job_with_no_daemon(cluster):
    host = cluster.host("b")
    assert host.cli("env", "--json", env=SLURM).json() == {
        "job": "slurm-100.0",
        "rank": 1,
        "size": 2,
        "root": "a",
        "local_rank": 0,
        "local_size": 1,
        "step": None,
        "launcher": "Slurm",
        "protocol": "mesh",
    }
    assert host.cli("env", step="qp", env=SLURM).expect(0).out.splitlines() == [
        "RDMA_RENDEZVOUS_JOB=slurm-100.0",
        "RDMA_RENDEZVOUS_RANK=1",
        "RDMA_RENDEZVOUS_SIZE=2",
        "RDMA_RENDEZVOUS_ROOT=a",
        "RDMA_RENDEZVOUS_LOCAL_RANK=0",
        "RDMA_RENDEZVOUS_LOCAL_SIZE=1",
        "RDMA_RENDEZVOUS_STEP=qp",
        "RDMA_RENDEZVOUS_LAUNCHER=Slurm",
        "RDMA_RENDEZVOUS_PROTOCOL=mesh",
    ]


def test_what_is_not_known_is_null_or_empty(cluster):
    host = cluster.host("a")
    shown = host.cli("env", "--json", job="j", rank=1, size=2).json()
    assert [shown[key] for key in ("root", "local_rank", "local_size", "launcher")] == [None] * 4
    assert "RDMA_RENDEZVOUS_ROOT=\n" in host.cli("env", job="j", rank=1, size=2).expect(0).out
    pairwise = host.cli("env", "--json", network=network_file([host] * 3), rank=2).json()
    assert (pairwise["job"], pairwise["protocol"], pairwise["local_rank"]) == (None, "pairwise", 2)


def test_with_no_job_it_fails_and_prints_no_assignment(cluster):
    refused = cluster.host("a").cli("env").expect(2)
    assert refused.out == "" and "--rank R" in refused.err


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_a_shell_gets_any_name_back_as_it_was(cluster, shell):
    host = cluster.host("a")
    script = 'eval "$(rdma-rendezvous env --job "$0" --rank 0 --size 1)"'
    script += '; printf %s "$RDMA_RENDEZVOUS_JOB"'
    for name in ["it's $(echo no) `echo no`;\n\\ é*", "~", "a:~", "a b"]:
        assert host.spawn(shell, "-c", script, name).expect(0).out == name


@pytest.mark.parametrize("export", ["", "set -a;"])
def test_a_script_is_a_rank_with_those_that_never_asked(cluster, export):
    a, b = cluster.daemons("a", "b")
    script = f'{export} eval "$(rdma-rendezvous env)"'
    script += '; rdma-rendezvous exchange --data "$RDMA_RENDEZVOUS_RANK"'
    first = a.cli("exchange", data=0, env=SLURM | {"SLURM_PROCID": 0})
    assert results([first, b.spawn("sh", "-c", script, env=SLURM)]) == [[0, 1]] * 2


def test_run_is_the_job_inside_another_launch(cluster):
    around = SLURM | {"RANK": 0, "WORLD_SIZE": 8, "MASTER_ADDR": "a", "MASTER_PORT": 1}
    run = cluster.host("a").cli("run", "-n", "3", "--", CLI, "env", "--json", env=around)
    shown = sorted((j["job"], j["rank"], j["size"], j["local_rank"]) for j in lines(run))
    assert shown == [("run", rank, 3, rank) for rank in range(3)]


def test_workers_inside_run_are_their_own_job(cluster):
    run = cluster.host("a").cli("run", "-n", "1", "--", sys.executable, "-c", LIGHTNING)
    assert lines(run) == [[0, 1, 2, 3]] * 4


def test_a_rank_and_size_that_a_script_sets_inside_run_still_win(cluster):
    script = "RDMA_RENDEZVOUS_RANK=5 RDMA_RENDEZVOUS_SIZE=6 RANK=0 WORLD_SIZE=2 "
    script += "rdma-rendezvous env --json"
    shown = cluster.host("a").cli("run", "-n", "1", "--", "sh", "-c", script).json()
    assert (shown["job"], shown["rank"], shown["size"]) == ("run", 5, 6)


@pytest.mark.parametrize("itself", ["localhost", "0.0.0.0"])
@pytest.mark.parametrize("root", ["a", "c", None])
def test_the_first_host_may_call_the_master_by_another_name(cluster, itself, root):
    a, b, _ = cluster.daemons("a", "b", "c")
    env = {"WORLD_SIZE": 2, "MASTER_PORT": 29500, "RDMA_RENDEZVOUS_ROOT": root or ""}
    first = a.cli("exchange", data=0, env=env | {"RANK": 0, "MASTER_ADDR": itself})
    second = b.cli("exchange", data=1, env=env | {"RANK": 1, "MASTER_ADDR": "a"})
    assert results([first, second]) == [[0, 1]] * 2


def test_a_timeout_shows_a_master_that_is_spelt_in_two_ways(cluster):
    a, b = cluster.daemons("a", "b")
    env = {"WORLD_SIZE": 2, "MASTER_PORT": 1, "RDMA_RENDEZVOUS_ROOT": "b"}
    b.cli("barrier", env=env | {"RANK": 1, "MASTER_ADDR": a.address})
    b.wait_for_job("torch-1")
    env |= {"RANK": 0, "MASTER_ADDR": "localhost"}
    late = a.cli("barrier", "--json", timeout="200ms", env=env)
    late.failure(3, "timeout", f'whose master is "{a.address}" and not "a"')


def test_a_root_that_cannot_be_one_is_refused_with_no_daemon_asked(cluster):
    host = cluster.host("a")
    for option, value, reason in [
        ("root", "224.0.0.1", "multicast"),
        ("root", "a,b", "is a list"),
        ("hosts", "a,10.0.0.256", "four numbers"),
    ]:
        refused = host.barrier("j", 0, 2, **{option: value})
        refused.failure(2, "invalid_argument", f"--{option}: ", reason)


def test_a_link_local_root_works_only_on_its_own_host(cluster):
    a, b = cluster.daemons("a", "b")
    a.shell("ip address add fe80::77/64 dev eth0 nodad")
    a.barrier("j", 0, 1, root="fe80::77").expect(0)
    b.barrier("j", 0, 1, root="fe80::77").failure(2, "invalid_argument", "link-local")


def test_doctor_shows_variables_that_disagree(cluster):
    (a,) = cluster.daemons("a")
    shown = a.cli("doctor", env=SLURM | TORCH | {"RANK": 0}).wait().out
    assert "SLURM_PROCID=1" in shown and "(RANK=0, WORLD_SIZE=2) disagree" in shown
