"""The findings that limit what a run's scores mean, as clauses of the verdict's last sentence."""

import math

from ensemblecli.errors import format_list
from ensemblecli.results.result import Entry, Result
from ensemblecli.results.rounding import format_score

_MIN_ENTITY_SHARE = 0.05
"""The fraction of the target's variance from which an excluded entity column is reported."""
_COVERAGE_STANDARD_ERRORS = 2
_COVERAGE_TOLERANCE = 0.25
"""The deviation of the coverage that is tolerated, as a fraction of the nominal miss rate."""


def list_caveats(result: Result, pick: Entry) -> list[str]:
    """Return a clause for each finding, without a capital letter or a final period."""
    clauses = [
        _describe_last_value(result, pick),
        _describe_excluded_entity(result),
        _describe_coverage(result, pick),
    ]
    return [clause for clause in clauses if clause]


def _describe_last_value(result: Result, pick: Entry) -> str | None:
    """Describe the last known value of the series, if it is a better prediction than `pick`."""
    baseline = result.last_value
    metric = result.metrics[0]
    pick_score = pick.scores[metric.name].mean
    if baseline is None or pick_score is None:
        return None

    subject = f"the last known value of {result.data.target}"
    if baseline.series:
        subject += f" for each {format_list(baseline.series)}"
    if baseline.score is not None and metric.is_better(baseline.score, pick_score):
        return (
            f"{subject} would have done better than the pick, with {metric.name} "
            f"{format_score(baseline.score)}"
        )
    if baseline.rolling_score is not None and metric.is_better(baseline.rolling_score, pick_score):
        return (
            f"{subject}, updated at each time step, would have done better than the pick, with "
            f"{metric.name} {format_score(baseline.rolling_score)}, so add it as a feature if it "
            "is known when you predict"
        )
    return None


def _describe_excluded_entity(result: Result) -> str | None:
    """Describe what the column that groups the folds would explain, if it is not a feature."""
    entity = result.cv.entity
    share = result.entity_share
    if entity is None or entity in result.data.columns:
        return None
    if share is not None and share < _MIN_ENTITY_SHARE:
        return None

    # Runs of release 0.2.0 did not store the share.
    amount = "some" if share is None else f"{share:.0%}"
    return (
        f"the scores are for new values of {entity}, which is not a feature but would explain "
        f"{amount} of the target's variance, so set `cv.group: none` if you will predict for the "
        "same values"
    )


def _describe_coverage(result: Result, pick: Entry) -> str | None:
    """Describe the coverage of the prediction intervals, if it is far from the nominal level."""
    nominal_coverage = result.typed_spec.interval
    score = pick.scores.get("interval_coverage")
    if nominal_coverage is None or score is None or score.mean is None:
        return None

    miss_rate = 1 - nominal_coverage
    scored_row_count = result.cv.test_rows * result.cv.folds
    standard_error = math.sqrt(nominal_coverage * miss_rate / scored_row_count)
    tolerance = max(_COVERAGE_STANDARD_ERRORS * standard_error, _COVERAGE_TOLERANCE * miss_rate)
    if abs(score.mean - nominal_coverage) <= tolerance:
        return None
    problem = "narrow" if score.mean < nominal_coverage else "wide"
    return (
        f"the pick's {100 * nominal_coverage:g}% prediction intervals are too {problem}, with a "
        f"coverage of {score.mean:.1%}"
    )
