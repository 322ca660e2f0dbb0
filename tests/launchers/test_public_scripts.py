"""What the launch scripts of public projects do, with real processes and daemons.

Cray PALS is not available, so these tests set its variables themselves. The scripts that need
PyTorch are in test_public_torch_scripts.py.
"""

import json
import shutil

from harness import cannot_run, results
from remote_shell import remote_shell

EXCHANGE = 'rdma-rendezvous exchange --json --data "[$RANK, $TAG]"'


def pals(hosts, script, tag=0, pmi=True):
    """Two ranks on each host. PALS sets PMI's variables unless it was told to use PMIx."""
    ranks = []
    for rank in range(2 * len(hosts)):
        env = {"PALS_APID": f"5a2ecfa0-{tag}", "PALS_RANKID": rank, "PALS_NODEID": rank // 2}
        env |= {"PALS_LOCAL_RANKID": rank % 2, "PALS_LOCAL_SIZE": 2, "PBS_JOBID": 7, "TAG": tag}
        if pmi:
            env |= {"PMI_RANK": rank, "PMI_SIZE": 2 * len(hosts)}
        ranks.append(hosts[rank // 2].spawn("sh", "-c", f"{script}; exit $?", env=env))
    return ranks


def everyone(tag, size=4):
    return [[[rank, tag] for rank in range(size)]] * size


def test_nerscs_tutorial_copies_open_mpis_numbers_under_lsf(cluster):
    mpirun = shutil.which("mpirun.openmpi") or cannot_run("Open MPI is not installed (openmpi-bin)")
    a, _ = cluster.daemons("a", "b")
    script = f"""export RANK=$OMPI_COMM_WORLD_RANK LOCAL_RANK=$OMPI_COMM_WORLD_LOCAL_RANK
                 export WORLD_SIZE=$OMPI_COMM_WORLD_SIZE MASTER_ADDR=a MASTER_PORT=29500
                 {EXCHANGE}; exit $?"""
    start = [mpirun, "--allow-run-as-root", "--mca", "plm_rsh_agent", remote_shell(cluster)]
    start += "-H a:2,b:2 -n 4 --bind-to none -x TAG -x RDMA_RENDEZVOUS_ROOT=a".split()
    for tag in 0, 1:
        launch = a.spawn(*start, "sh", "-c", script, env={"LSB_JOBID": 7, "TAG": tag})
        assert [json.loads(line) for line in launch.expect(0).out.splitlines()] == everyone(tag)


ALCF = f"""export RANK=${{PMI_RANK:-0}} WORLD_SIZE=${{PMI_SIZE:-1}} MASTER_ADDR=a MASTER_PORT=29500
           export LOCAL_RANK=$((RANK % 2)); RDMA_RENDEZVOUS_ROOT=a {EXCHANGE}"""


def test_alcfs_nccl_tests_copy_the_numbers_of_pmi(cluster):
    hosts = cluster.daemons("a", "b")
    assert results(pals(hosts, ALCF, 0) + pals(hosts, ALCF, 1)) == everyone(0) + everyone(1)


def test_where_pals_sets_none_their_jobs_of_one_are_refused(cluster):
    for process in pals(cluster.daemons("a", "b"), ALCF, pmi=False):
        process.failure(2, "invalid_argument", "WORLD_SIZE=1", "PALS_")


def test_a_wrapper_for_pals_leaves_every_nodes_master_at_localhost(cluster):
    hosts = cluster.daemons("a", "b")
    wrapper = "export RANK=$PALS_RANKID WORLD_SIZE=4 MASTER_ADDR=localhost MASTER_PORT=29500"
    for process in pals(hosts, f"{wrapper}; {EXCHANGE} --timeout 500ms", pmi=False):
        process.failure(3, "timeout", "MASTER_ADDR is localhost", "need the root's name there")
    # Each node's workers may be a job of their own, so a root beside that master is not enough.
    for process in pals(hosts, f"{wrapper}; {EXCHANGE} --root a --timeout 1s", pmi=False):
        process.failure(3, "timeout", "as another launch, whose master is")
    cured = f"{wrapper}; MASTER_ADDR=a {EXCHANGE}"
    ranks = pals(hosts, cured, 1, pmi=False) + pals(hosts, cured, 2, pmi=False)
    assert results(ranks) == everyone(1) + everyone(2)
