"""The manual's recipes that need an MPI."""

import json
import re
import shutil

import pytest
from harness import cannot_run, program
from harness.manual import Page, shell

# The hosts share a kernel and two processors or so, which Open MPI cannot know.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "HWLOC_COMPONENTS": "-gl,-opencl",
}


def test_mpirun_starts_a_job_without_a_service(cluster, tmp_path):
    if not shutil.which("mpirun"):
        cannot_run("Open MPI is not installed (openmpi-bin)")
    (tmp_path / "app").symlink_to(program("example-exchange"))
    launch = shell(Page("docs/programs/no-root.md").recipe("mpirun"), tmp_path)
    printed = cluster.host("node1").spawn(*launch, env=OPEN_MPI).expect(0).out
    assert sorted(re.findall(r"^rank (\d) gave", printed, re.M)) == list("0123")


@pytest.mark.parametrize(
    "words, launcher", [("# Open MPI", "mpirun.openmpi -n 2"), ("# MPICH", "mpiexec.hydra -n 2")]
)
def test_an_mpi_launcher_starts_a_job_at_a_root(cluster, tmp_path, words, launcher):
    if not shutil.which(launcher.split()[0]):
        cannot_run(f"{launcher.split()[0]} is not installed")
    root, host = cluster.daemons("a", "b")
    (tmp_path / "app").symlink_to(program("example-exchange"))
    _, options = Page("docs/programs/launchers.md").recipe(words).split(" ", 1)
    printed = host.spawn(*shell(f"{launcher} {options}", tmp_path), env=OPEN_MPI).expect(0).out
    assert sorted(re.findall(r"^rank (\d) gave", printed, re.M)) == list("01")
    assert "started" in root.daemon.log


def test_an_mpi_program_runs_on_one_host_and_on_two(cluster, tmp_path):
    if not program("open-mpi-rank").exists():
        cannot_run("Open MPI was not installed when this was built (libopenmpi-dev)")
    (tmp_path / "app").symlink_to(program("open-mpi-rank"))
    hosts = cluster.host("node1"), cluster.host("node2")
    for host in hosts:
        host.shell("mount -t tmpfs tmpfs /dev/shm")

    def reports(words, hosts):
        """Each rank's number, the sum of all numbers from 1, and how many ranks its host has."""
        launch = shell(Page("docs/programs/mpi.md").recipe(words), tmp_path)
        runs = [host.spawn(*launch, env=OPEN_MPI | {"I": i}) for i, host in enumerate(hosts)]
        return sorted(json.loads(line) for run in runs for line in run.expect(0).out.splitlines())

    assert reports("on one host", hosts[:1]) == [[rank, 3, 2] for rank in range(2)]
    assert reports("--across", hosts) == [[rank, 10, 2] for rank in range(4)]
