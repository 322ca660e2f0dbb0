"""Between the objects of pyverbs and the pointers of libibverbs.

pyverbs neither gives out its pointers nor takes one. In each of its classes the pointer is the
first member that is no Python object, so that is where this module reads and writes it.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import importlib
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from ctypes import c_int, c_uint32, c_void_p
from typing import Any

# Each class's module, what it is called, and a member that shows whether a pointer is the right
# one, with how many pointers and then 32-bit numbers come before that in the C struct.
_CLASSES: dict[str, tuple[str, str, tuple[str, int, int] | None]] = {
    "Context": ("device", "device", None),
    "PD": ("pd", "protection domain", ("handle", 1, 0)),
    "MR": ("mr", "memory region", ("rkey", 4, 2)),
    "CQ": ("cq", "completion queue", None),
    "CompChannel": ("cq", "completion channel", None),
    "SRQ": ("srq", "shared receive queue", None),
    "QP": ("qp", "queue pair", ("qp_num", 6, 1)),
}
_WORD = ctypes.sizeof(c_void_p)


class MemoryRegion(ctypes.Structure):
    """struct ibv_mr."""

    _fields_ = [
        ("context", c_void_p),
        ("pd", c_void_p),
        ("addr", c_void_p),
        ("length", ctypes.c_size_t),
        *((name, c_uint32) for name in ("handle", "lkey", "rkey")),
    ]


def _class(name: str) -> Any:
    return getattr(importlib.import_module(f"pyverbs.{_CLASSES[name][0]}"), name)


def _slot(thing: Any, name: str) -> c_void_p:
    kind, objects = _class(name), {id(member) for member in gc.get_referents(thing)}
    for offset in range(kind.__base__.__basicsize__, kind.__basicsize__, _WORD):
        slot = c_void_p.from_address(id(thing) + offset)
        if slot.value not in objects:
            return slot
    raise _unknown_form(name)


def _unknown_form(name: str) -> TypeError:
    return TypeError(f"this release of pyverbs keeps a {name} in a form that is not known")


def pointer_of(thing: Any, name: str, argument: str) -> c_void_p:
    module, called, proof = _CLASSES[name]
    if not isinstance(thing, _class(name)):
        raise TypeError(f"{argument} must be a pyverbs.{module}.{name}, not {type(thing).__name__}")
    address = None if isinstance(thing, _Closed) else _slot(thing, name).value
    if not address:
        raise ValueError(f"the {called} is closed")
    if proof:
        member, words, numbers = proof
        in_c = c_uint32.from_address(address + words * _WORD + numbers * ctypes.sizeof(c_int))
        if in_c.value != getattr(thing, member):
            raise _unknown_form(name)
    return c_void_p(address)


def address_of(mr: Any) -> int:
    """Where peers reach it. pyverbs registers a dma-buf at its offset, and leaves `buf` at 0."""
    is_dmabuf = isinstance(mr, importlib.import_module("pyverbs.mr").DmaBufMR)
    return int(mr.offset if is_dmabuf else mr.buf)


class _Closed:
    """What a lent object becomes. pyverbs would follow the null pointer."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name == "close" or name.startswith("_"):
            return super().__getattribute__(name)
        raise ValueError("this object was closed with its mesh, peer or device")


def _give_back(
    lent: Any,
    is_exiting: Callable[[], bool] = sys.is_finalizing,
    getpid: Callable[[], int] = os.getpid,
) -> None:
    """Puts back the pointer that it had, and closes that with all that the user made on it. A
    forked child leaves those to its parent."""
    if loan := lent.__dict__.pop("_loan", None):
        name, slot, own, lender = loan
        is_owner = lender.owner == getpid()
        slot.value = own if is_owner else None
        if is_exiting():  # this module may be gone
            return
        if is_owner:
            _class(name).close(lent)
        lent.__class__ = _subclasses(name)[1]


@functools.cache
def _subclasses(name: str) -> tuple[Any, Any]:
    """For while it is lent, and for afterwards."""
    members = {"close": lambda self: None, "__del__": _give_back}
    lent = type(name, (_class(name),), members)
    return lent, type(name, (_Closed, lent), {})


class Lender:
    """Owns an object of the verbs library, and shows its parts as objects of pyverbs, which keep
    it alive. Closing one of those does nothing."""

    def __init__(self, free: Any, *borrowed: object, made: int | None = None) -> None:
        self.made = c_void_p(made)  # or for the library to fill
        self._lock = threading.RLock()
        self._free = free
        self.owner = os.getpid()
        self._itself, self._number = weakref.ref(self), next(_numbers)
        self.borrowed = borrowed  # what must outlive it
        self._lent: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    @property
    def pointer(self) -> c_void_p:
        self.require_open()
        return self.made

    def require_open(self) -> None:
        if not self.made:
            raise ValueError("this object is closed")

    @contextlib.contextmanager
    def in_use(self) -> Iterator[c_void_p]:
        """Gives the pointer, or a null one if it is closed. Another thread's close() waits."""
        if not self.made:  # without the lock, which close() is waiting for
            yield c_void_p()
            return
        with self._lock:
            yield self.made

    def lend(self, name: str, address: int, /, *arguments: object, **keywords: object) -> Any:
        """With arguments, pyverbs first makes an object of its own from those, so that the user can
        make others on it."""
        self.require_open()
        if (known := self._lent.get(address)) is not None:
            return known
        kind = _subclasses(name)[0]
        lent = kind(*arguments, **keywords) if arguments or keywords else kind.__new__(kind)
        slot = _slot(lent, name)
        lent._loan = name, slot, slot.value, self
        slot.value = address
        self._lent[address] = lent
        pointer_of(lent, name, name)
        return lent

    def close(self) -> None:
        made, self.made = self.made, c_void_p()
        with self._lock:
            for lent in reversed(list(self._lent.values())):  # a PD before its Context
                _give_back(lent)
            self._lent.clear()
            self._free(made)
            self.borrowed = ()

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_exiting() or not self.made:
            return
        if self._itself() is None:  # only the collector of cycles clears that first
            _collected[self._number] = self
        else:
            self.close()


def _close_collected(phase: str, _details: object) -> None:
    """What the user made on a lender may be in its cycle, and goes only after every __del__. A
    newer lender may use an older one's PD."""
    while phase == "stop" and _collected:
        _collected.pop(max(_collected)).close()


_numbers = itertools.count()
_collected: dict[int, Lender] = {}
gc.callbacks.append(_close_collected)
