"""Reading, writing and watching, between hosts."""

import asyncio
import importlib
import os
import select
from concurrent.futures import ThreadPoolExecutor

import pytest
from handles import changes_of, rdzv, status_of, store_on
from harness import wait_until


@pytest.fixture
def hosts(cluster):
    return cluster.daemons("a", "b")


def test_each_operation_does_what_it_says(hosts):
    near, far = map(store_on, hosts)
    large = os.urandom(3 << 20)
    assert far.set("k/bytes", b"\0\xff") + 1 == far.set("k/json", {"é": [1]})
    near.set_many({"k/empty": b"", "large": large})
    assert far.get_many(["k/json", "large", "k/empty", "k/json"]) == [
        {"é": [1]},
        large,
        b"",
        {"é": [1]},
    ]
    assert far.get_many([]) == [] and far.check([])
    assert [far.add("n", 0), near.add("n", -5), far.add("n", 7), near.get("n")] == [0, -5, 2, 2]
    far.append("log", b"ab")
    near.append("log", b"c")
    assert far.get("log") == b"abc"
    assert far.compare_set("lock", "me", "me") is None and not near.check(["lock"])
    assert far.compare_set("lock", None, "me") == near.compare_set("lock", None, "you") == "me"
    assert near.compare_set("lock", "me", "you") == far.get("lock") == "you"
    assert [far.delete("k/empty"), far.delete("k/empty")] == [True, False]
    assert near.keys("k/") == ["k/bytes", "k/json"]
    assert far.items("k/") == {"k/bytes": b"\0\xff", "k/json": {"é": [1]}}
    assert store_on(hosts[1], "another").keys() == []


def test_set_if_says_whether_it_wrote(hosts):
    near, far = map(store_on, hosts)
    assert not far.set_if("k", "me", "me") and not far.set_if("k", b"", 1)
    assert [far.set_if("k", None, "me"), near.set_if("k", None, "me")] == [True, False]
    assert [near.set_if("k", "me", 2), near.set_if("k", "me", 2)] == [True, False]
    near.set("k", {"b": 2**70, "a": "é"})
    assert not far.set_if("k", {"a": "é", "b": 2**70 + 1}, 3)
    assert far.set_if("k", {"a": "é", "b": 2**70}, 3, owned=True)
    assert near.entry("k").owned_since and near.get("k") == 3
    far.close()
    wait_until(lambda: not near.check(["k"]), "the key's end")


def test_get_many_never_gives_half_of_a_write(hosts):
    near, far = map(store_on, hosts)
    near.set("cached", 0)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(far.get_many, ["cached", "new"])
        wait_until(lambda: status_of(hosts[1])["cached"] == 2, "the read")
        near.set_many({"cached": 1, "new": 1})
        assert reading.result() == [1, 1]
        writing = pool.submit(lambda: [near.set_many({"cached": n, "new": n}) for n in range(200)])
        while not writing.done():
            far.get("cached")
            assert len(set(far.get_many(["cached", "new"]))) == 1


def test_get_many_is_one_moment_also_past_1024_keys(hosts):
    near, far = map(store_on, hosts)
    keys = [f"k{number}" for number in range(1024)]
    near.set_many(dict.fromkeys(keys, 0))
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(far.get_many, [*keys, "last"])
        wait_until(lambda: status_of(hosts[1])["cached"] == 1025, "the read")
        near.set_many({"k0": 1, "last": 1})
        assert reading.result() == [1, *[0] * 1023, 1]


def test_any_number_of_tasks_wait_on_a_few_descriptors(hosts):
    async def main():
        store = await aio.open_store("s", "a", socket=hosts[1].socket)
        before = len(os.listdir("/proc/self/fd"))
        reads = [asyncio.ensure_future(store.get(f"k{number}")) for number in range(1200)]
        await asyncio.sleep(0)
        assert len(os.listdir("/proc/self/fd")) == before
        await asyncio.gather(*(store.set_if(f"k{number}", None, number) for number in range(1200)))
        assert await asyncio.gather(*reads) == list(range(1200))

    aio = importlib.import_module("rdma_rendezvous.aio")
    asyncio.run(main())


def test_many_keys_are_read_and_listed_in_one_call(hosts):
    store = store_on(hosts[1])
    values = {f"k{number:04}": number for number in range(3000)}
    for first in range(0, 3000, 1000):
        store.set_many(dict(list(values.items())[first:][:1000]))
    assert store.get_many(values) == list(values.values())
    assert store.items() == values


@pytest.mark.parametrize(
    "call, code, words",
    [
        (lambda store: store.add("text"), "mismatch", "does not hold a whole number"),
        (lambda store: store.add("most"), "too_large", "does not fit"),
        (lambda store: store.set("k" * 4097, 1), "too_large", "limit of 4096"),
        (lambda store: store.set("k", bytes(2000)), "too_large", "max-payload"),
        (lambda store: store.append("text", bytes(1020)), "too_large", "max-payload"),
        (lambda store: store.set("k", [[[[1]]]]), "too_large", "max-json-depth"),
        (lambda store: store.set_many({f"{n}": b"" for n in range(1025)}), "too_large", "1024"),
    ],
)
def test_a_refused_write_changes_nothing(cluster, call, code, words):
    store = store_on(*cluster.daemons("a", security="closed", max_payload=1024, max_json_depth=3))
    before = {"most": 2**63 - 1, "text": "secret"}
    store.set_many(before)
    with pytest.raises(rdzv.Error, match=words) as failure:
        call(store)
    assert failure.value.code == code and "secret" not in str(failure.value)
    assert store.items() == before


def test_a_write_that_has_returned_is_seen_through_every_cache(hosts):
    near, far = map(store_on, hosts)
    for number in range(100):
        writer, reader = (near, far) if number % 3 else (far, near)
        assert not reader.check(["k"])
        writer.set("k", number)
        assert reader.check(["k"]) and reader.get("k") == number
        writer.add("k")
        assert reader.get("k") == number + 1
        writer.delete("k")


def test_threads_share_a_handle_while_one_of_them_waits(hosts):
    store = store_on(hosts[1])
    with ThreadPoolExecutor(5) as pool:
        waiting = pool.submit(store.get, "done")
        sums = list(pool.map(lambda _: store.add("n"), range(200)))
        assert sorted(sums) == list(range(1, 201)) and not waiting.done()
        store.set("done", "yes")
        assert waiting.result() == "yes"
        waiting = pool.submit(store.get, "never")
        store.close()
        assert isinstance(waiting.exception(), rdzv.Cancelled)


def test_a_host_costs_the_root_one_read_of_a_key_and_polling_no_more(hosts):
    store_on(hosts[0]).set("k", 1)
    ranks = [store_on(hosts[1]) for _ in range(8)]
    assert [rank.get("k") for rank in ranks] == [1] * 8
    assert status_of(hosts[0])["reads"] == 1
    assert not any(rank.check(["absent"]) for rank in ranks * 25)
    assert status_of(hosts[0])["reads"] == 2


def test_a_timeout_names_the_keys_that_never_came(hosts):
    store = store_on(hosts[1])
    store.set("here", 1)
    assert store.check(["here"])
    with pytest.raises(rdzv.Timeout, match=r'waiting for keys "x", "y" \(root a\)$'):
        store.get_many(["x", "here", "y"], timeout=1)
    assert store.get("here") == 1


def test_a_timeout_mentions_a_store_that_differs_only_in_its_secret(hosts):
    ours = store_on(hosts[1])
    listener = ours.listen("server")
    with store_on(hosts[0], secret="another"):
        for wait in (
            lambda: ours.get("k", timeout=0.3),
            lambda: ours.connect("nobody", 1, timeout=0.3),
            lambda: listener.accept(0.1),
        ):
            with pytest.raises(rdzv.Timeout, match=r"\w\)?\. Its root has another store.*secret"):
                wait()


def test_dropping_a_store_tells_those_who_have_it_open(hosts):
    near, far = map(store_on, hosts)
    revision = near.set("k", 1)
    assert far.get("k") == 1
    hosts[1].cli("store", "drop", "s", root="a").expect(0)
    for store in near, far:
        with pytest.raises(rdzv.StoreLost, match="it was dropped"):
            store.add("k")
        assert store.keys() == []
    assert near.set("k", 2) > revision and far.get("k") == 2
    assert 'store "s" of uid 0 has ended: pid' in hosts[0].daemon.log


def test_an_empty_store_that_nobody_has_open_goes_at_once(cluster):
    a, b = cluster.daemons("a", "b", max_user_jobs=4)
    for number in range(12):
        with store_on(b, str(number)) as store:
            store.set("k", 1)
            store.delete("k")
    wait_until(lambda: a.metric("stores") == a.metric("quota_memory_bytes") == 0, "their ends")


def test_a_named_store_outlasts_its_handles_by_history_time(cluster):
    (a,) = cluster.daemons("a", security="closed", history_time="2s")
    with store_on(a) as store:
        store.set("k", 1)
    with store_on(a) as store:
        assert store.get("k") == 1
    wait_until(lambda: status_of(a) is None, "the store's end")
    assert 'store "s" of uid 0 has lost its keys: nobody has had it open' in a.daemon.log
    assert store_on(a).keys() == []


# A job's store


def stores_of_a_job(hosts, name="job"):
    def one(rank):
        job = rdzv.join(name, rank=rank, size=3, root="a", socket=hosts[rank % 2].socket)
        return job, job.store()

    with ThreadPoolExecutor(3) as pool:
        return zip(*pool.map(one, range(3)))


def test_a_jobs_store_is_its_own_and_lasts_as_long_as_the_job(hosts):
    jobs, stores = stores_of_a_job(hosts)
    stores[0].set("k", 1)
    for store in stores:
        store.close()
    jobs[0].close()
    assert jobs[1].store().get("k") == 1
    assert store_on(hosts[0], stores[0].name).keys() == []
    for job in jobs:
        job.close()
    wait_until(lambda: not any(store["of_job"] for store in hosts[0].status()["stores"]), "its end")
    jobs, stores = stores_of_a_job(hosts)
    assert stores[2].keys() == []


def test_a_timeout_in_a_jobs_store_names_the_lost_members(hosts):
    jobs, stores = stores_of_a_job(hosts)
    stores[2].close()
    jobs[2].close()
    with pytest.raises(rdzv.Timeout, match='store of job "job".*"from/2". Lost: rank 2') as failure:
        stores[1].get("from/2", timeout=1)
    assert failure.value.ranks == (2,)
    assert status_of(hosts[0], "job")["of_job"]


# Watches


def test_a_watch_gives_the_state_and_then_every_change_in_order(hosts):
    near, far = map(store_on, hosts)
    near.set_many({"w/b": 2, "w/a": 1, "x": 0})
    watch = far.watch("w/")
    assert changes_of(watch, 3) == [("put", "w/a", 1), ("put", "w/b", 2), ("synced", "", None)]
    assert select.select([watch], [], [], 0)[0] == [] and watch.changes(0) == []
    for number in range(50):
        near.set("w/a", number)
        near.set("x", number)
    near.delete("w/b")
    assert select.select([watch], [], [], 30)[0] == [watch]
    assert changes_of(watch, 51) == [("put", "w/a", n) for n in range(50)] + [
        ("deleted", "w/b", None)
    ]


def test_a_watcher_that_falls_behind_starts_again_and_holds_nobody_up(hosts):
    near, far = map(store_on, hosts)
    slow, quick = far.watch(), near.watch()
    assert changes_of(quick, 1) == [("synced", "", None)]
    for number in range(12):
        value = bytes([number]) * (1 << 20)
        near.set("k", value)
        assert changes_of(quick, 1) == [("put", "k", value)]
    assert changes_of(slow, 4) == [
        ("synced", "", None),
        ("reset", "", None),
        ("put", "k", value),
        ("synced", "", None),
    ]


# Quotas


def test_a_full_quota_refuses_writes_until_keys_are_deleted(cluster):
    (a,) = cluster.daemons("a", security="closed", max_user_memory=4 << 20, max_payload=1 << 20)
    store = store_on(a)
    with pytest.raises(rdzv.Error, match="max-user-memory") as failure:
        for number in range(100):
            store.set(f"{number}", bytes(100_000))
    assert failure.value.code == "limit" and 14 <= number <= 16  # each is in the journal too
    for key in store_on(a).keys()[:10]:
        assert store.delete(key)
    store.set("again", bytes(100_000))


def test_a_store_counts_as_one_of_its_users_jobs(cluster):
    (a,) = cluster.daemons("a", security="closed", max_user_jobs=2)
    stores = [store_on(a, name) for name in ("1", "2", "1")]
    with pytest.raises(rdzv.Error, match="max-user-jobs"):
        store_on(a, "3")
    assert stores[2].add("n") == 1
