"""Inference of the unit to which a column's values are converted."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ensemblecli.data.columns.column import MINUTES_AND_SECONDS, Column
from ensemblecli.parsing.quantity_arrays import QuantityArray, read_quantities
from ensemblecli.parsing.raw_table import RawColumn
from ensemblecli.parsing.times import HOURS, TWO_FIELD_DURATION
from ensemblecli.parsing.units import (
    AMBIGUOUS_UNITS,
    KNOWN_UNITS,
    get_conversion_factor,
    is_currency,
    resolve_months,
)

_MAX_UNITS = 10
"""Values in further units that do not convert are rejected."""
_MAX_SCALE_JUMP = 300
"""People switch to a larger unit as values grow, so converted ranges lie within this factor."""
_MAX_CODE_SUFFIX_LENGTH = 3
_STABLE_MULTIPLIERS = frozendict(
    {"万": "万", "亿": "万", "萬": "萬", "億": "萬"}
    | dict.fromkeys(["l", "lac", "lakh", "cr", "crore"], "lakh")
)
"""The multiplier in which a target with each of these is predicted. Others are multiplied out."""


def learn_units(column: Column, raw_column: RawColumn, missing: Sequence[str]) -> Column:
    """Return `column` with the units that occur in `raw_column`. A declared `unit` is kept."""
    missing = (*missing, *column.missing_words)
    quantities = read_quantities(raw_column, column.notation, column.decimal, missing)
    units = tuple(quantities.count_units())
    is_bare_percentage = _mask_bare_percentages(quantities, (*units, column.unit))
    if is_bare_percentage.any() and not column.unit:
        raise raw_column.make_error(
            is_bare_percentage.argmax(),
            "has no % sign, and other values of the column have one. Add the sign, or if such "
            f"numbers are percentages, set `data.types: {{{raw_column.name}: {{unit: '%'}}}}`.",
        )

    if not column.notation:
        return replace(column, training_units=units, unit="")
    if column.notation != "quantity":
        if column.notation == "span" and {TWO_FIELD_DURATION, HOURS} <= set(units):
            units = (MINUTES_AND_SECONDS, HOURS)
        return replace(column, training_units=units, unit=HOURS)
    if column.unit:
        converts_units = not (column.unit == "%" and is_bare_percentage.any())
        return replace(column, training_units=("", column.unit), converts_units=converts_units)

    column = _choose_units(replace(column, training_units=units))
    named_units = tuple(filter(None, units))[:_MAX_UNITS]
    if _is_conversion_justified(column, quantities):
        # A column of only `m` could be meters or minutes, so it converts neither `km` nor `h`.
        is_ambiguous = named_units == (column.unit,) and column.unit in AMBIGUOUS_UNITS
        return replace(column, converts_units=not is_ambiguous)

    parts = (*named_units, "") if "" in units else named_units
    return replace(column, unit=parts[0], parts=parts, converts_units=False)


def _mask_bare_percentages(quantities: QuantityArray, units: Sequence[str]) -> np.ndarray:
    """Return the mask of values such as `12` among percentages. Those up to 1 are fractions."""
    if "%" not in units:
        return np.zeros(len(quantities.values), bool)
    is_unitless = np.array([not unit for unit in quantities.units])[quantities.unit_codes]
    return is_unitless & (abs(quantities.values) > 1)


def _choose_units(column: Column) -> Column:
    """Set `unit` to the most frequent one, and add a part for each unit that does not convert."""
    units = column.training_units or ()
    base_units: list[str] = []
    for unit in filter(None, units):
        is_converted = any(_find_factor(unit, base_unit, units) for base_unit in base_units)
        if not is_converted and len(base_units) < _MAX_UNITS:
            base_units.append(unit)

    if len(base_units) == 1 and units[0] == "" and get_conversion_factor(base_units[0], ""):
        return column  # Mostly unitless numbers, and a few such as `5k`.
    if base_units:
        column = replace(column, unit=base_units[0])
    if len(base_units) > 1:
        column = replace(column, parts=tuple(base_units))
    if "" in units and column.find_conversion("") is None:
        # Among `kg` and `g`, a unitless number could be either.
        column = replace(column, parts=(*base_units, ""))
    return column


def _find_factor(source_unit: str, target_unit: str, units: Sequence[str]) -> float | None:
    source_unit = resolve_months(source_unit, units)
    return get_conversion_factor(source_unit, resolve_months(target_unit, units))


def _is_conversion_justified(column: Column, quantities: QuantityArray) -> bool:
    """Return whether the column leaves each of its units one meaning."""
    units = set(column.training_units or ())
    if "" in units and any(map(_may_be_code_suffix, units)):
        return False  # `510.50 DR` is not 510.50.
    if not units & AMBIGUOUS_UNITS:
        return True
    mixes_number_systems = bool(units & {"l", "cr"}) and bool(units & {"m", "b"})
    return not mixes_number_systems and not _has_scale_jump(column, quantities)


def _may_be_code_suffix(unit: str) -> bool:
    is_known = unit in KNOWN_UNITS or is_currency(unit)
    return unit.isascii() and len(unit) <= _MAX_CODE_SUFFIX_LENGTH and not is_known


def _has_scale_jump(column: Column, quantities: QuantityArray) -> bool:
    """Return whether conversion puts units far apart, as it does `10k` and `1500m` (million)."""
    ranges = []
    for unit_code, unit in enumerate(quantities.units):
        conversion = column.find_conversion(unit)
        magnitudes = abs(quantities.values[quantities.unit_codes == unit_code])
        magnitudes = magnitudes[magnitudes > 0]
        if conversion and len(magnitudes):
            low = magnitudes.min() * conversion.factor
            high = magnitudes.max() * conversion.factor
            ranges.append((conversion.part_index, low, high))

    for (part, _, high), (next_part, next_low, _) in itertools.pairwise(sorted(ranges)):
        if part == next_part and next_low > _MAX_SCALE_JUMP * high:
            return True
    return False


def choose_target_unit(column: Column) -> Column:
    """Return a target column in a unit that does not depend on which units are most frequent.

    Multipliers such as `K` and `M` are multiplied out. Of other units, the smallest is used.
    """
    if column.notation != "quantity" or column.parts or not column.converts_units:
        return column
    units = [unit for unit in column.training_units or () if unit]
    words = column.unit.split()
    for index, word in enumerate(words):
        is_scale = word != "%" and get_conversion_factor(word, "") is not None
        # `m` and `l` are measures if they convert to a unit that is no multiplier.
        unit = " ".join(
            filter(None, [*words[:index], _STABLE_MULTIPLIERS.get(word), *words[index + 1 :]])
        )
        if is_scale and all(get_conversion_factor(other, unit) for other in units):
            return replace(column, unit=unit)

    if not column.unit:
        return column
    smallest_unit = min(sorted(units), key=lambda unit: _find_factor(unit, column.unit, units) or 1)
    return replace(column, unit=smallest_unit)
