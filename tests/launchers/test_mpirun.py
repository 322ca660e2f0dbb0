"""Real Open MPI."""

import json
import shutil
import tempfile

import pytest
from harness import cannot_run, results, wait_until
from remote_shell import remote_shell

EXCHANGE = 'rdma-rendezvous exchange --json --data "[$OMPI_COMM_WORLD_RANK, \\"$(hostname)$TAG\\"]"'
ON_TWO_HOSTS = [[[0, "a"], [1, "a"], [2, "b"]]] * 3


@pytest.fixture(autouse=True)
def open_mpi():
    if not shutil.which("mpirun.openmpi"):
        cannot_run("Open MPI is not installed (openmpi-bin)")


def mpirun(host, options, script=EXCHANGE):
    # Runs that start together race to make a shared folder.
    env = {"TMPDIR": tempfile.mkdtemp(dir=host.folder)}
    fixed = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca plm_rsh_agent"
    command = [*fixed.split(), remote_shell(host.cluster), *options.split()]
    return host.spawn(*command, "sh", "-c", script, env=env)


def answers(launch):
    return [json.loads(line) for line in launch.expect(0).out.splitlines()]


def test_one_host_needs_no_options_and_no_key_whatever_the_default_root(cluster):
    (a,) = cluster.daemons("a", security="closed", default_root="elsewhere")
    assert answers(mpirun(a, "-n 3")) == [[[0, "a"], [1, "a"], [2, "a"]]] * 3


def test_two_hosts_take_the_root_from_a_variable(cluster):
    a, _ = cluster.daemons("a", "b")
    assert answers(mpirun(a, "-H a:2,b:1 -n 3 -x RDMA_RENDEZVOUS_ROOT=b")) == ON_TWO_HOSTS


def test_two_hosts_use_the_default_root(cluster):
    a, *_ = cluster.daemons("a", "b", "c", default_root="c")
    assert answers(mpirun(a, "-H a:2,b:1 -n 3")) == ON_TWO_HOSTS


def test_two_hosts_with_no_root_fail_at_once_and_say_what_to_add(cluster):
    a, _ = cluster.daemons("a", "b")
    errors = answers(mpirun(a, "-H a,b -n 2", f"{EXCHANGE} --timeout 1h; test $? = 2"))
    assert len(errors) == 2
    assert all("--root" in e["message"] and "RDMA_RENDEZVOUS_ROOT" in e["message"] for e in errors)


def test_its_host_file_gives_the_root_and_the_host_of_a_missing_rank(cluster):
    a, _ = cluster.daemons("a", "b")
    hosts = cluster.folder / "hostfile"
    hosts.write_text("a slots=2\nb slots=1\n")
    script = f"""{EXCHANGE}; [ $OMPI_COMM_WORLD_RANK != 2 ] || exit 0
                 rdma-rendezvous barrier --json --timeout 2s || true"""
    options = f"--hostfile {hosts} -n 3 -x RDMA_RENDEZVOUS_HOSTFILE={hosts}"
    printed = answers(mpirun(a, options, script))
    assert [line for line in printed if isinstance(line, list)] == ON_TWO_HOSTS
    assert ["rank 2 (b)" in e["message"] for e in printed if isinstance(e, dict)] == [True, True]


def test_two_launches_with_one_namespace_do_not_meet(cluster):
    (a,) = cluster.daemons("a")
    gate = a.spawn("flock", "gate", "sh", "-c", "echo closed; cat")
    gate.wait_for_output("closed")
    # Each launch holds another rank back, so that the two that wait would make a whole job.
    script = f"[ $OMPI_COMM_WORLD_RANK != $TAG ] || flock -s gate true; PMIX_NAMESPACE=7 {EXCHANGE}"
    launches = [mpirun(a, f"-n 2 -x TAG={tag}", script) for tag in (0, 1)]
    wait_until(lambda: len(a.status()["jobs"]) == 2, "two jobs")
    gate.close_input()
    for tag, launch in enumerate(launches):
        assert answers(launch) == [[[0, f"a{tag}"], [1, f"a{tag}"]]] * 2


def test_mpirun_inside_run_is_the_job(cluster):
    a = cluster.host("a")
    launcher = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca plm isolated -n 3".split()
    run = a.cli("run", "-n", "1", *launcher, "sh", "-c", EXCHANGE, env={"TMPDIR": a.folder})
    assert answers(run) == [[[0, "a"], [1, "a"], [2, "a"]]] * 3


def test_workers_that_a_rank_starts_are_their_own_job(cluster):
    (a,) = cluster.daemons("a")
    worker = "RANK=$i WORLD_SIZE=3 MASTER_ADDR=a MASTER_PORT=1 rdma-rendezvous exchange --data $i"
    launch = mpirun(a, "-n 1", f"for i in 0 1 2; do {worker} & done; wait")
    assert answers(launch) == [[0, 1, 2]] * 3


# Every word that Open MPI 4.1's lexer knows and its parser takes, on lines for the hosts a and b.
CAPS = [f"{x}{mark}{y}" for word in ("slots", "cpu", "count") for mark in "-_"
        for x, y in ((word, "max"), ("max", word))]
HOST_FILES = [
    "// two hosts\na slots=2// here\n/* c slots=9\n # */ b cpu = 1 # there\n",
    "/**/a count=2/* and */b slots=1 /* never closed\nc\n",
    "c slots=0\nroot@a\fslots=2\vusername=root\nb slots=1 user-name=root user_name=root\n",
    "a slots=2 4 big gpu:8\nb slots=1 port=22\n",
    "a\na\nb slots=1\n",
    "rank 0=a slot=0\nrank 1=a slot=0:1\nrank 2=b slot=0-1\n",
    "a " + " ".join(f"{cap}=2" for cap in CAPS) + "\nb slots=1\n",
]


def test_every_form_of_host_file_places_the_ranks_as_mpirun_does(cluster):
    a, *_ = cluster.daemons("a", "b", "c")
    hosts = cluster.folder / "hostfile"
    for text in HOST_FILES:
        hosts.write_text(text)
        launch = mpirun(a, f"--hostfile {hosts} -n 3 -x RDMA_RENDEZVOUS_HOSTFILE={hosts}")
        assert answers(launch) == ON_TWO_HOSTS, text
        by_hand = [a.cli("env", "--json", job="j", rank=r, size=3, hostfile=hosts) for r in (0, 1)]
        assert [(j["root"], j["local_size"]) for j in results(by_hand)] == [("a", 2)] * 2, text


@pytest.mark.parametrize("places, hosts", [("", "a a a"), ("-H b:2,c:1", "b b c")])
def test_exec_private_needs_no_daemon_and_no_root(cluster, places, hosts):
    a, *_ = (cluster.host(name) for name in "abc")
    script = f"exec rdma-rendezvous exec --private -- {EXCHANGE}"
    launch = mpirun(a, f"{places} -n 3 -x HOME={cluster.folder}", script)
    assert answers(launch) == [[list(each) for each in enumerate(hosts.split())]] * 3
    assert list(cluster.folder.glob("**/rdma-rendezvous-*")) == []


def test_exec_private_finds_rank_0_by_address_where_its_name_does_not_resolve(cluster):
    a, b, c = (cluster.host(name) for name in "abc")
    c.set_names(f"{a.address} a", f"{c.address} c")
    script = f"exec rdma-rendezvous exec --private -- {EXCHANGE}"
    launch = mpirun(a, f"-H b,c -n 2 -x HOME={cluster.folder}", script)
    assert answers(launch) == [[[0, b.name], [1, c.name]]] * 2
