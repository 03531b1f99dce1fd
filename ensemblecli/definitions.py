"""Serialization of the classes and functions that a script or a notebook defines in `__main__`.

No other process can import them, and no file holds their current code. They are therefore pickled
by value, and identified by a digest of the pickle.
"""

import io
import operator
import pickle
import sys
import types
from collections.abc import Iterable
from typing import Any

import cloudpickle

from ensemblecli.errors import EnsError, get_first_line
from ensemblecli.hashing import compute_digest

_CACHE_ATTRIBUTES = ("_abc_impl", "__slotnames__")
"""Class attributes that Python fills at run time, which must not affect a digest."""


class _Pickler(cloudpickle.Pickler):
    """A pickler that also supports functions whose globals hold an unresolved `lazy import`."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.LazyImportType):
            # A reduction must be a call, so this one takes the resolved object out of a tuple.
            return operator.getitem, ((value.resolve(),), 0)
        return super().reducer_override(value)


class _CollectingPickler(_Pickler):
    """A pickler that records each top-level definition of `__main__` that it pickles."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.definitions: dict[str, Any] = {}

    def reducer_override(self, value: Any) -> Any:
        if _is_defined_in_main(value):
            name = value.__name__
            if vars(sys.modules["__main__"]).get(name) is value:
                self.definitions[name] = value
        return super().reducer_override(value)


class _DigestPickler(_Pickler):
    """A pickler that omits cloudpickle's random class identifiers. Its output is never loaded."""

    def persistent_id(self, value: Any) -> bytes | None:
        """Write each string in full, since pickle's memo depends on which ones are interned."""
        return ascii(value).encode() if type(value) is str else None

    def reducer_override(self, value: Any) -> Any:
        if not (isinstance(value, type) and _is_defined_in_main(value)):
            return super().reducer_override(value)
        attributes = {
            name: attribute
            for name, attribute in sorted(vars(value).items())
            if name not in _CACHE_ATTRIBUTES
        }
        return type, (value.__qualname__, value.__bases__, {}), attributes


def _is_defined_in_main(value: Any) -> bool:
    return isinstance(value, type | types.FunctionType) and value.__module__ == "__main__"


def serialize_object(value: object) -> bytes:
    """Pickle `value`. Any definitions of `__main__` that it refers to are pickled by value."""
    stream = io.BytesIO()
    _Pickler(stream).dump(value)
    return stream.getvalue()


def select_main_names(paths: Iterable[str]) -> list[str]:
    """Return `name` for each dotted path in `paths` that starts with `__main__.name`."""
    return [path.split(".")[1] for path in paths if path.startswith("__main__.")]


def serialize_definitions(names: Iterable[str]) -> bytes:
    """Pickle the attributes `names` of `__main__`, with the definitions that they refer to."""
    module = sys.modules["__main__"]
    definitions = {name: getattr(module, name) for name in names if hasattr(module, name)}
    stream = io.BytesIO()
    pickler = _CollectingPickler(stream)
    try:
        pickler.dump(definitions)
    except (pickle.PicklingError, TypeError) as error:
        raise EnsError(
            f"__main__.{', '.join(definitions)} cannot be sent to the training process "
            f"({get_first_line(error)}). Define it in a module that can be imported."
        ) from error
    pickler.dump(dict(pickler.definitions))
    return stream.getvalue()


def install_definitions(content: bytes) -> None:
    """Add the output of `serialize_definitions` to this process's `__main__`."""
    unpickler = pickle.Unpickler(io.BytesIO(content))
    definitions = unpickler.load()
    dependencies = unpickler.load()
    vars(sys.modules["__main__"]).update(dependencies | definitions)


def compute_definition_digest(value: Any) -> str:
    """Return a digest of a class or function, and of the globals that its code refers to."""
    stream = io.BytesIO()
    _DigestPickler(stream).dump(value)
    return compute_digest(stream.getvalue())
