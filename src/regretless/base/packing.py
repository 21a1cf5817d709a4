"""The container of saved agents and snapshots: a header, a checksum, then MessagePack.

It holds only numbers, strings, lists, maps and arrays. Reading it builds nothing else. Arrays
follow the MessagePack, so that large ones are copied without holding up other threads.
"""

import functools
import math
import struct
import zlib
from typing import Any, SupportsFloat

import msgspec
import numpy as np

MAGIC = b"regretless agent\n"
VERSION = 2
#: What a file holds. Its reader checks the structure.
Content = dict[str, Any]
Pieces = list[bytes | memoryview]

_HEADER, _LENGTH = struct.Struct("<HIQ"), struct.Struct("<Q")
_INLINE, _AFTER = 1, 2
_DTYPES = {
    np.dtype(code).str
    for code in ["?", "i1", "u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"]
}


def _encode(value: object, after: Pieces | None = None) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.str in _DTYPES:
        if after is None:
            code, content = _INLINE, value.tobytes()
        else:
            code, content = _AFTER, _LENGTH.pack(sum(map(len, after)))
            after.append(value.flatten().view(np.uint8).data)
        fields = value.dtype.str, value.shape, content
        return msgspec.msgpack.Ext(code, msgspec.msgpack.encode(fields))
    if isinstance(value, SupportsFloat):
        return float(value)
    raise TypeError(f"a {type(value).__name__} cannot be saved; use numbers, strings and arrays")


def _decode(code: int, data: memoryview, after: bytes | memoryview = b"") -> object:
    dtype, shape, content = msgspec.msgpack.decode(data, type=tuple[str, tuple[int, ...], bytes])
    if code not in (_INLINE, _AFTER) or dtype not in _DTYPES or min(shape, default=0) < 0:
        raise ValueError("it holds an unknown kind of value")
    start = int.from_bytes(content, "little") if code == _AFTER else 0
    end = start + math.prod(shape) * np.dtype(dtype).itemsize
    return (
        np.frombuffer(after[start:end] if code == _AFTER else content, dtype).reshape(shape).copy()
    )


to_bytes = msgspec.msgpack.Encoder(enc_hook=_encode, decimal_format="number").encode
from_bytes = msgspec.msgpack.Decoder(ext_hook=_decode).decode


def comes_back(value: object) -> bool:
    """Return whether unpacking would give the same types, as it does not for a tuple or a set."""
    if type(value) is dict:
        return all(map(comes_back, [*value, *value.values()]))
    if type(value) is list:
        return all(map(comes_back, value))
    plain = type(value) in (str, bytes, int, float, bool, type(None), np.ndarray)
    return plain or isinstance(value, np.generic)


def copied(content: Content) -> Pieces:
    """Return a body for `sealed`, which later changes to the content do not reach."""
    after: Pieces = []
    hook = functools.partial(_encode, after=after)
    tree = msgspec.msgpack.Encoder(enc_hook=hook, decimal_format="number").encode(content)
    return [_LENGTH.pack(len(tree)), tree, *after]


def sealed(body: Pieces) -> Pieces:
    checksum = functools.reduce(lambda so_far, piece: zlib.crc32(piece, so_far), body, 0)
    return [MAGIC + _HEADER.pack(VERSION, checksum, sum(map(len, body))), *body]


def pack(content: Content) -> bytes:
    return b"".join(sealed(copied(content)))


def version(data: bytes) -> int:
    """Return the format version of data that `unpack` has accepted."""
    return int(_HEADER.unpack_from(data, len(MAGIC))[0])


def unpack(data: bytes | memoryview, name: str) -> Content:
    """Invert `pack`. `name` says in errors what was being read."""
    start = len(MAGIC) + _HEADER.size
    if not data or data[: len(MAGIC)] != MAGIC[: len(data)]:
        raise ValueError(f"{name} is not a saved regretless agent")
    if len(data) < start:
        raise ValueError(f"{name} is damaged: it is cut short")
    found, checksum, length = _HEADER.unpack_from(data, len(MAGIC))
    if not 1 <= found <= VERSION:
        raise ValueError(
            f"{name} has format version {found}, and this regretless reads up to {VERSION}; "
            "upgrade regretless"
        )
    body = memoryview(data)[start:]
    if len(body) != length or zlib.crc32(body) != checksum:
        fault = "it is cut short" if len(body) < length else "its checksum is wrong"
        raise ValueError(f"{name} is damaged: {fault}")
    first = _LENGTH.size if found > 1 else 0
    last = first + int.from_bytes(body[:first], "little") if first else length
    hook = functools.partial(_decode, after=body[last:])
    try:
        return msgspec.msgpack.decode(body[first:last], type=Content, ext_hook=hook)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
