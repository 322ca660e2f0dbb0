"""Listening, accepting and connecting by name."""

import select
from concurrent.futures import ThreadPoolExecutor

import pytest
from handles import process_on, rdzv, status_of, store_on
from harness import wait_until


@pytest.fixture
def hosts(cluster):
    return cluster.daemons("a", "b")


def test_64_workers_connect_to_one_listener_at_once(hosts):
    def work(number):
        with store_on(hosts[number % 2]) as store:
            return store.connect("server", number).value

    with ThreadPoolExecutor(64) as pool, store_on(hosts[1]) as store:
        listener = store.listen("server")
        replies = pool.map(work, range(64))
        wait_until(lambda: status_of(hosts[0])["connections"] == 64, "all to wait at once")
        accepted = [listener.accept() for _ in range(64)]
        for connection in accepted:
            connection.reply(-connection.value)
        assert list(replies) == [-number for number in range(64)]
        assert all(connection.wait_gone(30) for connection in accepted)
        wait_until(lambda: status_of(hosts[0])["connections"] == 0, "the root to count none")


def test_a_connect_waits_for_a_listener_and_outlasts_one_that_never_took_it(hosts):
    near, far = map(store_on, hosts)
    first, second = far.start_connect("server", 1), far.start_connect("server", b"2")
    with near.listen("server", "about me") as listener:
        assert far.get("server") == "about me"
        one = listener.accept()
    one.reply("first")
    listener = near.listen("server")
    assert select.select([listener], [], [], 30)[0]
    other = listener.accept()
    other.reply(b"second")
    assert [one.value, first.value, other.value, second.value] == [1, "first", b"2", b"second"]
    assert not one.wait_confirmed(0)
    first.confirm()
    assert one.wait_confirmed(30) and not one.gone


def test_each_side_learns_when_the_other_dies(hosts):
    store = store_on(hosts[0])
    listener = store.listen("here")
    ours = store.start_connect("there", 1)
    other = process_on(
        hosts[1],
        """
        dialled = store.start_connect('here', 2)
        accepted = store.listen('there').accept()
        accepted.reply(3)
        """,
    )
    theirs = listener.accept()
    assert (ours.value, theirs.value, theirs.peer) == (3, 2, f"pid {other.pid} on b")
    assert ours.cause is None and not theirs.gone
    other.kill()
    assert select.select([ours], [], [], 30)[0] and ours.wait_gone(30) and theirs.wait_gone(30)
    assert ours.cause == theirs.cause == "died"
    with pytest.raises(rdzv.PeerFailed, match=f"pid {other.pid} on b, which connected"):
        theirs.reply(4)


def test_a_refusal_a_full_queue_and_a_timeout_each_say_why(hosts):
    near, far = map(store_on, hosts)
    with pytest.raises(rdzv.Timeout, match="nobody listens under that name"):
        far.connect("server", 0, timeout=1)
    listener = near.listen("server", backlog=2)
    with pytest.raises(rdzv.Timeout, match="on a listens, but has not replied"):
        far.connect("server", 0, timeout=1)
    waiting = [far.start_connect("server", number) for number in (1, 2)]
    with pytest.raises(rdzv.Error, match="queue of .server. is full") as failure:
        far.connect("server", 3)
    assert failure.value.code == "limit"
    listener.accept().close("not today")
    with pytest.raises(rdzv.PeerFailed, match="not today"):
        waiting[0].value
    assert listener.accept().value == 2


def test_one_descriptor_serves_all_of_a_stores_listeners_and_connections(hosts):
    near, far = map(store_on, hosts)

    def news():
        while not near.poll():
            assert select.select([near], [], [], 30)[0]

    listener = near.listen("server")
    assert not near.poll() and not select.select([near], [], [], 0)[0]
    worker = far.start_connect("server", 1)
    news()
    accepted = listener.accept(0)
    accepted.reply(2)
    assert worker.value == 2 and not near.poll()
    worker.close()
    news()
    assert accepted.cause == worker.cause == "closed"
