"""The data for a report's plots, reduced to a size that is independent of the row count."""

from dataclasses import dataclass

import numpy as np

from ensemblecli.metrics import Predictions, count_positives_by_threshold

_MAX_PROBABILITY_COUNT = 2_000_000
"""The number of predicted probabilities above which the rows are subsampled for the curves."""
_MAX_CURVE_POINTS = 150
_CALIBRATION_BIN_COUNT = 10
_MIN_ROWS_PER_BIN = 10
_MAX_CONFUSION_CLASSES = 40
_MAX_RESIDUAL_POINTS = 1500

Line = tuple[np.ndarray, np.ndarray]
"""The x and y coordinates of a series of points."""


@dataclass(frozen=True)
class Curves:
    """The diagnostic curves of one classifier."""

    roc: Line
    """The false positive rate and the true positive rate."""
    precision_recall: Line
    """The recall and the precision."""
    calibration: Line
    """The mean predicted probability and the observed frequency of each bin."""


def compute_curves(predictions: Predictions) -> Curves:
    """Return the curves of the positive class, or for multiclass the one-vs-rest micro average."""
    stride = predictions.values.size // _MAX_PROBABILITY_COUNT + 1
    predictions = predictions.take(np.arange(0, len(predictions.y_true), stride))

    if predictions.positive is None:
        class_codes = list(range(predictions.values.shape[1]))
    else:
        class_codes = [predictions.positive]
    is_positive = np.concatenate([predictions.y_true == code for code in class_codes])
    probabilities = np.concatenate([predictions.values[:, code] for code in class_codes])
    weight = np.tile(predictions.weight, len(class_codes))

    roc, precision_recall = _compute_threshold_curves(is_positive, probabilities, weight)
    calibration = _compute_calibration_curve(is_positive, probabilities, weight)
    return Curves(roc, precision_recall, calibration)


def _compute_threshold_curves(
    is_positive: np.ndarray, probabilities: np.ndarray, weight: np.ndarray
) -> tuple[Line, Line]:
    """Return the ROC curve and the precision-recall curve."""
    true_positives, false_positives, _ = count_positives_by_threshold(
        is_positive, probabilities, weight
    )
    recall = true_positives / (true_positives[-1] or 1)
    false_positive_rate = false_positives / (false_positives[-1] or 1)
    precision = true_positives / np.maximum(true_positives + false_positives, 1e-300)

    # The sum of both rates rises from 0 to 2 along the ROC curve, so it spaces the points evenly.
    positions = np.linspace(0, 1.999999, _MAX_CURVE_POINTS)
    indices = np.unique(np.searchsorted(recall + false_positive_rate, positions))
    indices = indices.clip(max=len(recall) - 1)

    roc = (np.append(0, false_positive_rate[indices]), np.append(0, recall[indices]))
    precision_recall = (recall[indices], precision[indices])
    return roc, precision_recall


def _compute_calibration_curve(
    is_positive: np.ndarray, probabilities: np.ndarray, weight: np.ndarray
) -> Line:
    bins = (probabilities * _CALIBRATION_BIN_COUNT).astype(int).clip(0, _CALIBRATION_BIN_COUNT - 1)
    bin_weights = np.bincount(bins, weight)
    has_enough_rows = (np.bincount(bins) >= _MIN_ROWS_PER_BIN) & (bin_weights > 0)

    def average_by_bin(values: np.ndarray) -> np.ndarray:
        return np.bincount(bins, weight * values)[has_enough_rows] / bin_weights[has_enough_rows]

    return average_by_bin(probabilities), average_by_bin(is_positive)


def compute_confusion_matrix(predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """Return the confusion matrix of the most frequent classes, and the codes of those classes.

    Rows are true classes and columns are predicted classes. The counts are unweighted, and
    exclude abstentions.
    """
    class_count = predictions.values.shape[1]
    y_pred = predictions.predicted_classes
    flat_indices = (predictions.y_true * class_count + y_pred)[y_pred >= 0]
    counts = np.bincount(flat_indices, minlength=class_count**2).reshape(class_count, class_count)

    codes_by_frequency = np.argsort(-counts.sum(axis=1), kind="stable")
    class_codes = np.sort(codes_by_frequency[:_MAX_CONFUSION_CLASSES])
    return counts[np.ix_(class_codes, class_codes)], class_codes


def compute_residuals(predictions: Predictions) -> Line:
    """Return the predicted values and the residuals of a random sample of the rows."""
    rows = np.random.default_rng(0).permutation(len(predictions.y_true))[:_MAX_RESIDUAL_POINTS]
    y_pred = predictions.values[rows]
    return y_pred, predictions.y_true[rows] - y_pred
