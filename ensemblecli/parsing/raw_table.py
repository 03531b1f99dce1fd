"""The common result of reading any file format: unparsed columns with line numbers."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblecli.errors import EnsError, truncate_text
from ensemblecli.parallel import map_in_threads
from ensemblecli.parsing.header import count_nonblank

PARSER_THREADS = min(pa.cpu_count(), 8)
"""More threads would only wait for the one that decodes the text."""
LINES_PER_FILE = 2**40
"""In a concatenation of files, the line numbers of file `i` are offset by `i` times this."""
TYPED_VALUE = np.dtype([("number", float), ("timestamp", float)])
_MAX_REPORTED_VALUES = 20


class SourceType(Enum):
    """What a source declares about a column, beyond what its numbers or text can express."""

    CATEGORY = auto()
    DURATION = auto()
    NESTED = auto()
    """Records or bytes, which the table holds as nulls."""
    UNEVALUATED = auto()
    """Spreadsheet formulas whose results were not saved."""


def make_typed_values(row_count: int) -> np.ndarray:
    """Return a `RawColumn.typed` array in which no row has a typed value."""
    return np.full(row_count, np.nan, TYPED_VALUE)


def concatenate_typed_values(tables: Sequence[RawTable]) -> dict[str, np.ndarray]:
    """Return the `RawTable.typed` of the concatenation of `tables`."""
    typed = {}
    for name in {name for table in tables for name in table.typed}:
        arrays = [table.typed.get(name, make_typed_values(len(table))) for table in tables]
        typed[name] = np.concatenate(arrays)
    return typed


def _format_location(file: str, files: Sequence[str], line: int) -> str:
    file_index, line_in_file = divmod(int(line), LINES_PER_FILE)
    return f"{files[file_index] if files else file}:{line_in_file}"


@dataclass(frozen=True)
class RawColumn:
    """One column of a `RawTable`, as Arrow text or Arrow numbers."""

    file: str
    name: str
    values: pa.ChunkedArray
    lines: np.ndarray
    typed: np.ndarray | None = None
    """For a text column from a typed source, each row's `number` and `timestamp`, or NaN."""
    files: Sequence[str] = ()

    @staticmethod
    def from_array(values: pa.Array | pa.ChunkedArray) -> RawColumn:
        """Wrap intermediate values, which have no location in a file."""
        if isinstance(values, pa.Array):
            values = pa.chunked_array([values])
        return RawColumn("", "", values, np.arange(len(values)))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> RawColumn:
        typed = None if self.typed is None else self.typed[rows]
        return replace(self, values=self.values[rows], lines=self.lines[rows], typed=typed)

    @property
    def is_text(self) -> bool:
        """Whether `values` holds strings rather than numbers."""
        return pa.types.is_string(self.values.type)

    @property
    def text(self) -> pa.ChunkedArray:
        """The values as strings."""
        return self.values.cast(pa.string())

    @property
    def untyped_values(self) -> pa.ChunkedArray:
        """The values with null for typed numbers, whose text does not reflect the file's locale."""
        if self.typed is None:
            return self.values
        return pc.if_else(np.isnan(self.typed["number"]), self.values, None)

    def sample(self, size: int) -> list[str]:
        """Return up to `size` non-null values as text, evenly spaced over the column."""
        non_null = self.values.drop_null()
        indices = np.linspace(0, len(non_null) - 1, min(len(non_null), size)).astype(int)
        return non_null.take(indices).cast(pa.string()).to_pylist()

    @cached_property
    def parse_cache(self) -> dict[tuple, Any]:
        """Cache of parsed arrays, keyed by the parsing options."""
        return {}

    @cached_property
    def dictionary_encoding(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct texts, with '' for null, and each row's index among them."""
        values = self.values
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values)
        encoded = values.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

    @cached_property
    def unique_texts(self) -> tuple[list[str], np.ndarray]:
        """`dictionary_encoding`, with the texts as a Python list."""
        texts, text_codes = self.dictionary_encoding
        return texts.to_pylist(), text_codes

    def make_error(self, row: int | np.integer, problem: str) -> EnsError:
        """Build an error with the location and the value of `row`, followed by `problem`."""
        value = self.text[int(row)].as_py() or ""
        location = _format_location(self.file, self.files, self.lines[row])
        return EnsError(f"{location}: column {self.name!r}: {truncate_text(value)!r} {problem}")


class InvalidValuesError(EnsError):
    """Texts that cannot be parsed as their column's type. Those of all columns can be merged."""

    def __init__(
        self, messages: Sequence[str], values: Sequence[str], *, suggests_types: bool = True
    ) -> None:
        self.messages = list(messages)
        self.values = list(dict.fromkeys(values))
        reported_values = [truncate_text(value) for value in self.values[:_MAX_REPORTED_VALUES]]
        missing_list = json.dumps(reported_values, ensure_ascii=False)
        hint = f"Fix the values, or if they mean missing, set `data.missing: {missing_list}`."
        if suggests_types:
            hint += " If a column is of another type, set that in data.types."
        super().__init__("\n".join([*self.messages[:_MAX_REPORTED_VALUES], hint]))

    @staticmethod
    def from_rows(
        column: RawColumn, rows: np.ndarray, problem: str, missing: Sequence[str]
    ) -> InvalidValuesError:
        """Report the first of `rows` for each distinct text. The hint extends `missing`."""
        invalid_column = replace(column, values=column.text.take(rows), typed=None)
        texts, text_codes = invalid_column.unique_texts
        _, first_indices = np.unique(text_codes, return_index=True)
        reported_rows = rows[first_indices][:_MAX_REPORTED_VALUES]
        messages = [str(column.make_error(row, f"{problem}.")) for row in reported_rows]
        return InvalidValuesError(messages, [*missing, *map(str.strip, texts)])

    @staticmethod
    def merge(errors: Sequence[InvalidValuesError]) -> InvalidValuesError:
        """Combine `errors` into one, with a single hint."""
        messages = [message for error in errors for message in error.messages]
        values = [value for error in errors for value in error.values]
        return InvalidValuesError(messages, values)

    def drop_type_hint(self) -> InvalidValuesError:
        """Return the error for a new table, whose column types the user can no longer change."""
        return InvalidValuesError(self.messages, self.values, suggests_types=False)


@dataclass(frozen=True)
class RawTable:
    """The rows of a file or a DataFrame, before their columns are typed."""

    file: str
    """The name of the source in messages."""
    table: pa.Table
    lines: np.ndarray
    """The line on which each row starts."""
    separator: str | None = None
    """Empty for a workbook or a Parquet file, and None for a DataFrame."""
    encoding: str | None = None
    typed: Mapping[str, np.ndarray] = frozendict()
    """The `RawColumn.typed` of each column that has typed values."""
    source_types: Mapping[str, SourceType] = frozendict()
    sheet: str | None = None
    """The worksheet that was read, if the source is a workbook."""
    other_sheets: Sequence[str] = ()
    skipped_lines: Sequence[int] = ()
    files: Sequence[str] = ()
    """The files that were concatenated, if there are several."""
    reformatted_names: frozenset[str] = frozenset()
    """Text columns whose first rows were parsed as numbers, and so lost their original text."""

    @staticmethod
    def concatenate(batches: Sequence[RawTable]) -> RawTable:
        """Concatenate batches of one file. A column that is text in the last is text throughout."""
        first_batch = batches[0]
        schema = batches[-1].table.schema
        arrow_tables = []
        for batch in batches:
            has_final_schema = batch.table.schema == schema
            arrow_tables.append(batch.table if has_final_schema else batch.table.cast(schema))

        changed_fields = set(schema) - set(first_batch.table.schema)
        changed_names = {field.name for field in changed_fields}
        return replace(
            first_batch,
            table=pa.concat_tables(arrow_tables),
            lines=np.concatenate([batch.lines for batch in batches]),
            typed=concatenate_typed_values(batches),
            reformatted_names=first_batch.reformatted_names | changed_names,
        )

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> RawColumn:
        return self._columns[name]

    @cached_property
    def _columns(self) -> dict[str, RawColumn]:
        return {
            name: RawColumn(self.file, name, values, self.lines, self.typed.get(name), self.files)
            for name, values in zip(self.names, self.table.columns, strict=True)
        }

    @cached_property
    def column_sums(self) -> dict[str, float]:
        """The sum of each numeric column."""
        names = [name for name in self.names if not self[name].is_text]
        arguments = [(self[name].values,) for name in names]
        sums = map_in_threads(_compute_sum, arguments, PARSER_THREADS)
        return dict(zip(names, sums, strict=True))

    @cached_property
    def names(self) -> list[str]:
        """The column names."""
        return self.table.column_names

    def require_evaluated(self, name: str) -> None:
        """Raise `EnsError` if the column `name` has formulas without results."""
        if self.source_types.get(name) is SourceType.UNEVALUATED:
            raise EnsError(
                f"{self.file}: column {name!r} has formulas with no cached value. Open the "
                "workbook in a spreadsheet application and save it, or write the values instead."
            )

    def filter(self, mask: np.ndarray) -> RawTable:
        """Return the rows where `mask` is true."""
        if mask.all():
            return self
        typed = {name: values[mask] for name, values in self.typed.items()}
        return replace(self, table=self.table.filter(mask), lines=self.lines[mask], typed=typed)

    def drop_lines(self, lines: Sequence[int]) -> RawTable:
        """Return the rows that do not start on one of `lines`."""
        return self.filter(~np.isin(self.lines, lines)) if lines else self

    def drop_empty_rows(self) -> RawTable:
        """Return the rows that have more than whitespace in at least one column."""
        has_value = np.zeros(len(self), bool)
        for column in self.table.columns:
            if pa.types.is_string(column.type):
                trimmed = pc.utf8_trim_whitespace(column.fill_null(""))
                has_value |= pc.not_equal(trimmed, "").to_numpy()
            else:
                has_value |= column.is_valid().to_numpy()
            if has_value.all():
                break
        return self.filter(has_value)

    def split_by_file(self) -> list[RawTable]:
        """Return one table for each file that was concatenated."""
        if not self.files:
            return [self]
        file_indices = self.lines // LINES_PER_FILE
        return [self.filter(file_indices == index) for index in range(len(self.files))]

    def rename_columns(self, new_names: Mapping[str, str]) -> RawTable:
        """Return the table with the columns in `new_names` renamed."""

        def rename_column(name: str) -> str:
            return new_names.get(name, name)

        return replace(
            self,
            table=self.table.rename_columns([rename_column(name) for name in self.names]),
            typed={rename_column(name): values for name, values in self.typed.items()},
            source_types={rename_column(name): item for name, item in self.source_types.items()},
        )

    def make_row_error(self, row: int, problem: str) -> EnsError:
        """Build an error that tells the user to remove `row`, which has `problem`."""
        line = int(self.lines[row])
        hint = "Delete it"
        if not self.files:  # `data.skip` would apply to each of several files.
            hint += f", or {_format_skip_hint(self.skipped_lines, line)}"
        location = _format_location(self.file, self.files, line)
        return EnsError(f"{location}: this row {problem}. {hint}.")


def _format_skip_hint(skipped_lines: Sequence[int], line: int) -> str:
    return f"exclude it with `data.skip: {sorted({*skipped_lines, line})}`"


def _compute_sum(values: pa.ChunkedArray) -> float:
    return pc.sum(values.cast(pa.float64(), safe=False), min_count=0).as_py()


def tabulate_rows(
    file: str,
    names: list[str],
    numbered_rows: Iterable[tuple[int, Sequence[str]]],
    skipped_lines: Sequence[int],
) -> RawTable:
    """Build a text table from `(line, row)` pairs. Drop blank lines, and reject ragged rows."""
    width = len(names)
    lines = []
    rows = []
    for line, row in numbered_rows:
        is_short = len(row) < width
        if line in skipped_lines or (is_short and not count_nonblank(row)):
            continue
        if is_short or count_nonblank(row[width:]):
            raise EnsError(
                f"{file}:{line}: this row has {len(row)} fields, and the header has {width}: "
                f"{','.join(row)[:70]!r}. Fix it, or {_format_skip_hint(skipped_lines, line)}."
            )
        lines.append(line)
        rows.append(row)

    columns = []
    for index in range(width):
        columns.append(pa.array([row[index] or None for row in rows], pa.string()))
    return RawTable(file, pa.table(columns, names), np.array(lines, np.int64))
