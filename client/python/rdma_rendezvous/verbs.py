"""Describes and connects queue pairs of pyverbs, with the verbs library's GID and attributes.

    mine = verbs.describe(qp, job, regions=[mr])
    theirs = job.exchange(mine)[peer]
    verbs.connect(qp, mine, theirs)
    job.barrier()  # send nothing until the peer has connected too

An endpoint is a dict of the JSON that ranks in C and C++ send. The options are those of
rdzv_verbs_options that concern one queue pair, such as `gid_subnet` or `traffic_class`.
`answer_timeout` is in seconds.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import operator
from collections.abc import Iterable, Mapping
from ctypes import byref, c_char_p, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from . import Job, _abi, _check
from ._values import _c_string, _milliseconds

__all__ = ["activate", "connect", "describe"]

_TEXTS = "device", "gid_subnet"
_SIGNED = (
    "gid_index mtu read_depth ack_timeout retry_count rnr_retry rnr_timer service_level "
    "traffic_class hop_limit pkey_index access"
).split()
_UNSIGNED = "pkey", "answer_timeout"
_MOST_REGIONS = 8


class _Options(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        *((name, c_char_p) for name in _TEXTS),
        *((name, c_int32) for name in _SIGNED),
        ("mesh_pointers", c_void_p * 11),  # these two are only for connect_all
        ("mesh_numbers", c_int32 * 4),
        *((name, c_uint32) for name in _UNSIGNED),
    ]


class _Endpoint(ctypes.Structure):
    """Only the library looks inside. It fills as much of the room as its release has members."""

    _fields_ = [("struct_size", c_size_t), ("room", c_uint64 * 127)]

    def __init__(self) -> None:
        super().__init__(ctypes.sizeof(self))


class _QueuePair(ctypes.Structure):
    """The start of struct ibv_qp."""

    _fields_ = [("pointers", c_void_p * 6), ("handle", c_uint32), ("qp_num", c_uint32)]


def _load() -> ctypes.CDLL:
    path = Path(_abi.library._name).with_name("librdma-rendezvous-verbs.so.1")
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(f"{error}. It needs rdma-core's libibverbs") from None


_verbs = _load()
_libc = ctypes.CDLL(None)


def _call(function: Any, *arguments: object) -> None:
    error = c_void_p()
    function.restype = c_int
    _check(function(*arguments, byref(error)), error)


def _pointer_of(qp: Any) -> c_void_p:
    """pyverbs does not give out its ibv_qp, which is the first member of its class QP."""
    kind = importlib.import_module("pyverbs.qp").QP
    if not isinstance(qp, kind):
        raise TypeError(f"qp must be a pyverbs.qp.QP, not {type(qp).__name__}")
    address = c_void_p.from_address(id(qp) + kind.__base__.__basicsize__).value
    if not address:
        raise ValueError("the queue pair is closed")
    if _QueuePair.from_address(address).qp_num != qp.qp_num:
        raise TypeError("this release of pyverbs keeps its queue pairs in a form that is not known")
    return c_void_p(address)


def _options(given: Mapping[str, Any]) -> _Options:
    unset = dict.fromkeys(_SIGNED, -1)
    options = _Options(ctypes.sizeof(_Options), mesh_numbers=(-1,) * 4, **unset)
    for name, value in given.items():
        if name not in (*_TEXTS, *_SIGNED, *_UNSIGNED):
            raise TypeError(f"{name} is not an option of a queue pair")
        if value is None:
            continue
        if name == "answer_timeout":
            value = min(_milliseconds(name, value), 2**31 - 1)
        if name not in _TEXTS and not 0 <= operator.index(value) < 2**31:
            raise ValueError(f"{name} must be from 0 to {2**31 - 1}, not {value}")
        setattr(options, name, _c_string(name, value) if name in _TEXTS else value)
    return options


def _parse(endpoint: Mapping[str, Any]) -> _Endpoint:
    text = json.dumps(endpoint).encode()
    parsed = _Endpoint()
    _call(_verbs.rdzv_verbs_endpoint_from_json, text, c_size_t(len(text)), byref(parsed))
    return parsed


def describe(
    qp: Any, job: Job | None = None, *, regions: Iterable[Any] = (), **options: Any
) -> dict[str, Any]:
    """Chooses a port and a GID on the queue pair's device, and draws a PSN. `regions` are MRs that
    the peer may access. `job` supplies the local rank and the network file's "ibdev"."""
    shown = [{"addr": hex(mr.buf), "length": mr.length, "rkey": mr.rkey} for mr in regions]
    if len(shown) > _MOST_REGIONS:
        raise ValueError(f"an endpoint has at most {_MOST_REGIONS} regions, not {len(shown)}")
    endpoint = _Endpoint()
    arguments = _pointer_of(qp), byref(_options(options)), byref(endpoint)
    if job is None:
        _call(_verbs.rdzv_verbs_describe, None, *arguments)
    else:
        job._handle.attempt(_verbs.rdzv_verbs_describe, *arguments)
    text = c_char_p()
    _call(_verbs.rdzv_verbs_endpoint_to_json, byref(endpoint), byref(text))
    described: dict[str, Any] = json.loads(text.value or b"")
    _libc.free(text)
    return described | {"regions": shown} if shown else described


def connect(qp: Any, local: Mapping[str, Any], remote: Mapping[str, Any], **options: Any) -> None:
    """Takes an RC or UC queue pair from RESET or INIT to RTS. `local` is what the peer got."""
    ends = byref(_parse(local)), byref(_parse(remote))
    _call(_verbs.rdzv_verbs_connect, _pointer_of(qp), *ends, byref(_options(options)))


def activate(qp: Any, local: Mapping[str, Any], **options: Any) -> None:
    """Takes a UD queue pair from RESET or INIT to RTS, with the "qkey" in `local`."""
    end = byref(_parse(local))
    _call(_verbs.rdzv_verbs_activate, _pointer_of(qp), end, byref(_options(options)))
