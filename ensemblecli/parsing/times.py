"""Parsing of times of day, such as `08:06 PM`, and of durations, such as `1:02:03`."""

import re

from ensemblecli.parsing.quantities import Quantity, parse_quantity
from ensemblecli.parsing.units import get_conversion_factor

HOURS = "h"
TWO_FIELD_DURATION = "h:mm"
"""The unit of a duration such as `12:30`, whose column determines if 12 is hours or minutes."""
_TIME_OF_DAY = re.compile(
    r"(?P<hour>[0-9]{1,2})"
    r"(?::(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:[.,][0-9]+)?))?"
    r"|\.(?P<dotted_minute>[0-5][0-9])\.(?P<dotted_second>[0-5][0-9]))?"
    r" ?(?:(?P<meridiem>[ap])\.?m\.?)?"
    r"(?P<day> [0-9]{1,2} [a-z]{3,9}| ?\(?\+[0-9]\)?)?",  # Of an arrival: `10 Jun` or `+1`.
    re.IGNORECASE,
)
_DURATION = re.compile(
    r"(?:(?P<days>-?[0-9]+) days?,? \+?)?(?P<sign>-?)(?P<first>[0-9]{1,6})"
    r":(?P<second>[0-5][0-9](?:\.[0-9]+)?)(?::(?P<third>[0-5][0-9](?:\.[0-9]+)?))?"
)


def parse_time_of_day(text: str, decimal: str) -> Quantity | None:
    """Return the hours since midnight, or None if `text` is not a time of day."""
    match = _TIME_OF_DAY.fullmatch(" ".join(text.split()))
    if not match:
        return None

    hour = int(match["hour"])
    minute = match["minute"] or match["dotted_minute"]
    second = match["second"] or match["dotted_second"] or "0"
    if match["meridiem"]:
        if hour > 12:
            return None
        hour %= 12
        if match["meridiem"] in "pP":
            hour += 12
    elif minute is None:
        return None

    hours = hour + int(minute or 0) / 60 + float(second.replace(",", ".")) / 3600
    # Without padding, seconds or AM/PM, the text may as well be a ratio or a score.
    may_be_ratio = re.fullmatch(r"[0-9]:[0-9]{2}", match[0])
    is_exact = not (match["day"] or may_be_ratio)
    return Quantity(hours, HOURS, is_exact=is_exact) if hours <= 24 else None


def parse_duration(text: str, decimal: str) -> Quantity | None:
    """Return the duration in hours or in `TWO_FIELD_DURATION`, or None if `text` is not one."""
    match = _DURATION.fullmatch(text.strip())
    if not match:
        return _parse_duration_with_units(text, decimal)

    value = int(match["first"]) + float(match["second"]) / 60 + float(match["third"] or 0) / 3600
    if match["sign"]:
        value = -value
    value += 24 * int(match["days"] or 0)
    return Quantity(value, HOURS if match["third"] or match["days"] else TWO_FIELD_DURATION)


def _parse_duration_with_units(text: str, decimal: str) -> Quantity | None:
    quantity = parse_quantity(text, decimal)
    if quantity is None:
        return None
    factor = get_conversion_factor(quantity.unit, HOURS)
    return Quantity(quantity.value * factor, HOURS, is_exact=quantity.is_exact) if factor else None


def parse_quantity_or_duration(text: str, decimal: str) -> Quantity | None:
    """Parse a quantity, or a duration whose fields are unambiguous, such as `0 days 01:02:03`."""
    if text.count(":") == 2:
        return parse_duration(text, decimal)
    return parse_quantity(text, decimal)
