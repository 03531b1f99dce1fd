"""Reading and writing a run's prediction files.

Ids and labels are written unchanged, except that formulas are escaped.
"""

import csv
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ensemblecli.errors import EnsError
from ensemblecli.metrics import ABSTENTION, Predictions
from ensemblecli.spreadsheets import escape_formula, unescape_formula
from ensemblecli.store.csv_writer import write_csv
from ensemblecli.store.prediction_columns import (
    build_prediction_columns,
    get_bound_names,
    to_label_array,
)
lazy from ensemblecli.results.prediction_table import PredictionTable
lazy from ensemblecli.results.result import Result

INTEGER_KEY_COLUMNS = ("row", "repeat", "fold")
"""The key columns other than the optional id column."""
_READ_BLOCK_BYTES = 1 << 24


def write_prediction_table(path: Path, table: PredictionTable) -> int:
    """Write `table` as CSV, and return the number of cells that were escaped as formulas."""
    columns = dict(table.key_columns)
    for name, predictions in table.entries.items():
        if "truth" not in columns:  # All entries have the same targets and weights.
            columns["truth"] = to_label_array(predictions.y_true, table.classes)
            if table.has_weights:
                columns["weight"] = predictions.weight
        columns |= build_prediction_columns(name, name, predictions, table.classes)
    with path.open("wb") as stream:
        return write_csv(stream, columns)


def read_predictions(path: Path, result: Result) -> dict[str, Predictions]:
    """Read each entry's out-of-fold predictions from the predictions.csv of `result`."""
    table = _read_prediction_columns(path, result)
    classes = result.data.classes or []
    y_true = _encode_labels(table["truth"], classes) if classes else table["truth"].to_numpy()
    weight = table["weight"].to_numpy() if "weight" in table.column_names else np.ones(len(table))
    positive_class = classes.index(result.data.positive) if result.data.positive else None
    has_interval = bool(result.typed_spec.interval)

    predictions = {}
    for entry in result.entries:
        name = entry.name
        if classes:
            probabilities = np.column_stack([table[f"{name}:{label}"] for label in classes])
            labels = _encode_labels(table[name], classes)
            predictions[name] = Predictions(
                y_true, probabilities, weight, labels=labels, positive=positive_class
            )
        else:
            bounds = None
            if has_interval:
                bounds = np.column_stack([table[column] for column in get_bound_names(name)])
            predictions[name] = Predictions(y_true, table[name].to_numpy(), weight, bounds=bounds)
    return predictions


def read_key_columns(path: Path) -> dict[str, np.ndarray]:
    """Read the columns before `truth`, which identify each row. The id column is read as text."""
    with _translate_read_errors(path):
        names = itertools.takewhile(lambda name: name != "truth", _read_header(path))
        column_types = dict.fromkeys(names, pa.string())
        column_types |= dict.fromkeys(INTEGER_KEY_COLUMNS, pa.int64())
        table = _read_columns(path, column_types)

    columns = {}
    for name in column_types:
        if name in INTEGER_KEY_COLUMNS:
            columns[name] = table[name].to_numpy()
        else:
            ids = [unescape_formula(text) for text in table[name].to_pylist()]
            columns[name] = np.array(ids, dtype=object)
    return columns


def _read_prediction_columns(path: Path, result: Result) -> pa.Table:
    """Read all but the key columns, under their unescaped names, and check the row count."""
    column_types = _build_column_types(result)
    with _translate_read_errors(path):
        header = set(_read_header(path))
        stored_types = {}
        for name, column_type in column_types.items():
            stored_name = name if name in header else escape_formula(name)
            stored_types[stored_name] = column_type
        table = _read_columns(path, stored_types).rename_columns(list(column_types))

    expected_row_count = round(result.cv.test_rows * result.cv.folds * result.cv.repeats)
    if len(table) != expected_row_count:
        raise EnsError(f"{path} does not have all the rows of its run. Run the spec again.")
    return table


def _build_column_types(result: Result) -> dict[str, pa.DataType]:
    spec = result.typed_spec
    classes = result.data.classes or []
    entry_names = [entry.name for entry in result.entries]

    float_columns = [f"{name}:{label}" for name in entry_names for label in classes]
    if spec.interval:
        float_columns += [*get_bound_names(name) for name in entry_names]
    if spec.data.weight:
        float_columns.append("weight")

    target_type = pa.string() if classes else pa.float64()
    column_types = dict.fromkeys(["truth", *entry_names], target_type)
    return column_types | dict.fromkeys(float_columns, pa.float64())


def _encode_labels(labels: pa.ChunkedArray, classes: Sequence[str]) -> np.ndarray:
    """Convert class labels, escaped or not, to class codes. Any other value is an abstention."""
    escaped_classes = [escape_formula(label) for label in classes]
    codes = pc.coalesce(
        pc.index_in(labels, pa.array(escaped_classes)), pc.index_in(labels, pa.array(classes))
    )
    return codes.fill_null(ABSTENTION).to_numpy()


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, csv.Error, pa.ArrowException) as error:
        raise EnsError(f"Cannot read the run's predictions, {path}: {error}") from error


def _read_header(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return next(csv.reader(file), [])


def _read_columns(path: Path, column_types: dict[str, pa.DataType]) -> pa.Table:
    return pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(use_threads=False, block_size=_READ_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=column_types, include_columns=list(column_types)),
    )
