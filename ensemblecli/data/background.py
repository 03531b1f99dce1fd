"""Background rows: the baseline against which the feature effects of a prediction are measured.

A single mean row would not do. A category has no mean, and the mean of a column that is dominated
by one value rarely occurs in the data. Such columns are distributed over several rows in proportion
to their training frequencies. Every other numeric column has its mean in all rows.
"""

import numpy as np

from ensemblecli.data.dataset import Dataset

BACKGROUND_ROW_COUNT = 8
_MAX_SAMPLE_ROWS = 50_000
_MIN_DOMINANT_FRACTION = 0.5
"""The fraction of rows with one value from which a column is not summarized by its mean."""
_ROUNDING_TOLERANCE = 1e-12


def compute_background_rows(data: Dataset) -> np.ndarray:
    """Return the background, of shape `(BACKGROUND_ROW_COUNT, feature_count)`.

    Each column is shuffled independently, so no background row is a training row.
    """
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(data.relative_weight)
    if len(rows) > _MAX_SAMPLE_ROWS:
        rows = np.sort(rng.choice(rows, _MAX_SAMPLE_ROWS, replace=False))
    weights = data.relative_weight[rows] / data.relative_weight[rows].sum()

    feature_count = data.features.values.shape[1]
    background = np.empty((BACKGROUND_ROW_COUNT, feature_count))
    for column, feature_range in data.iter_readings():
        row_order = rng.permutation(BACKGROUND_ROW_COUNT)
        summarize = _summarize_categories if column.levels else _summarize_numbers
        for feature_index in feature_range:
            feature = data.features.values[rows, feature_index]
            unique_values, codes = np.unique(feature, return_inverse=True)
            frequencies = np.bincount(codes, weights)
            background[row_order, feature_index] = summarize(unique_values, frequencies)
    return background


def _summarize_categories(values: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return the level at the midpoint of each quantile bin, with levels sorted by frequency."""
    order = np.argsort(-frequencies, kind="stable")
    cumulative_frequencies = np.cumsum(frequencies[order])
    midpoints = (np.arange(BACKGROUND_ROW_COUNT) + 0.5) / BACKGROUND_ROW_COUNT
    return values[order][np.searchsorted(cumulative_frequencies, midpoints)]


def _summarize_numbers(values: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return one value per background row, preserving the mean and the missing fraction."""
    summary = np.full(BACKGROUND_ROW_COUNT, np.nan)
    is_present = ~np.isnan(values)
    present_fraction = frequencies[is_present].sum()
    present_count = round(float(present_fraction) * BACKGROUND_ROW_COUNT)
    if not present_count:
        return summary

    values = values[is_present]
    frequencies = frequencies[is_present] / present_fraction
    if frequencies.max() < _MIN_DOMINANT_FRACTION:
        summary[:present_count] = values @ frequencies
    else:
        summary[:present_count] = _compute_bin_means(values, frequencies, present_count)
    return summary


def _compute_bin_means(values: np.ndarray, frequencies: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the mean of the sorted `values` in each of `bin_count` equal-frequency bins."""
    value_ends = np.cumsum(frequencies)
    value_starts = value_ends - frequencies
    bin_edges = np.linspace(0, 1, bin_count + 1)[:, None]

    # The frequency that each value contributes to each bin: (bin_count, value_count).
    overlap = np.minimum(value_ends, bin_edges[1:]) - np.maximum(value_starts, bin_edges[:-1])
    overlap[overlap < _ROUNDING_TOLERANCE] = 0
    return overlap / overlap.sum(axis=1, keepdims=True) @ values
