"""Detection of columns that are useless as features: empty, constant, or row identifiers."""

import re
from collections.abc import Sequence

import numpy as np

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.type_inference import has_variation
from ensemblecli.parsing.raw_table import RawColumn

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|index|no|nr|number|key)$|^id[\W_])|[a-z](Id|ID|Number)$|^(id|ID)[A-Z][a-z]"
)
_TIME_NAME = re.compile(
    r"(?i)(^|[\W_])(year|yr|quarter|month|week|day|hour|age|period)s?($|[\W_])|年"
)
_PANDAS_INDEX_NAME = re.compile(r"__index_level_\d+__")
_MIN_YEAR = 1500
_MAX_YEAR = 2200
_MIN_UNIQUE_FRACTION = 0.95
_MIN_ROWS = 20
"""In fewer rows, all values may differ by chance."""


def find_exclusion_reason(
    column: Column, raw_column: RawColumn, missing: Sequence[str]
) -> str | None:
    """Return `empty`, `constant` or `identifier` if `column` is of no use, and otherwise None."""
    if column.type == "text" or column.has_category_reading:
        return None
    if column.type == "number" and not raw_column.is_text:
        # Varying fractions in the first rows rule out every reason, without reading the rest.
        first_values = column.read_numbers(raw_column[:100], missing)
        if has_variation(first_values) and (first_values % 1 > 0).any():
            return None

    if column.type == "category":
        values = column.encode_column(raw_column, missing)
    else:
        values = column.read_numbers(raw_column, missing)
    if not has_variation(values):
        return "empty" if np.isnan(values).all() else "constant"
    return "identifier" if _is_identifier(column, values) else None


def _is_identifier(column: Column, values: np.ndarray) -> bool:
    row_count = len(values)
    if column.type == "category":
        return row_count >= _MIN_ROWS and len(column.levels) >= _MIN_UNIQUE_FRACTION * row_count

    if column.type != "number" or column.notation or (values % 1 != 0).any():
        return False
    if _PANDAS_INDEX_NAME.fullmatch(column.name):
        return True

    has_identifier_name = _IDENTIFIER_NAME.search(column.name) or column.name.startswith(
        "Unnamed: "
    )
    if not has_identifier_name and (_is_time(column.name, values) or not _is_counter(values)):
        return False
    min_unique_count = _MIN_UNIQUE_FRACTION * row_count if row_count >= _MIN_ROWS else row_count
    return len(np.unique(values)) >= min_unique_count


def _is_time(name: str, values: np.ndarray) -> bool:
    are_years = values.min() >= _MIN_YEAR and values.max() <= _MAX_YEAR
    return bool(are_years or _TIME_NAME.search(name))


def _is_counter(values: np.ndarray) -> bool:
    """Return whether integers are consecutive in any order, or sorted and nearly consecutive."""
    row_count = len(values)
    if row_count < _MIN_ROWS:
        return False
    value_range = np.ptp(values)
    steps = np.diff(values)
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    return bool(value_range == row_count - 1 or (is_sorted and value_range < 2 * row_count))
