"""The correlation between the models' errors, from their out-of-fold predictions."""

import itertools

import numpy as np

from ensemblecli.metrics import Predictions
from ensemblecli.results.result import Record


class ModelPair(Record):
    """The similarity of two models' predictions."""

    first: str
    second: str
    correlation: float | None
    """The correlation of their residuals, or None if it is undefined."""
    disagreement: float
    """The fraction of rows with different classes, or for regression the mean absolute distance."""


class AveragingPotential(Record):
    """The terms of ρσ² + (1 − ρ)σ²/M, the squared error of the unweighted mean of M models."""

    models: int
    """M: the number of models."""
    rho: float
    """ρ: the uncentered correlation between the models' errors."""
    single: float
    """σ²: the mean squared error of a single model."""
    averaged: float
    """The mean squared error of the mean of all M models."""
    floor: float
    """ρσ²: the limit of `averaged` as more models like these are added."""


def compute_diversity(
    predictions_by_model: dict[str, Predictions],
) -> tuple[list[ModelPair], AveragingPotential | None]:
    """Return all pairs of models by descending correlation, and the effect of averaging them.

    With fewer than two models, return an empty list and None.
    """
    if len(predictions_by_model) < 2:
        return [], None
    names = list(predictions_by_model)
    predictions = list(predictions_by_model.values())
    residuals = np.array([_compute_scaled_residuals(model) for model in predictions])
    with np.errstate(all="ignore"):
        correlations = np.corrcoef(residuals)

    pairs = []
    for first, second in itertools.combinations(range(len(names)), 2):
        correlation = float(correlations[first, second])
        pairs.append(
            ModelPair(
                first=names[first],
                second=names[second],
                correlation=correlation if np.isfinite(correlation) else None,
                disagreement=_compute_disagreement(predictions[first], predictions[second]),
            )
        )
    pairs.sort(key=lambda pair: -(pair.correlation or 0))
    return pairs, _compute_averaging_potential(residuals)


def _compute_scaled_residuals(predictions: Predictions) -> np.ndarray:
    """Return flattened residuals, scaled so that a dot product is a weighted mean over the rows."""
    y_true = predictions.y_true[:, None]
    values = predictions.values.reshape(len(y_true), -1)
    output_count = values.shape[1]
    if output_count > 1:
        y_true = y_true == np.arange(output_count)

    residuals = values - y_true
    if output_count == 2:  # The residuals of two classes differ only in sign.
        residuals = residuals[:, -1:]
    row_scales = np.sqrt(predictions.weight / predictions.weight.sum())
    return (residuals * row_scales[:, None]).ravel()


def _compute_disagreement(first: Predictions, second: Predictions) -> float:
    if first.is_regression:
        return first.average(abs(first.values - second.values))
    return first.average(first.predicted_classes != second.predicted_classes)


def _compute_averaging_potential(residuals: np.ndarray) -> AveragingPotential:
    """Estimate the terms from `residuals`, which has one row of scaled residuals per model."""
    model_count = len(residuals)
    gram_matrix = residuals @ residuals.T
    diagonal_sum = np.trace(gram_matrix)
    single_error = float(diagonal_sum / model_count)
    error_floor = float((gram_matrix.sum() - diagonal_sum) / (model_count * (model_count - 1)))
    return AveragingPotential(
        models=model_count,
        rho=error_floor / single_error if single_error else 1.0,
        single=single_error,
        averaged=error_floor + (single_error - error_floor) / model_count,
        floor=error_floor,
    )
