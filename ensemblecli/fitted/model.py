"""A single fitted model: its preprocessor, its estimator and the encoding of its target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.fitted.outputs import normalize_output
from ensemblecli.operators.arrays import Array, clip_values, get_namespace, make_zeros, take_columns
from ensemblecli.preprocessing.transformers import Preprocessor

_MAX_BATCH_CELLS = 4_000_000
_MIN_BATCH_SIZE = 1000


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A fitted model, which predicts in the same way whichever library trained it."""

    preprocessor: Preprocessor
    estimator: Any
    """An `Operator`, or a library's estimator in a `LibraryModel`. None if the target was constant
    in the training rows."""
    training_classes: np.ndarray
    """The classes in the training rows, in the estimator's order. Empty for regression."""
    class_count: int = 0
    """The number of classes in the whole dataset, or 0 for regression."""
    rounds: int | None = None
    """The number of boosting rounds that a library's estimator predicts with, or None for all."""
    target_offset: float = 0.0
    """The offset in `(y - target_offset) / target_scale`, which a regressor is trained on."""
    target_scale: float = 1.0
    min_prediction: float | None = None
    """The lower limit of a regression prediction on the training scale, or None for no limit."""
    max_prediction: float | None = None

    def predict(
        self, features: Features, rows: np.ndarray | None = None, threads: int = 1
    ) -> Array:
        """Predict `rows` of `features` in batches, or all rows at once if `rows` is None.

        Returns values of shape `(row_count,)` for regression, and otherwise float64 probabilities
        of shape `(row_count, class_count)`.
        """
        if rows is None:
            return self.predict_from_inputs(self.preprocessor.transform(features), threads)
        if not len(rows):
            return np.empty((0, self.class_count) if self.class_count else 0)

        batch_size = max(_MIN_BATCH_SIZE, _MAX_BATCH_CELLS // max(1, self.preprocessor.width))
        predictions = []
        for start in range(0, len(rows), batch_size):
            inputs = self.preprocessor.transform(features, rows[start : start + batch_size])
            predictions.append(self.predict_from_inputs(inputs, threads))
        return np.concatenate(predictions)

    def predict_from_inputs(self, inputs: Array, threads: int = 1) -> Array:
        """Predict from preprocessed `inputs`. The result has the same shape as in `predict`."""
        if self.estimator is not None:
            return self.postprocess_output(self._run_estimator(inputs, threads))

        # A constant target is a probability of 1 for its class, or 0 on the estimator's scale.
        zeros = make_zeros(inputs)
        return self.decode_output(zeros + 1 if self.class_count else zeros[:, 0])

    def _run_estimator(self, inputs: Array, threads: int) -> Array:
        return self.estimator(inputs)

    def postprocess_output(self, raw_output: Array) -> Array:
        """Convert the estimator's raw output to predictions."""
        return self.decode_output(normalize_output(raw_output, len(self.training_classes)))

    def encode_target(self, y: np.ndarray) -> np.ndarray:
        """Convert `y` to the estimator's class codes, or to its scale for regression."""
        if self.class_count:
            return self._class_codes[y]
        return (y - self.target_offset) / self.target_scale

    def decode_output(self, output: Array) -> Array:
        """Invert `encode_target` on the estimator's normalized output.

        A class that was not in the training rows gets a probability of 0.
        """
        if not self.class_count:
            values = output * self.target_scale + self.target_offset
            return clip_values(values, self.min_prediction, self.max_prediction)
        if self._has_identity_codes:
            return output

        padded_output = get_namespace(output).concat([output, make_zeros(output)], axis=1)
        return take_columns(padded_output, self._class_codes)

    @cached_property
    def _class_codes(self) -> np.ndarray:
        """The estimator's code for each class, or `len(training_classes)` for an unseen class."""
        codes = np.full(self.class_count, len(self.training_classes))
        codes[self.training_classes] = np.arange(len(self.training_classes))
        return codes

    @cached_property
    def _has_identity_codes(self) -> bool:
        return self.training_classes.tolist() == list(range(self.class_count))
