"""A suggestion for an unknown name is the intended name, or there is none."""

import pytest

from ensemblecli.errors import suggest_closest
from ensemblecli.metrics import MetricCatalog
from ensemblecli.registry import MODEL_TYPES
from ensemblecli.spec.schema import CvSpec, EnsembleSpec

COLUMNS = ["Sale Price", "x1", "x2", "age", "latitude"]


@pytest.mark.parametrize(
    ("name", "choices", "expected"),
    [
        ("catboost", MODEL_TYPES, None),
        ("ngboost", MODEL_TYPES, None),
        ("linear_discriminant", MODEL_TYPES, None),
        ("xgbost", MODEL_TYPES, "xgboost"),
        ("xgb", MODEL_TYPES, "xgboost"),
        ("lgbm", MODEL_TYPES, "lightgbm"),
        ("RandomForestClassifier", MODEL_TYPES, "random_forest"),
        ("meta_model", EnsembleSpec.model_fields, "meta"),
        ("mehtod", EnsembleSpec.model_fields, "method"),
        ("n_folds", CvSpec.model_fields, "folds"),
        ("sale_price", COLUMNS, "Sale Price"),
        ("price", COLUMNS, "Sale Price"),
        ("x3", COLUMNS, None),
        ("wage", COLUMNS, None),
        ("longitude", COLUMNS, None),
        ("", COLUMNS, None),
    ],
)
def test_suggestion_is_the_intended_name_or_none(name, choices, expected):
    assert suggest_closest(name, choices) == (expected and f"Did you mean {expected!r}?")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("wape", None),
        ("wmape", None),
        ("smape", None),
        ("mase", None),
        ("rmspe", None),
        ("f2", None),
        ("rmes", "rmse"),
        ("logloss", "log_loss"),
        ("acuracy", "accuracy"),
        ("f1_score", "f1"),
    ],
)
def test_metric_acronym_with_another_letter_is_another_metric(name, expected):
    message = MetricCatalog().format_unknown_metric_error(name)

    assert (f"Did you mean {expected!r}?" if expected else "Choose from") in message
