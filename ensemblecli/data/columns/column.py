"""The record of how a column is parsed. It is inferred in training, and applied to each value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ensemblecli.data.columns.labels import (
    BLANK_LABELS,
    LabelEncoder,
    is_null_label,
    normalize_label,
)
from ensemblecli.errors import format_list
from ensemblecli.parsing.dates import read_dates
from ensemblecli.parsing.names import normalize_whitespace
from ensemblecli.parsing.quantity_arrays import read_quantities
from ensemblecli.parsing.raw_table import InvalidValuesError, RawColumn
from ensemblecli.parsing.times import HOURS, TWO_FIELD_DURATION
from ensemblecli.parsing.units import (
    get_conversion_factor,
    is_data_size,
    is_multiplier,
    resolve_months,
)

MINUTES_AND_SECONDS = "m:ss"
"""The training unit of a column in which a duration such as `12:30` is minutes and seconds."""
SPREADSHEET_DAYS = "spreadsheet days"
"""The training unit of a column of typed durations, which a workbook stores as numbers of days."""
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_NOTATION_DESCRIPTIONS = frozendict(time="a time of day", span="a duration")


@dataclass(frozen=True)
class ColumnProfile:
    """Summary statistics of a column in the training table."""

    missing_fraction: float
    low: float | None
    """The minimum, or None if every value is missing."""
    high: float | None

    @property
    def expected_range(self) -> tuple[float, float]:
        """The training range, extended by its width on each side."""
        if self.low is None or self.high is None:
            return -np.inf, np.inf
        width = self.high - self.low
        return self.low - width, self.high + width


class ParsedNumbers(NamedTuple):
    """The result of parsing a numeric column, before validation."""

    values: np.ndarray
    """Shape `(row_count, column.primary_width)`."""
    is_invalid: np.ndarray
    """The mask of rows that are not numbers."""
    has_incompatible_unit: np.ndarray
    """The mask of rows whose unit, or lack of one, does not convert to the column's."""


class UnitConversion(NamedTuple):
    """The feature of a column that receives values in some unit, and the factor applied to them."""

    part_index: int
    factor: float


IDENTITY_CONVERSION = UnitConversion(0, 1.0)
_FAILED_CONVERSION = UnitConversion(0, np.nan)


@dataclass(frozen=True)
class Column:
    """A column's type, and everything that is needed to convert its values to features."""

    name: str
    type: str
    """`number`, `date`, `category` or `text`."""
    decimal: str = "."
    date_format: str = ""
    parts: tuple[str, ...] = ()
    """One name for each feature: the calendar parts that vary, or units that do not convert."""
    levels: tuple[str, ...] = ()
    """The labels of a category.

    A column of another type lists the texts whose parse is lossy. They form a second reading of the
    column as a category, which is its last feature. All other texts share the code `len(levels)`.
    """
    is_shared: bool = True
    """False for an identifier, which only the models that list it may use."""
    notation: str = ""
    """How numbers are written: `quantity`, `time`, `span`, or '' for ordinary numbers.

    For text, `trigrams` if its script has no spaces between words.
    """
    unit: str = ""
    training_units: tuple[str, ...] | None = None
    """The units that occurred in training, with '' for no unit. None if they are not known."""
    missing_words: tuple[str, ...] = ()
    """Words that replaced a quantity in training, and count as missing."""
    profile: ColumnProfile | None = None
    aliases: tuple[str, ...] = ()
    """Texts other than `levels` that a category had in training, such as `paris ` for `Paris`."""
    detects_format: bool = False
    """Whether each new table decides its own decimal separator and order of day and month."""
    converts_units: bool = True
    """False if training did not settle what a unit such as `m` means, so that none is converted."""
    utc_offsets: tuple[int, ...] | None = None
    """The UTC offsets of the training dates in seconds, most frequent first.

    Features are in local time, unless this is None, in which case they are in UTC.
    """

    @property
    def width(self) -> int:
        """The number of features."""
        return self.primary_width + 1 if self.has_category_reading else self.primary_width

    @property
    def primary_width(self) -> int:
        """The number of features without the second reading as a category."""
        return len(self.parts) or 1

    @property
    def has_category_reading(self) -> bool:
        """Whether this is a number, date or text column that models also get as a category."""
        return bool(self.levels) and self.type != "category"

    @cached_property
    def readings(self) -> tuple[Column, ...]:
        """One column for each type in which models get this one, in the order of the features."""
        if not self.has_category_reading:
            return (self,)
        return replace(self, levels=()), Column(self.name, "category", levels=self.levels)

    @property
    def display_unit(self) -> str | None:
        """The unit of the parsed numbers, as users see it."""
        if self.notation == "time":
            return "hours since midnight"
        if self.notation == "span":
            is_unknown = self.training_units == (TWO_FIELD_DURATION,)
            return "hours of h:mm, or minutes of m:ss" if is_unknown else "hours"
        if self.parts and self.notation:
            return " or ".join(unit or "none" for unit in self.parts)
        if self.notation:
            return self.unit or None

        symbols = [symbol for symbol in self.training_units or () if symbol]
        if symbols == ["%"]:
            return "share of 1"
        return symbols[0] if symbols else None

    @cached_property
    def _label_encoder(self) -> LabelEncoder:
        return LabelEncoder(self.levels)

    @cached_property
    def _code_by_lossy_text(self) -> dict[str, int]:
        codes = {_fold_lossy_text(level): code for code, level in enumerate(self.levels)}
        return codes | {level: code for code, level in enumerate(self.levels)}

    def encode_value(self, text: str, missing: Sequence[str]) -> float:
        """Return the index of `text` in `levels`, NaN if it is missing, or else `len(levels)`."""
        if self.has_category_reading:
            # The label rules do not apply, since they would equate `3.1` with `3.10`.
            codes = self._code_by_lossy_text
            return codes.get(text.strip(), codes.get(_fold_lossy_text(text), len(self.levels)))

        label = normalize_label(text)
        if label in missing:
            return np.nan

        # Programs export a missing value as a blank or as `NaN`. If training had no blanks,
        # a blank may therefore match a level such as `NaN`.
        is_blank = label in BLANK_LABELS
        had_no_missing_values = self.profile is not None and self.profile.missing_fraction == 0
        if is_blank and not had_no_missing_values:
            return np.nan

        code = self._label_encoder.encode(text)
        if code is not None:
            return code
        if is_blank or (self.profile and is_null_label(label)):
            return np.nan
        return len(self.levels)

    def encode_column(self, raw_column: RawColumn, missing: Sequence[str]) -> np.ndarray:
        """Apply `encode_value` to each row."""
        texts, text_codes = raw_column.unique_texts
        level_codes = np.array([self.encode_value(text, missing) for text in texts], float)
        return level_codes[text_codes]

    def read_numbers(self, raw_column: RawColumn, missing: Sequence[str]) -> np.ndarray:
        """Return the UTC timestamps of a date column, or the validated values of a numeric one."""
        if self.type == "date":
            return read_dates(raw_column, self.date_format, missing)
        numbers = self.parse_numbers(raw_column, self.decimal, missing)
        return self.validate_numbers(raw_column, numbers, missing)

    def parse_numbers(
        self, raw_column: RawColumn, decimal: str, missing: Sequence[str]
    ) -> ParsedNumbers:
        """Parse `raw_column` with the separator `decimal`, and convert to this column's units."""
        missing = (*missing, *self.missing_words)
        quantities = read_quantities(raw_column, self.notation, decimal, missing)
        conversions = [
            self.find_conversion(unit) or _FAILED_CONVERSION for unit in quantities.units
        ]
        unit_parts, unit_factors = zip(*conversions, strict=True)
        part_indices = np.array(unit_parts)[quantities.unit_codes]
        factors = np.array(unit_factors)[quantities.unit_codes]

        if self.training_units == (TWO_FIELD_DURATION,) and HOURS in quantities.units:
            is_in_hours = quantities.unit_codes == quantities.units.index(HOURS)
            factors = np.where(is_in_hours, self._infer_hour_factors(quantities.values), factors)

        row_count = len(raw_column)
        if np.ndim(factors) == 0 and factors == 1 and self.primary_width == 1:
            values = quantities.values[:, None]
            return ParsedNumbers(values, quantities.is_invalid, np.zeros(row_count, bool))

        is_zero = quantities.values == 0  # Zero needs no conversion.
        converted = np.where(is_zero, 0, quantities.values * factors)
        values = np.full((row_count, self.primary_width), np.nan)
        values[np.arange(row_count), part_indices] = converted
        has_incompatible_unit = np.isnan(factors) & ~is_zero & ~np.isnan(quantities.values)
        return ParsedNumbers(values, quantities.is_invalid, has_incompatible_unit)

    def _infer_hour_factors(self, hours: np.ndarray) -> np.ndarray:
        """Return 1 or 60 for each duration, or NaN if its size does not settle which.

        Training had only durations such as `45:00`, whose first field is hours or minutes.
        """
        low, high = self.profile.expected_range if self.profile else (-np.inf, np.inf)
        fits_hours = (low <= hours) & (hours <= high)
        fits_minutes = (low <= 60 * hours) & (60 * hours <= high)
        return np.where(fits_hours == fits_minutes, np.nan, np.where(fits_hours, 1.0, 60.0))

    def validate_numbers(
        self, raw_column: RawColumn, numbers: ParsedNumbers, missing: Sequence[str]
    ) -> np.ndarray:
        """Raise for invalid rows. Return shape `(row_count,)`, or `(row_count, width)` if wider."""
        if numbers.is_invalid.any():
            expected = _NOTATION_DESCRIPTIONS.get(self.notation, "a number")
            rows = np.flatnonzero(numbers.is_invalid)
            raise InvalidValuesError.from_rows(raw_column, rows, f"is not {expected}", missing)

        if numbers.has_incompatible_unit.any():
            units = [repr(unit) if unit else "none" for unit in self.training_units or ()]
            raise raw_column.make_error(
                numbers.has_incompatible_unit.argmax(),
                f"cannot be converted to this column's unit ({format_list(units)}). "
                "Write it in that unit.",
            )

        values = numbers.values[:, 0] if self.primary_width == 1 else numbers.values
        return mask_float32_overflow(values)

    def find_conversion(self, unit: str) -> UnitConversion | None:
        """Return the conversion of a value in `unit`, or None if it has no clear meaning here."""
        if self.training_units is None:
            return IDENTITY_CONVERSION
        if self.notation == "quantity":
            return self._find_quantity_conversion(unit, self.training_units)
        if self.notation:
            return _find_time_conversion(unit, self.training_units)
        is_compatible = self._is_compatible_symbol(unit, self.training_units)
        return IDENTITY_CONVERSION if is_compatible else None

    def _find_quantity_conversion(
        self, unit: str, training_units: Sequence[str]
    ) -> UnitConversion | None:
        if not unit:
            is_percent_implied = self.unit == "%" and not self.converts_units
            is_implied = is_percent_implied or _is_implied_unit(self.unit, training_units)
            if is_implied and self.primary_width == 1:
                return IDENTITY_CONVERSION
            if "" not in training_units:
                return None

        part_units = self.parts or (self.unit,)
        if unit in part_units:
            return UnitConversion(part_units.index(unit), 1.0)
        if not self.converts_units:
            return None

        unit = resolve_months(unit, training_units)
        for part_index, part_unit in enumerate(part_units):
            factor = _find_factor(unit, resolve_months(part_unit, training_units))
            if factor:
                return UnitConversion(part_index, factor)
        if not is_data_size(unit):
            return None

        # Training had only one of `GB` and `Gb`, which people write for each other.
        for part_index, part_unit in enumerate(part_units):
            factor = get_conversion_factor(unit.lower(), part_unit.lower())
            if factor:
                return UnitConversion(part_index, factor)
        return None

    def _is_compatible_symbol(self, symbol: str, training_symbols: Sequence[str]) -> bool:
        """Return whether an ordinary number with `symbol` is on the training values' scale."""
        if symbol in training_symbols:
            return True
        if not symbol:
            return "%" not in training_symbols
        if any(training_symbols):
            return False
        if symbol == "%":  # 12% is comparable with 0.125, but not with 12.5.
            return self.profile is not None and abs(self.profile.high or 0) <= 1
        return True


def _fold_lossy_text(text: str) -> str:
    """Return a key that ignores letter case, spaces and the choice of decimal separator."""
    return normalize_whitespace(text).casefold().replace(" ", "").replace(",", ".")


def _find_time_conversion(unit: str, training_units: Sequence[str]) -> UnitConversion | None:
    if unit != TWO_FIELD_DURATION:
        return IDENTITY_CONVERSION if unit == HOURS else None
    if MINUTES_AND_SECONDS in training_units:
        return UnitConversion(0, 1 / 60)
    return IDENTITY_CONVERSION if TWO_FIELD_DURATION in training_units else None


def _is_implied_unit(unit: str, training_units: Sequence[str]) -> bool:
    """Return whether a unitless number is in `unit`. Among `19M` and `500k` it is not."""
    if is_multiplier(unit):
        return False
    return all(not other or get_conversion_factor(other, unit) == 1 for other in training_units)


def _find_factor(source_unit: str, target_unit: str) -> float | None:
    """Return the conversion factor. A unitless number converts to `$ k` as if it were in `$`."""
    if source_unit or not target_unit:
        return get_conversion_factor(source_unit, target_unit)
    for word in target_unit.split():
        if is_multiplier(word) or word == "m":
            return get_conversion_factor("", word)
    return None


def mask_float32_overflow(values: np.ndarray) -> np.ndarray:
    """Return `values` with NaN for infinities and other values beyond the range of float32."""
    overflows = abs(values) > _FLOAT32_MAX
    return np.where(overflows, np.nan, values) if overflows.any() else values


def iter_readings(columns: Sequence[Column]) -> Iterator[tuple[Column, range]]:
    """Yield each of the `readings` of each column, with its indices in the feature matrix."""
    start = 0
    for column in columns:
        for reading in column.readings:
            yield reading, range(start, start + reading.width)
            start += reading.width


def compute_feature_ranges(columns: Sequence[Column]) -> dict[str, range]:
    """Return the indices of each column's features in the feature matrix, by column name."""
    ranges = {}
    start = 0
    for column in columns:
        ranges[column.name] = range(start, start + column.width)
        start += column.width
    return ranges
