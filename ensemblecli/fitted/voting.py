"""Combiners that weight their members: voting, and the default meta model."""

from dataclasses import dataclass

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.fitted.combiner import MemberPredictions
from ensemblecli.operators.arrays import (
    Array,
    clip_values,
    compute_softmax,
    encode_argmax,
    get_namespace,
    normalize_rows,
    restore_width,
)

_MIN_PROBABILITY = 1e-300


def compute_votes(kind: str, predictions: np.ndarray) -> np.ndarray:
    """Return a member's votes: its predictions, one-hot encoded for `hard` and `majority`."""
    if kind in ("hard", "majority"):
        return encode_argmax(predictions)
    return predictions


def average_votes(member_votes: MemberPredictions, weights: np.ndarray) -> Array:
    """Return the weighted mean of `member_votes`, skipping members of weight 0."""
    weighted_votes = (
        votes if weight == 1 else weight * votes
        for weight, votes in zip(weights.tolist(), member_votes, strict=True)
        if weight
    )
    return sum(weighted_votes) / float(weights.sum())


def _compute_median(members: MemberPredictions) -> Array:
    """Return the elementwise median of `members`. Probabilities are normalized afterward."""
    xp = get_namespace(members[0])
    sorted_predictions = xp.sort(xp.stack(list(members)), axis=0)
    lower_rank = (len(members) - 1) // 2
    upper_rank = len(members) // 2
    median = (sorted_predictions[lower_rank, ...] + sorted_predictions[upper_rank, ...]) / 2
    if median.ndim == 1:
        return median

    median = restore_width(median, members[0].shape[1])
    return normalize_rows(clip_values(median, _MIN_PROBABILITY))


@dataclass(frozen=True)
class Vote:
    """Combines members by the weighted mean of their votes, or by their median."""

    kind: str
    weights: np.ndarray
    """One weight per member, including the members of weight 0."""

    def combine(
        self, members: MemberPredictions, features: Features, rows: np.ndarray | None
    ) -> Array:
        """Return the result of the vote among the active members."""
        if len(members) == 1:
            return compute_votes(self.kind, members[0])
        if self.kind == "median":
            return _compute_median(members)
        member_votes = [compute_votes(self.kind, predictions) for predictions in members]
        return average_votes(member_votes, self.weights[self.weights > 0])


@dataclass(frozen=True)
class WeightedSum:
    """The default meta model: a weighted sum of predictions, or of log-probabilities."""

    weights: np.ndarray
    """One weight per member, including the members of weight 0."""
    offset: np.ndarray
    probability_floors: np.ndarray
    """For each member, a constant added to its probabilities. Otherwise an exact 0, as a forest
    can predict, would rule out a class whatever the other members predict."""

    def combine(
        self, members: MemberPredictions, features: Features, rows: np.ndarray | None
    ) -> Array:
        """Return the weighted sum plus `offset`, passed through a softmax for classification."""
        xp = get_namespace(members[0])
        is_active = self.weights > 0
        weights = self.weights[is_active].tolist()
        offset = xp.asarray(self.offset)
        if members[0].ndim == 1:
            total = sum(weight * values for weight, values in zip(weights, members, strict=True))
            return total + offset

        floors = self.probability_floors[is_active].tolist()
        scores = sum(
            weight * xp.log(probabilities + floor)
            for weight, probabilities, floor in zip(weights, members, floors, strict=True)
        )
        return compute_softmax(scores + offset)
