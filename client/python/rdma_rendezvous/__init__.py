"""Exchange endpoints, or any bytes or JSON values, among the ranks of a job.

    import rdma_rendezvous

    with rdma_rendezvous.join() as job:  # under srun, mpirun, torchrun and others
        endpoints = job.exchange({"qpn": 17})  # endpoints[r] is rank r's

Calls wait in Python, on the library's descriptor, so that signal handlers and other threads run.
"""

from __future__ import annotations

import contextlib
import ctypes
import logging
import math
import os
import select
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

from . import _abi
from ._abi import library as _lib
from ._values import Seconds, _bounds, _c_string, _color_and_key, _decode, _descriptor, _encode
from ._values import _integer, _known, _milliseconds, _parts, _patience

__all__ = ["Cancelled", "Error", "Job", "NoDaemon", "PeerFailed", "Timeout", "join"]
__all__ += ["Connection", "Entry", "KeyOwned", "Listener", "Store", "StoreLost", "Watch"]
__all__ += ["Evicted", "open_store"]
__version__: str = _lib.rdzv_version().decode()

_log = logging.getLogger(__name__)
_LEVELS = {_abi.WARNING: logging.WARNING, _abi.PROGRESS: logging.INFO}
# A signal that lands on another thread does not interrupt the main thread's poll.
_LONGEST_POLL_MS = 100
# As join's `grow`: the caller does the waiting, as aio does.
_AWAITED: Any = object()


class Error(Exception):
    """`code` names the cause, such as "mismatch". `ranks` are those at fault."""

    def __init__(self, message: str, code: str, ranks: tuple[int, ...] = ()) -> None:
        super().__init__(message, code, ranks)
        self.code = code
        self.ranks = ranks

    def __str__(self) -> str:
        return str(self.args[0])


class Timeout(Error):
    """The deadline passed. `ranks` are the missing ones."""


class PeerFailed(Error):
    """Another rank or its host died, left or cancelled."""


class NoDaemon(Error):
    """The local daemon is unreachable, or went away."""


class Cancelled(Error):
    """Job.cancel was called, or somebody ran `rdma-rendezvous cancel`."""


class Evicted(Error):
    """The job goes on without this rank. The process can come back with join(grow=True)."""


class KeyOwned(Error):
    """Another live process owns that key of the store."""


class StoreLost(Error):
    """The store was dropped, its root has lost it, or contact with the root was lost."""


_ERRORS = {
    "timeout": Timeout,
    "peer_failed": PeerFailed,
    "no_daemon": NoDaemon,
    "cancelled": Cancelled,
    "evicted": Evicted,
    "key_owned": KeyOwned,
    "store_lost": StoreLost,
}


def _check(code: int, error: c_void_p) -> int:
    if code in (_abi.OK, _abi.PENDING):
        return code
    name = _lib.rdzv_code_name(code).decode()
    if not error:
        raise MemoryError(name)
    count = c_size_t()
    ranks = _lib.rdzv_error_ranks(error, byref(count))
    message = _lib.rdzv_error_message(error).decode(errors="replace")
    at_fault = tuple(ranks[: count.value])
    _lib.rdzv_error_free(error)
    # In a variable, the error would tie the callers' objects into a cycle with this frame. pyverbs
    # can crash when the collector frees its objects from one.
    raise _ERRORS.get(name, Error)(message, name, at_fault)


class _Handle:
    """Owns an rdzv_job. Each use holds the lock but never waits, so any thread may close it."""

    def __init__(self, parent: _Handle | None = None) -> None:
        self.pointer = c_void_p()
        self._lock = threading.RLock()
        self._watch_lock = threading.RLock()  # held while it waits, but never for long
        self._block_lock = threading.Lock()
        notices: list[tuple[int, bytes]] = parent._notices if parent else []
        self._notices: list[tuple[int, bytes]] = notices
        self.on_notice: Any = (
            parent.on_notice
            if parent
            else _abi.NoticeHandler(lambda _, kind, text: notices.append((kind, text)))
        )

    def call(self, function: Any, *arguments: object) -> Any:
        with self._lock:
            if not self.pointer:
                raise ValueError("the job is closed")
            return function(self.pointer, *arguments)

    def attempt(self, function: Any, *arguments: object) -> int:
        error = c_void_p()
        return self.check(self.call(function, *arguments, byref(error)), error)

    def block(self, function: Any, *arguments: object) -> None:
        """Like attempt(), for a function that waits in C. cancel() and close() end it."""
        with self._block_lock:
            error = c_void_p()
            code = function(self.call(lambda pointer: pointer), *arguments, byref(error))
        self.check(code, error)

    def watch(self, function: Any, *arguments: object) -> None:
        """Like attempt(), but other threads' calls go on meanwhile."""
        with self._watch_lock:
            error = c_void_p()
            _check(function(self.call(lambda pointer: pointer), *arguments, byref(error)), error)

    def poll_losses(self, milliseconds: int) -> dict[int, str]:
        losses, count = ctypes.POINTER(_abi.Loss)(), c_size_t()
        with self._watch_lock:
            self.watch(_lib.rdzv_wait_for_loss, milliseconds, byref(losses), byref(count))
            return {
                loss.rank: _lib.rdzv_loss_cause_name(loss.cause).decode()
                for loss in losses[: count.value]
            }

    def start(self, label: bytes | None, function: Any, *arguments: object) -> None:
        with self._lock:
            self.attempt(_lib.rdzv_job_set_step, label)
            self.attempt(function, *arguments)

    def check(self, code: int, error: c_void_p) -> int:
        # Not in the callback, where an exception, KeyboardInterrupt included, would be lost.
        while self._notices:
            kind, text = self._notices.pop(0)
            if kind in _LEVELS:
                _log.log(_LEVELS[kind], "%s", text.decode(errors="replace"))
        return _check(code, error)

    def cancel(self) -> None:
        with self._lock:
            if self.pointer:
                _lib.rdzv_cancel(self.pointer)

    def abandon_call(self, started: bool) -> None:
        """Cancels a call whose outcome the program will not see, even if that has arrived. If the
        call is over, the cancel ends the next, so a retry never meets the others' next call.
        Unless it is known to have `started`, there may be no call."""
        with self._lock:
            if not self.pointer:
                return
            if started or _lib.rdzv_finish(self.pointer, None, None) in (_abi.OK, _abi.PENDING):
                _lib.rdzv_cancel(self.pointer)
                _lib.rdzv_finish(self.pointer, None, None)

    def close(self) -> None:
        with self._lock:
            pointer, self.pointer = self.pointer, c_void_p()
        if pointer and self._block_lock.locked():
            _lib.rdzv_cancel(pointer)
        with self._watch_lock, self._block_lock:
            _lib.rdzv_leave(pointer)


class Job:
    """This process's place in a job, from join(). Every rank makes the same calls in order.

    A value is bytes, which arrive as bytes, or anything that json.dumps takes. Calls whose
    `step` labels differ never meet.
    """

    def __init__(self, handle: _Handle) -> None:
        self._handle = handle
        weakref.finalize(self, handle.close)
        self.rank: int = handle.call(_lib.rdzv_job_rank)
        self.size: int = handle.call(_lib.rdzv_job_size)
        self.name: str = os.fsdecode(handle.call(_lib.rdzv_job_name))
        self.device: str = os.fsdecode(handle.call(_lib.rdzv_job_device))  # a network file's ibdev
        self.losses: dict[int, str] = {}  # the last wait_for_loss's causes, by rank
        self._shares_store = False

    @property
    def local_rank(self) -> int | None:
        """Among the ranks on this host. Before the first call, None unless the launcher tells."""
        return _known(self._handle.call(_lib.rdzv_job_local_rank))

    @property
    def local_size(self) -> int | None:
        """How many ranks are on this host. Before the first call, likewise."""
        return _known(self._handle.call(_lib.rdzv_job_local_size))

    @property
    def root(self) -> str | None:
        """None until the first call has completed."""
        root = self._handle.call(_lib.rdzv_job_root)
        return None if root is None else os.fsdecode(root)

    @property
    def hosts(self) -> list[str] | None:
        """The name of each rank's host. None until the first call has completed."""
        if self.root is None:
            return None
        return [os.fsdecode(self._handle.call(_lib.rdzv_job_host, r)) for r in range(self.size)]

    @property
    def rounds(self) -> int:
        """How many exchanges, barriers, splits and empty grows this rank has completed."""
        return int(self._handle.call(_lib.rdzv_job_rounds))

    @property
    def previous_ranks(self) -> list[int | None]:
        """Each rank's number in the job that this one came from; None for a newcomer."""
        return [_known(self._handle.call(_lib.rdzv_job_previous_rank, r)) for r in range(self.size)]

    @property
    def previous_rounds(self) -> int | None:
        """In a successor, the rounds of the old job that every survivor completed."""
        return _known(self._handle.call(_lib.rdzv_job_previous_rounds))

    @property
    def timeout(self) -> float:
        """Seconds, for each call. It can also be set to a timedelta, or to None for a year."""
        return float(self._handle.call(_lib.rdzv_job_timeout_ms)) / 1000

    @timeout.setter
    def timeout(self, seconds: Seconds | None) -> None:
        self._handle.call(_lib.rdzv_job_set_timeout_ms, _milliseconds("timeout", seconds))

    def exchange(self, value: object, *, step: str | None = None) -> list[Any]:
        """Gives one value, and returns every rank's, by rank."""
        kind, data = _encode(value)
        return list(self._run(step, _lib.rdzv_start_exchange, kind, data, len(data)).values())

    def exchange_each(
        self, values: Mapping[int, object], *, step: str | None = None
    ) -> dict[int, Any]:
        """Gives values by destination, and returns those addressed to this rank, by source."""
        parts, _kept = _parts(values)
        return self._run(step, _lib.rdzv_start_exchange_each, parts, len(parts))

    def barrier(self, *, step: str | None = None) -> None:
        """Returns once every rank has called it."""
        self._run(step, _lib.rdzv_start_barrier)

    def split(self, color: int | None, key: int = 0, *, step: str | None = None) -> Job | None:
        """Returns the job of the ranks that give this color, ordered by key and then by rank, or
        None for a color of None. This job goes on."""
        self._run(step, _lib.rdzv_start_split, *_color_and_key(color, key))
        handle = self._take_handle()
        return Job(handle) if handle.pointer else None

    def store(self) -> Store:
        """Returns a new handle on the store that only this job's ranks share. The first time, it
        is two barriers, so every rank must call it."""
        if not self._shares_store:
            self.barrier()
        store = self._open_store()
        if not self._shares_store:
            self.barrier()
            self._shares_store = True
        return store

    def wait_for_loss(self, timeout: Seconds | None = None) -> list[int]:
        """Returns the lost ranks, ascending, as soon as there is one, or none after `timeout`
        seconds. `losses` then says why: "died", "left", "host_lost" or "evicted". It is no
        collective call, and another thread may make calls meanwhile."""
        end = time.monotonic() + _patience(timeout)
        while True:
            left = max(end - time.monotonic(), 0) * 1000
            self.losses = self._handle.poll_losses(math.ceil(min(left, _LONGEST_POLL_MS)))
            if self.losses or time.monotonic() >= end:
                return list(self.losses)

    def loss_fileno(self) -> int:
        """A descriptor that is readable when wait_for_loss(0) may have something new."""
        descriptor = c_int()
        self._handle.watch(_lib.rdzv_job_loss_fd, byref(descriptor))
        return descriptor.value

    def shrink(self, *, evict: bool = False) -> Job:
        """Returns a new job of the ranks that are not lost. All of them must call it. With `evict`,
        it goes on without those that have not once the timeout has passed. This job makes no more
        calls."""
        self._run(None, _lib.rdzv_start_shrink_evicting if evict else _lib.rdzv_start_shrink)
        return Job(self._take_handle())

    def replace(self) -> Job:
        """Like shrink, but it waits for a new process to join with replace=True for each lost
        rank, and the others keep their ranks."""
        self._run(None, _lib.rdzv_start_replace)
        return Job(self._take_handle())

    def grow(
        self, at_least: int = 0, at_most: int | None = None, *, step: str | None = None
    ) -> Job:
        """A collective call that takes in the processes that wait in join(grow=True), as the next
        ranks. It waits for `at_least` of them. Returns the new job, or this one if none came."""
        self._run(step, _lib.rdzv_start_grow, *_bounds(at_least, at_most))
        handle = self._take_handle()
        return Job(handle) if handle.pointer else self

    def cancel(self) -> None:
        """Makes the call under way, or else the next one, raise Cancelled. For other threads and
        for signal handlers."""
        self._handle.cancel()

    def close(self) -> None:
        """Leaves the job. Calls that this rank completed still reach everyone."""
        self._handle.close()

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<rdma_rendezvous.Job {self.name!r}, rank {self.rank} of {self.size}>"

    def _take_handle(self) -> _Handle:
        handle = _Handle(self._handle)
        self._handle.attempt(_lib.rdzv_take_job, byref(handle.pointer))
        return handle

    def _note_place(self) -> None:
        """A newcomer has none until it is taken in."""
        self.rank = self._handle.call(_lib.rdzv_job_rank)
        self.size = self._handle.call(_lib.rdzv_job_size)

    def _open_store(self) -> Store:
        made = c_void_p()
        self._handle.attempt(_lib.rdzv_job_open_store, byref(made))
        return Store(made)

    def _run(self, step: str | None, start: Any, *arguments: object) -> dict[int, Any]:
        with self._calling(step, start, *arguments) as (descriptor, finish):
            poll = select.poll()
            poll.register(descriptor, select.POLLIN)
            while (parts := finish()) is None:
                poll.poll(_LONGEST_POLL_MS)
            return parts

    @contextlib.contextmanager
    def _calling(
        self, step: str | None, start: Any, *arguments: object
    ) -> Iterator[tuple[int, Callable[[], dict[int, Any] | None]]]:
        """Starts a call, or with no `start` takes up a newcomer's wait. Gives the descriptor to
        wait on, and what takes the result if it came."""
        label = _c_string("step", step)
        descriptor = _descriptor(self._handle.call(_lib.rdzv_job_fd))
        result = c_void_p()

        def finish() -> dict[int, Any] | None:
            pending = self._handle.attempt(_lib.rdzv_finish, byref(result)) == _abi.PENDING
            return None if pending else _decode(result)

        started = False
        try:
            if start is not None:
                self._handle.start(label, start, *arguments)
            started = True
            yield descriptor, finish
        except Error:
            raise
        except BaseException:
            # Ctrl-C, a handler's exception or a cancelled task. The others must not wait for us.
            self._handle.abandon_call(started)
            raise
        finally:
            if result:
                _lib.rdzv_result_free(result)


def join(
    job: str | None = None,
    *,
    rank: int | None = None,
    size: int | None = None,
    root: str | None = None,
    hosts: str | None = None,
    hostfile: str | os.PathLike[str] | None = None,
    network: str | os.PathLike[str] | None = None,
    mesh: bool = False,
    socket: str | os.PathLike[str] | None = None,
    timeout: Seconds | None = None,
    retry_delay: Seconds | None = None,
    step: str | None = None,
    replace: bool = False,
    secret: str | None = None,
    grow: bool = False,
) -> Job:
    """Connects to the local daemon, without waiting for the other ranks. What is not given comes
    from the RDMA_RENDEZVOUS_* variables, and then from the launcher. Times are in seconds.
    `step` labels the first call, unless that has a label of its own. With `replace`, this process
    takes a lost rank of a running job, whose other ranks call Job.replace. With `grow`, it needs
    no rank or size, and waits until a running job takes it in with Job.grow. Only ranks that give
    the same `secret` meet."""
    handle = _Handle()
    flags = {_abi.NETWORK_AS_MESH: mesh, _abi.REPLACE: replace, _abi.GROW: grow}
    options = _abi.Options(
        struct_size=ctypes.sizeof(_abi.Options),
        rank=-1 if rank is None else _integer("rank", rank, 0),
        size=0 if size is None else _integer("size", size, 1),
        job=_c_string("job", job),
        root=_c_string("root", root),
        hosts=_c_string("hosts", hosts),
        hostfile=_c_string("hostfile", hostfile),
        network=_c_string("network", network),
        socket=_c_string("socket", socket),
        timeout_ms=0 if timeout is None else _milliseconds("timeout", timeout),
        retry_delay_ms=0 if retry_delay is None else _milliseconds("retry_delay", retry_delay),
        flags=sum(flag for flag, given in flags.items() if given),
        on_notice=handle.on_notice,
        step=_c_string("step", step),
        caller=_abi.CALLER_PYTHON,
        secret=_c_string("secret", secret),
    )
    error = c_void_p()
    connect = _lib.rdzv_start_join if grow else _lib.rdzv_join
    try:
        handle.check(connect(byref(options), byref(handle.pointer), byref(error)), error)
        joined = Job(handle)
        if grow and grow is not _AWAITED:
            joined._run(None, None)
            joined._note_place()
        return joined
    except BaseException:
        handle.close()
        raise


# Last, since it builds on what is above.
from .store import Connection, Entry, Listener, Store, Watch, open_store  # noqa: E402
