"""The declarations of verbs.h and verbs_peers.h for ctypes, and keywords as their options."""

from __future__ import annotations

import ctypes
import json
import operator
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64
from ctypes import c_void_p
from pathlib import Path
from typing import Any

from . import _abi
from ._pyverbs import MemoryRegion, address_of, pointer_of
from ._values import _c_string, _integer, _milliseconds
from .store import _call

MOST_REGIONS, MOST_RAILS = 8, 64
_PROVE, _CHANNEL, _DMABUF, _RELAXED_ORDERING, _STRICT_ORDERING, _NO_PROBE = 1, 2, 4, 8, 16, 32

_ATTRIBUTES = (
    "gid_index mtu read_depth ack_timeout retry_count rnr_retry rnr_timer service_level "
    "traffic_class hop_limit pkey_index access"
).split()
_SIZES = "send_depth", "recv_depth", "max_sge", "max_inline"
_QUEUES = {"send_cq": "CQ", "recv_cq": "CQ", "srq": "SRQ"}
# The flags for False and for True.
_SWITCHES = {
    "prove": (0, _PROVE),
    "channel": (0, _CHANNEL),
    "relaxed_ordering": (_STRICT_ORDERING, _RELAXED_ORDERING),
    "probe": (_NO_PROBE, 0),
}
_TEXTS = "device", "gid_subnet", "gpu"
_OF_QUEUE_PAIR = {*_TEXTS, *_ATTRIBUTES, "pkey", "answer_timeout"}
_OF_MEMORY = {"buffer", "regions", "dmabuf_fd", "dmabuf_offset"}
# By what they are options of.
_KNOWN = {
    "a queue pair": _OF_QUEUE_PAIR,
    "this call": {*_OF_QUEUE_PAIR, *_OF_MEMORY, *_SIZES, *_QUEUES, *_SWITCHES}
    | {"peers", "rails", "queue_pairs"},
}


class Options(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("device", c_char_p),
        ("gid_subnet", c_char_p),
        *((name, c_int32) for name in _ATTRIBUTES),
        ("peers", POINTER(c_uint32)),
        ("peer_count", c_size_t),
        ("buffer", c_void_p),
        ("buffer_size", c_size_t),
        ("regions", POINTER(c_void_p)),
        ("region_count", c_size_t),
        ("region_addresses", POINTER(c_uint64)),
        ("region_address_count", c_size_t),
        *((name, c_void_p) for name in _QUEUES),
        *((name, c_int32) for name in _SIZES),
        *((name, c_uint32) for name in ("pkey", "answer_timeout", "rails", "queue_pairs")),
        ("send_ops", c_uint64),
        ("flags", c_uint64),
        ("gpu", c_char_p),
        ("dmabuf_fd", c_int64),
        ("dmabuf_offset", c_uint64),
    ]

    def __init__(self, given: Mapping[str, Any], of: str = "this call") -> None:
        super().__init__(ctypes.sizeof(self), **dict.fromkeys([*_ATTRIBUTES, *_SIZES], -1))
        self.borrowed: list[object] = []  # it lives as long as this does
        for name, value in given.items():
            if name not in _KNOWN[of]:
                raise TypeError(f"{name} is not an option of {of}")
            if value is not None:
                self._set(name, value)

    def _set(self, name: str, value: Any) -> None:
        if name in _TEXTS:
            setattr(self, name, _c_string(name, value))
        elif name in _SWITCHES:
            self.flags |= _SWITCHES[name][bool(value)]
        elif name in _QUEUES:
            setattr(self, name, pointer_of(value, _QUEUES[name], name))
            self.borrowed.append(value)
        elif name == "peers":
            ranks = [_integer("a peer", rank, 0) for rank in value]
            self.peers, self.peer_count = (c_uint32 * (len(ranks) + 1))(*ranks), len(ranks)
        elif name == "regions":
            regions = list(value)
            self.regions, self.region_addresses = region_arrays(regions)
            self.region_count = self.region_address_count = len(regions)
            self.borrowed += regions
        elif name == "buffer":
            self._set_buffer(value)
        elif name == "answer_timeout":
            self.answer_timeout = min(_milliseconds(name, value), 2**31 - 1)
        else:
            setattr(self, name, _bounded(name, value, 64 if name == "dmabuf_offset" else 31))
            self.flags |= _DMABUF if name == "dmabuf_fd" else 0

    def _set_buffer(self, buffer: Any) -> None:
        if isinstance(buffer, tuple):
            address, size = (_bounded("a buffer's address or size", part, 64) for part in buffer)
        else:
            size = memoryview(buffer).nbytes
            pinned = (ctypes.c_char * size).from_buffer(buffer)  # so it cannot be resized
            address = ctypes.addressof(pinned)
            self.borrowed.append(pinned)
        self.buffer, self.buffer_size = address, size


class Endpoint(ctypes.Structure):
    """Only the library looks inside. It fills as much of the room as it has members."""

    _fields_ = [("struct_size", c_size_t), ("room", c_uint64 * 127)]

    def __init__(self) -> None:
        super().__init__(ctypes.sizeof(self))


class Region(ctypes.Structure):
    _fields_ = [("address", c_uint64), ("length", c_uint64), ("rkey", c_uint32)]


class Rail(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("port", c_void_p),
        ("pd", POINTER(c_void_p)),  # whose first member is its context
        ("cq", c_void_p),
        ("mr", POINTER(MemoryRegion)),
        ("channel", c_void_p),
        ("why", c_char_p),
        ("send_depth", c_uint32),
        ("recv_depth", c_uint32),
    ]


_P = c_void_p
# The result's type, then the arguments'.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "endpoint_to_json": (c_int, _P, _P, _P),
    "endpoint_from_json": (c_int, c_char_p, c_size_t, _P, _P),
    "describe": (c_int, _P, _P, _P, _P, _P),
    "connect": (c_int, _P, _P, _P, _P, _P),
    "connect_peer": (c_int, _P, _P, c_uint32, _P, _P, _P),
    "activate": (c_int, _P, _P, _P, _P),
    "choose": (c_int, _P, _P, _P, _P),
    "device_rail": (POINTER(Rail), _P),
    "close": (None, _P),
    "connect_all": (c_int, _P, _P, _P, _P, _P),
    "decline": (c_int, _P, c_char_p, _P),
    "reconnect": (c_int, _P, _P, c_uint32, _P),
    "mesh_peers": (POINTER(c_uint32), _P, _P),
    "mesh_qp_count": (c_size_t, _P, c_uint32),
    "mesh_qp_at": (_P, _P, c_uint32, c_size_t),
    "mesh_remote_at": (_P, _P, c_uint32, c_size_t),
    "mesh_rail": (POINTER(Rail), _P, c_size_t),
    "mesh_free": (None, _P),
    "share": (c_int, _P, _P, _P, c_size_t, _P, c_size_t, _P, _P),
    "shared_regions": (POINTER(Region), _P, c_uint32, c_size_t, _P),
    "shared_free": (None, _P),
    "listen": (c_int, _P, c_char_p, _P, _P, _P, _P),
    "accept": (c_int, _P, c_int64, _P, _P),
    "listener_free": (None, _P),
    "dial": (c_int, _P, c_char_p, _P, _P, _P, _P, _P),
    "peer_qp": (_P, _P, c_size_t),
    "peer_remote": (_P, _P, c_size_t),
    "peer_rail": (POINTER(Rail), _P),
    "peer_connection": (_P, _P),
    "peer_free": (None, _P),
}


def _load() -> ctypes.CDLL:
    path = Path(_abi.library._name).with_name("librdma-rendezvous-verbs.so.1")
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(f"{error}. It needs rdma-core's libibverbs") from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, f"rdzv_verbs_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


library = _load()
_libc = ctypes.CDLL(None)


def _bounded(name: str, value: int, bits: int) -> int:
    if not 0 <= operator.index(value) < 2**bits:
        raise ValueError(f"{name} must be from 0 to {2**bits - 1}, not {value}")
    return operator.index(value)


def region_arrays(regions: list[Any]) -> tuple[ctypes.Array[c_void_p], ctypes.Array[c_uint64]]:
    """The pointers of MRs, and where peers reach each."""
    pointers = (c_void_p * len(regions))(*(pointer_of(mr, "MR", "a region") for mr in regions))
    return pointers, (c_uint64 * len(regions))(*map(address_of, regions))


def region_as_json(address: int, length: int, rkey: int) -> dict[str, Any]:
    return {"addr": hex(address), "length": length, "rkey": rkey}


def to_endpoint(endpoint: Mapping[str, Any]) -> Endpoint:
    text, parsed = json.dumps(endpoint).encode(), Endpoint()
    _call(library.rdzv_verbs_endpoint_from_json, text, len(text), byref(parsed))
    return parsed


def from_endpoint(pointer: object) -> dict[str, Any]:
    text = c_char_p()
    _call(library.rdzv_verbs_endpoint_to_json, pointer, byref(text))
    endpoint: dict[str, Any] = json.loads(text.value or b"")
    _libc.free(text)
    return endpoint
