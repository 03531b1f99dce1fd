"""Parsing of a whole column into numbers, each with the unit in which it was written."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblecli.parsing.numbers import (
    extract_symbol,
    is_missing_token,
    mask_missing_codes,
    read_numbers,
)
from ensemblecli.parsing.quantities import Quantity
from ensemblecli.parsing.raw_table import RawColumn
from ensemblecli.parsing.times import parse_duration, parse_quantity_or_duration, parse_time_of_day

_Parser = Callable[[str], Quantity | None]
_PARSERS: frozendict[str, Callable[[str, str], Quantity | None]] = frozendict(
    quantity=parse_quantity_or_duration, time=parse_time_of_day, span=parse_duration
)
"""The parser of each notation, which takes a text and a decimal separator."""
_SINGLE_NUMBER = r"^(?P<prefix>[^0-9]*)(?P<number>[0-9](?:[0-9.,]*[0-9])?)(?P<suffix>[^0-9]*)$"
_NUMBER_CHARACTERS = "0123456789.,+ -"


@dataclass(frozen=True)
class QuantityArray:
    """The parsed values of a column. Each array has shape `(row_count,)`."""

    values: np.ndarray
    """NaN where the text is missing or invalid."""
    is_invalid: np.ndarray
    units: Sequence[str] = ("",)
    """The distinct units, with '' for no unit."""
    unit_codes: np.ndarray | int = 0
    """Each row's index in `units`, or one index for all rows."""
    is_exact: np.ndarray | bool = True
    """Each row's `Quantity.is_exact`, or one flag for all rows."""

    def count_units(self) -> dict[str, int]:
        """Return the number of rows in each unit, the most frequent first.

        A 0 without a unit is not counted, since it is 0 in every unit.
        """
        unit_codes = np.broadcast_to(self.unit_codes, self.values.shape)
        is_unitless = np.array([not unit for unit in self.units])[unit_codes]
        is_unitless_zero = is_unitless & (self.values == 0)
        is_counted = ~np.isnan(self.values) & ~is_unitless_zero
        row_counts = np.bincount(unit_codes[is_counted]).tolist()

        counts = {unit: count for unit, count in zip(self.units, row_counts, strict=False) if count}
        return dict(sorted(counts.items(), key=lambda item: -item[1]))


def read_quantities(
    column: RawColumn, notation: str, decimal: str, missing: Sequence[str]
) -> QuantityArray:
    """Parse `column` in `notation`: `quantity`, `time`, `span`, or '' for ordinary numbers."""
    if not column.is_text:
        return QuantityArray(*read_numbers(column, decimal, missing))

    cache_key = ("quantities", notation, decimal, *missing)
    if cache_key not in column.parse_cache:
        if notation:
            column.parse_cache[cache_key] = _parse_notation(column, notation, decimal, missing)
        else:
            column.parse_cache[cache_key] = _parse_numbers_with_symbols(column, decimal, missing)
    return column.parse_cache[cache_key]


def _parse_numbers_with_symbols(
    column: RawColumn, decimal: str, missing: Sequence[str]
) -> QuantityArray:
    """Parse numbers whose only units are currencies and `%`, which is already divided by 100."""
    values, is_invalid = read_numbers(column, decimal, missing)
    trimmed = pc.ascii_trim(column.values, _NUMBER_CHARACTERS)
    has_affix = pc.not_equal(trimmed, "").fill_null(False)
    if not pc.any(has_affix).as_py():
        return QuantityArray(values, is_invalid)

    affixes = pc.replace_substring_regex(column.values.filter(has_affix), r"[0-9.,]+", "")
    unique_affixes, affix_codes = replace(column, values=affixes).unique_texts
    symbols = [extract_symbol(affix) for affix in unique_affixes]
    units, symbol_codes = np.unique([*symbols, ""], return_inverse=True)
    unit_codes = np.full(len(column), symbol_codes[-1])
    unit_codes[has_affix.to_numpy()] = symbol_codes[affix_codes]
    return QuantityArray(values, is_invalid, units.tolist(), unit_codes)


def _parse_notation(
    column: RawColumn, notation: str, decimal: str, missing: Sequence[str]
) -> QuantityArray:
    """Parse each distinct text once, and expand the results to the rows."""
    texts, text_codes = column.dictionary_encoding
    code_by_unit = {"": 0}

    def parse_text(text: str) -> Quantity | None:
        return _PARSERS[notation](text, decimal)

    values, unit_codes, is_exact = _parse_by_template(texts, parse_text, decimal, code_by_unit)
    is_listed_missing = pc.is_in(texts, pa.array(missing, pa.string()))
    is_unparsed = np.isnan(values) | is_listed_missing.to_numpy(zero_copy_only=False)

    is_invalid = np.zeros(len(texts), bool)
    unparsed_texts = texts.filter(is_unparsed).to_pylist()
    for index, text in zip(np.flatnonzero(is_unparsed), unparsed_texts, strict=True):
        values[index] = np.nan
        unit_codes[index] = 0
        if is_missing_token(text, missing):
            continue
        quantity = parse_text(text)
        if quantity is None:
            is_invalid[index] = True
            continue
        values[index] = quantity.value
        is_exact[index] = quantity.is_exact
        unit_codes[index] = code_by_unit.setdefault(quantity.unit, len(code_by_unit))

    values = np.where(unit_codes == 0, mask_missing_codes(values, missing), values)
    quantities = QuantityArray(
        values=values[text_codes],
        is_invalid=is_invalid[text_codes],
        units=list(code_by_unit),
        unit_codes=unit_codes[text_codes],
        is_exact=is_exact[text_codes],
    )
    if column.typed is None:
        return quantities
    return _apply_typed_numbers(quantities, column.typed["number"], missing)


def _apply_typed_numbers(
    quantities: QuantityArray, typed_numbers: np.ndarray, missing: Sequence[str]
) -> QuantityArray:
    """Replace the result of parsing in each row that has a typed number, which has no unit."""
    is_typed = ~np.isnan(typed_numbers)
    return replace(
        quantities,
        values=np.where(is_typed, mask_missing_codes(typed_numbers, missing), quantities.values),
        is_invalid=quantities.is_invalid & ~is_typed,
        unit_codes=np.where(is_typed, 0, quantities.unit_codes),
    )


def _parse_by_template(
    texts: pa.Array, parse: _Parser, decimal: str, code_by_unit: dict[str, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each text's value, unit code and exactness. The value is NaN unless it has one number.

    Arrow parses the numbers, and Python only each distinct template, such as `$1K` for `$950K`.
    New units are added to `code_by_unit`.
    """
    prefixes, numerals, suffixes = pc.extract_regex(texts, _SINGLE_NUMBER).flatten()
    numbers, _ = read_numbers(RawColumn.from_array(numerals), decimal)
    templates = pc.binary_join_element_wise(prefixes, suffixes, "1")
    unique_templates, template_codes = RawColumn.from_array(templates).unique_texts

    factors = np.full(len(unique_templates), np.nan)
    unit_codes = np.zeros(len(unique_templates), np.intp)
    is_exact = np.ones(len(unique_templates), bool)
    for index, template in enumerate(unique_templates):
        quantity = _parse_template(template, parse)
        if quantity is not None:
            factors[index] = quantity.value
            is_exact[index] = quantity.is_exact
            unit_codes[index] = code_by_unit.setdefault(quantity.unit, len(code_by_unit))
    return numbers * factors[template_codes], unit_codes[template_codes], is_exact[template_codes]


def _parse_template(template: str, parse: _Parser) -> Quantity | None:
    """Parse a text whose number is 1. Return None unless the value scales with that number."""
    quantity = parse(template)
    scaled_quantity = parse(template.replace("1", "22"))
    if quantity is None or scaled_quantity is None:
        return None
    return quantity if math.isclose(scaled_quantity.value, 22 * quantity.value) else None
