"""The commands and programs of a script that gives them no step."""

import json
import os
import pty
import subprocess
from typing import Any

import pytest
from harness import Cluster, Process, wait_until
from harness.host import Host

Variables = dict[str, object]
BY_HAND: Variables = {"RDMA_RENDEZVOUS_JOB": "j", "RDMA_RENDEZVOUS_SIZE": 2}
BY_HAND["RDMA_RENDEZVOUS_ROOT"] = "a"
SLURM: Variables = {"SLURM_JOB_ID": 1, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2}
SLURM["SLURM_STEP_NODELIST"] = "a,b"
# Each runs the lines that it is given, one by one.
DRIVERS = {
    "sh": ["sh", "-c", 'while read -r line; do out=$(eval "$line"; true); echo "$out"; done'],
    "python": ["/usr/bin/python3", "-c", "import os, sys\nfor line in sys.stdin: os.system(line)"],
}


class Script:
    """One rank, whose commands each print a line of JSON."""

    def __init__(self, host: Host, rank: int, launch: Variables, driver: str = "sh") -> None:
        self.rank = rank
        own = {"SLURM_PROCID" if launch is SLURM else "RDMA_RENDEZVOUS_RANK": rank}
        self.process = host.spawn(*DRIVERS[driver], env=launch | own)
        self.commands = 0

    def run(self, line: str) -> None:
        self.commands += 1
        self.process.write(f"{line}\n".encode())

    def exchange(self, word: str, options: str = "", wrapper: str = "") -> "Script":
        data = f"'\"{word}{self.rank}\"'"
        self.run(f"{wrapper} rdma-rendezvous exchange --json --data {data} {options}")
        return self

    def answer(self) -> Any:
        wait_until(lambda: self.process.out.count("\n") == self.commands, f"{self.process}")
        return json.loads(self.process.out.splitlines()[-1] or "null")


def scripts(cluster: Cluster, launch: Variables, driver: str = "sh") -> list[Script]:
    return [Script(host, r, launch, driver) for r, host in enumerate(cluster.daemons("a", "b"))]


def meet(word: str, *ranks: Script) -> None:
    assert [rank.answer() for rank in ranks] == [[f"{word}0", f"{word}1"]] * 2


@pytest.mark.parametrize(
    "launch, driver", [(SLURM, "sh"), (SLURM, "python"), (BY_HAND, "sh")], ids=["sh", "py", "hand"]
)
def test_a_late_rank_is_told_that_the_other_has_gone_on(
    cluster: Cluster, launch: Variables, driver: str
) -> None:
    early, late = scripts(cluster, launch, driver)
    assert early.exchange("qp", "--timeout 50ms").answer()["error"] == "timeout"
    early.exchange("mr")
    refusal = late.exchange("qp").answer()
    assert refusal["error"] == "mismatch"
    assert "command 1 of rank 1, but rank 0 has gone on to command 2" in refusal["message"]
    meet("mr", early, late.exchange("mr"))
    meet("go", early.exchange("go"), late.exchange("go"))


@pytest.mark.parametrize(
    "options, wrapper", [("", "timeout 0.3"), ("--data-file missing", "")], ids=["killed", "usage"]
)
def test_a_command_counts_however_it_fails(cluster: Cluster, options: str, wrapper: str) -> None:
    early, late = scripts(cluster, BY_HAND)
    early.exchange("qp", options, wrapper).answer()
    late.exchange("qp")
    cluster.hosts[0].wait_for_job("j", missing=[0])
    early.exchange("mr")
    assert late.answer()["error"] == "mismatch"
    meet("mr", early, late.exchange("mr"))


def test_a_command_that_finds_no_daemon_counts(cluster: Cluster) -> None:
    first, second = scripts(cluster, SLURM)
    daemon = cluster.hosts[1].daemon
    daemon.kill()
    assert second.exchange("qp").answer()["error"] == "no_daemon"
    daemon.restart()
    second.exchange("mr")
    assert first.exchange("qp").answer()["error"] == "mismatch"
    meet("mr", first.exchange("mr"), second)


@pytest.mark.parametrize("launch", [SLURM, BY_HAND], ids=["launched", "by hand"])
def test_a_retry_meets_a_late_rank(cluster: Cluster, launch: Variables) -> None:
    early, late = scripts(cluster, launch)
    for _ in range(3):
        assert early.exchange("qp", "--timeout 50ms").answer()["error"] == "timeout"
    meet("qp", early.exchange("qp"), late.exchange("qp"))


def test_a_retry_never_meets_the_next_command_of_a_rank_that_succeeded(cluster: Cluster) -> None:
    lucky, unlucky = scripts(cluster, SLURM)
    lucky.exchange("qp")
    unlucky.exchange("qp", ">/dev/full").answer()
    assert lucky.answer() == ["qp0", "qp1"]
    for host in cluster.hosts:
        host.daemon.kill()
        host.daemon.restart()
    lucky.exchange("mr")
    assert "has gone on to command 2" in unlucky.exchange("qp").answer()["message"]
    meet("mr", lucky, unlucky.exchange("mr"))


def test_exchanges_that_are_retried_through_crashes_are_never_off_by_one(cluster: Cluster) -> None:
    hosts = cluster.daemons("a", "b")
    loop = """for i in $(seq 40); do
                for try in 1 2 3 4 5 6; do
                  rdma-rendezvous exchange --timeout 300ms --data $i && break; sleep 0.05
                done
              done; true"""
    ranks = [hosts[r].spawn("sh", "-c", loop, env=SLURM | {"SLURM_PROCID": r}) for r in (0, 1)]

    def lines(rank: Process) -> list[list[int]]:
        return [json.loads(line) for line in rank.out.split("\n")[:-1]]

    for crash in range(4):
        wait_until(lambda: len(lines(ranks[0])) > 6 * crash, "more exchanges")
        hosts[crash % 2].daemon.kill()
        hosts[crash % 2].daemon.restart()
    for rank in ranks:
        assert all(one == other for one, other in lines(rank.expect(0)))


def test_ranks_may_run_different_numbers_of_commands(cluster: Cluster) -> None:
    """As when one script starts the other rank anew for each exchange, with ssh."""
    a, b = cluster.daemons("a", "b")
    script = Script(a, 0, BY_HAND)
    meet("qp", script.exchange("qp"), Script(b, 1, BY_HAND).exchange("qp"))
    assert script.exchange("mr", "--timeout 50ms").answer()["error"] == "timeout"
    meet("mr", script.exchange("mr"), Script(b, 1, BY_HAND).exchange("mr"))


def test_a_count_ends_with_its_script(cluster: Cluster) -> None:
    failed, late = scripts(cluster, BY_HAND)
    failed.exchange("old", "--timeout 50ms").answer()
    meet("qp", Script(cluster.hosts[0], 0, BY_HAND).exchange("qp"), late.exchange("qp"))


def test_a_program_that_joins_again_meets_any_command(cluster: Cluster) -> None:
    script, other = scripts(cluster, SLURM)
    script.exchange("old", "--timeout 50ms").answer()
    assert program(other, "same", "50ms").answer() == 3
    program(other, "same")
    assert script.exchange("qp").answer()[0] == "qp0"


def program(script: Script, word: str, timeout: str = "60s") -> Script:
    """It answers with its status, which is 3 for a timeout and 5 for a mismatch."""
    script.run(f"RDMA_RENDEZVOUS_TIMEOUT={timeout} example-exchange {word} >&2; echo $?")
    return script


@pytest.mark.parametrize("late_is_first", [False, True])
def test_a_late_program_never_meets_the_next_one(cluster: Cluster, late_is_first: bool) -> None:
    early, late = scripts(cluster, SLURM)
    assert program(early, "first", "50ms").answer() == 3
    order = [(late, "first"), (early, "second")]
    program(*order[not late_is_first])
    cluster.hosts[0].wait_for_job("slurm-1.0", state="waiting")
    program(*order[late_is_first])
    assert late.answer() == 5
    assert "rank 0 waited in this same program, gave up" in late.process.err
    assert (program(late, "second").answer(), early.answer()) == (0, 0)


def test_a_rank_that_is_two_programs_late_catches_up(cluster: Cluster) -> None:
    early, late = scripts(cluster, SLURM)
    assert program(early, "first", "50ms").answer() == 3
    assert early.exchange("qp", "--timeout 50ms").answer()["error"] == "timeout"
    program(early, "third")
    assert program(late, "first").answer() == 5
    assert late.exchange("qp").answer()["error"] == "mismatch"
    assert (program(late, "third").answer(), early.answer()) == (0, 0)


def test_ranks_may_run_different_programs_and_come_back_to_one(cluster: Cluster) -> None:
    server, client = scripts(cluster, SLURM)
    assert program(server, "server", "50ms").answer() == 3
    program(server, "server")
    assert (program(client, "client").answer(), server.answer()) == (0, 0)
    for word in "first", "second":
        assert program(server, word, "50ms").answer() == 3
    program(server, "first")
    cluster.hosts[0].wait_for_job("slurm-1.0", state="waiting")
    assert (program(client, "first").answer(), server.answer()) == (0, 0)


def test_commands_that_a_person_types_are_not_counted(cluster: Cluster) -> None:
    (a,) = cluster.daemons("a")
    keyboard, terminal = pty.openpty()
    env = {"PATH": f"{a.programs}:/usr/bin", "RDMA_RENDEZVOUS_SOCKET": str(a.socket)}
    command = "rdma-rendezvous exchange --job j --size 2 --rank 0 --data"
    other = Script(a, 1, BY_HAND)
    os.write(keyboard, f"{command} 1 --timeout 50ms; {command} '\"qp0\"'; exit\n".encode())
    with subprocess.Popen(
        ["setsid", "--ctty", "--wait", "bash", "--norc"],
        stdin=terminal, stdout=terminal, stderr=terminal, env=env,
    ):
        shown = b""
        while b"timed out" not in shown:
            shown += os.read(keyboard, 4096)
        assert other.exchange("qp").answer() == ["qp0", "qp1"]
    os.close(keyboard)
    os.close(terminal)
