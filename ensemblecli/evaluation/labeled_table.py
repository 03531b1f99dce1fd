"""A table with known targets on which to score saved models, parsed like their training data."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ensemblecli.data.audit import validate_metric_domains
from ensemblecli.data.columns.auxiliary_columns import build_type_inference, resolve_column
from ensemblecli.data.columns.drift import DriftDetector
from ensemblecli.data.columns.inference_reader import InferenceReader
from ensemblecli.data.columns.inference_table import InferenceTable
from ensemblecli.data.features import Features
from ensemblecli.data.load import read_weights
from ensemblecli.data.split_constraints import SplitConstraints
from ensemblecli.data.splitting.entities import encode_entities
from ensemblecli.errors import EnsError, format_count, suggest_closest
from ensemblecli.fitted.saved_model import SavedModel
from ensemblecli.fitted.training_rows import compute_row_checksums, compute_table_checksum
from ensemblecli.metrics import Predictions, resolve_weights
from ensemblecli.serving.model import Model
from ensemblecli.spec.schema import ReadOptions


@dataclass(frozen=True)
class ModelPredictions:
    """One saved model's predictions for a `LabeledTable`."""

    predictions: Predictions
    training_fraction: float
    """The estimated fraction of the rows that were in the model's training data."""
    notices: list[str]


@dataclass(frozen=True)
class LabeledTable:
    """The rows of a table that have a target value."""

    table: InferenceTable
    weight: np.ndarray
    constraints: SplitConstraints
    """The groups or times of the rows, for confidence intervals."""
    notices: list[str]

    def predict_with(
        self, model: Model, label: str, metric_names: Sequence[str]
    ) -> ModelPredictions:
        """Parse the rows with the schema of `model`, and predict them.

        `label` names the model in messages. A regression target must be in the domain of each
        metric in `metric_names`.
        """
        saved_model = model.saved
        table = replace(self.table, schema=saved_model.schema)
        features = table.read_features()
        y_true = _read_valid_target(table, label, metric_names)

        drift_detector = DriftDetector(saved_model.columns, saved_model.required_names)
        drift_detector.update(features)
        predictions = replace(
            model.engine.predict_in_batches(features), y_true=y_true, weight=self.weight
        )

        notices = []
        training_fraction = _estimate_training_fraction(
            saved_model, features, y_true, table.raw_table.file
        )
        if training_fraction > 0:
            notices.append(
                f"{label} was trained on about {training_fraction:.0%} of these rows, so its "
                "scores are too optimistic. Score it on rows that it has not seen."
            )
        notices.extend(drift_detector.generate_notices())
        return ModelPredictions(predictions, training_fraction, notices)


def read_labeled_table(
    source: Any, models: Sequence[SavedModel], read_options: ReadOptions
) -> LabeledTable:
    """Read the rows of `source` that have a target value.

    `source` may be a stream, so it is read once for all `models`. The first model determines the
    target, weight, group and time columns.
    """
    first_model = models[0]
    spec = first_model.typed_spec
    group_column = spec.cv.group or first_model.entity
    time_column = spec.cv.named_time or first_model.time_column
    reader = InferenceReader(first_model.schema, read_options, [group_column])
    other_schemas = [model.schema for model in models[1:]]
    full_table = reader.read_table(source, requires_target=True, other_schemas=other_schemas)
    _require_target_column(full_table)

    target_name = first_model.target.name
    table = full_table.filter_rows(~np.isnan(full_table.read_target()))
    row_count = len(table.raw_table)
    if row_count == 0:
        raise EnsError(
            f"{full_table.raw_table.file}: the target {target_name!r} is missing in every row. "
            "Use `ens predict` for unlabeled rows."
        )

    notices = []
    unlabeled_count = len(full_table.raw_table) - row_count
    if unlabeled_count:
        notices.append(f"Excluded {format_count(unlabeled_count, 'row')} with no {target_name!r}.")

    weight_column = table.find_name(spec.data.weight)
    if spec.data.weight and not weight_column:
        notices.append(
            f"There is no column {spec.data.weight!r}, so every row has the same weight."
        )
    weight = resolve_weights(read_weights(build_type_inference(table), weight_column), row_count)

    constraints = _build_constraints(
        table, table.find_name(group_column), table.find_name(time_column)
    )
    return LabeledTable(table, weight, constraints, notices)


def _require_target_column(table: InferenceTable) -> str:
    """Return the name of the target column in `table`, or raise `EnsError` if it has none."""
    target_name = table.schema.target.name
    column_name = table.find_name(target_name)
    if column_name:
        return column_name
    unused_names = set(table.raw_table.names) - set(table.schema.required_names)
    hint = suggest_closest(target_name, unused_names) or "Use `ens predict` for unlabeled rows."
    raise EnsError(f"{table.raw_table.file} lacks the target {target_name!r}. {hint}")


def _read_valid_target(
    table: InferenceTable, model_label: str, metric_names: Sequence[str]
) -> np.ndarray:
    """Return the class codes or regression targets, or raise `EnsError` for an invalid value."""
    raw_column = table.raw_table[_require_target_column(table)]
    y_true = table.read_target()
    is_invalid = np.isnan(y_true)
    if is_invalid.any():
        first_invalid_row = is_invalid.argmax()
        raise raw_column.make_error(first_invalid_row, f"is not a valid target for {model_label}.")

    if not table.schema.target.is_regression:
        return y_true.astype(np.intp)
    validate_metric_domains(raw_column, y_true, metric_names)
    return y_true


def _build_constraints(
    table: InferenceTable, group_column: str | None, time_column: str | None
) -> SplitConstraints:
    """Return the groups or times, if any, within which the errors of rows are correlated."""
    if group_column:
        return SplitConstraints(groups=encode_entities(table.raw_table[group_column]))
    if time_column:
        column = resolve_column(table, time_column)
        if column.type in ("date", "number"):
            times = table.read_numbers(column, table.raw_table[time_column])
            if times.ndim == 1:
                return SplitConstraints(times=times)
    return SplitConstraints()


def _estimate_training_fraction(
    saved_model: SavedModel, features: Features, y_true: np.ndarray, file: str
) -> float:
    """Return 0 if nothing shows that the rows of `file` were training rows."""
    checksums = compute_row_checksums(features, saved_model.required_features, y_true)
    if saved_model.training_checksum == compute_table_checksum(checksums):
        return 1.0

    sketch = saved_model.training_rows or saved_model.training_counts
    if sketch and sketch.duplicate_fraction < 1:
        return sketch.estimate_overlap(checksums) or 0.0
    # Without a usable sketch, an older model file knows only the name and size of its table.
    if saved_model.training_checksum is None and os.path.isfile(file):
        return float(saved_model.training_files.get(Path(file).name) == os.path.getsize(file))
    return 0.0
