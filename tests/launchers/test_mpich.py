"""Real MPICH's mpiexec: Debian's, or the one that RDZV_MPIEXEC names."""

import json
import os
import shutil

from harness import cannot_run, wait_until
from remote_shell import remote_shell

EXCHANGE = 'rdma-rendezvous exchange --json --data "[$PMI_RANK, \\"$(hostname)\\"]"'


def start(host, options, script):
    hydra = os.environ.get("RDZV_MPIEXEC") or shutil.which("mpiexec.hydra")
    if not hydra:
        cannot_run("MPICH is not installed (mpich)")
    # The hosts' sockets have different paths, so ours must not be passed on.
    shell = ["-launcher", "ssh", "-launcher-exec", remote_shell(host.cluster), "-genvnone"]
    return host.spawn(hydra, *shell, *options.split(), "sh", "-c", script)


def answers(launch):
    return [json.loads(line) for line in launch.expect(0).out.splitlines()]


def mpiexec(host, options, script=EXCHANGE):
    return answers(start(host, options, script))


def test_with_no_name_it_fails_at_once_and_says_what_to_add(cluster):
    (a,) = cluster.daemons("a")
    errors = mpiexec(a, "-n 2", f"{EXCHANGE}; test $? = 2")
    assert ["-genv RDMA_RENDEZVOUS_JOB=NAME" in e["message"] for e in errors] == [True, True]


def test_one_host_needs_only_a_name(cluster):
    (a,) = cluster.daemons("a")
    assert mpiexec(a, "-genv RDMA_RENDEZVOUS_JOB=j -n 2") == [[[0, "a"], [1, "a"]]] * 2


def test_two_hosts_share_its_host_file(cluster):
    a, _ = cluster.daemons("a", "b")
    hosts = cluster.folder / "hostfile"
    hosts.write_text("a:2\nb:1\n")
    options = f"-f {hosts} -genv RDMA_RENDEZVOUS_JOB=j -genv RDMA_RENDEZVOUS_HOSTFILE={hosts} -n 3"
    assert mpiexec(a, options) == [[[0, "a"], [1, "a"], [2, "b"]]] * 3


def test_two_launches_with_one_name_are_two_jobs(cluster):
    """Rank 0 of the first and rank 1 of the second come before the others."""
    a, _ = cluster.daemons("a", "b")
    options = "-hosts a,b -genv RDMA_RENDEZVOUS_JOB=j -genv RDMA_RENDEZVOUS_ROOT=a -n 2"
    go = cluster.folder / "go"

    def launch(early):
        wait = f"for _ in $(seq 600); do test $PMI_RANK = {early} -o -e {go} || sleep 0.1; done"
        return start(a, options, f"{wait}; rdma-rendezvous exchange --json --data {early}")

    launches = [launch(0), launch(1)]
    wait_until(
        lambda: sorted(job["missing"] for job in a.status()["jobs"]) == [[0], [1]], "two jobs"
    )
    go.touch()
    assert [answers(each) for each in launches] == [[[0, 0]] * 2, [[1, 1]] * 2]
