"""Importing this gives PyTorch the init_method "rdma-rendezvous://[ROOT[:PORT]][/JOB]".

    import rdma_rendezvous.torch
    torch.distributed.init_process_group("gloo", init_method="rdma-rendezvous://")

Each initialisation is a job of its own, with that job's store, so it never reads an earlier one's
keys. The job is left at the first initialisation after its process group has gone, unless the
program still holds it.
"""

from __future__ import annotations

import contextlib
import math
import sys
import weakref
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, unquote, urlparse

import torch.distributed as dist

import rdma_rendezvous
from rdma_rendezvous import _store_abi
from rdma_rendezvous import store as stores

__all__ = ["Store", "init_process_group", "job"]

_SCHEME = "rdma-rendezvous"
_MOST_KEYS_A_WRITE = 1024
_CHECK_SECONDS = 1.5

# PyTorch's C++ calls a Python store without holding a reference to it, and does not say when it
# has finished with one.
_kept: list[Store] = []
# The store of each initialisation, with its job, and the default process group that it serves, if
# it does. The latest comes last.
_open: dict[stores.Store, tuple[rdma_rendezvous.Job, weakref.ref[object] | None]] = {}


@contextlib.contextmanager
def _as_torch_errors() -> Iterator[None]:
    try:
        yield
    except ReferenceError as error:
        raise dist.DistStoreError("the store of a finished process group is closed") from error
    except rdma_rendezvous.Timeout as error:
        raise dist.DistStoreError(f"wait timeout: {error}") from error
    except rdma_rendezvous.Error as error:
        lost = error.code in ("no_daemon", "store_lost")
        raise (dist.DistNetworkError if lost else dist.DistStoreError)(str(error)) from error


def _seconds(timeout: timedelta) -> float:
    """To PyTorch, zero is no limit."""
    return timeout.total_seconds() or math.inf


def _bytes(value: str | bytes) -> bytes:
    if not isinstance(value, (str, bytes)):
        raise TypeError(f"a value is a str or bytes, not {type(value).__name__}")
    return value.encode() if isinstance(value, str) else value


class Store(dist.Store):  # type: ignore[misc]
    """One of our stores, with the calls, the results and the exceptions of TCPStore. Its keys are
    those that start with `prefix`."""

    def __init__(self, store: stores.Store, prefix: str = "torch/") -> None:
        super().__init__()
        self._store = store
        self._prefix = prefix
        _kept.append(self)

    def clone(self) -> Store:
        other = Store(self._store, self._prefix)
        other.set_timeout(self.timeout)
        return other

    def has_extended_api(self) -> bool:
        return True

    def set(self, key: str, value: str | bytes) -> None:
        self.multi_set([key], [value])

    @_as_torch_errors()
    def multi_set(self, keys: Sequence[str], values: Sequence[str | bytes]) -> None:
        if len(keys) != len(values):
            raise RuntimeError(f"multi_set got {len(keys)} keys but {len(values)} values")
        pairs = list(zip(self._names(keys), map(_bytes, values)))
        for first in range(0, len(pairs), _MOST_KEYS_A_WRITE):
            self._store.set_many(dict(pairs[first:][:_MOST_KEYS_A_WRITE]))

    def get(self, key: str) -> bytes:
        return self.multi_get([key])[0]

    @_as_torch_errors()
    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        entries = self._store.entries(self._names(keys), timeout=_seconds(self.timeout))
        return [entry.data for entry in entries]

    @_as_torch_errors()
    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        limit = self.timeout if timeout is None else timeout
        self._store.wait(self._names(keys), timeout=_seconds(limit))

    @_as_torch_errors()
    def check(self, keys: Sequence[str]) -> bool:
        # Monitors poll this, and must not hang with the daemon for the store's half an hour.
        names = stores._keys(self._names(keys))
        try:
            found = self._store._run(_store_abi.CHECK, names, _CHECK_SECONDS)
        except rdma_rendezvous.Timeout as error:
            raise dist.DistNetworkError(str(error)) from error
        return all(entry.revision != 0 for entry in found)

    @_as_torch_errors()
    def add(self, key: str, value: int) -> int:
        return self._store.add(self._prefix + key, value)

    @_as_torch_errors()
    def append(self, key: str, value: str | bytes) -> None:
        self._store.append(self._prefix + key, _bytes(value))

    @_as_torch_errors()
    def compare_set(
        self, key: str, expected_value: str | bytes, desired_value: str | bytes
    ) -> bytes:
        values = _bytes(expected_value), _bytes(desired_value)
        held = self._store.compare_set(self._prefix + key, *values)
        if held is None:
            return values[0]  # as TCPStore answers for a key that is absent
        # A counter is JSON to our store, and decimal text to PyTorch.
        return held if isinstance(held, bytes) else str(held).encode()

    @_as_torch_errors()
    def delete_key(self, key: str) -> bool:
        return self._store.delete(self._prefix + key)

    @_as_torch_errors()
    def list_keys(self) -> list[str]:
        return [key.removeprefix(self._prefix) for key in self._store.keys(self._prefix)]

    def num_keys(self) -> int:
        return len(self.list_keys())

    # The names by which C++ calls these two.
    deleteKey = delete_key
    getNumKeys = num_keys

    def _names(self, keys: Sequence[str]) -> list[str]:
        if isinstance(keys, str):
            raise TypeError("give a list of keys, not one str")
        return [self._prefix + key for key in keys]


def _join(url: str, timeout: timedelta) -> rdma_rendezvous.Job:
    parts = urlparse(url)
    numbers = {}
    for name, text in parse_qsl(parts.query, keep_blank_values=True):
        if name not in ("rank", "world_size") or not text.removeprefix("-").isdecimal():
            raise ValueError(
                f"{url} has {name}={text}, but takes only numbers for rank and world_size"
            )
        if int(text) != -1:
            numbers[name] = int(text)
    return rdma_rendezvous.join(
        unquote(parts.path.removeprefix("/")) or None,
        rank=numbers.get("rank"),
        size=numbers.get("world_size"),
        root=parts.netloc or None,
        timeout=_seconds(timeout),
        step="torch.distributed",  # so that it never meets a job of the program's own
    )


def _is_default_groups(store: Store) -> bool:
    inner = dist.distributed_c10d._get_default_store() if dist.is_initialized() else None
    while isinstance(inner, dist.PrefixStore):
        inner = inner.underlying_store
    return inner is store


def _open_store(member: rdma_rendezvous.Job, timeout: timedelta) -> tuple[stores.Store, Store]:
    """Also lets go of the stores and the jobs of process groups that have gone."""
    handle = member.store()
    for earlier, (_, group) in list(_open.items()):
        if group is not None and group() is None:
            del _open[earlier]
            earlier.close()
    _open[handle] = member, None
    # Ranks that wait for a hung one must be out of that collective before a shrink evicts anyone.
    member.timeout = max(member.timeout, 2 * _seconds(timeout))
    # The Store is kept for good, and must not keep the handle and its descriptor. A job may serve
    # one group after another, so each has keys of its own.
    store = Store(weakref.proxy(handle), f"torch/{member.rounds}/")
    store.set_timeout(timeout)
    return handle, store


def _rendezvous(
    url: str, timeout: timedelta = dist.constants.default_pg_timeout, **_: object
) -> Iterator[tuple[Store, int, int]]:
    with _as_torch_errors(), contextlib.ExitStack() as opening:
        member = opening.enter_context(_join(url, timeout))
        handle, store = _open_store(member, timeout)
        opening.pop_all()
    is_exiting = sys.is_finalizing  # by then, this module's names have gone
    try:
        yield store, member.rank, member.size
    finally:
        # init_process_group drops this generator as it returns. Other callers' jobs stay.
        if not is_exiting() and _is_default_groups(store):
            _open[handle] = member, weakref.ref(dist.group.WORLD)


def job() -> rdma_rendezvous.Job:
    """The job of the latest initialisation, also once its process group is destroyed. Its timeout
    is at least twice the group's."""
    if not _open:
        raise RuntimeError(f'no process group was initialised with init_method="{_SCHEME}://"')
    return next(reversed(_open.values()))[0]


def init_process_group(
    job: rdma_rendezvous.Job, backend: str | None = None, **options: Any
) -> None:
    """Makes the ranks of `job` PyTorch's default process group, as after a shrink or a grow. It is
    a collective call of that job. `options` are those of torch.distributed.init_process_group."""
    job.barrier()
    handle, store = _open_store(job, options.get("timeout") or dist.constants.default_pg_timeout)
    try:
        dist.init_process_group(backend, store=store, rank=job.rank, world_size=job.size, **options)
    except BaseException:
        del _open[handle]
        handle.close()
        raise
    _open[handle] = job, weakref.ref(dist.group.WORLD)


dist.register_rendezvous_handler(_SCHEME, _rendezvous)
