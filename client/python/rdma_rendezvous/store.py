"""Stores: shared keys, keys that vanish with their owner, watches, and connections by name.

    with rdma_rendezvous.open_store("cache", root="node1") as store:
        store.set("servers/a", {"port": 9000}, owned=True)  # gone when this process is
        other = store.get("servers/b")  # waits for it

Any number of threads may use these objects at once. A value is bytes, which come back as bytes, or
anything that json.dumps takes. Times are seconds or timedeltas, and math.inf is no limit.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import dataclasses
import json
import math
import operator
import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from ctypes import byref, c_void_p
from typing import Any, TypeVar

from . import _LONGEST_POLL_MS, Timeout, _abi, _check
from . import _store_abi as _c
from ._abi import library as _lib
from ._values import Seconds, _c_string, _descriptor, _encode, _integer, _milliseconds, _patience

__all__ = ["Connection", "Entry", "Listener", "Store", "Watch", "open_store"]

_Self = TypeVar("_Self", bound="_Object")


# No tuple, since later releases may add members.
@dataclasses.dataclass(frozen=True)
class Entry:
    """A key as it was read. From a watch, `change` may also be "deleted", "synced" (what came so
    far is the whole state) or "reset" (forget what came; it all comes again)."""

    key: str
    data: bytes
    is_json: bool
    revision: int  # that of the key's latest write; 0 if it is absent
    owned_since: int  # its owner's fencing token, which only rises; 0 if it has none
    change: str = "put"

    @property
    def value(self) -> Any:
        if self.change != "put":
            return None
        return json.loads(self.data) if self.is_json else self.data


def _key(key: str) -> bytes:
    if not isinstance(key, str):
        raise TypeError(f"a key is a str, not {type(key).__name__}")
    if "\0" in key:
        raise ValueError("a key must not hold a NUL")
    return key.encode(errors="surrogateescape")


def _keys(keys: Iterable[str]) -> list[_c.Entry]:
    if isinstance(keys, str):
        raise TypeError("give a list of keys, not one str")
    return [_c.Entry(_key(key)) for key in keys]


def _value(value: object) -> _c.Value:
    kind, data = _encode(value)
    return _c.Value(kind, (ctypes.c_char * len(data)).from_buffer_copy(data), len(data))


def _amount(amount: int) -> int:
    if not -(2**63) <= operator.index(amount) < 2**63:
        raise ValueError(f"the amount must fit into 64 bits, and {amount} does not")
    return operator.index(amount)


def _appended(data: bytes) -> _c.Value:
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise TypeError("only bytes can be appended")
    return _value(data)


def _expecting(expected: object) -> dict[str, object]:
    return {"expected": _value(expected), "flags": _c.OR_ABSENT if expected in (None, "") else 0}


def _condition(expected: object, owned: bool) -> dict[str, object]:
    flags = _c.OWNED if owned else 0
    if expected is None:
        return {"flags": flags | _c.IF_ABSENT}
    return {"expected": _value(expected), "flags": flags}


def _cause(connection: c_void_p) -> str | None:
    return _lib.rdzv_gone_cause_name(_lib.rdzv_connection_cause(connection)).decode() or None


class _Result(list[Entry]):
    wrote = False


def _take(result: c_void_p) -> _Result:
    try:
        found = [_lib.rdzv_entries_at(result, i) for i in range(_lib.rdzv_entries_count(result))]
        taken = _Result(
            Entry(
                each.key.decode(errors="surrogateescape"),
                ctypes.string_at(each.value.data, each.value.size),
                each.value.kind == _abi.JSON,
                each.revision,
                each.owned_since,
                _c.CHANGES[each.change],
            )
            for each in found
            if each.change < len(_c.CHANGES)  # a later library may have more kinds
        )
        taken.wrote = bool(_lib.rdzv_entries_wrote(result))
        return taken
    finally:
        _lib.rdzv_entries_free(result)


def _call(function: Any, *arguments: object) -> int:
    error = c_void_p()
    return _check(function(*arguments, byref(error)), error)


def _wait(attempt: Callable[[int], int], timeout: Seconds | None = None) -> bool:
    """Waits a little at a time, so that signal handlers run. False if the time has passed."""
    deadline = time.monotonic() + _patience(timeout)
    while True:
        left = max(deadline - time.monotonic(), 0)
        if attempt(math.ceil(min(left * 1000, _LONGEST_POLL_MS))) == _abi.OK:
            return True
        if left == 0:
            return False


class _Object:
    """Owns a C object, which is freed only once no thread can be using it."""

    def __init__(self, pointer: c_void_p, free: Any, descriptor: Any) -> None:
        self._pointer = pointer
        self._descriptor = descriptor
        weakref.finalize(self, free, pointer).atexit = False

    def fileno(self) -> int:
        """A descriptor to poll for reading. It may also wake for nothing."""
        return _descriptor(self._descriptor(self._pointer))

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Watch(_Object):
    """Iterating gives an Entry for each key there is, then "synced", then one for each change."""

    def __init__(self, store: Store, pointer: c_void_p) -> None:
        super().__init__(pointer, _lib.rdzv_watch_free, _lib.rdzv_watch_fd)
        self._store = store
        self._taken: collections.deque[Entry] = collections.deque()

    def changes(self, timeout: Seconds | None = None) -> list[Entry]:
        """All that have come; none only if the time has passed. With fileno(), give 0."""
        if self._taken:
            taken, self._taken = self._taken, collections.deque()
            return list(taken)
        result = c_void_p()
        _wait(lambda ms: _call(_lib.rdzv_watch_next, self._pointer, ms, byref(result)), timeout)
        return list(_take(result))

    def __iter__(self) -> Watch:
        return self

    def __next__(self) -> Entry:
        while True:
            try:
                return self._taken.popleft()
            except IndexError:
                changes = self.changes()
                self._taken.extend(changes)

    def close(self) -> None:
        _lib.rdzv_watch_close(self._pointer)


class Connection(_Object):
    """Two parties that have met by name. Closing or dropping it tells the other."""

    def __init__(self, store: Store, pointer: c_void_p) -> None:
        super().__init__(pointer, _lib.rdzv_connection_free, _lib.rdzv_connection_fd)
        self._store = store

    @property
    def value(self) -> Any:
        """The other side's payload. After start_connect, this waits for it."""
        if not _lib.rdzv_connection_value(self._pointer).data:
            self.wait_replied()
        value = _lib.rdzv_connection_value(self._pointer)
        data = ctypes.string_at(value.data, value.size)
        return json.loads(data) if value.kind == _abi.JSON else data

    @property
    def peer(self) -> str:
        """Such as "pid 4711 on node3"."""
        return str(_lib.rdzv_connection_peer(self._pointer).decode(errors="replace"))

    @property
    def gone(self) -> bool:
        """Whether either side has closed or died, or contact with it was lost."""
        return self.wait_gone(0)

    @property
    def cause(self) -> str | None:
        """Why it is gone: "closed", "died" or "host_lost". After the last, the other side may still
        be running. None while it is not gone."""
        return _cause(self._pointer) if self.gone else None

    def reply(self, value: object) -> None:
        """For the side that accepted, once."""
        _call(_lib.rdzv_connection_reply, self._pointer, _value(value))

    def confirm(self) -> None:
        """For the side that connected, if it likes: says that it has acted on the reply."""
        _call(_lib.rdzv_connection_confirm, self._pointer)

    def wait_replied(self, timeout: Seconds | None = None) -> bool:
        return self._reach(_c.REPLIED, timeout)

    def wait_confirmed(self, timeout: Seconds | None = None) -> bool:
        return self._reach(_c.CONFIRMED, timeout)

    def wait_gone(self, timeout: Seconds | None = None) -> bool:
        return self._reach(_c.GONE, timeout)

    def close(self, reason: str = "") -> None:
        """`reason` becomes part of the other side's error."""
        _lib.rdzv_connection_close(self._pointer, reason.encode(errors="replace"))

    def _reach(self, stage: int, timeout: Seconds | None) -> bool:
        return _wait(lambda ms: _call(_lib.rdzv_connection_wait, self._pointer, stage, ms), timeout)


class Listener(_Object):
    """A name that others connect to. Closing or dropping it gives up the name."""

    def __init__(self, store: Store, name: str, pointer: c_void_p) -> None:
        super().__init__(pointer, _lib.rdzv_listener_free, _lib.rdzv_listener_fd)
        self._store = store
        self.name: str = name

    def accept(self, timeout: Seconds | None = None) -> Connection:
        """The next connection, whose other side waits for reply(). It waits for ever, or raises
        Timeout after `timeout`. With fileno(), give 0."""
        seconds = _patience(timeout)
        if connection := self._accept(seconds):
            return connection
        raise self._nobody_came(seconds)

    def close(self) -> None:
        _lib.rdzv_listener_close(self._pointer)

    def _accept(self, seconds: float) -> Connection | None:
        made = c_void_p()
        accept = _lib.rdzv_listener_accept
        try:
            _wait(lambda ms: _call(accept, self._pointer, ms, byref(made)), seconds)
        except BaseException:
            _lib.rdzv_connection_free(made)
            raise
        return Connection(self._store, made) if made else None

    def _nobody_came(self, seconds: float) -> Timeout:
        return self._store._nobody(f"connected to {self.name!r}", seconds)


class Store(_Object):
    """A handle on a store, from open_store() or Job.store(). A `timeout` replaces the store's."""

    def __init__(self, pointer: c_void_p) -> None:
        super().__init__(pointer, _lib.rdzv_store_free, _lib.rdzv_store_fd)
        self.name: str = os.fsdecode(_lib.rdzv_store_name(pointer))

    @property
    def timeout(self) -> float:
        """Seconds, for each call."""
        return float(_lib.rdzv_store_timeout_ms(self._pointer)) / 1000

    @timeout.setter
    def timeout(self, seconds: Seconds | None) -> None:
        _lib.rdzv_store_set_timeout_ms(self._pointer, _milliseconds("timeout", seconds))

    def set(self, key: str, value: object, owned: bool = False) -> int:
        """Returns the write's revision. An owned key vanishes with this handle or its process."""
        entry = _c.Entry(_key(key), _value(value))
        return self._run(_c.SET, [entry], flags=_c.OWNED if owned else 0)[0].revision

    def set_many(self, values: Mapping[str, object], owned: bool = False) -> None:
        """Sets up to 1,024 keys, all or none."""
        entries = [_c.Entry(_key(key), _value(value)) for key, value in values.items()]
        self._run(_c.SET, entries, flags=_c.OWNED if owned else 0)

    def get(self, key: str, *, timeout: Seconds | None = None) -> Any:
        """Waits until the key exists."""
        return self.entry(key, timeout=timeout).value

    def get_many(self, keys: Iterable[str], *, timeout: Seconds | None = None) -> list[Any]:
        """Waits until they all exist, and gives them as they were at one moment."""
        return [entry.value for entry in self.entries(keys, timeout=timeout)]

    def entry(self, key: str, *, timeout: Seconds | None = None) -> Entry:
        """get(), with the revisions."""
        return self.entries([key], timeout=timeout)[0]

    def entries(self, keys: Iterable[str], *, timeout: Seconds | None = None) -> list[Entry]:
        return list(self._run(_c.GET, _keys(keys), timeout))

    def wait(self, keys: Iterable[str], *, timeout: Seconds | None = None) -> None:
        self._run(_c.WAIT, _keys(keys), timeout)

    def check(self, keys: Iterable[str]) -> bool:
        """Whether all the keys exist now."""
        return all(entry.revision != 0 for entry in self._run(_c.CHECK, _keys(keys)))

    def add(self, key: str, amount: int = 1) -> int:
        """Returns the sum. An absent counter is 0."""
        return int(self._run(_c.ADD, _keys([key]), amount=_amount(amount))[0].data)

    def append(self, key: str, data: bytes) -> None:
        self._run(_c.APPEND, [_c.Entry(_key(key), _appended(data))])

    def set_if(self, key: str, expected: object, value: object, owned: bool = False) -> bool:
        """Sets the key if it holds `expected`, or with None if it is absent. True if it wrote."""
        entries = [_c.Entry(_key(key), _value(value))]
        return self._run(_c.SET_IF, entries, None, **_condition(expected, owned)).wrote

    def compare_set(self, key: str, expected: object, value: object) -> Any:
        """Sets the key if it holds `expected`, or if it is absent and that is None, "" or b"".
        Returns what it holds now, or None if it is still absent. set_if() tells who wrote."""
        entries = [_c.Entry(_key(key), _value(value))]
        [held] = self._run(_c.COMPARE_SET, entries, None, **_expecting(expected))
        return held.value if held.revision != 0 else None

    def delete(self, key: str) -> bool:
        """Whether it existed."""
        return self._run(_c.DELETE, _keys([key]))[0].revision != 0

    def keys(self, prefix: str = "") -> list[str]:
        return [entry.key for entry in self._run(_c.KEYS, _keys([prefix]))]

    def items(self, prefix: str = "") -> dict[str, Any]:
        """The keys that start with `prefix`, and their values, as they all were at one moment."""
        return {entry.key: entry.value for entry in self._run(_c.LIST, _keys([prefix]))}

    def watch(self, prefix: str = "") -> Watch:
        made = c_void_p()
        _call(_lib.rdzv_store_watch, self._pointer, _key(prefix), byref(made))
        return Watch(self, made)

    def listen(self, name: str, value: object = None, *, backlog: int = 1024) -> Listener:
        """Takes `name` as an owned key. At most `backlog` connects may wait for a reply."""
        made = c_void_p()
        arguments = _key(name), _value(value), _integer("backlog", backlog, 1)
        _call(_lib.rdzv_store_listen, self._pointer, *arguments, byref(made))
        return Listener(self, name, made)

    def connect(self, name: str, value: object, *, timeout: Seconds | None = None) -> Connection:
        """Waits until somebody listens under `name`, accepts and replies."""
        connection = self.start_connect(name, value, timeout=timeout)
        try:
            connection.wait_replied()
        except BaseException:
            connection.close()
            raise
        return connection

    def start_connect(
        self, name: str, value: object, *, timeout: Seconds | None = None
    ) -> Connection:
        """connect() without the waiting."""
        made = c_void_p()
        limit = 0 if timeout is None else _milliseconds("timeout", timeout)
        start = _lib.rdzv_store_start_connect
        _call(start, self._pointer, _key(name), _value(value), limit, byref(made))
        return Connection(self, made)

    def poll(self, timeout: Seconds | None = 0) -> bool:
        """Whether anything has come for a watch, a listener or a connection. Raises KeyOwned if
        another process has taken an owned key while this one was out of reach."""
        return _wait(lambda ms: _call(_lib.rdzv_store_poll, self._pointer, ms), timeout)

    def close(self) -> None:
        """Gives up all that it owns. Calls in other threads raise Cancelled."""
        _lib.rdzv_store_close(self._pointer)

    def drop(self) -> None:
        """Ends the store for everybody. Each open handle then raises StoreLost once."""
        self._run(_c.DROP, [])

    def __repr__(self) -> str:
        return f"<rdma_rendezvous.Store {self.name!r}>"

    def _nobody(self, did: str, seconds: float) -> Timeout:
        hint = _lib.rdzv_store_hint(self._pointer).decode()
        return Timeout(f"nobody {did} within {seconds:g}s{hint and '. '}{hint}", "timeout")

    def _run(
        self,
        operation: int,
        entries: list[_c.Entry],
        timeout: Seconds | None = None,
        **more: object,
    ) -> _Result:
        with self._calling(operation, entries, timeout, **more) as call:
            result = c_void_p()
            _wait(lambda ms: _call(_lib.rdzv_store_call_wait, call, ms, byref(result)))
            return _take(result)

    @contextlib.contextmanager
    def _calling(
        self, operation: int, entries: list[_c.Entry], timeout: Seconds | None, **more: object
    ) -> Iterator[c_void_p]:
        request = _c.Request(
            struct_size=ctypes.sizeof(_c.Request),
            entries=(_c.Entry * len(entries))(*entries),
            count=len(entries),
            timeout_ms=0 if timeout is None else _milliseconds("timeout", timeout),
            operation=operation,
            **more,
        )
        call = c_void_p()
        try:
            _call(_lib.rdzv_store_start, self._pointer, byref(request), byref(call))
            yield call
        finally:
            _lib.rdzv_store_call_free(call)


def _connect(
    name: str | None,
    root: str | None,
    socket: str | os.PathLike[str] | None,
    timeout: Seconds | None,
    secret: str | None,
) -> Store:
    """To the local daemon, without waiting for the root."""
    options = _c.Options(
        struct_size=ctypes.sizeof(_c.Options),
        name=_c_string("name", name),
        root=_c_string("root", root),
        socket=_c_string("socket", socket),
        timeout_ms=0 if timeout is None else _milliseconds("timeout", timeout),
        flags=_c.NO_WAIT,
        secret=_c_string("secret", secret),
    )
    made = c_void_p()
    _call(_lib.rdzv_store_open, byref(options), byref(made))
    return Store(made)


def open_store(
    name: str | None = None,
    root: str | None = None,
    *,
    socket: str | os.PathLike[str] | None = None,
    timeout: Seconds | None = None,
    secret: str | None = None,
) -> Store:
    """Opens this user's store of that name at `root`, and creates it if there is none. What is not
    given comes from the RDMA_RENDEZVOUS_* variables. Each `secret` opens a store of its own."""
    store = _connect(name, root, socket, timeout, secret)
    try:
        store._run(_c.OPEN, [])
    except BaseException:
        store.close()
        raise
    return store
