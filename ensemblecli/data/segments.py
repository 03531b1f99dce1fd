"""Segmentation of a table's rows by the levels or the value ranges of one column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ensemblecli.data.columns.auxiliary_columns import resolve_column
from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.inference_table import InferenceTable
from ensemblecli.data.columns.labels import find_levels
from ensemblecli.data.columns.local_time import convert_to_local_time
from ensemblecli.errors import EnsError, suggest_name
from ensemblecli.parsing.raw_table import InvalidValuesError, RawColumn
from ensemblecli.parsing.timestamps import SECONDS_PER_DAY

MAX_LEVEL_SEGMENTS = 30
"""The number of most frequent levels that get a segment each. The rest form `(other)`."""
MAX_VALUE_SEGMENTS = 12
"""A column with more distinct numbers or dates than this is binned into ranges."""
RANGE_COUNT = 5


@dataclass(frozen=True)
class Segments:
    """An assignment of rows to named segments."""

    column_name: str
    names: list[str]
    codes: np.ndarray
    """For each row, the index of its segment in `names`."""

    def take(self, rows: np.ndarray) -> Segments:
        """Return the assignment of the row indices `rows`."""
        return replace(self, codes=self.codes[rows])


def build_segmentations(table: InferenceTable, column_names: Sequence[str]) -> list[Segments]:
    """Segment the rows of `table` by each distinct column in `column_names`, separately."""
    segmentations = [_build_segments(table, name) for name in column_names]
    return list({segments.column_name: segments for segments in segmentations}.values())


def _build_segments(table: InferenceTable, column_name: str) -> Segments:
    """Segment the rows of `table` by one column. The last segment holds its missing values."""
    name = table.find_name(column_name)
    if name is None:
        hint = suggest_name(column_name, table.raw_table.names)
        raise EnsError(f"`by=`: there is no column {column_name!r}. {hint}")

    raw_column = table.raw_table[name]
    try:
        column = resolve_column(table, name)
        values = table.read_numbers(column, raw_column) if _is_ordered(column, raw_column) else None
        if values is not None and column.type == "date":
            values = convert_to_local_time(column, raw_column, values)
    except InvalidValuesError:  # A mix of numbers and text is segmented as a category.
        values = None

    if values is None:
        segment_names, codes = _segment_by_level(raw_column, table.missing_tokens)
    else:
        format_value = _format_date if column.type == "date" else _format_number
        segment_names, codes = _segment_by_range(values, format_value)
    codes = np.nan_to_num(codes, nan=len(segment_names)).astype(int)
    return Segments(name, [*segment_names, "(missing)"], codes)


def _is_ordered(column: Column, raw_column: RawColumn) -> bool:
    """Return whether to segment by value. A few texts such as `<=2` and `>2` are levels instead."""
    if column.type != "number":
        return column.type == "date"
    if column.has_category_reading and len(raw_column.dictionary_encoding[0]) <= MAX_LEVEL_SEGMENTS:
        return False
    return column.primary_width == 1


def _segment_by_level(
    raw_column: RawColumn, missing_tokens: Sequence[str]
) -> tuple[list[str], np.ndarray]:
    """Return the segment names and each row's code, which is NaN for a missing value."""
    levels = find_levels(raw_column, missing_tokens)
    column = Column(raw_column.name, "category", levels=levels)
    level_codes = column.encode_column(raw_column, missing_tokens)

    present_codes = level_codes[level_codes < len(levels)].astype(int)
    level_counts = np.bincount(present_codes, minlength=len(levels))
    frequent_codes = np.sort(np.argsort(-level_counts, kind="stable")[:MAX_LEVEL_SEGMENTS])

    names = [*(levels[code] for code in frequent_codes), "(other)"]
    other_code = len(frequent_codes)
    is_frequent = np.isin(level_codes, frequent_codes)
    segment_codes = np.where(is_frequent, np.searchsorted(frequent_codes, level_codes), other_code)
    return names, np.where(np.isnan(level_codes), np.nan, segment_codes)


def _segment_by_range(
    values: np.ndarray, format_value: Callable[[float], str]
) -> tuple[list[str], np.ndarray]:
    """Return the segment names and each row's code, which is NaN for a missing value.

    The ranges have about equal row counts, and equal values are always in the same range.
    """
    sorted_values = np.sort(values[~np.isnan(values)])
    upper_bounds = np.unique(sorted_values)
    if len(upper_bounds) > MAX_VALUE_SEGMENTS:
        quantiles = np.arange(1, RANGE_COUNT + 1) / RANGE_COUNT
        upper_bounds = np.unique(np.quantile(sorted_values, quantiles, method="inverted_cdf"))
    end_indices = np.searchsorted(sorted_values, upper_bounds, side="right")
    start_indices = np.append(0, end_indices)[:-1]

    names = []
    for lower_bound, upper_bound in zip(sorted_values[start_indices], upper_bounds, strict=True):
        lower_text = format_value(lower_bound)
        upper_text = format_value(upper_bound)
        names.append(lower_text if lower_text == upper_text else f"{lower_text} to {upper_text}")
    return names, np.where(np.isnan(values), np.nan, np.searchsorted(upper_bounds, values))


def _format_number(value: float) -> str:
    """Format `value` with six significant digits, but write large numbers without an exponent."""
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e16 else f"{value:.6g}"


def _format_date(seconds: float) -> str:
    """Format a Unix time as a date, with hours and minutes unless it is midnight."""
    unit = "m" if seconds % SECONDS_PER_DAY else "D"
    timestamp = np.datetime64(int(seconds), "s").astype(f"datetime64[{unit}]")
    return str(timestamp).replace("T", " ")
