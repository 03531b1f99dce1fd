"""The input of every metric: targets, predictions and weights for a set of rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ensemblecli.operators.arrays import Array, get_namespace

ABSTENTION = -1
"""The class code of a row for which an entry predicts no class."""
_MAJORITY_THRESHOLD = 0.5 + 1e-12
"""One half, plus a tolerance so that rounding error cannot turn a tie into a majority."""


def resolve_weights(weight: np.ndarray | None, row_count: int) -> np.ndarray:
    """Return `weight`, or a weight of 1 for every row if it is None."""
    return np.ones(row_count) if weight is None else weight


def has_majority(probabilities: Array, class_codes: Array) -> Array:
    """Return whether each row's class in `class_codes` has a probability above one half."""
    xp = get_namespace(probabilities)
    class_probabilities = xp.take_along_axis(probabilities, class_codes[:, None], axis=1)[:, 0]
    return class_probabilities > _MAJORITY_THRESHOLD


class ClassCounts(NamedTuple):
    """Weighted row counts, each of shape `(class_count,)`."""

    correct: np.ndarray
    """The rows of each class that were predicted correctly: its true positives."""
    actual: np.ndarray
    predicted: np.ndarray
    """The rows predicted as each class. Abstentions are not counted."""

    @property
    def is_present(self) -> np.ndarray:
        """Whether each class occurs in the targets or in the predictions."""
        return self.actual + self.predicted > 0


@dataclass(frozen=True)
class Predictions:
    """One entry's predictions for a set of rows, with the rows' targets and weights."""

    y_true: np.ndarray
    """Class codes or regression targets, of shape `(row_count,)`."""
    values: np.ndarray
    """Probabilities of shape `(row_count, class_count)`, or for regression `(row_count,)`."""
    weight: np.ndarray
    labels: np.ndarray | None = None
    """The predicted class codes, or `ABSTENTION`. None means the most probable class."""
    positive: int | None = None
    """The code of the positive class. None unless the task is binary."""
    bounds: np.ndarray | None = None
    """The lower and upper bounds of the prediction intervals, of shape `(row_count, 2)`."""

    @property
    def is_regression(self) -> bool:
        return self.values.ndim == 1

    @property
    def predicted_classes(self) -> np.ndarray:
        """The predicted class code of each row."""
        return self.values.argmax(axis=1) if self.labels is None else self.labels

    @property
    def outputs(self) -> np.ndarray:
        """`values`, followed by the two columns of `bounds` if there are any."""
        return self.values if self.bounds is None else np.column_stack([self.values, self.bounds])

    @property
    def _array_fields(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def average(self, row_values: np.ndarray) -> float:
        """Return the weighted mean of `row_values`, which has one value per row."""
        return float((row_values * self.weight).sum() / self.weight.sum())

    def take(self, rows: np.ndarray) -> Predictions:
        """Return the subset selected by `rows`, an index array or a boolean mask."""
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)  # `take` is several times faster than boolean indexing.
        arrays: dict[str, Any] = {
            name: array.take(rows, axis=0) for name, array in self._array_fields.items()
        }
        return replace(self, **arrays)

    @staticmethod
    def concatenate(batches: list[Predictions]) -> Predictions:
        """Return the rows of all `batches`, in order."""
        first_batch = batches[0]
        arrays: dict[str, Any] = {}
        for name in first_batch._array_fields:
            arrays[name] = np.concatenate([getattr(batch, name) for batch in batches])
        return replace(first_batch, **arrays)

    def abstain_without_majority(self) -> Predictions:
        """Return a copy that abstains where the predicted class has no majority."""
        is_majority = has_majority(self.values, self.predicted_classes)
        return replace(self, labels=np.where(is_majority, self.predicted_classes, ABSTENTION))

    def count_by_class(self) -> ClassCounts:
        """Return the weighted counts of correct, actual and predicted rows of each class."""
        class_count = self.values.shape[1]
        y_pred = self.predicted_classes
        correct = np.bincount(self.y_true, self.weight * (y_pred == self.y_true), class_count)
        actual = np.bincount(self.y_true, self.weight, class_count)
        # `bincount` rejects negative codes, so abstentions are shifted to bin 0 and dropped.
        predicted = np.bincount(y_pred + 1, self.weight, class_count + 1)[1:]
        return ClassCounts(correct, actual, predicted)
