"""Wakes the asyncio tasks that wait on a store, all through one descriptor."""

from __future__ import annotations

import asyncio
import collections
import threading
import weakref
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from typing import TypeVar

from ._abi import library as _lib
from ._values import Seconds, _descriptor, _patience
from .store import Store, _call

_Result = TypeVar("_Result")
_NEWS_AT_ONCE = 256


class _Waiters:
    """Those of one store, in any number of loops."""

    def __init__(self, store: c_void_p) -> None:
        self.store = store
        self.descriptor = _descriptor(_lib.rdzv_store_news_fd(store))
        self.lock = threading.RLock()
        self.by_object: dict[int | None, dict[asyncio.Event, asyncio.AbstractEventLoop]] = {}
        self.by_loop: collections.Counter[asyncio.AbstractEventLoop] = collections.Counter()

    def add(self, pointer: c_void_p, woken: asyncio.Event, loop: asyncio.AbstractEventLoop) -> None:
        with self.lock:
            if self.by_loop[loop] == 0:
                loop.add_reader(self.descriptor, self.wake, loop)
            self.by_loop[loop] += 1
            self.by_object.setdefault(pointer.value, {})[woken] = loop

    def remove(self, pointer: c_void_p, woken: asyncio.Event) -> None:
        with self.lock:
            loop = self.by_object[pointer.value].pop(woken)
            if not self.by_object[pointer.value]:
                del self.by_object[pointer.value]
            self.by_loop[loop] -= 1
            if self.by_loop[loop] == 0:
                del self.by_loop[loop]
                loop.remove_reader(self.descriptor)

    def wake(self, running: asyncio.AbstractEventLoop) -> None:
        objects, count = (c_void_p * _NEWS_AT_ONCE)(), c_size_t(_NEWS_AT_ONCE)
        _call(_lib.rdzv_store_news, self.store, objects, byref(count))
        with self.lock:
            for pointer in objects[: count.value]:
                for woken, loop in list(self.by_object.get(pointer, {}).items()):
                    if loop is running:
                        woken.set()
                    elif not loop.is_closed():
                        loop.call_soon_threadsafe(woken.set)


_waiters: weakref.WeakKeyDictionary[Store, _Waiters] = weakref.WeakKeyDictionary()


async def until(
    attempt: Callable[[], _Result], store: Store, pointer: c_void_p, timeout: Seconds | None
) -> _Result:
    """Gives what `attempt` returns once that is true, or once the time has passed. It is tried
    again whenever the store has news for the C object."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + _patience(timeout)
    waiters = _waiters.get(store) or _waiters.setdefault(store, _Waiters(store._pointer))
    woken = asyncio.Event()
    waiters.add(pointer, woken, loop)
    try:
        while not (result := attempt()) and loop.time() < deadline:
            timer = loop.call_later(min(deadline - loop.time(), 3600), woken.set)
            try:
                await woken.wait()
            finally:
                timer.cancel()
            woken.clear()
        return result
    finally:
        waiters.remove(pointer, woken)
