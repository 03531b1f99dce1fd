"""The comparison of a run's entries with a constant prediction that ignores the features."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.splitting.splits import Split
from ensemblecli.errors import EnsError
from ensemblecli.metrics import Metric, Predictions
from ensemblecli.results import paired
from ensemblecli.results.result import DummyBaseline, MetricInfo, Result, Score, to_loss

ScoreFunction = Callable[[list[Predictions], str], Score]
"""A function from each fold's predictions and a metric name to the cross-validated score."""


def evaluate_dummy_baseline(
    result: Result,
    predictions_by_entry: dict[str, list[Predictions]],
    data: Dataset,
    splits: Sequence[Split],
    score_folds: ScoreFunction,
) -> DummyBaseline | None:
    """Test whether any entry is significantly better than the best constant prediction.

    Regression uses the run's first metric. Classification uses `roc_auc`, on which a constant
    scores 0.5 whatever the class balance. Return None if either side has no defined score.
    """
    metric_name = _choose_metric_name(result)
    metric = MetricInfo.from_metric(data.metrics[metric_name])

    entry_scores = []
    for entry in result.entries:
        if metric_name in entry.scores:
            entry_scores.append(entry.scores[metric_name])
        else:
            entry_scores.append(score_folds(predictions_by_entry[entry.name], metric_name))
    dummy_scores = [
        score_folds(fold_predictions, metric_name)
        for fold_predictions in _iter_dummy_predictions(data, splits, metric)
    ]

    best_score = min(entry_scores, key=lambda score: to_loss(score, metric), default=None)
    dummy_score = min(dummy_scores, key=lambda score: to_loss(score, metric))
    if best_score is None or best_score.mean is None or dummy_score.mean is None:
        return None

    first_metric_score: float | None = dummy_score.mean
    if metric_name != result.metric:
        first_metric_score = _score_best_constant(result.metrics[0], data, splits)
    perfect_score = _score_perfect_predictions(data.metrics[metric_name], data)
    return DummyBaseline(
        metric=metric_name,
        score=dummy_score.mean,
        best=best_score.mean,
        is_beaten=_is_beaten(dummy_score, entry_scores, metric, perfect_score, result),
        first_metric_score=first_metric_score,
    )


def compute_mean_score(metric: Metric, fold_predictions: Sequence[Predictions]) -> float | None:
    """Return a baseline's mean score over the folds, or None if `metric` is undefined for it."""
    try:
        fold_scores = [metric(predictions) for predictions in fold_predictions]
    except EnsError:
        # A custom metric may reject predictions that no entry makes, which must not fail the run.
        return None
    return paired.summarize_fold_scores(fold_scores).mean


def _choose_metric_name(result: Result) -> str:
    if result.task != "regression":
        return "roc_auc"
    # A constant has no prediction interval.
    return "rmse" if result.metrics[0].needs == "interval" else result.metric


def _is_beaten(
    dummy_score: Score,
    entry_scores: list[Score],
    metric: MetricInfo,
    perfect_score: float | None,
    result: Result,
) -> bool:
    """Return whether any of `entry_scores` is significantly better than `dummy_score`."""
    for entry_score in entry_scores:
        if to_loss(entry_score, metric) >= to_loss(dummy_score, metric):
            continue
        candidate, baseline = entry_score, dummy_score
        if perfect_score is not None:
            # Under a trend, a constant's error grows from fold to fold. That would count as
            # variance of the absolute gain, and hide even a gain of 98% in every fold.
            candidate, baseline = paired.scale_by_fold_error(
                candidate, baseline, perfect_score, result.cv.folds
            )
        gain = paired.compute_gain(candidate, baseline, metric, result.cv, len(entry_scores))
        if gain.verdict == "better":
            return True
    return False


def _score_perfect_predictions(metric: Metric, data: Dataset) -> float | None:
    """Return the score of a regression without error, or None for classification."""
    if not data.target.is_regression:
        return None
    predictions = replace(data.build_predictions(data.y), values=data.y_true)
    return compute_mean_score(metric, [predictions])


def _score_best_constant(
    metric: MetricInfo, data: Dataset, splits: Sequence[Split]
) -> float | None:
    scores = [
        compute_mean_score(data.metrics[metric.name], fold_predictions)
        for fold_predictions in _iter_dummy_predictions(data, splits, metric)
    ]
    defined_scores = [score for score in scores if score is not None]
    return max(defined_scores, key=lambda score: metric.sign * score, default=None)


def _iter_dummy_predictions(
    data: Dataset, splits: Sequence[Split], metric: MetricInfo
) -> Iterator[list[Predictions]]:
    """Yield the predictions on all `splits` of each constant strategy that suits `metric`."""
    if data.target.is_regression:
        for strategy in ("mean", "median"):
            yield [_predict_number(data, split, strategy) for split in splits]
    elif data.target.task == "binary" and metric.needs == "labels":
        # The minority class can be the better constant, as it is for `f1` and often for `profit`.
        for probabilities in np.eye(2):
            yield [_predict_probabilities(data, split, probabilities) for split in splits]
    else:
        yield [
            _predict_probabilities(data, split, _compute_class_shares(data, split))
            for split in splits
        ]


def _get_training_weights(data: Dataset, split: Split) -> np.ndarray:
    """Return the weights of the training rows, or ones if they are all zero."""
    weight = data.relative_weight[split.train.index]
    return weight if weight.any() else np.ones(len(weight))


def _compute_class_shares(data: Dataset, split: Split) -> np.ndarray:
    weight = _get_training_weights(data, split)
    class_weights = np.bincount(data.y_true[split.train.index], weight, len(data.target.classes))
    return class_weights / class_weights.sum()


def _predict_probabilities(data: Dataset, split: Split, probabilities: np.ndarray) -> Predictions:
    return data.build_predictions(np.tile(probabilities, (len(split.test), 1)), split.test.index)


def _predict_number(data: Dataset, split: Split, strategy: str) -> Predictions:
    """Predict the weighted `mean` or `median` of the training targets."""
    y_train = data.y[split.train.index]
    weight = _get_training_weights(data, split)
    if strategy == "mean":
        constant = np.average(y_train, weights=weight)
    elif data.weight is None:
        constant = np.median(y_train)
    else:
        constant = np.quantile(y_train, 0.5, weights=weight, method="inverted_cdf")
    return data.build_predictions(np.full(len(split.test), constant), split.test.index)
