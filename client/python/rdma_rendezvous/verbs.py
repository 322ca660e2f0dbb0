"""Connected queue pairs of pyverbs, from the verbs library.

    mesh = verbs.connect_all(job, buffer=memory)
    mesh.qp(peer).post_send(request)

An endpoint is a dict of the JSON that ranks in C and C++ send. The options are the members of
rdzv_verbs_options but `send_ops`, with objects of pyverbs for its pointers. `answer_timeout` is in
seconds, and `prove`, `channel`, `relaxed_ordering` and `probe` are True or False. `buffer` is a
writable object, such as a bytearray or an array, or a pair of an address and a size. With
`dmabuf_fd` it is such a pair, whose address may be 0.

What a mesh, a peer or a device gives out stays open while anything refers to it, or until the
giver's `close`. That also closes what you made on its `pd`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterable, Mapping
from ctypes import byref, c_size_t, c_void_p, cast
from functools import cached_property
from typing import Any, TypeVar

from . import Job, Store, _abi, _store_abi
from . import _verbs_abi as _c
from ._pyverbs import Lender, address_of, pointer_of
from ._values import Seconds, _c_string, _integer, _patience
from ._verbs_abi import library as _verbs
from .store import _call, _cause, _key, _wait

__all__ = ["Device", "Listener", "Memory", "Mesh", "Peer", "Rail", "activate", "choose"]
__all__ += ["choose_rails", "connect", "connect_all", "connect_peer", "decline", "describe", "dial"]

_Self = TypeVar("_Self", bound="_Owner")
_OF_QUEUE_PAIR = "a queue pair"


def _in_thread(call: Callable[[], object], cancel: Callable[[], None] | None = None) -> None:
    """The library waits in C, where no signal handler would run. If one raises, the call is
    cancelled, or else left to end by itself."""
    failures: list[BaseException] = []
    done = threading.Event()

    def run() -> None:
        try:
            call()
        except BaseException as failure:
            failures.append(failure)
        done.set()

    threading.Thread(target=run, daemon=True).start()
    try:
        _wait(lambda ms: _abi.OK if done.wait(ms / 1000) else _abi.PENDING)
    except BaseException:
        if cancel:
            cancel()
            done.wait()
        raise
    if failures:
        raise failures.pop()


def _with_job(job: Job, function: Any, *arguments: object) -> None:
    _in_thread(lambda: job._handle.block(function, *arguments), job.cancel)


def _pd_pointer(pd: Any) -> c_void_p | None:
    return None if pd is None else pointer_of(pd, "PD", "pd")


class _Owner:
    _lender: Lender

    def close(self) -> None:
        self._lender.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@dataclasses.dataclass(frozen=True)
class Memory:
    """The registration of the option `buffer`. Requests address it from `buf`."""

    buf: int
    length: int
    lkey: int
    rkey: int


class Rail:
    """A port in use, with what the library holds on its device."""

    def __init__(self, lender: Lender, rail: _c.Rail, pd: Any = None) -> None:
        self._lender, self._rail, self._given_pd = lender, _c.Rail.from_buffer_copy(rail), pd
        self.port: dict[str, Any] = _c.from_endpoint(rail.port)  # an endpoint with no queue pair
        self.why: str = rail.why.decode(errors="replace")  # why it is this port
        self.send_depth: int = rail.send_depth
        self.recv_depth: int = rail.recv_depth
        self.mr: Memory | None = None
        if rail.mr:
            mr = rail.mr.contents
            self.mr = Memory(mr.addr or 0, mr.length, mr.lkey, mr.rkey)

    @cached_property
    def context(self) -> Any:
        """Its pyverbs Context."""
        self._lender.require_open()
        return self._lender.lend("Context", self._rail.pd[0], name=self.port["device"])

    @cached_property
    def pd(self) -> Any:
        """Its pyverbs PD."""
        if self._given_pd is not None:
            return self._given_pd
        return self._lender.lend("PD", cast(self._rail.pd, c_void_p).value or 0, self.context)

    @cached_property
    def cq(self) -> Any:
        """The pyverbs CQ of its queue pairs. None if the options gave both."""
        counting_events = (self.context, 1) if self._rail.channel else ()
        return self._rail.cq and self._lender.lend("CQ", self._rail.cq, *counting_events)

    @cached_property
    def channel(self) -> Any:
        """With the option `channel`, the CompChannel of `cq`. Acknowledge each of its events."""
        return self._rail.channel and self._lender.lend("CompChannel", self._rail.channel)


class Mesh(_Owner):
    """Connected queue pairs, from connect_all(). Call a barrier before you close it, since a peer's
    later requests fail."""

    def __init__(self, job: Job, lender: Lender, pd: Any) -> None:
        self._job, self._lender = job, lender
        self._qps: dict[tuple[int, int], Any] = {}
        count = c_size_t()
        ranks = _verbs.rdzv_verbs_mesh_peers(lender.pointer, byref(count))
        self.peers: list[int] = ranks[: count.value]
        self.rails: list[Rail] = []
        while rail := _verbs.rdzv_verbs_mesh_rail(lender.pointer, len(self.rails)):
            self.rails.append(Rail(lender, rail.contents, pd))
        self.mr: Memory | None = self.rails[0].mr

    @property
    def pd(self) -> Any:
        """That of rail 0, as are `cq` and `mr`."""
        return self.rails[0].pd

    @property
    def cq(self) -> Any:
        return self.rails[0].cq

    def qp_count(self, peer: int) -> int:
        """0 for a rank that is not a peer."""
        return int(_verbs.rdzv_verbs_mesh_qp_count(self._lender.pointer, _integer("peer", peer, 0)))

    def qp(self, peer: int, index: int = 0) -> Any:
        """A pyverbs QP on rail `index % len(rails)`, connected to the peer's of the same index."""
        if (peer, index) not in self._qps:
            address = self._find(_verbs.rdzv_verbs_mesh_qp_at, peer, index)
            self._qps[peer, index] = self._lender.lend("QP", address)
        return self._qps[peer, index]

    def remote(self, peer: int, index: int = 0) -> dict[str, Any]:
        """The other end of that queue pair, with the peer's regions."""
        return _c.from_endpoint(self._find(_verbs.rdzv_verbs_mesh_remote_at, peer, index))

    def reconnect(self, peer: int) -> None:
        """Resets all queue pairs to one peer and connects them again, after a fault. That peer
        calls it too, and no other rank. The QPs and the regions stay the same."""
        rank = _integer("peer", peer, 0)
        with self._lender.in_use():
            _with_job(self._job, _verbs.rdzv_verbs_reconnect, self._lender.pointer, rank)

    def share(self, regions: Iterable[Any]) -> dict[int, list[list[dict[str, Any]]]]:
        """Shows MRs to the peers, and returns their regions by peer and rail. Every rank calls it.
        An MR goes to the rail in whose `pd` it is registered."""
        shown = list(regions)
        pointers, addresses = _c.region_arrays(shown)
        shared, count = Lender(_verbs.rdzv_verbs_shared_free), c_size_t()
        arguments = pointers, len(shown), addresses, len(shown), byref(shared.made)
        with self._lender.in_use():
            _with_job(self._job, _verbs.rdzv_verbs_share, self._lender.pointer, *arguments)

        def theirs(peer: int, rail: int) -> list[dict[str, Any]]:
            found = _verbs.rdzv_verbs_shared_regions(shared.pointer, peer, rail, byref(count))
            return [_c.region_as_json(r.address, r.length, r.rkey) for r in found[: count.value]]

        return {peer: [theirs(peer, r) for r in range(len(self.rails))] for peer in self.peers}

    def _find(self, function: Any, peer: int, index: int) -> int:
        place = _integer("peer", peer, 0), _integer("index", index, 0)
        if address := function(self._lender.pointer, *place):
            return int(address)
        raise ValueError(f"the mesh has no queue pair {index} to rank {peer}")


def connect_all(job: Job, pd: Any = None, **options: Any) -> Mesh:
    """Makes reliable queue pairs for each peer, and returns once every rank has connected its own.
    Each rank gets the fastest port near its GPU that reaches its peers, unless `pd` decides the
    device. Every rank calls it, and if one fails, all do."""
    given = _c.Options(options)
    mesh = Lender(_verbs.rdzv_verbs_mesh_free, pd, given)
    _with_job(job, _verbs.rdzv_verbs_connect_all, _pd_pointer(pd), byref(given), byref(mesh.made))
    return Mesh(job, mesh, pd)


def decline(job: Job, reason: str) -> None:
    """Takes the place of connect_all on a rank that has failed, so that the others fail at once."""
    _with_job(job, _verbs.rdzv_verbs_decline, _c_string("reason", reason))


class Device(Rail, _Owner):
    """An open device with a protection domain, for queue pairs of your own. While it is open,
    describe() takes its port and address."""


def choose_rails(job: Job, **options: Any) -> list[Device]:
    """Chooses ports as connect_all does, one for each of `rails`. Every rank calls it."""
    opened = (c_void_p * _c.MOST_RAILS)()
    try:
        _with_job(job, _verbs.rdzv_verbs_choose, byref(_c.Options(options)), opened)
    finally:
        lenders = [Lender(_verbs.rdzv_verbs_close, made=made) for made in opened[:] if made]
    return [Device(one, _verbs.rdzv_verbs_device_rail(one.pointer).contents) for one in lenders]


def choose(job: Job, **options: Any) -> Device:
    """The same for one rail."""
    if (options.get("rails") or 1) > 1:
        raise ValueError("choose gives one device. For several, use choose_rails")
    return choose_rails(job, **options)[0]


def connect_peer(job: Job, qp: Any, peer: int | None, **options: Any) -> dict[str, Any] | None:
    """Swaps endpoints with a rank that names this one in turn, connects an RC or UC queue pair, and
    returns the peer's endpoint. Every rank calls it. One with no peer gives None as `qp` or as
    `peer`, and gets None."""
    own, rank, remote = None, 0, _c.Endpoint()
    if qp is not None and peer is not None:
        own, rank = pointer_of(qp, "QP", "qp"), _integer("peer", peer, 0)
    arguments = own, rank, byref(_c.Options(options)), byref(remote)
    _with_job(job, _verbs.rdzv_verbs_connect_peer, *arguments)
    return None if own is None else _c.from_endpoint(byref(remote))


def describe(
    qp: Any, job: Job | None = None, *, regions: Iterable[Any] = (), **options: Any
) -> dict[str, Any]:
    """Chooses a port and a GID on the queue pair's device, and draws a PSN. `regions` are MRs that
    the peer may access. `job` supplies the network file's "ibdev"."""
    shown = [_c.region_as_json(address_of(mr), mr.length, mr.rkey) for mr in regions]
    if len(shown) > _c.MOST_REGIONS:
        raise ValueError(f"an endpoint has at most {_c.MOST_REGIONS} regions, not {len(shown)}")
    endpoint = _c.Endpoint()
    given = _c.Options(options, _OF_QUEUE_PAIR)
    arguments = pointer_of(qp, "QP", "qp"), byref(given), byref(endpoint)
    if job is None:
        _call(_verbs.rdzv_verbs_describe, None, *arguments)
    else:
        job._handle.attempt(_verbs.rdzv_verbs_describe, *arguments)
    described = _c.from_endpoint(byref(endpoint))
    return described | {"regions": shown} if shown else described


def connect(qp: Any, local: Mapping[str, Any], remote: Mapping[str, Any], **options: Any) -> None:
    """Takes an RC or UC queue pair from RESET or INIT to RTS. `local` is what the peer got. Send
    nothing until the peer has connected too."""
    ends = byref(_c.to_endpoint(local)), byref(_c.to_endpoint(remote))
    given = _c.Options(options, _OF_QUEUE_PAIR)
    _call(_verbs.rdzv_verbs_connect, pointer_of(qp, "QP", "qp"), *ends, byref(given))


def activate(qp: Any, local: Mapping[str, Any], **options: Any) -> None:
    """Takes a UD queue pair from RESET or INIT to RTS, with the "qkey" in `local`."""
    end, given = byref(_c.to_endpoint(local)), _c.Options(options, _OF_QUEUE_PAIR)
    _call(_verbs.rdzv_verbs_activate, pointer_of(qp, "QP", "qp"), end, byref(given))


class Peer(Rail, _Owner):
    """Connected queue pairs to one other process, with their rail. Closing or dropping it tells
    that process."""

    def __init__(self, lender: Lender, pd: Any) -> None:
        super().__init__(lender, _verbs.rdzv_verbs_peer_rail(lender.pointer).contents, pd)
        self._qps: dict[int, Any] = {}
        self._connection = c_void_p(_verbs.rdzv_verbs_peer_connection(lender.pointer))
        name = _abi.library.rdzv_connection_peer(self._connection)
        self.name: str = name.decode(errors="replace")  # such as "pid 4711 on node3"

    def qp(self, index: int = 0) -> Any:
        """A pyverbs QP, connected to the other side's of the same index."""
        if index not in self._qps:
            self._qps[index] = self._lender.lend("QP", self._find(_verbs.rdzv_verbs_peer_qp, index))
        return self._qps[index]

    def remote(self, index: int = 0) -> dict[str, Any]:
        """The other end of that queue pair, with its regions."""
        return _c.from_endpoint(self._find(_verbs.rdzv_verbs_peer_remote, index))

    @property
    def gone(self) -> bool:
        """Whether either side has closed or died, or contact with it was lost."""
        return self.wait_gone(0)

    @property
    def cause(self) -> str | None:
        """Why it is gone, as a Connection's."""
        if not self.gone:
            return None
        with self._lender.in_use() as peer:
            return _cause(self._connection) if peer else "closed"

    def wait_gone(self, timeout: Seconds | None = None) -> bool:
        def attempt(ms: int) -> int:
            with self._lender.in_use() as peer:
                wait = _abi.library.rdzv_connection_wait
                return _call(wait, self._connection, _store_abi.GONE, ms) if peer else _abi.OK

        return _wait(attempt, timeout)

    def _find(self, function: Any, index: int) -> int:
        if address := function(self._lender.pointer, _integer("index", index, 0)):
            return int(address)
        raise ValueError(f"the peer has no queue pair {index}")


class Listener(_Owner):
    """`Listener(store, name, pd=None, **options)` takes a name that others dial. Closing or
    dropping it gives up the name, and its peers stay. The options are those of connect_all but
    `peers`, `rails` and `prove`."""

    def __init__(self, store: Store, name: str, pd: Any = None, **options: Any) -> None:
        given = _c.Options(options)
        self._store, self._pd = store, pd
        self._lender = Lender(_verbs.rdzv_verbs_listener_free, store, pd, given)
        self.name: str = name
        arguments = _key(name), _pd_pointer(pd), byref(given), byref(self._lender.made)
        _call(_verbs.rdzv_verbs_listen, store._pointer, *arguments)

    def accept(self, timeout: Seconds | None = None) -> Peer:
        """The next peer whose queue pairs are ready. It waits for ever, or raises Timeout after
        `timeout`. In an event loop, give 0 until it raises, whenever the store's `poll` is true."""
        peer = Lender(_verbs.rdzv_verbs_peer_free, *self._lender.borrowed)

        def attempt(ms: int) -> int:
            with self._lender.in_use() as listener:
                if not listener:
                    raise ValueError("the listener is closed")
                return _call(_verbs.rdzv_verbs_accept, listener, ms, byref(peer.made))

        if not _wait(attempt, timeout):
            raise self._store._nobody(f"dialled {self.name!r}", _patience(timeout))
        return Peer(peer, self._pd)


def dial(
    store: Store, name: str, pd: Any = None, *, listener: Listener | None = None, **options: Any
) -> Peer:
    """Waits, for the store's timeout, until somebody listens under `name` and has connected its
    side. A process that also listens gives its `listener`, which then answers meanwhile."""
    given = _c.Options(options)
    peer = Lender(_verbs.rdzv_verbs_peer_free, store, pd, given)
    arguments = store._pointer, _key(name), _pd_pointer(pd), byref(given)

    def call() -> None:
        with listener._lender.in_use() if listener else contextlib.nullcontext() as own:
            _call(_verbs.rdzv_verbs_dial, *arguments, own, byref(peer.made))

    _in_thread(call)
    return Peer(peer, pd)
