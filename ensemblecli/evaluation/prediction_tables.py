"""Assembling the entries' predictions into the tables that a run saves as CSV."""

from typing import Any

import numpy as np

from ensemblecli.data.load import RowOrigin
from ensemblecli.metrics import Predictions
from ensemblecli.planning.experiment import Experiment
from ensemblecli.results.prediction_table import PredictionTable


def build_out_of_fold_table(
    experiment: Experiment, fold_predictions: dict[str, list[Predictions]]
) -> PredictionTable:
    """Concatenate each entry's folds, and sort the rows by repeat and then by position.

    This empties `fold_predictions`, so that only one entry at a time is in memory twice.
    """
    splits = experiment.folds.splits
    row_indices = np.concatenate([split.test.index for split in splits])
    split_indices = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    repeat_indices, fold_indices = np.divmod(split_indices, experiment.folds.fold_count)
    order = np.lexsort((row_indices, repeat_indices))

    predictions = {}
    for name in list(fold_predictions):
        predictions[name] = Predictions.concatenate(fold_predictions.pop(name)).take(order)

    key_columns = _build_row_keys(experiment.loaded_data.origin, row_indices[order])
    key_columns["repeat"] = repeat_indices[order]
    key_columns["fold"] = fold_indices[order]
    return _build_table(experiment, key_columns, predictions)


def build_test_table(
    experiment: Experiment, predictions: dict[str, Predictions]
) -> PredictionTable | None:
    """Return the table of `predictions` for `data.test`, or None if the spec has no such table."""
    if experiment.test_table is None:
        return None
    origin = experiment.test_table.origin
    key_columns = _build_row_keys(origin, np.arange(len(origin.rows)))
    return _build_table(experiment, key_columns, predictions)


def _build_row_keys(origin: RowOrigin, row_indices: np.ndarray) -> dict[str, Any]:
    """Return the `row` column and, if the table has one, the id column."""
    key_columns = {"row": origin.rows[row_indices]}
    if origin.ids is not None:
        key_columns[str(origin.id_name)] = origin.ids.take(row_indices)
    return key_columns


def _build_table(
    experiment: Experiment, key_columns: dict[str, Any], predictions: dict[str, Predictions]
) -> PredictionTable:
    data = experiment.data
    return PredictionTable(
        key_columns=key_columns,
        entries=predictions,
        classes=data.target.classes,
        has_weights=data.weight is not None,
    )
