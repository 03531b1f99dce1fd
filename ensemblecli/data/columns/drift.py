"""Profiles of the training columns, and notices for new data that departs from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ensemblecli.data.columns.column import Column, ColumnProfile, compute_feature_ranges
from ensemblecli.data.features import Features
from ensemblecli.errors import format_count

_MIN_MISSING_INCREASE = 0.3
"""The increase in a column's fraction of missing values that gets a notice."""
_SIGNIFICANCE_LEVEL = 0.01
_MIN_TOKEN_COUNT = 1e-9
"""A text column's feature is its token count, which is 0 only for a missing text."""


def get_primary_values(column: Column, values: np.ndarray) -> np.ndarray:
    """Reduce a column's features, of shape `(row_count, width)`, to one number for each row.

    That is a date's days, or a quantity's value in whichever unit it has. NaN means missing.
    """
    if column.type == "number" and column.parts:
        return np.fmax.reduce(values[:, : column.primary_width], axis=1)
    if column.type == "text":
        return np.where(values[:, 0] == 0, np.nan, values[:, 0])
    return values[:, 0]


def _select_primary_values(column: Column, features: Features, indices: range) -> np.ndarray:
    return get_primary_values(column, features.values[:, indices.start : indices.stop])


def attach_profiles(columns: Sequence[Column], features: Features) -> tuple[Column, ...]:
    """Return `columns`, each with the profile of its values in `features`."""
    feature_ranges = compute_feature_ranges(columns)
    profiled_columns = []
    for column in columns:
        values = _select_primary_values(column, features, feature_ranges[column.name])
        is_missing = np.isnan(values)
        if is_missing.all():
            profile = ColumnProfile(missing_fraction=1.0, low=None, high=None)
        else:
            profile = ColumnProfile(
                missing_fraction=float(is_missing.mean()),
                low=float(np.nanmin(values)),
                high=float(np.nanmax(values)),
            )
        profiled_columns.append(replace(column, profile=profile))
    return tuple(profiled_columns)


class DriftDetector:
    """Counter of missing and out-of-range values, updated by batch so that tables can stream."""

    def __init__(self, columns: Sequence[Column], monitored_names: Sequence[str]) -> None:
        self._feature_ranges = compute_feature_ranges(columns)
        self._columns = _select_columns(columns, monitored_names)
        self._row_count = 0
        self._missing_counts = [0] * len(self._columns)
        self._outlier_counts = [0] * len(self._columns)

    def update(self, features: Features) -> None:
        """Add a batch of rows to the counts."""
        self._row_count += len(features)
        for index, column in enumerate(self._columns):
            values = _select_primary_values(column, features, self._feature_ranges[column.name])
            low, high = _compute_expected_range(column)
            self._missing_counts[index] += int(np.isnan(values).sum())
            self._outlier_counts[index] += int(((values < low) | (values > high)).sum())

    def generate_notices(self) -> Iterator[str]:
        """Yield a notice for each kind of drift in each column."""
        counts = zip(self._columns, self._missing_counts, self._outlier_counts, strict=True)
        for column, missing_count, outlier_count in counts:
            profile = column.profile
            if profile and self._has_excess_missing(missing_count, profile.missing_fraction):
                yield (
                    f"{column.name!r} is missing in {self._format_rows(missing_count)}, "
                    f"against {profile.missing_fraction:.0%} in training."
                )
            if not outlier_count:
                continue

            rows = self._format_rows(outlier_count)
            if column.type == "category":
                yield f"{column.name!r} has levels that training never saw in {rows}."
            elif profile:
                bounds = ""
                if column.type == "number":
                    bounds = f" ({profile.low:.6g} to {profile.high:.6g})"
                yield f"{column.name!r} is far outside its training range{bounds} in {rows}."

    def _has_excess_missing(self, missing_count: int, training_fraction: float) -> bool:
        if not missing_count:
            return False
        is_large = missing_count / self._row_count > training_fraction + _MIN_MISSING_INCREASE
        # In a few rows, all values may be missing by chance.
        is_significant = training_fraction**missing_count < _SIGNIFICANCE_LEVEL
        return is_large and is_significant

    def _format_rows(self, count: int) -> str:
        is_rare = count < self._row_count / 100
        percentage = "under 1%" if is_rare else f"{count / self._row_count:.0%}"
        return f"{count:,} of {format_count(self._row_count, 'row')} ({percentage})"


class RowDriftDetector:
    """`DriftDetector` for single rows, in which a row without drift costs one array comparison."""

    def __init__(self, columns: Sequence[Column], monitored_names: Sequence[str]) -> None:
        self._columns = columns
        monitored_columns = _select_columns(columns, monitored_names)
        feature_ranges = compute_feature_ranges(columns)
        self._names = np.array([column.name for column in monitored_columns], object)
        self._feature_indices = np.array(
            [feature_ranges[column.name].start for column in monitored_columns], np.intp
        )
        expected_ranges = [_compute_expected_range(column) for column in monitored_columns]
        self._lows, self._highs = np.reshape(expected_ranges, (-1, 2)).T

    def generate_notices(self, row: Features) -> Iterator[str]:
        """Yield the notices for a batch of one row."""
        values = row.values[0, self._feature_indices]
        is_in_range = (self._lows <= values) & (values <= self._highs)  # False for NaN.
        if not is_in_range.all():
            detector = DriftDetector(self._columns, self._names[~is_in_range].tolist())
            detector.update(row)
            yield from detector.generate_notices()


def _select_columns(columns: Sequence[Column], names: Sequence[str]) -> list[Column]:
    name_set = set(names)
    return [column for column in columns if column.name in name_set]


def _compute_expected_range(column: Column) -> tuple[float, float]:
    """Return the range of level codes, or the training range extended by its width on each side."""
    if column.type == "category":
        return 0, len(column.levels) - 1
    if column.type == "text":
        return _MIN_TOKEN_COUNT, np.inf
    return column.profile.expected_range if column.profile else (-np.inf, np.inf)
