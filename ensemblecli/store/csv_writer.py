"""A multithreaded CSV writer that escapes text which a spreadsheet would run as a formula."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from ensemblecli.errors import format_count
from ensemblecli.parallel import map_in_threads
from ensemblecli.parsing.raw_table import PARSER_THREADS
from ensemblecli.spreadsheets import FORMULA_PATTERN, SAFE_PATTERN

_CELLS_PER_BATCH = 100_000
_MIN_ROWS_PER_BATCH = 500
_SPECIAL_CHARACTER_PATTERN = '[",\r\n]'

type ArrowArray = pa.Array | pa.ChunkedArray


def write_csv(stream: BinaryIO, columns: dict[str, Any], *, header: bool = True) -> int:
    """Write `columns`, which are NumPy or Arrow arrays, and return the number of escaped cells."""
    batches = _iter_batches(columns, header=header)
    total_escaped_count = 0
    for content, escaped_count in map_in_threads(_format_batch, batches, PARSER_THREADS):
        stream.write(content)
        total_escaped_count += escaped_count
    return total_escaped_count


def format_escape_notice(escaped_count: int) -> str:
    """Return the notice that `escaped_count` cells of a predictions file were escaped."""
    return (
        f"Text that a spreadsheet would run as a formula ({format_count(escaped_count, 'cell')}) "
        "was escaped with a leading apostrophe in the predictions."
    )


def _iter_batches(columns: dict[str, Any], *, header: bool) -> Iterator[tuple[ArrowArray, ...]]:
    """Yield the columns of each batch of rows. The header is a batch of one row."""
    row_count = len(next(iter(columns.values())))
    batch_size = max(_CELLS_PER_BATCH // len(columns), _MIN_ROWS_PER_BATCH)
    if header:
        yield tuple(pa.array([name]) for name in columns)
    for start in range(0, row_count, batch_size):
        batch = {name: column[start : start + batch_size] for name, column in columns.items()}
        yield tuple(pa.table(batch).columns)


def _format_batch(*columns: ArrowArray) -> tuple[bytes, int]:
    """Return the CSV lines of `columns` and the number of escaped cells."""
    text_columns, escaped_counts = zip(*map(_format_column, columns), strict=True)
    lines = pc.binary_join_element_wise(*text_columns, ",")
    content = "\n".join([*lines.to_pylist(), ""])
    return content.encode(), sum(escaped_counts)


def _format_column(column: ArrowArray) -> tuple[ArrowArray, int]:
    """Return the CSV fields of `column` and the number of escaped cells."""
    text = column.cast(pa.string()).fill_null("")
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text, 0
    text, escaped_count = _escape_formulas(text)
    return _quote_fields(text), escaped_count


def _escape_formulas(text: ArrowArray) -> tuple[ArrowArray, int]:
    """Prefix each formula with an apostrophe. Return the text and the number of formulas."""
    is_formula = pc.match_substring_regex(text, FORMULA_PATTERN)
    if not pc.any(is_formula).as_py():
        return text, 0
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, SAFE_PATTERN))
    escaped_text = pc.binary_join_element_wise("'", text, "")
    return pc.if_else(is_formula, escaped_text, text), pc.sum(is_formula, min_count=0).as_py()


def _quote_fields(text: ArrowArray) -> ArrowArray:
    """Quote only the fields that need it. Arrow's CSV writer quotes either all text or none."""
    needs_quotes = pc.match_substring_regex(text, _SPECIAL_CHARACTER_PATTERN)
    if not pc.any(needs_quotes).as_py():
        return text
    quoted_text = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted_text, text)
