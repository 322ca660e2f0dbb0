"""Keys that vanish with their owner."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from handles import changes_of, process_on, rdzv, store_on
from harness import SLACK

HOLD = "store.set('name', os.getpid(), owned=True)"


@pytest.fixture
def hosts(cluster):
    return cluster.daemons("a", "b")


def test_a_key_vanishes_with_its_process_even_if_a_child_lives_on(hosts):
    owner = process_on(hosts[1], HOLD + "\nif os.fork() == 0: input()")
    store = store_on(hosts[0])
    watch = store.watch()
    assert changes_of(watch, 2)[0] == ("put", "name", owner.pid) and store.check(["name"])
    owner.kill()
    killed = time.monotonic()
    assert changes_of(watch, 1) == [("deleted", "name", None)]
    assert time.monotonic() - killed < 1 + SLACK and not store.check(["name"])


def test_a_key_vanishes_once_its_host_has_been_silent_and_returns_with_it(cluster):
    hosts = cluster.daemons("a", "b", peer_timeout="1s")
    owner, reader = store_on(hosts[1]), store_on(hosts[0])
    watch = reader.watch()
    owner.set("name", "b", owned=True)
    assert changes_of(watch, 2)[1] == ("put", "name", "b")
    token = reader.entry("name").owned_since
    hosts[1].unplug()
    assert changes_of(watch, 1) == [("deleted", "name", None)]
    hosts[1].plug()
    assert changes_of(watch, 1) == [("put", "name", "b")]
    assert reader.entry("name").owned_since == token
    assert owner.set("name", "still b") and reader.entry("name").owned_since == token


@pytest.mark.parametrize("owned", [False, True])
def test_an_owner_that_was_cut_off_is_told_and_spares_its_successor(cluster, owned):
    hosts = cluster.daemons("a", "b", peer_timeout="1s")
    successor, owner = map(store_on, hosts)
    token = owner.set("name", "old", owned=True)
    hosts[1].unplug()
    with ThreadPoolExecutor(1) as pool:
        renewal = pool.submit(owner.set, "name", "renewed", owned=True)
        assert successor.set_if("name", None, "new", owned=owned)
        hosts[1].plug()
        with pytest.raises(rdzv.KeyOwned, match='cannot take back key "name"'):
            renewal.result()
    entry = owner.entry("name")
    assert entry.value == "new" and (entry.owned_since > token if owned else not entry.owned_since)


def test_a_restarted_owner_takes_its_name_back_and_can_be_told_apart(hosts):
    reader = store_on(hosts[0])
    incarnations = []
    for host in hosts * 2:
        successor = store_on(host)
        owner = process_on(hosts[1], HOLD)
        incarnations.append(reader.entry("name").owned_since)
        owner.signal(signal.SIGKILL)
        successor.set("name", "new", owned=True)
        incarnations.append(reader.entry("name").owned_since)
        successor.set("name", "newer")
        assert reader.entry("name").owned_since == incarnations[-1]
        successor.close()
    assert incarnations == sorted(set(incarnations)) and 0 not in incarnations


def test_a_live_owner_cannot_be_displaced_even_if_it_is_stopped(hosts):
    owner = process_on(hosts[1], HOLD)
    owner.signal(signal.SIGSTOP)
    store = store_on(hosts[0])
    for write in (
        lambda: store.set("name", 0, owned=True),
        lambda: store.set_many({"other": 0, "name": 0}),
        lambda: store.add("name"),
        lambda: store.compare_set("name", owner.pid, 0),
        lambda: store.delete("name"),
        lambda: store.listen("name"),
    ):
        with pytest.raises(rdzv.KeyOwned, match=f'"name" belongs to pid {owner.pid} on b'):
            write()
    assert store.items() == {"name": owner.pid}


def test_a_forked_child_neither_uses_nor_closes_its_parents_handle(hosts):
    script = """
        store.set('name', 1, owned=True)
        if os.fork() == 0:
            try:
                store.get('name')
            except rdma_rendezvous.Error as error:
                print(error, flush=True)
            store.close()
            os._exit(0)
        os.wait()
        assert store.add('name') == 2
    """
    assert "belongs to the process that opened it" in process_on(hosts[1], script).out
    assert store_on(hosts[0]).get("name") == 2
