"""Converters that run before pydantic's validation, to accept shorthand and NumPy values.

Each returns a value that it does not recognize unchanged, for pydantic to accept or reject.
"""

from datetime import date
from typing import Any

from pydantic import BaseModel

from ensemblecli.spec.document import SourceNumber

_LABEL_PARAMETERS = ("constant",)
"""Estimator parameters whose value is a class label, in which a number keeps its source text."""


def coerce_to_text(value: Any) -> Any:
    """Convert a boolean or a number to its YAML text, since it may be a label or a column name."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value)
    return value


def format_date(value: Any) -> Any:
    """Return a date or a datetime as ISO text, and any other value unchanged."""
    return value.isoformat() if isinstance(value, date) else value


def coerce_to_list(value: Any) -> Any:
    """Wrap a single scalar in a list."""
    return [value] if isinstance(value, str | int | float) else value


def coerce_to_json(value: Any) -> Any:
    """Convert YAML, Python and NumPy values to JSON types, recursively."""
    return _coerce_parameter("", value)


def expand_model_shorthand(value: Any) -> Any:
    """Expand a string to a model of that type."""
    return {"type": value} if isinstance(value, str) else value


def expand_switch(value: Any) -> Any:
    """Convert a true value to a mapping of default options, and a false value to None."""
    if isinstance(value, dict | BaseModel):
        return value
    text = str(value).lower()
    if text in ("false", "no", "off", "none"):
        return None
    if text in ("true", "yes", "on"):
        return {}
    return value


def _coerce_parameter(name: Any, value: Any) -> Any:
    if isinstance(value, SourceNumber):
        # `real` is the plain int or float.
        return value.text if name in _LABEL_PARAMETERS else value.real  # type: ignore[attr-defined]
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, dict):
        return {
            coerce_to_text(coerce_to_json(key)): _coerce_parameter(key, item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [_coerce_parameter(name, item) for item in value]
    return value
