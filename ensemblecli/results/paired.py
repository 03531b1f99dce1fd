"""Cross-validated scores, and confidence intervals for the paired difference between two.

A few folds give a poor estimate of variance, so each fold's test rows are also divided into
slices: subsets of rows, groups or times that can be treated as independent.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from ensemblecli.metrics import Metric, Predictions
from ensemblecli.results.result import CvInfo, Entry, Gain, MetricInfo, Result, Score, Verdict
from ensemblecli.results.rounding import round_significant

TAIL_PROBABILITY = 0.025
"""The probability in each tail of a 95% confidence interval."""
ROUNDING_TOLERANCE = 1e-12
"""The relative difference between two scores that is attributed to floating-point error."""

_CV_SLICE_COUNT = 30
"""The number of slices in all folds of one repeat together."""
_HOLDOUT_SLICE_COUNT = 20
_MIN_ROWS_TO_SCORE_SLICE = 500
"""The mean slice size from which slices are scored directly, which is faster than a jackknife."""
_STORED_DIGIT_COUNT = 5
"""`fold_slices` only estimate variance, so a few digits suffice and keep baseline files small."""
_MAX_VARIANCE_RATIO = 3
"""The largest ratio of between-fold to between-slice variance that is attributed to chance."""
_HOLDOUT_WIDTH_FACTOR = 2
"""One fit cannot reveal the variance of training, so a holdout's interval is widened."""
_CONSTANT_GAIN_TOLERANCE = 1e-9
"""The ratio of standard deviation to mean up to which a gain counts as equal in all folds."""
_BOOTSTRAP_COUNT = 2000


class _Variance(NamedTuple):
    """An estimate of the variance of one fold's gain."""

    value: float
    degrees_of_freedom: float


def count_slices_per_fold(fold_count: int) -> int:
    """Return the number of slices per test fold. A `fold_count` of 1 means a holdout."""
    if fold_count == 1:
        return _HOLDOUT_SLICE_COUNT
    return max(2, _CV_SLICE_COUNT // fold_count)


def score_folds(
    metric: Metric, fold_predictions: Sequence[Predictions], fold_slice_ids: Sequence[np.ndarray]
) -> Score:
    """Return the cross-validated score, with pseudo-values if they are defined on every fold.

    `fold_predictions` covers all repeats. `fold_slice_ids` covers only the folds of the first
    repeat, and holds the slice of each test row.
    """
    score = summarize_fold_scores([metric(predictions) for predictions in fold_predictions])
    fold_pseudo_values = [
        compute_pseudo_values(metric, predictions, slice_ids)
        for predictions, slice_ids in zip(fold_predictions, fold_slice_ids, strict=False)
    ]
    slice_counts = {len(pseudo_values) for pseudo_values in fold_pseudo_values}
    if len(slice_counts) > 1 or not np.isfinite(np.array(fold_pseudo_values)).all():
        return score
    if len(fold_predictions) == 1:
        return score.model_copy(update={"slices": fold_pseudo_values[0].tolist()})

    stored_offsets = []
    for pseudo_values in fold_pseudo_values:
        offsets = pseudo_values - pseudo_values.mean()
        stored_offsets += [round_significant(offset, _STORED_DIGIT_COUNT) for offset in offsets]
    return score.model_copy(update={"fold_slices": stored_offsets})


def summarize_fold_scores(fold_scores: Sequence[float]) -> Score:
    """Return `fold_scores` with the mean and standard deviation of those that are not NaN."""
    defined_scores = [score for score in fold_scores if not np.isnan(score)]
    return Score(
        mean=float(np.mean(defined_scores)) if defined_scores else None,
        std=float(np.std(defined_scores)) if defined_scores else None,
        folds=[None if np.isnan(score) else score for score in fold_scores],
    )


def compute_pseudo_values(
    metric: Metric, predictions: Predictions, slice_ids: np.ndarray
) -> np.ndarray:
    """Return one value per slice, centered on the overall score, that varies like a slice's score.

    `slice_ids` holds the slice of each row. Large slices are scored directly. Otherwise the values
    come from a jackknife, which also works where a slice's own score is undefined, as AUC can be.
    """
    unique_ids = np.unique(slice_ids)
    overall_score = metric(predictions)

    values = None
    if len(slice_ids) >= _MIN_ROWS_TO_SCORE_SLICE * len(unique_ids):
        values = np.array(
            [metric(predictions.take(slice_ids == slice_id)) for slice_id in unique_ids]
        )
    if values is None or np.isnan(values).any():
        leave_one_out_scores = np.array(
            [metric(predictions.take(slice_ids != slice_id)) for slice_id in unique_ids]
        )
        values = (1 - len(unique_ids)) * leave_one_out_scores
    return values - values.mean() + overall_score


def compute_gain(
    candidate: Score, baseline: Score, metric: MetricInfo, cv: CvInfo, comparison_count: int = 1
) -> Gain:
    """Return the gain of `candidate` over `baseline` on the same folds, with its 95% interval.

    If the candidate is one of several, pass the number of comparisons for a Bonferroni correction.
    """
    fold_gains = metric.sign * (np.array(candidate.folds, float) - np.array(baseline.folds, float))
    fold_gains = fold_gains[~np.isnan(fold_gains)]
    if len(fold_gains) == 0:
        return build_unclear_gain()
    score_scale = max(abs(candidate.mean or 0), abs(baseline.mean or 0))
    fold_gains[abs(fold_gains) <= ROUNDING_TOLERANCE * score_scale] = 0
    mean_gain = float(fold_gains.mean())

    correction: float
    if len(fold_gains) > 1:
        std, degrees_of_freedom = _estimate_fold_std(fold_gains, candidate, baseline, cv)
        # Nadeau and Bengio (2003): training sets overlap, so the variance does not fall as 1/n.
        correction = np.sqrt(1 / len(fold_gains) + cv.test_to_train)
    else:
        slice_gains = _subtract_holdout_slices(candidate, baseline)
        if len(slice_gains) < 2:
            return build_unclear_gain(mean_gain)
        std = slice_gains.std(ddof=1) / np.sqrt(len(slice_gains))
        degrees_of_freedom = len(slice_gains) - 1
        correction = _HOLDOUT_WIDTH_FACTOR

    # Folds can agree by chance. A gain of k rows is a count, so its deviation is at least √k rows.
    is_constant = std <= _CONSTANT_GAIN_TOLERANCE * abs(mean_gain)
    if metric.needs == "labels" or is_constant:
        std = max(std, np.sqrt(abs(mean_gain) * score_scale / cv.test_rows))

    standard_error = std * correction
    t_quantile = stdtrit(degrees_of_freedom, 1 - TAIL_PROBABILITY / comparison_count)
    return build_gain(mean_gain, float(t_quantile * standard_error), score_scale)


def count_comparisons(result: Result, entry: Entry) -> int:
    """Return the number of ensembles among which `entry` was selected by its score, or 1."""
    ensemble_names = [ensemble.name for ensemble in result.ensembles]
    is_selected = entry.name in ensemble_names and entry.name != result.typed_spec.pick
    return len(ensemble_names) if is_selected else 1


def compute_ensemble_gain(
    result: Result, ensemble: Entry, reference: Entry, metric_name: str
) -> Gain:
    """Return the gain that the verdict and the gates share, corrected for `count_comparisons`."""
    return compute_gain(
        ensemble.scores[metric_name],
        reference.scores[metric_name],
        result.get_metric_info(metric_name),
        result.cv,
        count_comparisons(result, ensemble),
    )


def scale_by_fold_error(
    candidate: Score, baseline: Score, perfect_score: float, fold_count: int
) -> tuple[Score, Score]:
    """Return both scores in units of each fold's error, so that their gain is a relative one.

    A fold's error is the larger of their two distances from `perfect_score`. `fold_count` is the
    number of folds per repeat.
    """
    errors = np.array([candidate.folds, baseline.folds], float) - perfect_score
    fold_scales = abs(errors).max(axis=0)
    fold_scales[~(fold_scales > 0)] = 1

    def scale_score(score: Score, fold_errors: np.ndarray) -> Score:
        slice_fields = {}
        if score.slices:
            slice_errors = np.subtract(score.slices, perfect_score)
            slice_fields["slices"] = (slice_errors / fold_scales[0]).tolist()
        if score.fold_slices:
            offsets = np.reshape(score.fold_slices, (fold_count, -1))
            scaled_offsets = offsets / fold_scales[:fold_count, None]
            slice_fields["fold_slices"] = scaled_offsets.ravel().tolist()
        scaled_score = summarize_fold_scores((fold_errors / fold_scales).tolist())
        return scaled_score.model_copy(update=slice_fields)

    return scale_score(candidate, errors[0]), scale_score(baseline, errors[1])


def build_gain(mean: float, half_width: float, score_scale: float) -> Gain:
    """Return the gain with the confidence interval `mean ± half_width`.

    `score_scale` is the magnitude of the compared scores, which sets their rounding error.
    """
    if max(abs(mean), half_width) <= ROUNDING_TOLERANCE * score_scale:
        return Gain(gain=0, low=0, high=0, verdict="identical")

    verdict: Verdict
    if mean > half_width:
        verdict = "better"
    elif mean < -half_width:
        verdict = "worse"
    else:
        verdict = "unclear"
    return Gain(gain=mean, low=mean - half_width, high=mean + half_width, verdict=verdict)


def build_unclear_gain(mean: float | None = None) -> Gain:
    """Return a gain without a confidence interval. `mean` is None if the gain is undefined."""
    return Gain(gain=mean, low=None, high=None, verdict="unclear")


def _subtract_holdout_slices(candidate: Score, baseline: Score) -> np.ndarray:
    """Return the difference in each slice, or an empty array if the slices cannot be paired."""
    if candidate.slices and baseline.slices and len(candidate.slices) == len(baseline.slices):
        return np.subtract(candidate.slices, baseline.slices)
    return np.empty(0)


def _estimate_fold_std(
    fold_gains: np.ndarray, candidate: Score, baseline: Score, cv: CvInfo
) -> tuple[float, float]:
    """Return the standard deviation of one fold's gain, and its degrees of freedom."""
    std = fold_gains.std(ddof=1)
    # Repeats reuse the same rows, so the degrees of freedom are capped at those of two repeats.
    degrees_of_freedom = min(len(fold_gains), 2 * cv.folds) - 1

    slice_variance = _estimate_variance_from_slices(candidate, baseline, cv.folds)
    if slice_variance is None:
        return std, degrees_of_freedom
    pooled_variance = _pool_variances(_Variance(std**2, degrees_of_freedom), slice_variance)
    return np.sqrt(pooled_variance.value), pooled_variance.degrees_of_freedom


def _estimate_variance_from_slices(
    candidate: Score, baseline: Score, fold_count: int
) -> _Variance | None:
    """Return None unless both scores have the same number of slices, at least two, per fold."""
    candidate_slices = candidate.fold_slices or []
    baseline_slices = baseline.fold_slices or []
    slices_per_fold, remainder = divmod(len(candidate_slices), fold_count)
    if len(candidate_slices) != len(baseline_slices) or slices_per_fold < 2 or remainder:
        return None

    slice_gains = np.subtract(candidate_slices, baseline_slices).reshape(fold_count, -1)
    variance = float(slice_gains.var(axis=1, ddof=1).mean() / slices_per_fold)
    return _Variance(variance, degrees_of_freedom=slice_gains.size - fold_count)


def _pool_variances(fold_variance: _Variance, slice_variance: _Variance) -> _Variance:
    """Return the mean of both estimates, weighted by their degrees of freedom.

    The slices of a fold share one fit, so they miss the variance of training. Where the folds vary
    much more than the slices explain, the weight of the slices falls with the cube of the excess.
    The threshold and the exponent were tuned with `benchmarks/accuracy/intervals.py`.
    """
    fold_weight = fold_variance.degrees_of_freedom
    slice_weight = slice_variance.degrees_of_freedom
    max_expected_variance = _MAX_VARIANCE_RATIO * slice_variance.value
    if fold_variance.value > max_expected_variance:
        slice_weight *= (max_expected_variance / fold_variance.value) ** 3

    total_weight = fold_weight + slice_weight
    weighted_sum = fold_weight * fold_variance.value + slice_weight * slice_variance.value
    return _Variance(weighted_sum / total_weight, degrees_of_freedom=total_weight)


def compute_width_ratio(cv: CvInfo, repeat_count: int) -> float:
    """Return the approximate width of an interval with `repeat_count` repeats, relative to `cv`."""
    current_variance = 1 / (cv.folds * cv.repeats) + cv.test_to_train
    new_variance = 1 / (cv.folds * repeat_count) + cv.test_to_train
    return float(np.sqrt(new_variance / current_variance))


def compute_standard_error(score: Score) -> float:
    """Return the standard error of `score.mean`, from its folds or, for a holdout, its slices."""
    values = np.array(score.slices or score.folds, float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return 0.0
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def estimate_selection_bias(slice_scores: np.ndarray) -> float:
    """Return the amount by which selecting the best entry overestimates its score.

    `slice_scores` has shape `(entry_count, slice_count)`, and higher is better. Following
    Tsamardinos et al. (2018), an entry is selected on each bootstrap sample of the slices and
    scored on the out-of-bag slices.
    """
    slice_count = slice_scores.shape[1]
    probabilities = np.full(slice_count, 1 / slice_count)
    draw_counts = np.random.default_rng(0).multinomial(slice_count, probabilities, _BOOTSTRAP_COUNT)
    has_out_of_bag_slices = (draw_counts == 0).any(axis=1)
    draw_counts = draw_counts[has_out_of_bag_slices]
    if len(draw_counts) == 0:
        return 0.0

    # Regret is relative to the overall best entry, so the noise common to all entries cancels.
    best_entry = slice_scores.mean(axis=1).argmax()
    regrets = slice_scores[best_entry] - slice_scores
    selected_entries = (draw_counts @ regrets.T).argmin(axis=1)
    is_out_of_bag = draw_counts == 0
    regret_sums = (regrets[selected_entries] * is_out_of_bag).sum(axis=1)
    return max(0.0, float(np.mean(regret_sums / is_out_of_bag.sum(axis=1))))
