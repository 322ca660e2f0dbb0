"""An unmodified program of Debian's Open MPI, with `run --pmix` in place of mpirun.

RDZV_PMIX_RANK names mpi_rank.c as built with another MPI that speaks PMIx.
"""

import os
import re
from pathlib import Path

import pytest
from harness import BUILD, CLI, DAEMON, cannot_run, program
from runs import across, printed, run_on

RANK = Path(os.environ.get("RDZV_PMIX_RANK", program("open-mpi-rank")))
# The hosts share a kernel and two processors or so, which MPI cannot know.
MPI = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "HWLOC_COMPONENTS": "-gl,-opencl",
}


@pytest.fixture
def hosts(cluster):
    if not RANK.exists():
        cannot_run("Open MPI was not installed when this was built (libopenmpi-dev)")
    made = [cluster.host(name) for name in "abc"]
    for host in made:
        host.shell("mount -t tmpfs tmpfs /dev/shm")
    return made


def test_an_all_reduce_with_two_ranks_on_each_of_three_hosts(hosts):
    runs = across(hosts, [2, 2, 2], "--pmix", RANK, **MPI)
    assert printed(runs) == [[rank, 21, 2] for rank in range(6)]
    assert [run.err for run in runs if re.search("(?i)pmix|rdma-rendezvous", run.err)] == []


def test_hosts_may_have_different_numbers_of_ranks_inside_another_launcher(hosts):
    outer = {"PMI_FD": 9, "PMI_RANK": 0, "PMI_SIZE": 1, "PMIX_SERVER_URI41": "x.0;tcp4://[::1]:1"}
    runs = across(hosts[:2], [1, 2], "--pmix", RANK, **MPI, **outer)
    assert printed(runs) == [[0, 6, 1], [1, 6, 2], [2, 6, 2]]


def test_ranks_of_one_host_need_only_shared_memory_and_are_still_runs_job(hosts):
    script = f"rdma-rendezvous env | grep -qx RDMA_RENDEZVOUS_JOB=run && exec {RANK}"
    env = MPI | {"OMPI_MCA_btl": "self,vader"}
    run = hosts[0].cli("run", "-n", 2, "--pmix", "sh", "-c", script, env=env)
    assert printed([run]) == [[0, 3, 2], [1, 3, 2]]


@pytest.mark.parametrize(
    "end, status, cause",
    [
        ("abort 42", 42, "aborted the job with code 42"),
        ("abort 0", 0, "aborted the job with code 0"),
        ("die", 137, "was killed by signal 9"),
        ("quit", 5, "ended without calling MPI_Finalize"),
    ],
)
def test_the_end_of_one_rank_ends_the_job_with_its_status(hosts, end, status, cause):
    for run in across(hosts[:2], [1, 2], "--pmix", RANK, *end.split(), **MPI):
        assert f"rank 1 on b {cause}" in run.expect(status).err
    assert [host.shell("ls /dev/shm; ls tmp") for host in hosts[:2]] == [""] * 2


def test_a_program_that_speaks_another_protocol_is_no_success(hosts):
    a = hosts[0]
    assert "need --pmi" in a.cli("run", "-n", 2, "--pmix", "true").expect(2).err
    assert "run --pmix" in a.cli("run", "-n", 1, "--pmi", RANK, env=MPI).expect(2).err


def test_two_runs_on_one_host_are_refused(hosts):
    for run in [run_on(hosts[0], i, 2, 1, "--root=a", "--pmix", RANK) for i in range(2)]:
        assert "one run on each host" in run.expect(2).err


def test_nothing_links_libpmix_and_its_absence_is_explained(hosts):
    a = hosts[0]
    assert "pmix" not in a.shell(f"ldd {CLI} {DAEMON} {BUILD}/lib/librdma*.so.1")
    (a.folder / "libpmix.so.2").touch()
    run = a.cli("run", "-n", 1, "--pmix", "true", env={"LD_LIBRARY_PATH": a.folder})
    assert "--pmix needs libpmix" in run.expect(2).err
