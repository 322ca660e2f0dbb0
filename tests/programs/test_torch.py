"""Real PyTorch. It is a large download, so these run only if a variable names its Python:

    RDZV_TORCH_PYTHON=DIR/bin/python tests/harness/run tests/programs/test_torch.py
"""

import json
import os
from pathlib import Path

import pytest
from harness import BUILD, SOURCE, wait_until
from harness.manual import Page
from runs import across

PYTHON = os.environ.get("RDZV_TORCH_PYTHON")
RANK = Path(__file__).with_name("torch_rank.py")
DDP = Path(__file__).with_name("ddp.py")
MODULE = {
    "PYTHONPATH": str(SOURCE / "client/python"),
    "RDMA_RENDEZVOUS_LIBRARY": str(BUILD / "lib/librdma-rendezvous.so.1"),
    "OMP_NUM_THREADS": "1",
}
TRAINED = {"size": 2, "same": True, "learnt": True}

# Not cannot_run, which would fail in CI.
pytestmark = pytest.mark.skipif(not PYTHON, reason="DID NOT RUN: RDZV_TORCH_PYTHON is not set")


def start(placement, *words, absent=()):
    hosts = ",".join(host.name for host in placement)
    job = {"JOB": "j", "SIZE": len(placement), "HOSTS": hosts}
    return [
        host.spawn(PYTHON, RANK, *words, env=MODULE | variables(job | {"RANK": rank}))
        for rank, host in enumerate(placement)
        if rank not in absent
    ]


def variables(values):
    return {f"RDMA_RENDEZVOUS_{name}": value for name, value in values.items()}


def answers(*launches):
    lines = [line for each in launches for line in each.expect(0, timeout=250).out.splitlines()]
    return [json.loads(line) for line in lines if not line.startswith("[Gloo]")]


def test_gloo_sums_on_two_hosts_and_in_a_subgroup_again_and_again(cluster):
    a, b = cluster.daemons("a", "b")
    assert answers(*start([a, a, b], "groups")) == [[[6, 4]] * 4, [[6, None]] * 4, [[6, 4]] * 4]


def test_the_program_in_the_manual_runs(cluster):
    host = cluster.host("a")
    Page("docs/programs/pytorch.md").save_files(host.folder)
    printed = host.cli("run", "-n", "2", PYTHON, "train.py", env=MODULE).expect(0, timeout=250).out
    assert "rank 0 of 2" in printed and "rank 1 of 2" in printed


def test_a_model_trains_under_torchrun(cluster):
    torchrun = "-m torch.distributed.run --nnodes=2 --master-addr=a".split()
    launches = [
        host.spawn(PYTHON, *torchrun, f"--node-rank={node}", RANK, "train", env=MODULE)
        for node, host in enumerate(cluster.daemons("a", "b"))
    ]
    assert answers(*launches) == [TRAINED] * 2


def test_a_model_trains_under_srun_with_no_daemon_installed(cluster):
    launch = "srun -N2 -n2 env HOME=/run/slurm-box".split()
    private = BUILD / "bin/rdma-rendezvous", "exec", "--private", "--"
    command = SOURCE / "tests/rigs/slurm-box", *launch, *private, PYTHON, RANK, "train"
    assert answers(cluster.spawn(*command, env=os.environ | MODULE)) == [TRAINED] * 2


def test_the_url_can_name_the_root_and_the_job(cluster):
    ranks = [
        host.spawn(PYTHON, RANK, "by_url", "rdma-rendezvous://b/my%20job", rank, 2, env=MODULE)
        for rank, host in enumerate(cluster.daemons("a", "b"))
    ]
    assert answers(*ranks) == [3, 3]


def test_a_missing_rank_is_named_with_its_host_and_a_bad_url_is_refused(cluster):
    urls = "rdma-rendezvous://", "rdma-rendezvous://?port=1"
    ((missing, bad),) = answers(*start(cluster.daemons("a", "b"), "refusals", *urls, absent=[1]))
    assert missing.startswith("DistStoreError") and "rank 1 (b)" in missing
    assert bad.startswith("ValueError") and "port=1" in bad


def test_the_store_outlives_rank_0(cluster):
    a, b = cluster.daemons("a", "b")
    first, *others = start([a, b, b], "outlive")
    first.expect(-9, timeout=250)
    for rank in others:
        rank.close_input()
    assert answers(*others) == [["of rank 0", "1", "2"]] * 2


LATER_GROUP = """
import sys, torch, torch.distributed as dist, rdma_rendezvous.torch
dist.init_process_group("gloo", init_method="rdma-rendezvous://")
print(0, flush=True)
sys.stdin.read()
total = torch.tensor([1])
dist.all_reduce(total, group=dist.new_group([0, 1]))
print(int(total))
dist.destroy_process_group()
"""


def test_a_new_group_forms_after_the_root_has_crashed(cluster):
    hosts = cluster.daemons("a", "b")
    job = {"JOB": "j", "SIZE": 2, "ROOT": "a"}
    ranks = [
        host.spawn(PYTHON, "-c", LATER_GROUP, env=MODULE | variables(job | {"RANK": rank}))
        for rank, host in enumerate(hosts)
    ]
    wait_until(lambda: all("0" in rank.out.splitlines() for rank in ranks), "the start", 250)
    hosts[0].daemon.kill()
    hosts[0].daemon.restart()
    for rank in ranks:
        rank.close_input()
    assert answers(*ranks) == [0, 2, 0, 2]


def test_check_does_not_wait_for_a_daemon_that_is_away(cluster):
    (a,) = cluster.daemons("a")
    (rank,) = start([a], "check_twice")
    wait_until(lambda: rank.out, "the first check", timeout=250)
    a.daemon.stop()
    rank.close_input()
    assert answers(rank) == [False, "no network"]


def test_rpc_ends_with_no_traceback(cluster):
    (a,) = cluster.daemons("a")
    ranks = start([a, a], "remote_call")
    assert answers(*ranks) == [7, 7]
    assert ["Traceback" in rank.err for rank in ranks] == [False, False]


def test_the_module_may_be_imported_before_torch(cluster):
    cluster.spawn(PYTHON, "-c", "import rdma_rendezvous, torch", env=MODULE).expect(0, timeout=250)


def test_an_unmodified_script_trains_under_run_across(cluster):
    hosts = [cluster.host(name) for name in "ab"]
    runs = across(hosts, [2, 1], "--torch", PYTHON, DDP, OMP_NUM_THREADS=1)
    assert answers(*runs) == [{"size": 3, "same": True, "learnt": True}] * 3


def test_an_unmodified_script_trains_under_exec(cluster):
    job = "--torch", "--job", "j", "--size", 2, "--root", "b"
    ranks = [
        host.cli("exec", *job, "--rank", rank, PYTHON, DDP, env={"OMP_NUM_THREADS": 1})
        for rank, host in enumerate(cluster.daemons("a", "b"))
    ]
    assert answers(*ranks) == [TRAINED] * 2


def run_alone(cluster, *words):
    return answers(cluster.host("a").cli("run", "-n", 1, PYTHON, RANK, *words, env=MODULE))[0]


def test_one_thread_checks_while_another_waits(cluster):
    assert run_alone(cluster, "threads") == [[False], "came"]


def test_random_calls_have_the_results_and_the_exceptions_of_tcpstore(cluster):
    kinds = ["DistStoreError", "NoneType", "bool", "bytes", "int", "list"]
    assert run_alone(cluster, "compare", 20) == kinds
