"""Early stopping with several independent validation sets in one training run.

A validation set fixes its best round once its `patience` is exhausted, even if training continues
for another set. Two outer folds can therefore share one fit without leakage.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblecli.fitted.outputs import normalize_output
from ensemblecli.metrics import METRICS, Predictions, resolve_weights


@dataclass(frozen=True)
class Batch:
    """Preprocessed inputs with their encoded targets and optional row weights."""

    inputs: Any
    """An array of shape `(row_count, input_count)`, or a sparse matrix if the backend allows."""
    y: np.ndarray
    weight: np.ndarray | None

    @property
    def weight_arguments(self) -> dict[str, Any]:
        """The keyword arguments that pass the weights to an estimator's `fit`."""
        return {} if self.weight is None else {"sample_weight": self.weight}


@dataclass
class ValidationSet:
    """Validation rows and their early stopping state."""

    batch: Batch
    patience: int
    """The number of rounds without improvement after which this set stops."""
    class_count: int
    """The number of classes in the training rows, or 0 for regression."""
    loss_function: Callable[[np.ndarray], float] | None
    """The loss for `early_stopping.metric`, or None to use the default loss."""
    best_loss: float = np.inf
    best_round: int = 1
    is_stopped: bool = False
    snapshot: Any = None
    """A copy of the estimator at `best_round`, if the estimator cannot be truncated."""

    def compute_loss(self, raw_output: np.ndarray) -> float:
        """Return the loss of the estimator's output for `batch`, by default log loss or RMSE."""
        output = normalize_output(raw_output, self.class_count)
        if self.loss_function:
            return self.loss_function(output)
        weight = resolve_weights(self.batch.weight, len(output))
        default_metric = METRICS["log_loss" if self.class_count else "rmse"]
        return default_metric.compute_loss(Predictions(self.batch.y, output, weight))

    def record_loss(self, round_number: int, loss: float) -> bool:
        """Record the loss of a round, numbered from 1, and return whether it is the new best."""
        if self.is_stopped:
            return False
        is_improvement = loss < self.best_loss
        if is_improvement:
            self.best_loss = loss
            self.best_round = round_number
        self.is_stopped = round_number - self.best_round >= self.patience
        return is_improvement


class EarlyStoppingMonitor:
    """Callback state for a booster that evaluates the validation sets in order in each round."""

    def __init__(self, validation_sets: list[ValidationSet]) -> None:
        self._validation_sets = validation_sets
        self._metric_losses: list[float] = []

    @property
    def has_metric(self) -> bool:
        """Whether the spec sets `early_stopping.metric`. If not, the library computes the loss."""
        return self._validation_sets[0].loss_function is not None

    def score_next_set(self, output: np.ndarray) -> float:
        """Record and return the loss of the next validation set in this round.

        The libraries do not say which set `output` belongs to, so the call order identifies it.
        """
        validation = self._validation_sets[len(self._metric_losses)]
        loss = validation.compute_loss(output)
        self._metric_losses.append(loss)
        return loss

    def finish_round(self, round_number: int, library_losses: list[float]) -> bool:
        """Record the round's losses, and return whether every validation set has stopped.

        Losses from `score_next_set` take precedence over `library_losses`.
        """
        losses = self._metric_losses or library_losses
        self._metric_losses = []
        for validation, loss in zip(self._validation_sets, losses, strict=True):
            validation.record_loss(round_number, loss)
        return all(validation.is_stopped for validation in self._validation_sets)
