"""Statistics of whether rows are in date order, and whether their target depends on time.

Shuffled folds are optimistic if rows that are close in time share a part of the target that the
other columns and the calendar do not explain. So an additive model of those is fitted to a sample,
and its residuals are tested for autocorrelation, in the whole table and within each series.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.parsing.dates import extract_date_parts
from ensemblecli.parsing.timestamps import SECONDS_PER_DAY

_MAX_SAMPLE_ROWS = 4000
_WINDOW_COUNT = 2
"""The number of ranges of consecutive rows in the sample that preserves neighbors."""

_MIN_ORDERED_FRACTION = 0.9
_MIN_ORDERED_PAIRS = 20
_MIN_ROWS_PER_SERIES = 4
_MAX_SERIES_COLUMNS = 8
_MAX_COMPOSITE_KEY_COLUMNS = 3

_MAX_FEATURES = 50
_MAX_BINS = 16
_MAX_TIME_PROXY_FRACTION = 0.7
"""A feature that explains more of the variance of time, such as a year, is itself a time."""
_MIN_CYCLES = 1.75
"""The number of periods that a table must span for a calendar effect to differ from a trend."""
_DAYS_PER_YEAR = 365.25
_YEARLY_HARMONICS = (1, 2, 3)
_BACKFITTING_PASSES = 3
_CLIPPED_FRACTION = 0.01
_MAX_CLASSES = 3
_MIN_RESIDUAL_FRACTION = 1e-6
"""Below this fraction of the target's variance, residuals are rounding errors."""

_LAG_LIMITS = (1, 4, 16)
"""Autocorrelation is averaged over the lags up to each limit. Longer ones detect weak trends."""
_MIN_AUTOCORRELATION = 0.1
_MIN_Z_SCORE = 3.5


@dataclass(frozen=True)
class _Feature:
    """A sampled feature, as the additive model reads it."""

    codes: np.ndarray
    """The level or the quantile bin of each row."""
    values: np.ndarray | None = None
    """The standardized values of a number, or None for a category."""


def is_in_date_order(data: Dataset, times: np.ndarray) -> bool:
    """Return whether `times` ascend or descend, in the whole table or within series."""
    for rows in _iter_samples(len(data)):
        sample_times = times[rows]
        if any(_is_ordered(sample_times, series) for series in _iter_series(data, rows)):
            return True
    return False


def has_time_dependence(data: Dataset, times: np.ndarray) -> bool:
    """Return whether the target depends on `times` beyond what features and calendar explain."""
    for sampled_rows in _iter_samples(len(data)):
        rows = _drop_duplicate_rows(data, sampled_rows)
        sample_times = times[rows]
        # Rows with equal times are shuffled, since a table may sort them by the target.
        tie_breakers = np.random.default_rng(0).permutation(len(rows))
        time_order = np.lexsort((tie_breakers, sample_times))
        features = _build_features(data, rows, sample_times)
        series_candidates = [*_iter_series(data, rows), _number_sorted_runs(sample_times)]
        for target in map(_clip_outliers, _iter_targets(data, rows)):
            residuals = _compute_residuals(target, features)
            if residuals.var() <= _MIN_RESIDUAL_FRACTION * target.var():
                continue
            for series in series_candidates:
                if _is_autocorrelated(residuals[time_order], series[time_order]):
                    return True
    return False


def _iter_samples(row_count: int) -> Iterator[np.ndarray]:
    """Yield sorted row indices: a sample of the whole table, then one that keeps neighbors."""
    if row_count <= _MAX_SAMPLE_ROWS:
        yield np.arange(row_count)
        return
    yield np.sort(np.random.default_rng(0).choice(row_count, _MAX_SAMPLE_ROWS, replace=False))
    window_size = _MAX_SAMPLE_ROWS // _WINDOW_COUNT
    window_ends = row_count * np.arange(1, _WINDOW_COUNT + 1) // _WINDOW_COUNT
    yield np.concatenate([np.arange(end - window_size, end) for end in window_ends])


def _drop_duplicate_rows(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Keep one of each set of duplicates, whose equal residuals are no evidence about time."""
    table = np.ascontiguousarray(np.column_stack([data.features.values[rows], data.y[rows]]))
    row_bytes = table.view(np.dtype((np.void, table.strides[0]))).ravel()
    return rows[np.sort(np.unique(row_bytes, return_index=True)[1])]


def _iter_series(data: Dataset, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield candidate series codes of `rows`: one series, then by one column, then by two."""
    yield np.zeros(len(rows), np.intp)

    max_series_count = len(rows) // _MIN_ROWS_PER_SERIES
    keys = []
    # Categories come first, since they are more likely to name a series than integers are.
    for column, feature_range in sorted(data.iter_readings(), key=lambda pair: not pair[0].levels):
        if column.type not in ("category", "number"):
            continue
        values = data.features.values[rows, feature_range.start]
        if (values % 1 > 0).any():
            continue
        codes = _encode_levels(values)
        if 0 < codes.max() < max_series_count:
            keys.append(codes)
            yield codes
        if len(keys) == _MAX_SERIES_COLUMNS:
            break

    for first_key, second_key in combinations(keys[:_MAX_COMPOSITE_KEY_COLUMNS], 2):
        codes = _encode_levels(first_key * len(rows) + second_key)
        if codes.max() < max_series_count:
            yield codes


def _number_sorted_runs(times: np.ndarray) -> np.ndarray:
    """Return a code that increments where `times` restart, as when one series follows another."""
    directions = np.sign(np.diff(times, prepend=times[0]))
    return np.cumsum(directions * directions.sum() < 0)


def _is_ordered(times: np.ndarray, series: np.ndarray) -> bool:
    """Return whether nearly all pairs of rows of a series step in the same direction of time."""
    order = np.argsort(series, kind="stable")
    times = times[order]
    series = series[order]
    # The long lag tolerates local disorder, and finds enough unequal pairs among few dates.
    long_lag = max(len(times) // (series.max() + 1) // 3, 1)
    for lag in (1, long_lag):
        steps = (times[lag:] - times[:-lag])[series[lag:] == series[:-lag]]
        ordered_count = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
        if ordered_count >= max(
            _MIN_ORDERED_PAIRS, _MIN_ORDERED_FRACTION * np.count_nonzero(steps)
        ):
            return True
    return False


def _iter_targets(data: Dataset, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the regression target, or an indicator of each of the most frequent classes."""
    y = data.y[rows]
    if data.target.is_regression:
        yield y
        return
    class_count = len(data.target.classes)
    indicator_count = 1 if class_count == 2 else _MAX_CLASSES
    for class_code in np.argsort(-np.bincount(y), kind="stable")[:indicator_count]:
        yield (y == class_code).astype(float)


def _build_features(data: Dataset, rows: np.ndarray, times: np.ndarray) -> list[_Feature]:
    """Return the columns and the calendar cycles that will explain later rows as they do these."""
    features = list(_iter_calendar_features(times))
    for column, feature_range in data.iter_readings():
        column_values = data.features.values[rows, feature_range.start : feature_range.stop].T
        if column.type == "category":
            features.append(_Feature(_encode_levels(column_values[0])))
        elif column.type == "date":
            # The other features of a date are its calendar parts.
            features.append(_build_numeric_feature(column_values[0]))
        else:
            features += map(_build_numeric_feature, column_values)

    time_ranks = np.searchsorted(np.sort(times), times).astype(float)
    return [
        feature
        for feature in features
        if feature.codes.any()
        and _compute_explained_fraction(time_ranks, feature.codes) <= _MAX_TIME_PROXY_FRACTION
    ]


def _iter_calendar_features(times: np.ndarray) -> Iterator[_Feature]:
    """Yield the calendar cycles that repeat in `times`. One that does not would absorb a trend."""
    first_time, last_time = np.quantile(times, [_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION])
    max_period_days = (last_time - first_time) / SECONDS_PER_DAY / _MIN_CYCLES
    month, day, weekday, hour = extract_date_parts(times, ("month", "day", "weekday", "hour")).T
    hour = np.floor(hour)
    cycles = [(1, hour), (7, weekday), (7, 24 * weekday + hour), (31, day), (_DAYS_PER_YEAR, month)]
    for period_days, positions in cycles:
        if period_days <= max_period_days:
            yield _Feature(_encode_levels(positions))

    if max_period_days >= _DAYS_PER_YEAR:
        for harmonic in _YEARLY_HARMONICS:
            angles = 2 * np.pi * harmonic * times / (_DAYS_PER_YEAR * SECONDS_PER_DAY)
            yield _build_numeric_feature(np.sin(angles))
            yield _build_numeric_feature(np.cos(angles))


def _build_numeric_feature(values: np.ndarray) -> _Feature:
    """Return quantile bins, with one for missing values, and the clipped standardized values."""
    is_missing = np.isnan(values)
    if is_missing.all():
        return _Feature(np.zeros(len(values), np.intp))
    sorted_values = np.sort(values[~is_missing])
    bin_edges = sorted_values[len(sorted_values) * np.arange(1, _MAX_BINS) // _MAX_BINS]
    # With both sides, a value that is itself an edge gets a bin of its own.
    bins = np.searchsorted(bin_edges, values, "left") + np.searchsorted(bin_edges, values, "right")
    bins[is_missing] = 2 * _MAX_BINS
    codes = (np.cumsum(np.bincount(bins) > 0) - 1)[bins]

    filled_values = np.where(is_missing, sorted_values[len(sorted_values) // 2], values)
    centered_values = _clip_outliers(filled_values)
    centered_values -= centered_values.mean()
    return _Feature(codes, centered_values / (centered_values.std() or 1))


def _compute_residuals(target: np.ndarray, features: list[_Feature]) -> np.ndarray:
    """Return the residuals of a linear fit plus a shrunken mean for each bin of each feature."""
    residuals = target - target.mean()
    max_feature_count = min(_MAX_FEATURES, len(target) // 3)
    features = sorted(
        features, key=lambda feature: -_compute_explained_fraction(residuals, feature.codes)
    )[:max_feature_count]

    numeric_values = [feature.values for feature in features if feature.values is not None]
    design = np.array(numeric_values).reshape(-1, len(target))
    gram_inverse = np.linalg.inv(design @ design.T + np.eye(len(design)))
    for _ in range(_BACKFITTING_PASSES):
        residuals -= gram_inverse @ (design @ residuals) @ design
        for feature in features:
            bin_means = _compute_group_means(residuals, feature.codes)
            explained_fraction = _compute_explained_fraction(residuals, feature.codes)
            if explained_fraction > 0:
                # Subtract only the part of the bin means that exceeds chance.
                residuals -= bin_means * explained_fraction * residuals.var() / bin_means.var()
    return _clip_outliers(residuals)


def _is_autocorrelated(residuals: np.ndarray, series: np.ndarray) -> bool:
    """Return whether `residuals`, in time order, resemble their neighbors in the same series."""
    order = np.argsort(series, kind="stable")
    series = series[order]
    residuals = residuals[order]
    residuals = residuals - _compute_group_means(residuals, series)
    series_sizes = np.bincount(series)[series]
    # Centering a series gives each pair of its rows this negative expected product.
    chance_products = -_compute_group_means(residuals**2, series) / np.maximum(series_sizes - 1, 1)
    variance = np.mean(residuals**2)

    product_sum = 0.0
    squared_product_sum = 0.0
    pair_count = 0
    for lag in range(1, max(_LAG_LIMITS) + 1):
        products = residuals[lag:] * residuals[:-lag] - chance_products[lag:]
        products = products[series[lag:] == series[:-lag]]
        product_sum += products.sum()
        squared_product_sum += products @ products
        pair_count += len(products)
        is_large = product_sum > _MIN_AUTOCORRELATION * variance * pair_count
        is_significant = product_sum > _MIN_Z_SCORE * np.sqrt(squared_product_sum)
        if lag in _LAG_LIMITS and is_large and is_significant:
            return True
    return False


def _compute_explained_fraction(values: np.ndarray, codes: np.ndarray) -> float:
    """Return the fraction of the variance of `values` that `codes` explain, adjusted for chance."""
    degrees_of_freedom = len(values) - (codes.max() + 1)
    total_variance = values.var(ddof=1)
    if degrees_of_freedom <= 0 or not total_variance:
        return 0.0
    deviations = values - _compute_group_means(values, codes)
    return float(1 - deviations @ deviations / degrees_of_freedom / total_variance)


def _compute_group_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return, for each row, the mean of the `values` that have its code."""
    return (np.bincount(codes, values) / np.maximum(np.bincount(codes), 1))[codes]


def _encode_levels(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _clip_outliers(values: np.ndarray) -> np.ndarray:
    """Limit `values` to their central range, extended by half its width on each side."""
    tail_count = max(int(_CLIPPED_FRACTION * len(values)), 1)
    low, high = np.sort(values)[[tail_count, -tail_count - 1]]
    margin = (high - low) / 2
    return np.clip(values, low - margin, high + margin)
