"""Conversion of typed columns (Arrow, pandas, Python objects) to raw columns.

A number or a date keeps its value, so that no decimal separator or date format can change it.
It also gets a text form, for columns that turn out to be categories.
"""

import contextlib
import datetime
import numbers
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblecli.parsing.raw_table import SourceType, make_typed_values
from ensemblecli.parsing.timestamps import compute_timestamp

_TAG_SEPARATOR = "|"
_PANDAS_NULL_TYPES = ("NAType", "NaTType")


class ConvertedColumn(NamedTuple):
    """The `RawColumn.values` and `RawColumn.typed` of a column."""

    values: Any
    """An Arrow array of numbers or text."""
    typed: np.ndarray | None = None
    source_type: SourceType | None = None


def convert_arrow_column(column: Any) -> ConvertedColumn:
    """Convert an Arrow array or chunked array."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        decoded = convert_arrow_column(column.cast(data_type.value_type))
        return decoded._replace(source_type=SourceType.CATEGORY)
    if pa.types.is_float16(data_type):  # Most Arrow kernels lack this type.
        return ConvertedColumn(column.cast(pa.float64()))
    if pa.types.is_integer(data_type) or pa.types.is_floating(data_type):
        return ConvertedColumn(column)
    try:
        text = _format_arrow_column(column)
    except pa.ArrowException:
        return _make_nested_column(len(column))

    typed = make_typed_values(len(column))
    if pa.types.is_decimal(data_type):
        # Arrow's direct cast to float64 is not correctly rounded.
        typed["number"] = text.cast(pa.float64())
    elif pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        microseconds = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        typed["timestamp"] = np.asarray(microseconds.cast(pa.float64(), safe=False)) / 1e6
    elif pa.types.is_duration(data_type):
        return ConvertedColumn(text, source_type=SourceType.DURATION)
    else:
        return ConvertedColumn(text)
    return ConvertedColumn(text, typed)


def _make_nested_column(row_count: int) -> ConvertedColumn:
    return ConvertedColumn(pa.nulls(row_count, pa.string()), source_type=SourceType.NESTED)


def _join_tags(column: Any) -> pa.Array:
    """Join the non-null items of each list. Arrow's join makes a list with a null item null."""
    lists = pa.chunked_array(column if isinstance(column, pa.ChunkedArray) else [column])
    lists = lists.cast(pa.list_(pa.string())).combine_chunks()
    tags = lists.flatten()
    if tags.null_count:
        row_indices = lists.value_parent_indices().filter(tags.is_valid()).to_numpy()
        offsets = np.searchsorted(row_indices, np.arange(len(lists) + 1)).astype(np.int32)
        lists = pa.ListArray.from_arrays(offsets, tags.drop_null(), mask=lists.is_null())
    return pc.binary_join(lists, _TAG_SEPARATOR)


def _format_arrow_column(column: Any) -> Any:
    if pa.types.is_duration(column.type):
        microseconds = column.cast(pa.duration("us"), safe=False).cast(pa.int64())
        seconds = pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
        fixed_point = seconds.cast(pa.decimal128(24, 6)).cast(pa.string())
        return pc.binary_join_element_wise(fixed_point, "s", " ")
    if pa.types.is_nested(column.type):
        return _join_tags(column)
    return column.cast(pa.string())


def convert_pandas_column(column: Any) -> ConvertedColumn:
    """Convert a pandas Series."""
    if column.dtype == "category":
        categories = convert_pandas_column(column.cat.categories.to_series())
        codes = column.cat.codes.to_numpy()
        values = categories.values.take(pa.array(codes, mask=codes < 0))
        typed = categories.typed
        if typed is not None:
            typed = np.append(typed, make_typed_values(1))[codes]  # The code of a null is -1.
        return ConvertedColumn(values, typed, SourceType.CATEGORY)
    if str(column.dtype).startswith("period"):
        column = column.dt.start_time
    if str(column.dtype).startswith("interval"):
        return convert_python_values(column.tolist())._replace(source_type=SourceType.CATEGORY)
    if column.dtype != "object":
        with contextlib.suppress(pa.ArrowException, ValueError):  # Arrow may lack the dtype.
            return convert_arrow_column(pa.array(column, from_pandas=True))
    return convert_python_values(column.tolist())


def convert_python_values(values: Sequence[Any]) -> ConvertedColumn:
    """Convert Python objects of any types. No value affects how another one is converted."""
    with contextlib.suppress(pa.ArrowException, OverflowError):
        if set(map(type, values)) <= {int, float, type(None)}:
            return convert_arrow_column(pa.array(values, from_pandas=True))
        return ConvertedColumn(pa.array(values, pa.string(), from_pandas=True))
    if any(isinstance(value, Mapping) for value in values):
        return _make_nested_column(len(values))
    present_values = [_unwrap_value(value) for value in values]
    texts = [None if value is None else format_value(value) for value in present_values]
    return ConvertedColumn(pa.array(texts, pa.string()), extract_typed_values(present_values))


def _unwrap_value(value: Any) -> Any:
    """Return None for a null, the start of a pandas Period, and otherwise `value`."""
    if is_null(value):
        return None
    return value.start_time if type(value).__name__ == "Period" else value


def extract_typed_values(values: Sequence[Any]) -> np.ndarray | None:
    """Return the numbers and dates among `values` as `RawColumn.typed`, or None if it has none."""
    typed = make_typed_values(len(values))
    typed_numbers = typed["number"]
    typed_timestamps = typed["timestamp"]
    for index, value in enumerate(values):
        if value is None or isinstance(value, str | bool | np.timedelta64):
            continue
        if isinstance(value, numbers.Real | Decimal):
            with contextlib.suppress(OverflowError):
                typed_numbers[index] = float(value)
        elif isinstance(value, np.datetime64):
            typed_timestamps[index] = value.astype("datetime64[us]").astype(np.int64) / 1e6
        elif isinstance(value, datetime.date):
            typed_timestamps[index] = compute_timestamp(value)
    if np.isnan(typed_numbers).all() and np.isnan(typed_timestamps).all():
        return None
    return typed


def is_null(value: Any) -> bool:
    """Return whether `value` is None, a NaN, or a null of NumPy or pandas."""
    if isinstance(value, numbers.Real | np.datetime64):
        return bool(value != value)
    if isinstance(value, Decimal):
        return value.is_nan()
    return value is None or type(value).__name__ in _PANDAS_NULL_TYPES


def format_value(value: Any) -> str:
    """Return the text form of a Python object, as Arrow formats the same type."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return f"{np.timedelta64(value) / np.timedelta64(1, 's'):.6f} s"
    if isinstance(value, list | tuple | np.ndarray):
        return _TAG_SEPARATOR.join(format_value(tag) for tag in value if not is_null(tag))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)
