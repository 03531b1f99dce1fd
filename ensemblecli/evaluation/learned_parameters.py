"""Summaries over the folds of an entry's weights, search choices, thresholds and rounds."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from ensemblecli.ensembles.stacking import extract_member_coefficients
from ensemblecli.execution.jobs import compute_request_key
from ensemblecli.execution.session import Session
from ensemblecli.fitted.calibration import Threshold
from ensemblecli.fitted.stacking import Stack
from ensemblecli.fitted.voting import Vote
from ensemblecli.planning.plan import (
    Goal,
    GoalInput,
    PlannedFit,
    PlanNode,
    iter_fits,
)
from ensemblecli.results.result import MeanAndStd

_FIT_METADATA_KEYS = ("rounds", "out_of_bag")


class LearnedParameters(TypedDict):
    """The fields of `Entry` that summarize its fits. `Entry` documents them."""

    weights: dict[str, MeanAndStd]
    chosen: dict[str, float]
    learned: dict[str, MeanAndStd]
    seconds: dict[str, float]


def compute_mean_and_std(values: list[float]) -> MeanAndStd:
    """Return the mean and the population standard deviation of `values`."""
    return MeanAndStd(mean=float(np.mean(values)), std=float(np.std(values)))


def collect_learned_parameters(
    session: Session, entry_name: str, members: list[str], goals: list[Goal]
) -> LearnedParameters:
    """Summarize what the entry learned for `goals`, which are completed and one per fold."""
    member_weights: dict[str, list[float]] = defaultdict(list)
    candidate_weights: dict[str, float] = defaultdict(float)
    learned_values: dict[str, list[float]] = defaultdict(list)
    for root, rows in goals:
        for node in _iter_entry_nodes(session, root, entry_name):
            for key, value in _get_learned_scalars(session, node, rows).items():
                learned_values[key].append(value)
            for label, weight in _iter_labeled_weights(session, node):
                if label in members:
                    member_weights[label].append(weight)
                elif weight != 0:  # Any other label is a search candidate.
                    candidate_weights[label] += weight / len(goals)

    return LearnedParameters(
        weights={name: compute_mean_and_std(values) for name, values in member_weights.items()},
        chosen=dict(sorted(candidate_weights.items(), key=lambda item: -item[1])),
        learned={
            key: compute_mean_and_std(values)
            for key, values in learned_values.items()
            if np.isfinite(values).all()
        },
        seconds=_compute_mean_seconds(session, goals),
    )


def _iter_entry_nodes(session: Session, node: PlanNode, entry_name: str) -> Iterator[PlanNode]:
    """Yield the active nodes at or below `node` that belong to the entry, not to its members."""
    if isinstance(node, PlannedFit):
        if node.name == entry_name:
            yield node
    elif node.rule_fit.name == entry_name:
        yield node
        for child in session.list_active_members(node):
            yield from _iter_entry_nodes(session, child, entry_name)


def _get_learned_scalars(session: Session, node: PlanNode, rows: GoalInput) -> dict[str, float]:
    """Return a fit's `rounds` and `out_of_bag`, or a combiner's `threshold`, where they apply."""
    if isinstance(node, PlannedFit):
        metadata = session.get_outcome(node, rows).metadata
        return {key: metadata[key] for key in _FIT_METADATA_KEYS if metadata[key] is not None}
    combiner = session.get_combiner(node)
    if isinstance(combiner, Threshold) and combiner.threshold is not None:
        return {"threshold": combiner.threshold}
    return {}


def _iter_labeled_weights(session: Session, node: PlanNode) -> Iterator[tuple[str, float]]:
    """Yield the label and weight of each input of `node`, if it is a weighted combination."""
    if isinstance(node, PlannedFit) or not node.rule_fit.member_labels:
        return
    combiner = session.get_combiner(node)
    if isinstance(combiner, Stack):
        weights = extract_member_coefficients(combiner, len(node.members))
    elif isinstance(combiner, Vote):
        weights = combiner.weights / combiner.weights.sum()
    else:
        weights = combiner.weights
    if weights is not None:
        yield from zip(node.rule_fit.member_labels, weights.tolist(), strict=True)


def _compute_mean_seconds(session: Session, goals: list[Goal]) -> dict[str, float]:
    fold_seconds = [
        (_sum_fit_seconds(session, node), _sum_predict_seconds(session, node, rows))
        for node, rows in goals
    ]
    fit_seconds, predict_seconds = np.mean(fold_seconds, axis=0).round(4).tolist()
    return {"fit": fit_seconds, "predict": predict_seconds}


def _sum_fit_seconds(session: Session, root: PlanNode) -> float:
    """Return the training time of all fits below `root`, including those of its inner folds."""
    training_keys = {fit.training_key for fit in iter_fits([root])}
    return sum(session.get_fit_seconds(key) for key in training_keys)


def _sum_predict_seconds(session: Session, root: PlanNode, rows: GoalInput) -> float:
    """Return the time to predict `rows` with the active fits below `root`, counting each once."""
    seconds_by_request = {}
    queue = deque([root])
    while queue:
        node = queue.popleft()
        if isinstance(node, PlannedFit):
            metadata = session.get_outcome(node, rows).metadata
            seconds_by_request[compute_request_key(node, rows)] = metadata["predict_seconds"]
        else:
            queue.extend(session.list_active_members(node))
    return sum(seconds_by_request.values())
