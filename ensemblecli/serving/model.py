"""The Python interface of a loaded model."""

import io
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from ensemblecli.data.columns.drift import RowDriftDetector
from ensemblecli.data.columns.labels import decode_labels
from ensemblecli.data.columns.row_reader import RowReader
from ensemblecli.data.features import Features
from ensemblecli.errors import EnsError
from ensemblecli.fitted.outputs import are_predictions_close
from ensemblecli.fitted.probes import build_probe_features
from ensemblecli.fitted.saved_model import SavedModel
from ensemblecli.metrics import Predictions
from ensemblecli.parallel import map_on_all_cores
from ensemblecli.parsing.names import NameIndex
from ensemblecli.serialization.model_file import parse_model, write_model
from ensemblecli.serving.batches import iter_feature_batches, select_id_names
from ensemblecli.serving.engine import InferenceEngine
from ensemblecli.serving.output import OutputLayout, iter_output_batches
from ensemblecli.spec.schema import ReadOptions


class DriftWarning(UserWarning):
    """A column of the rows to predict differs from the training data."""


class Model:
    """A trained entry, ready to predict. It is thread-safe, and can be pickled.

    Each method takes `rows`: a DataFrame, a file path, a list of dicts, or one dict. Their columns
    are matched by name. An array must have the columns of `feature_names_in_`, in that order.

    Example:
        >>> model = ensemblecli.fit("examples/call_list.yaml").model
        >>> customer = dict(plan="monthly", months=2, bill=80, complaints=3, logins=1)
        >>> model.predict(customer), model.predict_proba(customer).shape
        ('yes', (2,))
        >>> effects = model.effects(customer)
        >>> effects["complaints"] > 0
        True
    """

    def __init__(self, saved: SavedModel, trusted: Sequence[str] = ()) -> None:
        self.saved = saved
        self.engine = InferenceEngine(saved)
        self._trusted_classes = tuple(trusted)
        self._row_reader = RowReader(saved.schema)
        self._drift_detector = RowDriftDetector(saved.columns, saved.required_names)

    def __repr__(self) -> str:
        saved = self.saved
        column_count = len(saved.required_names)
        return f"<ens model {saved.entry!r} of {saved.target.name!r}, on {column_count} columns>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model as the bytes of its model file."""
        stream = io.BytesIO()
        write_model(stream, self.saved)
        return _from_bytes, (stream.getvalue(), self._trusted_classes)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns that the model reads."""
        return np.array(self.saved.required_names, object)

    @property
    def classes_(self) -> np.ndarray:
        """The class labels, with their type from training, in the order of `predict_proba`."""
        if self.saved.target.is_regression:
            raise AttributeError("This is a regression model, so it has no classes.")
        return self._labels

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.saved.target.get_typed_labels()

    def predict(self, rows: Any) -> Any:
        """Predict a label or a number for each row.

        Returns:
            One value for a dict, a Series with the same index for a DataFrame, or else an array.
        """
        predictions = self.compute_predictions(rows)
        if predictions.is_regression:
            values = predictions.values
        else:
            values = decode_labels(self._labels, predictions.predicted_classes)

        if _is_single_row(rows):
            return values.tolist()[0]
        if _is_dataframe(rows):
            return pd.Series(values, index=rows.index, name=self.saved.target.name)
        return values

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Predict the probability of each class.

        Returns:
            An array of shape `(row_count, len(classes_))`, or `(len(classes_),)` for a dict.
        """
        if self.saved.target.is_regression:
            raise EnsError("This is a regression model, so it has no probabilities. Use predict.")
        probabilities = self.compute_predictions(rows).values
        return probabilities[0] if _is_single_row(rows) else probabilities

    def predict_interval(self, rows: Any) -> np.ndarray:
        """Predict an interval for each row, if the model's spec had an `interval`.

        Returns:
            The lower and upper bounds, in shape `(row_count, 2)`, or `(2,)` for a dict.
        """
        if not self.saved.has_interval:
            raise EnsError(
                "This model has no interval. Fit it with `interval: 0.8` in its spec, "
                'or with `settings=["interval=0.8"]`.'
            )
        bounds: Any = self.compute_predictions(rows).bounds
        return bounds[0] if _is_single_row(rows) else bounds

    def effects(self, rows: Any) -> Any:
        """Compute each column's contribution to each prediction, relative to the average row.

        An effect is in the target's units. For classification it is a change in the probability of
        the positive class, or of the predicted class if there are more than two.

        Returns:
            A DataFrame with a column for each of `feature_names_in_`, or a dict for a dict.
        """
        names = self.saved.required_names
        if _is_single_row(rows):
            effects = self.engine.compute_effects(self._read_single_row(rows))
            return dict(zip(names, effects[0].tolist(), strict=True))

        batch_size = self.engine.explanation_batch_size
        effects = np.concatenate(self._map_batches(self.engine.compute_effects, rows, batch_size))
        index = rows.index if _is_dataframe(rows) else None
        return pd.DataFrame(effects, index=index, columns=names)

    def predict_frame(
        self, rows: Any, layout: OutputLayout, read_options: ReadOptions
    ) -> pd.DataFrame:
        """Return the table that `ens predict` writes, with the labels in their original type.

        For a DataFrame, the result also keeps its index and the types of its id columns.
        """
        table = self._to_table(rows)
        batches = list(iter_output_batches(self.engine, table, read_options, layout, _warn_drift))
        output = pa.concat_tables(pa.table(batch.columns) for batch in batches).to_pandas()
        for name in output.select_dtypes("category"):
            output[name] = decode_labels(self._labels, output[name].cat.codes.to_numpy())
        if not _is_dataframe(table):
            return output

        if len(output) < len(table):
            line_numbers = np.concatenate([batch.line_numbers for batch in batches])
            table = table.iloc[line_numbers - 1]

        name_index = NameIndex([str(name) for name in table.columns])
        for id_name in select_id_names(self.saved, layout.id_names):
            if id_name in output:
                id_column_index = name_index.names.index(name_index.get(id_name))
                output[id_name] = table.iloc[:, id_column_index].array
        return output.set_axis(table.index)

    def compute_predictions(self, rows: Any) -> Predictions:
        """Predict `rows`, representing each class by its index in `classes_`."""
        if _is_single_row(rows):
            return self.engine.predict(self._read_single_row(rows))
        batches = self._map_batches(self.engine.predict, rows, self.engine.batch_size)
        return Predictions.concatenate(batches)

    def verify_probes(self) -> bool:
        """Return whether the model predicts the outputs that its file stores for its probes."""
        saved = self.saved
        if saved.probes is None:
            # There is nothing to compare with, but predicting a row raises if the file is damaged.
            empty_row = dict.fromkeys(saved.required_names)
            self.engine.predict(self._row_reader.read_features(empty_row))
            return True

        predictions = self.engine.predict(build_probe_features(saved.columns, saved.probes.inputs))
        class_count = len(saved.target.classes)
        return are_predictions_close(predictions.outputs, saved.probes.outputs, class_count)

    def _read_single_row(self, row: Mapping[Any, Any]) -> Features:
        features = self._row_reader.read_features(row)
        for notice in self._drift_detector.generate_notices(features):
            _warn_drift(notice)
        return features

    def _map_batches[T](
        self, function: Callable[[Features], T], rows: Any, batch_size: int
    ) -> list[T]:
        """Read `rows` in batches, and apply `function` to their features in parallel."""
        table = self._to_table(rows)
        batches = iter_feature_batches(
            self.saved, table, ReadOptions(), batch_size=batch_size, notify=_warn_drift
        )
        return list(map_on_all_cores(function, ((batch.features,) for batch in batches)))

    def _to_table(self, rows: Any) -> Any:
        """Convert `rows` to a source for the reader: a DataFrame, a path or a raw table."""
        if _is_dataframe(rows):
            return rows
        if isinstance(rows, str | os.PathLike):
            return os.fspath(rows)
        if _is_single_row(rows):
            rows = [rows]
        if isinstance(rows, list | tuple) and all(map(_is_single_row, rows)):
            return self._row_reader.build_raw_table([dict(row) for row in rows])

        names = self.saved.required_names
        if np.ndim(rows) != 2 or np.shape(rows)[1] != len(names):
            raise EnsError(
                f"Cannot predict from this {type(rows).__name__}. Pass a DataFrame, a path, dicts, "
                f"or an array with a column for each of {list(names)}."
            )
        return pd.DataFrame(rows, columns=names)


def _is_dataframe(rows: Any) -> bool:
    """Return whether `rows` is a DataFrame, without importing pandas."""
    return hasattr(rows, "iloc") and rows.ndim == 2


def _is_single_row(rows: Any) -> bool:
    """Return whether `rows` is a mapping or a Series, without importing pandas."""
    return isinstance(rows, Mapping) or (hasattr(rows, "iloc") and rows.ndim == 1)


def _warn_drift(notice: str) -> None:
    """Issue a `DriftWarning`, attributed to the first caller outside this package."""
    package_directory = str(Path(__file__).parents[1])
    warnings.warn(notice, DriftWarning, skip_file_prefixes=(package_directory,))


def load_model(path: Path, trusted: Sequence[str] = ()) -> Model:
    """Read and verify the model file at `path`, which may contain the `trusted` custom classes."""
    try:
        with path.open("rb") as stream:
            return read_model(str(path), stream, trusted)
    except OSError as error:
        raise EnsError(
            f"Cannot read {path}: {error.strerror}. Use `ens fit` to create a model file."
        ) from error


def read_model(name: str, stream: BinaryIO, trusted: Sequence[str]) -> Model:
    """Read and verify a model file from `stream`. `name` identifies it in error messages."""
    return parse_model(name, stream, trusted, partial(_build_verified_model, name))


def _build_verified_model(name: str, saved: SavedModel, trusted: Sequence[str]) -> Model:
    model = Model(saved, trusted)
    if not model.verify_probes():
        raise EnsError(
            f"{name} no longer predicts as it did when it was saved: the file is damaged, or a "
            "library or a custom class has changed. It was saved under xgboost "
            f"{saved.versions.get('xgboost')} and numpy {saved.versions.get('numpy')}. Install "
            "those versions, or refit the model with `ens fit`."
        )
    return model


def _from_bytes(content: bytes, trusted: Sequence[str]) -> Model:
    """Unpickle a model. Pickles refer to this function by name."""
    return read_model("The pickled model", io.BytesIO(content), trusted)
