"""Real torchrun, with the Python module. CI leaves it out, since PyTorch is a large download.

    RDZV_TORCHRUN=$(command -v torchrun) tests/harness/run tests/launchers/test_torchrun.py
"""

import json
import os
import signal

from harness import BUILD, SOURCE, cannot_run

WORKER = """
import json, os, socket, rdma_rendezvous
with rdma_rendezvous.join() as job:
    everyone = job.exchange([job.rank, socket.gethostname()])
    job.barrier()
os.write(1, (json.dumps(everyone) + "\\n").encode())
"""


def torchrun(host, options, *program):
    path = os.environ.get("RDZV_TORCHRUN") or cannot_run("RDZV_TORCHRUN does not name torchrun")
    (host.folder / "worker.py").write_text(WORKER)
    env = {
        "PYTHONPATH": SOURCE / "client/python",
        "RDMA_RENDEZVOUS_LIBRARY": BUILD / "lib/librdma-rendezvous.so.1",
        "RDMA_RENDEZVOUS_TIMEOUT": "200s",
    }
    words = [*options.split(), *(program or ["worker.py"])]
    return host.spawn(path, "--nproc-per-node=2", *words, env=env)


def answers(launch):
    return [json.loads(line) for line in launch.expect(0, timeout=200).out.splitlines()]


def test_one_host(cluster):
    (a,) = cluster.daemons("a", security="closed")
    assert answers(torchrun(a, "")) == [[[0, "a"], [1, "a"]]] * 2


def test_two_hosts_that_spell_the_master_differently(cluster):
    a, b = cluster.daemons("a", "b")
    first = torchrun(a, "--nnodes=2 --node-rank=0 --master-addr=localhost")
    second = torchrun(b, "--nnodes=2 --node-rank=1 --master-addr=a")
    assert answers(first) + answers(second) == [[[0, "a"], [1, "a"], [2, "b"], [3, "b"]]] * 4


def test_two_hosts_with_an_elastic_rendezvous(cluster):
    options = "--nnodes=2 --rdzv-backend=c10d --rdzv-endpoint=a:29400 --rdzv-id=7"
    launches = [torchrun(host, options) for host in cluster.daemons("a", "b")]
    printed = answers(launches[0]) + answers(launches[1])
    assert printed == [[[0, "a"], [1, "a"], [2, "b"], [3, "b"]]] * 4


def test_workers_that_are_left_over_on_one_host_do_not_join_the_next_launch(cluster):
    a, b = cluster.daemons("a", "b")
    options = "--nnodes=2 --master-addr=a --node-rank="
    stopped = torchrun(a, options + "0", "--no-python", "sleep", 200)
    old = torchrun(b, options + "1")
    a.wait_for_job("torch-29500", missing=[0, 1])
    stopped.signal(signal.SIGINT)
    stopped.wait()
    first = torchrun(a, options + "0")
    late = '"$(dirname "$RDZV_TORCHRUN")"/python worker.py'
    second = torchrun(b, options + "1", "--no-python", "sh", "-c", f"sleep 5; {late}")
    assert "left over from an earlier launch" in old.expect(1, timeout=200).err
    assert answers(first) + answers(second) == [[[0, "a"], [1, "a"], [2, "b"], [3, "b"]]] * 4
