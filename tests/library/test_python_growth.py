"""Growing and evicting in Python, with and without asyncio, and the stores of such jobs."""

import asyncio
import importlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BUILD, PATIENCE, PORT, SOURCE, results, wait_until

MODULE = {
    "PYTHONPATH": str(SOURCE / "client/python"),
    "RDMA_RENDEZVOUS_LIBRARY": str(BUILD / "lib/librdma-rendezvous.so.1"),
}
os.environ.update(MODULE)
sys.path.insert(0, MODULE["PYTHONPATH"])
rdzv = importlib.import_module("rdma_rendezvous")
aio = importlib.import_module("rdma_rendezvous.aio")


def on_all(jobs, work):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(work, jobs))


def join(hosts, root, module=rdzv):
    return [
        module.join("job", rank=rank, size=len(hosts), root=root, socket=host.socket)
        for rank, host in enumerate(hosts)
    ]


def test_a_rank_is_evicted_and_comes_back_to_a_store_that_it_could_not_disturb(cluster):
    a, b = cluster.daemons("a", "b")
    first, hung = jobs = join([a, b], "a")
    _, old = on_all(jobs, rdzv.Job.store)
    old.set("leader", "old", owned=True)
    assert on_all(jobs, lambda job: job.grow() is job) == [True, True]

    first.timeout = 0.5
    alone = first.shrink(evict=True)
    alone.timeout = PATIENCE
    assert (first.wait_for_loss(), first.losses) == ([1], {1: "evicted"})
    store = alone.store()
    store.set("leader", "new", owned=True)
    old.set("leader", "stale", owned=True)
    old.set("plain", "stale")
    assert store.items() == {"leader": "new"}
    with pytest.raises(rdzv.Evicted, match="evicted"):
        hung.barrier()

    def come_back():
        return rdzv.join("job", root="a", socket=b.socket, grow=True)

    jobs = on_all([lambda: alone.grow(at_least=1), come_back], lambda call: call())
    assert [(job.rank, job.size) for job in jobs] == [(0, 2), (1, 2)]
    assert [job.previous_ranks for job in jobs] == [[0, None]] * 2
    stores = on_all(jobs, rdzv.Job.store)
    stores[1].set("from", "the newcomer")
    assert stores[0].items() == {"from": "the newcomer"}


def test_bounds_that_make_no_sense_leave_the_job_as_it_was(cluster):
    (job,) = join(cluster.daemons("a"), "a")
    job.barrier()
    with pytest.raises(ValueError, match="at_least"):
        job.grow(at_least=-1)
    with pytest.raises(rdzv.Error, match="at most 1") as refused:
        job.grow(at_least=2, at_most=1)
    assert refused.value.code == "invalid_argument"
    assert job.grow() is job


def test_grows_with_different_labels_never_meet(cluster):
    jobs = join(cluster.daemons("a", "b"), "a")
    on_all(jobs, rdzv.Job.barrier)
    assert on_all(jobs, lambda job: job.grow(step="same") is job) == [True, True]

    def differ(job):
        with pytest.raises(rdzv.Error) as refused:
            job.grow(step=f"of {job.rank}")
        return refused.value.code

    assert on_all(jobs, differ) == ["mismatch"] * 2


def test_ctrl_c_ends_a_newcomers_wait(cluster):
    (a,) = cluster.daemons("a")
    script = "import rdma_rendezvous; rdma_rendezvous.join('job', grow=True, timeout=600)"
    waiting = a.spawn("env", "--default-signal=INT", sys.executable, "-c", script, env=MODULE)
    a.wait_for_job("job", size=0, state="waiting")
    waiting.signal(signal.SIGINT)
    assert "KeyboardInterrupt" in waiting.wait().err


def test_under_asyncio_all_of_it_shares_one_thread(cluster):
    (a,) = cluster.daemons("a")

    def newcomer():
        return aio.join("job", root="a", socket=a.socket, grow=True)

    def waiting():
        return [each for job in a.status()["jobs"] for each in job["newcomers"]]

    async def enter_and_exchange():
        async with newcomer() as job:
            return job.rank, await job.exchange("new")

    async def main():
        first, hung = jobs = join([a, a], "a", aio)
        await asyncio.gather(*(job.barrier() for job in jobs))
        assert await asyncio.gather(*(job.grow() for job in jobs)) == jobs
        first.timeout = 0.5
        alone = await first.shrink(evict=True)
        alone.timeout = PATIENCE
        with pytest.raises(rdzv.Evicted):
            await hung.barrier()

        quitter = asyncio.ensure_future(newcomer())
        await asyncio.sleep(0)
        wait_until(waiting, "the newcomer")
        quitter.cancel()
        await asyncio.wait([quitter])
        wait_until(lambda: not waiting(), "the newcomer to have gone")
        assert await alone.grow() is alone

        entering = asyncio.ensure_future(enter_and_exchange())
        larger = await alone.grow(at_least=1)
        assert await larger.exchange("old") == ["old", "new"]
        assert await entering == (1, ["old", "new"])
        with pytest.raises(AttributeError, match="await join"):
            newcomer().rank

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_the_stand_in_for_a_root_with_no_rank_serves_the_store_and_the_subgroups(cluster):
    root, a, b = cluster.daemons("root", "a", "b", peer_timeout="1s")
    jobs = join([a, b], "root")
    on_all(jobs, rdzv.Job.barrier)
    assert [job.root for job in jobs] == [f"root:{PORT}"] * 2
    root.unplug()
    on_all(jobs, rdzv.Job.barrier)
    parts = on_all(jobs, lambda job: job.split(0))
    for group in jobs, parts:
        stores = on_all(group, rdzv.Job.store)
        assert [job.root for job in group] == [f"a:{PORT}"] * 2
        stores[1].set("key", group[1].name)
        assert stores[0].items() == {"key": group[1].name}
        assert group[0].name in [store["name"] for store in a.status()["stores"] if store["keys"]]


def test_in_a_private_launch_a_successors_store_outlives_the_first_root(cluster):
    script = """
import json, os, sys, rdma_rendezvous
job = rdma_rendezvous.join(grow=sys.argv[1] == "--newcomer")
if job.previous_rounds is None:
    old = job.store()
    if job.rank == 0:
        os._exit(9)
    job.wait_for_loss()
    job = job.shrink()
    job.store().set("early", 1)
    job = job.grow(at_least=1)
store = job.store()
store.set(job.hosts[job.rank], job.rank)
job.barrier()
print(json.dumps(store.items()))
"""

    def task(host, *options):
        words = "exec", "--private", "--job", "job", "--hosts", "a,b", *options, "--"
        env = MODULE | {"HOME": cluster.folder, "TMPDIR": host.folder}
        return host.cli(*words, sys.executable, "-c", script, options[0], env=env)

    a, b, c = map(cluster.host, "abc")
    first, second = task(a, "--rank=0", "--size=2"), task(b, "--rank=1", "--size=2")
    first.expect(9)
    assert results([second, task(c, "--newcomer")]) == [{"b": 0, "c": 1}] * 2
