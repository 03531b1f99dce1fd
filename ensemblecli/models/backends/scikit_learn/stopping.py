"""Early stopping for scikit-learn's boosters and MLPs, which have no callback for it."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from ensemblecli.models.backends.base import TrainingData
from ensemblecli.models.stopping import ValidationSet

_INITIAL_ROUND_COUNT = 100
_STEPS_PER_ROUND = 25
"""An MLP's minibatches per round. It is fixed, so that `patience` is independent of table size."""
_AUTO_BATCH_SIZE = 200
"""The size that scikit-learn uses for `batch_size="auto"`."""
_MIN_AVERAGING_RATE = 0.1
_TRAINING_STATE_ATTRIBUTES = ("_optimizer", "_random_state", "_best_coefs", "_best_intercepts")


def iter_staged_outputs(estimator: Any, inputs: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a booster's probabilities or predicted values after each round."""
    if hasattr(estimator, "staged_predict_proba"):
        return estimator.staged_predict_proba(inputs)
    return estimator.staged_predict(inputs)


def train_booster(estimator: Any, training: TrainingData, rounds_parameter: str) -> Any:
    """Train a booster until every validation set has stopped, or up to its round limit.

    Staged predictions are available only after `fit`, so it refits with twice the rounds each time.
    """
    batch = training.batch
    max_rounds = getattr(estimator, rounds_parameter)
    round_count = _INITIAL_ROUND_COUNT
    while True:
        estimator.set_params(**{rounds_parameter: min(round_count, max_rounds)})
        estimator.fit(batch.inputs, batch.y, **batch.weight_arguments)

        for validation in training.validation_sets:
            outputs = iter_staged_outputs(estimator, validation.batch.inputs)
            for round_number, output in enumerate(outputs, start=1):
                validation.record_loss(round_number, validation.compute_loss(output))

        if round_count >= max_rounds or training.is_stopped:
            return estimator
        round_count *= 2


def train_mlp(estimator: Any, training: TrainingData) -> Any:
    """Train an MLP one round at a time, and return a copy with a moving average of its weights.

    The validation sets evaluate that average too.
    """
    batch = training.batch
    inputs = batch.inputs.astype(np.float32)
    y = batch.y if training.class_count else batch.y.astype(np.float32)
    class_arguments = {"classes": np.arange(training.class_count)} if training.class_count else {}

    # With an integer `random_state`, each `partial_fit` would restart the random sequence.
    seed = estimator.random_state
    rng = np.random.RandomState(seed)
    estimator.random_state = rng

    batch_size = _AUTO_BATCH_SIZE if estimator.batch_size == "auto" else estimator.batch_size
    estimator.batch_size = min(batch_size, len(y))
    rows_per_round = _STEPS_PER_ROUND * estimator.batch_size

    averaged_mlp = None
    for round_number in range(1, estimator.max_iter + 1):
        row_indices = np.resize(rng.permutation(len(y)), rows_per_round)
        fit_arguments = dict(class_arguments)
        if batch.weight is not None:
            fit_arguments["sample_weight"] = batch.weight[row_indices]
        estimator.partial_fit(inputs[row_indices], y[row_indices], **fit_arguments)

        averaging_rate = max(2 / (round_number + 1), _MIN_AVERAGING_RATE)
        averaged_mlp = _average_weights(averaged_mlp, estimator, averaging_rate, seed)
        for validation in training.validation_sets:
            if not validation.is_stopped:
                _evaluate_mlp(averaged_mlp, validation, round_number)
        if training.is_stopped:
            break
    return averaged_mlp


def _evaluate_mlp(mlp: Any, validation: ValidationSet, round_number: int) -> None:
    """Record the loss of `mlp` on `validation`, and keep it as the snapshot if it is the best."""
    inputs = validation.batch.inputs.astype(np.float32)
    output = mlp.predict_proba(inputs) if validation.class_count else mlp.predict(inputs)
    is_best = validation.record_loss(round_number, validation.compute_loss(output))
    if is_best:
        validation.snapshot = mlp


def _average_weights(previous_average: Any, mlp: Any, rate: float, seed: Any) -> Any:
    """Return a copy of `mlp` whose weights are those of `previous_average` moved toward its own.

    `previous_average` is None in the first round. The copy has no training state.
    """
    if previous_average is None:
        previous_average = mlp

    average = copy.copy(mlp)
    for name in ("coefs_", "intercepts_"):
        layers = zip(getattr(previous_average, name), getattr(mlp, name), strict=True)
        setattr(average, name, [old + rate * (new - old) for old, new in layers])

    average.random_state = seed
    for name in _TRAINING_STATE_ATTRIBUTES:
        vars(average).pop(name, None)
    return average
