"""Rules that adjust a single member's output: probability calibration and threshold tuning."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
lazy from sklearn.isotonic import IsotonicRegression

from ensemblecli.data.dataset import Dataset
from ensemblecli.ensembles.default_meta import fit_log_probability_weights
from ensemblecli.ensembles.rule import Rule
from ensemblecli.fitted.calibration import IsotonicCalibrator, Threshold
from ensemblecli.fitted.combiner import Combiner, MemberPredictions
from ensemblecli.metrics import Predictions, count_positives_by_threshold

_MIN_CALIBRATION_ROWS = frozendict(temperature=30, sigmoid=30, isotonic=200)
_MIN_THRESHOLD_ROWS = 30
_MIN_SECOND_CLASS_ROWS = 5
_PROBABILITY_FLOOR = 1e-12
_THRESHOLD_GRID_SIZE = 400


@dataclass(frozen=True)
class CalibrationRule(Rule):
    """A rule that calibrates the probabilities of its only member."""

    method: str
    """`temperature`, `sigmoid` or `isotonic`."""

    @property
    def has_few_parameters(self) -> bool:
        return self.method != "isotonic"

    def learn(self, member_predictions: MemberPredictions, data: Dataset) -> Combiner:
        min_rows = _MIN_CALIBRATION_ROWS[self.method]
        if not _has_enough_rows(data, min_rows):
            _warn_skipped(f"{self.method} calibration", min_rows)
            return Threshold()  # Without a threshold, this combiner is the identity.

        if self.method == "isotonic":
            return _fit_isotonic_calibrator(member_predictions[0], data)
        return fit_log_probability_weights(
            member_predictions,
            data,
            probability_floor=_PROBABILITY_FLOOR,
            fit_offsets=self.method == "sigmoid",
        )


@dataclass(frozen=True)
class ThresholdRule(Rule):
    """A rule that finds the decision threshold of a binary classifier that optimizes `metric`."""

    metric: str

    def learn(self, member_predictions: MemberPredictions, data: Dataset) -> Threshold:
        if not _has_enough_rows(data, _MIN_THRESHOLD_ROWS):
            _warn_skipped("threshold tuning", _MIN_THRESHOLD_ROWS)
            return Threshold()

        predictions = data.build_predictions(member_predictions[0])
        is_positive = predictions.y_true == predictions.positive
        scores = predictions.values[:, predictions.positive]
        true_positives, false_positives, thresholds = count_positives_by_threshold(
            is_positive, scores, predictions.weight
        )
        metric = data.metrics[self.metric]

        def compute_loss(index: int) -> float:
            # A custom metric may not take weights, so it is evaluated on all the rows.
            if self.metric in data.metrics.custom_functions:
                labels = data.target.choose_classes(predictions.values, thresholds[index])
                return metric.compute_loss(replace(predictions, labels=labels))
            # At the last and lowest threshold, every row is predicted positive.
            confusion_rows = _build_confusion_rows(
                true_positives=true_positives[index],
                false_positives=false_positives[index],
                false_negatives=true_positives[-1] - true_positives[index],
                true_negatives=false_positives[-1] - false_positives[index],
            )
            return metric.compute_loss(confusion_rows)

        best_index = min(_select_candidate_indices(len(thresholds)), key=compute_loss)
        # The midpoint to the next lower score classifies these rows the same, with more margin.
        return Threshold(float(thresholds[best_index : best_index + 2].mean()))


def _has_enough_rows(data: Dataset, min_rows: int) -> bool:
    class_sizes = np.sort(np.bincount(data.y_true, minlength=2))
    return len(data) >= min_rows and bool(class_sizes[-2] >= _MIN_SECOND_CLASS_ROWS)


def _warn_skipped(step_name: str, min_rows: int) -> None:
    warnings.warn(
        f"{step_name} is skipped: it needs {min_rows} inner rows, and "
        f"{_MIN_SECOND_CLASS_ROWS} of a second class.",
        stacklevel=1,
    )


def _fit_isotonic_calibrator(probabilities: np.ndarray, data: Dataset) -> IsotonicCalibrator:
    """Fit a one-vs-rest curve to each column of `probabilities`."""
    margin = 0.5 / len(data)  # No finite sample proves a probability of 0 or 1.
    curves = []
    for class_index, class_probabilities in enumerate(probabilities.T):
        regression = IsotonicRegression(y_min=margin, y_max=1 - margin)
        regression.fit(class_probabilities, data.y_true == class_index, data.weight)
        curves.append(np.array([regression.X_thresholds_, regression.y_thresholds_]))
    return IsotonicCalibrator(tuple(curves))


def _build_confusion_rows(
    *, true_positives: float, false_positives: float, false_negatives: float, true_negatives: float
) -> Predictions:
    """Return a confusion matrix as four weighted rows, on which a label metric is cheap."""
    return Predictions(
        y_true=np.array([1, 0, 1, 0]),
        values=np.empty((4, 2)),  # A label metric reads only its shape.
        weight=np.array([true_positives, false_positives, false_negatives, true_negatives]),
        labels=np.array([1, 1, 0, 0]),
        positive=1,
    )


def _select_candidate_indices(threshold_count: int) -> np.ndarray:
    """Return indices on a linear grid, and on a geometric one that is dense at the top scores."""
    geometric_ranks = np.geomspace(1, threshold_count, _THRESHOLD_GRID_SIZE).astype(int)
    linear_ranks = np.linspace(1, threshold_count, _THRESHOLD_GRID_SIZE).astype(int)
    return np.union1d(geometric_ranks, linear_ranks) - 1
