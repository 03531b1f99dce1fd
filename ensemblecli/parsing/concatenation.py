"""Concatenation of the rows of several files that have the same columns."""

import itertools
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ensemblecli.errors import EnsError, format_list
from ensemblecli.parsing.names import NameIndex
from ensemblecli.parsing.numbers import detect_decimal_evidence
from ensemblecli.parsing.raw_table import (
    LINES_PER_FILE,
    RawColumn,
    RawTable,
    concatenate_typed_values,
    make_typed_values,
)


def align_columns(tables: Sequence[RawTable]) -> list[RawTable]:
    """Return `tables` with their columns named and ordered as in the first one."""
    first_table = tables[0]
    first_names = NameIndex(first_table.names)
    aligned_tables = []
    for table in tables:
        table = table.rename_columns({name: first_names.find(name) or name for name in table.names})
        _require_columns(table, reference=first_table)
        _require_columns(first_table, reference=table)
        aligned_tables.append(replace(table, table=table.table.select(first_table.names)))
    return aligned_tables


def _require_columns(table: RawTable, reference: RawTable) -> None:
    names = set(table.names)
    missing_names = [repr(name) for name in reference.names if name not in names]
    if missing_names:
        raise EnsError(
            f"{table.file} lacks {format_list(missing_names)}, which {reference.file} has. "
            "Files that are concatenated need the same columns."
        )


def find_mixed_type_columns(tables: Sequence[RawTable]) -> list[str]:
    """Return the names of the columns that are text in some tables and numeric in others."""
    return [name for name in tables[0].names if len({table[name].is_text for table in tables}) > 1]


def concatenate_files(tables: Sequence[RawTable]) -> RawTable:
    """Concatenate aligned tables, keeping each row's file and line for error messages."""
    first_table = tables[0]
    for name in first_table.names:
        _require_same_decimal_separator(tables, name)

    mixed_type_names = find_mixed_type_columns(tables)
    tables = [_record_typed_numbers(table, mixed_type_names) for table in tables]
    arrays = {
        name: _concatenate_columns([table[name] for table in tables]) for name in first_table.names
    }
    lines = [table.lines + index * LINES_PER_FILE for index, table in enumerate(tables)]
    return replace(
        first_table,
        file=format_list(table.file for table in tables),
        files=tuple(table.file for table in tables),
        table=pa.table(arrays),
        lines=np.concatenate(lines),
        typed=concatenate_typed_values(tables),
        source_types=ChainMap(*(dict(table.source_types) for table in tables)),
    )


def _concatenate_columns(columns: Sequence[RawColumn]) -> pa.ChunkedArray:
    data_types = {column.values.type for column in columns}
    if len(data_types) == 1:
        common_type = data_types.pop()
    elif pa.string() in data_types:
        common_type = pa.string()
    else:
        common_type = pa.float64()

    chunks = []
    for column in columns:
        chunks += column.values.cast(common_type, safe=False).chunks
    return pa.chunked_array(chunks, common_type)


def _record_typed_numbers(table: RawTable, names: Sequence[str]) -> RawTable:
    """Keep the values of the numeric columns in `names`, which are about to be cast to text."""
    typed = dict(table.typed)
    for name in names:
        if not table[name].is_text:
            typed[name] = make_typed_values(len(table))
            typed[name]["number"] = table[name].values.to_numpy()
    return replace(table, typed=typed)


def _require_same_decimal_separator(tables: Sequence[RawTable], name: str) -> None:
    """Reject files of different locales, where one file's `1.234` would follow the other's."""
    if not any(table[name].is_text for table in tables):
        return

    point_tables = []
    comma_tables = []
    for table in tables:
        separators = {evidence[-1] for evidence in detect_decimal_evidence(table[name])}
        if separators == {"."}:
            point_tables.append(table)
        elif separators == {","}:
            comma_tables.append(table)

    for point_table, comma_table in itertools.product(point_tables, comma_tables):
        if point_table.separator != comma_table.separator:
            raise EnsError(
                f"{name!r} has decimal points in {point_table.file} and decimal commas in "
                f"{comma_table.file}. Save the files with the same number format."
            )
