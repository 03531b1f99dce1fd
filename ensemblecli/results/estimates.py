"""Scores of fixed predictions, with confidence intervals for the sampling error of their rows."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.special import stdtrit

from ensemblecli.data.segments import Segments
from ensemblecli.data.split_constraints import SplitConstraints
from ensemblecli.data.splitting.splits import Rows, assign_slices
from ensemblecli.metrics import Metric, Predictions
from ensemblecli.results.paired import (
    TAIL_PROBABILITY,
    build_gain,
    build_unclear_gain,
    compute_pseudo_values,
)
from ensemblecli.results.result import Gain, Record

_MAX_SLICE_COUNT = 40
_MIN_SLICE_COUNT = 5
_MIN_RELIABLE_ROWS = 50
_MIN_RELIABLE_MINORITY_ROWS = 10
"""The minimum number of rows outside the majority class for a reliable segment score."""


class Estimate(Record):
    """A score, with its 95% confidence interval if one can be estimated."""

    mean: float | None
    """The score, or None if it is undefined."""
    low: float | None = None
    high: float | None = None


class Segment(Record):
    """The scores on one subset of the rows."""

    segment: str
    """The name of the segment."""
    rows: int
    """The number of rows."""
    scores: dict[str, Estimate]
    uncertain: bool
    """Whether there are too few rows, or too few outside the majority class, to rely on."""
    by: str
    """The column that defines the segment."""


def assign_jackknife_slices(constraints: SplitConstraints, row_indices: np.ndarray) -> np.ndarray:
    """Return the slice of each row in `row_indices`.

    The slices follow the groups or times in `constraints`. If those form too few slices, rows are
    assigned at random instead.
    """
    rows = Rows.from_index(row_indices)
    slice_ids = assign_slices(constraints, rows, _MAX_SLICE_COUNT)
    if len(np.unique(slice_ids)) >= _MIN_SLICE_COUNT:
        return slice_ids
    return assign_slices(SplitConstraints(), rows, _MAX_SLICE_COUNT)


def estimate_score(metric: Metric, predictions: Predictions, slice_ids: np.ndarray) -> Estimate:
    """Return the score with a jackknife confidence interval, clipped to the metric's range."""
    score = metric(predictions)
    if np.isnan(score):
        return Estimate(mean=None)
    half_width = _compute_half_width(compute_pseudo_values(metric, predictions, slice_ids))
    if half_width is None:
        return Estimate(mean=score)

    min_score, max_score = metric.value_range
    if half_width == 0 and metric.needs != "numbers" and np.isfinite(max_score):
        # The rule of three: with no errors in n rows, the 95% bound on the error rate is 3/n.
        half_width = 3 * max_score / len(slice_ids)
    return Estimate(
        mean=score, low=max(score - half_width, min_score), high=min(score + half_width, max_score)
    )


def estimate_paired_gain(
    metric: Metric,
    candidate: Predictions,
    baseline: Predictions,
    slice_ids: np.ndarray,
    baseline_metric: Metric | None = None,
) -> Gain:
    """Return the gain of `candidate` over `baseline`, which are predictions for the same rows.

    `baseline_metric` scores `baseline`, and defaults to `metric`.
    """
    baseline_metric = baseline_metric or metric
    candidate_score = metric(candidate)
    gain = metric.sign * (candidate_score - baseline_metric(baseline))
    if np.isnan(gain):
        return build_unclear_gain()

    candidate_values = compute_pseudo_values(metric, candidate, slice_ids)
    baseline_values = compute_pseudo_values(baseline_metric, baseline, slice_ids)
    half_width = _compute_half_width(candidate_values - baseline_values)
    if half_width is None:
        return build_unclear_gain(gain)
    return build_gain(gain, half_width, abs(candidate_score))


def _compute_half_width(values: np.ndarray) -> float | None:
    """Return the half-width of the 95% t interval for the mean of `values`, if it is defined."""
    if len(values) < 2 or not np.isfinite(values).all():
        return None
    t_quantile = stdtrit(len(values) - 1, 1 - TAIL_PROBABILITY)
    return float(t_quantile * values.std(ddof=1) / np.sqrt(len(values)))


def score_segments(
    metrics: Sequence[Metric],
    predictions: Predictions,
    segments: Segments,
    constraints: SplitConstraints,
    row_indices: np.ndarray,
) -> list[Segment]:
    """Score each segment that has rows.

    `row_indices` is ascending, and maps each row of `predictions` and `segments` to its index in
    `constraints`.
    """
    scored_segments = []
    for code, name in enumerate(segments.names):
        segment_rows = np.flatnonzero(segments.codes == code)
        if len(segment_rows) == 0:
            continue
        segment_predictions = predictions.take(segment_rows)
        slice_ids = assign_jackknife_slices(constraints, row_indices[segment_rows])
        scores = {
            metric.name: estimate_score(metric, segment_predictions, slice_ids)
            for metric in metrics
        }
        scored_segments.append(
            Segment(
                segment=name,
                rows=len(segment_rows),
                scores=scores,
                uncertain=_has_too_few_rows(segment_predictions),
                by=segments.column_name,
            )
        )
    return scored_segments


def _has_too_few_rows(predictions: Predictions) -> bool:
    y_true = predictions.y_true[predictions.weight > 0]
    if len(y_true) < _MIN_RELIABLE_ROWS:
        return True
    if predictions.is_regression:
        return False
    minority_count = len(y_true) - int(np.bincount(y_true).max())
    return minority_count < _MIN_RELIABLE_MINORITY_ROWS
