"""Rescaling of extreme features, targets and weights into the range that the libraries support.

Trees and boosters store values in float32, and compare gains and weights with fixed tolerances.
Data on an ordinary scale is left unchanged, so that results equal the library's exactly.
"""

import numpy as np

_MAX_OFFSET_TO_SPREAD_RATIO = 1e4
"""Above this ratio, float32 has fewer than a thousand distinct values within one spread."""
_MIN_TARGET_SPREAD = 1e-3
"""XGBoost ignores a gain under 1e-6, and a gain is on the scale of the squared spread."""
_MAX_TARGET_SPREAD = 1e12
"""The gains of a larger spread overflow float32."""
_MIN_FEATURE_SPREAD = 1e-4
"""scikit-learn's trees treat values within 1e-7 of each other as equal."""
_MIN_MEAN_WEIGHT = 0.1
"""Boosters need a total weight of about 1 in each leaf."""
_MAX_MEAN_WEIGHT = 1e6
_SAMPLE_SIZE = 256


def rescale_weights(weights: np.ndarray | None) -> np.ndarray | None:
    """Scale sample weights to a mean of 1 if their mean is extreme. None means unweighted."""
    if weights is None or _MIN_MEAN_WEIGHT <= weights.mean() <= _MAX_MEAN_WEIGHT:
        return weights
    return weights / weights.mean()


def compute_target_scaling(center: float, spread: float) -> tuple[float, float]:
    """Return `(offset, scale)`, such that a model can be trained on `(y - offset) / scale`."""
    if spread and not _MIN_TARGET_SPREAD <= spread <= _MAX_TARGET_SPREAD:
        return center, spread
    if abs(center) > _MAX_OFFSET_TO_SPREAD_RATIO * spread:
        return center, 1.0
    return 0.0, 1.0


def compute_feature_scaling(
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """Return `(offsets, scales)`, such that trees can split `(values - offsets) / scales`.

    Each array has one element per column. Both are None if no column needs rescaling.
    """
    stride = len(values) // _SAMPLE_SIZE + 1
    sorted_sample = np.sort(values[::stride], axis=0)  # NaN sorts last.
    last_ranks = np.maximum((~np.isnan(sorted_sample)).sum(axis=0) - 1, 0)
    quartile_ranks = (np.linspace(0, 1, 5)[:, None] * last_ranks).astype(int)
    minimum, lower_quartile, median, upper_quartile, maximum = np.take_along_axis(
        sorted_sample, quartile_ranks, axis=0
    )
    spread = np.where(
        upper_quartile > lower_quartile, upper_quartile - lower_quartile, maximum - minimum
    )

    has_small_spread = spread < _MIN_FEATURE_SPREAD
    has_large_offset = abs(median) > _MAX_OFFSET_TO_SPREAD_RATIO * spread
    needs_scaling = (has_small_spread | has_large_offset) & (spread > 0)
    if not needs_scaling.any():
        return None, None

    offsets = np.where(needs_scaling, median, 0.0)
    # A scale above 1 would only move close values closer together.
    scales = np.where(needs_scaling, np.minimum(spread, 1.0), 1.0)
    return offsets, scales
