"""Nearest-neighbor predictions under the tie rule of the saved model.

scikit-learn breaks a tie for the last neighbor by the order of its index. The saved model divides
that neighbor's weight among all tied rows, and a run must score the model that will be saved.
"""

from typing import Any

import numpy as np

from ensemblecli.operators.basic import Operator
from ensemblecli.operators.distances import NearestNeighbors

_RELATIVE_TIE_TOLERANCE = 1e-9
_ROUNDING_ERROR_FACTOR = 1e-12
"""The bound on the error of scikit-learn's squared distances, relative to a row's squared norm."""
_OPERATOR_TOLERANCE_FACTOR = 10
"""The safety factor on the operator's own tolerance for ties."""
_MIN_DISTANCE_TO_ERROR_RATIO = 1e4
"""Below this ratio of squared distance to its error, an inverse-distance weight is unreliable."""


def uses_neighbors(estimator: Any) -> bool:
    """Return whether `estimator` is a nearest-neighbor model, or bags or boosts such models."""
    if not type(estimator).__module__.startswith("sklearn."):
        return False
    if type(estimator).__name__.startswith("KNeighbors"):
        return True
    return hasattr(estimator, "estimator_") and uses_neighbors(estimator.estimator_)


def predict_neighbors(estimator: Any, operator: Operator, inputs: np.ndarray) -> np.ndarray:
    """Return `operator(inputs)`, using the estimator's faster search for rows that have no tie."""
    if not isinstance(operator, NearestNeighbors):
        return operator(inputs)

    neighbor_count = operator.neighbor_count
    training_row_count = len(operator.targets)
    if neighbor_count == training_row_count:
        return operator(inputs)
    if neighbor_count > training_row_count:
        raise ValueError(
            f"n_neighbors is {neighbor_count}, but a fold trains on {training_row_count} rows"
        )

    # One extra neighbor shows whether the last one is tied.
    distances, indices = estimator.kneighbors(inputs, neighbor_count + 1)
    is_ambiguous = _find_ambiguous_rows(operator, inputs, distances)

    weights = np.ones((len(inputs), neighbor_count))
    if operator.is_distance_weighted:
        weights /= np.where(is_ambiguous[:, None], 1.0, distances[:, :-1])
    neighbor_indices = indices[:, :-1]
    weighted_sums = np.einsum("ij,ijk->ik", weights, operator.targets[neighbor_indices])
    output = weighted_sums / weights.sum(axis=1, keepdims=True)

    if is_ambiguous.any():
        unique_inputs, inverse = np.unique(inputs[is_ambiguous], axis=0, return_inverse=True)
        output[is_ambiguous] = operator(unique_inputs)[inverse]
    return output


def _find_ambiguous_rows(
    operator: NearestNeighbors, inputs: np.ndarray, distances: np.ndarray
) -> np.ndarray:
    """Return a mask of the rows for which a tie or rounding could change the prediction.

    `distances` has shape `(row_count, neighbor_count + 1)`, and each row is ascending.
    """
    squared_distances = distances**2
    squared_norms = np.einsum("ij,ij->i", inputs, inputs)
    max_errors = (
        _ROUNDING_ERROR_FACTOR * squared_norms
        + _OPERATOR_TOLERANCE_FACTOR * operator.absolute_tolerance
    )

    last_included = squared_distances[:, -2]
    first_excluded = squared_distances[:, -1]
    tolerances = max_errors + _RELATIVE_TIE_TOLERANCE * first_excluded
    is_ambiguous = first_excluded - last_included <= tolerances
    if operator.is_distance_weighted:
        is_ambiguous |= squared_distances[:, 0] <= _MIN_DISTANCE_TO_ERROR_RATIO * max_errors
    return is_ambiguous
