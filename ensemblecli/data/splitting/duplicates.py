"""Detection of duplicate rows, as distinct from rows that are equal by chance.

A table in which rows are equal by chance also has many rows that differ in exactly one column.
Duplication does not produce those, so their count estimates the number of chance matches.
"""

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.parallel import map_in_threads
from ensemblecli.parsing.raw_table import PARSER_THREADS

_MIN_DUPLICATE_FRACTION = 0.01
"""A smaller fraction of duplicate rows has a negligible effect on scores."""
_MIN_UNIQUE_ROWS = 20
_MIN_EXCESS_RATIO = 10
"""The ratio of observed to expected equal pairs that indicates duplication.

Dense regions of the feature space have several times the expected number by chance.
"""
_MIN_WIDESPREAD_EXCESS_RATIO = 2
"""The ratio that applies if most unique rows repeat, which a dense region does not explain."""
_MAX_DISCRETE_COLUMNS = 5
_MAX_SAMPLE_ROWS = 30_000
_MAX_SAMPLE_COLUMNS = 60


def encode_duplicate_groups(features: Features, y_true: np.ndarray) -> np.ndarray:
    """Return a code for each row, which is equal for rows with equal features and target."""
    return np.unique_inverse(_hash_rows(features, y_true)).inverse_indices


def has_duplicates(features: Features, y_true: np.ndarray) -> bool:
    """Return whether many more rows are equal than chance explains."""
    row_hashes = _hash_rows(features, y_true)
    occurrence_counts = np.unique_counts(row_hashes).counts
    max_unique_rows = (1 - _MIN_DUPLICATE_FRACTION) * len(row_hashes)
    if not _MIN_UNIQUE_ROWS <= len(occurrence_counts) <= max_unique_rows:
        return False
    if _are_repeats_of_levels(features, occurrence_counts):
        return False

    rows = np.random.default_rng(0).permutation(len(row_hashes))[:_MAX_SAMPLE_ROWS]
    observed_pairs = _count_equal_pairs(row_hashes[rows])
    expected_pairs = _estimate_chance_pairs(features, y_true, row_hashes, rows)
    is_widespread = np.median(occurrence_counts) > 1
    min_ratio = _MIN_WIDESPREAD_EXCESS_RATIO if is_widespread else _MIN_EXCESS_RATIO
    return observed_pairs > min_ratio * (expected_pairs + 1)


def _are_repeats_of_levels(features: Features, occurrence_counts: np.ndarray) -> bool:
    """Return whether the rows are equal because a few discrete columns repeat independently.

    Correlated categories have few rows that differ in one column, so that estimate misses them.
    Independent draws occur unequally often, while in copies of a table each count is a multiple.
    """
    sample = features.values[:_MAX_SAMPLE_ROWS]
    if features.token_matrices or sample.shape[1] > _MAX_DISCRETE_COLUMNS:
        return False
    is_discrete = not (np.nan_to_num(sample) % 1).any()
    has_few_levels = max(len(np.unique(column)) for column in sample.T) <= len(sample) / 4
    are_equally_frequent = np.gcd.reduce(occurrence_counts) > 1
    return is_discrete and has_few_levels and not are_equally_frequent


def _generate_multipliers(feature_count: int) -> np.ndarray:
    """Return fixed random integers of shape `(feature_count + 1, 2)`. The target's are last."""
    return np.random.PCG64(0).random_raw((feature_count + 1, 2))


def _hash_values(values: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """Return each row's dot product of its floats' 32-bit halves and `multipliers`, modulo 2⁶⁴."""
    halves = np.ascontiguousarray(values, float).reshape(len(values), -1).view(np.uint32)
    return np.einsum("ij,j->i", halves, multipliers.ravel())


def _hash_rows(features: Features, y_true: np.ndarray) -> np.ndarray:
    """Return a hash of each row. It is a sum over columns, so a column can be subtracted."""
    multipliers = _generate_multipliers(features.values.shape[1])
    blocks = np.array_split(features.values, PARSER_THREADS)
    arguments = [(block, multipliers[:-1]) for block in blocks if len(block)]
    row_hashes = np.concatenate(list(map_in_threads(_hash_values, arguments, PARSER_THREADS)))
    row_hashes += _hash_values(y_true, multipliers[-1])
    for feature_index, tokens in features.token_matrices.items():
        token_sums = tokens @ np.sqrt(np.arange(tokens.shape[1]))
        row_hashes += _hash_values(token_sums, multipliers[feature_index, ::-1])
    return row_hashes


def _count_equal_pairs(values: np.ndarray) -> float:
    counts = np.unique_counts(values).counts
    return float((counts * (counts - 1)).sum() / 2)


def _estimate_chance_pairs(
    features: Features, y_true: np.ndarray, row_hashes: np.ndarray, rows: np.ndarray
) -> float:
    """Return the expected number of pairs among `rows` that are equal by chance.

    Each column yields an estimate: the number of pairs that differ only in it, times the odds that
    two rows match in it. Similar rows match more often than random ones, so the estimates are
    summed rather than averaged.
    """
    feature_count = features.values.shape[1]
    multipliers = _generate_multipliers(feature_count)
    sample_hashes = row_hashes[rows]
    equal_pairs = _count_equal_pairs(sample_hashes)
    unequal_pairs = len(rows) * (len(rows) - 1) / 2 - equal_pairs

    expected_pairs = 0.0
    column_count = min(feature_count + 1, _MAX_SAMPLE_COLUMNS)
    for index in np.linspace(0, feature_count, column_count).astype(int):
        values = y_true[rows] if index == feature_count else features.values[rows, index]
        column_hashes = _hash_values(values, multipliers[index])
        matching_pairs = _count_equal_pairs(column_hashes) - equal_pairs
        nearly_equal_pairs = _count_equal_pairs(sample_hashes - column_hashes) - equal_pairs
        differing_pairs = max(unequal_pairs - matching_pairs, 1)
        expected_pairs += nearly_equal_pairs * matching_pairs / differing_pairs
    return expected_pairs
