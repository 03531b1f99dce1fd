"""The columns that hold one entry's predictions in a CSV file."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ensemblecli.metrics import Predictions


def to_label_array(values: np.ndarray, classes: Sequence[str]) -> pa.Array:
    """Convert class codes to class labels, with null for negative codes.

    For regression, `classes` is empty, and `values` are returned with null for NaN.
    """
    if not classes:
        return pa.array(values, mask=np.isnan(values))
    return pa.DictionaryArray.from_arrays(pa.array(values, mask=values < 0), pa.array(classes))


def get_bound_names(name: str) -> list[str]:
    """Return the column names of the lower and upper bound of the prediction column `name`."""
    return [f"{name}:low", f"{name}:high"]


def build_bound_columns(name: str, predictions: Predictions) -> dict[str, np.ndarray]:
    """Return the two columns of the prediction interval, or none if there is no interval."""
    if predictions.bounds is None:
        return {}
    bounds = np.ascontiguousarray(predictions.bounds.T)
    return dict(zip(get_bound_names(name), bounds, strict=True))


def build_probability_columns(
    prefix: str, predictions: Predictions, classes: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return a column of probabilities named `<prefix>:<class>` for each of `classes`."""
    return {f"{prefix}:{label}": predictions.values[:, code] for code, label in enumerate(classes)}


def build_prediction_columns(
    name: str, probability_prefix: str, predictions: Predictions, classes: Sequence[str]
) -> dict[str, Any]:
    """Return the prediction column `name`, followed by its probabilities or interval bounds."""
    if not classes:
        return {name: predictions.values, **build_bound_columns(name, predictions)}
    return {
        name: to_label_array(predictions.predicted_classes, classes),
        **build_probability_columns(probability_prefix, predictions, classes),
    }
