"""The fraction of the target's variance that a detected entity column explains."""

import numpy as np

from ensemblecli.data.dataset import Dataset


def compute_entity_share(data: Dataset) -> float | None:
    """Return the adjusted R² of the entities' means, or None if no entity groups the folds.

    The adjustment removes what so many means would explain by chance. Classes count as one-hot
    vectors.
    """
    if data.constraints.entity is None or data.constraints.groups is None:
        return None
    entity_codes = np.unique_inverse(data.constraints.groups).inverse_indices
    row_count = len(data)
    entity_count = int(entity_codes.max()) + 1

    total_squares = _sum_squared_residuals(data, np.zeros_like(entity_codes))
    if entity_count == row_count or total_squares <= 0:
        return 0.0
    residual_variance = _sum_squared_residuals(data, entity_codes) / (row_count - entity_count)
    total_variance = total_squares / (row_count - 1)
    return max(0.0, 1 - residual_variance / total_variance)


def _sum_squared_residuals(data: Dataset, group_codes: np.ndarray) -> float:
    """Return the sum of the squared distances of the targets from the mean of their group."""
    group_sizes = np.bincount(group_codes)
    if data.target.is_regression:
        group_means = np.bincount(group_codes, data.y) / group_sizes
        return float(np.sum((data.y - group_means[group_codes]) ** 2))

    class_count = len(data.target.classes)
    pair_codes, pair_sizes = np.unique_counts(group_codes * class_count + data.y_true)
    return float(len(data) - np.sum(pair_sizes**2 / group_sizes[pair_codes // class_count]))
