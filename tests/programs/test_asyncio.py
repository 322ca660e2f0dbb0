"""The Python module under asyncio. All ranks share one loop, so a call that blocked would hang."""

import asyncio
import importlib
import os
import sys
import threading
from datetime import timedelta

import pytest
from harness import BUILD, PATIENCE, SOURCE, wait_until
from harness.wire import network_file

os.environ["RDMA_RENDEZVOUS_LIBRARY"] = str(BUILD / "lib/librdma-rendezvous.so.1")
sys.path.insert(0, str(SOURCE / "client/python"))
rdzv = importlib.import_module("rdma_rendezvous")
aio = importlib.import_module("rdma_rendezvous.aio")
BRIEF = timedelta(milliseconds=20)


@pytest.fixture
def socket(cluster):
    return cluster.daemons("a", security="closed")[0].socket


def run(main):
    result = asyncio.run(asyncio.wait_for(main, PATIENCE))
    assert threading.active_count() == 1
    return result


def join(socket, size):
    return [aio.join("j", rank=rank, size=size, socket=socket) for rank in range(size)]


def on_all(jobs, work):
    return asyncio.gather(*map(work, jobs))


async def started(call):
    task = asyncio.ensure_future(call)
    await asyncio.sleep(0)  # one turn of the loop
    assert not task.done()
    return task


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_each_call_of_a_job_is_awaited(socket):
    async def work(job):
        async with job:
            await job.barrier(step="first")
            pair = await job.split(None if job.rank == 1 else 0, -job.rank)
            store = await job.store()
            await store.set(f"of {job.rank}", job.rank)
            return [
                await job.exchange(bytes([job.rank])),
                await job.exchange_each({0: job.rank}),
                pair and await pair.exchange(job.rank),
                await store.get("of 2"),
            ]

    async def main():
        return await on_all(join(socket, 3), work)

    everyone = [b"\0", b"\1", b"\2"]
    assert run(main()) == [
        [everyone, {0: 0, 1: 1, 2: 2}, [2, 0], 2],
        [everyone, {}, None, 2],
        [everyone, {}, [2, 0], 2],
    ]


def test_a_first_call_that_is_cancelled_can_be_made_again(socket):
    async def main():
        first, second = join(socket, 2)
        await cancel(await started(first.exchange("stale")))
        return await asyncio.gather(first.exchange("fresh"), second.exchange("other"))

    assert run(main()) == [["fresh", "other"]] * 2


def test_a_later_call_that_is_cancelled_fails_the_other_ranks(socket):
    async def main():
        jobs = join(socket, 3)
        await on_all(jobs, aio.Job.barrier)
        doomed, waiting = await started(jobs[0].barrier()), await started(jobs[1].barrier())
        await cancel(doomed)
        with pytest.raises(rdzv.PeerFailed) as failure:
            await waiting
        return failure.value.ranks

    assert run(main()) == (0,)


@pytest.mark.parametrize("kind", ["first", "later", "pairwise"])
def test_a_retry_of_a_call_that_completed_unseen_never_meets_the_next(cluster, kind):
    a, b = cluster.daemons("a", "b")
    where = {"job": "j", "size": 2, "root": "a"}
    if kind == "pairwise":
        where = {"network": network_file([a, b])}

    async def main():
        slow, other = (aio.join(rank=r, socket=h.socket, **where) for r, h in enumerate([a, b]))
        if kind == "later":
            await asyncio.gather(slow.exchange(0), other.exchange(1))
        unseen = await started(slow.exchange("qp0"))
        # The loop stands still, so the task cannot take its result.
        assert other.blocking.exchange("qp1") == ["qp0", "qp1"]
        calls = 2 if kind == "later" else 1
        wait_until(lambda: a.metric("calls_total") == calls, "the result to be sent")
        await cancel(unseen)
        ahead = asyncio.ensure_future(other.exchange("mr1"))
        with pytest.raises(rdzv.Cancelled):
            await slow.exchange("qp0")
        ahead.cancel()

    run(main())


def test_a_second_call_at_once_is_refused_and_a_close_ends_the_first(socket):
    async def main():
        job, _ = join(socket, 2)
        first = await started(job.barrier())
        with pytest.raises(rdzv.Error, match="under way"):
            await job.barrier()
        assert not first.done()
        job.close()
        with pytest.raises(ValueError, match="closed"):
            await first

    run(main())


def test_survivors_await_a_loss_and_a_new_job(socket):
    async def main():
        jobs = join(socket, 3)
        await on_all(jobs, aio.Job.barrier)
        assert await jobs[0].wait_for_loss(BRIEF) == []
        watchers = [await started(job.wait_for_loss()) for job in (jobs[0], jobs[0], jobs[2])]
        jobs.pop(1).close()
        assert await asyncio.gather(*watchers) == [[1]] * 3
        return await on_all(await on_all(jobs, aio.Job.shrink), lambda job: job.exchange(job.rank))

    assert run(main()) == [[0, 1]] * 2


def test_each_call_of_a_store_is_awaited(socket):
    async def main():
        async with await aio.open_store("s", socket=socket) as store:
            waiting = [await started(store.get(f"k{number}")) for number in range(20)]
            await cancel(waiting.pop())
            await store.set_many({f"k{number}": number for number in range(20)})
            assert await asyncio.gather(*waiting) == list(range(19))
            assert await store.add("k1", 4) == await store.compare_set("k1", 1, 2) == 5
            await store.append("log", b"x")
            await store.wait(["log"])
            assert await store.get_many(["log", "k0"]) == [b"x", 0]
            assert await store.delete("k19") and not await store.check(["k19"])
            assert (await store.keys("l"), await store.items("l")) == (["log"], {"log": b"x"})
            with pytest.raises(rdzv.Timeout):
                await store.get("absent", timeout=BRIEF)
            last = await started(store.get("absent"))
        with pytest.raises(rdzv.Cancelled):
            await last

    run(main())


def test_a_watch_and_a_connection_are_awaited(socket):
    async def main():
        server, client = [await aio.open_store("s", socket=socket) for _ in range(2)]
        watch = client.watch()
        assert (await anext(watch)).change == "synced" and await watch.changes(BRIEF) == []
        listener = server.listen("echo")
        with pytest.raises(rdzv.Timeout):
            await listener.accept(BRIEF)
        accepts = [await started(listener.accept()) for _ in range(2)]
        calls = [await started(client.connect("echo", word)) for word in ("kept", "dropped")]
        requests = {request.value: request for request in await asyncio.gather(*accepts)}
        await cancel(calls[1])
        assert await requests["dropped"].wait_gone()
        requests["kept"].reply("answer")
        assert (await calls[0]).value == "answer"
        server.close()
        return [(await anext(watch)).change for _ in range(2)]

    assert run(main()) == ["put", "deleted"]


def test_timeouts_take_a_timedelta_or_none(socket):
    job = rdzv.join("j", rank=0, size=2, socket=socket, timeout=BRIEF, retry_delay=BRIEF)
    store = rdzv.open_store("s", socket=socket, timeout=timedelta(minutes=2))
    assert (job.timeout, store.timeout) == (0.02, 120)
    for call in job.barrier, lambda: store.get("k", timeout=BRIEF):
        with pytest.raises(rdzv.Timeout, match="20ms"):
            call()
    for each in job, store:
        each.timeout = timedelta(hours=1)
        assert each.timeout == 3600
        each.timeout = None
        assert each.timeout == timedelta(days=365).total_seconds()
        with pytest.raises(ValueError, match="positive"):
            each.timeout = timedelta(0)
    assert store.watch().changes(None)[0].change == "synced"
