"""Parsing of a single date into a timestamp: float seconds since 1970-01-01."""

import re
from datetime import UTC, date, datetime, timedelta

import numpy as np

from ensemblecli.errors import EnsError
from ensemblecli.parsing.date_formats import (
    ISO,
    get_day_month_order,
    infer_date_formats,
    normalize_date_text,
)
from ensemblecli.parsing.numbers import parse_number

SECONDS_PER_DAY = 86_400.0
SERIAL = "spreadsheet serial"
"""The format name of a spreadsheet's serial dates, which count days from 1899-12-30."""
_EPOCH_SERIAL = 25_569
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO_PREFIX = re.compile(
    r"[0-9]{4}(-[0-9]{2}$|[-/.][0-9]{1,2}[-/.][0-9]{1,2}(?![0-9])|[0-9]{4}T[0-9]|-?W[0-9]{2}\b)"
)
_QUARTER = re.compile(r"([0-9]{4})[-/ ]?Q([1-4])|Q([1-4])[-/ ]?([0-9]{4})", re.IGNORECASE)
_DATE_INTERVAL = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})/[0-9]{4}-[0-9]{2}-[0-9]{2}")
_LENIENT_ISO = re.compile(
    r"([0-9]{4})(?:[-/. ]([0-9]{1,2})(?:[-/. ]([0-9]{1,2}))?)?(?:[T ]([0-9]{1,2})(:.*)?)?"
)


def compute_timestamp(moment: date) -> float:
    """Return the seconds since 1970-01-01 UTC. A value with no time zone counts as UTC."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // timedelta(microseconds=1) / 1e6


def parse_date(text: str, date_format: str) -> float:
    """Return the timestamp of `text`, or NaN if it does not match `date_format`."""
    if date_format == SERIAL:
        serial = parse_number(text, ".")
        return np.nan if serial is None else (serial - _EPOCH_SERIAL) * SECONDS_PER_DAY

    for variant in dict.fromkeys([text.strip(), normalize_date_text(text)]):
        try:
            if date_format == ISO:
                return compute_timestamp(_parse_iso_datetime(variant))
            return compute_timestamp(datetime.strptime(variant, date_format))
        except ValueError:
            continue
    return np.nan


def _parse_iso_datetime(text: str) -> datetime:
    """Parse ISO 8601, also with other separators, without leading zeros, or without the day.

    A week, a quarter or an interval stands for its first day.
    """
    quarter_match = _QUARTER.fullmatch(text)
    if quarter_match:
        quarter = int(quarter_match[2] or quarter_match[3])
        return datetime(int(quarter_match[1] or quarter_match[4]), 3 * quarter - 2, 1)
    interval_match = _DATE_INTERVAL.fullmatch(text)
    if interval_match:
        text = interval_match[1]

    match = _LENIENT_ISO.fullmatch(text)
    if match:
        year, month, day, hour, remainder = match.groups()
        text = f"{year}-{month or 1:0>2}-{day or 1:0>2}T{hour or 0:0>2}{remainder or ''}"
    return datetime.fromisoformat(text)


def has_iso_prefix(text: str) -> bool:
    """Return whether `text` starts like an ISO 8601 date or week, or is a quarter."""
    text = text.strip()
    return bool(_ISO_PREFIX.match(text) or _QUARTER.fullmatch(text))


def parse_date_leniently(text: str, date_format: str) -> float:
    """Parse `text` in `date_format`, or else in any format that yields exactly one timestamp.

    If both orders of day and month fit, that of `date_format` applies. Return NaN on failure.
    """
    timestamp = parse_date(text, date_format)
    if np.isnan(timestamp) and has_iso_prefix(text):
        timestamp = parse_date(text, ISO)
    if not np.isnan(timestamp):
        return timestamp

    candidates = infer_date_formats(text)
    order = get_day_month_order(date_format)
    if order and len(candidates) > 1:
        candidates = tuple(other for other in candidates if get_day_month_order(other) == order)
    timestamps = [parse_date(text, candidate) for candidate in candidates]
    valid_timestamps = {timestamp for timestamp in timestamps if not np.isnan(timestamp)}
    return valid_timestamps.pop() if len(valid_timestamps) == 1 else np.nan


def validate_date_format(date_format: str) -> None:
    """Raise `EnsError` unless `date_format` can parse a date that it has formatted."""
    if date_format in (ISO, SERIAL):
        return
    try:
        datetime.strptime(_EPOCH.strftime(date_format), date_format)
    except (ValueError, re.error) as error:
        message = f"data.date_format: {date_format!r} is not a date format: {error}"
        raise EnsError(message) from error


def is_serial_date_range(values: np.ndarray, since: int = 1930, until: int = 2100) -> bool:
    """Return whether all `values` are serial dates from the year `since` to before `until`."""
    years = 1900 + values / 365.25
    return bool(len(years) and (years >= since).all() and (years < until).all())


def is_confusable_with_serial(date_format: str) -> bool:
    """Return whether dates in this format, such as `%m%d%y`, could be taken for serial dates."""
    example = _EPOCH.strftime(date_format)
    return example.isdecimal() and len(example) <= len("MMDDYY")


def parse_serial_date(text: str) -> float:
    """Return the timestamp of a serial date in the plausible range, or else NaN."""
    serial = parse_number(text, ".")
    if serial is None:
        serial = parse_number(text, ",")
    if serial is None or not is_serial_date_range(np.array([serial])):
        return np.nan
    return (serial - _EPOCH_SERIAL) * SECONDS_PER_DAY
