"""PyTorch through the loss and the return of ranks and nodes. test_torch.py says how to run it."""

import os
import re
import signal

import pytest
from harness import SOURCE, wait_until
from harness.manual import install
from test_torch import MODULE, PYTHON, answers, pytestmark, start, variables  # noqa: F401

EXAMPLE = SOURCE / "client/examples/elastic.py"
LONG = 250
# It runs until the file "done" is there, and fails when another is lost.
WORKER = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
os.write(1, f"rank {dist.get_rank()} of {dist.get_world_size()} is {os.getpid()}\\n".encode())
while True:
    done = torch.tensor([float(os.path.exists("../done"))])
    dist.all_reduce(done)
    if done:
        break
    time.sleep(0.1)
dist.destroy_process_group()
"""


def checkpoints(rank):
    """The step, the size and the sum of the weights of each."""
    return re.findall(r"step (\d+) of (\d+) ranks: (\S+)\n", rank.out)


def train_together(ranks, after):
    """Until all have the same weights at a later step, in a job of just them. Gives that step."""

    def shared():
        assert all(rank.running for rank in ranks), ranks
        common = set.intersection(*(set(checkpoints(rank)) for rank in ranks))
        steps = [int(step) for step, size, _ in common if int(size) == len(ranks)]
        return max(steps, default=0) > after and max(steps)

    return wait_until(shared, f"{len(ranks)} ranks to train", LONG)


def test_the_example_loses_a_killed_rank_and_a_stopped_one_and_takes_both_back(cluster):
    a, b = cluster.daemons("a", "b")
    job = {"JOB": "j", "ROOT": "a"}

    def rank_on(host, *words, **more):
        env = MODULE | variables(job | {"TIMEOUT": "20s"} | more)
        return host.spawn(PYTHON, EXAMPLE, 10**7, *words, env=env)

    ranks = [rank_on(host, RANK=r, SIZE=3) for r, host in enumerate([a, b, b])]
    step = train_together(ranks, 0)
    ranks.pop(0).kill()
    step = train_together(ranks, step)
    ranks.append(rank_on(a, "--newcomer"))
    step = train_together(ranks, step + 20)
    ranks[0].signal(signal.SIGSTOP)
    step = train_together(ranks[1:], step)
    ranks[0].signal(signal.SIGCONT)
    train_together(ranks, step)
    for rank in ranks:
        steps = [int(step) for step, *_ in checkpoints(rank)]
        assert steps == sorted(steps), "the training began again"
    assert float(checkpoints(ranks[0])[-1][2]) == pytest.approx(4, abs=0.01)


def test_the_example_ends(cluster):
    run = cluster.host("a").cli("run", "-n", 2, PYTHON, EXAMPLE, 40, env=MODULE).expect(0, LONG)
    assert sorted(int(step) for step, *_ in checkpoints(run)) == [20, 20, 40, 40]


def test_the_job_behind_init_method_shrinks_and_serves_new_groups(cluster):
    a, b = cluster.daemons("a", "b")
    first, *others = start([a, b, b], "go_on")
    first.expect(-9, LONG)
    assert answers(*others) == [[[1, 2], 3, 3]] * 2


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """torchrun finds the backend only in a module that is installed."""
    return {"PYTHONPATH": install(tmp_path_factory.mktemp("prefix"))["PYTHONPATH"]}


def torchrun(host, installed, *options):
    (host.folder / "worker.py").write_text(WORKER)
    quick = "last_call_timeout=1,keep_alive_interval=2,keep_alive_max_attempt=4"
    backend = "--rdzv-backend=rdma-rendezvous", "--rdzv-endpoint=root", f"--rdzv-conf={quick}"
    command = PYTHON, "-m", "torch.distributed.run", *backend, *options, "worker.py"
    return host.spawn(*command, env=installed | {"OMP_NUM_THREADS": 1})


def workers(nodes):
    """Waits until the latest workers of these nodes are one group, and gives their pids by node."""

    def group():
        assert all(node.running for node in nodes), nodes
        seen = [re.findall(r"rank (\d+) of (\d+) is (\d+)", node.out)[-1:] for node in nodes]
        latest = [tuple(map(int, found[0])) for found in seen if found]
        whole = sorted(each[:2] for each in latest) == [(r, len(nodes)) for r in range(len(nodes))]
        return whole and [pid for *_, pid in latest]

    return wait_until(group, f"a group of {len(nodes)}", LONG)


def test_torchrun_survives_the_loss_of_its_first_node_and_takes_it_back(cluster, installed):
    _, *hosts = cluster.daemons("root", "a", "b", "c")
    elastic = "--rdzv-id=j", "--nnodes=2:3", "--max-restarts=9"
    nodes = [torchrun(host, installed, *elastic) for host in hosts]
    worker, *_ = workers(nodes)
    assert "rank 0 of 3" in nodes[0].out
    hosts[0].daemon.kill()
    nodes[0].kill()
    os.kill(worker, signal.SIGKILL)
    workers(nodes[1:])
    hosts[0].daemon.restart()
    nodes[0] = torchrun(hosts[0], installed, *elastic)
    workers(nodes)
    (cluster.folder / "done").touch()
    for node in nodes:
        node.expect(0, LONG)


def test_torchrun_needs_an_id_and_can_use_it_again(cluster, installed):
    (root,) = cluster.daemons("root")
    (cluster.folder / "done").touch()
    assert "needs an --rdzv-id" in torchrun(root, installed).expect(1, LONG).err
    for _ in range(2):
        assert "rank 0 of 1" in torchrun(root, installed, "--rdzv-id=j").expect(0, LONG).out
