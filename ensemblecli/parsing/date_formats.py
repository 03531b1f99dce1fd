"""Inference of `strptime` formats from the text of a date."""

import calendar
import re
from collections.abc import Iterator
from functools import lru_cache

ISO = "ISO8601"
"""The format name that stands for every ISO 8601 form."""
_MAX_DATE_LENGTH = 60
_TIME_OF_DAY = re.compile(
    r"(?<![0-9])[0-9]{1,2}:[0-9]{2}(?P<seconds>:[0-9]{2}(?P<fraction>\.[0-9]{1,6})?)?"
    r"(?P<meridiem> ?[AP]M\b)?(?P<offset> ?(?:[-+][0-9]{2}:?[0-9]{2}|Z)\b)?"
    r"|(?P<chinese>[0-9]{1,2}时[0-9]{1,2}分(?P<chinese_seconds>[0-9]{1,2}秒)?)",
    re.IGNORECASE,
)
_DIRECTIVE_BY_NAME = frozendict(
    (name.lower(), directive)
    for directive, names in (
        ("%A", calendar.day_name),
        ("%a", calendar.day_abbr),
        ("%B", calendar.month_name[1:]),
        ("%b", calendar.month_abbr[1:]),
    )
    for name in names
)
_LITERAL_WORDS = ("t", "at", "of")
_UNSUPPORTED_TEXT = re.compile(
    r" ?\b(?:UTC|GMT)\b|(?<=[0-9])(?:st|nd|rd|th)\b|(?<=\bsep)t\b", re.IGNORECASE
)

# In a template, `#` stands for a number and `\0` for the time of day.
_TIME_PLACEHOLDER = "\0"
_NUMERIC_DATE_TEMPLATE = re.compile(r"#([-/.])#\1#|#[-/]#(?![-/.]|#)|#年 ?#月( ?#日)?")
_INVALID_TEMPLATE_CHARACTER = re.compile(r"[^-/., #%\w\0()]")


def normalize_date_text(text: str) -> str:
    """Remove what no format can express: `UTC`, the `th` of `9th`, and the `t` of `Sept`."""
    return _UNSUPPORTED_TEXT.sub("", " ".join(text.split()))


def infer_date_formats(text: str) -> tuple[str, ...]:
    """Return the formats that `text` could have, with day-first before month-first."""
    if len(text) > _MAX_DATE_LENGTH:
        return ()
    # With every digit replaced, all dates of a column share a few cache entries.
    shape = re.sub("[0-9]", "1", normalize_date_text(text))
    return _infer_formats_from_shape(shape)


@lru_cache(maxsize=4096)
def _infer_formats_from_shape(shape: str) -> tuple[str, ...]:
    time_match = _TIME_OF_DAY.search(shape)
    if time_match:
        shape = shape.replace(time_match[0], _TIME_PLACEHOLDER, 1)
    words = [word.lower() for word in re.findall("[A-Za-z]+", shape)]
    has_known_words = all(word in _DIRECTIVE_BY_NAME or word in _LITERAL_WORDS for word in words)
    if "%" in shape or not has_known_words:
        return ()

    template = re.sub("[A-Za-z]+", _replace_name_with_directive, shape)
    template = re.sub("[0-9]+", "#", template)
    has_date = "%b" in template.lower() or _NUMERIC_DATE_TEMPLATE.search(template)
    if not has_date or _INVALID_TEMPLATE_CHARACTER.search(template):
        return ()

    digit_counts = [len(number) for number in re.findall("[0-9]+", shape)]
    time_format = _build_time_format(time_match) if time_match else ""
    format_template = template.replace("#", "%{}").replace(_TIME_PLACEHOLDER, time_format)
    orders = _iter_field_orders(digit_counts, template)
    return tuple(format_template.format(*order) for order in orders)


def _replace_name_with_directive(word: re.Match[str]) -> str:
    return _DIRECTIVE_BY_NAME.get(word[0].lower(), word[0])


def _iter_field_orders(digit_counts: list[int], template: str) -> Iterator[str]:
    """Yield the directive letters, such as `dmY`, that numbers of these lengths can stand for."""
    if not digit_counts or 3 in digit_counts or max(digit_counts) > 4 or digit_counts.count(4) > 1:
        return

    has_month_name = "%b" in template.lower()
    starts_with_year = digit_counts[0] == 4
    last_year = {4: "Y", 2: "y"}.get(digit_counts[-1])
    match len(digit_counts), has_month_name:
        case 1, True if starts_with_year:
            yield "Y"
        case 2, _ if starts_with_year:
            yield "Yd" if has_month_name else "Ym"
        case 2, True if last_year:
            yield f"d{last_year}"
        case 2, False if last_year == "Y":
            yield "mY"
        case 3, False if starts_with_year:
            yield "Ymd"
        case 3, False if last_year and digit_counts[1] < 4:
            yield f"dm{last_year}"
            if "#.#" not in template:  # Locales that write dots put the day first.
                yield f"md{last_year}"


def _build_time_format(time_match: re.Match[str]) -> str:
    if time_match["chinese"]:
        return "%H时%M分%S秒" if time_match["chinese_seconds"] else "%H时%M分"

    time_format = "%I:%M" if time_match["meridiem"] else "%H:%M"
    if time_match["seconds"]:
        time_format += ":%S"
    if time_match["fraction"]:
        time_format += ".%f"
    for group, directive in (("meridiem", "%p"), ("offset", "%z")):
        if time_match[group]:
            space = " " if time_match[group].startswith(" ") else ""
            time_format += space + directive
    return time_format


def get_day_month_order(date_format: str) -> str | None:
    """Return `dm` or `md` if a numeric day and month precede the year, and otherwise None."""
    match = re.search(r"%([dm])[-/.]%([dm])[-/.]%[Yy]", date_format)
    return match[1] + match[2] if match else None
