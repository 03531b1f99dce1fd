"""The fraction of a variable's variance that a grouping of the rows explains."""

import numpy as np


def compute_explained_variance(
    codes: np.ndarray, values: np.ndarray, class_count: int
) -> tuple[float, float]:
    """Return the fraction of the variance of `values` between the groups `codes`, and its z-score.

    The fraction is adjusted for chance, like adjusted R². If `class_count` is 0, `values` are
    numbers and their ranks are used. Otherwise they are class codes, and the variance is that of
    their one-hot encoding.
    """
    codes = np.unique_inverse(codes).inverse_indices
    group_sizes = np.bincount(codes)
    row_count = len(codes)
    if class_count:
        class_codes = values.astype(int)
        pairs = np.unique_counts(codes * class_count + class_codes)
        pair_group_sizes = group_sizes[pairs.values // class_count]
        within_sum_of_squares = row_count - (pairs.counts**2 / pair_group_sizes).sum()
        total_sum_of_squares = row_count - (np.bincount(class_codes) ** 2).sum() / row_count
    else:
        ranks = np.searchsorted(np.sort(values), values) / row_count
        group_means = np.bincount(codes, ranks) / group_sizes
        within_sum_of_squares = ((ranks - group_means[codes]) ** 2).sum()
        total_sum_of_squares = ranks.var() * row_count
    if total_sum_of_squares <= 0:
        return 0.0, 0.0

    between_degrees_of_freedom = len(group_sizes) - 1
    within_degrees_of_freedom = row_count - len(group_sizes)
    within_variance = within_sum_of_squares / within_degrees_of_freedom
    total_variance = total_sum_of_squares / (row_count - 1)
    explained_fraction = 1 - within_variance / total_variance
    standard_error = np.sqrt(
        2 * between_degrees_of_freedom / (within_degrees_of_freedom * (row_count + 1))
    )
    return float(explained_fraction), float(explained_fraction / standard_error)
