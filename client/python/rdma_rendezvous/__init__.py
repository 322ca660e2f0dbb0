"""Exchange endpoints, or any bytes or JSON values, among the ranks of a job.

    import rdma_rendezvous

    with rdma_rendezvous.join() as job:  # under srun, mpirun, torchrun and others
        endpoints = job.exchange({"qpn": 17})  # endpoints[r] is rank r's

Calls wait in Python, on the library's descriptor, so that signal handlers and other threads run.
"""

from __future__ import annotations

import ctypes
import json
import logging
import math
import operator
import os
import select
import threading
import weakref
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_size_t, c_void_p
from typing import Any

from . import _abi
from ._abi import library as _lib

__all__ = ["Cancelled", "Error", "Job", "NoDaemon", "PeerFailed", "Timeout", "join"]
__version__: str = _lib.rdzv_version().decode()

_log = logging.getLogger(__name__)
_LEVELS = {_abi.WARNING: logging.WARNING, _abi.PROGRESS: logging.INFO}
# A signal that lands on another thread does not interrupt the main thread's poll.
_LONGEST_POLL_MS = 100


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
    """Job.cancel was called."""


_ERRORS = {
    "timeout": Timeout,
    "peer_failed": PeerFailed,
    "no_daemon": NoDaemon,
    "cancelled": Cancelled,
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
    failure = _ERRORS.get(name, Error)(message, name, tuple(ranks[: count.value]))
    _lib.rdzv_error_free(error)
    raise failure


def _integer(name: str, value: int, least: int) -> int:
    """ctypes would cut a number that does not fit, and so address another rank."""
    if not least <= operator.index(value) < 2**32:
        raise ValueError(f"{name} must be from {least} to {2**32 - 1}, not {value}")
    return operator.index(value)


def _milliseconds(name: str, seconds: float) -> int:
    if not seconds > 0:
        raise ValueError(f"{name} must be a positive number of seconds, not {seconds}")
    return math.ceil(min(seconds * 1000, 2**62))


def _c_string(name: str, value: str | os.PathLike[str] | None) -> bytes | None:
    if value is None:
        return None
    encoded = os.fsencode(value)
    if not encoded or b"\0" in encoded:
        raise ValueError(f"{name} must not be empty or hold a NUL")
    return encoded


def _encode(value: object) -> tuple[int, bytes]:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return _abi.BYTES, bytes(value)
    return _abi.JSON, json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _decode(result: c_void_p) -> dict[int, Any]:
    values = {}
    for index in range(_lib.rdzv_result_count(result)):
        part = _lib.rdzv_result_part(result, index)
        data = ctypes.string_at(part.data, part.size)
        values[part.rank] = json.loads(data) if part.kind == _abi.JSON else data
    return values


class _Handle:
    """Owns an rdzv_job. Each use holds the lock but never waits, so any thread may close it."""

    def __init__(self) -> None:
        self.pointer = c_void_p()
        self._lock = threading.RLock()
        self._notices: list[tuple[int, bytes]] = []
        notices = self._notices
        self.on_notice = _abi.NoticeHandler(lambda _, kind, text: notices.append((kind, text)))

    def call(self, function: Any, *arguments: object) -> Any:
        with self._lock:
            if not self.pointer:
                raise ValueError("the job is closed")
            return function(self.pointer, *arguments)

    def attempt(self, function: Any, *arguments: object) -> int:
        error = c_void_p()
        return self.check(self.call(function, *arguments, byref(error)), error)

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

    def abandon_call(self) -> None:
        """Ends the call under way, if there is one. A cancel with none would end the next."""
        with self._lock:
            if self.pointer and _lib.rdzv_finish(self.pointer, None, None) == _abi.PENDING:
                _lib.rdzv_cancel(self.pointer)
                _lib.rdzv_finish(self.pointer, None, None)

    def close(self) -> None:
        with self._lock:
            pointer, self.pointer = self.pointer, c_void_p()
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
        self.device: str = os.fsdecode(handle.call(_lib.rdzv_job_device))

    @property
    def local_rank(self) -> int | None:
        """Among the ranks on this host; None if it is not known."""
        rank: int = self._handle.call(_lib.rdzv_job_local_rank)
        return None if rank < 0 else rank

    @property
    def timeout(self) -> float:
        """Seconds, for each call."""
        return float(self._handle.call(_lib.rdzv_job_timeout_ms)) / 1000

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self._handle.call(_lib.rdzv_job_set_timeout_ms, _milliseconds("timeout", seconds))

    def exchange(self, value: object, *, step: str | None = None) -> list[Any]:
        """Gives one value, and returns every rank's, by rank."""
        kind, data = _encode(value)
        return list(self._run(step, _lib.rdzv_start_exchange, kind, data, len(data)).values())

    def exchange_each(
        self, values: Mapping[int, object], *, step: str | None = None
    ) -> dict[int, Any]:
        """Gives values by destination, and returns those addressed to this rank, by source."""
        if not isinstance(values, Mapping):
            raise TypeError("exchange_each takes a mapping from ranks to values")
        encoded = [(_integer("a rank", rank, 0), *_encode(item)) for rank, item in values.items()]
        parts = (_abi.Part * len(encoded))()
        for index, (rank, kind, data) in enumerate(encoded):
            parts[index] = _abi.Part(rank, kind, ctypes.cast(c_char_p(data), c_void_p), len(data))
        return self._run(step, _lib.rdzv_start_exchange_each, parts, len(encoded))

    def barrier(self, *, step: str | None = None) -> None:
        """Returns once every rank has called it."""
        self._run(step, _lib.rdzv_start_barrier)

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

    def _run(self, step: str | None, start: Any, *arguments: object) -> dict[int, Any]:
        label = _c_string("step", step)
        descriptor = self._handle.call(_lib.rdzv_job_fd)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        result = c_void_p()
        try:
            self._handle.start(label, start, *arguments)
            while self._handle.attempt(_lib.rdzv_finish, byref(result)) == _abi.PENDING:
                poll.poll(_LONGEST_POLL_MS)
            return _decode(result)
        except Error:
            raise
        except BaseException:
            # Ctrl-C, or a handler's exception. The other ranks must not go on waiting for us.
            if not result:
                self._handle.abandon_call()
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
    timeout: float | None = None,
    retry_delay: float | None = None,
    step: str | None = None,
) -> Job:
    """Connects to the local daemon, without waiting for the other ranks. What is not given comes
    from the RDMA_RENDEZVOUS_* variables, and then from the launcher. Times are in seconds.
    `step` labels the first call, unless that has a label of its own."""
    handle = _Handle()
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
        flags=_abi.NETWORK_AS_MESH if mesh else 0,
        on_notice=handle.on_notice,
        step=_c_string("step", step),
        caller=_abi.CALLER_PYTHON,
    )
    error = c_void_p()
    try:
        handle.check(_lib.rdzv_join(byref(options), byref(handle.pointer), byref(error)), error)
        return Job(handle)
    except BaseException:
        handle.close()
        raise
