"""Detection of the header row, by the column names that it is known to contain.

The row that has those names also determines the separator or the worksheet, and where titles end.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from ensemblecli.errors import EnsError, format_list, suggest_closest, suggest_name
from ensemblecli.parsing.names import normalize_name, normalize_whitespace
from ensemblecli.spec.schema import ReadOptions

MAX_HEADER_LINES = 200
MAX_COLUMNS = 50_000
WHITESPACE = " \t"
"""The separator that stands for runs of spaces and tabs. It is tried last."""
_MIN_WIDTH_RATIO = 1.5
"""How much wider a later row with the same names must be to replace the header candidate."""


@dataclass(frozen=True)
class HeaderPreview:
    """The first rows of a file under one separator, or of one worksheet."""

    key: str
    """The separator, or the name of the worksheet."""
    rows: list[list[str]]
    end_lines: list[int]
    """The line on which each row ends."""


@dataclass(frozen=True)
class ReadHints:
    """The information about a table that is available before it is read."""

    header_names: Sequence[str]
    """Column names, of which the header has at least one."""
    text_names: Collection[str] = ()
    """The columns that must stay text, even if their values look like numbers."""
    training_options: ReadOptions = field(default_factory=ReadOptions)
    """The read options of the training table, which apply unless this table contradicts them."""
    target: str | None = None
    """The column of `training_options.columns` that a file with no header may lack."""


def count_nonblank(row: Sequence[str]) -> int:
    """Return the number of values in `row` that have more than whitespace."""
    return sum(bool(value.strip()) for value in row)


def locate_header(
    file: str, previews: Sequence[HeaderPreview], options: ReadOptions, hints: ReadHints
) -> tuple[HeaderPreview, int, list[str]]:
    """Return the matching preview, the header's last line (0 if none), and the column names."""
    if options.columns:
        return _match_declared_names(previews, [options.columns])

    header = find_header_row(previews, hints.header_names)
    if header:
        preview, row_index = header
        line = preview.end_lines[row_index]
        header_row = _pad_header_for_row_names(preview.rows[row_index:])
        header_row = _name_filled_columns(header_row, preview.rows[row_index + 1 :])
        return preview, line, build_column_names(f"{file}:{line}", header_row)

    training_names = hints.training_options.columns
    if not training_names:
        raise _make_missing_header_error(file, previews, hints.header_names)
    target_name = normalize_name(hints.target or "")
    feature_names = [name for name in training_names if normalize_name(name) != target_name]
    return _match_declared_names(previews, [training_names, feature_names])


def _match_declared_names(
    previews: Sequence[HeaderPreview], name_lists: Sequence[Sequence[str]]
) -> tuple[HeaderPreview, int, list[str]]:
    """Choose the names and the preview under which most rows of a headerless file are complete."""

    def count_complete_rows(candidate: tuple[Sequence[str], HeaderPreview]) -> int:
        names, preview = candidate
        return sum(len(row) >= len(names) for row in preview.rows)

    names, preview = max(itertools.product(name_lists, previews), key=count_complete_rows)
    return preview, 0, build_column_names("data.columns", names)


def _pad_header_for_row_names(rows: list[list[str]]) -> list[str]:
    """Return the first row, with an empty name in front if the others start with R's row names."""
    header, *data_rows = (row for row in rows if count_nonblank(row))
    has_row_names = (
        all(len(row) == len(header) + 1 for row in data_rows)
        and any(row[-1].strip() for row in data_rows)
        and len({row[0] for row in data_rows}) == len(data_rows)
    )
    return ["", *header] if has_row_names else header


def _name_filled_columns(header_row: list[str], data_rows: list[list[str]]) -> list[str]:
    """Name the last column that has values but a blank header, so that it is not trimmed."""
    for index in reversed(range(len(header_row))):
        if header_row[index].strip():
            break
        if any(count_nonblank(row[index : index + 1]) for row in data_rows):
            return [*header_row[:index], f"Unnamed: {index}"]
    return header_row


def find_header_row(
    previews: Sequence[HeaderPreview], header_names: Sequence[str]
) -> tuple[HeaderPreview, int] | None:
    """Return the preview and the index of the earliest row that has the most `header_names`."""
    expected_names = {normalize_name(name) for name in header_names}
    header = None
    best_match_count = 0
    best_width = 0
    for preview in previews:
        if preview.key == WHITESPACE and header:
            break
        for index, row in enumerate(preview.rows):
            # A title or a data row may also contain the target's name, so ties need a wider row.
            min_width = _MIN_WIDTH_RATIO * best_width
            if best_match_count == len(expected_names) and len(row) < min_width:
                continue  # It cannot win, and normalizing a wide row is expensive.
            if preview.key == WHITESPACE and not _is_aligned(preview.rows[index : index + 3]):
                continue

            match_count = len(expected_names.intersection(map(normalize_name, row)))
            is_tied = 0 < match_count == best_match_count
            if match_count > best_match_count or (is_tied and count_nonblank(row) >= min_width):
                header = preview, index
                best_match_count = match_count
                best_width = count_nonblank(row)
    return header


def _is_aligned(rows: list[list[str]]) -> bool:
    """Return whether the first row is as wide as the others. Any sentence splits at spaces."""
    header, *data_rows = rows
    if any(separator in name for name in header for separator in ",;|"):
        return False
    return all(len(row) - len(header) in (0, 1) for row in data_rows if row)


def _make_missing_header_error(
    file: str, previews: Sequence[HeaderPreview], header_names: Sequence[str]
) -> EnsError:
    """Build an error that suggests names from the row that looks most like a header."""
    first_rows = []
    for preview in previews:
        if preview.key != WHITESPACE:
            first_rows += preview.rows[:20]
    widest_row = max(first_rows, key=count_nonblank, default=[])
    if not count_nonblank(widest_row):
        return EnsError(f"{file} is empty.")
    if len(widest_row) == 1 and previews[-1].key == WHITESPACE and previews[-1].rows:
        widest_row = previews[-1].rows[0]

    names = [normalize_whitespace(value)[:60] for value in widest_row if value.strip()]
    expected_name = header_names[0]
    hint = suggest_name(expected_name, names)
    if not suggest_closest(expected_name, names) or expected_name.isdigit():
        hint += " If the file has no header, name its columns with data.columns."
    return EnsError(f"{file}: there is no column {format_list(map(repr, header_names))}. {hint}")


def build_column_names(location: str, header_row: Iterable[str]) -> list[str]:
    """Return normalized, unique column names, without the blanks after trailing separators."""
    names = [normalize_whitespace(value) for value in header_row]
    while names and not names[-1]:
        names.pop()
    if len(names) > MAX_COLUMNS:
        raise EnsError(f"{location}: {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")

    names = [name or f"Unnamed: {index}" for index, name in enumerate(names)]
    for name, count in Counter(names).items():
        if count > 1:
            raise EnsError(f"{location}: the header has {name!r} twice. Rename one of the columns.")
    return names
