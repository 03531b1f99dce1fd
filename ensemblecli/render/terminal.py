"""Rendering of a view for a terminal or a log.

A table that is wider than the terminal is split into several tables, and is never truncated.
"""

from collections.abc import Iterator
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from ensemblecli.render.view import (
    PICK_MARKER,
    Block,
    Note,
    Table,
    Tone,
    View,
    escape_control_characters,
)

_TONE_STYLES: dict[Tone, str] = {
    "normal": "",
    "strong": "bold",
    "muted": "dim",
    "good": "green",
    "bad": "red",
}
_KEYWORD_STYLES = {"better": "green", "pass": "green", "worse": "red", "FAIL": "bold red"}
_COLUMN_PADDING = 2
_MIN_WRAPPED_COLUMN_WIDTH = 24


def write_terminal(view: View, stream: TextIO) -> None:
    """Write the view's blocks to `stream`, in color if it is a terminal."""
    console = Console(file=stream, highlight=False, emoji=False, markup=False)
    # If rich wrote to a closed pipe itself, it would exit with status 1.
    with console.capture() as capture:
        _print_blocks(console, view.blocks)
    stream.write(capture.get())


def _print_blocks(console: Console, blocks: list[Block]) -> None:
    """Print the blocks, with a blank line between a table and its neighbors."""
    for index, block in enumerate(blocks):
        if index > 0 and (isinstance(block, Table) or isinstance(blocks[index - 1], Table)):
            console.print()
        if isinstance(block, Note):
            _print_text(console, block.text, style=_TONE_STYLES[block.tone])
        else:
            _print_table(console, block)


def _print_text(console: Console, text: str, style: str) -> None:
    _print_unpadded(console, Text(escape_control_characters(text), style=style))


def _print_table(console: Console, table: Table) -> None:
    header = list(map(escape_control_characters, table.header))
    rows = [list(map(escape_control_characters, row)) for row in table.rows]
    min_widths = _compute_min_widths([header, *rows], table.text_columns)

    if table.title:
        _print_text(console, table.title, style="bold")
    column_groups = _split_columns(min_widths, table.key_column_count, console.width)
    for group_index, column_indices in enumerate(column_groups):
        if group_index > 0:
            console.print()
        rich_table = _build_rich_table(header, rows, column_indices, table.text_columns)
        table_width = sum(min_widths[index] for index in column_indices)
        _print_unpadded(console, rich_table, min_width=table_width)


def _compute_min_widths(rows: list[list[str]], text_columns: tuple[int, ...]) -> list[int]:
    """Return the width that each column needs, including its padding."""
    min_widths = []
    for index, values in enumerate(zip(*rows, strict=True)):
        width = max(map(cell_len, values))
        if index in text_columns:
            width = min(width, _MIN_WRAPPED_COLUMN_WIDTH)
        min_widths.append(width + _COLUMN_PADDING)
    return min_widths


def _split_columns(widths: list[int], key_column_count: int, max_width: int) -> Iterator[list[int]]:
    """Yield groups of column indices that fit in `max_width`.

    Each group starts with the key columns and has at least one other, even if that is too wide.
    """
    key_indices = range(key_column_count)
    group = list(key_indices)
    for index in range(key_column_count, len(widths)):
        group_width = sum(widths[group_member] for group_member in group)
        has_value_column = len(group) > key_column_count
        if has_value_column and group_width + widths[index] > max_width:
            yield group
            group = list(key_indices)
        group.append(index)
    yield group


def _build_rich_table(
    header: list[str],
    rows: list[list[str]],
    column_indices: list[int],
    text_columns: tuple[int, ...],
) -> RichTable:
    """Build a borderless table of the columns at `column_indices`."""
    rich_table = RichTable(box=None, padding=(0, 0, 0, _COLUMN_PADDING), header_style="dim")
    for index in column_indices:
        is_text = index in text_columns
        rich_table.add_column(
            Text(header[index]),
            justify="left" if is_text else "right",
            no_wrap=not is_text,
            overflow="fold",
        )

    for row in rows:
        row_style = "bold" if row[0].startswith(PICK_MARKER) else ""
        values = [row[index] for index in column_indices]
        cells = [Text(value, style=_KEYWORD_STYLES.get(value, row_style)) for value in values]
        rich_table.add_row(*cells)
    return rich_table


def _print_unpadded(console: Console, renderable: Text | RichTable, min_width: int = 0) -> None:
    """Print `renderable` without the trailing spaces that rich pads its lines with."""
    render_options = console.options.update_width(max(min_width, console.width))
    for segments in console.render_lines(renderable, render_options, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
