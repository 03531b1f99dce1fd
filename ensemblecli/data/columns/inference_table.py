"""A new table, parsed as a fitted model's training table was.

A value's meaning follows from its text, its column's record and the file format. The other rows can
confirm that meaning or cause the value to be rejected, but they never change it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblecli.data.columns.column import SPREADSHEET_DAYS, Column
from ensemblecli.data.columns.decimal_resolution import DecimalResolver
from ensemblecli.data.columns.feature_matrix import FeatureMatrixBuilder
from ensemblecli.data.columns.labels import BOOLEAN_CODES
from ensemblecli.data.columns.target import Target
from ensemblecli.data.features import Features
from ensemblecli.errors import EnsError, format_list, suggest_closest
from ensemblecli.parsing.date_detection import detect_date_format
from ensemblecli.parsing.date_formats import get_day_month_order
from ensemblecli.parsing.dates import read_dates
from ensemblecli.parsing.names import NameIndex
from ensemblecli.parsing.numbers import MAX_EXACT_INTEGER
from ensemblecli.parsing.raw_table import InvalidValuesError, RawColumn, RawTable, SourceType
from ensemblecli.parsing.timestamps import SECONDS_PER_DAY, validate_date_format
from ensemblecli.spec.schema import ColumnSpec, ReadOptions


@dataclass(frozen=True)
class InputSchema:
    """A fitted model's record of its training table."""

    columns: tuple[Column, ...]
    required_names: tuple[str, ...]
    """The columns that a new table must have. The others count as missing."""
    target: Target
    training_options: ReadOptions
    """The spec's read options, with the separator and the encoding that were detected."""
    declared_types: Mapping[str, ColumnSpec] = frozendict()

    @cached_property
    def required_columns(self) -> list[Column]:
        """The records of `required_names`, in the order of `columns`."""
        required_names = set(self.required_names)
        return [column for column in self.columns if column.name in required_names]

    @property
    def text_names(self) -> list[str]:
        """The columns that the CSV parser must not convert to numbers."""
        return [
            column.name
            for column in self.columns
            if column.type != "number" or column.decimal == "," or column.levels
        ]

    def select_column(self, column: Column) -> InputSchema:
        """Return the schema of a table that has only `column`."""
        return replace(self, columns=(column,), required_names=(column.name,))


@dataclass(frozen=True)
class InferenceTable:
    """A raw table, with methods that parse its columns for the model that has `schema`."""

    raw_table: RawTable
    schema: InputSchema
    options: ReadOptions
    """The user's read options for this table."""

    @property
    def training_options(self) -> ReadOptions:
        """The read options of the training table."""
        return self.schema.training_options

    @cached_property
    def missing_tokens(self) -> list[str]:
        """The `missing` tokens of the training table and of this one."""
        return [*self.training_options.missing, *self.options.missing]

    @cached_property
    def _names(self) -> NameIndex:
        return NameIndex(self.raw_table.names)

    def find_name(self, name: str | None) -> str | None:
        """Return this table's name for the column `name`, or None if it has none."""
        return self._names.find(name) if name else None

    def filter_rows(self, mask: np.ndarray) -> InferenceTable:
        """Return the table of the rows where `mask` is true."""
        return replace(self, raw_table=self.raw_table.filter(mask))

    def read_features(self) -> Features:
        """Parse the required columns, all of which must be present."""
        self._require_columns(self.schema.required_names)
        raw_table = self._align_with_schema()
        for column in self.schema.columns:
            _validate_storage_type(column, raw_table)
        builder = FeatureMatrixBuilder(
            raw_table, self.schema.columns, self.missing_tokens, self.read_numbers
        )
        return builder.build()

    def read_target(self) -> np.ndarray:
        """Return each row's number or class code as a float, with NaN where it has none."""
        target = self.schema.target
        name = self.find_name(target.name)
        if name is None:
            return np.full(len(self.raw_table), np.nan)
        self.raw_table.require_evaluated(name)
        if not target.is_regression:
            return target.encode_column(self.raw_table[name], self.missing_tokens)
        column = replace(target.column or Column(name, "number"), detects_format=True)
        return self.read_numbers(column, self.raw_table[name])

    def read_numbers(self, column: Column, raw_column: RawColumn) -> np.ndarray:
        """Return what `column.read_numbers` does, allowing for another locale or date format."""
        if column.type == "date":
            date_format = self._choose_date_format(column, raw_column)
            return read_dates(raw_column, date_format, self.missing_tokens, accepts_serials=True)

        raw_column = _convert_booleans_to_digits(column, raw_column)
        if self.raw_table.sheet and SPREADSHEET_DAYS in (column.training_units or ()):
            raw_column = _convert_days_to_durations(raw_column)
        resolver = DecimalResolver(
            self.raw_table, self.options, self.training_options, self.missing_tokens
        )
        numbers = resolver.parse_numbers(column, raw_column)
        try:
            return column.validate_numbers(raw_column, numbers, self.missing_tokens)
        except InvalidValuesError as error:
            raise error.drop_type_hint() from None

    def _require_columns(self, names: tuple[str, ...]) -> None:
        missing_names = [name for name in names if self._names.find(name) is None]
        if not missing_names:
            return
        other_names = set(self.raw_table.names) - set(names)
        hint = suggest_closest(missing_names[0], other_names)
        raise EnsError(
            f"{self.raw_table.file} lacks {format_list(map(repr, missing_names))}. "
            + (hint or "A column may be empty, but it must be present.")
        )

    def _align_with_schema(self) -> RawTable:
        """Return exactly the schema's columns, under its names. Those not required are null."""
        required_names = frozenset(self.schema.required_names)
        schema_names = {self._names.get(name): name for name in self.schema.required_names}
        raw_table = self.raw_table.rename_columns(schema_names)

        nulls = pa.nulls(len(raw_table), pa.string())
        arrays = {}
        for column in self.schema.columns:
            is_required = column.name in required_names
            arrays[column.name] = raw_table.table[column.name] if is_required else nulls
        return replace(
            raw_table,
            table=pa.table(arrays),
            typed={name: raw_table.typed[name] for name in required_names & raw_table.typed.keys()},
            source_types={
                name: raw_table.source_types[name]
                for name in required_names & raw_table.source_types.keys()
            },
        )

    def _choose_date_format(self, column: Column, raw_column: RawColumn) -> str:
        # An option that repeats training's leaves the column's format in force.
        requested_format = self.options.date_format
        if requested_format and requested_format != self.training_options.date_format:
            validate_date_format(requested_format)
            return requested_format
        if column.detects_format and not get_day_month_order(column.date_format):
            detected_format = detect_date_format(raw_column, column.date_format, is_declared=False)
            return detected_format or column.date_format
        return column.date_format


def _convert_booleans_to_digits(column: Column, raw_column: RawColumn) -> RawColumn:
    """Accept `False` and `True` in a column whose training range was 0 to 1."""
    profile = column.profile
    if not raw_column.is_text or profile is None or (profile.low, profile.high) != (0, 1):
        return raw_column
    indices = pc.index_in(pc.utf8_lower(raw_column.values), pa.array(BOOLEAN_CODES.keys()))
    digits = pa.array(BOOLEAN_CODES.values()).take(indices)
    return replace(raw_column, values=pc.coalesce(digits, raw_column.values))


def _convert_days_to_durations(raw_column: RawColumn) -> RawColumn:
    """Add the unit to the numeric cells of a workbook, which stores a duration as days."""
    if raw_column.typed is None:
        return raw_column
    days = raw_column.typed["number"]
    seconds = pa.array([f"{value:.3f} s" for value in days * SECONDS_PER_DAY])
    texts = pc.if_else(np.isnan(days), raw_column.values, seconds)
    return replace(raw_column, values=texts, typed=None)


def _validate_storage_type(column: Column, raw_table: RawTable) -> None:
    """Reject a nested column, and category codes that were rounded by being stored as floats."""
    raw_table.require_evaluated(column.name)
    if raw_table.source_types.get(column.name) is SourceType.NESTED:
        raise EnsError(
            f"{raw_table.file}: column {column.name!r} holds records or bytes, not single values."
        )
    raw_column = raw_table[column.name]
    if column.type == "category" and pa.types.is_floating(raw_column.values.type):
        is_rounded = abs(raw_column.values.to_numpy()) > MAX_EXACT_INTEGER
        if is_rounded.any():
            raise raw_column.make_error(
                is_rounded.argmax(), "is a code that has lost digits. Store it as text."
            )
