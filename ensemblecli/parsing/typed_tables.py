"""Readers of tables whose columns have types: Parquet files, Arrow tables and DataFrames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pandas as pd
lazy import pyarrow.parquet as pq

from ensemblecli.errors import EnsError
from ensemblecli.parsing.header import build_column_names
from ensemblecli.parsing.raw_table import RawTable, SourceType
from ensemblecli.parsing.typed_values import (
    ConvertedColumn,
    convert_arrow_column,
    convert_pandas_column,
)

DATAFRAME_NAME = "DataFrame"
NO_SEPARATOR = ""
"""The `RawTable.separator` of a file that is not delimited text."""


def read_parquet_batches(
    file: str, content: Any, skipped_lines: Sequence[int]
) -> Iterator[RawTable]:
    """Yield the rows of a seekable Parquet stream, in at least one batch."""
    with pq.ParquetFile(content) as parquet_file:
        row_offset = 0
        for batch in parquet_file.iter_batches(use_threads=False):
            table = _convert_arrow_table(file, pa.table(batch), row_offset)
            yield replace(table.drop_lines(skipped_lines), separator=NO_SEPARATOR)
            row_offset += len(batch)
        if not row_offset:
            yield _convert_arrow_table(file, parquet_file.schema_arrow.empty_table())


def _convert_arrow_table(file: str, table: pa.Table, row_offset: int = 0) -> RawTable:
    pandas_names = _find_pandas_columns(table.schema, "numpy_type", ("period", "interval"))
    columns = []
    for index, name in enumerate(table.column_names):
        if name in pandas_names:
            series = table.select([index]).to_pandas().reset_index()[name]
            column = convert_pandas_column(series)
        else:
            column = convert_arrow_column(table.column(index))
        columns.append(column)

    raw_table = build_raw_table(file, table.column_names, columns, len(table), row_offset)
    # Parquet stores a Categorical of numbers as plain numbers.
    categorical_names = _find_pandas_columns(table.schema, "pandas_type", ("categorical",))
    categories = dict.fromkeys(categorical_names, SourceType.CATEGORY)
    return replace(raw_table, source_types={**raw_table.source_types, **categories})


def _find_pandas_columns(schema: pa.Schema, key: str, prefixes: tuple[str, ...]) -> set[str]:
    """Return the columns whose `key` in pandas' metadata starts with one of `prefixes`."""
    records = (schema.pandas_metadata or {}).get("columns", [])
    return {record["field_name"] for record in records if record[key].startswith(prefixes)}


def read_frame(frame: Any, skipped_lines: Sequence[int], file: str = DATAFRAME_NAME) -> RawTable:
    """Convert a DataFrame or an Arrow table. A `RawTable` is already converted."""
    if isinstance(frame, RawTable):
        table = frame
    elif isinstance(frame, pa.Table):
        table = _convert_arrow_table(file, frame)
    elif hasattr(frame, "iloc") and frame.ndim == 2:
        names = [str(name) for name in frame.columns]
        columns = [convert_pandas_column(column) for _, column in frame.items()]
        table = build_raw_table(file, names, columns, len(frame))
    else:
        raise EnsError(
            f"Cannot read a table from this {type(frame).__name__}. Pass a DataFrame or a path."
        )
    return table.drop_lines(skipped_lines)


def infer_label_type(frame: Any, column_index: int) -> str:
    """Return the type of a DataFrame column: `integer`, `floating`, `boolean` or `string`."""
    labels = frame.iloc[:, column_index].dropna().unique()
    label_type = pd.api.types.infer_dtype(np.asarray(labels, object))
    return label_type if label_type in ("integer", "floating", "boolean") else "string"


def build_raw_table(
    file: str,
    names: Sequence[str],
    columns: Sequence[ConvertedColumn],
    row_count: int,
    row_offset: int = 0,
) -> RawTable:
    """Build a table whose line numbers start at `row_offset + 1`."""
    arrays = {}
    typed = {}
    source_types = {}
    for name, column in zip(build_column_names(file, names), columns, strict=False):
        arrays[name] = column.values
        if column.source_type:
            source_types[name] = column.source_type
        if column.typed is not None:
            typed[name] = column.typed
    lines = np.arange(row_offset + 1, row_offset + 1 + row_count)
    return RawTable(file, pa.table(arrays), lines, typed=typed, source_types=source_types)
