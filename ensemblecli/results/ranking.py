"""Rankings of the entries of several runs."""

from dataclasses import dataclass

import numpy as np

from ensemblecli.results import paired
from ensemblecli.results.nominal import NOMINAL_METRIC, compute_comparable_score
from ensemblecli.results.result import Gain, MetricInfo, Record, Result, to_loss


class RankedEntry(Record):
    """One row of a ranking."""

    run: str
    """The label of the entry's run."""
    entry: str
    kind: str
    mean: float | None
    std: float | None
    behind: Gain | None
    """The gain over the top-ranked entry, which is not positive. None for that entry itself."""


class Ranking(Record):
    """The entries of all runs that have the same data, folds and metric."""

    data: str
    """A description of the table, the target and the folds."""
    metric: str
    higher_is_better: bool
    standings: list[RankedEntry]
    """The entries, best first."""


@dataclass
class _ResultGroup:
    """Paired results that all have `metric`, by label."""

    metric: MetricInfo
    results: dict[str, Result]

    def is_paired_with(self, result: Result) -> bool:
        return all(result.is_paired_with(other) for other in self.results.values())


def rank_results(results: dict[str, Result], metric_name: str | None) -> list[Ranking]:
    """Group the labeled `results` by data, folds and metric, and rank the entries of each group.

    If `metric_name` is None, each group is ranked by the first metric of its first result.
    """
    groups: list[_ResultGroup] = []
    for label, result in results.items():
        metrics = [result.get_metric_info(metric_name)] if metric_name else result.metrics
        for group in groups:
            if group.metric in metrics and group.is_paired_with(result):
                group.results[label] = result
                break
        else:
            groups.append(_ResultGroup(metrics[0], {label: result}))
    return [_build_ranking(group.results, group.metric) for group in groups]


def _build_ranking(results: dict[str, Result], metric: MetricInfo) -> Ranking:
    first_result = next(iter(results.values()))
    labeled_entries = [
        (label, entry, compute_comparable_score(result, entry, metric.name))
        for label, result in results.items()
        for entry in result.entries
    ]
    labeled_entries.sort(key=lambda item: to_loss(item[2], metric))

    ranked_entries = []
    best_score = None
    for label, entry, score in labeled_entries:
        if best_score is None:
            best_score = score
            gain = None
        else:
            gain = paired.compute_gain(score, best_score, metric, first_result.cv)
        ranked_entries.append(
            RankedEntry(
                run=label,
                entry=entry.name,
                kind=entry.kind,
                mean=entry.scores[metric.name].mean,
                std=score.std,
                behind=gain,
            )
        )

    # Files of different names can hold the same rows.
    file_names = ", ".join(dict.fromkeys(result.data.file for result in results.values()))
    target_names = ", ".join(dict.fromkeys(result.data.target for result in results.values()))
    return Ranking(
        data=f"{file_names} · {target_names} · {first_result.cv.design}",
        metric=metric.name,
        higher_is_better=metric.higher_is_better,
        standings=ranked_entries,
    )


def compute_mean_ranks(rankings: list[Ranking]) -> dict[str, float]:
    """Return the mean rank of each entry that has a score in all `rankings`, best first.

    Tied entries get the mean of their ranks. The result is empty unless there are at least two
    rankings and two such entries.
    """
    score_tables = [_collect_best_scores(ranking) for ranking in rankings]
    names = [name for name in score_tables[0] if all(name in table for table in score_tables)]
    if len(score_tables) < 2 or len(names) < 2:
        return {}

    scores = np.array([[table[name] for name in names] for table in score_tables])
    # differences[r, i, j] is the lead of entry j over entry i in ranking r.
    differences = scores[:, None, :] - scores[:, :, None]
    better_counts = (differences > 0).sum(axis=2)
    tie_counts = (differences == 0).sum(axis=2)  # Each entry also ties with itself.
    ranks = better_counts + (tie_counts + 1) / 2
    mean_ranks = zip(names, ranks.mean(axis=0).tolist(), strict=True)
    return dict(sorted(mean_ranks, key=lambda item: item[1]))


def _collect_best_scores(ranking: Ranking) -> dict[str, float]:
    """Return the best defined score of each entry name, signed so that higher is better."""
    scores = {}
    for entry in reversed(ranking.standings):  # A better run overwrites a worse one.
        if entry.mean is not None:
            scores[entry.entry] = entry.mean if ranking.higher_is_better else -entry.mean
            if ranking.metric == NOMINAL_METRIC:  # Its mean does not order the entries.
                scores[entry.entry] = (entry.behind and entry.behind.gain) or 0.0
    return scores
