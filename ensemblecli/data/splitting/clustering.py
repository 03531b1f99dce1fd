"""Statistics of how alike the rows that share a value are, in the other columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pyarrow as pa

from ensemblecli.data.splitting.explained_variance import compute_explained_variance
from ensemblecli.parsing.date_formats import infer_date_formats
from ensemblecli.parsing.numbers import detect_decimal_evidence, read_numbers
from ensemblecli.parsing.raw_table import RawColumn
from ensemblecli.parsing.timestamps import has_iso_prefix

MIN_Z_SCORE = 3.5
MAX_SMALL_GROUP_SIZE = 8
_MIN_EXPLAINED_COLUMNS = 1.5
"""The sum over the other columns of the explained fraction, from which they identify an entity."""
_MIN_ROWS_AFTER_DEDUPLICATION = 1.5
_MIN_MEASUREMENT_LIKENESS = 0.7
_NEIGHBOR_COUNT = 4
_MAX_SAMPLE_COLUMNS = 30


@dataclass(frozen=True)
class GroupSample:
    """All rows of some of a column's repeated values."""

    rows: np.ndarray
    codes: np.ndarray
    """The index of each row's value among the sampled ones."""

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows of each value."""
        return np.bincount(self.codes)

    @staticmethod
    def from_codes(codes: np.ndarray, rows: np.ndarray) -> GroupSample:
        """Return the sample of those `rows` whose entry in `codes` repeats among them."""
        _, indices, sizes = np.unique(codes, return_inverse=True, return_counts=True)
        is_repeated = sizes[indices] > 1
        return GroupSample(rows[is_repeated], np.unique_inverse(codes[is_repeated]).inverse_indices)


class Clustering(Enum):
    """How much the rows of one value have in common."""

    NONE = auto()
    """No more than the rows of a category's level."""
    MODERATE = auto()
    """As much as an entity, or a level that has attributes, such as a product and its price."""
    STRONG = auto()
    """Most columns vary only slightly, as in repeated measurements of one entity."""


def measure_clustering(
    raw_column: RawColumn,
    other_columns: Sequence[RawColumn],
    sample: GroupSample,
    y_true: np.ndarray,
) -> Clustering:
    """Return how alike in `other_columns` the rows with equal values of `raw_column` are."""
    if raw_column.is_text and _has_dates(raw_column):
        return Clustering.NONE
    step = len(other_columns) // _MAX_SAMPLE_COLUMNS + 1
    variables = [_read_variable(column, sample.rows) for column in other_columns[::step]]
    y_sample = y_true[sample.rows]
    sizes = sample.sizes

    # Duplicate rows are alike in everything, and are grouped by another rule.
    matrix = np.column_stack([sample.codes, y_sample, *(values for values, _ in variables)])
    if len(np.unique(matrix, axis=0)) < _MIN_ROWS_AFTER_DEDUPLICATION * len(sizes):
        return Clustering.NONE

    # A category with about as many levels is another name for the same thing, and no evidence.
    fractions = [
        _compute_likeness(raw_column, sample, values, class_count)
        for values, class_count in variables
        if np.ptp(values) and class_count < len(sizes) / 2
    ]
    if not fractions:
        return Clustering.NONE
    measurement_count = sum(_MIN_MEASUREMENT_LIKENESS < item < 1 - 1e-9 for item in fractions)
    if measurement_count > max(1, len(fractions) / 2):
        return Clustering.STRONG
    if sum(fractions) >= min(_MIN_EXPLAINED_COLUMNS, len(fractions) / 2):
        return Clustering.MODERATE

    # The id alone can leak too. The sizes of a category's levels would vary like a Poisson count.
    are_regular = sizes.mean() <= MAX_SMALL_GROUP_SIZE and sizes.var() < (sizes.mean() - 2) / 4
    if are_regular and _compute_likeness(raw_column, sample, y_sample, class_count=0):
        return Clustering.MODERATE
    return Clustering.NONE


def _has_dates(raw_column: RawColumn) -> bool:
    """Return whether most values are dates, whose rows are alike without being an entity."""
    texts = raw_column.sample(10)
    return sum(bool(has_iso_prefix(text) or infer_date_formats(text)) for text in texts) > 5


def _read_variable(raw_column: RawColumn, rows: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the `values` and the `class_count` of `rows` for `compute_explained_variance`."""
    values = raw_column.values.take(rows)
    if raw_column.is_text:
        subset = RawColumn.from_array(values)
        decimal = "," if detect_decimal_evidence(subset) == {","} else "."
        numbers, is_invalid = read_numbers(subset, decimal)
        if is_invalid.mean() > 0.5:
            texts, codes = subset.dictionary_encoding
            return codes, len(texts)
    else:
        numbers = values.cast(pa.float64(), safe=False).to_numpy()
    return np.nan_to_num(numbers, posinf=0, neginf=0), 0


def _compute_likeness(
    raw_column: RawColumn, sample: GroupSample, values: np.ndarray, class_count: int
) -> float:
    """Return the fraction of variance that equal values explain, or 0 if chance may explain it.

    In a measurement such as an age, neighboring values explain as much, so the result is 0 too.
    """
    fraction, z_score = compute_explained_variance(sample.codes, values, class_count)
    if z_score <= MIN_Z_SCORE:
        return 0.0
    numbers, level_count = _read_variable(raw_column, sample.rows)
    if level_count:
        return fraction

    # Group each row with rows of the neighboring values, and none of its own value.
    order = np.argsort(numbers, kind="stable")
    value_ranks = np.unique_inverse(numbers[order]).inverse_indices
    row_positions = np.arange(len(order)) - np.searchsorted(value_ranks, value_ranks)
    neighbor_codes = value_ranks // _NEIGHBOR_COUNT * len(order) + row_positions
    neighbors = GroupSample.from_codes(neighbor_codes, order)
    neighbor_fraction, _ = compute_explained_variance(
        neighbors.codes, values[neighbors.rows], class_count
    )
    return 0.0 if neighbor_fraction > fraction / 2 else fraction
