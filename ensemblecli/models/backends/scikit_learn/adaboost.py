"""Recomputation of AdaBoost's row weights in each round, which scikit-learn does not store."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


class BoostingRound(NamedTuple):
    """The state of AdaBoost after one round."""

    error: float
    """The weighted training error of this round's base estimator."""
    alpha: float
    """The weight of this round's base estimator."""
    predictions: np.ndarray
    """The ensemble's predictions from all rounds up to this one."""
    row_weights: np.ndarray
    """The row weights for the next round, which sum to 1."""


def replay_rounds(
    estimator: Any, inputs: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> Iterator[BoostingRound]:
    """Yield each round of a trained AdaBoost, given its training rows and their initial weights."""
    is_classifier = hasattr(estimator, "classes_")
    stages = zip(estimator.estimators_, estimator.staged_predict(inputs), strict=True)
    for index, (base_estimator, staged_predictions) in enumerate(stages):
        y_pred = base_estimator.predict(inputs)
        losses = y_pred != y if is_classifier else _compute_row_losses(y, y_pred, estimator.loss)

        estimator_weight = float(estimator.estimator_weights_[index])
        weights = weights * np.exp(estimator_weight * losses)
        weights /= weights.sum()
        yield BoostingRound(
            error=float(estimator.estimator_errors_[index]),
            # scikit-learn stores twice the textbook weight, ln((1 - error) / error) / 2.
            alpha=estimator_weight / 2,
            predictions=staged_predictions,
            row_weights=weights,
        )


def _compute_row_losses(y_true: np.ndarray, y_pred: np.ndarray, loss_name: str) -> np.ndarray:
    """Return the AdaBoost.R2 loss of each row, between 0 and 1."""
    errors = abs(y_pred - y_true)
    relative_errors = errors / (errors.max() or 1)
    losses_by_name = {
        "linear": relative_errors,
        "square": relative_errors**2,
        "exponential": 1 - np.exp(-relative_errors),
    }
    return losses_by_name[loss_name]
