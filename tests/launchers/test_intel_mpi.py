"""Real Intel MPI. CI leaves it out, since Debian does not have it.

    RDZV_INTEL_MPIEXEC=/opt/intel/bin/mpiexec tests/harness/run tests/launchers/test_intel_mpi.py
"""

import json
import os

import pytest
from harness import cannot_run
from remote_shell import remote_shell

EXCHANGE = 'rdma-rendezvous exchange --json --data "[$PMI_RANK, \\"$(hostname)\\"]"'


@pytest.fixture
def mpiexec():
    return os.environ.get("RDZV_INTEL_MPIEXEC") or cannot_run("RDZV_INTEL_MPIEXEC is not set")


def answers(launch):
    return [json.loads(line) for line in launch.expect(0).out.splitlines()]


def test_one_host_needs_no_options(cluster, mpiexec):
    (a,) = cluster.daemons("a", security="closed")
    assert answers(a.spawn(mpiexec, "-n", "2", "sh", "-c", EXCHANGE)) == [[[0, "a"], [1, "a"]]] * 2


def test_two_hosts_need_only_a_root(cluster, mpiexec):
    a, b = cluster.daemons("a", "b")
    shell = ["-bootstrap", "ssh", "-bootstrap-exec", remote_shell(cluster)]
    options = "-genv RDMA_RENDEZVOUS_ROOT=a -hosts a,b -ppn 1 -n 2".split()
    # The hosts' sockets have different paths, and ours is passed on.
    script = f"[ $(hostname) = a ] || export RDMA_RENDEZVOUS_SOCKET={b.socket}; {EXCHANGE}"
    launch = a.spawn(mpiexec, *shell, *options, "sh", "-c", script)
    assert answers(launch) == [[[0, "a"], [1, "b"]]] * 2


@pytest.mark.parametrize("inner", ["Intel", "MPICH"])
def test_one_launch_inside_another_is_refused_on_other_hosts_too(cluster, mpiexec, inner):
    a, _ = cluster.daemons("a", "b")
    start = {
        "Intel": [mpiexec, "-ppn", "1", "-bootstrap", "ssh", "-bootstrap-exec"],
        "MPICH": ["mpiexec.hydra", "-launcher", "ssh", "-launcher-exec"],
    }[inner]
    ranks = ["-hosts", "a,b", "-n", "2", "sh", "-c", f"{EXCHANGE}; test $? = 2"]
    errors = answers(a.spawn(mpiexec, "-n", "2", *start, remote_shell(cluster), *ranks))
    assert ["I_MPI_HYDRA_UUID" in error["message"] for error in errors] == [True] * 4


def test_a_rank_that_cannot_read_its_proxys_variables_is_not_refused(cluster, mpiexec):
    (a,) = cluster.daemons("a")
    launch = a.spawn(mpiexec, "-n", "2", "unshare", "-r", "sh", "-c", EXCHANGE)
    assert answers(launch) == [[[0, "a"], [1, "a"]]] * 2


def test_one_launch_inside_another_is_refused(cluster, mpiexec):
    (a,) = cluster.daemons("a")
    twice = [mpiexec, "-n", "2"] * 2
    errors = answers(a.spawn(*twice, "sh", "-c", f"{EXCHANGE}; test $? = 2"))
    assert ["I_MPI_HYDRA_UUID" in error["message"] for error in errors] == [True] * 4
