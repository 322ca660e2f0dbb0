"""`rdma-rendezvous run`: ranks on a private daemon."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import PORT, needs_other_users, wait_until

EXCHANGE = "rdma-rendezvous exchange --data $RDMA_RENDEZVOUS_RANK"
SLEEP = "echo ready; exec sleep 600"


def processes_with(variable):
    def has(process):
        try:
            return variable in (process / "environ").read_bytes().split(b"\0")
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if has(process)]


@pytest.fixture
def run(cluster):
    """Starts `run` on a host with no daemon. Afterwards no file or process may be left."""
    host = cluster.host("a")
    scratch = cluster.folder / "tmp"
    scratch.mkdir()
    scratch.chmod(0o1777)

    def start(size, *command, flags=(), **options):
        env = {"TMPDIR": scratch, "XDG_RUNTIME_DIR": scratch, **options.pop("env", {})}
        return host.cli("run", "-n", size, *flags, "--", *command, env=env, **options)

    start.host = host
    yield start
    mark = f"TMPDIR={scratch}".encode()
    wait_until(lambda: not processes_with(mark), "the end of all that run started")
    wait_until(lambda: not os.listdir(scratch), "the removal of run's files")


def wait_for_ranks(process, count):
    wait_until(lambda: process.out.count("ready") == count, f"the ranks of {process}")


def vectors(process):
    return [json.loads(line) for line in process.expect(0).out.splitlines()]


def test_every_rank_gets_the_vector_and_nothing_else_is_printed(run):
    process = run(4, "sh", "-c", EXCHANGE)
    assert vectors(process) == [[0, 1, 2, 3]] * 4
    assert process.err == ""


def test_it_needs_no_root(run):
    needs_other_users()
    assert vectors(run(2, "sh", "-c", EXCHANGE, uid=1234)) == [[0, 1]] * 2


def test_runs_do_not_meet_each_other_or_the_job_around_them(run):
    outer = {"RDMA_RENDEZVOUS_ROOT": "elsewhere", "RDMA_RENDEZVOUS_SIZE": 9, "SLURM_PROCID": 7}
    both = [run(3, "sh", "-c", EXCHANGE, env=outer) for _ in range(2)]
    assert [vectors(process) for process in both] == [[[0, 1, 2]] * 3] * 2


def test_the_commands_arguments_pass_untouched(run):
    assert run(1, "printf", "%s|", "-n", "a b", "", "--help").expect(0).out == "-n|a b||--help|"


def test_its_timeout_goes_to_the_ranks_and_wins_over_the_variable(run):
    env = {"RDMA_RENDEZVOUS_TIMEOUT": "1h"}
    script = "[ $RDMA_RENDEZVOUS_RANK = 1 ] || rdma-rendezvous barrier"
    late = run.host.cli("run", "-n", 2, "--timeout", "0.2s", "--", "sh", "-c", script, env=env)
    assert "after 200ms" in late.expect(3).err
    assert run(1, "printenv", "RDMA_RENDEZVOUS_TIMEOUT", env=env).expect(0).out == "1h\n"


def test_options_after_the_command_are_the_commands_own(run):
    process = run.host.cli("run", "-n", 1, "printf", "%s|", "--timeout", "5s", "--", "-n")
    assert process.expect(0).out == "--timeout|5s|--|-n|"


def test_no_port_opens(run):
    process = run(1, "sh", "-c", f"rdma-rendezvous barrier; {SLEEP}")
    wait_for_ranks(process, 1)
    assert not run.host.is_listening(PORT)
    process.signal(signal.SIGTERM)
    process.wait()


@pytest.mark.parametrize("ending, status", [("exit 42", 42), ("kill -KILL $$", 128 + 9)])
def test_a_failing_rank_stops_the_others_and_gives_its_status(run, ending, status):
    script = f"rdma-rendezvous barrier; [ $RDMA_RENDEZVOUS_RANK = 1 ] && {ending}; sleep 600 & wait"
    assert "rank 1" in run(3, "sh", "-c", script).expect(status).err


def test_with_keep_going_the_others_finish_and_the_failure_still_counts(run):
    script = "[ $RDMA_RENDEZVOUS_RANK = 1 ] && kill -9 $$; sleep 0.6; echo finished"
    ran = run(3, "sh", "-c", script, flags=["--keep-going"]).expect(137)
    assert ran.out == "finished\n" * 2 and "rank 1 was killed" in ran.err


def test_a_rank_that_ignores_the_stop_is_killed(run):
    script = "trap '' TERM; rdma-rendezvous barrier; [ $RDMA_RENDEZVOUS_RANK = 1 ] && exit 7; "
    run(2, "sh", "-c", script + SLEEP).expect(7)


def test_a_rank_that_succeeds_early_stops_nobody(run):
    script = "[ $RDMA_RENDEZVOUS_RANK = 0 ] || { sleep 0.3; echo finished; }"
    assert run(2, "sh", "-c", script).expect(0).out == "finished\n"


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1", "ALRM"])
def test_signals_reach_every_rank(run, name):
    script = f"trap 'echo caught; exit 0' {name}; echo ready; while :; do sleep 0.1; done"
    process = run(3, "sh", "-c", script)
    wait_for_ranks(process, 3)
    process.signal(signal.Signals[f"SIG{name}"])
    assert process.wait().out.count("caught") == 3


def test_even_sigkill_leaves_nothing_behind(run):
    process = run(2, "sh", "-c", SLEEP)
    wait_for_ranks(process, 2)
    process.kill()


def test_a_command_that_does_not_exist_is_named(run):
    process = run(3, "no-such-program")
    assert process.status != 0
    assert "no-such-program" in process.err
