"""A reader for the attributes of an estimator in a skops file, which runs none of its code.

It works whichever version of scikit-learn wrote the file, and without scikit-learn installed.
"""

import io
import json
import zipfile
from functools import cache
from typing import Any

import numpy as np

from ensemblecli.models.backends import list_backends
from ensemblecli.operators import ubjson


def read_attributes(content: bytes) -> Any:
    """Return a stub object with the class name and the attributes of the saved estimator."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    return _decode_node(json.loads(archive.read("schema.json")), archive)


def _decode_node(node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    """Decode a node of skops' schema, whose arrays and bytes are files in `archive`."""
    content: Any = node.get("content")
    match node["__loader__"]:
        case "JsonNode":
            return json.loads(content)
        case "DictNode":
            return {key: _decode_node(child, archive) for key, child in content.items()}
        case "NdArrayNode" if node["type"] == "numpy":
            array = np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)
            return array[()]  # This unwraps a scalar, and leaves any other array unchanged.
        case "ListNode" | "TupleNode" | "NdArrayNode":
            return [_decode_node(child, archive) for child in content]
        case "BytesNode" | "BytearrayNode":
            return archive.read(node["file"])
        case "ObjectNode" | "TreeNode" if content:
            state = _decode_node(content, archive)
            return _build_object(node["__module__"], node["__class__"], state)
    return None  # Functions, types and random states, which no prediction needs.


def _build_object(module_name: str, class_name: str, state: Any) -> Any:
    """Build a real booster, or a stub with the attributes in `state` for any other class."""
    for backend in list_backends():
        if module_name == backend.native_module:
            return backend.from_bytes(_extract_booster(backend.name, state))

    stub = _create_stub_class(module_name, class_name)()
    if isinstance(state, dict):
        vars(stub).update(state)
    return stub


@cache
def _create_stub_class(module_name: str, class_name: str) -> type:
    """Create an empty class that has only the module and the name of the original."""
    return type(class_name, (), {"__module__": module_name})


def _extract_booster(library: str, state: dict[str, Any]) -> bytes:
    """Return the model, in its library's format, from the `__getstate__` of a booster."""
    if library == "lightgbm":
        return state["_handle"].encode()

    # XGBoost's state is a UBJSON object with its settings and, last, its model. Only the model is
    # portable between versions.
    snapshot = state["handle"]
    model_key = ubjson.encode_key("Model")
    model_start = snapshot.index(model_key) + len(model_key)
    return snapshot[model_start:-1]
