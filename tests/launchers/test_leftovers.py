"""Workers that are left over from an earlier torchrun with the same name, on real daemons.

A script of that name stands in for the agent. test_torchrun.py has the real one.
"""

import time

import pytest
from harness import SLACK, results
from harness.wire import HELLO, RESULT, call_exchange, join_mesh, number, read_outcome, sized

AGENT = """#!/bin/sh
echo ready >&2
read -r go
env TORCHELASTIC_RUN_ID=none MASTER_ADDR=a MASTER_PORT=29500 WORLD_SIZE=2 GROUP_WORLD_SIZE=2 \\
  LOCAL_WORLD_SIZE=1 RANK="$1" sh -c "$2; exit \\$?"
exit $?
"""
JOB = "torch-29500"
EXCHANGE = "rdma-rendezvous exchange --json --data"
# Ages are rounded, so a little difference between them counts as none.
LATER = 0.2


def agent(host, rank, script, name="torchrun", env=None, wrapper=()):
    program = host.folder / name
    if not program.exists():
        program.write_text(AGENT)
    process = host.spawn(*wrapper, "sh", program, rank, script, env=env)
    process.wait_for_output("ready")
    return process


def release(process):
    process.write(b"\n")
    return process


def waiting_worker(root, host, rank, job=JOB, env=None):
    worker = release(agent(host, rank, f"{EXCHANGE} 1", env=env))
    root.wait_for_job(job, missing=[1 - rank])
    time.sleep(LATER)
    return worker


def launch(hosts, **options):
    """Agents whose workers have yet to start."""
    return [agent(host, rank, f"{EXCHANGE} 2", **options) for rank, host in enumerate(hosts)]


@pytest.mark.parametrize("left", [0, 1])
@pytest.mark.parametrize("first", [0, 1])
def test_a_worker_that_still_waits_gives_way_to_the_next_launch(cluster, left, first):
    hosts = cluster.daemons("a", "b")
    old = waiting_worker(hosts[0], hosts[left], left)
    new = launch(hosts)
    release(new[first])
    old.failure(5, "mismatch", f"rank {left} is left over", f"torchrun of rank {first}")
    release(new[1 - first])
    assert results(new) == [[2, 2]] * 2


def test_also_under_a_name_of_the_users_and_after_the_root_has_restarted(cluster):
    hosts = a, b = cluster.daemons("a", "b")
    named = {"RDMA_RENDEZVOUS_JOB": "train"}
    old = waiting_worker(a, b, 1, "train", named)
    a.daemon.stop()
    time.sleep(SLACK)  # its claim's second way to the root makes it seem younger
    new = launch(hosts, env=named)
    release(new[0])
    a.daemon.restart()
    old.failure(5, "mismatch", "left over")
    assert results([new[0], release(new[1])]) == [[2, 2]] * 2


def test_an_old_worker_that_calls_only_now_is_refused(cluster):
    hosts = a, b = cluster.daemons("a", "b")
    old = release(agent(b, 1, f"echo started >&2; read -r go; {EXCHANGE} 1"))
    old.wait_for_output("started")
    time.sleep(LATER + SLACK)  # its claim's way to the root makes it seem younger
    new = launch(hosts)
    release(new[0])
    a.wait_for_job(JOB, missing=[1])
    release(old).failure(5, "mismatch", "left over")
    assert results([new[0], release(new[1])]) == [[2, 2]] * 2


def test_a_worker_may_start_long_after_the_others_of_its_launch(cluster):
    a, b = cluster.daemons("a", "b")
    first = agent(a, 0, f"{EXCHANGE} 1")
    second = agent(b, 1, f"{EXCHANGE} 2")
    release(first)
    a.wait_for_job(JOB, missing=[1])
    time.sleep(LATER)
    assert results([first, release(second)]) == [[1, 2]] * 2


def test_variables_that_were_set_around_the_agent_do_not_age_its_worker(cluster):
    a, b = cluster.daemons("a", "b")
    around = {"RANK": 0, "WORLD_SIZE": 2, "MASTER_ADDR": "a", "MASTER_PORT": 29500}
    first = agent(a, 0, f"{EXCHANGE} 1", env=around)
    time.sleep(2 * LATER)
    second = agent(b, 1, f"{EXCHANGE} 2")
    assert results([release(first), release(second)]) == [[1, 2]] * 2


def test_a_host_that_has_been_up_for_years_has_new_workers_too(cluster):
    a, b = cluster.daemons("a", "b")
    uptime = ["unshare", "--time", "--fork", f"--boottime={3 * 365 * 24 * 3600}"]
    new = [agent(a, 0, f"{EXCHANGE} 1", wrapper=uptime), agent(b, 1, f"{EXCHANGE} 2")]
    assert results([release(each) for each in new]) == [[1, 2]] * 2


@pytest.mark.parametrize(
    "options", [{"name": "container"}, {"env": {"TORCH_ELASTIC_WORKER_IDENTICAL": 1}}], ids=str
)
def test_a_parent_that_need_not_have_waited_for_the_others_shows_nothing(cluster, options):
    a, b = cluster.daemons("a", "b")
    early = waiting_worker(a, a, 0)
    assert results([early, release(agent(b, 1, f"{EXCHANGE} 2", **options))]) == [[1, 2]] * 2


def claim(host, rank, agent_ms, worker_ms, clock_ms):
    age = sized(number(agent_ms) + number(worker_ms) + number(clock_ms))
    no_evidence = no_command = sized(b"")
    join = join_mesh(b"j", rank, 2, rank + 1, no_evidence + no_command + number(1) + age)
    client = host.connect_to_daemon()
    client.sendall(HELLO + join + call_exchange(b"1"))
    return client


@pytest.mark.parametrize(
    "ahead_ms, delay_ms", [(3_600_000, 0), (-3_600_000, 0), (0, 8000)], ids=str
)
def test_a_wrong_clock_or_a_slow_claim_makes_no_worker_a_leftover(cluster, ahead_ms, delay_ms):
    (a,) = cluster.daemons("a")
    now = int(time.time() * 1000)
    # Both agents started 15 s ago, and both workers 10 s ago.
    late = (15_000 - delay_ms, 10_000 - delay_ms, now + ahead_ms - delay_ms)
    ranks = [claim(a, 0, 15_000, 10_000, now), claim(a, 1, *late)]
    assert [read_outcome(rank)[0] for rank in ranks] == [RESULT] * 2


def test_a_quick_claim_with_a_right_clock_does_make_an_older_worker_a_leftover(cluster):
    (a,) = cluster.daemons("a")
    now = int(time.time() * 1000)
    ranks = [claim(a, 0, 3_605_000, 3_600_000, now), claim(a, 1, 7000, 2000, now)]
    assert b"rank 0 is left over" in read_outcome(ranks[0])
