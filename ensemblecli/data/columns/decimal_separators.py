"""Detection of the decimal separator, a point or a comma, in a training table."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from ensemblecli.parsing.numbers import detect_decimal_evidence, parse_number, read_numbers
from ensemblecli.parsing.raw_table import RawColumn, RawTable
from ensemblecli.spec.schema import ReadOptions

_NUMERIC_SAMPLE_SIZE = 300
_MAX_EXTRACTED_NUMBERS = 2000
_SEPARATOR_BETWEEN_DIGITS = r"\p{Nd}[.,]\p{Nd}"


class DecimalSeparatorDetector:
    """Detector of each column's decimal separator, from its values or else from the whole table."""

    def __init__(self, raw_table: RawTable, options: ReadOptions) -> None:
        self.raw_table = raw_table
        self.options = options
        self._evidence_by_name: dict[str, set[str]] = {}

    def detect_separator(self, raw_column: RawColumn, *, has_units: bool = False) -> str:
        """Return the separator of `raw_column`, or raise `EnsError` if it is ambiguous."""
        if self.options.decimal:
            return self.options.decimal

        if has_units:
            numbers = _extract_numbers(raw_column)
            evidence = detect_decimal_evidence(numbers)
        else:
            numbers = raw_column
            evidence = self._collect_evidence(raw_column.name)
        if evidence in ({"."}, {","}):
            return next(iter(evidence))
        if evidence == {".", ","}:
            return min(".,", key=lambda separator: _count_invalid(numbers, separator))

        if (
            has_units
            and evidence == {"?."}
            and pc.all(pc.ends_with(numbers.values, ".000")).as_py()
        ):
            return ","  # Nobody writes `5.000-10.000` or `5.000 km` for five.
        if self.file_separator:
            return self.file_separator
        field_separator = self.raw_table.separator
        has_only_points = evidence == {"?."}
        if not evidence or field_separator == "," or (has_only_points and field_separator != ";"):
            return "."

        is_ambiguous = pc.match_substring_regex(
            raw_column.untyped_values, _SEPARATOR_BETWEEN_DIGITS
        )
        raise raw_column.make_error(
            pc.index(is_ambiguous, True).as_py(),
            "could have a decimal or a thousands separator. Set data.decimal to '.' or ','.",
        )

    @cached_property
    def file_separator(self) -> str | None:
        """The decimal separator that the table's columns prove, or None unless there is one."""
        separators = set()
        for name in self.raw_table.names:
            separators |= self._collect_evidence(name) & {".", ","}
        return separators.pop() if len(separators) == 1 else None

    def _collect_evidence(self, name: str) -> set[str]:
        if name not in self._evidence_by_name:
            raw_column = self.raw_table[name]
            is_numeric = compute_numeric_fraction(raw_column) > 0.5
            evidence = detect_decimal_evidence(raw_column) if is_numeric else set()
            self._evidence_by_name[name] = evidence
        return self._evidence_by_name[name]


def _count_invalid(raw_column: RawColumn, decimal: str) -> int:
    _, is_invalid = read_numbers(raw_column, decimal)
    return int(is_invalid.sum())


def _extract_numbers(raw_column: RawColumn) -> RawColumn:
    """Return a sample of the numbers with a point or a comma, without the text around them."""
    if raw_column.typed is None:
        texts, _ = raw_column.dictionary_encoding
    else:
        texts = raw_column.untyped_values.combine_chunks()
    has_separator = pc.match_substring_regex(texts, _SEPARATOR_BETWEEN_DIGITS)
    sample = texts.filter(has_separator)[:_MAX_EXTRACTED_NUMBERS]
    [numbers] = pc.extract_regex(sample, r"(?P<number>\p{Nd}+(?:[.,]\p{Nd}+)+)").flatten()
    return RawColumn.from_array(numbers)


def compute_numeric_fraction(raw_column: RawColumn, missing: Sequence[str] = ()) -> float:
    """Return the fraction of a sample of non-missing values that are numbers in either locale."""
    if not raw_column.is_text:
        return 1.0

    sample = raw_column.sample(_NUMERIC_SAMPLE_SIZE)
    texts = [text for text in sample if text.strip() not in missing]
    number_by_text = {text: _parse_in_any_locale(text) for text in set(texts)}
    is_number = []
    for text in texts:
        number = number_by_text[text]
        if number is None or not np.isnan(number):
            is_number.append(number is not None)
    if is_number:
        return float(np.mean(is_number))

    # The sample has only missing tokens, so any digit in the column decides.
    has_digits = pc.any(pc.match_substring_regex(raw_column.values, r"\d")).as_py()
    return 1.0 if has_digits else 0.0


def _parse_in_any_locale(text: str) -> float | None:
    number = parse_number(text, ".")
    return parse_number(text, ",") if number is None else number
