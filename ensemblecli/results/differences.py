"""Descriptions of the differences in setup between two runs."""

from collections.abc import Iterator
from typing import Any

from ensemblecli.results.result import Result

_ENTRY_SECTIONS = ("models", "ensembles")


def list_differences(old: Result, new: Result) -> list[str]:
    """Describe each difference in the data, the folds, the spec and the library versions."""
    differences = []
    if not new.data.has_same_rows(old.data):
        differences.append(f"the data ({old.data.rows:,} → {new.data.rows:,} rows)")
    if new.cv.fingerprint != old.cv.fingerprint:
        differences.append("the folds")
    differences.extend(_describe_changes(old.spec, new.spec))
    differences.extend(_describe_changes(old.versions, new.versions))
    return differences


def _describe_changes(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Yield a description of each changed value at or below the dotted key `path`."""
    parent_path = path.rpartition(".")[0]
    if parent_path in _ENTRY_SECTIONS and (old is None or new is None):
        yield f"{path} added" if old is None else f"{path} removed"
        return

    # An unset section counts as an empty one, so that each key of the other side is listed.
    old_section = old or {}
    new_section = new or {}
    if isinstance(old_section, dict) and isinstance(new_section, dict) and (old or new):
        for key in old_section | new_section:
            child_path = f"{path}.{key}" if path else key
            yield from _describe_changes(old_section.get(key), new_section.get(key), child_path)
    elif old != new:
        yield f"{path}: {_format_value(old)} → {_format_value(new)}"


def _format_value(value: Any) -> str:
    return "unset" if value is None else str(value)
