"""`ens models`: descriptions of the registered model types."""

from typing import Any

from ensemblecli.errors import EnsError, suggest_name
from ensemblecli.registry import MODEL_TYPES
from ensemblecli.render.view import Note, Table, View
from ensemblecli.spec.parameters import list_canonical_names

_PREPROCESSING_BY_FAMILY = {
    "booster": "native categories",
    "tree": "category codes",
    "scaled": "one-hot, scaling",
}


def build_registry_view() -> View:
    """Build the output of `ens models`, which lists every model type."""
    records = [_describe_model_type(type_name) for type_name in MODEL_TYPES]
    rows = [
        [
            record["type"],
            "yes" if record["classifier"] else "",
            "yes" if record["regressor"] else "",
            record["preprocessing"],
        ]
        for record in records
    ]
    header = ["type", "classification", "regression", "preprocessing"]
    table = Table(header, rows, text_columns=(0, 1, 2, 3))
    note = Note("A type can also be the dotted path of any scikit-learn-style class.", tone="muted")
    return View(blocks=[table, note], data=records, records=records)


def build_model_type_view(type_name: str) -> View:
    """Build the output of `ens models TYPE`, which includes the type's parameters."""
    if type_name not in MODEL_TYPES:
        hint = suggest_name(type_name, MODEL_TYPES)
        raise EnsError(f"There is no model type {type_name!r}. {hint}")

    description = _describe_model_type(type_name)
    defaults = dict(MODEL_TYPES[type_name].defaults)
    parameter_names = list_canonical_names(type_name)
    data = description | {"defaults": defaults, "params": parameter_names}

    defaults_text = ", ".join(f"{name}: {value}" for name, value in defaults.items())
    record = description | {
        "early_stopping": "yes" if description["early_stopping"] else "no",
        "defaults": defaults_text or "the library's",
        "params": ", ".join(parameter_names),
    }
    header, *rows = [[key, value or "none"] for key, value in record.items()]
    return View(blocks=[Table(header, rows, text_columns=(0, 1))], data=data, records=[record])


def _describe_model_type(type_name: str) -> dict[str, Any]:
    model_type = MODEL_TYPES[type_name]
    preprocessing = _PREPROCESSING_BY_FAMILY[model_type.family]
    if not model_type.supports_missing:
        preprocessing += ", imputing"
    return {
        "type": type_name,
        "classifier": model_type.classifier,
        "regressor": model_type.regressor,
        "preprocessing": preprocessing,
        "early_stopping": model_type.supports_early_stopping,
    }
