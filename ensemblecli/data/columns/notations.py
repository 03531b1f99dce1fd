"""Detection of quantities, times and durations, as distinct from codes that contain digits.

An ambiguous column stays a category, and `ens check` suggests its other possible type.
"""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.unit_inference import learn_units
from ensemblecli.parsing.numbers import is_missing_token
from ensemblecli.parsing.quantities import Quantity, parse_quantity
from ensemblecli.parsing.quantity_arrays import read_quantities
from ensemblecli.parsing.raw_table import RawColumn
from ensemblecli.parsing.times import parse_duration, parse_time_of_day
from ensemblecli.parsing.units import KNOWN_UNITS, is_currency

_SAMPLE_SIZE = 300
_SCREENING_SAMPLE_SIZE = 12
"""This many values rule out most categories, which matters in a table of thousands of columns."""
_MAX_UNPARSED_FRACTION = 0.6
_MAX_DISCRETE_VALUES = 10
_MAX_INFERRED_UNITS = 3
"""More units than this that do not convert are more likely to be words."""
_MAX_MISSING_WORDS = 3
_MAX_MISSING_WORD_FRACTION = 0.25
_CJK_CHARACTER = re.compile(r"[\u3040-\u9fff]")
_ORDINAL_SUFFIXES = ("st", "nd", "rd", "th")


def detect_notation(raw_column: RawColumn, missing: Sequence[str]) -> str | None:
    """Return `quantity`, `time` or `span` if enough of the distinct values have that notation."""
    for sample_size in (_SCREENING_SAMPLE_SIZE, _SAMPLE_SIZE):
        sample = dict.fromkeys(raw_column.sample(sample_size))
        texts = [text for text in sample if not is_missing_token(text, missing)]
        notations = [_classify_text(text) for text in texts]
        if notations.count(None) > _MAX_UNPARSED_FRACTION * len(texts):
            return None
    if not texts:
        return None

    if "span" in notations or {"time", "quantity"} <= set(notations):
        return "span"
    if "time" not in notations:
        return "quantity"
    return "span" if _mixes_minutes_and_hours(texts) else "time"


def _mixes_minutes_and_hours(texts: list[str]) -> bool:
    """Return whether texts such as `20:42` and `01:10:29` are durations that omit zero hours."""
    first_fields: dict[int, list[str]] = {1: [], 2: []}
    for text in texts:
        if re.fullmatch(r"[0-9]{1,2}(:[0-9]{2}){1,2}", text.strip()):
            first_fields[text.count(":")].append(text.strip().partition(":")[0])
    minutes, hours = first_fields.values()
    if not minutes or not hours:
        return False
    # Times of day are zero-padded, and have the same range of hours with and without seconds.
    is_unpadded = any(len(field) == 1 for field in minutes)
    hour_values = [int(field) for field in hours]
    return is_unpadded or (min(hour_values) == 1 and max(hour_values) < max(map(int, minutes)) / 2)


def _classify_text(text: str) -> str | None:
    if parse_time_of_day(text, "."):
        return "time"
    if ":" in text and parse_duration(text, "."):
        return "span"
    quantity = parse_quantity(text, ".") or parse_quantity(text, ",")
    return "quantity" if quantity and _has_valid_prefix(quantity) else None


def _has_valid_prefix(quantity: Quantity) -> bool:
    """Return False if a word before the number makes the text a name, as in `Room 12`.

    A currency does not, and nor does a Chinese caption if a unit follows, as in `单价25522元`.
    """
    prefix = quantity.prefix
    if not prefix or is_currency(prefix):
        return True
    has_suffix = quantity.unit != prefix
    is_ordinal = prefix.endswith("第")
    return bool(_CJK_CHARACTER.match(prefix)) and has_suffix and not is_ordinal


def recognize_quantities(
    column: Column, raw_column: RawColumn, missing: Sequence[str]
) -> Column | None:
    """Return `column` with its units, or None unless the values clearly have its notation."""
    quantities = read_quantities(raw_column, column.notation, column.decimal, missing)
    is_continuous = _has_many_values(quantities.values)
    if quantities.is_invalid.any():
        words = _find_missing_words(raw_column, quantities.is_invalid)
        if not words or not is_continuous:
            return None
        column = replace(column, missing_words=words)

    column = learn_units(column, raw_column, missing)
    if column.notation != "quantity":
        are_ratios = not is_continuous and not np.any(quantities.is_exact)
        return column if column.training_units and not are_ratios else None
    if len(column.parts) > _MAX_INFERRED_UNITS or (column.parts and not is_continuous):
        return None

    quantity_by_text = {}
    for text in set(raw_column.sample(_SAMPLE_SIZE)):
        quantity = parse_quantity(text.strip(), column.decimal)
        if quantity:
            quantity_by_text[text.strip()] = quantity
    if not quantity_by_text or _are_codes(quantity_by_text, is_continuous):
        return None
    return column if _are_ranges_disjoint(quantity_by_text.values()) else None


def _has_many_values(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    # The first rows usually decide, which saves sorting the whole column.
    return any(len(np.unique(subset)) > _MAX_DISCRETE_VALUES for subset in (values[:1000], values))


def _find_missing_words(raw_column: RawColumn, is_invalid: np.ndarray) -> tuple[str, ...]:
    """Return the invalid texts if they are a few words, such as `Varies`, and otherwise none."""
    texts = raw_column.text.filter(is_invalid).unique().to_pylist()
    words = sorted({text.strip() for text in texts})
    are_few = len(words) <= _MAX_MISSING_WORDS and is_invalid.mean() <= _MAX_MISSING_WORD_FRACTION
    has_digits = any(character.isdigit() for character in "".join(words))
    return tuple(words) if are_few and not has_digits else ()


def _are_codes(quantity_by_text: dict[str, Quantity], is_continuous: bool) -> bool:
    """Return whether the texts are codes such as `3B`, `007x` and `2nd`, or a scale up to `3+`."""
    quantities = quantity_by_text.values()
    if not all(map(_has_valid_prefix, quantities)):
        return True
    units = {quantity.unit for quantity in quantities}
    has_ranges = any(quantity.bounds for quantity in quantities)
    if units == {""} and not is_continuous and not has_ranges:
        return True

    has_fractions = any(quantity.value % 1 for quantity in quantities)
    has_spaces = any(" " in text for text in quantity_by_text)
    for text, quantity in quantity_by_text.items():
        if re.match(r"0[0-9]+(?![0-9hm:])", text):
            return True
        match = re.fullmatch(r"[0-9.,]+(?P<suffix>[A-Za-z]+)", text)
        if not match:
            continue

        suffix = match["suffix"].lower()
        is_known = suffix in KNOWN_UNITS or quantity.unit in KNOWN_UNITS
        if len(suffix) == 1:
            is_unit = is_known and (has_fractions or has_spaces or is_continuous)
        else:
            is_only_word = match["suffix"].islower() and len(units - {""}) == 1
            is_unit = is_known or has_fractions or is_only_word
        if not is_unit or suffix in _ORDINAL_SUFFIXES:
            return True
    return False


def _are_ranges_disjoint(quantities: Iterable[Quantity]) -> bool:
    """Return whether the unitless ranges are bins. Match scores and phone numbers overlap."""
    ranges = sorted({item.bounds for item in quantities if item.bounds and not item.unit})
    if any(low >= high for low, high in ranges):
        return False
    return all(high <= next_low for (_, high), (next_low, _) in itertools.pairwise(ranges))


def suggest_column_type(column: Column) -> str | None:
    """Return the type that most levels of a category also fit, or None."""
    step = len(column.levels) // _SAMPLE_SIZE + 1
    levels = column.levels[::step]
    candidates = [level for level in levels if not (level[0].isalpha() or level.isdecimal())]
    notations = list(filter(None, map(_classify_text, candidates)))
    if len(notations) <= 0.5 * len(levels):
        return None
    for notation in ("span", "time"):
        if notation in notations:
            return notation
    return "number"
