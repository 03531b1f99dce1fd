"""Streaming reader of delimited text, such as CSV."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblecli.errors import EnsError
from ensemblecli.parallel import map_in_threads
from ensemblecli.parsing.chunks import Chunk, ChunkParser, build_schema, iter_text_chunks
from ensemblecli.parsing.header import (
    MAX_HEADER_LINES,
    WHITESPACE,
    HeaderPreview,
    ReadHints,
    count_nonblank,
    locate_header,
)
from ensemblecli.parsing.names import normalize_name
from ensemblecli.parsing.numbers import SAMPLE_ROWS, detect_numeric_type
from ensemblecli.parsing.raw_table import PARSER_THREADS, RawTable, tabulate_rows
from ensemblecli.spec.schema import ReadOptions

SEPARATORS = ",;\t|"
_CHUNKS_PER_BATCH = 8
_MAX_LINES_PER_HEADER = 20
_WHITESPACE_DELIMITED_FIELD = re.compile(r'"(?:[^"]|"")*"(?![^ \t])|[^ \t]+')
_END_OF_FILE = "\0"
"""A sentinel line, which the CSV reader consumes only if a quote is open at the end of the file."""
_MIN_SEPARATORS_IN_MERGED_ROWS = 6


def read_delimited_batches(
    file: str, stream: TextIO, options: ReadOptions, hints: ReadHints
) -> Iterator[RawTable]:
    """Yield the rows below the header, in at least one batch.

    A column of unambiguous numbers is numeric, unless it is in `hints.text_names`. It becomes text
    from the first batch in which a value does not convert.
    """
    first_lines = list(itertools.islice(stream, MAX_HEADER_LINES))
    training_separator = hints.training_options.separator or ""
    candidates = options.separator or dict.fromkeys([*SEPARATORS, *training_separator, WHITESPACE])
    previews = [_build_preview(first_lines, candidate) for candidate in candidates]
    preview, header_line, names = locate_header(file, previews, options, hints)

    separator = preview.key
    texts = iter_text_chunks("".join(first_lines[header_line:]), stream, len(names))
    if separator == WHITESPACE:
        separator = "\t"
        texts = map(_convert_whitespace_to_tabs, texts)

    text_parser = ChunkParser(build_schema(names, {}), separator)
    top_line = "".join(first_lines[max(header_line - 1, 0) :][:1])
    has_spaced_separators = f"{separator} " in top_line
    builder = _TableBuilder(file, text_parser, options.skip, has_spaced_separators, header_line)
    sample = _take_sample(builder.iter_tables(map(text_parser.parse, texts)))
    if options.decimal != ",":
        builder.chunk_parser = ChunkParser(_infer_schema(sample, hints), separator)
    sample = builder.cast_to_schema(sample)

    # The generator reads `chunk_parser` for each chunk, since the builder replaces it.
    arguments = ((builder.chunk_parser, text) for text in texts)
    chunks = map_in_threads(ChunkParser.parse, arguments, PARSER_THREADS)
    tables = itertools.chain([sample], builder.iter_tables(chunks))
    while batch := list(itertools.islice(tables, _CHUNKS_PER_BATCH)):
        yield replace(RawTable.concatenate(batch), separator=separator)


def _convert_whitespace_to_tabs(text: str) -> str:
    """Replace each run of spaces and tabs outside quotes with one tab."""
    lines = ["\t".join(_WHITESPACE_DELIMITED_FIELD.findall(line)) for line in text.split("\n")]
    return "\n".join(lines)


def _take_sample(tables: Iterator[RawTable]) -> RawTable:
    """Consume and concatenate enough of `tables` to infer which columns are numeric."""
    sampled_tables = []
    for table in itertools.islice(tables, _CHUNKS_PER_BATCH):
        sampled_tables.append(table)
        if sum(map(len, sampled_tables)) >= SAMPLE_ROWS:
            break
    return RawTable.concatenate(sampled_tables)


def _infer_schema(sample: RawTable, hints: ReadHints) -> pa.Schema:
    text_names = {normalize_name(name) for name in hints.text_names}
    numeric_types = {}
    for name in sample.names:
        if normalize_name(name) not in text_names:
            numeric_types[name] = detect_numeric_type(sample[name])
    return build_schema(sample.names, numeric_types)


def _make_csv_reader(lines: Iterable[str], separator: str) -> csv.Reader:  # type: ignore[name-defined]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _build_preview(lines: list[str], separator: str) -> HeaderPreview:
    """Parse a row from each line, so that an unmatched quote in a title cannot hide the header."""
    delimiter = separator
    if separator == WHITESPACE:
        delimiter = "\t"
        lines = [_convert_whitespace_to_tabs(line) for line in lines]

    rows = []
    end_lines = []
    for index, line in enumerate(lines):
        has_open_quote = line.count('"') % 2 == 1
        line_count = _MAX_LINES_PER_HEADER if has_open_quote else 1
        reader = _make_csv_reader(lines[index : index + line_count], delimiter)
        try:
            rows.append(next(reader))
        except csv.Error:
            continue
        end_lines.append(index + reader.line_num)
    return HeaderPreview(separator, rows, end_lines)


@dataclass
class _TableBuilder:
    """Converter of consecutive chunks to tables, which tracks line numbers and the schema."""

    file: str
    chunk_parser: ChunkParser
    skipped_lines: Sequence[int]
    has_spaced_separators: bool
    last_line: int
    """The number of the last line that has been converted."""

    def iter_tables(self, chunks: Iterator[Chunk]) -> Iterator[RawTable]:
        """Yield a table for each chunk, or for several if a quoted value spans them."""
        for chunk in chunks:
            if chunk.table is None:
                table = self._parse_line_by_line(chunk, chunks)
            else:
                table = self._assign_line_numbers(chunk.table)
            yield self.cast_to_schema(table)

    def cast_to_schema(self, table: RawTable) -> RawTable:
        """Cast the numeric columns. One that does not convert becomes text in the schema."""
        schema = self.chunk_parser.schema
        if table.table.schema == schema:
            return table
        columns = list(map(_try_cast, table.table.columns, schema.types, strict=True))
        arrow_table = pa.table(columns, table.names)
        if arrow_table.schema != schema:
            self.chunk_parser = ChunkParser(arrow_table.schema, self.chunk_parser.separator)
        return replace(table, table=arrow_table)

    def _assign_line_numbers(self, arrow_table: pa.Table) -> RawTable:
        first_line = self.last_line + 1
        self.last_line += len(arrow_table)
        table = RawTable(self.file, arrow_table, np.arange(first_line, self.last_line + 1))
        return table.drop_lines(self.skipped_lines)

    def _parse_line_by_line(self, first_chunk: Chunk, later_chunks: Iterator[Chunk]) -> RawTable:
        """Parse `first_chunk`, and each of `later_chunks` into which a row continues."""
        line_count = first_chunk.line_count

        def iter_lines() -> Iterator[str]:
            nonlocal line_count
            yield from io.StringIO(first_chunk.text)
            for chunk in later_chunks:
                line_count += chunk.line_count
                yield from io.StringIO(chunk.text)
            yield _END_OF_FILE

        reader = _make_csv_reader(iter_lines(), self.chunk_parser.separator)
        numbered_rows = []
        while first_chunk.text and reader.line_num < line_count:
            line_offset = reader.line_num
            start_line = self.last_line + line_offset + 1
            try:
                row = next(reader)
            except csv.Error as error:
                raise EnsError(
                    f"{self.file}:{start_line}: a value may have at most "
                    f"{csv.field_size_limit():,} characters. Is a quote not closed?"
                ) from error
            row_line_count = reader.line_num - line_offset
            if row_line_count > 1:
                self._reject_unmatched_quote(row, start_line, row_line_count)
            numbered_rows.append((start_line, row))

        self.last_line += reader.line_num
        names = self.chunk_parser.schema.names
        return tabulate_rows(self.file, names, numbered_rows, self.skipped_lines)

    def _reject_unmatched_quote(self, row: list[str], start_line: int, line_count: int) -> None:
        """Raise if `row` spans several lines because of a quote that is not meant as quoting."""
        location = f"{self.file}:{start_line}"
        if count_nonblank(row) and row[-1].endswith(_END_OF_FILE):
            raise EnsError(f"{location}: a quote opens here and never closes. Fix the row.")

        # In a real multi-line value, the lines would not each have the width of a whole row.
        separator = self.chunk_parser.separator
        row = [value if "\n" in value else "" for value in row]  # The others are properly quoted.
        if not self.has_spaced_separators:  # Then a comma before a space is punctuation.
            row = [value.replace(f"{separator} ", " ") for value in row]
        separator_counts = [line.count(separator) for line in separator.join(row).split("\n")]
        has_only_whole_rows = set(separator_counts) == {len(row) - 1}
        if has_only_whole_rows and sum(separator_counts) >= _MIN_SEPARATORS_IN_MERGED_ROWS:
            raise EnsError(
                f"{location}: an unmatched quote merges {line_count} rows into one value. "
                "Remove it, or quote the whole value."
            )


def _try_cast(column: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray:
    """Return `column` cast to `data_type`, or unchanged if a value does not convert."""
    is_cast_to_integer = data_type == pa.int64() and column.type != data_type
    if is_cast_to_integer and pc.any(pc.match_substring(column, "x", ignore_case=True)).as_py():
        return column  # Arrow would parse 0x1F as 31.
    try:
        return column.cast(data_type)
    except pa.ArrowInvalid:
        return column
