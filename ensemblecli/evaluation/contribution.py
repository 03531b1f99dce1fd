"""Ablation of ensembles: what each member contributes, and how few members are enough.

A reduced ensemble is planned like any other. Its weights and meta-learner are therefore learned
from inner predictions only, and its members' fits come from the cache.
"""

from typing import NamedTuple

from ensemblecli.evaluation.scoring import Scorer
from ensemblecli.results import paired
from ensemblecli.results.result import Gain, MeanAndStd, Record, Result, Score


class Contribution(Record):
    """The effect of removing one member from an ensemble."""

    ensemble: str
    member: str
    weight: MeanAndStd | None
    without: float | None
    """The score without the member. None if it is undefined or no other member has any weight."""
    gain: Gain | None
    """The gain of the full ensemble over the ensemble without the member."""


class SmallestEnsemble(Record):
    """The fewest members that score within about one standard error of the best entry."""

    ensemble: str | None
    """The ensemble that `members` are from. None if a single model is enough."""
    members: list[str]
    score: float | None
    gain: Gain
    """The gain over the best entry."""


class _Subset(NamedTuple):
    ensemble_name: str
    members: list[str]


def compute_contributions(scorer: Scorer, result: Result) -> list[Contribution]:
    """Score each ensemble of `result` without each of its members in turn."""
    ablations = [(ensemble, member) for ensemble in result.entries for member in ensemble.members]
    subsets = []
    for ensemble, member in ablations:
        other_members = [name for name in ensemble.members if name != member]
        subsets.append(_Subset(ensemble.name, other_members))
    subset_scores = _score_subsets(scorer, subsets)

    metric = result.metrics[0]
    contributions = []
    for (ensemble, member), subset_score in zip(ablations, subset_scores, strict=True):
        mean_score = None
        gain = None
        if subset_score is not None:
            mean_score = subset_score.mean
            gain = paired.compute_gain(
                ensemble.scores[metric.name], subset_score, metric, result.cv
            )
        contributions.append(
            Contribution(
                ensemble=ensemble.name,
                member=member,
                weight=ensemble.weights.get(member),
                without=mean_score,
                gain=gain,
            )
        )
    return contributions


def find_smallest_ensemble(
    scorer: Scorer, result: Result, contributions: list[Contribution]
) -> SmallestEnsemble:
    """Return the smallest candidate that is not clearly worse than the best entry.

    The candidates are the best single model, then the 2, 3, ... members of the best entry that
    contribute most, and last the best entry itself.
    """
    metric = result.metrics[0]
    best_entry = result.entries[0]
    best_score = best_entry.scores[metric.name]
    best_model = next(entry for entry in result.entries if not entry.members)

    def build_candidate(name: str | None, members: list[str], score: Score) -> SmallestEnsemble:
        gain = paired.compute_gain(score, best_score, metric, result.cv)
        return SmallestEnsemble(ensemble=name, members=members, score=score.mean, gain=gain)

    ranked_members = _rank_members(best_entry.name, contributions)
    subsets = [
        _Subset(best_entry.name, ranked_members[:size]) for size in range(2, len(ranked_members))
    ]
    candidates = [build_candidate(None, [best_model.name], best_model.scores[metric.name])]
    for subset, score in zip(subsets, _score_subsets(scorer, subsets), strict=True):
        if score is not None:
            candidates.append(build_candidate(best_entry.name, subset.members, score))

    for candidate in candidates:
        if not is_clear_loss(candidate.gain):
            return candidate
    return build_candidate(best_entry.name, best_entry.members, best_score)


def is_clear_loss(gain: Gain) -> bool:
    """Return whether `gain` is negative by more than about one standard error.

    The standard error is taken as half the half-width of the interval. Since `high` is
    `gain + half_width`, the condition `gain < -half_width / 2` equals `gain + high < 0`.
    """
    if gain.gain is None or gain.gain >= 0:
        return False
    return gain.gain + (gain.high or 0) < 0


def _rank_members(ensemble_name: str, contributions: list[Contribution]) -> list[str]:
    """Return the ensemble's members by descending contribution. An undefined one counts as 0."""
    member_gains = {}
    for contribution in contributions:
        if contribution.ensemble == ensemble_name:
            gain = contribution.gain.gain if contribution.gain else None
            member_gains[contribution.member] = gain or 0
    return sorted(member_gains, key=lambda member: -member_gains[member])


def _score_subsets(scorer: Scorer, subsets: list[_Subset]) -> list[Score | None]:
    """Score each subset on the first metric. The score is None if no member has any weight."""
    experiment = scorer.experiment
    recipes = [experiment.build_subset_recipe(name, members) for name, members in subsets]
    goals = []
    for recipe in recipes:
        if recipe is not None:
            goals += experiment.plan_folds(recipe)
    scorer.session.complete(goals)

    metric_name = experiment.spec.metric_names[0]
    scores: list[Score | None] = []
    for subset, recipe in zip(subsets, recipes, strict=True):
        if recipe is None:
            scores.append(None)
        else:
            fold_predictions = list(scorer.predict_folds(subset.ensemble_name, recipe))
            scores.append(scorer.score_folds(fold_predictions, metric_name))
    return scores
