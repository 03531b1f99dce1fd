"""Reading of any supported source into raw tables. A file's format is detected by its content."""

import io
import lzma
import os
import stat
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ensemblecli.errors import EnsError
from ensemblecli.parsing.concatenation import (
    align_columns,
    concatenate_files,
    find_mixed_type_columns,
)
from ensemblecli.parsing.delimited import read_delimited_batches
from ensemblecli.parsing.encodings import decode_stream, detect_encoding
from ensemblecli.parsing.file_formats import (
    DECOMPRESSORS,
    detect_file_format,
    load_frame,
    open_zipped_table,
)
from ensemblecli.parsing.header import ReadHints
from ensemblecli.parsing.numbers import read_numbers
from ensemblecli.parsing.raw_table import RawTable
from ensemblecli.parsing.typed_tables import (
    DATAFRAME_NAME,
    NO_SEPARATOR,
    read_frame,
    read_parquet_batches,
)
from ensemblecli.parsing.workbooks import read_workbook
from ensemblecli.spec.schema import ReadOptions

HEAD_BYTES = 16_000_000
_MAX_COMPRESSION_DEPTH = 2


class _PeekableStream(io.RawIOBase):
    """A stream whose first bytes can be inspected in `head`, even if it is a pipe."""

    def __init__(self, stream: Any) -> None:
        self.head = stream.read(HEAD_BYTES)
        self._head_stream = io.BytesIO(self.head)
        self._tail_stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head_stream.readinto(buffer) or self._tail_stream.readinto(buffer)


def get_source_name(source: Any) -> str:
    """Return the name by which messages refer to a path, `-` or a DataFrame."""
    if not isinstance(source, str | Path):
        return DATAFRAME_NAME
    return "standard input" if str(source) == "-" else str(source)


def read_batches(source: Any, options: ReadOptions, hints: ReadHints) -> Iterator[RawTable]:
    """Yield every row of a path, `-` or a DataFrame, in at least one batch."""
    if not isinstance(source, str | Path):
        yield read_frame(source, options.skip)
        return
    with _open_source(source) as stream:
        yield from _read_stream(get_source_name(source), stream, options, hints)


def read_table(source: Any, options: ReadOptions, hints: ReadHints) -> RawTable:
    """Read the non-empty rows of a path, `-` or a DataFrame."""
    if not isinstance(source, str | Path):
        table = read_frame(source, options.skip).drop_empty_rows()
        return replace(table, skipped_lines=options.skip)

    with _open_source(source) as source_stream:
        stream = source_stream if _is_seekable(source_stream) else io.BytesIO(source_stream.read())
        start = stream.tell()
        while True:
            batches = _read_stream(get_source_name(source), stream, options, hints)
            table = RawTable.concatenate([batch.drop_empty_rows() for batch in batches])
            code_names = _find_reformatted_codes(table, options.missing)
            if not code_names:
                return replace(table, skipped_lines=options.skip)
            hints = replace(hints, text_names=[*hints.text_names, *code_names])
            stream.seek(start)


def _find_reformatted_codes(table: RawTable, missing: Sequence[str]) -> list[str]:
    """Return the columns to read again as text, such as one with 250.10 long before V45."""
    code_names = []
    for name in table.reformatted_names:
        _, is_invalid = read_numbers(table[name], ".", missing)
        if is_invalid.any():
            code_names.append(name)
    return code_names


def read_concatenated(paths: Sequence[str], options: ReadOptions, hints: ReadHints) -> RawTable:
    """Read one or more files with the same columns as one table."""
    if len(paths) == 1:
        return read_table(paths[0], options, hints)
    for path, count in Counter(map(os.path.realpath, paths)).items():
        if count > 1:
            raise EnsError(f"{Path(path).name} is given twice. Its rows would be duplicated.")

    tables = align_columns([read_table(path, options, hints) for path in paths])
    mixed_type_names = find_mixed_type_columns(tables)
    if mixed_type_names and "-" not in paths:
        hints = replace(hints, text_names=[*hints.text_names, *mixed_type_names])
        tables = align_columns([read_table(path, options, hints) for path in paths])
    return concatenate_files(tables)


@contextmanager
def _open_source(source: str | Path) -> Iterator[Any]:
    """Open a binary stream, and translate I/O and decoding errors in the block to `EnsError`."""
    file = get_source_name(source)
    try:
        if str(source) == "-":
            yield sys.stdin.buffer
        else:
            with open(source, "rb") as stream:
                yield stream
    except UnicodeError as error:
        raise EnsError(f"{file}: {error}. Name the file's encoding with data.encoding.") from error
    except _list_read_errors() as error:
        cause = getattr(error, "strerror", None) or error
        raise EnsError(f"Cannot read {file}: {cause}.") from error


def _list_read_errors() -> tuple[type[Exception], ...]:
    """List the errors of I/O and of damaged content. Zstandard's module loads only when needed."""
    errors = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
    zstd = sys.modules.get("compression.zstd")
    return (*errors, zstd.ZstdError) if zstd else errors


def _is_seekable(stream: Any) -> bool:
    """Return whether `stream` can seek. On Windows, `seekable` is true for pipes too."""
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except io.UnsupportedOperation:  # It has no file descriptor.
        return stream.seekable()


def _read_stream(
    file: str, source_stream: Any, options: ReadOptions, hints: ReadHints, depth: int = 0
) -> Iterator[RawTable]:
    """Yield the batches of a binary stream, which is inside `depth` layers of compression."""
    if depth > _MAX_COMPRESSION_DEPTH:
        raise EnsError(
            f"{file} is compressed more than {_MAX_COMPRESSION_DEPTH} times. Extract it."
        )
    stream = _PeekableStream(source_stream)
    file_format = detect_file_format(stream.head)

    if file_format and file_format in DECOMPRESSORS:
        yield from _read_stream(file, DECOMPRESSORS[file_format](stream), options, hints, depth + 1)
    elif file_format in ("zip", "XLS"):
        content = io.BytesIO(stream.readall())
        member = open_zipped_table(file, content) if file_format == "zip" else None
        if member is None:
            yield read_workbook(file, content, options, hints)
        else:
            yield from _read_stream(file, member, options, hints, depth + 1)
    elif file_format == "Parquet":
        # Parquet's metadata is at the end of the file.
        can_seek = depth == 0 and _is_seekable(source_stream)
        parquet_stream = source_stream if can_seek else pa.BufferReader(stream.readall())
        yield from read_parquet_batches(file, parquet_stream, options.skip)
    elif file_format:
        table = read_frame(load_frame(file, file_format, stream), options.skip, file)
        yield replace(table, separator=NO_SEPARATOR)
    else:
        training_encoding = hints.training_options.encoding
        encoding = options.encoding or detect_encoding(file, stream.head, training_encoding)
        for batch in read_delimited_batches(file, decode_stream(stream, encoding), options, hints):
            yield replace(batch, encoding=encoding)
