"""Parsing of a new table's numbers, whose decimal separator may differ from training's.

Most values are valid with only one separator. Only those such as `1,234` and `1.234` are ambiguous.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemblecli.data.columns.column import Column, ParsedNumbers
from ensemblecli.data.columns.decimal_separators import DecimalSeparatorDetector
from ensemblecli.parsing.raw_table import RawColumn, RawTable
from ensemblecli.spec.schema import ReadOptions

_DECIMAL_BY_FIELD_SEPARATOR: frozendict[str | None, str] = frozendict({",": ".", ";": ","})
_OTHER_SEPARATOR = frozendict({".": ",", ",": "."})


@dataclass(frozen=True)
class DecimalResolver:
    """Parser of the numeric columns of `raw_table`, for a model trained with `training_options`."""

    raw_table: RawTable
    options: ReadOptions
    training_options: ReadOptions
    missing_tokens: Sequence[str]

    def parse_numbers(self, column: Column, raw_column: RawColumn) -> ParsedNumbers:
        """Parse each value with the separator that it has, or raise if that is ambiguous."""
        decimal = column.decimal
        # An option that repeats training's leaves the column's separator in force.
        if self.options.decimal and self.options.decimal != self.training_options.decimal:
            decimal = self.options.decimal
        numbers = column.parse_numbers(raw_column, decimal, self.missing_tokens)
        if self.options.decimal or not raw_column.is_text:
            return numbers

        is_expected = self._is_familiar_format(decimal) and not self._is_unconventional(decimal)
        if is_expected and not numbers.is_invalid.any():
            return numbers

        other_decimal = _OTHER_SEPARATOR[decimal]
        other_numbers = column.parse_numbers(raw_column, other_decimal, self.missing_tokens)
        numbers_by_decimal = {decimal: numbers, other_decimal: other_numbers}
        uses_other = self._mask_other_separator(column, raw_column, numbers_by_decimal)
        return ParsedNumbers(
            values=np.where(uses_other[:, None], other_numbers.values, numbers.values),
            is_invalid=numbers.is_invalid & other_numbers.is_invalid,
            has_incompatible_unit=np.where(
                uses_other, other_numbers.has_incompatible_unit, numbers.has_incompatible_unit
            ),
        )

    @property
    def _conventional_decimal(self) -> str | None:
        """The decimal separator that usually goes with the table's field separator."""
        return _DECIMAL_BY_FIELD_SEPARATOR.get(self.raw_table.separator)

    def _is_familiar_format(self, decimal: str) -> bool:
        """Return whether the table is in training's format, or in one that implies `decimal`."""
        has_same_format = self.raw_table.separator in (None, self.training_options.separator)
        return has_same_format or self._conventional_decimal == decimal

    def _is_unconventional(self, decimal: str) -> bool:
        """Return whether `decimal` was only detected, and conflicts with the field separator."""
        conflicts = self._conventional_decimal == _OTHER_SEPARATOR[decimal]
        return conflicts and not self.training_options.decimal

    def _mask_other_separator(
        self, column: Column, raw_column: RawColumn, numbers_by_decimal: dict[str, ParsedNumbers]
    ) -> np.ndarray:
        """Return the mask of the rows whose separator is not `column.decimal`."""
        is_valid = {}
        magnitudes = {}
        for decimal, numbers in numbers_by_decimal.items():
            is_valid[decimal] = ~numbers.is_invalid
            magnitudes[decimal] = np.nansum(abs(numbers.values), axis=1)

        proven_separators = set()
        for decimal, other_decimal in _OTHER_SEPARATOR.items():
            if (is_valid[decimal] & ~is_valid[other_decimal]).any():
                proven_separators.add(decimal)

        uses_other = ~is_valid[column.decimal]
        for symbol, other_symbol in _OTHER_SEPARATOR.items():
            # A value with `symbol` is 1,000 times smaller if that is its decimal separator.
            is_smaller = magnitudes[symbol] < magnitudes[other_symbol]
            is_ambiguous = is_valid["."] & is_valid[","] & is_smaller
            if not is_ambiguous.any():
                continue
            resolved = self._resolve_separator(column, symbol, proven_separators)
            if resolved is None:
                raise raw_column.make_error(
                    is_ambiguous.argmax(),
                    "could have a decimal or a thousands separator in this file. "
                    "Set data.decimal to '.' or ','.",
                )
            if resolved != column.decimal:
                uses_other |= is_ambiguous
        return uses_other

    def _resolve_separator(
        self, column: Column, symbol: str, proven_separators: set[str]
    ) -> str | None:
        """Return the decimal separator of ambiguous values that contain `symbol`, or None."""
        if self._is_familiar_format(column.decimal):
            decimal = column.decimal
            needs_proof = symbol != decimal and self._is_unconventional(decimal)
        else:
            decimal = symbol
            conflicts_with_file = self._conventional_decimal == _OTHER_SEPARATOR[symbol]
            conflicts_with_training = symbol != column.decimal and self.raw_table.separator != ","
            needs_proof = conflicts_with_file or conflicts_with_training

        if needs_proof and not proven_separators:
            file_separator = DecimalSeparatorDetector(self.raw_table, self.options).file_separator
            proven_separators = {file_separator} if file_separator else set()

        if column.detects_format and len(proven_separators) == 1:
            return next(iter(proven_separators))
        if proven_separators:
            return decimal if decimal in proven_separators else None
        return None if needs_proof else decimal
