"""The declarations of store.h, for ctypes."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from ._abi import library

NO_WAIT = 1
OWNED, OR_ABSENT, IF_ABSENT = 1, 2, 4
OPEN, GET, WAIT, CHECK, SET, ADD, APPEND, COMPARE_SET, DELETE, LIST, KEYS, SET_IF, DROP = range(13)
REPLIED, CONFIRMED, GONE = 1, 2, 3
CHANGES = ("put", "deleted", "synced", "reset")


class Options(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("root", c_char_p),
        ("socket", c_char_p),
        ("timeout_ms", c_int64),
        ("flags", c_uint64),
        ("secret", c_char_p),
    ]


class Value(ctypes.Structure):
    _fields_ = [("kind", c_int), ("data", POINTER(ctypes.c_char)), ("size", c_size_t)]


class Entry(ctypes.Structure):
    _fields_ = [
        ("key", c_char_p),
        ("value", Value),
        ("revision", c_uint64),
        ("owned_since", c_uint64),
        ("change", c_int),
    ]


class Request(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("entries", POINTER(Entry)),
        ("count", c_size_t),
        ("amount", c_int64),
        ("expected", Value),
        ("flags", c_uint64),
        ("timeout_ms", c_int64),
        ("operation", c_int64),
    ]


_OUT = POINTER(c_void_p)
# The result's type, then the arguments'.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "rdzv_store_open": (c_int, POINTER(Options), _OUT, _OUT),
    "rdzv_job_open_store": (c_int, c_void_p, _OUT, _OUT),
    "rdzv_store_close": (None, c_void_p),
    "rdzv_store_free": (None, c_void_p),
    "rdzv_store_name": (c_char_p, c_void_p),
    "rdzv_store_timeout_ms": (c_int64, c_void_p),
    "rdzv_store_set_timeout_ms": (None, c_void_p, c_int64),
    "rdzv_store_poll": (c_int, c_void_p, c_int64, _OUT),
    "rdzv_store_fd": (c_int, c_void_p),
    "rdzv_store_news_fd": (c_int, c_void_p),
    "rdzv_store_news": (c_int, c_void_p, _OUT, POINTER(c_size_t), _OUT),
    "rdzv_store_hint": (c_char_p, c_void_p),
    "rdzv_entries_wrote": (c_int, c_void_p),
    "rdzv_entries_count": (c_size_t, c_void_p),
    "rdzv_entries_at": (Entry, c_void_p, c_size_t),
    "rdzv_entries_free": (None, c_void_p),
    "rdzv_store_start": (c_int, c_void_p, POINTER(Request), _OUT, _OUT),
    "rdzv_store_call_wait": (c_int, c_void_p, c_int64, _OUT, _OUT),
    "rdzv_store_call_fd": (c_int, c_void_p),
    "rdzv_store_call_free": (None, c_void_p),
    "rdzv_store_watch": (c_int, c_void_p, c_char_p, _OUT, _OUT),
    "rdzv_watch_next": (c_int, c_void_p, c_int64, _OUT, _OUT),
    "rdzv_watch_fd": (c_int, c_void_p),
    "rdzv_watch_close": (None, c_void_p),
    "rdzv_watch_free": (None, c_void_p),
    "rdzv_store_listen": (c_int, c_void_p, c_char_p, Value, c_uint32, _OUT, _OUT),
    "rdzv_listener_accept": (c_int, c_void_p, c_int64, _OUT, _OUT),
    "rdzv_listener_fd": (c_int, c_void_p),
    "rdzv_listener_close": (None, c_void_p),
    "rdzv_listener_free": (None, c_void_p),
    "rdzv_store_start_connect": (c_int, c_void_p, c_char_p, Value, c_int64, _OUT, _OUT),
    "rdzv_connection_wait": (c_int, c_void_p, c_int, c_int64, _OUT),
    "rdzv_connection_fd": (c_int, c_void_p),
    "rdzv_connection_value": (Value, c_void_p),
    "rdzv_connection_peer": (c_char_p, c_void_p),
    "rdzv_connection_cause": (c_int, c_void_p),
    "rdzv_gone_cause_name": (c_char_p, c_int),
    "rdzv_connection_reply": (c_int, c_void_p, Value, _OUT),
    "rdzv_connection_confirm": (c_int, c_void_p, _OUT),
    "rdzv_connection_close": (None, c_void_p, c_char_p),
    "rdzv_connection_free": (None, c_void_p),
}

for _name, (_result, *_arguments) in _SIGNATURES.items():
    _function = getattr(library, _name)
    _function.restype, _function.argtypes = _result, _arguments
