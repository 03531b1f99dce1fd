"""The guard that makes parsing lossless.

Two values get the same features only if they are documented spellings of one value. Where a parse
would merge other values, or is a guess, those texts become the `levels` of a second reading of the
column as a category.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.local_time import convert_to_local_time
from ensemblecli.data.columns.text_detection import is_tag_column
from ensemblecli.parsing.numbers import is_missing_token
from ensemblecli.parsing.quantity_arrays import read_quantities
from ensemblecli.parsing.raw_table import RawColumn
from ensemblecli.parsing.units import AMBIGUOUS_UNITS
from ensemblecli.parsing.utc_offsets import parse_utc_offset

_MAX_SMALL_COLUMN_TEXTS = 30
_MIN_ROWS_PER_GUESS = 4
_MIN_ROWS_PER_MERGED_TEXT = 2
_PADDING_SAMPLE_ROWS = 20_000
_PADDED_NUMBER = r"[.,][0-9]+0([^0-9]|$)|^[^0-9]*0[0-9]"


def add_category_reading(column: Column, raw_column: RawColumn, missing: Sequence[str]) -> Column:
    """Return the inferred `column` with the texts that its parse would misrepresent as `levels`."""
    if column.type == "category" or not raw_column.is_text:
        return column

    is_guess = _mask_guesses(column, raw_column, missing)
    guessed_texts = _list_texts(raw_column, is_guess, missing) if is_guess.any() else set()
    levels = _drop_rare_texts(raw_column, guessed_texts, _MIN_ROWS_PER_GUESS)
    if _may_merge_values(column, raw_column):
        merged_texts = _find_merged_texts(column, raw_column, missing)
        levels |= _drop_rare_texts(raw_column, merged_texts, _MIN_ROWS_PER_MERGED_TEXT)
    return replace(column, levels=tuple(sorted(levels)))


def _list_texts(raw_column: RawColumn, mask: np.ndarray, missing: Sequence[str]) -> set[str]:
    texts = raw_column.values.filter(mask).drop_null().unique().to_pylist()
    return {text.strip() for text in texts if not is_missing_token(text, missing)}


def _drop_rare_texts(raw_column: RawColumn, texts: set[str], min_row_count: int) -> set[str]:
    """Drop the texts that are too rare to learn from, unless the column has few distinct ones."""
    if not texts:
        return texts
    unique_texts, text_codes = raw_column.dictionary_encoding
    if len(unique_texts) <= _MAX_SMALL_COLUMN_TEXTS:
        return texts
    frequent_texts = unique_texts.filter(np.bincount(text_codes) >= min_row_count).to_pylist()
    return texts.intersection(map(str.strip, frequent_texts))


def _mask_guesses(column: Column, raw_column: RawColumn, missing: Sequence[str]) -> np.ndarray:
    """Return the mask of the rows whose parse is one interpretation among several."""
    row_count = len(raw_column)
    if column.type == "text":
        return np.full(row_count, is_tag_column(raw_column))
    if not column.notation:
        return np.zeros(row_count, bool)

    quantities = read_quantities(raw_column, column.notation, column.decimal, missing)
    # Integers with a letter, such as `38L`, may be codes.
    units = set(column.training_units or ())
    if units & AMBIGUOUS_UNITS and units <= {"", "k", *AMBIGUOUS_UNITS}:
        has_unit = np.array([bool(unit) for unit in quantities.units])[quantities.unit_codes]
        if not (quantities.values % 1 > 0).any():
            return quantities.is_invalid | has_unit
    return quantities.is_invalid | np.logical_not(quantities.is_exact)


def _has_padded_numbers(raw_column: RawColumn) -> bool:
    sample = raw_column.untyped_values[:_PADDING_SAMPLE_ROWS]
    return bool(pc.any(pc.match_substring_regex(sample, _PADDED_NUMBER)).as_py())


def _may_merge_values(column: Column, raw_column: RawColumn) -> bool:
    """Return False for the common columns in which no two texts can differ in meaning alone."""
    if column.type == "date":
        return len(column.utc_offsets or ()) > 1
    if column.type == "text":
        return False
    return bool(column.notation) or _has_padded_numbers(raw_column)


def _find_merged_texts(column: Column, raw_column: RawColumn, missing: Sequence[str]) -> set[str]:
    """Return the texts that get the features of another text with a different meaning.

    Of each such group, the shortest text is omitted, since the others' levels set it apart.
    """
    values = column.read_numbers(raw_column, missing)
    if column.type == "date":
        values = convert_to_local_time(column, raw_column, values)
    texts, text_codes = raw_column.dictionary_encoding
    rows = np.empty(len(texts), np.intp)  # One row for each distinct text.
    rows[text_codes] = np.arange(len(raw_column))

    # Each feature vector becomes one opaque value, so that NaNs compare equal.
    features = np.ascontiguousarray(np.nan_to_num(values[rows], nan=np.inf) + 0.0)
    keys = features.view(f"V{8 * column.primary_width}") if features.ndim > 1 else features
    _, group_codes, group_sizes = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
    is_shared = group_sizes[group_codes] > 1

    groups = defaultdict(list)
    shared_texts = texts.filter(is_shared).to_pylist()
    for group_code, row, text in zip(
        group_codes[is_shared], rows[is_shared], shared_texts, strict=True
    ):
        groups[group_code].append(
            (text.strip(), _describe_loss(column, raw_column, row, text, missing))
        )

    merged_texts: set[str] = set()
    for group in groups.values():
        if len({loss for _, loss in group}) > 1:
            _, *longer_texts = sorted(
                {text for text, _ in group}, key=lambda text: (len(text), text)
            )
            merged_texts.update(
                text for text in longer_texts if not is_missing_token(text, missing)
            )
    return merged_texts


def _describe_loss(
    column: Column, raw_column: RawColumn, row: int, text: str, missing: Sequence[str]
) -> object:
    """Return the information in `text` that its features lack. Spellings of a value agree in it."""
    if is_missing_token(text, missing):
        return None
    if column.type == "date":
        return str(parse_utc_offset(text))

    quantities = read_quantities(raw_column, column.notation, column.decimal, missing)
    is_exact = np.broadcast_to(quantities.is_exact, len(raw_column))[row]
    if quantities.is_invalid[row] or not is_exact:
        return text.casefold().replace(" ", "")
    unit_code = np.broadcast_to(quantities.unit_codes, len(raw_column))[row]
    if quantities.units[unit_code] or (column.unit and not column.parts):
        # The padding of a measurement means nothing, but `5M` is not `5m`.
        return ("M" if re.search(r"[0-9] ?M\b", text) else "",)
    # One zero after the separator is how programs write an integer as a float.
    leading_zeros = re.match(r"[^0-9]*(0*)(?=[0-9])", text)
    trailing_zeros = re.findall(rf"[{column.decimal}][0-9]+?(0*)(?![0-9])", text)
    return (leading_zeros[1] if leading_zeros else "", *filter(None, trailing_zeros))
