"""User-defined metrics: functions with the signature of those in `sklearn.metrics`."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblecli.errors import EnsError, get_first_line
from ensemblecli.metrics.predictions import Predictions
from ensemblecli.process import ignore_warnings_if_dedicated


@dataclass(frozen=True)
class CustomFunction:
    """An adapter from `Predictions` to a user's metric function, which is imported on first use."""

    path: str
    """The dotted import path of the function."""
    prediction_kind: str
    """The content of `y_pred`: `labels`, `probabilities` or `numbers`."""
    labels: tuple[Any, ...] = ()
    """The class labels as they appear in the table, indexed by class code."""

    def import_function(self) -> Callable[..., Any]:
        """Import and return the function at `path`."""
        try:
            return pkgutil.resolve_name(self.path)
        except Exception as error:  # Importing runs the user's code, which may raise anything.
            raise EnsError(
                f"cannot import {self.path}: {get_first_line(error)}. "
                "Its module must be installed, or in a directory on PYTHONPATH."
            ) from error

    def supports_weights(self) -> bool:
        """Return whether the function accepts a `sample_weight` keyword argument."""
        parameters = inspect.signature(self.import_function()).parameters
        kinds = {parameter.kind for parameter in parameters.values()}
        return "sample_weight" in parameters or inspect.Parameter.VAR_KEYWORD in kinds

    def __call__(self, predictions: Predictions) -> float:
        """Return the function's score, or NaN if it fails because a class is absent."""
        function = self.import_function()
        keyword_arguments = {}
        if (predictions.weight != 1).any():
            keyword_arguments["sample_weight"] = predictions.weight.copy()

        try:
            with ignore_warnings_if_dedicated():
                y_true, y_pred = self._build_arguments(predictions)
                return float(function(y_true, y_pred, **keyword_arguments))
        except Exception as error:
            if isinstance(error, ValueError | ZeroDivisionError) and _has_empty_class(predictions):
                return np.nan
            cause = f"{type(error).__name__}: {get_first_line(error)}"
            raise EnsError(f"the metric {self.path} failed with {cause}") from error

    def _build_arguments(self, predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
        """Return copies of `y_true` and `y_pred`. In a binary task, the positive class is 1."""
        if predictions.is_regression:
            return predictions.y_true.copy(), predictions.values.copy()

        if predictions.positive is None:
            labels = np.array(self.labels)
            probabilities = predictions.values
        else:
            labels = (np.arange(2) == predictions.positive).astype(int)
            probabilities = predictions.values[:, predictions.positive]
        y_true = labels[predictions.y_true]
        if self.prediction_kind == "probabilities":
            return y_true, probabilities.copy()

        # An abstention counts as an error, so it is replaced by a class other than the true one.
        incorrect_codes = (predictions.y_true + 1) % len(labels)
        predicted_codes = predictions.predicted_classes
        predicted_codes = np.where(predicted_codes < 0, incorrect_codes, predicted_codes)
        return y_true, labels[predicted_codes]


def _has_empty_class(predictions: Predictions) -> bool:
    return not predictions.is_regression and not predictions.count_by_class().actual.all()
