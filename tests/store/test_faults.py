"""Stores while hosts are lost or fall silent."""

import pytest
from handles import changes_of, process_on, rdzv, reboot, store_on
from harness import wait_until


@pytest.fixture
def hosts(cluster):
    return cluster.daemons("a", "b")


def test_after_the_loss_of_a_roots_host_each_handle_gets_an_error_and_no_new_counter(hosts):
    near, far = map(store_on, hosts)
    assert [near.add("n"), far.add("n")] == [1, 2]
    token = far.set("name", "far", owned=True)
    watch = near.watch()
    assert len(changes_of(watch, 3)) == 3
    reboot(hosts[0])
    fresh = store_on(hosts[0])
    wait_until(lambda: not far.poll() and fresh.check(["name"]), "the key's return")
    for store in near, far:
        with pytest.raises(rdzv.StoreLost, match="has lost its keys.*a, has lost its journal"):
            store.add("n")
    assert near.items() == far.items() == {"name": "far"}
    assert near.entry("name").owned_since > token
    assert 'store "s" of uid 0 has lost its keys at its root, a' in hosts[1].daemon.log
    assert hosts[1].metric("stores_lost_total") == 1
    reset, synced = ("reset", "", None), ("synced", "", None)
    assert changes_of(watch, 3) == [reset, ("put", "name", "far"), synced]


def test_a_jobs_store_stays_lost(hosts):
    job = rdzv.join("job", rank=0, size=1, root="a", socket=hosts[1].socket)
    store = job.store()
    store.add("n")
    reboot(hosts[0])
    with pytest.raises(rdzv.StoreLost):
        store.get("never")
    for call in lambda: store.add("n"), lambda: store.add("n"), job.store:
        with pytest.raises(rdzv.StoreLost, match="has lost its keys"):
            call()


def test_a_connection_between_two_hosts_does_not_depend_on_the_root(cluster):
    a, b, c = cluster.daemons("a", "b", "c", peer_timeout="2s")
    listener = store_on(b).listen("server")
    worker = process_on(c, "ours = store.start_connect('server', 1)")
    other = store_on(c).start_connect("server", 2)
    first, second = listener.accept(), listener.accept()
    a.daemon.kill()
    first.reply(3)
    second.reply(4)
    assert other.value == 4 and not first.wait_gone(3)
    worker.kill()
    assert first.wait_gone(30) and first.cause == "died"
    c.unplug()
    assert second.wait_gone(30) and other.wait_gone(30)
    assert second.cause == other.cause == "host_lost"


def test_both_sides_lose_a_connection_whose_daemon_stays_away(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="1s")
    listener = store_on(a).listen("server")
    dialled = store_on(b).start_connect("server", 1)
    accepted = listener.accept()
    accepted.reply(2)
    assert dialled.value == 2
    b.daemon.kill()
    assert dialled.wait_gone(30) and accepted.wait_gone(30)
    assert dialled.cause == accepted.cause == "host_lost"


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
    far.timeout = 0.5
    with pytest.raises(rdzv.Timeout, match="may have been applied"):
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
