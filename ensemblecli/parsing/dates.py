"""Parsing of a date column into timestamps, and of timestamps into calendar features."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblecli.errors import EnsError
from ensemblecli.parsing.date_formats import ISO, get_day_month_order, infer_date_formats
from ensemblecli.parsing.numbers import is_missing_token
from ensemblecli.parsing.raw_table import InvalidValuesError, RawColumn
from ensemblecli.parsing.timestamps import (
    SECONDS_PER_DAY,
    SERIAL,
    compute_timestamp,
    is_confusable_with_serial,
    parse_date_leniently,
    parse_serial_date,
)

DATE_PARTS = ("days", "month", "day", "weekday", "hour")
_ARROW_FORMAT = re.compile(r"([^%]|%[YymdbBHIMSp])+")
"""The formats for which Arrow's `strptime` agrees with Python's."""
_MIN_ARROW_ROWS = 50
_YEAR_1000_TIMESTAMP = compute_timestamp(date(1000, 1, 1))
_EPOCH_WEEKDAY = 3


def read_dates(
    column: RawColumn, date_format: str, missing: Sequence[str], *, accepts_serials: bool = False
) -> np.ndarray:
    """Return each row's timestamp, or NaN if it is missing. No row affects another's value.

    With `accepts_serials`, a number that does not match `date_format` is a serial date.
    """
    cache_key = ("date", date_format, accepts_serials, *missing)
    if cache_key in column.parse_cache:
        return column.parse_cache[cache_key]

    if column.typed is None:
        timestamps = _parse_with_arrow(column.text, date_format, missing)
        is_unparsed = np.isnan(timestamps)
    else:
        typed_timestamps = column.typed["timestamp"]
        missing_timestamps = [parse_date_leniently(token, date_format) for token in missing]
        is_listed_missing = np.isin(typed_timestamps, missing_timestamps)
        timestamps = np.where(is_listed_missing, np.nan, typed_timestamps)
        is_unparsed = np.isnan(typed_timestamps)

    texts, text_codes = replace(column, values=column.text.filter(is_unparsed)).unique_texts
    is_missing = np.array([is_missing_token(text, missing) for text in texts], bool)
    text_timestamps = np.array([parse_date_leniently(text, date_format) for text in texts], float)
    if accepts_serials and not is_confusable_with_serial(date_format):
        for index in np.flatnonzero(np.isnan(text_timestamps)):
            text_timestamps[index] = parse_serial_date(texts[index])

    is_invalid = (np.isnan(text_timestamps) & ~is_missing)[text_codes]
    if is_invalid.any():
        invalid_rows = np.flatnonzero(is_unparsed)[is_invalid]
        raise _make_invalid_date_error(column, invalid_rows, date_format, missing)

    timestamps[is_unparsed] = np.where(is_missing, np.nan, text_timestamps)[text_codes]
    column.parse_cache[cache_key] = timestamps
    return timestamps


def _make_invalid_date_error(
    column: RawColumn, rows: np.ndarray, date_format: str, missing: Sequence[str]
) -> EnsError:
    first_text = column.text[int(rows[0])].as_py()
    orders = {get_day_month_order(candidate) for candidate in infer_date_formats(first_text)}
    if len(orders) > 1:
        return column.make_error(
            rows[0],
            f"is not a valid date in the format {date_format!r}. "
            "Fix the value, or set data.date_format.",
        )
    problem = f"is not a valid date in the format {date_format!r}"
    return InvalidValuesError.from_rows(column, rows, problem, missing)


def _parse_with_arrow(
    texts: pa.ChunkedArray, date_format: str, missing: Sequence[str]
) -> np.ndarray:
    """Parse what Arrow can, which is many times faster than Python. The other rows get NaN."""
    parsed = None
    if len(texts) >= _MIN_ARROW_ROWS:
        texts = pc.if_else(pc.is_in(texts, pa.array(["", *missing])), None, texts)
        if date_format == ISO:
            with contextlib.suppress(pa.ArrowInvalid):
                parsed = _parse_iso_with_arrow(texts)
        elif date_format != SERIAL and _ARROW_FORMAT.fullmatch(date_format):
            parsed = pc.strptime(texts, date_format, "us", error_is_null=True)
    if parsed is None:
        return np.full(len(texts), np.nan)

    microseconds = parsed.cast(pa.int64()).cast(pa.float64(), safe=False)
    timestamps = microseconds.to_numpy() / 1e6
    # Arrow's %Y also accepts a two-digit year, and puts it in the first century.
    return np.where(timestamps < _YEAR_1000_TIMESTAMP, np.nan, timestamps)


def _parse_iso_with_arrow(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parse `texts` in the ISO 8601 variant of the first one."""
    first_text = next(iter(texts.drop_null()[:1].to_pylist()), "")
    lengths = pc.binary_length(texts)
    if "-" not in first_text:
        texts = pc.if_else(pc.equal(lengths, len("20240131T235959")), texts, None)
        return pc.strptime(texts, "%Y%m%dT%H%M%S", "us", error_is_null=True)

    texts = pc.if_else(pc.greater_equal(lengths, len("2024-01-31")), texts, None)
    if first_text.endswith(" UTC"):
        texts = pc.replace_substring(texts, " UTC", "")
    has_offset = re.search(r":[0-9.]+(Z|[-+][0-9:]+)$", first_text)
    return texts.cast(pa.timestamp("us", "UTC" if has_offset else None))


def extract_date_parts(timestamps: np.ndarray, parts: Sequence[str] = DATE_PARTS) -> np.ndarray:
    """Return the calendar features named in `parts`, with shape `(row_count, len(parts))`.

    `days` counts from 1970-01-01, `weekday` from Monday, and `days` and `hour` have fractions.
    """
    is_missing = np.isnan(timestamps)
    seconds = np.where(is_missing, 0, timestamps)
    days = np.floor(seconds / SECONDS_PER_DAY).astype(np.int64)

    calendar_days, calendar_indices = _build_calendar(days)
    months = calendar_days.astype("datetime64[D]").astype("datetime64[M]")
    month_start_days = months.astype("datetime64[D]").astype(np.int64)
    calendar_parts = {
        "month": months.astype(np.int64) % 12 + 1,
        "day": calendar_days - month_start_days + 1,
        "weekday": (calendar_days + _EPOCH_WEEKDAY) % 7,
    }

    features = np.empty((len(parts), len(timestamps)))
    for index, part in enumerate(parts):
        if part == "days":
            features[index] = seconds / SECONDS_PER_DAY
        elif part == "hour":
            features[index] = (seconds - days * SECONDS_PER_DAY) / 3600
        else:
            features[index] = calendar_parts[part][calendar_indices]
    features[:, is_missing] = np.nan
    return features.T


def _build_calendar(days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the days to convert, and each row's index among them.

    Converting every day in the range is faster if there are fewer of those than rows.
    """
    if len(days):
        first_day = days.min()
        last_day = days.max()
        if last_day - first_day < len(days):
            return np.arange(first_day, last_day + 1), days - first_day
    return days, np.arange(len(days))
