"""The rules of a vote, whose weights are either fixed or searched for."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.ensembles.rule import Rule
from ensemblecli.fitted.combiner import MemberPredictions
from ensemblecli.fitted.voting import Vote, average_votes, compute_votes
from ensemblecli.metrics import EPSILON

_GREEDY_ROUNDS = 25
_MAX_GRID_TOTAL_WEIGHT = 10
_MAX_GRID_SIZE = 1500

_LossFunction = Callable[[np.ndarray], float]
"""The loss of a weighted average of the members' votes."""


@dataclass(frozen=True)
class FixedWeightsRule(Rule):
    """A vote with known weights, which has nothing to learn."""

    kind: str
    """`soft`, `hard`, `majority` or `median`."""
    weights: tuple[float, ...]
    needs_predictions = False

    def learn(self, member_predictions: MemberPredictions, data: Dataset) -> Vote:
        return Vote(self.kind, np.array(self.weights, float))


@dataclass(frozen=True)
class WeightSearchRule(Rule):
    """A vote with the weights that optimize `metric` on the held-out predictions."""

    kind: str
    """`soft`, `hard` or `majority`."""
    method: str
    """`greedy`, `grid`, or `best`, which puts all the weight on the best member."""
    metric: str
    may_drop_members = True

    def learn(self, member_predictions: MemberPredictions, data: Dataset) -> Vote:
        votes, compute_loss = self._build_objective(member_predictions, data)
        if self.method == "greedy":
            return Vote(self.kind, _select_weights_greedily(votes, compute_loss))

        candidates = np.eye(len(votes)) if self.method == "best" else _iter_weight_grid(len(votes))
        best_weights = min(
            candidates, key=lambda weights: compute_loss(average_votes(votes, weights))
        )
        return Vote(self.kind, best_weights)

    def _build_objective(
        self, member_predictions: MemberPredictions, data: Dataset
    ) -> tuple[MemberPredictions, _LossFunction]:
        """Return each member's votes, and the function that computes the loss of their average."""
        votes = [compute_votes(self.kind, predictions) for predictions in member_predictions]
        if self.metric == "log_loss":
            return _build_log_loss_objective(votes, data)

        metric = data.metrics[self.metric]

        def compute_loss(averaged_votes: np.ndarray) -> float:
            predictions = data.build_predictions(averaged_votes)
            if self.kind == "majority":
                predictions = predictions.abstain_without_majority()
            return metric.compute_loss(predictions)

        return votes, compute_loss


def _build_log_loss_objective(
    votes: MemberPredictions, data: Dataset
) -> tuple[MemberPredictions, _LossFunction]:
    """Keep only the votes for the true class, so that the cost does not grow with the classes."""
    row_indices = np.arange(len(data))
    true_class_votes = [member_votes[row_indices, data.y_true] for member_votes in votes]
    average_over_rows = data.build_predictions(votes[0]).average

    def compute_loss(probabilities: np.ndarray) -> float:
        return average_over_rows(-np.log(probabilities.clip(EPSILON)))

    return true_class_votes, compute_loss


def _select_weights_greedily(votes: MemberPredictions, compute_loss: _LossFunction) -> np.ndarray:
    """Run ensemble selection with replacement (Caruana et al., 2004).

    Return how often each member had been selected at the round with the lowest loss.
    """
    selection_counts = np.zeros(len(votes))
    vote_sum = np.zeros_like(votes[0])
    best_loss = np.inf
    best_weights = np.ones(len(votes))
    for ensemble_size in range(1, _GREEDY_ROUNDS + 1):
        losses = [compute_loss((vote_sum + member_votes) / ensemble_size) for member_votes in votes]
        member_index = int(np.argmin(losses))
        selection_counts[member_index] += 1
        vote_sum += votes[member_index]
        if losses[member_index] < best_loss:
            best_loss = losses[member_index]
            best_weights = selection_counts.copy()
    return best_weights


def _iter_weight_grid(member_count: int) -> Iterator[np.ndarray]:
    """Yield equal weights, then every vector of integer weights that sum to a fixed total."""
    yield np.ones(member_count)
    total_weight = _choose_grid_total_weight(member_count)
    for indices in itertools.combinations_with_replacement(range(member_count), total_weight):
        yield np.bincount(indices, minlength=member_count).astype(float)


def _choose_grid_total_weight(member_count: int) -> int:
    """Return the largest total weight whose grid has at most `_MAX_GRID_SIZE` points, or 1."""
    for total_weight in range(_MAX_GRID_TOTAL_WEIGHT, 1, -1):
        if math.comb(total_weight + member_count - 1, total_weight) <= _MAX_GRID_SIZE:
            return total_weight
    return 1
