"""Checks for properties of a training table that would make its scores misleading.

The `validate_` functions raise `EnsError`. The other public functions yield notices.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.labels import normalize_label
from ensemblecli.data.columns.notations import suggest_column_type
from ensemblecli.data.columns.target import Target
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.leakage import detect_target_leakage
from ensemblecli.errors import format_count, format_list
from ensemblecli.parsing.names import NameIndex
from ensemblecli.parsing.numbers import read_numbers
from ensemblecli.parsing.raw_table import LINES_PER_FILE, RawColumn, RawTable
from ensemblecli.parsing.timestamps import is_serial_date_range
from ensemblecli.spec.schema import CvSpec

_MAX_SAMPLE_ROWS = 5000
_SERIAL_DATE_YEARS = (1995, 2040)
"""Whole numbers that all fall in these years as spreadsheet dates get a notice."""
_MAX_UNCHECKED_LEVELS = 10
"""A category with more levels than this is checked for being quantities in a known notation."""

_MAX_OUTLIERS_PER_TAIL = 3
_OUTLIER_DISTANCE = 20
"""The distance of an outlier from the other targets, in multiples of their range."""

_EXCLUSION_DESCRIPTIONS = frozendict(
    empty="empty", constant="constant", identifier="id-like", nested="records or bytes"
)
_NEGATIVE_TARGET_MESSAGE = "is negative, and {} needs 0 or more. Remove it."


def validate_target(
    raw_column: RawColumn, y_true: np.ndarray, target: Target, metric_names: Sequence[str]
) -> None:
    """Reject a regression target that is constant, or invalid for its transform or a metric."""
    if target.classes:
        return
    if np.ptp(y_true) == 0:
        raise raw_column.make_error(0, "is the target of every row, so there is nothing to learn.")
    if target.transform and y_true.min() < 0:
        message = _NEGATIVE_TARGET_MESSAGE.format("data.transform: log")
        raise raw_column.make_error(y_true.argmin(), message)
    validate_metric_domains(raw_column, y_true, metric_names)


def validate_metric_domains(
    raw_column: RawColumn, y_true: np.ndarray, metric_names: Sequence[str]
) -> None:
    """Reject regression targets for which one of the metrics is undefined."""
    for name in ("rmsle", "poisson_deviance"):
        if name in metric_names and y_true.min() < 0:
            message = _NEGATIVE_TARGET_MESSAGE.format(f"the metric {name}")
            raise raw_column.make_error(y_true.argmin(), message)
    if "mape" in metric_names and (y_true == 0).any():
        row = (y_true == 0).argmax()
        raise raw_column.make_error(row, "is 0, and mape divides by it. Use mae instead.")


def generate_parsing_notices(
    table: RawTable, columns: Sequence[Column], target: Target, excluded_columns: dict[str, str]
) -> Iterator[str]:
    """Yield notices about the columns that were excluded and the values that were reinterpreted."""
    if table.other_sheets:
        other_sheets = format_list(map(repr, table.other_sheets))
        yield f"Read the sheet {table.sheet!r}. data.sheet selects another: {other_sheets}."
    yield from _generate_exclusion_notices(excluded_columns)
    if "NA" in target.classes:
        yield "'NA' is read as a class. If it means missing, set `data.missing: [NA]`."

    levels_by_name = {column.name: column.levels for column in columns if column.type == "category"}
    if target.classes:
        levels_by_name[target.name] = target.classes
    for name, levels in levels_by_name.items():
        case_variants = _find_case_variants(table[name], levels)
        if case_variants:
            examples = format_list(map(repr, case_variants), max_items=3)
            yield f"In {name!r}, letter case is ignored: {examples}."

    for column in columns:
        yield from _generate_value_notices(table, column)


def _generate_exclusion_notices(excluded_columns: dict[str, str]) -> Iterator[str]:
    def select_names(reason: str) -> list[str]:
        return [name for name in excluded_columns if excluded_columns[name] == reason]

    for reason, description in _EXCLUSION_DESCRIPTIONS.items():
        names = select_names(reason)
        if reason == "empty":
            names = [name for name in names if not name.startswith("Unnamed: ")]
        if not names:
            continue
        notice = f"Excluded as {description}: {format_list(names, max_items=len(names))}."
        if reason == "identifier":
            notice += " data.id copies one to predictions; a type in data.types makes it a feature."
        yield notice

    for name in select_names("entity"):
        yield (
            f"Rows with the same {name!r} have similar targets, so they stay in one fold and it is "
            "not a feature. If the model will predict only for these same entities, set "
            "`cv.group: none`."
        )


def _find_case_variants(raw_column: RawColumn, levels: Sequence[str]) -> list[str]:
    """Return the labels in `raw_column` that match one of `levels` only if case is ignored."""
    texts, _ = raw_column.unique_texts
    other_labels = set(map(normalize_label, texts)) - set(levels)
    return sorted(filter(NameIndex(levels).find, other_labels))


def _generate_value_notices(table: RawTable, column: Column) -> Iterator[str]:
    """Yield notices about a column's non-numeric values, units and infinities."""
    if column.missing_words:
        words = format_list(map(repr, column.missing_words))
        yield f"In {column.name!r}, values with no number are missing as numbers: {words}."
    if column.type != "number":
        return

    if column.parts:
        units = format_list(repr(unit) if unit else "none" for unit in column.parts)
        yield f"In {column.name!r}, units that cannot be converted are separate features: {units}."

    # A finite sum rules out infinities without reading the column.
    has_finite_sum = math.isfinite(table.column_sums.get(column.name, math.nan))
    if not column.notation and not has_finite_sum:
        values, _ = read_numbers(table[column.name], column.decimal)
        infinite_count = int(np.isinf(values).sum())
        if infinite_count:
            count_text = format_count(infinite_count, "infinite value")
            yield f"In {column.name!r}, {count_text} read as missing."


def generate_feature_notices(data: Dataset, cv: CvSpec) -> Iterator[str]:
    """Yield notices about doubtful column types, target leakage and rows in date order."""
    for column, feature_range in data.iter_column_ranges():
        sample = data.features.values[:_MAX_SAMPLE_ROWS, feature_range.start]
        yield from _detect_misread_type(column, sample)
    yield from detect_target_leakage(data)
    if not (cv.time or cv.column or data.constraints.time_column):
        yield from _detect_date_order(data)


def _detect_misread_type(column: Column, values: np.ndarray) -> Iterator[str]:
    """Yield a notice for numbers that may be dates, and for categories that may be quantities."""
    if column.type == "number":
        present_values = values[~np.isnan(values)]
        is_in_date_range = is_serial_date_range(present_values, *_SERIAL_DATE_YEARS)
        if is_in_date_range and not (present_values % 1).any():
            yield (
                f"{column.name!r} is read as numbers, but may be spreadsheet serial dates. "
                "If so, give it the type `date` in data.types."
            )
    if column.type == "category" and len(column.levels) > _MAX_UNCHECKED_LEVELS:
        suggested_type = suggest_column_type(column)
        if suggested_type:
            yield (
                f"{column.name!r} is read as categories, such as {column.levels[0]!r}. "
                f"If it holds quantities, give it the type `{suggested_type}` in data.types."
            )


def _detect_date_order(data: Dataset) -> Iterator[str]:
    """Yield a notice for the first date column by which the rows are almost sorted."""
    rows = np.linspace(0, len(data) - 1, min(len(data), _MAX_SAMPLE_ROWS)).astype(int)
    for column, feature_range in data.iter_column_ranges():
        if column.type != "date":
            continue
        steps = np.diff(data.features.values[rows, feature_range.start])
        step_counts = (np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
        # Steps in one direction must outnumber those in the other by more than 20 to 1.
        if max(step_counts) >= 10 + 20 * min(step_counts):
            yield (
                f"The rows are sorted by {column.name!r}, and the folds mix past and future. "
                f"If the model is to predict later rows, set `cv.time: {column.name}`."
            )
            return


def detect_target_outliers(
    raw_column: RawColumn, y_true: np.ndarray, target: Target
) -> Iterator[str]:
    """Yield a notice for each regression target that is extreme enough to dominate the scores."""
    if not target.is_regression or len(y_true) < 10 * _MAX_OUTLIERS_PER_TAIL:
        return
    y = target.to_training_scale(y_true)
    bound_ranks = [_MAX_OUTLIERS_PER_TAIL, -_MAX_OUTLIERS_PER_TAIL - 1]
    trimmed_bounds = np.partition(y, bound_ranks)[bound_ranks]
    low, high = trimmed_bounds
    margin = _OUTLIER_DISTANCE * (high - low)
    if not margin:
        return

    for row in np.flatnonzero((y < low - margin) | (y > high + margin)):
        original_low, original_high = target.to_original_scale(trimmed_bounds)
        line_number = raw_column.lines[row] % LINES_PER_FILE
        yield (
            f"The target on line {line_number}, {y_true[row]:,.10g}, is an outlier that will "
            f"dominate every score: nearly all others lie between {original_low:.6g} and "
            f"{original_high:.6g}. Check it."
        )
