"""The comparison of a result with its baseline."""

from ensemblecli.results import paired
from ensemblecli.results.differences import list_differences
from ensemblecli.results.nominal import compute_comparable_score
from ensemblecli.results.result import Entry, Gain, Record, Result


class ScoreChange(Record):
    """The change in one metric from the baseline's pick to an entry of the new run."""

    entry: str
    old_entry: str
    """The baseline's pick."""
    metric: str
    old: float | None
    """The mean score of `old_entry`."""
    new: float | None
    """The mean score of `entry`."""
    gain: Gain


class BaselineComparison(Record):
    """The changes in score and setup from a baseline to a new run."""

    run: str
    """The label of the new run."""
    paired: bool
    """Whether both runs used the same rows and folds. Only then do gains have intervals."""
    same_rows: bool
    changes: list[ScoreChange]
    differences: list[str]
    """Descriptions of what differs in the data, folds, spec and library versions."""


def pair_with_baseline(candidate: Result, baseline: Result) -> list[tuple[Entry, Entry]]:
    """Return the `(candidate entry, baseline pick)` pairs to compare.

    The candidate entries are its pick and the entry with the name of the baseline's pick. Without
    the second, a broken ensemble would go unnoticed once one of its members is picked instead.
    """
    if baseline.pick is None:
        return []
    pairs = []
    for name in dict.fromkeys([candidate.pick, baseline.pick]):
        for entry in candidate.entries:
            if entry.name == name:
                pairs.append((entry, baseline[baseline.pick]))
    return pairs


def compare_with_baseline(label: str, candidate: Result, baseline: Result) -> BaselineComparison:
    """Compare `candidate` with `baseline` on each metric that both define identically."""
    is_paired = candidate.is_paired_with(baseline)
    common_metrics = [metric for metric in candidate.metrics if metric in baseline.metrics]

    changes = []
    for entry, baseline_entry in pair_with_baseline(candidate, baseline):
        for metric in common_metrics:
            score = compute_comparable_score(candidate, entry, metric.name)
            baseline_score = compute_comparable_score(baseline, baseline_entry, metric.name)
            if is_paired:
                gain = paired.compute_gain(score, baseline_score, metric, candidate.cv)
            elif score.mean is None or baseline_score.mean is None:
                gain = paired.build_unclear_gain()
            else:
                gain = paired.build_unclear_gain(metric.sign * (score.mean - baseline_score.mean))
            changes.append(
                ScoreChange(
                    entry=entry.name,
                    old_entry=baseline_entry.name,
                    metric=metric.name,
                    old=baseline_entry.scores[metric.name].mean,
                    new=entry.scores[metric.name].mean,
                    gain=gain,
                )
            )

    return BaselineComparison(
        run=label,
        paired=is_paired,
        same_rows=candidate.data.has_same_rows(baseline.data),
        changes=changes,
        differences=list_differences(baseline, candidate),
    )
