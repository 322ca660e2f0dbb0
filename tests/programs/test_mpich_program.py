"""An unmodified program of Debian's MPICH, with `exec --pmi` in place of mpiexec."""

import json

import pytest
from harness import cannot_run, program, results
from runs import across, printed

RANK = program("mpich-rank")
SUMS = [[0, 10, 2], [1, 10, 1], [2, 10, 2], [3, 10, 1]]


@pytest.fixture(autouse=True)
def mpich():
    if not RANK.exists():
        cannot_run("MPICH was not installed when this was built (libmpich-dev)")


def start(placement, *arguments, options=(), absent=(), transport="sysv"):
    """The hosts share a kernel, so UCX can also reach them all through its shared memory."""
    hosts = ",".join(host.name for host in placement)
    job = ["--pmi", *options, "--job", "mpi", "--size", len(placement), "--hosts", hosts]
    env = {"UCX_TLS": f"{transport},self", "HWLOC_COMPONENTS": "-gl,-opencl"}
    env["HOME"] = placement[0].cluster.folder
    return [
        host.cli("exec", *job, "--rank", rank, "--", RANK, *arguments, env=env)
        for rank, host in enumerate(placement)
        if rank not in absent
    ]


def test_an_all_reduce_on_three_hosts(cluster):
    a, b, c = cluster.daemons("a", "b", "c")
    assert results(start([a, b, a, c])) == SUMS


def test_the_same_over_tcp(cluster):
    """Only up to MPI_Finalize, where this MPICH often hangs over TCP, even under its mpiexec."""
    a, b, c = cluster.daemons("a", "b", "c")
    ranks = start([a, b, a, c], transport="tcp")
    for rank in ranks:
        rank.wait_for_output("]\n")
    assert [json.loads(rank.out.splitlines()[0]) for rank in ranks] == SUMS


def test_it_needs_no_installed_daemon_either(cluster):
    ranks = start([cluster.host("a"), cluster.host("b")], options=["--private"])
    assert results(ranks) == [[0, 3, 1], [1, 3, 1]]


def test_run_serves_it_across_hosts(cluster):
    env = {"UCX_TLS": "sysv,self", "HWLOC_COMPONENTS": "-gl,-opencl"}
    runs = across([cluster.host("a"), cluster.host("b")], [2, 1], "--pmi", RANK, **env)
    assert printed(runs) == [[0, 6, 2], [1, 6, 2], [2, 6, 1]]


def test_a_rank_that_never_starts_is_named_with_its_host(cluster):
    (rank,) = start(cluster.daemons("a", "b"), options=["--timeout", "1s"], absent=[1])
    assert "rank 1 (b)" in rank.expect(3).err


@pytest.mark.parametrize("end, status", [("abort 42", 42), ("die", 137)])
def test_the_end_of_one_rank_stops_the_others(cluster, end, status):
    survivor, culprit = start(cluster.daemons("a", "b"), *end.split())
    culprit.expect(status)
    assert "rank 1 (b)" in survivor.expect(5).err
