"""Translation of pydantic's validation errors into one message for each invalid value."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from ensemblecli.errors import suggest_closest, suggest_name
from ensemblecli.spec.document import KeyPath, Problem
from ensemblecli.spec.schema import (
    ISO_DATE_PATTERN,
    POSITIVE_SPAN_PATTERN,
    SPAN_PATTERN,
    EnsembleSpec,
    ModelSpec,
    Spec,
)

_USER_KEYED_FIELDS = ("models", "ensembles", "params", "types")
"""The fields whose keys are names that the user chooses."""
_PATTERN_DESCRIPTIONS = {
    SPAN_PATTERN: "a span such as 7d, in s, m, h, d, w, mo or y",
    POSITIVE_SPAN_PATTERN: "a span above 0 such as 30d, in s, m, h, d, w, mo or y",
    ISO_DATE_PATTERN: "a date such as 2024-04-01",
}


def translate_validation_error(error: ValidationError, content: Any) -> Iterator[Problem]:
    """Yield a problem for each invalid value in `content`, the input that raised `error`.

    pydantic reports an error for each member of a union. Those are merged into one.
    """
    details_by_path: dict[KeyPath, list[Any]] = {}
    for detail in error.errors():
        path = _resolve_path(detail["loc"], content)
        details_by_path.setdefault(path, []).append(detail)

    for path, details in details_by_path.items():
        details_by_type = {detail["type"]: detail for detail in details}
        if "extra_forbidden" in details_by_type:
            yield path, f"there is no key {path[-1]!r} here. {_suggest_key(path)}"
        elif "missing" in details_by_type:
            missing_key = details_by_type["missing"]["loc"][-1]
            yield path, f"`{missing_key}` is missing."
        elif not any(_is_descendant(other_path, path) for other_path in details_by_path):
            yield path, _describe_invalid_value(details)


def has_child(node: Any, key: str | int) -> bool:
    """Return whether `node` is a list with the index `key`, or a mapping with that key."""
    if isinstance(node, list):
        return isinstance(key, int) and key < len(node)
    return isinstance(node, dict) and key in node


def _resolve_path(error_location: KeyPath, content: Any) -> KeyPath:
    """Return the keys of `error_location` that are in `content`. It also names union members."""
    path: KeyPath = ()
    node = content
    for key in error_location:
        if has_child(node, key):
            path = (*path, key)
            node = node[key]
    return path


def _is_descendant(path: KeyPath, ancestor: KeyPath) -> bool:
    return len(path) > len(ancestor) and path[: len(ancestor)] == ancestor


def _describe_invalid_value(details: list[Any]) -> str:
    """Return a message that lists what each of pydantic's errors for one value expected."""
    rules = []
    literals = []
    for detail in details:
        pattern = detail.get("ctx", {}).get("pattern")
        if pattern in _PATTERN_DESCRIPTIONS:
            rules.append(_PATTERN_DESCRIPTIONS[pattern])
        elif "dictionary" in detail["msg"]:
            rules.append("a mapping")
        else:
            rules.append(detail["msg"].removeprefix("Input should be "))
        # For a `Literal`, the context is a text such as "'soft', 'hard' or 'median'".
        literal_text = str(detail.get("ctx", {}).get("expected"))
        literals += literal_text.split("'")[1::2]

    value = details[0]["input"]
    expected = " or ".join(dict.fromkeys(rules))
    message = f"{value!r:.60} is not allowed. Expected: {expected}."
    hint = suggest_closest(value, literals) if isinstance(value, str) else None
    return f"{message} {hint}" if hint else message


def _suggest_key(path: KeyPath) -> str:
    """Return a hint for the unknown key that ends `path`."""
    section = _find_section_class(path[:-1])
    key = str(path[-1])
    hint = suggest_name(key, section.model_fields)
    if section is not ModelSpec:
        return hint
    if key in EnsembleSpec.model_fields:
        return "An ensemble goes under `ensembles`."
    return f"{hint} The library's own parameters go under `params`."


def _find_section_class(path: KeyPath) -> type[BaseModel]:
    """Return the pydantic model that validates the mapping at `path`."""
    section: type[BaseModel] = Spec
    is_user_key = False
    for key in path:
        field = None if is_user_key else section.model_fields.get(str(key))
        is_user_key = field is not None and key in _USER_KEYED_FIELDS
        if field is None:
            continue
        # A breadth-first search of the nested type arguments: the queue grows during the loop.
        annotations = [field.annotation]
        for annotation in annotations:
            annotations += get_args(annotation)
            if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                section = annotation
    return section
