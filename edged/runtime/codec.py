"""Stages' results as msgpack. An array that lies in the frame's slot travels as its address."""

from __future__ import annotations

from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import msgpack

from edged.core.picture import Pixels

_ARRAY = 1


def encode(value: Any, slot: Pixels | None) -> bytes:
    """With no slot every array is copied, so the result outlives the frame."""
    return msgpack.encode(value, enc_hook=partial(_encode_numpy, slot))


def decode(data: bytes, kind: type, slot: Pixels) -> Any:
    return msgpack.decode(
        data, type=kind, ext_hook=partial(_decode_array, slot), dec_hook=lambda _, array: array
    )


def plain(value: Any) -> Any:
    """The value as JSON gives it back. Raises if JSON cannot hold it."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_to_builtin))


def _to_builtin(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be sent to another process")


def _encode_numpy(slot: Pixels | None, value: Any) -> Any:
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        return _to_builtin(value)
    content: int | bytes
    if slot is not None and value.flags.c_contiguous and np.may_share_memory(value, slot):
        content = value.ctypes.data - slot.ctypes.data
    else:
        content = value.tobytes()
    return msgpack.Ext(_ARRAY, msgpack.encode((value.dtype.str, value.shape, content)))


def _decode_array(slot: Pixels, _code: int, data: memoryview) -> Any:
    dtype, shape, content = msgpack.decode(data)
    if isinstance(content, int):
        return np.ndarray(shape, dtype, slot, offset=content)
    return np.ndarray(shape, dtype, content)
