"""Real MPICH's mpiexec: Debian's, or the one that RDZV_MPIEXEC names."""

import json
import os
import shutil

from harness import cannot_run
from remote_shell import remote_shell

EXCHANGE = 'rdma-rendezvous exchange --json --data "[$PMI_RANK, \\"$(hostname)\\"]"'


def mpiexec(host, options, script=EXCHANGE):
    hydra = os.environ.get("RDZV_MPIEXEC") or shutil.which("mpiexec.hydra")
    if not hydra:
        cannot_run("MPICH is not installed (mpich)")
    # The hosts' sockets have different paths, so ours must not be passed on.
    shell = ["-launcher", "ssh", "-launcher-exec", remote_shell(host.cluster), "-genvnone"]
    launch = host.spawn(hydra, *shell, *options.split(), "sh", "-c", script)
    return [json.loads(line) for line in launch.expect(0).out.splitlines()]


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
