"""Conversion between fitted objects and a JSON-compatible description with a binary blob.

Model files and the cache both store this form. A description identifies each object by its tag in
STORED_TYPES, under the key `part`, and never by its class, so classes can be renamed and moved.
"""

import math
from typing import Any, Protocol

import numpy as np

from ensemblecli.hashing import compute_digest
from ensemblecli.operators.basic import UnsupportedModelError
from ensemblecli.serialization.stored_names import STORED_TYPES

_ALIGNMENT_BYTES = 8
_NUMERIC_DTYPE_KINDS = "biuf"
_TAG_BY_CLASS = {stored_type.cls: tag for tag, stored_type in STORED_TYPES.items()}


class Migration(Protocol):
    """The hooks that `deserialize_value` needs to read an earlier format."""

    def read_file(self, name: str) -> Any:
        """Resolve a reference to another file in the model's archive."""

    def migrate(self, value: Any) -> Any:
        """Return the equivalent of a deserialized object in the current format."""


class _Serializer:
    """Describes values, and collects the bytes that the descriptions refer to in `blob`."""

    def __init__(self) -> None:
        self.blob = bytearray()
        self._offset_by_digest: dict[str, int] = {}

    def describe_value(self, value: Any) -> Any:
        """Return the JSON-compatible description of `value`."""
        match value:
            case np.generic():
                return value.item()
            case tuple():
                return [self.describe_value(item) for item in value]
            case bytes():
                return {"part": "bytes", "at": self._store_bytes(value), "size": len(value)}
            case np.ndarray():
                return self._describe_array(value)
            case {"part": _}:  # Without the wrapper, it would be read back as a tagged object.
                return {"part": "dict", "items": value}
            case None | str() | int() | float() | list() | dict():
                return value
        return self._describe_object(value)

    def _describe_array(self, array: np.ndarray) -> dict[str, Any]:
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        offset = self._store_bytes(array.tobytes())
        return {"part": "array", "at": offset, "type": array.dtype.str, "shape": array.shape}

    def _describe_object(self, value: Any) -> dict[str, Any]:
        tag = _TAG_BY_CLASS.get(type(value))
        if tag is None:
            raise UnsupportedModelError(f"the class {type(value).__name__}")

        description = {"part": tag}
        for key, attribute in STORED_TYPES[tag].attributes.items():
            description[key] = self.describe_value(getattr(value, attribute))
        return description

    def _store_bytes(self, content: bytes) -> int:
        """Return the offset of `content` in the blob. Identical content is stored only once."""
        digest = compute_digest(np.frombuffer(content, np.uint8))
        if digest not in self._offset_by_digest:
            self._offset_by_digest[digest] = len(self.blob)
            padding = bytes(-len(content) % _ALIGNMENT_BYTES)
            self.blob.extend(content + padding)
        return self._offset_by_digest[digest]


def serialize_value(value: Any) -> tuple[Any, bytearray]:
    """Return the description of `value`, and the blob with the bytes of its arrays.

    Raises UnsupportedModelError for a class outside STORED_TYPES, such as a library's estimator.
    """
    serializer = _Serializer()
    description = serializer.describe_value(value)
    return description, serializer.blob


def deserialize_value(description: Any, blob: bytes, migration: Migration | None = None) -> Any:
    """Invert `serialize_value`. Lists become tuples, and arrays are views of `blob`."""
    match description:
        case list():
            return tuple(deserialize_value(item, blob, migration) for item in description)
        case {"part": "dict", "items": items}:
            return items
        case {"part": "bytes", "at": offset, "size": size}:
            return blob[offset : offset + size]
        case {"part": "array", "at": offset, "type": dtype, "shape": shape} if _is_numeric(dtype):
            return np.frombuffer(blob, dtype, count=math.prod(shape), offset=offset).reshape(shape)
        case {"part": "file", "name": file_name} if migration:
            return migration.read_file(file_name)
        case {"part": tag, **stored_fields}:
            cls, attribute_by_key = STORED_TYPES[tag]
            arguments = {
                attribute_by_key[str(key)]: deserialize_value(field_description, blob, migration)
                for key, field_description in stored_fields.items()
            }
            value = cls(**arguments)
            return migration.migrate(value) if migration else value
    return description


def _is_numeric(dtype: str) -> bool:
    return np.dtype(dtype).kind in _NUMERIC_DTYPE_KINDS
