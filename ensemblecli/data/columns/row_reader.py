"""Reader of rows that are given as dicts, with a fast path for a single row."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ensemblecli.data.columns.column import Column, compute_feature_ranges, mask_float32_overflow
from ensemblecli.data.columns.feature_matrix import is_unconverted_number
from ensemblecli.data.columns.inference_table import InferenceTable, InputSchema
from ensemblecli.data.columns.tokens import tokenize_texts
from ensemblecli.data.features import Features
from ensemblecli.errors import EnsError, format_list
from ensemblecli.parsing.dates import extract_date_parts
from ensemblecli.parsing.names import NameIndex
from ensemblecli.parsing.numbers import is_missing_token, mask_missing_codes
from ensemblecli.parsing.raw_table import RawTable
from ensemblecli.parsing.timestamps import compute_timestamp, parse_date_leniently
from ensemblecli.parsing.typed_tables import build_raw_table
from ensemblecli.parsing.typed_values import convert_python_values
from ensemblecli.parsing.utc_offsets import parse_utc_offset
from ensemblecli.spec.schema import ReadOptions

Row = Mapping[Any, Any]


class RowReader:
    """Converter of dicts to features or to a raw table.

    The most common types of value skip the cost of building a table. Every other value goes through
    `InferenceTable`, which defines the result of both paths.
    """

    def __init__(self, schema: InputSchema) -> None:
        self._schema = schema
        self._missing = schema.training_options.missing
        self._options = ReadOptions()
        self._width = sum(column.width for column in schema.columns)
        self._columns = schema.required_columns
        self._feature_ranges = compute_feature_ranges(schema.columns)
        self._unconverted_names = {
            column.name for column in self._columns if is_unconverted_number(column)
        }
        self._unused_token_matrices = {}
        for column in schema.columns:
            if column.type == "text" and column.name not in schema.required_names:
                _, empty_matrix = tokenize_texts([""])
                self._unused_token_matrices[self._feature_ranges[column.name].start] = empty_matrix

    def read_features(self, row: Row) -> Features:
        """Return the features of one row."""
        values = np.full(self._width, np.nan)
        token_matrices = dict(self._unused_token_matrices)
        number_indices = []
        for column, value in zip(self._columns, self._select_values(row), strict=True):
            indices = self._feature_ranges[column.name]
            start = indices.start
            if isinstance(value, np.integer | np.float64):
                value = value.item()
            if value is None or (type(value) is float and value != value):
                value = ""
            is_number = type(value) is float or (type(value) is int and value.bit_length() < 64)

            if is_number and column.name in self._unconverted_names:
                values[start] = value
                number_indices.append(start)
            elif column.type == "category" and type(value) in (str, int, bool):
                values[start] = column.encode_value(str(value), self._missing)
            elif column.type == "text" and column.width == 1 and type(value) is str:
                token_counts, token_matrices[start] = tokenize_texts([value], column.notation)
                values[start] = token_counts[0]
            elif type(value) is str and not value and not column.levels:
                continue
            else:
                features = self._read_value(column, value)
                values[start : indices.stop] = features.values[0]
                if features.token_matrices:
                    token_matrices[start] = features.token_matrices[0]

        numbers = mask_missing_codes(values[number_indices], self._missing)
        values[number_indices] = mask_float32_overflow(numbers)
        return Features(values[None], token_matrices)

    def build_raw_table(self, rows: Sequence[Row]) -> RawTable:
        """Return `rows` as a table. Each row must have every required column."""
        records = [self._select_values(row, f"Row {number}") for number, row in enumerate(rows, 1)]
        columns = {}
        for index, column in enumerate(self._columns):
            columns[column.name] = [record[index] for record in records]

        required_names = NameIndex(list(columns))
        for key in dict.fromkeys(key for row in rows for key in row):
            if not required_names.find(str(key)):  # It may be the id column.
                columns[str(key)] = [row.get(key) for row in rows]

        converted_columns = [convert_python_values(values) for values in columns.values()]
        return build_raw_table("The rows", list(columns), converted_columns, len(rows))

    def _select_values(self, row: Row, location: str = "The row") -> list[Any]:
        try:
            return [row[column.name] for column in self._columns]
        except KeyError:
            values_by_name = {str(key): value for key, value in row.items()}

        names = NameIndex(list(values_by_name))
        missing_names = [column.name for column in self._columns if not names.find(column.name)]
        if missing_names:
            raise EnsError(
                f"{location} lacks {format_list(map(repr, missing_names))}. "
                "Pass None for a value that is missing."
            )
        return [values_by_name[names.get(column.name)] for column in self._columns]

    def _read_value(self, column: Column, value: Any) -> Features:
        """Return the features of `column` alone, for one value."""
        if column.type == "date" and not column.levels:
            timestamp = self._parse_timestamp(column, value)
            if not np.isnan(timestamp):
                return Features(extract_date_parts(np.array([timestamp]), column.parts), {})

        raw_table = build_raw_table("The row", [column.name], [convert_python_values([value])], 1)
        schema = self._schema.select_column(column)
        return InferenceTable(raw_table, schema, self._options).read_features()

    def _parse_timestamp(self, column: Column, value: Any) -> float:
        """Return the timestamp of a date column's value, or NaN if it needs the table path."""
        if not np.isnan(parse_utc_offset(str(value))):
            return np.nan
        if type(value) in (datetime.date, datetime.datetime) and not self._missing:
            return compute_timestamp(value)
        if type(value) is str and not is_missing_token(value, self._missing):
            return parse_date_leniently(value, column.date_format)
        return np.nan
