"""The declarations of rendezvous.h, for ctypes."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

SONAME = "librdma-rendezvous.so.1"
OK, PENDING = 0, 1
BYTES, JSON = 0, 1
WARNING, PROGRESS = 0, 1
NETWORK_AS_MESH, REPLACE, GROW = 1, 2, 4
ANY_NUMBER = 2**32 - 1
NO_COLOR = -1
CALLER_PYTHON = 2

NoticeHandler = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)


class Options(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("rank", c_int64),
        ("size", c_int64),
        ("job", c_char_p),
        ("root", c_char_p),
        ("hosts", c_char_p),
        ("hostfile", c_char_p),
        ("network", c_char_p),
        ("socket", c_char_p),
        ("timeout_ms", c_int64),
        ("retry_delay_ms", c_int64),
        ("flags", c_uint64),
        ("on_notice", NoticeHandler),
        ("context", c_void_p),
        ("step", c_char_p),
        ("caller", c_int64),
        ("secret", c_char_p),
    ]


class Part(ctypes.Structure):
    _fields_ = [("rank", c_uint32), ("kind", c_int), ("data", c_void_p), ("size", c_size_t)]


class Loss(ctypes.Structure):
    _fields_ = [("rank", c_uint32), ("cause", c_int)]


_OUT = POINTER(c_void_p)
# The result's type, then the arguments'.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "rdzv_join": (c_int, POINTER(Options), _OUT, _OUT),
    "rdzv_start_join": (c_int, POINTER(Options), _OUT, _OUT),
    "rdzv_leave": (None, c_void_p),
    "rdzv_job_rank": (c_uint32, c_void_p),
    "rdzv_job_size": (c_uint32, c_void_p),
    "rdzv_job_local_rank": (c_int64, c_void_p),
    "rdzv_job_local_size": (c_int64, c_void_p),
    "rdzv_job_host": (c_char_p, c_void_p, c_uint32),
    "rdzv_job_root": (c_char_p, c_void_p),
    "rdzv_job_rounds": (c_uint32, c_void_p),
    "rdzv_job_previous_rank": (c_int64, c_void_p, c_uint32),
    "rdzv_job_previous_rounds": (c_int64, c_void_p),
    "rdzv_job_name": (c_char_p, c_void_p),
    "rdzv_job_device": (c_char_p, c_void_p),
    "rdzv_job_timeout_ms": (c_int64, c_void_p),
    "rdzv_job_set_timeout_ms": (None, c_void_p, c_int64),
    "rdzv_job_set_step": (c_int, c_void_p, c_char_p, _OUT),
    "rdzv_job_fd": (c_int, c_void_p),
    "rdzv_start_exchange": (c_int, c_void_p, c_int, c_char_p, c_size_t, _OUT),
    "rdzv_start_exchange_each": (c_int, c_void_p, POINTER(Part), c_size_t, _OUT),
    "rdzv_start_barrier": (c_int, c_void_p, _OUT),
    "rdzv_start_shrink": (c_int, c_void_p, _OUT),
    "rdzv_start_shrink_evicting": (c_int, c_void_p, _OUT),
    "rdzv_start_grow": (c_int, c_void_p, c_uint32, c_uint32, _OUT),
    "rdzv_start_replace": (c_int, c_void_p, _OUT),
    "rdzv_start_split": (c_int, c_void_p, c_int64, c_int64, _OUT),
    "rdzv_take_job": (c_int, c_void_p, _OUT, _OUT),
    "rdzv_wait_for_loss": (
        c_int, c_void_p, c_int64, POINTER(POINTER(Loss)), POINTER(c_size_t), _OUT
    ),
    "rdzv_job_loss_fd": (c_int, c_void_p, POINTER(c_int), _OUT),
    "rdzv_loss_cause_name": (c_char_p, c_int),
    "rdzv_finish": (c_int, c_void_p, _OUT, _OUT),
    "rdzv_cancel": (None, c_void_p),
    "rdzv_result_count": (c_size_t, c_void_p),
    "rdzv_result_part": (Part, c_void_p, c_size_t),
    "rdzv_result_free": (None, c_void_p),
    "rdzv_error_message": (c_char_p, c_void_p),
    "rdzv_error_ranks": (POINTER(c_uint32), c_void_p, POINTER(c_size_t)),
    "rdzv_error_free": (None, c_void_p),
    "rdzv_code_name": (c_char_p, c_int),
    "rdzv_version": (c_char_p,),
}


def _library_path() -> str:
    if named := os.environ.get("RDMA_RENDEZVOUS_LIBRARY"):
        return named
    pointer = Path(__file__).resolve().with_name("library-folder")
    if pointer.is_file():
        beside = pointer.parent / pointer.read_text().strip() / SONAME
        if beside.is_file():
            return str(beside)
    return SONAME


def _prefer_pythons_cpp_runtime(path: Path) -> None:
    """A process gets one libstdc++, the first to be loaded. Ours would bring the system's, which
    may be too old for what conda's Python imports later."""
    runtime = Path(sys.base_prefix, "lib/libstdc++.so.6")
    if not (runtime.is_file() and path.is_file()):
        return
    needed = set(re.findall(rb"GLIBCXX_3[\d.]+\0", path.read_bytes()))
    offered = runtime.read_bytes()
    if needed and all(version in offered for version in needed):
        with contextlib.suppress(OSError):  # such as one for another word size
            ctypes.CDLL(str(runtime))


def _load() -> ctypes.CDLL:
    _prefer_pythons_cpp_runtime(Path(_library_path()))
    try:
        loaded = ctypes.CDLL(_library_path(), use_errno=True)
    except OSError as error:
        raise ImportError(
            f"{error}. Build or install rdma-rendezvous, "
            f"or set RDMA_RENDEZVOUS_LIBRARY to the path of {SONAME}"
        ) from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


library = _load()
