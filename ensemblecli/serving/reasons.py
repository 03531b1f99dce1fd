"""Explanation of predictions by each column's Shapley value, relative to the background rows.

The value of a coalition of columns is the model's output for a background row in which those
columns have the explained row's values. With few columns, every coalition is evaluated. Otherwise
the columns are switched one at a time, in fixed permutations and their reverses, which is exact
if columns interact only in pairs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ensemblecli.data.columns.column import Column, compute_feature_ranges
from ensemblecli.data.features import Features

_MAX_EXACT_COALITIONS = 512
_RELATIVE_PRECISION = 1e-9
"""Effects are rounded to about this fraction of the output, which hides any effect of batching."""
_MIN_OUTPUT_MAGNITUDE = 1e-200

PredictFunction = Callable[[Features], np.ndarray]
"""A model that returns shape `(row_count, 1)` for regression, or `(row_count, class_count)`."""


@dataclass(frozen=True)
class Coalitions:
    """The coalitions to evaluate, and each column's effect as a weighted sum of their values."""

    background_indices: np.ndarray
    """For each coalition, the background row that supplies the columns outside it."""
    membership: np.ndarray
    """Shape `(coalition_count, column_count)`: whether the column is in the coalition."""
    term_indices: np.ndarray
    """Shape `(column_count, term_count)`: the coalitions in the sum for the column's effect."""
    term_weights: np.ndarray
    """Shape `(column_count, term_count)`: the weight of each of those coalitions."""


def _enumerate_coalitions(column_count: int, background_weights: np.ndarray) -> Coalitions:
    """Build every coalition for every background row, which yields exact Shapley values."""
    # Bit j of a coalition's index says whether column j is in it.
    bits = (np.arange(2**column_count)[:, None] >> np.arange(column_count)) & 1
    membership = bits == 1

    # For n columns and k other members, a coalition has the Shapley weight 1 / (n * C(n - 1, k)).
    # It is added if the column is a member, and subtracted otherwise.
    other_member_counts = membership.sum(axis=1) - membership.T
    denominators = np.array(
        [column_count * math.comb(column_count - 1, size) for size in range(column_count)]
    )
    shapley_weights = np.where(membership.T, 1, -1) / denominators[other_member_counts]

    background_count = len(background_weights)
    background_indices = np.repeat(np.arange(background_count), len(membership))
    term_weights = np.kron(background_weights, shapley_weights)
    return Coalitions(
        background_indices=background_indices,
        membership=np.tile(membership, (background_count, 1)),
        term_indices=np.broadcast_to(np.arange(len(background_indices)), term_weights.shape),
        term_weights=term_weights,
    )


def _sample_coalitions(column_count: int, background_count: int) -> Coalitions:
    """Build the coalitions along one random permutation for each background row.

    Starting from the empty coalition, the columns join in that order and then leave in the same
    order. This cycle has `2 * column_count` coalitions, and two marginal contributions per column.
    """
    rng = np.random.default_rng(0)
    column_ranks = np.array([rng.permutation(column_count) for _ in range(background_count)])
    cycle_length = 2 * column_count

    has_joined = column_ranks[:, None, :] < np.arange(column_count)[:, None]
    membership = np.concatenate([has_joined, ~has_joined], axis=1)

    # A column joins after step `rank`, and leaves after step `column_count + rank`. Its four terms
    # are the coalitions before and after each of those steps.
    step_offsets = [0, 1, column_count, column_count + 1]
    signs = np.array([-1, 1, 1, -1])
    steps = (column_ranks[:, :, None] + step_offsets) % cycle_length
    cycle_starts = cycle_length * np.arange(background_count)[:, None, None]
    term_indices = (steps + cycle_starts).swapaxes(0, 1)
    term_weights = np.broadcast_to(signs / (2 * background_count), term_indices.shape)

    return Coalitions(
        background_indices=np.repeat(np.arange(background_count), cycle_length),
        membership=membership.reshape(-1, column_count),
        term_indices=term_indices.reshape(column_count, -1),
        term_weights=term_weights.reshape(column_count, -1),
    )


class ShapleyExplainer:
    """Computes the Shapley values of the columns in `required_names`.

    `background` has shape `(background_count, feature_count)`. The model is called on at most
    `batch_size` rows at a time.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        required_names: Sequence[str],
        background: np.ndarray,
        batch_size: int,
    ) -> None:
        self._batch_size = batch_size

        # The features of other columns stay assigned to column 0, since no model reads them.
        feature_ranges = compute_feature_ranges(columns)
        self._column_by_feature = np.zeros(background.shape[1], int)
        required_features: list[int] = []
        for column_index, name in enumerate(required_names):
            self._column_by_feature[feature_ranges[name]] = column_index
            required_features.extend(feature_ranges[name])

        # Rows are compared by their bytes, so that NaN equals NaN.
        row_keys = [row.tobytes().hex() for row in background[:, required_features]]
        distinct_rows = np.unique_all(row_keys)
        column_count = len(required_names)
        if len(distinct_rows.values) * 2**column_count <= _MAX_EXACT_COALITIONS:
            self._background = background[distinct_rows.indices]
            background_weights = distinct_rows.counts / len(background)
            self._coalitions = _enumerate_coalitions(column_count, background_weights)
        else:
            self._background = background
            self._coalitions = _sample_coalitions(column_count, len(background))

    @property
    def coalition_count(self) -> int:
        """The number of predictions needed to explain one row."""
        return len(self._coalitions.background_indices)

    def compute_effects(
        self, predict: PredictFunction, features: Features, output_indices: np.ndarray
    ) -> np.ndarray:
        """Compute Shapley values of shape `(row_count, len(required_names))`.

        `output_indices` selects, for each row, the column of `predict`'s output to explain.
        """
        values = self._evaluate_coalitions(predict, features, output_indices)
        coalitions = self._coalitions
        effects = (values[:, coalitions.term_indices] * coalitions.term_weights).sum(axis=2)

        magnitudes = abs(values).max(axis=1, keepdims=True).clip(_MIN_OUTPUT_MAGNITUDE)
        rounding_scales = 10.0 ** -np.floor(np.log10(_RELATIVE_PRECISION * magnitudes))
        # Adding 0.0 turns -0.0 into 0.0.
        return np.round(effects * rounding_scales) / rounding_scales + 0.0

    def _evaluate_coalitions(
        self, predict: PredictFunction, features: Features, output_indices: np.ndarray
    ) -> np.ndarray:
        """Compute the value of each coalition, in shape `(row_count, coalition_count)`."""
        pair_count = len(features) * self.coalition_count
        values = np.empty(pair_count)
        for start in range(0, pair_count, self._batch_size):
            stop = min(start + self._batch_size, pair_count)
            rows, coalition_indices = np.divmod(np.arange(start, stop), self.coalition_count)
            outputs = predict(self._mask_features(features, rows, coalition_indices))
            values[start:stop] = outputs[np.arange(len(rows)), output_indices[rows]]
        return values.reshape(len(features), self.coalition_count)

    def _mask_features(
        self, features: Features, rows: np.ndarray, coalition_indices: np.ndarray
    ) -> Features:
        """Return `rows` of `features`, with background values outside each row's coalition."""
        is_member = self._coalitions.membership[coalition_indices][:, self._column_by_feature]
        background_indices = self._coalitions.background_indices[coalition_indices]
        values = np.where(is_member, features.values[rows], self._background[background_indices])

        # A background row has no tokens.
        token_matrices = {}
        for feature_index, matrix in features.token_matrices.items():
            masked_matrix = matrix[rows].multiply(is_member[:, [feature_index]]).tocsr()
            masked_matrix.eliminate_zeros()
            token_matrices[feature_index] = masked_matrix
        return Features(values, token_matrices)


def select_largest_effects(effects: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the column indices and the values of each row's `count` largest absolute effects."""
    column_indices = np.argsort(-abs(effects), axis=1, kind="stable")[:, :count]
    return column_indices, np.take_along_axis(effects, column_indices, axis=1)
