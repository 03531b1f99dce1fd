"""The parameter names and aliases of each model type, with hints for unsupported names.

The names are read from parameters.json, so that a misspelling is caught without importing
the libraries. tests/generate.py writes that file from the installed libraries.
"""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from ensemblecli.errors import suggest_name
from ensemblecli.registry import find_registered_name

MANAGED_PARAMETERS = frozenset(
    """
    n_jobs nthread num_threads silent verbose verbosity num_class probability use_label_encoder
    enable_categorical
    """.split()
)
"""Parameters that `ens` sets itself. They are common in pasted code, so a spec may have them."""

_BASE_HINT = "Write `base:` beside `type`."
_EARLY_STOPPING_HINT = "Write `early_stopping: {patience: N, metric: NAME}` beside `type`."
_METRIC_HINT = _EARLY_STOPPING_HINT + " Reported metrics go under `metrics`."
_DEVICE_HINT = "Write `device: cuda` beside `type`."
_CATEGORY_HINT = "Write `data.types: {COLUMN: category}`."
_UNSUPPORTED_PARAMETER_HINTS = {
    "base_estimator": _BASE_HINT,
    "estimator": _BASE_HINT,
    "early_stopping_round": _EARLY_STOPPING_HINT,
    "early_stopping_rounds": _EARLY_STOPPING_HINT,
    "eval_metric": _METRIC_HINT,
    "metric": _METRIC_HINT,
    "scoring": _EARLY_STOPPING_HINT,
    "device": _DEVICE_HINT,
    "device_type": _DEVICE_HINT,
    "gpu_id": _DEVICE_HINT,
    "categorical_feature": _CATEGORY_HINT,
    "categorical_features": _CATEGORY_HINT,
    "multi_class": "Remove it: multiple classes are always fitted jointly.",
    "normalize": "Remove it: numbers are standardized unless you write `scale: false`.",
    "algorithm": "Remove it.",
}
_KEYWORD_VALUES = {"yes": True, "no": False, "on": True, "off": False, "None": None}
"""Values that YAML 1.2 reads as text, but that mean a constant in YAML 1.1 or Python."""


@cache
def _load_parameter_table() -> dict[str, dict[str, list[str]]]:
    return json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))


def _get_parameter_aliases(type_name: str) -> dict[str, list[str]]:
    """Return the aliases of each canonical name. An unregistered type has no names."""
    return _load_parameter_table().get(find_registered_name(type_name) or "", {})


def list_canonical_names(type_name: str) -> list[str]:
    """Return the names of the parameters that a spec can set, without their aliases."""
    return list(_get_parameter_aliases(type_name))


@cache
def get_alias_map(type_name: str) -> dict[str, str]:
    """Return a mapping from every name that a registered type accepts to its canonical name."""
    alias_map = {}
    for canonical_name, aliases in _get_parameter_aliases(type_name).items():
        for name in (canonical_name, *aliases):
            alias_map[name] = canonical_name
    if "random_state" in alias_map:
        alias_map["seed"] = "random_state"
    return alias_map


def canonicalize_params(type_name: str, params: dict[str, Any]) -> dict[str, Any]:
    """Return `params` under their canonical names, without `MANAGED_PARAMETERS`.

    The parameters of an unregistered class are returned unchanged.
    """
    alias_map = get_alias_map(type_name)
    if not alias_map:
        return dict(params)

    canonical_params = {}
    for name, value in params.items():
        canonical_name = alias_map.get(name, name)
        if canonical_name in MANAGED_PARAMETERS:
            continue
        if isinstance(value, str):
            value = _KEYWORD_VALUES.get(value, value)
        canonical_params[canonical_name] = value
    return canonical_params


def check_parameter_names(type_name: str, names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each unknown or duplicated name in `names`, with its error message.

    An unregistered class yields nothing, because it is checked when it is imported.
    """
    alias_map = get_alias_map(type_name)
    if not alias_map:
        return

    first_aliases: dict[str, str] = {}
    for name in names:
        if name in MANAGED_PARAMETERS:
            continue
        if name not in alias_map:
            hint = _UNSUPPORTED_PARAMETER_HINTS.get(name) or suggest_name(name, alias_map)
            yield name, f"{type_name} has no parameter {name!r} that a spec can set. {hint}"
            continue
        first_alias = first_aliases.setdefault(alias_map[name], name)
        if first_alias != name:
            yield name, f"{name!r} and {first_alias!r} are the same parameter. Keep one."
