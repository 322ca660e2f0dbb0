"""Daemons stop, crash and start again, and no process has to do anything about it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from handles import changes_of, crash, process_on, rdzv, status_of, store_on
from harness import wait_until


@pytest.fixture
def hosts(cluster):
    return cluster.daemons("a", "b")


def stop_and_start(*hosts):
    for host in hosts:
        host.daemon.restart()


@pytest.mark.parametrize("restart", [stop_and_start, crash])
def test_all_is_as_it_was_though_its_owner_makes_no_call(hosts, restart):
    store = store_on(hosts[0])
    listener = store.listen("here")
    script = "store.set('name', 1, owned=True); ours = store.start_connect('here', 2)"
    owner = process_on(hosts[1], script + "; listener = store.listen('there')")
    accepted = listener.accept()
    accepted.reply(3)
    owner.signal(signal.SIGSTOP)
    store.set("deleted", 1)
    store.delete("deleted")
    before, revision = store.entries(store.keys()), status_of(hosts[0])["revision"]
    for victims in hosts[:1], hosts[1:], hosts:
        restart(*victims)
        with pytest.raises(rdzv.KeyOwned, match=f"pid {owner.pid} on b, which is alive"):
            store.set("name", 4, owned=True)
        assert store.entries(store.keys()) == before and not accepted.gone
    assert store.set("next", 1) == revision + 1
    with pytest.raises(rdzv.Timeout, match=f"pid {owner.pid} on b listens, but has not replied"):
        store.connect("there", 5, timeout=0.5)
    owner.kill()
    assert accepted.wait_gone(30) and accepted.cause == "died"
    wait_until(lambda: store.keys() == ["here", "next"], "the end of its keys")


def test_calls_that_wait_go_on(hosts):
    near, far = map(store_on, hosts)
    watch = far.watch("k")
    changes_of(watch, 1)
    listener = far.listen("server")
    offered = near.start_connect("server", 1)
    accepted = listener.accept()
    dialled = far.start_connect("later", 3)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(far.get, "k")
        wait_until(lambda: status_of(hosts[1])["cached"], "the read")
        crash(*hosts)
        near.set("k", "v")
        assert waiting.result() == "v"
    assert changes_of(watch, 2)[0] == ("reset", "", None)
    accepted.reply(2)
    near.listen("later").accept().reply(4)
    assert (offered.value, dialled.value) == (2, 4)
    offered.confirm()
    assert accepted.wait_confirmed(30)
    again = near.start_connect("server", 5)
    listener.accept().reply(6)
    assert again.value == 6


@pytest.mark.parametrize("victim", [0, 1])
def test_a_write_whose_answer_was_lost_is_applied_once(hosts, victim):
    near, far = map(store_on, hosts)
    assert far.set("n", 1, owned=True)
    hosts[1].filter_input("tcp flags & psh == psh drop")
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(far.add, "n")
        wait_until(lambda: near.get("n") == 2, "the write")
        hosts[victim].daemon.kill()
        hosts[1].filter_input()
        hosts[victim].daemon.restart()
        assert adding.result() == 2
    assert far.add("n") == 3


def test_an_owned_write_that_was_given_up_but_applied_stays(hosts):
    near, far = map(store_on, hosts)
    far.set("name", "older", owned=True)
    hosts[0].daemon.pause()
    far.timeout = 0.2
    hosts[1].filter_input("tcp flags & psh == psh drop")
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(far.set, "name", "newer", owned=True)
        hosts[0].daemon.resume()
        assert isinstance(writing.exception(), rdzv.Timeout)
    assert near.get("name") == "newer"
    far.timeout = 30
    hosts[1].filter_input()
    crash(hosts[1])
    assert far.get("name") == near.get("name") == "newer"


def test_a_host_that_has_not_heard_of_the_roots_restart_gives_no_old_value(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="20s")
    near, far = store_on(a), store_on(b)
    near.set("k", "old")
    assert far.get("k") == "old"
    b.unplug()
    crash(a)
    near.set("k", "new")
    with pytest.raises(rdzv.Timeout):
        far.get("k", timeout=0.1)


def test_a_process_that_died_meanwhile_is_found_dead_though_its_pid_is_in_use(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="5m")
    owner = process_on(b, "store.set('name', 1, owned=True)")
    b.daemon.kill()
    owner.kill()
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(owner.pid - 1))
    assert cluster.spawn("cat").pid == owner.pid
    b.daemon.restart()
    assert store_on(a).set_if("name", None, 2, owned=True)


def test_what_is_closed_during_or_after_a_restart_goes(hosts):
    reader = store_on(hosts[0])
    during, after, listening = (store_on(hosts[1]) for _ in range(3))
    during.set("during", 1, owned=True)
    after.set("after", 1, owned=True)
    listener = listening.listen("server")
    hosts[1].daemon.kill()
    during.close()
    hosts[1].daemon.restart()
    after.close()
    listener.close()
    wait_until(lambda: reader.keys() == [], "the end of all three keys")


def test_a_jobs_store_outlasts_history_time_though_its_ranks_make_no_call(cluster):
    a, b = cluster.daemons("a", "b", peer_timeout="1s", history_time="3s")
    job = rdzv.join("job", rank=0, size=1, root="a", socket=b.socket)
    store = job.store()
    assert store.add("n") == 1
    crash(a, b)
    b.unplug()
    wait_until(lambda: f"pid {os.getpid()} on b" in status_of(a, "job")["detail"], "its absence")
    b.plug()
    with store_on(a, "clock") as clock:
        clock.set("k", 1)
    wait_until(lambda: status_of(a, "clock") is None, "history-time to pass")
    assert status_of(a, "job")["hosts"] == 1
    assert store.add("n") == 2 and job.store().get("n") == 2
