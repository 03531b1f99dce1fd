"""The decision to use forward folds for a spec that names no `cv.time`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.features import Features
from ensemblecli.data.splitting.splits import DETECTED_TIME_TEST_FRACTION
from ensemblecli.data.splitting.time_dependence import has_time_dependence, is_in_date_order
from ensemblecli.parsing.timestamps import SECONDS_PER_DAY
from ensemblecli.spec.load import Request
from ensemblecli.spec.schema import CvSpec

_MIN_ROWS = 40
_MIN_TRAINING_TIMES = 3
"""The distinct times that the first training set needs for its inner splits."""
_MAX_MISSING_FRACTION = 0.05
_MAX_SAMPLE_ROWS = 5000
_END_QUANTILE = 0.99
"""The quantile of the training times that counts as their end, so that a typo cannot move it."""
_MIN_LATER_FRACTION = 0.75
"""`data.test` is later than the training table if this fraction of its rows is past the end."""
_MEAN_HORIZON_FRACTION = 0.1
"""The mean distance from a test row back to the training rows, as a fraction of all rows.

Errors grow with this distance. It is that of a model in use for a fifth of the table's span.
"""
_MIN_TIMES_FOR_GAP = 60
"""With fewer distinct times, a gap would leave the inner splits too little to train on."""


def can_detect_time(request: Request, data: Dataset) -> bool:
    """Return whether the table has a date column, and nothing else has settled its folds."""
    if request.stored or not request.spec.cv.detects_time or data.constraints.groups is not None:
        return False
    return len(data) >= _MIN_ROWS and any(column.type == "date" for column in data.columns)


def apply_time_order(request: Request, data: Dataset, test_features: Features | None) -> Dataset:
    """Return `data` with the times of a date column, if its folds should go forward in time.

    `test_features` are those of `data.test`. A stored run repeats its original decision.
    """
    if request.stored:
        column_name = request.stored.time_column
    elif can_detect_time(request, data):
        column_name = _select_time_column(data, test_features, request.spec.cv.folds)
    else:
        return data

    for name, feature_index in _iter_date_features(data):
        if name == column_name:
            # Rounding removes the error of the conversion from days.
            times = _read_times(data, feature_index).round(3)
            gap_rows = _compute_gap_rows(times, request.spec.cv)
            constraints = replace(
                data.constraints, times=times, gap_rows=gap_rows, time_column=name
            )
            return replace(data, constraints=constraints)
    return data


def _select_time_column(
    data: Dataset, test_features: Features | None, fold_count: int
) -> str | None:
    """Return the first date column in which the folds should go forward, if there is one."""
    for name, feature_index in _iter_date_features(data):
        days = _sample_values(data.features.values[:, feature_index])
        is_missing = np.isnan(days)
        distinct_count = len(np.unique(days[~is_missing]))
        if is_missing.mean() > _MAX_MISSING_FRACTION:
            continue
        if distinct_count < fold_count + _MIN_TRAINING_TIMES:
            continue

        test_days = np.empty(0) if test_features is None else test_features.values[:, feature_index]
        test_days = test_days[~np.isnan(test_days)]
        times = _read_times(data, feature_index)
        if len(test_days):
            last_day = np.quantile(days[~is_missing], _END_QUANTILE, method="lower")
            is_forward = bool(np.mean(test_days >= last_day) >= _MIN_LATER_FRACTION)
        else:
            is_forward = is_in_date_order(data, times) and has_time_dependence(data, times)
        if is_forward and _has_varying_halves(data, times):
            return name
    return None


def _compute_gap_rows(times: np.ndarray, cv: CvSpec) -> int:
    """Return the gap that gives short test blocks the horizon `_MEAN_HORIZON_FRACTION`."""
    if cv.holdout or len(np.unique(_sample_values(times))) < _MIN_TIMES_FOR_GAP:
        return 0
    block_fraction = DETECTED_TIME_TEST_FRACTION / cv.folds
    return max(round((_MEAN_HORIZON_FRACTION - block_fraction / 2) * len(times)), 0)


def _iter_date_features(data: Dataset) -> Iterator[tuple[str, int]]:
    """Yield the name of each date column, with the index of its feature that counts days."""
    for column, feature_range in data.iter_column_ranges():
        if column.type == "date" and "days" in column.parts:
            yield column.name, feature_range[column.parts.index("days")]


def _read_times(data: Dataset, feature_index: int) -> np.ndarray:
    """Return each row's time in seconds. A row with no date takes that of the row before it."""
    times = data.features.values[:, feature_index] * SECONDS_PER_DAY
    is_missing = np.isnan(times)
    if not is_missing.any():
        return times
    first_dated_row = is_missing.argmin()
    source_rows = np.where(is_missing, first_dated_row, np.arange(len(times)))
    return times[np.maximum.accumulate(source_rows)]


def _has_varying_halves(data: Dataset, times: np.ndarray) -> bool:
    """Return whether the target varies both early and late, so that folds can train and score."""
    is_later = times >= np.median(_sample_values(times))
    halves = (data.y_true[~is_later], data.y_true[is_later])
    return all(len(half) and np.ptp(half) > 0 for half in halves)


def _sample_values(values: np.ndarray) -> np.ndarray:
    """Return a random sample of `values`. A fixed stride could select one date of a panel."""
    if len(values) <= _MAX_SAMPLE_ROWS:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=_MAX_SAMPLE_ROWS)]
