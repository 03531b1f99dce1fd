"""The formulas of the built-in metrics. An undefined score is NaN.

The results equal scikit-learn's. They are reimplemented in NumPy because the weight search calls
them thousands of times, and because they must handle abstentions and absent classes.
`Metric.__call__` suppresses the warnings from division by zero.
"""

from collections.abc import Callable, Mapping

import numpy as np

from ensemblecli.metrics.predictions import ClassCounts, Predictions

EPSILON = float(np.finfo(np.float64).eps)


# Metrics of predicted classes


def compute_accuracy(predictions: Predictions) -> float:
    """Return the weighted fraction of rows whose class is predicted correctly."""
    return predictions.average(predictions.predicted_classes == predictions.y_true)


def compute_balanced_accuracy(predictions: Predictions) -> float:
    """Return the mean recall of the classes that occur in the targets."""
    counts = predictions.count_by_class()
    recalls = counts.correct / counts.actual
    return recalls[counts.actual > 0].mean()


def compute_f1(predictions: Predictions) -> float:
    """Return the F1 score of the positive class, or its macro average."""
    counts = predictions.count_by_class()
    class_scores = 2 * counts.correct / (counts.actual + counts.predicted)
    return _aggregate_class_scores(class_scores, counts, predictions.positive)


def compute_precision(predictions: Predictions) -> float:
    """Return the precision of the positive class, or its macro average."""
    counts = predictions.count_by_class()
    return _aggregate_class_scores(counts.correct / counts.predicted, counts, predictions.positive)


def compute_recall(predictions: Predictions) -> float:
    """Return the recall of the positive class, or its macro average."""
    counts = predictions.count_by_class()
    return _aggregate_class_scores(counts.correct / counts.actual, counts, predictions.positive)


def _aggregate_class_scores(
    class_scores: np.ndarray, counts: ClassCounts, positive_class: int | None
) -> float:
    """Return the score of `positive_class`, or if it is None the mean over the present classes."""
    class_scores = np.nan_to_num(class_scores)
    if positive_class is None:
        return class_scores[counts.is_present].mean()
    if not counts.actual[positive_class]:
        return np.nan
    return class_scores[positive_class]


def compute_specificity(predictions: Predictions) -> float:
    """Return the recall of the negative class, or the one-vs-rest macro average."""
    counts = predictions.count_by_class()
    if predictions.positive is not None:
        negative_class = 1 - predictions.positive
        return counts.correct[negative_class] / counts.actual[negative_class]

    false_positives = counts.predicted - counts.correct
    negatives = counts.actual.sum() - counts.actual
    specificities = 1 - false_positives / negatives
    return specificities[counts.is_present].mean()


def compute_mcc(predictions: Predictions) -> float:
    """Return the Matthews correlation coefficient, with abstention as an extra predicted class."""
    correct, actual, predicted = predictions.count_by_class()
    if np.count_nonzero(actual) < 2:
        return np.nan

    total = actual.sum()
    abstentions = total - predicted.sum()
    covariance = correct.sum() * total - actual @ predicted
    predicted_variance = total**2 - predicted @ predicted - abstentions**2
    actual_variance = total**2 - actual @ actual
    variance_product = predicted_variance * actual_variance
    return covariance / np.sqrt(variance_product) if variance_product > 0 else 0.0


def compute_kappa(predictions: Predictions) -> float:
    """Return Cohen's kappa."""
    correct, actual, predicted = predictions.count_by_class()
    expected_correct = actual @ predicted / actual.sum()
    return (correct.sum() - expected_correct) / (actual.sum() - expected_correct)


def compute_quadratic_kappa(predictions: Predictions) -> float:
    """Return Cohen's kappa with quadratic weights. An abstention has the maximum cost."""
    _, actual, predicted = predictions.count_by_class()
    class_codes = np.arange(len(actual))
    squared_distances = (class_codes[:, None] - class_codes) ** 2
    # Abstentions go in the last column, which their class code of -1 indexes.
    abstention_costs = np.full(len(actual), class_codes[-1] ** 2)
    costs = np.column_stack([squared_distances, abstention_costs])
    predicted_with_abstentions = np.append(predicted, actual.sum() - predicted.sum())

    expected_cost = actual @ costs @ predicted_with_abstentions / actual.sum() ** 2
    observed_cost = predictions.average(costs[predictions.y_true, predictions.predicted_classes])
    return 1 - observed_cost / expected_cost


def compute_profit(payoff: Mapping[str, float], predictions: Predictions) -> float:
    """Return the mean payoff per row of a binary task. An abstention has a payoff of 0."""
    assert predictions.positive is not None
    counts = predictions.count_by_class()
    class_order = [predictions.positive, 1 - predictions.positive]
    correct = counts.correct[class_order]
    incorrect = (counts.predicted - counts.correct)[class_order]
    total_payoff = correct @ [payoff["tp"], payoff["tn"]] + incorrect @ [payoff["fp"], payoff["fn"]]
    return total_payoff / counts.actual.sum()


# Metrics of predicted probabilities


def count_positives_by_threshold(
    is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the weighted true positives, the weighted false positives and the thresholds.

    The thresholds are the distinct `scores` in descending order. A row is predicted positive
    if its score is at least the threshold.
    """
    order = np.argsort(-scores)
    scores = scores[order]
    weight = weight[order]
    is_positive = is_positive[order]

    threshold_indices = np.append(np.flatnonzero(np.diff(scores)), len(scores) - 1)
    true_positives = np.cumsum(weight * is_positive)[threshold_indices]
    false_positives = np.cumsum(weight * ~is_positive)[threshold_indices]
    return true_positives, false_positives, scores[threshold_indices]


def compute_roc_auc(predictions: Predictions) -> float:
    """Return the ROC AUC of the positive class, or the one-vs-rest macro average."""
    return _average_curve_areas(predictions, _compute_roc_area)


def compute_average_precision(predictions: Predictions) -> float:
    """Return the average precision of the positive class, or the one-vs-rest macro average."""
    return _average_curve_areas(predictions, _compute_precision_recall_area)


def _average_curve_areas(
    predictions: Predictions, compute_area: Callable[[np.ndarray, np.ndarray], float]
) -> float:
    present_classes = np.flatnonzero(np.bincount(predictions.y_true, predictions.weight))
    if len(present_classes) < 2:
        return np.nan

    class_codes = (
        present_classes.tolist() if predictions.positive is None else [predictions.positive]
    )
    areas = []
    for class_code in class_codes:
        true_positives, false_positives, _ = count_positives_by_threshold(
            predictions.y_true == class_code, predictions.values[:, class_code], predictions.weight
        )
        areas.append(compute_area(true_positives, false_positives))
    return float(np.mean(areas))


def _compute_roc_area(true_positives: np.ndarray, false_positives: np.ndarray) -> float:
    area = np.trapezoid(np.append(0, true_positives), np.append(0, false_positives))
    return area / (true_positives[-1] * false_positives[-1])


def _compute_precision_recall_area(
    true_positives: np.ndarray, false_positives: np.ndarray
) -> float:
    precision = np.nan_to_num(true_positives / (true_positives + false_positives))
    return (np.diff(true_positives, prepend=0) * precision).sum() / true_positives[-1]


def compute_top_fraction_metric(kind: str, fraction: float, predictions: Predictions) -> float:
    """Return the `recall`, `precision` or `lift` in the highest-scoring `fraction` of the rows.

    Rows that tie at the cutoff count fractionally, so the result does not depend on row order.
    """
    is_positive = predictions.y_true == predictions.positive
    scores = predictions.values[:, predictions.positive]
    true_positives, false_positives, _ = count_positives_by_threshold(
        is_positive, scores, predictions.weight
    )
    total_positives = true_positives[-1]
    selected_weight = fraction * (total_positives + false_positives[-1])
    selected_positives = np.interp(
        selected_weight,
        np.append(0, true_positives + false_positives),
        np.append(0, true_positives),
    )
    denominators = {
        "recall": total_positives,
        "precision": selected_weight,
        "lift": total_positives * fraction,
    }
    return selected_positives / denominators[kind]


def compute_log_loss(predictions: Predictions) -> float:
    """Return the mean negative log-probability of the true class."""
    rows = np.arange(len(predictions.y_true))
    true_class_probabilities = predictions.values[rows, predictions.y_true]
    return predictions.average(-np.log(true_class_probabilities.clip(EPSILON, 1 - EPSILON)))


def compute_brier_score(predictions: Predictions) -> float:
    """Return the mean squared error of the probabilities, summed over the classes."""
    class_count = predictions.values.shape[1]
    residuals = predictions.values - (predictions.y_true[:, None] == np.arange(class_count))
    score = predictions.average((residuals**2).sum(axis=1))
    # The binary Brier score counts only one of the two columns, whose squared errors are equal.
    return score / 2 if class_count == 2 else score


# Regression metrics


def _compute_mse(predictions: Predictions) -> float:
    return predictions.average((predictions.y_true - predictions.values) ** 2)


def compute_rmse(predictions: Predictions) -> float:
    """Return the root mean squared error."""
    return _compute_mse(predictions) ** 0.5


def compute_mae(predictions: Predictions) -> float:
    """Return the mean absolute error."""
    return predictions.average(abs(predictions.y_true - predictions.values))


def compute_mape(predictions: Predictions) -> float:
    """Return the mean absolute percentage error, as a fraction."""
    y_true = predictions.y_true
    return predictions.average(abs((y_true - predictions.values) / y_true))


def compute_r2(predictions: Predictions) -> float:
    """Return the coefficient of determination, which is undefined for a constant target."""
    y_true = predictions.y_true
    if np.ptp(y_true) == 0:
        return np.nan
    target_variance = predictions.average((y_true - predictions.average(y_true)) ** 2)
    # Weights of 0 can still make the variance 0, where `/` would raise ZeroDivisionError.
    return 1 - np.divide(_compute_mse(predictions), target_variance)


def compute_rmsle(predictions: Predictions) -> float:
    """Return the root mean squared logarithmic error. Negative predictions are clipped to 0."""
    log_errors = np.log1p(predictions.y_true) - np.log1p(predictions.values.clip(0))
    return predictions.average(log_errors**2) ** 0.5


def compute_poisson_deviance(predictions: Predictions) -> float:
    """Return the mean Poisson deviance. Predictions are clipped to at least `EPSILON`."""
    y_true = predictions.y_true
    y_pred = predictions.values.clip(EPSILON)
    # A ratio of 1 where `y_true` is 0 gives the limit 0 * log(0) = 0.
    log_ratio = np.log(np.where(y_true > 0, y_true, y_pred) / y_pred)
    return 2 * predictions.average(y_true * log_ratio - y_true + y_pred)


# Metrics of prediction intervals


def compute_interval_coverage(predictions: Predictions) -> float:
    """Return the weighted fraction of targets that lie inside their prediction interval."""
    if predictions.bounds is None:
        return np.nan
    lower, upper = predictions.bounds.T
    return predictions.average((lower <= predictions.y_true) & (predictions.y_true <= upper))


def compute_interval_width(predictions: Predictions) -> float:
    """Return the mean width of the prediction intervals."""
    if predictions.bounds is None:
        return np.nan
    return predictions.average(np.diff(predictions.bounds)[:, 0])
