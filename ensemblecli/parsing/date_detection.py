"""Detection of the date format of a column."""

import re

import numpy as np

from ensemblecli.parsing.date_formats import ISO, get_day_month_order, infer_date_formats
from ensemblecli.parsing.numbers import is_missing_token, parse_number
from ensemblecli.parsing.raw_table import RawColumn
from ensemblecli.parsing.timestamps import (
    SECONDS_PER_DAY,
    SERIAL,
    has_iso_prefix,
    is_serial_date_range,
    parse_date,
    parse_date_leniently,
)

_SAMPLE_SIZE = 300
_MIN_DATE_LIKE_FRACTION = 0.8
_MIN_PARSED_FRACTION = 0.5
_MAX_TWO_DIGIT_YEAR_SPAN = 90 * 365.25 * SECONDS_PER_DAY
_CODE_LIKE_DATE = re.compile(r"[0-9]{1,2}([-.])[0-9]{1,2}\1[0-9]{1,2}|[0-9]{4}[-/][0-9]{2}")
"""Dates that look the same as records such as `9-2-12`, versions, and seasons such as `2011-12`."""
_MAX_CODE_LIKE_FAILURE_FRACTION = 0.05
_MIN_MONTH_LENGTH = 28


def detect_date_format(
    column: RawColumn, preferred_format: str | None, *, is_declared: bool
) -> str | None:
    """Return the date format of `column`, or None if it does not hold dates.

    `is_declared` says that the spec declares it to be a date column.
    """
    sample = dict.fromkeys(column.sample(_SAMPLE_SIZE))
    texts = [text for text in sample if not is_missing_token(text)]
    if preferred_format and _count_matches(texts, preferred_format) == len(texts):
        return preferred_format if texts or is_declared else None

    date_like_texts = texts
    if not is_declared:
        date_like_texts = [
            text for text in texts if has_iso_prefix(text) or infer_date_formats(text)
        ]
    if not date_like_texts or len(date_like_texts) < _MIN_DATE_LIKE_FRACTION * len(texts):
        return None
    if not is_declared and _are_codes(texts):
        return None

    if is_declared:
        numbers = np.array([parse_number(text, ".") for text in texts], float)
        if is_serial_date_range(numbers):
            return SERIAL
    if _count_matches(texts, ISO) >= len(date_like_texts):
        return ISO

    candidates = [preferred_format, ISO] if preferred_format else [ISO]
    for text in date_like_texts:
        candidates += infer_date_formats(text)
    match_counts = {
        candidate: _count_matches(texts, candidate) for candidate in dict.fromkeys(candidates)
    }
    date_format = max(match_counts, key=match_counts.__getitem__)

    swapped_format = date_format.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m")
    is_tied = match_counts.get(swapped_format) == match_counts[date_format]
    if is_tied and date_format != preferred_format and get_day_month_order(date_format):
        date_format = _resolve_day_month_order(column, date_format, swapped_format)

    parsed_count = sum(not np.isnan(parse_date_leniently(text, date_format)) for text in texts)
    if match_counts[date_format] and parsed_count >= _MIN_PARSED_FRACTION * len(texts):
        return date_format
    return None


def _are_codes(texts: list[str]) -> bool:
    """Return whether texts with the shape of short dates are seasons, records or often invalid."""
    if not all(_CODE_LIKE_DATE.fullmatch(text.strip()) for text in texts):
        return False
    if all(_is_season(text.strip()) for text in texts):
        return True
    if _are_records(texts):
        return True

    failure_count = 0
    for text in texts:
        candidates = [ISO, *infer_date_formats(text)]
        failure_count += all(np.isnan(parse_date(text, candidate)) for candidate in candidates)
    return failure_count > _MAX_CODE_LIKE_FAILURE_FRACTION * len(texts)


def _are_records(texts: list[str]) -> bool:
    """Return whether texts such as `9-2-12` are unpadded, and never reach the end of a month."""
    if any(text.count("-") != 2 for text in texts):
        return False
    fields = [field for text in texts for field in text.strip().split("-")[:2]]
    is_unpadded = any(len(field) == 1 for field in fields)
    return is_unpadded and max(map(int, fields)) < _MIN_MONTH_LENGTH


def _is_season(text: str) -> bool:
    match = re.fullmatch(r"([0-9]{4})[-/]([0-9]{2})", text)
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def _count_matches(texts: list[str], date_format: str) -> int:
    return sum(not np.isnan(parse_date(text, date_format)) for text in texts)


def _resolve_day_month_order(column: RawColumn, date_format: str, swapped_format: str) -> str:
    """Return the format that parses more of the whole column, when a sample fits both."""
    texts, _ = column.unique_texts
    timestamps = np.array([parse_date(text, date_format) for text in texts])
    swapped_timestamps = np.array([parse_date(text, swapped_format) for text in texts])

    failure_count = np.isnan(timestamps).sum()
    swapped_failure_count = np.isnan(swapped_timestamps).sum()
    if failure_count != swapped_failure_count:
        return date_format if failure_count < swapped_failure_count else swapped_format

    if not np.array_equal(timestamps, swapped_timestamps, equal_nan=True):
        first_row = column.text.is_valid().to_numpy().argmax()
        raise column.make_error(
            first_row,
            "could have the day or the month first, and so could every other date. "
            f"Set data.date_format to '{date_format}' or '{swapped_format}'.",
        )
    return date_format


def reject_ambiguous_centuries(column: RawColumn, date_format: str, timestamps: np.ndarray) -> None:
    """Raise if two-digit years lie on both sides of the pivot: 68 is 2068, but 69 is 1969."""
    if "%y" not in date_format:
        return
    if np.nanmax(timestamps) - np.nanmin(timestamps) > _MAX_TWO_DIGIT_YEAR_SPAN:
        raise column.make_error(
            np.nanargmax(timestamps),
            "could be in either century. Write the years with four digits.",
        )
