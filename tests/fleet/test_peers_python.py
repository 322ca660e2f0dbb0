"""What `peers` shows of a program that keeps connections open, or tells of its queue pairs."""

import json
import sys

import pytest
from harness import BUILD, SOURCE, results, wait_until
from harness.wire import network_file

ENVIRONMENT = {
    "RDMA_RENDEZVOUS_LIBRARY": BUILD / "lib/librdma-rendezvous.so.1",
    "PYTHONPATH": SOURCE / "client/python",
}

CONNECTS = """
import sys, rdma_rendezvous as rdzv
job = rdzv.join("job", rank=0, size=1)
store = job.store() if sys.argv[1] == "job" else rdzv.open_store("cache")
listener = store.listen("db")
held = []
for number in 10, 20:
    dialled = store.start_connect("db", {"num": number, "lid": 1})
    accepted = listener.accept()
    accepted.reply({"num": number + 1, "lid": 1})
    dialled.wait_replied()
    held += [dialled, accepted]
held[0].close()
held[1].wait_gone()
print("ready", flush=True)
input()
"""


def states(host, name):
    found = host.cli("peers", name, "--json").json()["connections"]
    return sorted((c["queue_pairs"][0]["local"]["num"], c["open"], c["rank"]) for c in found)


def test_a_connection_is_open_until_it_is_closed_or_its_process_dies(cluster):
    [a] = cluster.daemons("a")
    for name, rank in ("cache", None), ("job", 0):
        program = a.spawn(sys.executable, "-c", CONNECTS, name, env=ENVIRONMENT)
        program.wait_for_output("ready")
        assert states(a, name) == [(n, n >= 20, rank) for n in (10, 11, 20, 21)]
        program.kill()
        closed = [(n, False, rank) for n in (10, 11, 20, 21)]
        wait_until(lambda: states(a, name) == closed, "all to be closed")


SHOWS = """
import ctypes, json, os, sys, rdma_rendezvous as rdzv

class Pairs(ctypes.Structure):
    _fields_ = [("peer", ctypes.c_uint32), ("local", ctypes.c_char_p), ("remote", ctypes.c_char_p)]

library = ctypes.CDLL(os.environ["RDMA_RENDEZVOUS_LIBRARY"])
library.rdzv_code_name.restype = ctypes.c_char_p

def show(peer, local, replace_all):
    pairs = Pairs(peer, *(json.dumps(each).encode() for each in (local, {"num": 9, "lid": 1})))
    given = job._handle.pointer, ctypes.byref(pairs), ctypes.c_size_t(1), replace_all, None
    code = library.rdzv_job_show_queue_pairs(*given)
    return library.rdzv_code_name(code).decode()

rank = int(sys.argv[1])
job = rdzv.join(rank=rank, **json.loads(sys.argv[2]))
job.exchange({"num": 1, "lid": 1, "psn": 1})
assert show(2, {"num": 1, "lid": 1}, 1) == "invalid_rank"
assert show(0, "ok", 1) == "invalid_argument"
assert show(rank, {"num": 5, "lid": 1}, 0) == "ok"
assert show(1 - rank, {"num": 1, "lid": 1, "psn": 1}, 1) == "ok"
if rank == 1:
    assert show(0, [{"num": 1, "lid": 1, "psn": 2, "regions": [{"rkey": 7}]}], 0) == "ok"
job.exchange("ok")
"""


@pytest.mark.parametrize("protocol", ["mesh", "pairwise"])
def test_a_program_shows_its_queue_pairs_and_revises_them(cluster, protocol):
    hosts = a, b = cluster.daemons("a", "b")
    job = {"job": "job", "size": 2, "root": "a"}
    options = json.dumps(job if protocol == "mesh" else {"network": str(network_file(hosts))})
    for program in [
        host.spawn(sys.executable, "-c", SHOWS, rank, options, env=ENVIRONMENT)
        for rank, host in enumerate(hosts)
    ]:
        program.expect(0)
    for rank in 0, 1:
        local = {"num": 1, "lid": 1, "psn": rank + 1}
        assert a.cli("peers", "--json", rank=rank).json()["queue_pairs"] == [
            {"peer": 1 - rank, "local": local, "remote": {"num": 9, "lid": 1}}
        ]
    assert [each["psn"] for each in b.cli("peers", "--json").json()["endpoints"]] == [1, 2]

    # Another run of that name has queue pairs of its own.
    place, data = json.loads(options), '{"num":3,"lid":1}'
    results([host.cli("exchange", rank=r, data=data, **place) for r, host in enumerate(hosts)])
    assert a.cli("peers", "--json", rank=0).json()["queue_pairs"] == [
        {"peer": None, "local": {"num": 3, "lid": 1}, "remote": None}
    ]
