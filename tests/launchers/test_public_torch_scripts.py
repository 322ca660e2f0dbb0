"""What PyTorch's own examples do, under real Slurm. CI leaves it out, as it does test_torchrun.py.

    RDZV_TORCHRUN=$(command -v torchrun) tests/rigs/slurm-box tests/harness/run --not-isolated \\
        tests/launchers/test_public_torch_scripts.py
"""

import json
import os
from pathlib import Path

import pytest
from harness import BUILD, CLI, SOURCE, cannot_run, wait_until
from test_slurm import daemons, on_node, spawn  # noqa: F401

MODULE = {
    "PYTHONPATH": f"{SOURCE}/client/python",
    "RDMA_RENDEZVOUS_LIBRARY": f"{BUILD}/lib/librdma-rendezvous.so.1",
}
TRAINING = """
import fcntl, json, os, sys, rdma_rendezvous
if os.environ["RANK"] == os.environ["TAG"]:
    fcntl.flock(open(sys.argv[1]), fcntl.LOCK_SH)
with rdma_rendezvous.join(timeout=200) as job:
    os.write(1, (json.dumps(job.exchange([job.rank, int(os.environ["TAG"])])) + "\\n").encode())
"""
IMAGENET = """
import json, os, sys, rdma_rendezvous, torch.multiprocessing

def work(gpu, node):
    try:
        with rdma_rendezvous.join(rank=2 * node + gpu, size=4, timeout=200) as job:
            said = job.exchange(job.rank)
    except rdma_rendezvous.Error as error:
        said = str(error)
    os.write(1, (json.dumps(said) + "\\n").encode())

if __name__ == "__main__":
    torch.multiprocessing.spawn(work, (int(sys.argv[1]),), nprocs=2)
"""


@pytest.fixture
def torchrun():
    return Path(os.environ.get("RDZV_TORCHRUN") or cannot_run("RDZV_TORCHRUN is not set"))


def answers(step):
    return [json.loads(line) for line in step.expect(0, timeout=300).out.splitlines()]


def test_two_trainings_follow_the_ddp_tutorial_with_one_rdzv_id(torchrun, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    gate = spawn("flock", tmp_path / "gate", "sh", "-c", "echo closed; cat")
    gate.wait_for_output("closed")

    def train(tag):
        options = "--nnodes 2 --nproc_per_node 1 --rdzv_id 2024 --rdzv_backend c10d --rdzv_endpoint"
        step = ["srun", "-N2", "-w", "n[1-2]", torchrun, *options.split(), f"n1:{29500 + tag}"]
        # Where torchrun gives both the same port, their names are the same.
        worker = ["--no-python", "env", "MASTER_PORT=29500", "/usr/bin/python3"]
        script = [tmp_path / "train.py", tmp_path / "gate"]
        return spawn(*step, *worker, *script, TAG=str(tag), **MODULE)

    def waiting():
        jobs = on_node("n1", CLI, "status", "--json").json()["jobs"]
        return sorted(job["missing"] for job in jobs if job["state"] == "waiting")

    trainings = [train(0), train(1)]
    wait_until(lambda: waiting() == [[0], [1]], "a rank of each training", timeout=200)
    gate.close_input()
    assert [answers(step) for step in trainings] == [[[[0, tag], [1, tag]]] * 2 for tag in (0, 1)]


def test_the_imagenet_example_numbers_the_workers_of_all_nodes(torchrun, tmp_path):
    (tmp_path / "main.py").write_text(IMAGENET)
    step = ["srun", "-N2", "-w", "n[1-2]", "sh", "-c"]
    step.append(f"{torchrun.parent}/python {tmp_path}/main.py $SLURM_PROCID")
    # Its master is an argument, which we cannot see.
    refusals = answers(spawn(*step, **MODULE))
    assert ["RDMA_RENDEZVOUS_JOB=NAME" in text for text in refusals] == [True] * 4
    assert answers(spawn(*step, RDMA_RENDEZVOUS_JOB="j", **MODULE)) == [[0, 1, 2, 3]] * 4
    master = {"MASTER_ADDR": "n1", "MASTER_PORT": "29500"}
    assert answers(spawn(*step, **master, **MODULE)) == [[0, 1, 2, 3]] * 4
