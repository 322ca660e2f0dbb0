"""Jobs and stores whose calls are awaited, under asyncio.

    async with aio.join() as job:
        endpoints = await job.exchange({"qpn": 17})

Each class wraps the blocking one of the same name, which documents its calls and is its attribute
`blocking`. Calls wait on the library's descriptors, with no thread. Cancelling a task ends its
call, as Ctrl-C ends a blocking one.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Generator, Iterable, Mapping
from ctypes import byref, c_void_p
from typing import Any, Generic, NoReturn, ParamSpec, Protocol, TypeVar, cast

import rdma_rendezvous as _blocking

from . import _store_abi as _c
from . import _store_news
from . import store as _stores
from ._abi import OK
from ._abi import library as _lib
from ._values import Seconds, _bounds, _color_and_key, _encode, _parts, _patience, _seconds
from .store import Entry, _call, _expecting, _key, _keys, _take, _value

__all__ = ["Connection", "Job", "Listener", "Store", "Watch", "join", "open_store"]

# Closing a job does not wake its descriptor, so a waiting call looks this often.
_CLOSE_CHECK_SECONDS = 0.5


class _Closable(Protocol):
    def close(self) -> None:
        ...


_Wrapped = TypeVar("_Wrapped", bound=_Closable)
_HasTimeout = TypeVar("_HasTimeout", _blocking.Job, _stores.Store)
_Self = TypeVar("_Self", bound="_Wrapper[Any]")
_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")


async def _readable(descriptor: int, seconds: float) -> None:
    """It watches a copy, since a loop has one reader for a descriptor, and tasks may share one."""
    loop = asyncio.get_running_loop()
    woken = asyncio.Event()
    copy = os.dup(descriptor)
    timer = loop.call_later(min(seconds, 3600), woken.set)
    try:
        loop.add_reader(copy, woken.set)
        await woken.wait()
    finally:
        timer.cancel()
        loop.remove_reader(copy)
        os.close(copy)


async def _until(
    attempt: Callable[[], _Result],
    subject: _stores.Watch | _stores.Listener | _stores.Connection,
    timeout: Seconds | None,
) -> _Result:
    return await _store_news.until(attempt, subject._store, subject._pointer, timeout)


class _Wrapper(Generic[_Wrapped]):
    def __init__(self, blocking: _Wrapped) -> None:
        self.blocking: _Wrapped = blocking

    def close(self) -> None:
        self.blocking.close()

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


class _Timed(_Wrapper[_HasTimeout]):
    @property
    def timeout(self) -> float:
        return self.blocking.timeout

    @timeout.setter
    def timeout(self, seconds: Seconds | None) -> None:
        self.blocking.timeout = _seconds(seconds)


class Job(_Timed[_blocking.Job]):
    def __init__(self, blocking: _blocking.Job) -> None:
        super().__init__(blocking)
        self.rank: int = blocking.rank
        self.size: int = blocking.size
        self.name: str = blocking.name

    def __await__(self) -> Generator[Any, None, Job]:
        # So that any join() can be awaited, and not only a newcomer's.
        return self.__aenter__().__await__()

    async def exchange(self, value: object, *, step: str | None = None) -> list[Any]:
        kind, data = _encode(value)
        parts = await self._run(step, _lib.rdzv_start_exchange, kind, data, len(data))
        return list(parts.values())

    async def exchange_each(
        self, values: Mapping[int, object], *, step: str | None = None
    ) -> dict[int, Any]:
        parts, _kept = _parts(values)
        return await self._run(step, _lib.rdzv_start_exchange_each, parts, len(parts))

    async def barrier(self, *, step: str | None = None) -> None:
        await self._run(step, _lib.rdzv_start_barrier)

    async def split(
        self, color: int | None, key: int = 0, *, step: str | None = None
    ) -> Job | None:
        await self._run(step, _lib.rdzv_start_split, *_color_and_key(color, key))
        return None if color is None else self._take_job()

    async def shrink(self, *, evict: bool = False) -> Job:
        await self._run(None, _lib.rdzv_start_shrink_evicting if evict else _lib.rdzv_start_shrink)
        return self._take_job()

    async def grow(
        self, at_least: int = 0, at_most: int | None = None, *, step: str | None = None
    ) -> Job:
        await self._run(step, _lib.rdzv_start_grow, *_bounds(at_least, at_most))
        handle = self.blocking._take_handle()
        return Job(_blocking.Job(handle)) if handle.pointer else self

    async def replace(self) -> Job:
        await self._run(None, _lib.rdzv_start_replace)
        return self._take_job()

    async def wait_for_loss(self, timeout: Seconds | None = None) -> list[int]:
        now = asyncio.get_running_loop().time
        deadline = now() + _patience(timeout)
        descriptor = self.blocking.loss_fileno()
        while not (lost := self.blocking.wait_for_loss(0)) and now() < deadline:
            await _readable(descriptor, min(deadline - now(), _CLOSE_CHECK_SECONDS))
        return lost

    async def store(self) -> Store:
        job = self.blocking
        if not job._shares_store:
            await self.barrier()
        store = job._open_store()
        if not job._shares_store:
            await self.barrier()
            job._shares_store = True
        return Store(store)

    def _take_job(self) -> Job:
        return Job(_blocking.Job(self.blocking._take_handle()))

    async def _run(self, step: str | None, start: Any, *arguments: object) -> dict[int, Any]:
        with self.blocking._calling(step, start, *arguments) as (descriptor, finish):
            while (parts := finish()) is None:
                await _readable(descriptor, _CLOSE_CHECK_SECONDS)
            return parts


class Watch(_Wrapper[_stores.Watch]):
    async def changes(self, timeout: Seconds | None = None) -> list[Entry]:
        return await _until(lambda: self.blocking.changes(0), self.blocking, timeout)

    def __aiter__(self) -> Watch:
        return self

    async def __anext__(self) -> Entry:
        taken = self.blocking._taken
        if not taken:
            changes = await self.changes()
            taken = self.blocking._taken
            taken.extend(changes)
        return taken.popleft()


class Connection(_Wrapper[_stores.Connection]):
    @property
    def value(self) -> Any:
        return self.blocking.value

    @property
    def peer(self) -> str:
        return self.blocking.peer

    @property
    def gone(self) -> bool:
        return self.blocking.gone

    @property
    def cause(self) -> str | None:
        return self.blocking.cause

    def reply(self, value: object) -> None:
        self.blocking.reply(value)

    def confirm(self) -> None:
        self.blocking.confirm()

    def close(self, reason: str = "") -> None:
        self.blocking.close(reason)

    async def wait_confirmed(self, timeout: Seconds | None = None) -> bool:
        return await _until(lambda: self.blocking.wait_confirmed(0), self.blocking, timeout)

    async def wait_gone(self, timeout: Seconds | None = None) -> bool:
        return await _until(lambda: self.blocking.wait_gone(0), self.blocking, timeout)


class Listener(_Wrapper[_stores.Listener]):
    async def accept(self, timeout: Seconds | None = None) -> Connection:
        listener = self.blocking
        seconds = _patience(timeout)
        made = await _until(lambda: listener._accept(0), listener, seconds)
        if made is None:
            raise listener._nobody_came(seconds)
        return Connection(made)


class Store(_Timed[_stores.Store]):
    async def set(self, key: str, value: object, owned: bool = False) -> int:
        entries = [_c.Entry(_key(key), _value(value))]
        return (await self._run(_c.SET, entries, flags=_c.OWNED if owned else 0))[0].revision

    async def set_many(self, values: Mapping[str, object], owned: bool = False) -> None:
        entries = [_c.Entry(_key(key), _value(value)) for key, value in values.items()]
        await self._run(_c.SET, entries, flags=_c.OWNED if owned else 0)

    async def get(self, key: str, *, timeout: Seconds | None = None) -> Any:
        return (await self.entry(key, timeout=timeout)).value

    async def get_many(self, keys: Iterable[str], *, timeout: Seconds | None = None) -> list[Any]:
        return [entry.value for entry in await self.entries(keys, timeout=timeout)]

    async def entry(self, key: str, *, timeout: Seconds | None = None) -> Entry:
        return (await self.entries([key], timeout=timeout))[0]

    async def entries(self, keys: Iterable[str], *, timeout: Seconds | None = None) -> list[Entry]:
        return list(await self._run(_c.GET, _keys(keys), timeout))

    async def wait(self, keys: Iterable[str], *, timeout: Seconds | None = None) -> None:
        await self._run(_c.WAIT, _keys(keys), timeout)

    async def check(self, keys: Iterable[str]) -> bool:
        return all(entry.revision != 0 for entry in await self._run(_c.CHECK, _keys(keys)))

    async def add(self, key: str, amount: int = 1) -> int:
        return int((await self._run(_c.ADD, _keys([key]), amount=_stores._amount(amount)))[0].data)

    async def append(self, key: str, data: bytes) -> None:
        await self._run(_c.APPEND, [_c.Entry(_key(key), _stores._appended(data))])

    async def set_if(self, key: str, expected: object, value: object, owned: bool = False) -> bool:
        entries = [_c.Entry(_key(key), _value(value))]
        condition = _stores._condition(expected, owned)
        return (await self._run(_c.SET_IF, entries, None, **condition)).wrote

    async def compare_set(self, key: str, expected: object, value: object) -> Any:
        entries = [_c.Entry(_key(key), _value(value))]
        [held] = await self._run(_c.COMPARE_SET, entries, None, **_expecting(expected))
        return held.value if held.revision != 0 else None

    async def drop(self) -> None:
        await self._run(_c.DROP, [])

    async def delete(self, key: str) -> bool:
        return (await self._run(_c.DELETE, _keys([key])))[0].revision != 0

    async def keys(self, prefix: str = "") -> list[str]:
        return [entry.key for entry in await self._run(_c.KEYS, _keys([prefix]))]

    async def items(self, prefix: str = "") -> dict[str, Any]:
        return {entry.key: entry.value for entry in await self._run(_c.LIST, _keys([prefix]))}

    def watch(self, prefix: str = "") -> Watch:
        return Watch(self.blocking.watch(prefix))

    def listen(self, name: str, value: object = None, *, backlog: int = 1024) -> Listener:
        return Listener(self.blocking.listen(name, value, backlog=backlog))

    async def connect(
        self, name: str, value: object, *, timeout: Seconds | None = None
    ) -> Connection:
        made = self.blocking.start_connect(name, value, timeout=timeout)
        try:
            await _until(lambda: made.wait_replied(0), made, None)
        except BaseException:
            made.close()
            raise
        return Connection(made)

    async def poll(self, timeout: Seconds | None = 0) -> bool:
        store = self.blocking
        return await _store_news.until(store.poll, store, store._pointer, timeout)

    async def _run(
        self,
        operation: int,
        entries: list[_c.Entry],
        timeout: Seconds | None = None,
        **more: object,
    ) -> _stores._Result:
        with self.blocking._calling(operation, entries, timeout, **more) as call:
            result = c_void_p()

            def has_ended() -> bool:
                return _call(_lib.rdzv_store_call_wait, call, 0, byref(result)) == OK

            await _store_news.until(has_ended, self.blocking, call, None)
            return _take(result)


class _Newcomer:
    """What join(grow=True) returns. It has no rank yet, and so is no Job."""

    def __init__(self, blocking: _blocking.Job) -> None:
        self._blocking = blocking

    async def __aenter__(self) -> Job:
        try:
            await Job(self._blocking)._run(None, None)
        except BaseException:
            self._blocking.close()
            raise
        self._blocking._note_place()
        return Job(self._blocking)

    async def __aexit__(self, *exception: object) -> None:
        self._blocking.close()

    def __await__(self) -> Generator[Any, None, Job]:
        return self.__aenter__().__await__()

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a newcomer has no {name} yet: await join(grow=True)")


def _typed_like(
    _model: Callable[_Arguments, object]
) -> Callable[[Callable[..., object]], Callable[_Arguments, Job]]:
    return lambda function: cast("Callable[_Arguments, Job]", function)


@_typed_like(_blocking.join)
def join(*arguments: Any, **options: Any) -> Job | _Newcomer:
    """Takes the arguments of rdma_rendezvous.join. It waits for no rank, and need not be awaited.
    With `grow` it must be, or be entered with `async with`, which waits until it is taken in."""
    if options.pop("grow", False):
        return _Newcomer(_blocking.join(*arguments, grow=_blocking._AWAITED, **options))
    return Job(_blocking.join(*arguments, **options))


async def open_store(
    name: str | None = None,
    root: str | None = None,
    *,
    socket: str | os.PathLike[str] | None = None,
    timeout: Seconds | None = None,
    secret: str | None = None,
) -> Store:
    store = Store(_stores._connect(name, root, socket, timeout, secret))
    try:
        await store._run(_c.OPEN, [])
    except BaseException:
        store.close()
        raise
    return store
