"""An encoder for the subset of Universal Binary JSON (UBJSON) that XGBoost's model format uses."""

import struct
from typing import Any

import numpy as np

_TYPE_MARKERS = frozendict(i4=b"l", i8=b"L", f4=b"d", u1=b"U")
"""UBJSON's marker for each NumPy type code."""


def encode_value(value: Any) -> bytes:
    """Encode a string, an integer, a list or a dict. `bytes` are treated as already encoded."""
    match value:
        case bytes():
            return value
        case str():
            return b"S" + encode_key(value)
        case int():
            return b"L" + struct.pack(">q", value)
        case list():
            return b"[" + b"".join(map(encode_value, value)) + b"]"
    return b"{" + encode_members(value) + b"}"


def encode_key(key: str) -> bytes:
    """Encode an ASCII object key: its length, then its characters."""
    return b"L" + len(key).to_bytes(8) + key.encode()


def encode_members(members: dict[str, Any]) -> bytes:
    """Encode the keys and values of an object, without the enclosing braces."""
    return b"".join(encode_key(key) + encode_value(value) for key, value in members.items())


def encode_array_header(dtype: np.dtype, length: int) -> bytes:
    """Encode the header of a typed array. Its elements must follow in big-endian byte order."""
    type_code = dtype.str[1:]
    return b"[$" + _TYPE_MARKERS[type_code] + b"#L" + length.to_bytes(8)
