"""Error analysis of one entry: its scores by segment, and the rows with the largest errors.

Both use the run's saved predictions from the first repeat, so nothing is trained.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ensemblecli.data.columns.inference_table import InferenceTable
from ensemblecli.data.load import read_training_table
from ensemblecli.data.segments import build_segmentations
from ensemblecli.errors import EnsError
from ensemblecli.evaluation.saved_run import Run
from ensemblecli.metrics import Predictions
from ensemblecli.results.estimates import Segment, score_segments
from ensemblecli.results.result import MetricInfo, Record
from ensemblecli.store.predictions import INTEGER_KEY_COLUMNS, read_key_columns
from ensemblecli.store.runs import PREDICTIONS_FILE


class MispredictedRow(Record):
    """One of the rows with the largest errors."""

    row: int
    """The value of the `row` column in predictions.csv."""
    id: str | None
    truth: str | float
    """The true class label or target value."""
    prediction: str | float | None
    """The predicted class label or value. None is an abstention."""
    error: float
    """`prediction - truth`, or for classification the probability of the incorrect classes."""


class ErrorAnalysis(Record):
    """The scores by segment and the largest errors of one entry."""

    failures_of: str | None = None
    """The name of the entry."""
    by: str | None = None
    """The first of the columns that define the segments. Each segment names its own."""
    segment_metrics: Sequence[MetricInfo] = ()
    segments: Sequence[Segment] = ()
    worst: Sequence[MispredictedRow] = ()
    """The rows with the largest absolute errors, in descending order."""


def analyze_errors(
    run: Run,
    entry_name: str,
    segment_columns: Sequence[str],
    worst_row_count: int,
    data: Any,
    trusted_names: Sequence[str],
    notify: Callable[[str], None],
) -> ErrorAnalysis:
    """List the entry's largest errors, and score it by each of `segment_columns`.

    Only the segments need the run's table. `data` supplies it if it has moved or was not a file.
    A custom metric whose function is not in `trusted_names` is skipped, with a notice.
    """
    if worst_row_count < 0:
        raise EnsError(f"`worst=` is {worst_row_count}, and must be a non-negative number of rows.")

    predictions, row_numbers, ids = _read_first_repeat(run, entry_name)
    classes = run.result.data.classes or []
    worst_rows = _find_worst_rows(predictions, worst_row_count, row_numbers, ids, classes)
    if not segment_columns:
        return ErrorAnalysis(failures_of=entry_name, worst=worst_rows)

    request = run.load_request(data)
    experiment = run.reopen_experiment(request)
    schema = experiment.loaded_data.build_schema(request.spec)
    table = InferenceTable(read_training_table(request), schema, request.spec.data)
    segmentations = build_segmentations(table, segment_columns)

    catalog = experiment.data.metrics
    metric_names = experiment.spec.metric_names
    for message in catalog.find_untrusted(metric_names, trusted_names).values():
        notify(message)
    metrics = catalog.select_trusted(metric_names, run.result.task, trusted_names)

    # `row_numbers` refer to the file, which also has the rows that the dataset excludes.
    row_indices = np.searchsorted(experiment.loaded_data.origin.rows, row_numbers)
    constraints = experiment.data.constraints
    segment_scores = []
    for segments in segmentations:
        segment_scores += score_segments(
            metrics, predictions, segments.take(row_numbers), constraints, row_indices
        )
    return ErrorAnalysis(
        failures_of=entry_name,
        by=segmentations[0].column_name,
        segment_metrics=[MetricInfo.from_metric(metric) for metric in metrics],
        segments=segment_scores,
        worst=worst_rows,
    )


def _read_first_repeat(
    run: Run, entry_name: str
) -> tuple[Predictions, np.ndarray, np.ndarray | None]:
    """Return the entry's predictions, their row numbers, and their ids if the run has any."""
    key_columns = read_key_columns(run.directory / PREDICTIONS_FILE)
    indices = np.flatnonzero(key_columns["repeat"] == 0)
    predictions = run.read_predictions()[entry_name].take(indices)

    id_names = [name for name in key_columns if name not in INTEGER_KEY_COLUMNS]
    ids = key_columns[id_names[0]][indices] if id_names else None
    return predictions, key_columns["row"][indices], ids


def _find_worst_rows(
    predictions: Predictions,
    row_count: int,
    row_numbers: np.ndarray,
    ids: np.ndarray | None,
    classes: Sequence[str],
) -> list[MispredictedRow]:
    """Return the `row_count` rows with the largest absolute errors, ignoring rows of weight 0."""
    if classes:
        errors = 1 - predictions.values[np.arange(len(row_numbers)), predictions.y_true]
        labels = np.array([*classes, None])  # The code -1 of an abstention selects None.
        y_true = labels[predictions.y_true]
        y_pred = labels[predictions.predicted_classes]
    else:
        y_true = predictions.y_true
        y_pred = predictions.values
        errors = y_pred - y_true

    order = np.argsort(-abs(errors), kind="stable")
    order = order[predictions.weight[order] > 0]
    return [
        MispredictedRow(
            row=row_numbers[index],
            id=None if ids is None else ids[index],
            truth=y_true[index],
            prediction=y_pred[index],
            error=errors[index],
        )
        for index in order[:row_count]
    ]
