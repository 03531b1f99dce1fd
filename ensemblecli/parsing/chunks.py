"""Splitting of delimited text into chunks of whole lines, and their fast path through Arrow."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

CHUNK_CHARACTERS = 1_000_000
"""Small enough to stay in the CPU's cache from decoding to parsing."""
_COLUMNS_PER_CHUNK_MULTIPLE = 250
_MAX_CHUNK_MULTIPLE = 8
_HEX_PREFIXES = frozendict({letter: re.compile(letter + rb"(?<=\b0.)") for letter in (b"x", b"X")})
"""Patterns for the start of a word such as 0x1F, which Arrow would parse as the integer 31.

Searching for the letter and then looking behind is much faster than searching for the 0.
"""


@dataclass(frozen=True)
class Chunk:
    """Consecutive lines of a file."""

    text: str
    line_count: int
    table: pa.Table | None
    """The parsed rows, or None unless each line is one complete row."""


def iter_text_chunks(prefix: str, stream: TextIO, column_count: int) -> Iterator[str]:
    """Yield `prefix` and the rest of `stream` as at least one chunk of whole lines.

    Each column has a fixed cost per chunk, so the chunks of a wide table are larger.
    """
    multiple = min(1 + column_count // _COLUMNS_PER_CHUNK_MULTIPLE, _MAX_CHUNK_MULTIPLE)
    chunk_size = CHUNK_CHARACTERS * multiple
    yield prefix + stream.read(chunk_size) + stream.readline()
    while text := stream.read(chunk_size):
        yield text + stream.readline()


class ChunkParser:
    """Parser of chunks into `schema`, or into text columns if a value does not fit it."""

    def __init__(self, schema: pa.Schema, separator: str) -> None:
        self.schema = schema
        self.separator = separator
        self._names = schema.names
        text_schema = build_schema(schema.names, {})
        self._convert_options = [
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=column_types,
                null_values=[""],
                strings_can_be_null=True,
            )
            for column_types in dict.fromkeys([schema, text_schema])
        ]

    def parse(self, text: str) -> Chunk:
        """Parse `text`. The chunk has no table if it needs the line-by-line parser."""
        content = text.encode()
        line_count = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
        if not text.endswith("\n"):
            line_count += 1

        table = self._read_csv(content) if self._is_supported_by_arrow(text) else None
        if table is not None and len(table) != line_count:
            table = None
        return Chunk(text, line_count, table)

    def _is_supported_by_arrow(self, text: str) -> bool:
        last_line = text[text.rfind("\n", 0, -1) + 1 :]
        ends_inside_quotes = last_line.count('"') % 2 == 1
        has_space_before_quote = '"' in text and f'{self.separator} "' in text
        return self.separator.isascii() and not has_space_before_quote and not ends_inside_quotes

    def _read_csv(self, content: bytes) -> pa.Table | None:
        # Arrow's thread pool would cost 50% more CPU time than one thread for each chunk.
        read_options = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(content) + 1, column_names=self._names
        )
        parse_options = pyarrow.csv.ParseOptions(delimiter=self.separator)
        candidates = self._convert_options
        if _has_hex_prefix(content):
            candidates = candidates[-1:]  # Only the text schema.

        for convert_options in candidates:
            with contextlib.suppress(pa.ArrowInvalid):
                source = pa.BufferReader(content)
                return pyarrow.csv.read_csv(source, read_options, parse_options, convert_options)
        return None


def _has_hex_prefix(content: bytes) -> bool:
    return any(
        letter in content and pattern.search(content) for letter, pattern in _HEX_PREFIXES.items()
    )


def build_schema(
    names: Sequence[str], numeric_types: Mapping[str, pa.DataType | None]
) -> pa.Schema:
    """Build a schema in which each column without a type in `numeric_types` is text."""
    return pa.schema((name, numeric_types.get(name) or pa.string()) for name in names)
