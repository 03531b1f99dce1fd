"""The output formats, each a function that writes a `View` to a text stream."""

import csv
import json
import re
from collections.abc import Callable
from typing import Any, TextIO

from ensemblecli.render.view import Block, Note, Table, View, escape_control_characters
from ensemblecli.spreadsheets import escape_formula
lazy from ensemblecli.render.terminal import write_terminal

_MARKDOWN_SYNTAX = re.compile(
    r"""
      [\\`*<>|&~$@]                 # Always special, on GitHub at least.
    | \](?=[(\[:])                  # The end of a link's text or label.
    | (?<![^\W_])_ | _(?![^\W_])    # An underscore, unless it is inside a word.
    | :(?=//|[\w+-]+:)              # A URL or an emoji shortcode.
    | ^[#+-](?![\d.])               # A heading or list marker, but not a number's sign.
    """,
    re.VERBOSE,
)


def write_table(view: View, stream: TextIO) -> None:
    """Write the view's blocks as aligned text."""
    # Listing `write_terminal` in FORMAT_WRITERS directly would import rich for every format.
    write_terminal(view, stream)


def write_json(view: View, stream: TextIO) -> None:
    """Write the view's data as strict JSON."""
    stream.write(json.dumps(view.data, indent=1, allow_nan=False) + "\n")


def write_csv(view: View, stream: TextIO) -> None:
    """Write the view's records as CSV, with a column for every key that any record has."""
    column_names = list(dict.fromkeys(key for record in view.records for key in record))
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_escape_csv_value, column_names))
    for record in view.records:
        writer.writerow(_escape_csv_value(record.get(name)) for name in column_names)


def write_markdown(view: View, stream: TextIO) -> None:
    """Write the view's blocks and notices as GitHub Flavored Markdown."""
    for block in view.list_blocks_with_notices():
        stream.write(format_markdown_block(block))


FORMAT_WRITERS: dict[str, Callable[[View, TextIO], None]] = {
    "table": write_table,
    "json": write_json,
    "csv": write_csv,
    "markdown": write_markdown,
}


def format_markdown_block(block: Block) -> str:
    """Format a note or a table as Markdown, followed by a blank line."""
    if isinstance(block, Note):
        return _format_markdown_note(block)
    return _format_markdown_table(block)


def _format_markdown_note(note: Note) -> str:
    text = _escape_markdown(note.text.strip())
    return f"**{text}**\n\n" if note.is_emphasized else f"{text}\n\n"


def _format_markdown_table(table: Table) -> str:
    def format_row(values: list[str]) -> str:
        escaped_values = [_escape_markdown(value).strip() for value in values]
        return f"| {' | '.join(escaped_values)} |"

    alignments = [
        ":--" if index in table.text_columns else "--:" for index in range(len(table.header))
    ]
    lines = []
    if table.title:
        lines += [f"**{_escape_markdown(table.title)}**", ""]
    lines.append(format_row(table.header))
    lines.append(f"| {' | '.join(alignments)} |")
    lines += map(format_row, table.rows)
    return "\n".join(lines) + "\n\n"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", escape_control_characters(text))


def _escape_csv_value(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return escape_formula(escape_control_characters(value))
