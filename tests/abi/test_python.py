"""Promises that take a running library to check, through the Python module."""

import asyncio
import ctypes
import functools
import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BUILD, SOURCE

os.environ["RDMA_RENDEZVOUS_LIBRARY"] = str(BUILD / "lib/librdma-rendezvous.so.1")
sys.path.insert(0, str(SOURCE / "client/python"))
rdzv = importlib.import_module("rdma_rendezvous")
aio = importlib.import_module("rdma_rendezvous.aio")


@pytest.fixture
def host(cluster):
    return cluster.daemons("a", security="closed")[0]


def fnv(text):
    def step(digest, byte):
        return (digest ^ byte) * 0x100000001B3 % 2**64

    return functools.reduce(step, text.encode(), 0xCBF29CE484222325)


def test_libraries_agree_on_a_subgroup_with_no_daemon_to_ask(host):
    """Each works out its id, which names its store."""
    ranks = [rdzv.join("job", rank=r, size=2, socket=host.socket, timeout=30) for r in range(2)]
    with ThreadPoolExecutor(2) as pool:
        parent, _ = pool.map(rdzv.Job.store, ranks)
        colorless = pool.submit(ranks[1].split, None)
        part = ranks[0].split(5, key=-7)
    assert colorless.result() is None
    assert part.name == "job/5"
    assert int(part.store().name, 16) == fnv(f"{int(parent.name, 16)} 3 5") | 1


def test_the_structs_of_a_store_are_taken_at_their_first_size(host, monkeypatch):
    """The bytes past that size are none of the caller's, so here they are not zero."""
    library = ctypes.CDLL(os.environ["RDMA_RENDEZVOUS_LIBRARY"])
    word, text, number = ctypes.c_size_t, ctypes.c_char_p, ctypes.c_int64

    def zeroed(*types):
        fields = [(f"member{i}", kind) for i, kind in enumerate(types)]
        size = ctypes.sizeof(type("Released", (ctypes.Structure,), {"_fields_": fields}))
        return bytes(word(size)).ljust(size, b"\0") + b"\xff" * 64

    options = zeroed(word, text, text, text, number, number, text)
    request = zeroed(word, text, word, number, word * 3, number, number, number)
    monkeypatch.setenv("RDMA_RENDEZVOUS_SOCKET", str(host.socket))
    monkeypatch.setenv("RDMA_RENDEZVOUS_STORE", "s")
    store, call = ctypes.c_void_p(), ctypes.c_void_p()
    assert library.rdzv_store_open(options, ctypes.byref(store), None) == 0
    assert library.rdzv_store_start(store, request, ctypes.byref(call), None) == 0
    library.rdzv_store_call_free(call)
    library.rdzv_store_free(store)


def test_compare_set_matches_json_that_is_spelled_in_another_way(host):
    store = rdzv.open_store("s", socket=host.socket)
    for key in "blocking", "awaited":
        host.cli("store", "set", key, store="s", data='{"é": 1}').expect(0)
    assert store.compare_set("blocking", {"é": 2}, 3) == {"é": 1}
    assert store.compare_set("blocking", store.get("blocking"), 3) == 3
    assert asyncio.run(aio.Store(store).compare_set("awaited", {"é": 1}, 3)) == 3


def test_accept_outlasts_the_stores_timeout(host):
    async def main():
        server, client = [await aio.open_store("s", socket=host.socket) for _ in range(2)]
        listener = server.listen("name")
        server.timeout = 0.05
        assert server.blocking.timeout == 0.05
        accepts = listener.accept(), asyncio.to_thread(listener.blocking.accept)
        waiting = [asyncio.ensure_future(accept) for accept in accepts]
        done, _ = await asyncio.wait(waiting, timeout=0.2)
        server.timeout = 30
        connections = [client.blocking.start_connect("name", n) for n in range(2)]
        for accepted in await asyncio.gather(*waiting):
            accepted.close("not today")
        assert not done
        for connection in connections:
            with pytest.raises(rdzv.PeerFailed, match="not today"):
                connection.wait_replied(30)

    asyncio.run(main())
