"""Inference of each column's type from its values. An ambiguous format raises `EnsError`."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ensemblecli.data.columns.column import SPREADSHEET_DAYS, Column
from ensemblecli.data.columns.decimal_separators import (
    DecimalSeparatorDetector,
    compute_numeric_fraction,
)
from ensemblecli.data.columns.labels import find_levels
from ensemblecli.data.columns.local_time import convert_to_local_time, list_utc_offsets
from ensemblecli.data.columns.lossy_values import add_category_reading
from ensemblecli.data.columns.notations import detect_notation, recognize_quantities
from ensemblecli.data.columns.text_detection import has_unspaced_script, is_text_column
from ensemblecli.data.columns.tokens import TRIGRAMS
from ensemblecli.data.columns.unit_inference import learn_units
from ensemblecli.parsing.date_detection import detect_date_format, reject_ambiguous_centuries
from ensemblecli.parsing.dates import DATE_PARTS, extract_date_parts, read_dates
from ensemblecli.parsing.numbers import MAX_EXACT_INTEGER, read_numbers
from ensemblecli.parsing.quantity_arrays import read_quantities
from ensemblecli.parsing.raw_table import RawColumn, RawTable, SourceType
from ensemblecli.parsing.times import HOURS
from ensemblecli.parsing.timestamps import validate_date_format
from ensemblecli.parsing.units import (
    KNOWN_UNITS,
    get_conversion_factor,
    is_currency,
    normalize_unit,
)
from ensemblecli.spec.schema import ColumnSpec, ReadOptions

PARSER_VERSION = 2
"""Stored with each run, so that its table can be parsed again in the same way.

Version 1 has no category readings, local times or trigrams, and no fixed unit for the target.
"""
DATE_FORMAT_HINT = (
    "Write dates as in 2024-01-31, or set data.date_format, in which month names must be English."
)
_SAMPLE_SIZE = 300
_MAX_TYPO_ROWS = 2
_MAX_DISCRETE_VALUES = 10
_MAX_INVALID_TEXTS = 3
_MAX_INVALID_FRACTION = 0.05


class TypeInference:
    """Type inference for the columns of one table, which share its locale."""

    def __init__(
        self, raw_table: RawTable, options: ReadOptions, parser_version: int = PARSER_VERSION
    ) -> None:
        self.parser_version = parser_version
        self.raw_table = raw_table
        self.options = options
        self.separators = DecimalSeparatorDetector(raw_table, options)

    def infer_column(self, name: str, declared_type: ColumnSpec | None = None) -> Column:
        """Return the record of the column `name`, of `declared_type` or else an inferred type."""
        self.raw_table.require_evaluated(name)
        if declared_type:
            return self._build_declared_column(name, declared_type, exact=True)

        raw_column = self.raw_table[name]
        source_type = self.raw_table.source_types.get(name)
        if source_type is SourceType.CATEGORY:
            return self._build_category(raw_column)
        if source_type is SourceType.DURATION:
            units = (HOURS, SPREADSHEET_DAYS)
            return Column(name, "number", notation="span", unit=HOURS, training_units=units)

        missing = self.options.missing
        column = add_category_reading(self._infer_from_values(raw_column), raw_column, missing)
        is_only_category = (
            column.has_category_reading
            and column.type == "number"
            and not has_variation(column.read_numbers(raw_column, missing))
        )
        return self._build_category(raw_column) if is_only_category else column

    def infer_column_of_type(self, name: str, column_type: str) -> Column:
        """Return the record of a column that had `column_type` in a stored run."""
        if self.parser_version > 1:
            column = self.infer_column(name)
            if column.type == column_type:
                return column
        return self._build_declared_column(name, ColumnSpec(type=column_type), exact=False)

    def _infer_from_values(self, raw_column: RawColumn) -> Column:
        if self._is_numeric(raw_column):
            if _has_inexact_integers(raw_column):
                return self._build_category(raw_column)
            return self._build_number(raw_column)

        date_format = detect_date_format(raw_column, self.options.date_format, is_declared=False)
        if date_format:
            return self._build_date(raw_column, date_format)
        quantity_column = self._detect_quantities(raw_column)
        if quantity_column:
            return quantity_column
        if is_text_column(raw_column):
            return self._build_text(raw_column)
        return self._build_category(raw_column)

    def _build_declared_column(
        self, name: str, declared_type: ColumnSpec, *, exact: bool
    ) -> Column:
        """Build a record of `declared_type`. With `exact`, levels are case-sensitive."""
        raw_column = self.raw_table[name]
        match declared_type.type:
            case "text":
                return self._build_text(raw_column)
            case "category":
                return self._build_category(raw_column, exact=exact)
            case "date":
                return self._build_declared_date(raw_column, declared_type)
            case _:
                return self._build_declared_number(raw_column, declared_type)

    def _build_declared_date(self, raw_column: RawColumn, declared_type: ColumnSpec) -> Column:
        preferred_format = declared_type.date_format or self.options.date_format
        detected_format = detect_date_format(raw_column, preferred_format, is_declared=True)
        date_format = detected_format or preferred_format
        if not date_format:
            raise raw_column.make_error(0, f"is not a date in a known format. {DATE_FORMAT_HINT}")
        return self._build_date(raw_column, date_format)

    def _build_declared_number(self, raw_column: RawColumn, declared_type: ColumnSpec) -> Column:
        missing = self.options.missing
        decimal: str | None = declared_type.decimal
        notation: str = "quantity" if declared_type.type == "number" else declared_type.type
        if declared_type.type == "number" and not declared_type.unit:
            if compute_numeric_fraction(raw_column, missing) > 0.5:
                return self._build_number(raw_column, decimal, is_declared=True)
            quantity_column = None if decimal else self._detect_quantities(raw_column)
            if quantity_column:
                return quantity_column
            notation = detect_notation(raw_column, missing) or notation

        decimal = decimal or self.separators.detect_separator(raw_column, has_units=True)
        unit = normalize_unit(declared_type.unit or "")
        column = Column(raw_column.name, "number", decimal, notation=notation, unit=unit)
        return learn_units(column, raw_column, missing)

    def _build_category(self, raw_column: RawColumn, *, exact: bool = False) -> Column:
        levels = find_levels(raw_column, self.options.missing, exact=exact)
        texts, _ = raw_column.unique_texts
        aliases = tuple(sorted(set(texts) - {"", *levels}))
        return Column(raw_column.name, "category", levels=levels, aliases=aliases)

    def _build_text(self, raw_column: RawColumn) -> Column:
        uses_trigrams = self.parser_version > 1 and has_unspaced_script(raw_column)
        return Column(raw_column.name, "text", notation=TRIGRAMS if uses_trigrams else "")

    def _build_date(self, raw_column: RawColumn, date_format: str) -> Column:
        validate_date_format(date_format)
        timestamps = read_dates(raw_column, date_format, self.options.missing)
        if not np.isnan(timestamps).all():
            reject_ambiguous_centuries(raw_column, date_format, timestamps)
        utc_offsets = list_utc_offsets(raw_column) if self.parser_version > 1 else None
        column = Column(raw_column.name, "date", date_format=date_format, utc_offsets=utc_offsets)
        parts = _find_varying_parts(convert_to_local_time(column, raw_column, timestamps))
        return replace(column, parts=parts or ("days",))

    def _build_number(
        self, raw_column: RawColumn, decimal: str | None = None, *, is_declared: bool = False
    ) -> Column:
        """Build a column of numbers, or of quantities given several currencies or a `2k`."""
        missing = self.options.missing
        decimal = decimal or self.separators.detect_separator(raw_column)
        number_column = Column(raw_column.name, "number", decimal)
        if not raw_column.is_text:
            return replace(number_column, training_units=("",))

        numbers = read_quantities(raw_column, "", decimal, missing)
        are_all_numbers = not numbers.is_invalid.any()
        currencies = numbers.count_units().keys() - {"", "%"}
        if are_all_numbers and len(currencies) <= 1:
            return learn_units(number_column, raw_column, missing)

        quantity_column = replace(number_column, notation="quantity")
        quantities = read_quantities(raw_column, "quantity", decimal, missing)
        if not quantities.is_invalid.any():
            if is_declared or are_all_numbers:
                return learn_units(quantity_column, raw_column, missing)
            if all(map(_may_be_omitted, quantities.count_units())):
                return recognize_quantities(quantity_column, raw_column, missing) or number_column
        return learn_units(number_column, raw_column, missing)

    def _detect_quantities(self, raw_column: RawColumn) -> Column | None:
        """Return a column of quantities, times or durations, or None if it holds none of those."""
        missing = self.options.missing
        notation = detect_notation(raw_column, missing)
        if notation is None:
            return None

        def recognize_with_decimal(decimal: str) -> Column | None:
            column = Column(raw_column.name, "number", decimal, notation=notation)
            return recognize_quantities(column, raw_column, missing)

        # Detecting the separator may raise, so it waits until the column is known to be numeric.
        column = recognize_with_decimal(".") or recognize_with_decimal(",")
        if column is None or notation == "time":
            return column
        decimal = self.separators.detect_separator(raw_column, has_units=True)
        return column if decimal == column.decimal else recognize_with_decimal(decimal)

    def _is_numeric(self, raw_column: RawColumn) -> bool:
        """Return whether the values are numbers, apart from a few that parsing should report."""
        if not raw_column.is_text:
            return True
        missing = self.options.missing
        if compute_numeric_fraction(raw_column, missing) <= 0.5 or _has_leading_zeros(raw_column):
            return False
        date_format = self.options.date_format
        if date_format and detect_date_format(raw_column, date_format, is_declared=False):
            return False

        decimal = self.separators.detect_separator(raw_column)
        values, is_invalid = read_numbers(raw_column, decimal, missing)
        if is_invalid.sum() <= _MAX_TYPO_ROWS:
            return True

        # A scale such as 1, 2, 3, `4+` is a category, but prices with `unknown` among them are not.
        if len(np.unique(values[~is_invalid])) <= _MAX_DISCRETE_VALUES:
            return False
        has_few_invalid = len(raw_column.values.filter(is_invalid).unique()) <= _MAX_INVALID_TEXTS
        return has_few_invalid or float(is_invalid.mean()) <= _MAX_INVALID_FRACTION


def _may_be_omitted(unit: str) -> bool:
    """Return whether a few values with `unit` are comparable with numbers that have none.

    That holds for currencies, multipliers and nouns such as `reviews`. One `5 lb` does not show
    that the other numbers are pounds, and `12x` is more likely a typo.
    """
    for word in unit.split():
        is_noun = word.isalpha() and len(word) > 3 and word not in KNOWN_UNITS
        if not (is_noun or is_currency(word) or get_conversion_factor(word, "")):
            return False
    return True


def _find_varying_parts(timestamps: np.ndarray) -> tuple[str, ...]:
    """Return the `DATE_PARTS` that are not constant."""
    constant_parts = list(DATE_PARTS)
    # The first rows rule out most parts, which saves computing those for the whole column.
    for subset in (timestamps[:1000], timestamps):
        if constant_parts:
            pairs = zip(constant_parts, extract_date_parts(subset, constant_parts).T, strict=True)
            constant_parts = [part for part, values in pairs if not has_variation(values)]
    return tuple(part for part in DATE_PARTS if part not in constant_parts)


def _has_leading_zeros(raw_column: RawColumn) -> bool:
    """Return whether the values are codes such as 01234, where the zero is significant."""
    sample = [text.strip() for text in raw_column.sample(_SAMPLE_SIZE)]
    is_padded = any(re.fullmatch(r"0\d{2,}", text) for text in sample)
    has_separators = any("." in text or "," in text for text in sample)
    return is_padded and not has_separators


def _has_inexact_integers(raw_column: RawColumn) -> bool:
    """Return whether the values are integers so long that two of them become the same float."""
    if pa.types.is_floating(raw_column.values.type):
        return False
    sample = [text.strip() for text in raw_column.sample(20)]
    # `int` rejects very long numerals, and 40 digits are enough to compare.
    if not any(text.isdecimal() and int(text[:40]) > MAX_EXACT_INTEGER for text in sample):
        return False
    texts, _ = raw_column.unique_texts
    numerals = {text.strip() for text in texts if text.strip().isdecimal()}
    return len(set(map(float, numerals))) < len(numerals)


def has_variation(values: np.ndarray) -> bool:
    """Return whether `values` has two distinct values, counting NaN as one."""
    first_value = values.flat[0]
    if np.isnan(first_value):
        return not np.isnan(values).all()
    return bool((values != first_value).any())
