"""Stores while daemons crash and hosts fall silent."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from handles import changes_of, rdzv, status_of, store_on
from harness import wait_until


@pytest.fixture
def hosts(cluster):
    return cluster.daemons("a", "b")


def crash(host):
    host.daemon.kill()
    host.daemon.restart()


def test_after_a_roots_crash_each_handle_gets_an_error_and_no_new_counter(hosts):
    near, far = map(store_on, hosts)
    assert [near.add("n"), far.add("n")] == [1, 2]
    far.set("name", "far", owned=True)
    watch = near.watch()
    assert len(changes_of(watch, 3)) == 3
    crash(hosts[0])
    fresh = store_on(hosts[0])
    wait_until(lambda: not far.poll() and fresh.check(["name"]), "the key's return")
    for store in near, far:
        with pytest.raises(rdzv.StoreLost, match="has lost its keys: its root, a, has restarted"):
            store.add("n")
    assert near.items() == far.items() == {"name": "far"}
    reset, synced = ("reset", "", None), ("synced", "", None)
    assert changes_of(watch, 3) == [reset, ("put", "name", "far"), synced]


def test_a_jobs_store_stays_lost(hosts):
    job = rdzv.join("job", rank=0, size=1, root="a", socket=hosts[1].socket)
    store = job.store()
    store.add("n")
    crash(hosts[0])
    with pytest.raises(rdzv.StoreLost):
        store.get("never")
    for call in lambda: store.add("n"), lambda: store.add("n"), job.store:
        with pytest.raises(rdzv.StoreLost, match="has lost its keys"):
            call()


def test_the_crash_of_another_daemon_loses_no_key_and_no_waiting_call(hosts):
    near, far = map(store_on, hosts)
    far.add("n")
    listener = far.listen("server", "about me")
    ended = near.start_connect("server", 1)
    accepted = listener.accept()
    accepted.reply(2)
    dialled = far.start_connect("later", 3)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(far.get, "k")
        wait_until(lambda: status_of(hosts[1])["cached"], "the read")
        crash(hosts[1])
        near.set("k", "v")
        assert waiting.result() == "v"
    assert far.add("n") == 2 and near.get("server") == "about me"
    assert accepted.gone and ended.wait_gone(30)
    again = near.start_connect("server", 4)
    accepted = listener.accept()
    accepted.reply(accepted.value)
    assert again.value == 4
    near.listen("later").accept().reply(5)
    assert dialled.value == 5


def test_an_owner_is_told_if_its_key_was_taken_while_it_was_away(hosts):
    near, far = map(store_on, hosts)
    far.set("name", "far", owned=True)
    crash(hosts[1])
    near.set("name", "near", owned=True)
    with pytest.raises(rdzv.KeyOwned, match='cannot take back key "name"'):
        far.poll(30)
    assert near.get("name") == "near"


def test_a_host_that_is_cut_off_gives_no_stale_value(cluster):
    hosts = cluster.daemons("a", "b", peer_timeout="3s")
    near, far = map(store_on, hosts)
    near.set("k", "old")
    assert far.get("k") == "old"
    hosts[1].unplug()
    near.set("k", "new")
    with pytest.raises(rdzv.Timeout):
        far.get("k", timeout=0.3)
    hosts[1].plug()
    assert far.get("k") == "new"


def test_a_write_whose_fate_is_unknown_says_so(cluster):
    hosts = cluster.daemons("a", "b", peer_timeout="3s")
    far = store_on(hosts[1])
    hosts[0].daemon.pause()
    with pytest.raises(rdzv.StoreLost, match="lost a, the root .* may have been applied"):
        far.add("n")
    hosts[0].daemon.resume()


def test_waits_without_a_limit_report_a_daemon_that_stays_away(hosts):
    store = store_on(hosts[1])
    watch = store.watch()
    changes_of(watch, 1)
    store.timeout = 0.2
    hosts[1].daemon.kill()
    for wait in watch.changes, lambda: store.poll(30), lambda: store.get("k"):
        with pytest.raises(rdzv.NoDaemon, match="Is rdma-rendezvousd running"):
            wait()
