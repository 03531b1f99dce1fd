"""Comparison of scores that are best at a nominal level, which `interval_coverage` is.

Such a score is converted to 1 minus its distance from the level, so that higher is better. All
folds are converted by one linear function, which leaves paired confidence intervals valid.
"""

from dataclasses import replace

from ensemblecli.metrics import Metric, Predictions
from ensemblecli.results.result import Entry, Result, Score
from ensemblecli.spec.stored import StoredSpec

NOMINAL_METRIC = "interval_coverage"


def get_nominal_level(spec: StoredSpec, metric_name: str) -> float | None:
    """Return the ideal score, or None for a metric that is best at one end of its range."""
    return spec.interval if metric_name == NOMINAL_METRIC else None


def compute_comparable_score(result: Result, entry: Entry, metric_name: str) -> Score:
    """Return the score of `entry`, converted if the metric has a nominal level."""
    score = entry.scores[metric_name]
    level = get_nominal_level(result.typed_spec, metric_name)
    if level is None or score.mean is None:
        return score

    sign = _get_direction(score.mean, level)

    def convert(value: float) -> float:
        return 1 + sign * (value - level)

    return Score(
        mean=convert(score.mean),
        std=score.std,
        folds=[None if value is None else convert(value) for value in score.folds],
        slices=score.slices and [convert(value) for value in score.slices],
        fold_slices=score.fold_slices and [sign * offset for offset in score.fold_slices],
    )


def convert_to_comparable_scores(result: Result, metric_name: str) -> Result:
    """Return `result` with the `compute_comparable_score` of each entry on `metric_name`."""
    entries = []
    for entry in result.entries:
        scores = entry.scores | {metric_name: compute_comparable_score(result, entry, metric_name)}
        entries.append(entry.model_copy(update={"scores": scores}))
    return result.model_copy(update={"entries": entries})


def build_comparable_metric(metric: Metric, spec: StoredSpec, predictions: Predictions) -> Metric:
    """Return `metric`, converted for `predictions` and their subsets if it has a nominal level."""
    level = get_nominal_level(spec, metric.name)
    if level is None:
        return metric
    sign = _get_direction(metric(predictions), level)
    return replace(metric, formula=lambda subset: 1 + sign * (metric(subset) - level))


def _get_direction(score: float, level: float) -> int:
    """Return 1 if a higher `score` would be closer to `level`, otherwise -1."""
    return 1 if score <= level else -1
