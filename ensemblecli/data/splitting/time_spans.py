"""Spans of time such as `7d` and `1mo`, as `cv.gap` and `cv.test_size` write them."""

import calendar
import string
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from ensemblecli.parsing.timestamps import SECONDS_PER_DAY
from ensemblecli.spec.document import Problem

_SECONDS_PER_UNIT = frozendict(s=1, m=60, h=3600, d=86_400, w=604_800)
"""These are integers, because the fingerprint of a stored run depends on the type of its gap."""
_MONTHS_PER_UNIT = frozendict(mo=1, y=12)
_MAX_SECONDS_PER_MONTH = 31 * SECONDS_PER_DAY
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class TimeSpan:
    """A number of seconds, or of calendar months, whose length varies."""

    seconds: float = 0.0
    months: int = 0

    @property
    def max_seconds(self) -> float:
        """An upper bound on the length of the span, wherever it starts."""
        return self.seconds + self.months * _MAX_SECONDS_PER_MONTH

    def subtract_from(self, timestamp: float, count: int = 1) -> float:
        """Return the timestamp that is `count` spans before `timestamp`."""
        if self.months:
            timestamp = _subtract_months(timestamp, count * self.months)
        return timestamp - count * self.seconds


def parse_time_span(text: str) -> TimeSpan:
    """Parse an integer followed by a unit. The spec's schema has validated `text`."""
    unit = text.lstrip(string.digits)
    count = int(text.removesuffix(unit))
    if unit in _MONTHS_PER_UNIT:
        return TimeSpan(months=count * _MONTHS_PER_UNIT[unit])
    return TimeSpan(seconds=count * _SECONDS_PER_UNIT[unit])


def check_gap_length(gap: str, times: np.ndarray, column_name: str) -> list[Problem]:
    """Return a problem if the span `gap` is above 0, but shorter than every step in `times`."""
    steps = np.diff(np.unique(times))
    if not len(steps) or not 0 < parse_time_span(gap).max_seconds < steps.min():
        return []
    min_step = str(timedelta(seconds=steps.min())).removesuffix(", 0:00:00")
    hint = "Lengthen it, or remove it."
    if gap.endswith("m"):
        hint = f"`m` is minutes. For months, write `{gap}o`."
    message = (
        f"a gap of {gap} removes no row, since the times in {column_name!r} are at least "
        f"{min_step} apart. {hint}"
    )
    return [(("cv", "gap"), message)]


def _subtract_months(timestamp: float, month_count: int) -> float:
    """Return the same day of an earlier month. The last day of a month maps to the last day."""
    moment = _EPOCH + timedelta(seconds=timestamp)
    year, month_index = divmod(12 * moment.year + moment.month - 1 - month_count, 12)
    if year < datetime.min.year:
        return float("-inf")
    _, day_count = calendar.monthrange(year, month_index + 1)
    is_month_end = moment.day == calendar.monthrange(moment.year, moment.month)[1]
    day = day_count if is_month_end else min(moment.day, day_count)
    return moment.replace(year=year, month=month_index + 1, day=day).timestamp()
