"""The default meta: a non-negative weight per member and, for classification, an offset per class.

For classification it weights log-probabilities, so it can sharpen or soften the members as well as
mix them. With so few parameters it can hardly overfit, and each single member is a special case.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import minimize, nnls

from ensemblecli.data.dataset import Dataset
from ensemblecli.ensembles.rule import Rule
from ensemblecli.fitted.combiner import MemberPredictions
from ensemblecli.fitted.voting import WeightedSum

_MIN_WEIGHT_FRACTION = 0.01
"""A member with less than this fraction of the total weight is dropped."""
_FALLBACK_WEIGHT = 1e-9
"""Each member's weight if the optimum is all zeros, since a combiner needs an active member."""

# L2 penalties toward equal weights and zero offsets, each comparable to the loss of a few rows.
# They keep the parameters finite on separable or tiny data.
_L2_PENALTY_WEIGHTS = 2.0
_L2_PENALTY_SINGLE_WEIGHT = 0.1
"""A single member is only being calibrated, so its weight is barely penalized."""
_L2_PENALTY_OFFSETS = 10.0
_L2_PENALTY_REGRESSION = 10.0

# Votes and trees have coarse probabilities: their 0 means "less than one in a few hundred".
_ZERO_PROBABILITY_THRESHOLD = 1e-200
_MAX_ZERO_FRACTION = 1e-3
"""A member with a larger fraction of zero probabilities is coarse, and gets a higher floor."""
_COARSE_FLOOR = 0.005
_MAX_TOTAL_FLOOR = 0.1
"""The limit on the sum of a coarse member's floors over all the classes."""


@dataclass(frozen=True)
class DefaultMetaRule(Rule):
    """The rule of a stack or blend that has no `meta`."""

    may_drop_members = True

    def learn(self, member_predictions: MemberPredictions, data: Dataset) -> WeightedSum:
        if data.target.is_regression:
            combiner = _fit_regression_weights(member_predictions, data)
        else:
            combiner = fit_log_probability_weights(member_predictions, data)

        is_retained = combiner.weights >= _MIN_WEIGHT_FRACTION * combiner.weights.sum()
        is_negligible = ~is_retained & (combiner.weights != 0)
        if not is_negligible.any() or not is_retained.any():
            return combiner

        # Refit on the retained members, and give the others weight 0.
        reduced_combiner = self.learn(list(np.array(member_predictions)[is_retained]), data)
        weights = np.zeros(len(member_predictions))
        weights[is_retained] = reduced_combiner.weights
        return WeightedSum(weights, reduced_combiner.offset, combiner.probability_floors)


def fit_log_probability_weights(
    member_predictions: MemberPredictions,
    data: Dataset,
    *,
    probability_floor: float = 1e-4,
    fit_offsets: bool = True,
) -> WeightedSum:
    """Fit `softmax(sum(weight * log(probabilities + floor)) + offsets)` by penalized log loss.

    `probability_floor` is the floor of the members that are not coarse. With `fit_offsets=False`,
    the offsets are fixed at 0.
    """
    floors = _choose_probability_floors(member_predictions, data, probability_floor)
    log_probabilities = np.array(
        [
            np.log(probabilities + floor).T
            for probabilities, floor in zip(member_predictions, floors, strict=True)
        ]
    )
    log_probabilities -= log_probabilities.mean(axis=1, keepdims=True)
    member_count, class_count, row_count = log_probabilities.shape
    sample_weight = data.relative_weight
    true_class_index = (data.y_true, np.arange(row_count))

    # The parameter vector is the members' weights, followed by the classes' offsets.
    prior_mean = np.append(np.full(member_count, 1 / member_count), np.zeros(class_count))
    penalties = _compute_l2_penalties(log_probabilities)

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = parameters[:member_count]
        offsets = parameters[member_count:]
        logits = np.tensordot(weights, log_probabilities, 1) + offsets[:, None]
        logits -= logits.max(axis=0)
        exponentials = np.exp(logits)
        normalizers = exponentials.sum(axis=0)
        deviations = parameters - prior_mean
        log_loss = sample_weight @ (np.log(normalizers) - logits[true_class_index])
        loss = log_loss + penalties @ deviations**2

        # sample_weight * (softmax - one-hot target), computed in place.
        logit_gradients = exponentials
        logit_gradients *= sample_weight / normalizers
        logit_gradients[true_class_index] -= sample_weight
        weight_gradient = np.tensordot(log_probabilities, logit_gradients, 2)
        offset_gradient = logit_gradients.sum(axis=1)
        gradient = np.append(weight_gradient, offset_gradient) + 2 * penalties * deviations
        return loss / row_count, gradient / row_count

    weight_bounds = (0, None)
    offset_bounds = (None, None) if fit_offsets else (0, 0)
    bounds = [weight_bounds] * member_count + [offset_bounds] * class_count
    result = minimize(
        compute_loss_and_gradient, prior_mean, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-8
    )

    weights = result.x[:member_count]
    if not weights.any():
        weights = np.full(member_count, _FALLBACK_WEIGHT)
    return WeightedSum(weights, offset=result.x[member_count:], probability_floors=floors)


def _choose_probability_floors(
    member_predictions: MemberPredictions, data: Dataset, default_floor: float
) -> np.ndarray:
    """Return the value to add to each member's probabilities before taking their logarithm."""
    is_coarse = [
        np.mean(probabilities < _ZERO_PROBABILITY_THRESHOLD) > _MAX_ZERO_FRACTION
        for probabilities in member_predictions
    ]
    coarse_floor = min(_COARSE_FLOOR, _MAX_TOTAL_FLOOR / len(data.target.classes))
    return np.where(is_coarse, coarse_floor, default_floor)


def _compute_l2_penalties(log_probabilities: np.ndarray) -> np.ndarray:
    """Return the penalty of each member's weight, followed by that of each class's offset."""
    member_count, class_count, _ = log_probabilities.shape
    weight_penalty = _L2_PENALTY_WEIGHTS if member_count > 1 else _L2_PENALTY_SINGLE_WEIGHT
    # Inputs on a small scale need large weights, so the penalty shrinks with their mean square.
    weight_penalty *= min(1.0, float((log_probabilities**2).mean()))
    return np.append(
        np.full(member_count, weight_penalty), np.full(class_count, _L2_PENALTY_OFFSETS)
    )


def _fit_regression_weights(member_predictions: MemberPredictions, data: Dataset) -> WeightedSum:
    """Fit non-negative weights that sum to 1, by penalized least squares."""
    sample_weight = data.relative_weight
    member_count = len(member_predictions)

    # With weights that sum to 1, the ensemble's residual is the weighted sum of the members'.
    residuals = np.column_stack(member_predictions) - data.y[:, None]
    best_rmse = np.sqrt((sample_weight @ residuals**2).min() / len(data))
    if best_rmse:
        residuals /= best_rmse

    # Under the same constraint, a penalty on the squared weights favors equal weights.
    penalty_rows = np.eye(member_count) * np.sqrt(_L2_PENALTY_REGRESSION)
    design = np.vstack([residuals * np.sqrt(sample_weight)[:, None], penalty_rows])
    # The square R factor has the same least-squares solution. The appended row, with its large
    # coefficient, imposes sum(weights) = 1.
    constraint_scale = np.sqrt(len(data))
    design = np.vstack([np.linalg.qr(design, mode="r"), np.full(member_count, constraint_scale)])
    targets = np.append(np.zeros(member_count), constraint_scale)

    weights, _ = nnls(design, targets, maxiter=100 * member_count)
    return WeightedSum(
        weights / weights.sum(), offset=np.zeros(1), probability_floors=np.zeros(member_count)
    )
