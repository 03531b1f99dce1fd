"""Normalization and comparison of the outputs of estimators."""

import numpy as np

from ensemblecli.errors import FitError
from ensemblecli.operators.arrays import Array, clip_values, get_namespace, normalize_rows

_MIN_PROBABILITY = 1e-300
_ABSOLUTE_TOLERANCE = 1e-4
"""The tolerance for a probability. For regression it is in standard deviations of the values."""
_RELATIVE_TOLERANCE = 1e-5
"""The relative error of a sum that a library computes in float32."""


def normalize_output(raw_output: Array, class_count: int) -> Array:
    """Convert an estimator's output to float64 in the standard shape.

    That is `(row_count,)` if `class_count` is 0, and otherwise `(row_count, class_count)` with
    positive rows that sum to 1. A single column of probabilities refers to the second class.
    """
    is_traced = hasattr(raw_output, "unwrap_spox")
    output = raw_output if is_traced else np.asarray(raw_output, float)
    if output.ndim == 1:
        output = output[:, None]
    column_count = output.shape[1]
    assert column_count is not None, "a traced operator lost its static column count"

    if not class_count:
        if column_count != 1:
            raise FitError(f"it predicts {column_count} values per row, but ens needs exactly one")
        return output[:, 0]

    if column_count == 1:
        output = get_namespace(output).concat([1 - output, output], axis=1)
    return normalize_rows(clip_values(output, _MIN_PROBABILITY, 1.0))


def are_predictions_close(actual: np.ndarray, expected: np.ndarray, class_count: int) -> bool:
    """Return whether every prediction agrees up to float32 rounding."""
    if actual.shape != expected.shape:
        return False

    absolute_tolerance = _ABSOLUTE_TOLERANCE
    finite_values = expected[np.isfinite(expected)]
    if not class_count and len(finite_values):
        absolute_tolerance *= finite_values.std()
    return np.allclose(
        actual, expected, rtol=_RELATIVE_TOLERANCE, atol=absolute_tolerance, equal_nan=True
    )
