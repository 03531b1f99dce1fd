"""Synthetic inputs that a model file stores with their outputs, to verify itself when it loads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemblecli.data.columns.column import Column, compute_feature_ranges, iter_readings
from ensemblecli.data.columns.tokens import tokenize_texts
from ensemblecli.data.features import Features

PROBE_COUNT = 12
_MISSING_FRACTION = 0.15


@dataclass(frozen=True)
class Probes:
    """Inputs of shape `(PROBE_COUNT, feature_count)`, and the model's outputs when it was saved."""

    inputs: np.ndarray
    outputs: np.ndarray


def generate_probe_inputs(
    columns: Sequence[Column], required_names: Sequence[str], features: Features
) -> np.ndarray:
    """Draw rows in the range of `features`, with missing values and unseen levels among them.

    Columns are drawn independently and each number interpolates between two rows, so no probe is
    a training row.
    """
    rng = np.random.default_rng(0)
    shape = (PROBE_COUNT, features.values.shape[1])
    row_indices = rng.integers(len(features), size=(2, *shape))
    start_values, end_values = np.take_along_axis(features.values[None], row_indices, axis=1)
    inputs = start_values + rng.uniform(0.1, 0.9, shape) * (end_values - start_values)

    required_name_set = set(required_names)
    for column, feature_range in iter_readings(columns):
        if column.type == "category":
            code_count = len(column.levels) + 1  # The last code is an unseen level.
            inputs[:, feature_range.start] = rng.integers(code_count, size=PROBE_COUNT)

        is_missing = rng.random(PROBE_COUNT) < _MISSING_FRACTION
        is_missing |= column.name not in required_name_set
        missing_value = 0 if column.type == "text" else np.nan  # A text's feature is its length.
        inputs[is_missing, feature_range.start : feature_range.stop] = missing_value
    return inputs.astype(np.float32)


def build_probe_features(columns: Sequence[Column], inputs: np.ndarray) -> Features:
    """Return `inputs` as features, with no tokens in any text column."""
    feature_ranges = compute_feature_ranges(columns)
    token_matrices = {}
    for column in columns:
        if column.type == "text":
            _, empty_matrix = tokenize_texts([""] * len(inputs))
            token_matrices[feature_ranges[column.name].start] = empty_matrix
    return Features(inputs.astype(float), token_matrices)
