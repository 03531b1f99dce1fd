"""Parsing of numbers with units, ranges and bounds: `74 bhp`, `430-439`, `10+ years`, `2h 50m`."""

import re
from typing import NamedTuple

from ensemblecli.parsing.numbers import normalize_numerals, parse_number
from ensemblecli.parsing.units import get_conversion_factor, normalize_unit, resolve_months

_MAX_TEXT_LENGTH = 60
_MAX_UNIT_LENGTH = 24
_NUMBER = re.compile(
    r"([0-9]{1,3}(?: [0-9]{3})+(?![0-9])(?:[.,][0-9]+)?"  # 1 234,5
    r"|[0-9]+(?:[.,'’][0-9]{3}(?![0-9])|[.,][0-9]+)*"
    r"|(?<![^\s<>=~$-])[.,][0-9]+)"  # .5, but not Rs.5
)
_UNIT_EXPONENT = re.compile(r"(?<=[0-9 ][mM]|[ck]m|ft|/m)([23])$")
_STRICT_UPPER_BOUND = r"<(?!=)|under |less than |below "
_OTHER_QUALIFIER = r"[<>]=?|[≤≥~≈]|over |more than |above |about |up to |approx\.? |ca\. "
_PREFIX = re.compile(
    rf"(?P<qualifier>(?P<strict_upper_bound>{_STRICT_UPPER_BOUND})|{_OTHER_QUALIFIER})? *"
    r"(?P<sign>[-+]?) *(?P<unit>.*?) *(?P<inner_sign>-?)",
    re.IGNORECASE,
)
_BOUND_SUFFIX = re.compile(r"^ ?\+|\+$| (or|and) (more|over|above|older|less|under)$|以[上下]$")
_RANGE_INFIX = re.compile(
    r"(?P<low_suffix>.*?) *(?:[-–—~至]|\bto\b) *(?P<high_prefix>.*)", re.IGNORECASE
)
_ISO_FIELD = r"(?:([0-9]+(?:\.[0-9]+)?){})?"
_ISO_DATE_FIELDS = "".join(map(_ISO_FIELD.format, "WD"))
_ISO_TIME_FIELDS = "".join(map(_ISO_FIELD.format, "HMS"))
_ISO_DURATION = re.compile(f"P(?=.*[0-9]){_ISO_DATE_FIELDS}(?:T{_ISO_TIME_FIELDS})?")
_HOURS_PER_ISO_FIELD = (168, 24, 1, 1 / 60, 1 / 3600)


class Quantity(NamedTuple):
    """A number with its normalized unit."""

    value: float
    unit: str
    prefix: str = ""
    """The part of `unit` that precedes the number, such as `$` in `$5k`."""
    bounds: tuple[float, float] | None = None
    """The ends of a range, whose `value` is its midpoint."""
    is_exact: bool = True
    """False if `value` only represents what the text says, as for a range, `10+` or `~5`."""


def parse_quantity(text: str, decimal: str) -> Quantity | None:
    """Return the quantity in `text`, or None if it is not one. `10+` is 10, and `<10` is 5."""
    if len(text) > _MAX_TEXT_LENGTH:
        return None
    text = " ".join(normalize_numerals(text).split())
    iso_duration = _ISO_DURATION.fullmatch(text)
    if iso_duration:
        fields = zip(iso_duration.groups(default="0"), _HOURS_PER_ISO_FIELD, strict=True)
        return Quantity(sum(float(field) * hours for field, hours in fields), "h")

    # The 2 of `m2` belongs to the unit.
    text = _UNIT_EXPONENT.sub(lambda exponent: "²" if exponent[0] == "2" else "³", text)
    leading_text, *tokens = _NUMBER.split(text)
    numbers = [parse_number(numeral, decimal) for numeral in tokens[::2]]
    suffixes = tokens[1::2]
    prefix_match = _PREFIX.fullmatch(leading_text)
    if not prefix_match or not numbers or None in numbers or len(suffixes[-1]) > _MAX_UNIT_LENGTH:
        return None

    values = [number or 0.0 for number in numbers]
    suffixes[-1], bound_count = _BOUND_SUFFIX.subn("", suffixes[-1])
    is_exact = not (bound_count or prefix_match["qualifier"])
    prefix = normalize_unit(prefix_match["unit"])
    scale = 0.5 if prefix_match["strict_upper_bound"] else 1.0
    if "-" in prefix_match.group("sign", "inner_sign"):
        scale = -scale

    if len(values) == 2 and suffixes[0].lower() == " out of ":
        unit = _join_unit(f"out of {values[1]:g}", normalize_unit(suffixes[1]))
        return Quantity(scale * values[0], unit, prefix, is_exact=is_exact)

    range_match = _RANGE_INFIX.fullmatch(suffixes[0]) if len(values) == 2 else None
    if range_match is None:
        quantity = _sum_components(prefix, scale, values, [*map(normalize_unit, suffixes)])
        return quantity._replace(is_exact=is_exact) if quantity else None
    if normalize_unit(range_match["high_prefix"]) not in ("", prefix):
        return None
    low = Quantity(scale * values[0], normalize_unit(range_match["low_suffix"]))
    high = Quantity(values[1], normalize_unit(suffixes[1]))
    return _build_range(prefix, low, high)


def _join_unit(prefix: str, suffix: str) -> str:
    return f"{prefix} {suffix}".strip()


def _build_range(prefix: str, low: Quantity, high: Quantity) -> Quantity | None:
    """Return the range in the unit of `high`, or None if its ends are not in order."""
    factor = get_conversion_factor(low.unit or high.unit, high.unit)
    if factor is None:
        return None
    low_value = low.value * factor
    if low_value > high.value:
        return None
    midpoint = (low_value + high.value) / 2
    unit = _join_unit(prefix, high.unit)
    return Quantity(midpoint, unit, prefix, (low_value, high.value), is_exact=False)


def _sum_components(
    prefix: str, scale: float, values: list[float], units: list[str]
) -> Quantity | None:
    """Sum one number, or several in decreasing units such as `5ft 11in`, in the first unit."""
    units = [unit.rstrip(",") for unit in units]
    if len(units) > 1:
        # In `6m 2d`, the order of the components shows that `m` is larger than a day.
        context = [*units, "mo"] if units[0] == "m" else units
        units = [resolve_months(unit, context) for unit in units]
    first_unit = units[0]
    total = values[0]
    previous_factor = 1.0
    for value, unit in zip(values[1:], units[1:], strict=True):
        if not unit or not first_unit:
            return None
        factor = get_conversion_factor(unit, first_unit)
        if factor is None or factor >= previous_factor:
            return None
        total += value * factor
        previous_factor = factor
    return Quantity(scale * total, _join_unit(prefix, first_unit), prefix)
