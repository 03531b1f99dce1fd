"""Reader of spreadsheet workbooks."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

lazy import python_calamine as calamine

from ensemblecli.errors import EnsError, format_list, suggest_name
from ensemblecli.parsing.formulas import find_unevaluated_cells
from ensemblecli.parsing.header import (
    MAX_HEADER_LINES,
    HeaderPreview,
    ReadHints,
    find_header_row,
    locate_header,
)
from ensemblecli.parsing.names import NameIndex
from ensemblecli.parsing.raw_table import RawTable, SourceType, tabulate_rows
from ensemblecli.parsing.typed_tables import NO_SEPARATOR
from ensemblecli.parsing.typed_values import extract_typed_values
from ensemblecli.spec.schema import ReadOptions

_Rows = list[list[Any]]


def read_workbook(
    file: str, content: io.BytesIO, options: ReadOptions, hints: ReadHints
) -> RawTable:
    """Read the worksheet `options.sheet`, or else the visible one that has the expected header."""
    sheets, all_names = _load_sheets(file, content, options.sheet, hints.training_options.sheet)
    previews = []
    for sheet_name, rows in sheets.items():
        first_rows = [_format_row(row) for row in rows[:MAX_HEADER_LINES]]
        end_lines = list(range(1, len(first_rows) + 1))
        previews.append(HeaderPreview(sheet_name, first_rows, end_lines))

    header = None if options.columns else find_header_row(previews, hints.header_names)
    try:
        preview, header_line, names = locate_header(file, previews, options, hints)
        table = _tabulate_sheet(file, sheets[preview.key], header_line, names, options.skip)
    except EnsError as error:
        if len(all_names) == 1:
            raise
        location = f"This is the sheet {header[0].key!r}. " if header else ""
        choices = format_list(map(repr, all_names))
        raise EnsError(f"{error} {location}data.sheet selects one of {choices}.") from error

    source_types = {}
    for line, index in find_unevaluated_cells(content, preview.key):
        if line > header_line and line not in options.skip and index < len(table.names):
            source_types[table.names[index]] = SourceType.UNEVALUATED
    empty_names = {name for name, rows in sheets.items() if not rows}
    other_sheets = [name for name in all_names if name != preview.key and name not in empty_names]
    return replace(table, source_types=source_types, sheet=preview.key, other_sheets=other_sheets)


def _tabulate_sheet(
    file: str, rows: _Rows, header_line: int, names: list[str], skipped_lines: Sequence[int]
) -> RawTable:
    # A worksheet has no ragged rows: values to the right of the header are further columns.
    sheet_width = max(map(len, rows), default=0)
    names = [*names, *(f"Unnamed: {index}" for index in range(len(names), sheet_width))]
    numbered_rows = enumerate(map(_format_row, rows[header_line:]), header_line + 1)
    table = tabulate_rows(file, names, numbered_rows, skipped_lines)

    data_rows = [rows[line - 1] for line in table.lines.tolist()]
    typed = {}
    for index, name in enumerate(names):
        typed_values = extract_typed_values([row[index] for row in data_rows])
        if typed_values is not None:
            typed[name] = typed_values
    return replace(table, typed=typed, separator=NO_SEPARATOR)


def _load_sheets(
    file: str, content: io.BytesIO, requested_name: str | None, training_name: str | None
) -> tuple[dict[str, _Rows], list[str]]:
    """Return the rows of each candidate worksheet, in order of preference, and all sheet names."""
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(content)
        if requested_name:
            names = [_find_sheet_name(file, workbook.sheet_names, requested_name)]
        else:
            names = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible or sheet.name == training_name
            ]
        sheets = {}
        for name in sorted(names or workbook.sheet_names, key=lambda name: name != training_name):
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            sheets[name] = sheet.to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise EnsError(f"{file} is not a readable workbook: {error}.") from error
    return sheets, workbook.sheet_names


def _find_sheet_name(file: str, names: list[str], requested_name: str) -> str:
    name = NameIndex(names).find(requested_name)
    if name is None:
        hint = suggest_name(requested_name, names)
        raise EnsError(f"{file}: there is no sheet {requested_name!r}. {hint}")
    return name


def _format_row(row: list[Any]) -> list[str]:
    return [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
