"""Paired gains, their confidence intervals, and the correction for selection bias."""

import numpy as np
import pytest
from scipy import stats
from support import FOREST, STACK, get_mean_score, make_table, override_params, run_spec

from ensemblecli.metrics import METRICS, Predictions
from ensemblecli.results.paired import (
    compute_gain,
    compute_standard_error,
    estimate_selection_bias,
    score_folds,
    summarize_fold_scores,
)
from ensemblecli.results.result import CvInfo, MetricInfo

CV = CvInfo(folds=5, repeats=1, fingerprint="", test_rows=200, test_to_train=0.25)
BASELINE_FOLD_SCORES = np.array([0.80, 0.82, 0.78, 0.81, 0.79])
VARIANCE_FACTOR = 1 / CV.folds + CV.test_to_train
"""Nadeau and Bengio's ratio of the variance of the mean to the variance of one fold."""


def compute_fold_gain(fold_gains, metric_name="roc_auc", slice_spread=None, **options):
    """Return the gain of a candidate that scores `fold_gains` above BASELINE_FOLD_SCORES.

    With `slice_spread`, each fold has six slices whose gains alternate by that much around its own.
    """
    candidate = summarize_fold_scores(BASELINE_FOLD_SCORES + fold_gains)
    baseline = summarize_fold_scores(BASELINE_FOLD_SCORES)
    if slice_spread is not None:
        candidate = candidate.model_copy(update={"fold_slices": [slice_spread, -slice_spread] * 15})
        baseline = baseline.model_copy(update={"fold_slices": [0] * 30})

    metric = MetricInfo.from_metric(METRICS[metric_name])
    return compute_gain(candidate, baseline, metric, CV, **options)


CONSISTENT_GAINS = np.array([0.01, 0.02, 0.015, 0.012, 0.018])


def test_interval_uses_the_nadeau_bengio_correction():
    gain = compute_fold_gain(CONSISTENT_GAINS)

    standard_error = CONSISTENT_GAINS.std(ddof=1) * np.sqrt(VARIANCE_FACTOR)
    half_width = stats.t.ppf(0.975, df=4) * standard_error
    assert gain.gain == pytest.approx(0.015)
    assert gain.low == pytest.approx(0.015 - half_width)
    assert gain.high == pytest.approx(0.015 + half_width)
    assert gain.verdict == "better"


def test_higher_loss_is_worse():
    assert compute_fold_gain(CONSISTENT_GAINS, "log_loss").verdict == "worse"


@pytest.mark.parametrize(("slice_spread", "expected"), [(0, "identical"), (0.01, "unclear")])
def test_equal_fold_scores_are_identical_unless_their_slices_differ(slice_spread, expected):
    assert compute_fold_gain(np.full(5, 1e-15), slice_spread=slice_spread).verdict == expected


def test_multiple_comparisons_widen_the_interval():
    corrected = compute_fold_gain(CONSISTENT_GAINS, comparison_count=10)

    assert corrected.low < compute_fold_gain(CONSISTENT_GAINS).low


def test_small_gain_with_high_variance_is_unclear():
    fold_gains = 0.002 + np.array([0.02, -0.02, 0.01, -0.01, 0])

    assert compute_fold_gain(fold_gains).verdict == "unclear"


@pytest.mark.parametrize("metric_name", ["accuracy", "roc_auc"])
def test_identical_small_gain_in_every_fold_is_not_significant(metric_name):
    gain = compute_fold_gain(np.full(5, 0.005), metric_name)

    assert gain.low < 0 < gain.high


def test_single_holdout_has_an_interval():
    models = {"rf": FOREST, "dummy": "dummy"}

    result = run_spec(
        make_table(row_count=600), cv={"holdout": 0.3}, models=models, ensembles={"s": STACK}
    ).result

    gain = result["s"].versus["dummy"]
    assert result.cv.folds == 1
    assert result.cv.test_rows == 180
    assert gain.verdict == "better"
    assert 0.05 < gain.high - gain.low < 0.3


VARIABLE_GAINS = np.array([0.002, 0.022, 0.015, 0.003, 0.018])


def test_variance_of_slices_is_pooled_with_that_of_folds():
    gain = compute_fold_gain(VARIABLE_GAINS, slice_spread=0.02)

    # The 5 folds have 4 degrees of freedom, and their 6 slices each have another 25.
    variance_from_slices = np.var([0.02, -0.02] * 3, ddof=1) / 6
    pooled_variance = (4 * VARIABLE_GAINS.var(ddof=1) + 25 * variance_from_slices) / 29
    half_width = stats.t.ppf(0.975, df=29) * np.sqrt(pooled_variance * VARIANCE_FACTOR)
    assert gain.high == pytest.approx(0.012 + half_width)


@pytest.mark.parametrize(
    ("fold_gains", "slice_spread", "expected"),
    [
        pytest.param(VARIABLE_GAINS, None, "unclear", id="no slices"),
        pytest.param(VARIABLE_GAINS, 0.015, "better", id="slices agree with folds"),
        # Slices cannot show the variance that comes from training, so the folds must count.
        pytest.param(VARIABLE_GAINS, 0.001, "unclear", id="folds vary more than slices"),
        pytest.param(0.01 + VARIABLE_GAINS / 100, 0.1, "unclear", id="slices vary more than folds"),
    ],
)
def test_verdict_depends_on_both_folds_and_slices(fold_gains, slice_spread, expected):
    assert compute_fold_gain(fold_gains, slice_spread=slice_spread).verdict == expected


def test_slices_of_a_mean_metric_are_the_offsets_of_the_slice_means():
    fold_predictions = Predictions(np.arange(12.0), np.zeros(12), np.ones(12))
    slice_indices = np.arange(12) // 4

    score = score_folds(METRICS["mae"], [fold_predictions] * 2, [slice_indices] * 2)

    assert score.folds == [5.5, 5.5]
    assert score.fold_slices == [-4, 0, 4] * 2


def test_run_records_thirty_slices():
    score = run_spec(make_table()).result["lr"].scores["roc_auc"]

    assert len(score.fold_slices) == 30


def test_standard_error_needs_more_than_one_fold():
    assert compute_standard_error(summarize_fold_scores([0.8])) == 0
    assert compute_standard_error(summarize_fold_scores([0.7, 0.9])) == pytest.approx(0.1)


def test_selection_bias_explains_the_best_score_among_equal_entries():
    # The shape is (trials, entries, slices), and every entry has a true score of 0.
    trials = np.random.default_rng(0).normal(size=(40, 20, 30))

    biases = np.array([estimate_selection_bias(slice_scores) for slice_scores in trials])

    best_scores = trials.mean(axis=2).max(axis=1)
    assert best_scores.mean() > 0.3
    assert abs(np.mean(best_scores - biases)) < 0.07


def test_selection_bias_of_a_dominant_entry_is_zero():
    slice_scores = np.random.default_rng(0).normal(size=(20, 30))
    slice_scores[0] += 5

    assert estimate_selection_bias(slice_scores) == 0


def test_run_corrects_the_score_of_the_pick_for_selection_bias():
    random_labels = np.random.default_rng(0).choice(["no", "yes"], 200)
    models = {
        f"t{seed}": override_params(FOREST, n_estimators=1, random_state=seed) for seed in range(15)
    }

    run = run_spec(make_table(row_count=200).assign(y=random_labels), models=models)

    assert run.result.pick_corrected < get_mean_score(run, run.result.pick, "roc_auc") - 0.01
