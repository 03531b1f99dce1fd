"""Construction of the feature matrix from a raw table and the records of its columns."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ensemblecli.data.columns.column import (
    IDENTITY_CONVERSION,
    Column,
    compute_feature_ranges,
    mask_float32_overflow,
)
from ensemblecli.data.columns.local_time import convert_to_local_time
from ensemblecli.data.columns.tokens import tokenize_texts
from ensemblecli.data.features import Features
from ensemblecli.parallel import map_in_threads
from ensemblecli.parsing.dates import extract_date_parts
from ensemblecli.parsing.numbers import mask_missing_codes
from ensemblecli.parsing.raw_table import PARSER_THREADS, RawColumn, RawTable

_BLOCK_CELLS = 250_000
_BLOCKS_PER_RELEASE = 32


class FeatureMatrixBuilder:
    """Builder of `Features` in two steps, so that numeric columns are never in memory twice.

    The constructor converts the columns that need parsing. `build` copies the others and frees
    them as it goes, provided that the caller has dropped its references to the raw table.
    """

    def __init__(
        self,
        raw_table: RawTable,
        columns: Sequence[Column],
        missing: Sequence[str],
        read_numbers: Callable[[Column, RawColumn], np.ndarray] | None = None,
    ) -> None:
        """Convert the parsed columns. `read_numbers` overrides `Column.read_numbers`."""
        self._missing = missing
        read_numbers = read_numbers or self._read_training_numbers
        values = np.empty((len(raw_table), sum(column.width for column in columns)))
        token_matrices = {}
        numeric_arrays = {}
        feature_ranges = compute_feature_ranges(columns)
        for column in columns:
            raw_column = raw_table[column.name]
            start = feature_ranges[column.name].start
            indices = slice(start, start + column.primary_width)
            if column.has_category_reading:
                values[:, indices.stop] = column.encode_column(raw_column, missing)

            if column.type == "category":
                values[:, start] = column.encode_column(raw_column, missing)
            elif column.type == "text":
                values[:, start], token_matrices[start] = _tokenize_column(column, raw_column)
            elif column.type == "date":
                timestamps = read_numbers(column, raw_column)
                timestamps = convert_to_local_time(column, raw_column, timestamps)
                values[:, indices] = extract_date_parts(timestamps, column.parts)
            elif raw_column.is_text or not is_unconverted_number(column):
                values[:, indices] = read_numbers(column, raw_column).reshape(
                    -1, column.primary_width
                )
            else:
                numeric_arrays[start] = raw_column.values

        self._features = Features(values, token_matrices)
        self._numeric_indices = list(numeric_arrays)
        # Copying by blocks of rows is cache-friendly for the row-major matrix, and columns are not.
        numeric_table = pa.table({str(index): array for index, array in numeric_arrays.items()})
        rows_per_block = _BLOCK_CELLS // max(len(numeric_arrays), 1)
        self._blocks = deque(numeric_table.to_batches(rows_per_block))

    def build(self) -> Features:
        """Copy the numeric columns, and return the complete features."""
        list(map_in_threads(self._copy_block, self._pop_blocks(), PARSER_THREADS))
        return self._features

    def _read_training_numbers(self, column: Column, raw_column: RawColumn) -> np.ndarray:
        return column.read_numbers(raw_column, self._missing)

    def _pop_blocks(self) -> Iterator[tuple[pa.RecordBatch, int]]:
        """Yield each block with the index of its first row, keeping no reference to it."""
        start_row = 0
        while self._blocks:
            block = self._blocks.popleft()
            yield block, start_row
            start_row += len(block)
            if (len(self._blocks) + 1) % _BLOCKS_PER_RELEASE == 0:
                pa.default_memory_pool().release_unused()

    def _copy_block(self, block: pa.RecordBatch, start_row: int) -> None:
        numbers = np.asarray(block.to_tensor(null_to_nan=True, row_major=False), float)
        numbers = mask_float32_overflow(mask_missing_codes(numbers, self._missing))
        rows = slice(start_row, start_row + len(block))
        self._features.values[rows, self._numeric_indices] = numbers


def is_unconverted_number(column: Column) -> bool:
    """Return whether a typed number is the only feature of `column`, with no conversion."""
    is_single_number = column.type == "number" and column.width == 1
    return is_single_number and column.find_conversion("") == IDENTITY_CONVERSION


def _tokenize_column(column: Column, raw_column: RawColumn) -> tuple[np.ndarray, Any]:
    texts, text_codes = raw_column.unique_texts
    token_counts, token_matrix = tokenize_texts(texts, column.notation)
    return token_counts[text_codes], token_matrix[text_codes]
