"""Ranks that use the Python module's verbs: python_rank.py CASE... Each prints a report as JSON.
The tests on the model and those on Soft-RoCE both use it."""

import gc
import importlib
import json
import mmap
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import rdma_rendezvous
from rdma_rendezvous import Job, verbs

cq, enums, mr, qp, wr = (
    importlib.import_module(f"pyverbs.{name}") for name in "cq enums mr qp wr".split()
)
ACCESS = enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE
PATIENCE = 300
Report = dict[str, object]


def refusal(call: Callable[[], object]) -> str:
    try:
        call()
    except (rdma_rendezvous.Error, TypeError, ValueError, KeyboardInterrupt) as error:
        return f"{type(error).__name__}: {error}"
    return "none"


def write(pair: Any, queue: Any, source: Any, region: Mapping[str, Any], at: int = 1) -> int:
    """Copies the first byte of `source` to that place in the region, and gives the status."""
    place = wr.SGE(source.buf, 1, source.lkey)
    request = wr.SendWR(opcode=enums.IBV_WR_RDMA_WRITE, num_sge=1, sg=[place])
    request.set_wr_rdma(region["rkey"], int(region["addr"], 16) + at)
    pair.post_send(request)
    deadline = time.monotonic() + PATIENCE
    while not (completions := queue.poll()[1]):
        assert time.monotonic() < deadline
    return int(completions[0].status)


def own_queue_pair(device: verbs.Rail) -> tuple[Any, Any]:
    queue = cq.CQ(device.context, 4)
    attributes = qp.QPInitAttr(qp_type=enums.IBV_QPT_RC, scq=queue, rcq=queue, cap=qp.QPCap())
    return qp.QP(device.pd, attributes), queue


def rails(job: Job) -> Report:
    """Over two rails, to the buffer and to memory that is shared later."""
    peer, memory = 1 - job.rank, bytearray([10 + job.rank, 0, 0])
    with verbs.connect_all(job, buffer=memory, rails=2, relaxed_ordering=True, prove=True) as mesh:
        later = [mr.MR(rail.pd, 2, ACCESS) for rail in mesh.rails]
        shared = mesh.share(later)[peer]
        for index, rail in enumerate(mesh.rails):
            pair = mesh.qp(peer, index)
            write(pair, rail.cq, rail.mr, mesh.remote(peer, index)["regions"][0], 1 + index)
            write(pair, rail.cq, rail.mr, shared[index][0])
        job.barrier()
        return {
            "peers": mesh.peers,
            "count": mesh.qp_count(peer),
            "devices": [rail.port["device"] for rail in mesh.rails],
            "why": mesh.rails[0].why,
            "got": [*memory[1:], *(region.read(1, 1)[0] for region in later)],
        }


def reconnect(job: Job) -> Report:
    """Rank 0 breaks both queue pairs with a write past the end of the region."""
    peer, memory = 1 - job.rank, bytearray([10 + job.rank, 0])
    mesh = verbs.connect_all(job, buffer=memory)
    pair, region = mesh.qp(peer), mesh.remote(peer)["regions"][0]
    broken = write(pair, mesh.cq, mesh.mr, region, 2) if job.rank == 0 else None
    job.barrier()
    before = pair.query(enums.IBV_QP_STATE)[0].qp_state
    mesh.reconnect(peer)
    status = write(pair, mesh.cq, mesh.mr, region)
    job.barrier()
    failed = before == enums.IBV_QPS_ERR if job.rank == 0 else None
    return {"broken": broken, "failed": failed, "status": status, "got": memory[1]}


def outage(job: Job) -> Report:
    """For Soft-RoCE. Rank 0's host drops what arrives for a while, so its write gets no answer."""
    peer, memory = 1 - job.rank, bytearray([10 + job.rank, 0, 0])
    mesh = verbs.connect_all(job, buffer=memory, ack_timeout=16)
    parts = mesh.qp(peer), mesh.cq, mesh.mr, mesh.remote(peer)["regions"][0]
    broken = None
    if job.rank == 0:
        chain = "chain c { type filter hook input priority 0; udp dport 4791 drop; };"
        subprocess.run(["nft", f"table inet outage {{ {chain} }}"], check=True)
        try:
            broken = write(*parts, at=2)
        finally:
            subprocess.run(["nft", "delete table inet outage"], check=True)
    mesh.reconnect(peer)
    write(*parts)
    job.barrier()
    return {"broken": broken, "got": memory[1]}


def chosen(job: Job) -> Report:
    """With a queue pair of the program's own, and then a mesh on its protection domain."""
    peer, device = 1 - job.rank, verbs.choose(job)
    memory = mr.MR(device.pd, 3, ACCESS)
    memory.write(bytes([10 + job.rank]), 1)
    pair, queue = own_queue_pair(device)
    theirs = verbs.connect_peer(job, pair, peer, regions=[memory])
    assert theirs
    assert verbs.connect_peer(job, None, None) is None
    write(pair, queue, memory, theirs["regions"][0])
    with verbs.connect_all(job, device.pd, regions=[memory], send_cq=queue, recv_cq=queue) as mesh:
        write(mesh.qp(peer), queue, memory, mesh.remote(peer)["regions"][0], 2)
        job.barrier()
        assert mesh.cq is None and mesh.pd is device.pd
    return {"device": device.port["device"], "got": list(memory.read(2, 1))}


def by_name(job: Job) -> Report:
    store, memory = job.store(), bytearray([10 + job.rank, 0])
    report: Report = {}
    if job.rank == 0:
        with verbs.Listener(store, "server", buffer=memory) as listener:
            report["early"] = refusal(lambda: listener.accept(0))
            job.barrier()
            peer = listener.accept(PATIENCE)
    else:
        job.barrier()
        peer = verbs.dial(store, "server", buffer=memory)
    write(peer.qp(), peer.cq, peer.mr, peer.remote()["regions"][0])
    report |= {"name": peer.name.split()[0], "device": peer.port["device"], "gone": [peer.gone]}
    job.barrier()
    if job.rank == 1:
        peer.close()
    return report | {"got": memory[1], "gone_at_last": peer.wait_gone(PATIENCE)}


def dmabuf(job: Job) -> Report:
    """As an option, and as a DmaBufMR. Each starts a page into its file."""
    peer, page, file = 1 - job.rank, mmap.PAGESIZE, os.memfd_create("gpu")
    os.ftruncate(file, 2 * page)
    memory = mmap.mmap(file, 2 * page)
    memory[page] = 10 + job.rank
    mesh = verbs.connect_all(job, buffer=(0, page), dmabuf_fd=file, dmabuf_offset=page)
    write(mesh.qp(peer), mesh.cq, mesh.mr, mesh.remote(peer)["regions"][0])

    region = mr.DmaBufMR(mesh.pd, page, ACCESS, dmabuf=file, offset=page)
    write(mesh.qp(peer), mesh.cq, mesh.mr, mesh.share([region])[peer][0][0], 2)
    pair, _queue = own_queue_pair(mesh.rails[0])
    theirs = job.exchange(verbs.describe(pair, regions=[region]))[peer]
    write(mesh.qp(peer), mesh.cq, mesh.mr, theirs["regions"][0], 3)
    job.barrier()
    return {"got": list(memory[page:][1:4]), "before": any(memory[:page])}


def lifetimes(job: Job) -> Report:
    peer, memory = 1 - job.rank, bytearray([10 + job.rank, 0])
    mesh = verbs.connect_all(job, buffer=memory, channel=True)
    parts = mesh.qp(peer), mesh.cq, mesh.mr, mesh.remote(peer)["regions"][0]
    channel = mesh.rails[0].channel
    del mesh
    gc.collect()
    parts[0].close()
    parts[1].req_notify()
    write(*parts)
    channel.get_cq_event(parts[1])
    parts[1].ack_events(1)
    job.barrier()
    del parts, channel
    memory.append(0)  # which works only once nothing holds it

    with verbs.connect_all(job) as closed:
        pair = closed.qp(peer)
        refusals = [refusal(lambda: closed.qp(peer, 1)), refusal(lambda: closed.qp(-1))]
    refusals += [
        refusal(lambda: pair.qp_num),
        refusal(lambda: closed.pd),
        refusal(lambda: verbs.describe(pair)),
        refusal(lambda: verbs.connect_all(job, colour=1)),
        refusal(lambda: verbs.connect_all(job, buffer=b"read only")),
        refusal(lambda: verbs.connect_all(job, pd=pair)),
        refusal(lambda: verbs.choose(job, rails=2)),
        refusal(lambda: verbs.connect_all(job, buffer=(4096, 1), dmabuf_offset=4096)),
        refusal(lambda: verbs.decline(job, "no GPU") if job.rank else verbs.connect_all(job)),
    ]
    return {"got": memory[1], "refusals": refusals}


def everything(job: Job) -> list[object]:
    """A cycle with each kind of object, and with the user's own on a device's PD."""
    device, store = verbs.choose(job), job.store()
    memory, (pair, queue) = mr.MR(device.pd, 1, ACCESS), own_queue_pair(device)
    mesh = verbs.connect_all(job, device.pd, regions=[memory], channel=True)
    listener = verbs.Listener(store, f"rank{job.rank}")
    peers = [verbs.dial(store, f"rank{1 - job.rank}", listener=listener), listener.accept()]
    job.barrier()
    cycle = [device, memory, pair, queue, mesh, mesh.qp(1 - job.rank), mesh.cq, listener, peers]
    cycle += [mr.MR(peers[0].pd, 1, ACCESS), peers[1].qp(), cycle]
    return cycle


def collected(job: Job) -> Report:
    everything(job)
    return {"collected": gc.collect() > 0}


def left_open(job: Job) -> Report:
    globals()["kept"] = everything(job)
    return {}


def forked(job: Job) -> Report:
    """One child closes all that it has inherited, and another only ends."""
    peer, memory = 1 - job.rank, bytearray([10 + job.rank, 0])
    device, store = verbs.choose(job), job.store()
    mesh = verbs.connect_all(job, device.pd, buffer=memory)
    listener = verbs.Listener(store, f"rank{job.rank}")
    peers = [verbs.dial(store, f"rank{peer}", listener=listener), listener.accept()]
    parts = mesh.qp(peer), mesh.cq, mesh.mr, mesh.remote(peer)["regions"][0]
    owned: list[Any] = [*peers, listener, mesh, device]
    for closed in owned, []:
        if (child := os.fork()) == 0:
            for each in closed:
                each.close()
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
    job.barrier()
    status = write(*parts)
    job.barrier()
    for each in owned:
        each.close()
    return {"status": status, "got": memory[1]}


def interrupted(job: Job) -> Report:
    """Rank 1 never calls connect_all."""
    job.barrier()
    if job.rank == 1:
        return {"lost": job.wait_for_loss(PATIENCE)}
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    return {"outcome": refusal(lambda: verbs.connect_all(job))}


CASES = [rails, reconnect, outage, chosen, by_name, dmabuf]
CASES += [lifetimes, collected, left_open, forked, interrupted]

if __name__ == "__main__":
    with rdma_rendezvous.join(timeout=PATIENCE) as joined:
        by_case = {case.__name__: case for case in CASES}
        print(json.dumps({name: by_case[name](joined) for name in sys.argv[1:]}))
