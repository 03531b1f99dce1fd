"""Detection of rows that parse as data but are not: repeated headers and totals rows."""

import math
import re

import numpy as np
import pyarrow.compute as pc

from ensemblecli.parallel import map_in_threads
from ensemblecli.parsing.names import normalize_name
from ensemblecli.parsing.numbers import read_numbers
from ensemblecli.parsing.raw_table import PARSER_THREADS, RawColumn, RawTable

_TOTAL_WORDS = r"(grand |sub-? ?)?totals?|sum|summe|gesamt|合计|总计|小计"
_TOTAL_WORD_PATTERN = rf"(?<![a-z])({_TOTAL_WORDS})(?![a-z])"
_TOTAL_LABEL_PATTERN = rf"({_TOTAL_WORDS}):?"
_MAX_HEADER_CANDIDATES = 20
_MIN_ROWS_WITH_TOTALS = 4
_MIN_SUMMAND_COUNT = 5


def reject_non_data_rows(table: RawTable, target_name: str) -> None:
    """Raise `EnsError` if a row repeats the header, or if a file ends with a totals row."""
    header_row = _find_repeated_header(table, target_name)
    if header_row is not None:
        raise table.make_row_error(header_row, "repeats the header")
    for file_table in table.split_by_file():
        if len(file_table) >= _MIN_ROWS_WITH_TOTALS and _has_totals_row(file_table, target_name):
            raise file_table.make_row_error(-1, "holds totals, not data")


def _find_repeated_header(table: RawTable, target_name: str) -> int | None:
    """Return the index of the first row in which most cells equal their column's name."""
    text_names = [name for name in table.names if table[name].is_text]
    target_texts = pc.utf8_trim_whitespace(table[target_name].text)
    is_candidate = pc.equal(target_texts, target_name).fill_null(False).to_numpy()
    for row in np.flatnonzero(is_candidate)[:_MAX_HEADER_CANDIDATES].tolist():
        match_count = 0
        for name in text_names:
            text = table[name].values[row].as_py() or ""
            if normalize_name(text) == normalize_name(name):
                match_count += 1
        if match_count > len(table.names) / 2:
            return row
    return None


def _has_totals_row(table: RawTable, target_name: str) -> bool:
    """Return whether the last row holds totals, which takes two independent signs."""
    has_total_word = False  # Such as "Total of 2024".
    has_total_label = False  # The word alone.
    has_missing_value = False
    numeric_columns = []
    for name in table.names:
        column = table[name]
        last_value = column.values[-1].as_py()
        if last_value is None or last_value != last_value:  # Only NaN differs from itself.
            has_missing_value = True

        # If the last value is a total, the column's sum is twice that value. The sum is cached,
        # so this rules out most columns without copying them.
        column_sum = table.column_sums.get(column.name)
        if column_sum and last_value and abs(column_sum - 2 * last_value) > 0.01 * abs(last_value):
            continue

        text = normalize_name(last_value) if isinstance(last_value, str) else ""
        if re.search(_TOTAL_WORD_PATTERN, text):
            occurrence_count = pc.sum(pc.equal(column.values, last_value)).as_py()
            if occurrence_count == 1:
                has_total_word = True
                has_total_label |= bool(re.fullmatch(_TOTAL_LABEL_PATTERN, text))
        elif last_value is not None and _has_leading_digit(str(last_value)):
            decimal_separators = ".," if "," in str(last_value) else "."
            numeric_columns.append((column, decimal_separators))

    summed_names = _find_summed_columns(numeric_columns)
    if len(summed_names) >= 2:
        return True
    if summed_names and (has_total_word or has_missing_value or target_name in summed_names):
        return True
    return has_total_label and has_missing_value


def _has_leading_digit(text: str) -> bool:
    """Return whether `text` starts with a digit, allowing for a sign and a currency symbol."""
    return any(character.isdigit() for character in text[:3])


def _find_summed_columns(candidates: list[tuple[RawColumn, str]]) -> list[str]:
    """Return the columns that end with their sum, under any of their decimal separators."""

    def has_sum(column: RawColumn, decimal_separators: str) -> bool:
        return any(_is_last_value_sum(column, mark) for mark in decimal_separators)

    results = map_in_threads(has_sum, candidates, PARSER_THREADS)
    return [column.name for (column, _), is_sum in zip(candidates, results, strict=True) if is_sum]


def _is_last_value_sum(column: RawColumn, decimal_mark: str) -> bool:
    last_value = read_numbers(column[-1:], decimal_mark)[0][0]
    if not np.isfinite(last_value):
        return False

    values, _ = read_numbers(column, decimal_mark)
    summands = np.nan_to_num(values[:-1], posinf=0, neginf=0)
    if np.count_nonzero(summands) < _MIN_SUMMAND_COUNT:
        return False
    if not math.isclose(summands.sum(), last_value, rel_tol=1e-4):
        return False

    # Small numbers of both signs can add up to the last value by chance. That is unlikely if
    # there are many distinct values, or if the last value is the largest in magnitude.
    is_continuous = len(np.unique(summands)) > 0.9 * len(summands) > 20
    return is_continuous or bool(abs(last_value) > abs(summands).max())
