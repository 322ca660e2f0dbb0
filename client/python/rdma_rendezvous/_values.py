"""Arguments on their way to the library, and results on their way back."""

from __future__ import annotations

import ctypes
import json
import math
import operator
import os
from collections.abc import Mapping
from ctypes import c_char_p, c_void_p
from datetime import timedelta
from typing import Any, Union

from . import _abi
from ._abi import library as _lib

Seconds = Union[float, timedelta]


def _integer(name: str, value: int, least: int) -> int:
    """ctypes would cut a number that does not fit, and so address another rank."""
    if not least <= operator.index(value) < 2**32:
        raise ValueError(f"{name} must be from {least} to {2**32 - 1}, not {value}")
    return operator.index(value)


def _seconds(duration: Seconds | None) -> float:
    if duration is None:
        return math.inf
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def _patience(timeout: Seconds | None) -> float:
    """For a wait, where 0 polls."""
    if not _seconds(timeout) >= 0:
        raise ValueError(f"timeout must be None or at least 0, not {timeout}")
    return _seconds(timeout)


def _milliseconds(name: str, duration: Seconds | None) -> int:
    seconds = _seconds(duration)
    if not seconds > 0:
        raise ValueError(f"{name} must be a positive number of seconds, not {seconds}")
    return math.ceil(min(seconds * 1000, 2**62))


def _c_string(name: str, value: str | os.PathLike[str] | None) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    encoded = os.fsencode(value)
    if not encoded or b"\0" in encoded:
        raise ValueError(f"{name} must not be empty or hold a NUL")
    return encoded


def _known(number: int) -> int | None:
    return None if number < 0 else number


def _descriptor(number: int) -> int:
    if number < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return number


def _color_and_key(color: int | None, key: int) -> tuple[int, int]:
    if not -(2**63) <= operator.index(key) < 2**63:
        raise ValueError(f"key must fit into 64 bits, and {key} does not")
    return _abi.NO_COLOR if color is None else _integer("color", color, 0), operator.index(key)


def _bounds(at_least: int, at_most: int | None) -> tuple[int, int]:
    most = _abi.ANY_NUMBER if at_most is None else _integer("at_most", at_most, 0)
    return _integer("at_least", at_least, 0), most


def _encode(value: object) -> tuple[int, bytes]:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return _abi.BYTES, bytes(value)
    return _abi.JSON, json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _parts(values: Mapping[int, object]) -> tuple[ctypes.Array[_abi.Part], object]:
    """The parts, and the bytes that they point to, which the caller must keep."""
    if not isinstance(values, Mapping):
        raise TypeError("exchange_each takes a mapping from ranks to values")
    encoded = [(_integer("a rank", rank, 0), *_encode(item)) for rank, item in values.items()]
    parts = (_abi.Part * len(encoded))()
    for index, (rank, kind, data) in enumerate(encoded):
        parts[index] = _abi.Part(rank, kind, ctypes.cast(c_char_p(data), c_void_p), len(data))
    return parts, encoded


def _decode(result: c_void_p) -> dict[int, Any]:
    values = {}
    for index in range(_lib.rdzv_result_count(result)):
        part = _lib.rdzv_result_part(result, index)
        data = ctypes.string_at(part.data, part.size)
        values[part.rank] = json.loads(data) if part.kind == _abi.JSON else data
    return values
