"""A job's members in Python: losses, successors and subgroups."""

import json
import sys

from harness import BUILD, PORT, SOURCE, results

PROLOGUE = """
import json, os, select, sys, threading
import rdma_rendezvous
rank, size, replace = json.loads(sys.argv[1])
job = rdma_rendezvous.join(job="job", rank=rank, size=size, root="a", replace=replace)
"""


def start(host, rank, size, script, replace=False):
    env = {
        "PYTHONPATH": SOURCE / "client/python",
        "RDMA_RENDEZVOUS_LIBRARY": BUILD / "lib/librdma-rendezvous.so.1",
    }
    place = json.dumps([rank, size, replace])
    return host.spawn(sys.executable, "-c", PROLOGUE + script, place, env=env)


def test_survivors_learn_of_a_death_and_shrink(cluster):
    a, b = cluster.daemons("a", "b")
    script = """
assert job.hosts is None and job.root is None
job.barrier()
assert job.wait_for_loss(0) == []
descriptor = job.loss_fileno()
job.barrier()
if rank == 1:
    os._exit(9)
assert select.select([descriptor], [], [], 30)[0]
lost, losses = job.wait_for_loss(), job.losses
job = job.shrink()
assert (lost, losses) == ([1], {1: "died"})
print(json.dumps([job.previous_ranks, job.previous_rounds, job.hosts, job.exchange(rank)]))
"""
    ranks = [start(host, r, 3, script) for r, host in enumerate([a, a, b])]
    ranks.pop(1).expect(9)
    assert results(ranks) == [[[0, 2], 2, ["a", "b"], [0, 2]]] * 2


def test_a_newcomer_replaces_a_rank_while_a_thread_watches(cluster):
    a, b = cluster.daemons("a", "b")
    script = """
if not replace:
    job.barrier()
    watcher = threading.Thread(target=job.wait_for_loss)
    watcher.start()
    job.barrier()
    if rank == 1:
        os._exit(9)
    watcher.join()
    job = job.replace()
print(json.dumps([job.exchange(replace), job.previous_ranks, job.hosts]))
"""
    ranks = [start(a, r, 3, script) for r in range(3)]
    ranks[1].expect(9)
    ranks[1] = start(b, 1, 3, script, replace=True)
    assert results(ranks) == [[[False, True, False], [0, None, 2], ["a", "b", "a"]]] * 3


def test_ranks_split_by_host(cluster):
    a, b = cluster.daemons("a", "b")
    script = """
job.barrier()
row = job.split(None if rank == 3 else job.hosts.index(job.hosts[rank]), key=-rank)
print(json.dumps([job.local_rank, job.local_size, row and [row.root, row.exchange(rank)]]))
job.barrier()
"""
    root = f"a:{PORT}"
    assert results([start(host, r, 4, script) for r, host in enumerate([a, b, a, b])]) == [
        [0, 2, [root, [2, 0]]],
        [0, 2, [root, [1]]],
        [1, 2, [root, [2, 0]]],
        [1, 2, None],
    ]


def test_the_row_and_the_column_of_two_splits_have_names_of_their_own(cluster):
    (a,) = cluster.daemons("a")
    script = """
row, column = job.split(rank // 2), job.split(rank % 2)
row.barrier()
column.barrier()
job.barrier()
if rank == 0:
    try:
        row.barrier()
    except rdma_rendezvous.Cancelled:
        pass
print(json.dumps([row.name, column.name, column.exchange(rank)]))
job.barrier()
"""
    ranks = [start(a, r, 4, script) for r in range(4)]
    a.wait_for_job("job/0", state="waiting", rounds=1)
    a.cli("cancel", "job/0").expect(0)
    assert results(ranks) == [
        ["job/0", "job/0.2", [0, 2]],
        ["job/0", "job/1.2", [1, 3]],
        ["job/1", "job/0.2", [0, 2]],
        ["job/1", "job/1.2", [1, 3]],
    ]


def test_an_error_that_was_caught_leaves_nothing_of_the_callers_to_the_collector(cluster):
    (a,) = cluster.daemons("a")
    script = """
import gc, weakref
gc.disable()
def fail():
    kept = threading.Event()
    try:
        job.exchange_each({7: "to no rank"})
    except rdma_rendezvous.Error:
        return weakref.ref(kept)
print(json.dumps(fail()() is None))
"""
    assert start(a, 0, 1, script).json() is True
