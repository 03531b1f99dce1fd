"""A saved run, with access to its predictions and to the experiment that produced it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from ensemblecli.data.columns.labels import cast_labels, decode_labels
from ensemblecli.data.load import read_training_table
from ensemblecli.errors import EnsError
from ensemblecli.metrics import Predictions
from ensemblecli.parsing.names import NameIndex
from ensemblecli.planning.experiment import Experiment, open_experiment
from ensemblecli.render.displayable import Displayable
from ensemblecli.render.run import build_result_view
from ensemblecli.render.view import View
from ensemblecli.results.result import Result
from ensemblecli.spec.load import Request, StoredDecisions, load_request
from ensemblecli.store import runs
from ensemblecli.store.prediction_columns import build_bound_columns, build_probability_columns
from ensemblecli.store.predictions import read_key_columns, read_predictions
lazy from ensemblecli.data.columns.type_inference import PARSER_VERSION


@dataclass(frozen=True, repr=False, eq=False)
class Run(Displayable):
    """The return value of `ensemblecli.run`.

    It displays as a table, and the other API functions accept it in place of a run's path.
    """

    file: Path
    """The path of the run's result.json."""
    result: Result
    seconds: float = 0.0
    """The wall-clock duration of the run. 0 for a run that was read from disk."""
    table: Any = None
    """The training DataFrame, or None if the data came from a file."""
    table_positions: np.ndarray | None = None
    """The position in `table` of each row, indexed by the `row` column of predictions.csv."""
    label_type: str | None = None
    """The type to which `predictions` converts the class labels, which are stored as text."""

    @staticmethod
    def from_path(path: Path) -> Run:
        """Read a result file, a run directory, or the newest run in a directory of runs."""
        result_path = runs.find_result_file(path)
        if result_path is None:
            raise EnsError(f"{path} is not a run. `ens run` creates one under runs/<name>.")
        if result_path.suffix != ".json":
            raise EnsError(f"{path} is not a run. Run it with `ens run`, then pass runs/<name>.")
        return Run(result_path, runs.read_result(result_path))

    def __fspath__(self) -> str:
        return str(self.directory)

    def build_view(self) -> View:
        return build_result_view(self.result, f"Saved to {self.directory}")

    @property
    def directory(self) -> Path:
        """The directory that holds the run's files."""
        return self.file.parent

    @property
    def scores(self) -> pd.DataFrame:
        """One row per entry, best first, with the same columns as the CSV output."""
        return pd.DataFrame(build_result_view(self.result, "").records).set_index("entry")

    @property
    def predictions(self) -> pd.DataFrame:
        """The content of predictions.csv.

        If the run was trained on a DataFrame, the rows keep its index, ids and label type.
        """
        columns = self._read_prediction_columns()
        if self.table is None or self.table_positions is None:
            return pd.DataFrame(columns)

        source_rows = self.table.iloc[self.table_positions[columns["row"]]].rename(columns=str)
        id_column = NameIndex(list(source_rows.columns)).find(self.result.typed_spec.data.id or "")
        if id_column:
            columns[id_column] = source_rows[id_column].array
        return pd.DataFrame(columns, index=source_rows.index)

    def _read_prediction_columns(self) -> dict[str, Any]:
        predictions_by_entry = self.read_predictions()
        classes = self.result.data.classes or []
        labels = cast_labels(classes, self.label_type)
        columns: dict[str, Any] = read_key_columns(self.directory / runs.PREDICTIONS_FILE)

        # All entries have the same targets and weights.
        reference = next(iter(predictions_by_entry.values()))
        columns["truth"] = decode_labels(labels, reference.y_true) if classes else reference.y_true
        if self.result.typed_spec.data.weight:
            columns["weight"] = reference.weight

        for name, predictions in predictions_by_entry.items():
            if classes:
                columns[name] = decode_labels(labels, predictions.predicted_classes)
                columns |= build_probability_columns(name, predictions, classes)
            else:
                columns[name] = predictions.values
                columns |= build_bound_columns(name, predictions)
        return columns

    def read_predictions(self) -> dict[str, Predictions]:
        """Read the out-of-fold predictions, by entry name."""
        if not self.result.entries:
            raise EnsError(f"Every entry of {self.directory} failed, so it has no predictions.")
        return read_predictions(self.directory / runs.PREDICTIONS_FILE, self.result)

    def open_trusted_experiment(
        self, data: Any = None, trusted_names: Sequence[str] = ()
    ) -> Experiment:
        """Reopen the experiment for training or scoring.

        Both may call the spec's custom metrics, so their functions must be in `trusted_names`.
        """
        request = self.load_request(data)
        spec = request.spec
        messages = list(spec.catalog.find_untrusted(spec.metric_names, trusted_names).values())
        if messages:
            raise EnsError(messages[0])
        return self.reopen_experiment(request)

    def load_request(self, data: Any = None) -> Request:
        """Load the run's spec, with the task, column types and grouping that the run detected.

        `data` supplies the run's table if it has moved or was not a file.
        """
        if data is None:
            data = self.table
        if data is None and self.result.typed_spec.data.path in (None, "-"):
            raise EnsError("This run's table was not a file. Pass it with `data=`.")

        task = "regression" if self.result.task == "regression" else "classification"
        settings = ["data.test=null", f"data.task={task}"]
        request = load_request(self.directory / runs.SPEC_FILE, data=data, settings=settings)
        decisions = StoredDecisions(
            types=self.result.data.columns,
            entity=self.result.cv.entity,
            groups_duplicates=self.result.cv.copies,
            parser_version=self.result.data.parser_version,
            time_column=None if request.spec.cv.time else self.result.cv.time,
        )
        return replace(request, stored=decisions)

    def buffer_stdin(self, data: Any) -> Any:
        """Return `data`, first reading it into memory if it includes standard input.

        Standard input can be read only once, while the result can be passed as `data` repeatedly.
        """
        paths = data if isinstance(data, list | tuple) else [data]
        if any(isinstance(path, str) and path == "-" for path in paths):
            return read_training_table(self.load_request(data))
        return data

    def reopen_experiment(self, request: Request) -> Experiment:
        """Open `request`, and raise `EnsError` if its data differ from those of the run."""
        experiment = open_experiment(request)
        if experiment.data.fingerprint == self.result.data.fingerprint:
            return experiment
        message = "The table has changed since this run. Pass the original table with `data=`."
        if self.result.data.parser_version < PARSER_VERSION:
            message += " If it is the original, an older ens misread a column: run the spec again."
        raise EnsError(message)
