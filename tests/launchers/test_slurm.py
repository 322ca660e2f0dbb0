"""Real Slurm, with a daemon on each node:

    tests/rigs/slurm-box tests/harness/run --not-isolated tests/launchers/test_slurm.py
"""

import itertools
import json
import os
import random
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, CLI, DAEMON, SOURCE, Process, cannot_run, program, wait_until

BOX = Path("/run/slurm-box")
NODES = ["n1", "n2", "n3"]
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("RDMA_RENDEZVOUS_")}
ENVIRONMENT["PATH"] = f"{CLI.parent}:{ENVIRONMENT['PATH']}"
EXCHANGE = 'rdma-rendezvous exchange --data "[$SLURM_PROCID, \\"$(hostname)\\", \\"$TAG\\"]"'
_numbers = itertools.count()


def spawn(*argv, **variables):
    words = [str(word) for word in argv]
    return Process(" ".join(words), words, ENVIRONMENT | variables, BOX / f"out{next(_numbers)}")


def on_node(node, *argv):
    slurmd = (BOX / f"{node}.pid").read_text().strip()
    return spawn("nsenter", "-n", "-u", "-m", "-t", slurmd, *argv)


def srun(options, script, **variables):
    return spawn("srun", *options.split(), "sh", "-c", script, **variables)


def answers(step):
    return [json.loads(line) for line in step.expect(0).out.splitlines()]


def vectors(hosts, tag=""):
    return [[[rank, host, tag] for rank, host in enumerate(hosts.split())]] * len(hosts.split())


def start_daemon(node):
    return on_node(node, DAEMON, "--config", "/dev/null", "--key-file", BOX / "cluster.key")


@pytest.fixture(scope="module", autouse=True)
def daemons():
    if not BOX.exists():
        cannot_run("this test runs inside tests/rigs/slurm-box")
    spawn(CLI, "keygen", BOX / "cluster.key").expect(0)
    started = {node: start_daemon(node) for node in NODES}
    for node in NODES:
        wait_until(lambda: on_node(node, CLI, "status").status == 0, f"the daemon of {node}")
    yield started
    for daemon in started.values():
        daemon.signal(signal.SIGTERM)
        daemon.expect(0)


PLACEMENTS = {
    "-N3 -n7": "n1 n1 n1 n1 n2 n2 n3",
    "-N3 -n7 -m block": "n1 n1 n1 n1 n2 n2 n3",
    "-N3 -n7 -m cyclic": "n1 n2 n3 n1 n2 n1 n1",
    "-N3 -n7 -m plane=2": "n1 n1 n2 n2 n3 n1 n1",
    "-n2 -w n[2-3]": "n2 n3",
    "-n3 -N1 -w n2": "n2 n2 n2",
}
UNDERIVABLE = {
    "-n4 -w n3,n1,n3,n2 -m arbitrary": "n3 n1 n3 n2",
    "-N1 -n2 -w n1 : -N1 -n1 -w n3": "n1 n1 n3",
}


@pytest.mark.parametrize("options, hosts", (PLACEMENTS | UNDERIVABLE).items())
def test_a_step_exchanges_with_no_options(options, hosts):
    assert answers(srun(options, EXCHANGE)) == vectors(hosts)


def test_a_program_needs_only_from_environment():
    lines = spawn("srun", "-N3", "-n7", "-m", "cyclic", "example-exchange").expect(0).out
    printed = sorted(re.findall(r"rank (\d) gave (\S+) and got \[(.*)\]", lines))
    cards = [card for _, card, _ in printed]
    assert [card[:2] for card in cards] == PLACEMENTS["-N3 -n7 -m cyclic"].split()
    assert [vector for *_, vector in printed] == [", ".join(cards)] * 7


@pytest.mark.parametrize("named", [{}, {"RDMA_RENDEZVOUS_JOB": "train"}], ids=str)
def test_two_steps_at_once_do_not_meet(named, tmp_path):
    # The last rank of each step holds back until both steps have ranks waiting at the root.
    task = tmp_path / "task"
    task.write_text(f"[ $SLURM_PROCID != 2 ] || flock -s {tmp_path}/gate true\n{EXCHANGE}")
    gate = spawn("flock", tmp_path / "gate", "sh", "-c", "echo closed; cat")
    gate.wait_for_output("closed")
    step = f"srun --overlap -N3 -n3 sh {task}"
    both = spawn("salloc", "-N3", "sh", "-ec", f"TAG=a {step} & TAG=b {step}; wait $!", **named)

    def waiting():
        jobs = on_node("n1", CLI, "status", "--json").json()["jobs"]
        return sum(job["state"] == "waiting" for job in jobs)

    wait_until(lambda: waiting() == 2, "two jobs at the root")
    gate.close_input()
    assert sorted(answers(both)) == vectors("n1 n2 n3", "a") + vectors("n1 n2 n3", "b")


def errors_without(rank, options):
    """What the others print if that rank exits. The first barrier waits for all to start."""
    script = f"""rdma-rendezvous barrier; [ $SLURM_PROCID != {rank} ] || exit 0
                 rdma-rendezvous barrier --json --timeout 2s || true"""
    errors = answers(srun(options, script))
    assert errors and all((e["error"], e["missing"]) == ("timeout", [rank]) for e in errors)
    return [error["message"] for error in errors]


@pytest.mark.parametrize("options", ["-N3 -n7", "-N3 -n7 -m cyclic", "-N3 -n7 -m plane=2"])
def test_a_rank_that_exits_early_is_named_with_its_node(options):
    node = PLACEMENTS[options].split()[2]  # another one in each distribution
    assert all(f"rank 2 ({node})" in text for text in errors_without(2, options))


def test_no_node_is_guessed_for_a_rank_of_an_arbitrary_step():
    for text in errors_without(2, "-n4 -w n3,n1,n3,n2 -m arbitrary"):
        assert "rank 2" in text and not re.search(r"rank 2 \(", text)


def test_a_host_file_names_the_nodes_of_an_arbitrary_step(tmp_path):
    (tmp_path / "hosts").write_text("n3\nn1\nn3\nn2\n")
    export = f"--export=ALL,RDMA_RENDEZVOUS_HOSTFILE={tmp_path}/hosts"
    for text in errors_without(2, f"-n4 -w n3,n1,n3,n2 -m arbitrary {export}"):
        assert "rank 2 (n3)" in text


LAST_TASK = ["srun", "-n2", "sh", "-c", '[ $SLURM_PROCID = 0 ] || "$@"', "sh"]


@pytest.mark.parametrize("submitter", [[], LAST_TASK], ids=["head", "inside a step"])
def test_a_batch_script_is_no_job_but_its_steps_are(submitter, tmp_path):
    out = tmp_path / "out"
    (tmp_path / "task").write_text(EXCHANGE)
    script = f"rdma-rendezvous barrier; echo status $?; srun sh {tmp_path}/task; echo end"
    spawn(*submitter, "sbatch", "-N2", "-w", "n[2-3]", "-n2", "-o", out, "--wrap", script).expect(0)
    wait_until(lambda: out.exists() and out.read_text().endswith("end\n"), "the batch job")
    refusal, status, *printed, _ = out.read_text().splitlines()
    assert "Start the program with srun" in refusal and status == "status 2"
    assert [json.loads(line) for line in printed] == vectors("n2 n3")


def test_a_requeued_job_gets_another_name(tmp_path):
    out = tmp_path / "out"
    name = "srun -n1 rdma-rendezvous doctor | grep -o 'slurm-[^\"]*@box' | head -n 1"
    script = f"{name}; [ $SLURM_RESTART_COUNT ] || sleep 600"
    options = ["--parsable", "--requeue", "--open-mode=append", "-o", out]
    job = spawn("sbatch", *options, "--wrap", script).expect(0).out.strip()

    def names():
        return re.findall(r"^slurm-\S+@box$", out.read_text() if out.exists() else "", re.M)

    def state():
        return spawn("squeue", "-h", "-j", job, "-o", "%T").expect(0).out.strip()

    wait_until(names, "the first run")
    spawn("scontrol", "requeue", job).expect(0)
    wait_until(lambda: state() == "PENDING", "the end of the first run")
    # Slurm would hold it back for two minutes. It must not start within the second in which the
    # first run ended: slurmd would take its credential for the revoked one, and fail the job.
    spawn("scontrol", "update", f"JobId={job}", "StartTime=now+2seconds").expect(0)
    wait_until(lambda: len(names()) == 2, "the second run")
    assert names()[0] == f"slurm-{job}.0@box" and names()[1].endswith("-r1@box")


MPIRUN = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca ras ^slurm --mca plm isolated"


def test_mpirun_inside_srun_wins():
    inner = "rdma-rendezvous exchange --data [$SLURM_PROCID,$OMPI_COMM_WORLD_RANK]"
    step = srun("-N2 -n2", f"TMPDIR={BOX}/tmp-$(hostname) {MPIRUN} -n 3 sh -c '{inner}'")
    assert sorted(answers(step)) == [[[t, r] for r in range(3)] for t in (0, 0, 0, 1, 1, 1)]


def test_srun_inside_mpirun_wins():
    outer = spawn(*MPIRUN.split(), "-n", "1", "srun", "-N3", "sh", "-c", f"({EXCHANGE}); true")
    assert answers(outer) == vectors("n1 n2 n3")


def test_steps_inside_mpirun_do_not_meet_as_its_ranks_where_proc_is_hidden():
    hidden = "unshare --pid --fork --mount-proc rdma-rendezvous barrier --json --timeout 2s"
    rank = f"srun --overlap -n1 {hidden}; true"
    outer = spawn("salloc", "-w", "n1", *MPIRUN.split(), "-n", "2", "sh", "-c", rank)
    assert [error["error"] for error in answers(outer)] == ["timeout"] * 2
    assert "as another launch, whose Slurm is" in outer.out


AS_TORCH = "export RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS MASTER_ADDR=n1 MASTER_PORT=29500"
WORKERS = "export WORLD_SIZE=4 MASTER_ADDR=n1 MASTER_PORT=29500; for i in 0 1; do"
TWO_JOBS = {
    "a copy of Slurm's ranks": (f"{AS_TORCH}; {{}}; true", 2),
    "the same with exec": (f"{AS_TORCH}; exec {{}}", 2),
    "workers": (f"{WORKERS} RANK=$((2 * SLURM_PROCID + i)) {{}} & done; wait", 4),
    "Lightning": (f"{WORKERS} NODE_RANK=$SLURM_NODEID LOCAL_RANK=$i {{}} & done; wait", 4),
}


@pytest.mark.parametrize("script, size", TWO_JOBS.values(), ids=TWO_JOBS)
def test_two_jobs_with_one_master_and_port_do_not_meet(script, size, tmp_path):
    gate = spawn("flock", tmp_path / "gate", "sh", "-c", "echo closed; cat")
    gate.wait_for_output("closed")
    # Each job holds another task back, so that the two that wait would make a whole job.
    task = f"[ $SLURM_PROCID != $TAG ] || flock -s {tmp_path}/gate true; "
    task += script.format("rdma-rendezvous exchange --data $TAG")
    jobs = [srun("-N2 -n2 -w n[1-2]", task, TAG=tag) for tag in "01"]

    def waiting():
        listed = on_node("n1", CLI, "status", "--json").json()["jobs"]
        names = [job["name"] for job in listed if job["state"] == "waiting"]
        return len(names) == 2

    wait_until(waiting, "two jobs")
    gate.close_input()
    assert [answers(job) for job in jobs] == [[[tag] * size] * size for tag in (0, 1)]


@pytest.mark.parametrize("master", ["", "MASTER_ADDR=127.0.0.1 MASTER_PORT=29500"])
def test_workers_that_one_task_starts_as_lightning_does_are_one_job(master):
    worker = f"{master} WORLD_SIZE=4 NODE_RANK=0 LOCAL_RANK=$i rdma-rendezvous exchange --data $i"
    step = srun("-n1", f"for i in 0 1 2 3; do {worker} & done; wait")
    assert answers(step) == [[0, 1, 2, 3]] * 4


@pytest.mark.parametrize("start", ["{} && true", "exec {}"])
def test_a_task_that_only_says_that_there_are_more_is_refused(start):
    step = srun("-n1", "export WORLD_SIZE=4; " + start.format("rdma-rendezvous barrier"))
    assert "WORLD_SIZE=4" in step.expect(2).err and "SLURM_STEP_NUM_TASKS=1" in step.err


@pytest.mark.parametrize("size", ["1", "3"])
def test_torch_variables_that_srun_inherits_are_left_over(size):
    step = srun("-N3", f"{EXCHANGE}; true", RANK="0", WORLD_SIZE=size, MASTER_ADDR="n1")
    assert answers(step) == vectors("n1 n2 n3")


def test_one_step_for_each_node_makes_one_job_of_torch_variables():
    rank = "srun -N1 -n1 -w n$((i + 1)) sh -c 'RANK=$0 WORLD_SIZE=2 $1 $0; true' $i"
    script = f"for i in 0 1; do {rank} 'rdma-rendezvous exchange --data' & done; wait"
    job = spawn("salloc", "-w", "n[1-2]", "sh", "-c", script, MASTER_ADDR="n1", MASTER_PORT="1")
    assert answers(job) == [[0, 1]] * 2


def test_each_tasks_own_workers_are_a_job(tmp_path):
    # Worker 0 of task 0 and worker 1 of task 1 come first, and look like the step's two ranks.
    gate = spawn("flock", tmp_path / "gate", "sh", "-c", "echo closed; cat")
    gate.wait_for_output("closed")
    worker = "rdma-rendezvous exchange --size 2 --data $SLURM_PROCID --rank"
    script = f"""export MASTER_ADDR=localhost MASTER_PORT=$((29500 + SLURM_PROCID))
                 {worker} $SLURM_PROCID &
                 flock -s {tmp_path}/gate {worker} $((1 - SLURM_PROCID)); wait"""
    step = srun("-n2 -w n1", script)

    def waiting():
        jobs = on_node("n1", CLI, "status", "--json").json()["jobs"]
        return sorted(job["name"] for job in jobs if job["state"] == "waiting")

    wait_until(lambda: waiting() == ["torch-29500", "torch-29501"], "a job for each task")
    gate.close_input()
    assert sorted(answers(step)) == [[0, 0]] * 2 + [[1, 1]] * 2


def test_workers_with_no_master_do_not_take_the_steps_name():
    step = srun("-N2 -n2", "rdma-rendezvous barrier --rank 0 --size 4")
    assert "goes only with its own ranks" in step.expect(2).err


@pytest.mark.parametrize("start", ["sh -c 'RANK=1 $0 1; true' '{}'", "env RANK=1 {} 1"])
def test_a_worker_in_the_batch_script_meets_one_in_a_step(start, tmp_path):
    out, exchange = tmp_path / "out", "rdma-rendezvous exchange --data"
    script = "export WORLD_SIZE=2 MASTER_ADDR=n1 MASTER_PORT=29500; "
    script += f"RANK=0 {exchange} 0 & srun -n1 {start.format(exchange)}; wait; echo end"
    spawn("sbatch", "-w", "n1", "-o", out, "--open-mode=append", "--wrap", script).expect(0)
    wait_until(lambda: out.exists() and out.read_text().endswith("end\n"), "the batch job")
    assert out.read_text() == "[0,1]\n[0,1]\nend\n"


def test_a_late_task_does_not_meet_the_next_command_of_a_script(tmp_path):
    exchange = "rdma-rendezvous exchange --json --data"
    script = f"""if [ $SLURM_PROCID = 0 ]; then
                   {exchange} 10 --timeout 50ms; touch {tmp_path}/failed
                 else
                   until [ -e {tmp_path}/failed ]; do sleep 0.05; done; {exchange} 11
                 fi; {exchange} 2$SLURM_PROCID"""
    printed = answers(srun("-N2 -n2", script))
    assert [line for line in printed if isinstance(line, list)] == [[20, 21]] * 2
    errors = sorted(line["error"] for line in printed if isinstance(line, dict))
    assert errors == ["mismatch", "timeout"]


def test_localhost_as_the_root_of_a_step_means_its_first_node():
    assert answers(srun("-N3", EXCHANGE, RDMA_RENDEZVOUS_ROOT="localhost")) == vectors("n1 n2 n3")


@pytest.mark.parametrize("plugin", ["pmi2", "pmix", "cray_shasta"])
def test_the_variables_of_slurms_mpi_plugins_are_not_another_launch(plugin):
    shown = answers(srun(f"-N2 -n2 --mpi={plugin}", "rdma-rendezvous env --json"))
    assert sorted((job["launcher"], job["rank"]) for job in shown) == [("Slurm", 0), ("Slurm", 1)]


def test_run_inside_srun_wins():
    inner = "rdma-rendezvous run -n 3 rdma-rendezvous exchange --data $SLURM_PROCID"
    assert sorted(answers(srun("-N2 -n2", inner))) == [[0] * 3] * 3 + [[1] * 3] * 3


def test_one_run_on_each_node_starts_an_open_mpi_program():
    run = "rdma-rendezvous run -n $((SLURM_PROCID + 1)) --across --pmix open-mpi-rank"
    mpi = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader,tcp"}
    step = srun("-N2 -n2", run, RDMA_RENDEZVOUS_SECRET="s" * 32, HOME="", **mpi)
    assert sorted(answers(step)) == [[0, 6, 1], [1, 6, 2], [2, 6, 2]]


def test_a_batch_script_is_not_the_rank_that_submitted_it(tmp_path):
    out = tmp_path / "out"
    submit = ["sbatch", "-o", out, "--wrap", "rdma-rendezvous barrier; echo status $?"]
    spawn(*MPIRUN.split(), "-n", "1", *submit).expect(0)
    wait_until(lambda: out.exists() and "status" in out.read_text(), "the batch job")
    assert "Start the program with srun" in out.read_text()


class User:
    """Somebody without root, who has a home and a copy of the programs."""

    def __init__(self, uid):
        self.uid = uid
        self.home = BOX / f"home{uid}"
        for pattern in "bin/rdma-rendezvous*", "lib/librdma-rendezvous*.so.1":
            for file in BUILD.glob(pattern):
                (self.home / file.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, self.home / file.parent.name)
        (self.home / "tmp").mkdir()
        subprocess.run(["chown", "-R", str(uid), self.home], check=True)

    def srun(self, options, script, **variables):
        become = f"setpriv --reuid={self.uid} --regid={self.uid} --clear-groups".split()
        step = ["srun", f"--chdir={self.home}", *options.split()]
        command = ["rdma-rendezvous", "exec", "--private", "--", "sh", "-c", script]
        own = {"HOME": f"{self.home}", "TMPDIR": f"{self.home}/tmp"}
        own["PATH"] = f"{self.home}/bin:/usr/bin"
        return spawn(*become, *step, *command, **own, **variables)

    def daemons(self):
        search = ["pgrep", "-fu", str(self.uid), "rdma-rendezvousd"]
        return subprocess.run(search, capture_output=True).stdout.split()

    def leftovers(self):
        return [*self.daemons(), *self.home.glob("tmp/*"), *self.home.glob(".*/key?*")]


@pytest.fixture(scope="module")
def users():
    return User(1), User(2)  # Slurm needs users that exist, and Debian has these


def test_exec_private_runs_many_tasks_a_node_and_leaves_nothing(users):
    step = users[0].srun("-N3 -n12", EXCHANGE)
    assert answers(step) == vectors("n1 " * 4 + "n2 " * 4 + "n3 " * 4)
    assert users[0].leftovers() == []


def test_private_launches_of_two_users_share_nodes_with_the_system_daemons(users):
    gate = spawn("flock", BOX / "gate", "sh", "-c", "echo closed; cat")
    gate.wait_for_output("closed")
    script = f"echo up >&2; flock -s {BOX}/gate true; {EXCHANGE}"
    owners = {"a": users[0], "b": users[0], "c": users[1]}
    steps = {tag: user.srun("-N3 -n3", script, TAG=tag) for tag, user in owners.items()}
    for step in steps.values():
        step.wait_for_output("up\n" * 3)
    assert [len(user.daemons()) for user in users] == [6, 3]
    assert answers(srun("-N3 -n3", EXCHANGE)) == vectors("n1 n2 n3")
    gate.close_input()
    for tag, step in steps.items():
        assert answers(step) == vectors("n1 n2 n3", tag)
    assert [user.leftovers() for user in users] == [[], []]


def test_a_private_launch_names_a_missing_rank_with_its_node(users):
    script = "[ $SLURM_PROCID = 1 ] || rdma-rendezvous barrier --json --timeout 2s || true"
    errors = answers(users[0].srun("-N3 -n3", script))
    assert ["rank 1 (n2)" in error["message"] for error in errors] == [True, True]


def test_a_private_launch_that_is_cancelled_leaves_nothing(users):
    step = users[0].srun("-N2 -n4 -J doomed", "echo up; exec sleep 600")
    step.wait_for_output("up\n" * 4)
    spawn("scancel", "--name=doomed").expect(0)
    assert step.status != 0
    wait_until(lambda: not users[0].leftovers(), "the keepers to clean up")


def test_a_private_launch_goes_on_while_its_ranks_catch_the_signal_of_scancel(users):
    trap = f"""trap 'trap "" TERM; {EXCHANGE}; exit $?' TERM"""
    step = users[0].srun(
        "-N2 -n2 -w n[1-2] -J saving", f"{trap}; echo up >&2; while :; do sleep 0.1; done"
    )
    step.wait_for_output("up\n" * 2)
    spawn("scancel", "--name=saving", "--signal=TERM").expect(0)
    assert answers(step) == vectors("n1 n2")
    assert users[0].leftovers() == []


@pytest.mark.parametrize("inner", ["", "rdma-rendezvous exec --private --"])
def test_a_job_that_a_private_rank_submits_inherits_nothing_that_misleads_it(users, inner):
    out, batch = (users[0].home / f"{name}{len(inner)}" for name in ("out", "batch"))
    batch.write_text(f"#!/bin/sh\nsrun -N2 -n2 {inner} rdma-rendezvous barrier\necho status $?\n")
    submit = f"[ $SLURM_PROCID = 1 ] || sbatch -N2 -w n[2-3] -D / -o {out} {batch}"
    users[0].srun("-N2 -n2 -w n[1-2]", submit).expect(0)
    wait_until(lambda: out.exists() and "status" in out.read_text(), "the batch job")
    assert out.read_text() == "status 0\n"


def random_list(rng):
    def numbers():
        ranges = []
        for _ in range(rng.randint(1, 3)):
            first = rng.choice([0, 7, 8, 97, 998, rng.randrange(100000)])
            ends = [first, first + rng.randrange(4)][: rng.randint(1, 2)]
            ranges.append("-".join(f"{end:0{rng.randint(1, 4)}}" for end in ends))
        return f"[{','.join(ranges)}]"

    def item():
        words = ["n", "gpu-", "b04-", "c427-032", "Rack0", "x_1.y", "007a"]
        groups = rng.choice([0, 1, 1, 1, 2, 3, 4])
        return "".join(rng.choice(words) + numbers() for _ in range(groups)) or rng.choice(words)

    return rng.choice([",", " ", ", "]).join(item() for _ in range(rng.randint(1, 4)))


def test_host_lists_expand_as_in_scontrol():
    rng = random.Random(5)
    for text in (random_list(rng) for _ in range(400)):
        theirs = subprocess.check_output(["scontrol", "show", "hostnames", text])
        assert subprocess.check_output([program("expand-hosts"), text]) == theirs, text


def test_the_health_check_drains_a_node_and_resumes_it(daemons):
    def states():
        rows = spawn("sinfo", "-hN", "-o", "%N %T %E").expect(0).out.splitlines()
        # A node that has just been resumed has a star, until Slurm next hears from it.
        return dict(row.replace("*", "").split(" ", 1) for row in rows)

    def by_hand(*options):
        return on_node("n2", "env", "SLURMD_NODENAME=n2", script, *options)

    script = SOURCE / "packaging/slurm-health-check"
    idle = dict.fromkeys(NODES, "idle none")
    wait_until(lambda: states() == idle, "idle nodes")
    assert "not a check" in by_hand("--require=typo").expect(2).err
    assert states() == idle
    # These nodes have no RDMA device, and slurmd's health check knows neither of the variables.
    wrapper = BOX / "health-check"
    wrapper.write_text(
        f"#!/bin/sh\nexport PATH={CLI.parent} SLURM_CONF={BOX}/slurm.conf\n"
        f"exec {script} --require key --ignore rdma,memlock\n"
    )
    wrapper.chmod(0o755)
    config = BOX / "slurm.conf"
    before = config.read_text()
    config.write_text(f"{before}HealthCheckProgram={wrapper}\nHealthCheckInterval=1\n")
    spawn("scontrol", "reconfigure").expect(0)

    daemons["n2"].signal(signal.SIGTERM)
    daemons["n2"].expect(0)
    cause = "drained rdma-rendezvous: daemon: cannot reach the local daemon"
    wait_until(lambda: states()["n2"].startswith(cause), "n2 to be drained")
    assert answers(srun("-N2 -n2", EXCHANGE)) == vectors("n1 n3")
    daemons["n2"] = start_daemon("n2")
    wait_until(lambda: states() == idle, "n2 to be resumed")
    config.write_text(before)
    spawn("scontrol", "reconfigure").expect(0)
    assert answers(srun("-N3 -n3", EXCHANGE)) == vectors("n1 n2 n3")

    spawn("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=new fan").expect(0)
    by_hand("--ignore=rdma,memlock").expect(0)
    by_hand("--require=host").expect(1)
    assert states()["n2"].endswith(" new fan")
    spawn("scontrol", "update", "NodeName=n2", "State=RESUME").expect(0)
