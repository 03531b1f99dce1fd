"""Jackknife confidence intervals of scores and paired gains on one set of rows."""

import numpy as np
import pytest

from ensemblecli.data.split_constraints import SplitConstraints
from ensemblecli.metrics import METRICS, Predictions
from ensemblecli.results.estimates import (
    Estimate,
    assign_jackknife_slices,
    estimate_paired_gain,
    estimate_score,
)


def make_perfect_predictions(y_true):
    return Predictions(y_true, np.eye(2)[y_true], np.ones(len(y_true)), positive=1)


@pytest.mark.parametrize("group_size", [1, 10])
def test_intervals_cover_the_true_score_and_gain(group_size):
    """Errors are uniform on [0, 1] and equal within a group, so the true MAE is 0.5."""
    rng = np.random.default_rng(0)
    rows = np.arange(400)
    slice_indices = assign_jackknife_slices(SplitConstraints(groups=rows // group_size), rows)

    def draw_predictions():
        errors = rng.random(len(rows) // group_size).repeat(group_size)
        return Predictions(np.zeros(len(rows)), errors, np.ones(len(rows)))

    scores = []
    gains = []
    for _ in range(150):
        candidate = draw_predictions()
        baseline = draw_predictions()
        scores.append(estimate_score(METRICS["mae"], candidate, slice_indices))
        gains.append(estimate_paired_gain(METRICS["mae"], candidate, baseline, slice_indices))

    two_sided_coverage = np.mean([score.low < 0.5 < score.high for score in scores])
    one_sided_coverage = np.mean([gain.low < 0 for gain in gains])
    assert two_sided_coverage == pytest.approx(0.95, abs=0.04)
    assert one_sided_coverage == pytest.approx(0.975, abs=0.04)


def test_perfect_score_on_few_rows_has_a_nonzero_interval():
    predictions = make_perfect_predictions(np.arange(30) % 2)

    estimate = estimate_score(METRICS["accuracy"], predictions, np.arange(30))

    assert (estimate.low, estimate.mean, estimate.high) == pytest.approx((0.9, 1, 1))


def test_no_interval_if_the_metric_is_undefined_without_one_slice():
    # The first slice has all the positive rows.
    predictions = make_perfect_predictions(np.array([1, 1, 0, 0, 0, 0]))

    estimate = estimate_score(METRICS["roc_auc"], predictions, np.arange(6) // 2)

    assert estimate == Estimate(mean=1)
