"""The format-independent description of a command's output, and number and text formatting."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

lazy from ensemblecli.results.result import Gain

GAIN_HEADER = ["gain", "95% interval", "verdict"]
"""The header of the columns that `NumberFormatter.format_gain` fills."""
PICK_MARKER = "▶"
"""The prefix of the pick's row in a table."""

# C0 and C1 controls, line separators, bidirectional overrides and lone surrogates.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_SIGNIFICANT_DIGITS = 4
_SCIENTIFIC_FORMAT = ".3e"
_FIXED_POINT_EXPONENTS = range(-5, 10)
"""The decimal exponents of a column's median for which it is shown in fixed-point notation."""
_MAX_FIXED_POINT_VALUE = 1e12

type Tone = Literal["normal", "strong", "muted", "good", "bad"]


@dataclass(frozen=True)
class Table:
    """A table whose values are already formatted as strings."""

    header: list[str]
    rows: list[list[str]]
    title: str = ""
    text_columns: tuple[int, ...] = (0,)
    """Indices of the left-aligned columns, which may wrap. Numeric columns never wrap."""
    key_column_count: int = 1
    """The number of leading columns that identify a row. They are repeated in a split table."""


@dataclass(frozen=True)
class Note:
    """A paragraph of text."""

    text: str
    tone: Tone = "normal"

    @property
    def is_emphasized(self) -> bool:
        """Whether formats without color show the note in bold."""
        return self.tone in ("strong", "good", "bad")


Block = Table | Note


@dataclass(frozen=True)
class View:
    """The content of a command's output, for every output format."""

    blocks: list[Block]
    """The tables and notes of the human-readable formats."""
    data: Any
    """The JSON document."""
    records: list[dict[str, Any]]
    """The CSV rows: the main table, unrounded."""
    notices: Sequence[str] = ()
    """The notices, for formats such as Markdown that are read without standard error."""

    def list_blocks_with_notices(self) -> list[Block]:
        """Return the blocks, followed by a note for each notice."""
        notes = [Note(f"Note: {notice}") for notice in self.notices]
        return [*self.blocks, *notes]


class NumberFormatter:
    """A formatter that gives all the numbers of a column the same precision.

    The precision shows four significant digits of the median magnitude of `values`, ignoring
    zeros and None. Without any such value, it is four decimal places.
    """

    def __init__(self, values: Iterable[float | None] = ()) -> None:
        magnitudes = sorted(abs(value) for value in values if value)
        if magnitudes:
            median = magnitudes[len(magnitudes) // 2]
            exponent = math.floor(math.log10(median))
        else:
            exponent = -1

        if exponent in _FIXED_POINT_EXPONENTS:
            decimal_places = max(0, _SIGNIFICANT_DIGITS - 1 - exponent)
            self._format_spec = f",.{decimal_places}f"
        else:
            self._format_spec = _SCIENTIFIC_FORMAT

    def format(self, value: float | None, *, signed: bool = False) -> str:
        """Format `value`, or return "undefined" for None. `signed` also shows a plus sign."""
        if value is None:
            return "undefined"
        fits_column = abs(value) < _MAX_FIXED_POINT_VALUE
        format_spec = self._format_spec if fits_column else _SCIENTIFIC_FORMAT
        magnitude = format(abs(value), format_spec)
        if magnitude == format(0.0, format_spec):
            return magnitude  # A value that rounds to zero has no sign.
        return format(value, f"+{format_spec}" if signed else format_spec)

    def format_spread(self, mean: float | None, std: float | None) -> str:
        """Format "mean ± std", or only the mean if `std` is None."""
        if std is None:
            return self.format(mean)
        return f"{self.format(mean)} ± {self.format(std)}"

    def format_interval(
        self, low: float | None, high: float | None, *, signed: bool = False
    ) -> str:
        """Format "[low, high]", or return an empty string if `low` is None."""
        if low is None:
            return ""
        return f"[{self.format(low, signed=signed)}, {self.format(high, signed=signed)}]"

    def format_gain(self, gain: Gain | None) -> list[str]:
        """Return the values of the `GAIN_HEADER` columns, which are empty if `gain` is None."""
        if gain is None:
            return ["", "", ""]
        interval = self.format_interval(gain.low, gain.high, signed=True)
        verdict = gain.verdict if interval else "no interval"
        return [self.format(gain.gain, signed=True), interval, verdict]


def escape_control_characters(text: str) -> str:
    """Replace control characters with escape sequences, so that data cannot control a terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0]).strip("'"), text)


def format_file_size(byte_count: int) -> str:
    """Format a size in kB, or in MB from 0.1 MB upward."""
    if byte_count >= 100_000:
        return f"{byte_count / 1e6:.2f} MB"
    return f"{byte_count / 1e3:.1f} kB"
