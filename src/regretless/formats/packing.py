"""The container of saved agents and snapshots: a header, a checksum, then MessagePack.

It holds only numbers, strings, lists, maps and arrays. Reading it builds nothing else.
"""

import math
import struct
import zlib
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np

MAGIC = b"regretless agent\n"
VERSION = 1
_HEADER = struct.Struct("<HIQ")
_ARRAY = 1
_DTYPES = {
    np.dtype(code).str
    for code in ["?", "i1", "u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"]
}


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.str in _DTYPES:
        fields = value.dtype.str, value.shape, value.tobytes()
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(fields))
    if isinstance(value, Decimal) or hasattr(value, "__float__"):
        return float(value)
    raise TypeError(f"a {type(value).__name__} cannot be saved; use numbers, strings and arrays")


def _decode(code: int, data: memoryview) -> Any:
    dtype, shape, content = msgspec.msgpack.decode(data, type=tuple[str, tuple[int, ...], bytes])
    if code != _ARRAY or dtype not in _DTYPES:
        raise ValueError("it holds an unknown kind of value")
    array = np.frombuffer(content, dtype)
    if min(shape, default=0) < 0 or math.prod(shape) != array.size:
        raise ValueError("an array's shape does not match its content")
    return array.reshape(shape).copy()


to_bytes = msgspec.msgpack.Encoder(enc_hook=_encode, decimal_format="number").encode
from_bytes = msgspec.msgpack.Decoder(ext_hook=_decode).decode


def pack(content: dict[str, Any]) -> bytes:
    body = to_bytes(content)
    return MAGIC + _HEADER.pack(VERSION, zlib.crc32(body), len(body)) + body


def unpack(data: bytes, name: str) -> Any:
    """Invert `pack`. `name` says in errors what was being read."""
    start = len(MAGIC) + _HEADER.size
    if not data or not data.startswith(MAGIC[: len(data)]):
        raise ValueError(f"{name} is not a saved regretless agent")
    if len(data) < start:
        raise ValueError(f"{name} is damaged: it is cut short")
    version, checksum, length = _HEADER.unpack_from(data, len(MAGIC))
    if version != VERSION:
        raise ValueError(
            f"{name} has format version {version}, and this regretless reads version {VERSION}; "
            "upgrade regretless"
        )
    body = memoryview(data)[start:]
    if len(body) != length or zlib.crc32(body) != checksum:
        fault = "it is cut short" if len(body) < length else "its checksum is wrong"
        raise ValueError(f"{name} is damaged: {fault}")
    try:
        return from_bytes(body)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
