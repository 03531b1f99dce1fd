"""A neural network that receives each numeric input both directly and as periodic features.

The learned periodic features let it fit sharp changes in one input, as trees do (Gorishniy et al.,
2022). A learned gate on each input lets it suppress irrelevant ones (Holzmüller et al., 2024).
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ensemblecli.metrics import resolve_weights
from ensemblecli.models.backends.base import TrainingData
from ensemblecli.models.learners.base import BuiltinEstimator, build_target_matrix
from ensemblecli.models.learners.network import Network
from ensemblecli.models.learners.optimizer import Optimizer
from ensemblecli.models.stopping import ValidationSet
from ensemblecli.operators.arrays import apply_in_batches
from ensemblecli.operators.basic import Operator

MAX_PERIODIC_FEATURES = 256
_MAX_LAYERS = 20
_MAX_LAYER_SIZE = 4096

_MIN_DISTINCT_VALUES = 5
"""An input with fewer distinct values in a sample of the rows gets no periodic features."""
_MAX_SAMPLE_ROWS = 1000

_STEPS_PER_ROUND = 25
_AVERAGING_INTERVAL = 5
"""The number of optimizer steps between updates of the moving average of the weights."""
_AVERAGING_DECAY_POWER = 8
"""The degree of polynomial-decay averaging. A higher degree favors the recent weights."""
_MIN_AVERAGING_RATE = 0.03


@dataclass(frozen=True)
class PeriodicNet(BuiltinEstimator):
    """The estimator of the model type `periodic_net`."""

    hidden_layer_sizes: Sequence[int] = (64, 64, 64)
    waves: int = 8
    """The number of periodic features per input, reduced to stay within MAX_PERIODIC_FEATURES."""
    frequency: float = 1.5
    """The standard deviation of the initial frequencies."""
    learning_rate: float = 0.02
    weight_decay: float = 0.06
    batch_size: int = 128
    max_iter: int = 20
    """The maximum number of rounds, each of `_STEPS_PER_ROUND` minibatches."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_parameter(
            "hidden_layer_sizes",
            _are_valid_layer_sizes(self.hidden_layer_sizes),
            f"a list of 1 to {_MAX_LAYERS} sizes, each up to {_MAX_LAYER_SIZE:,}",
        )
        self.check_integer("waves", minimum=0, maximum=MAX_PERIODIC_FEATURES)
        self.check_integer("batch_size", minimum=1, maximum=100_000)
        self.check_number("frequency", minimum=0, maximum=100)
        self.check_number("learning_rate", minimum=1e-6, maximum=1)
        self.check_number("weight_decay", minimum=0, maximum=1)

    def train(self, training: TrainingData) -> Operator:
        """Train the network, and both validate and return a moving average of its weights."""
        batch = training.batch
        row_count = len(batch.y)
        batch_size = min(self.batch_size, row_count)
        rng = np.random.default_rng(self.random_state)

        x = batch.inputs.astype(np.float32)
        targets = build_target_matrix(training)
        y = targets.astype(np.float32)
        # With this scale, the weights of a minibatch sum to 1 on average.
        weight = resolve_weights(batch.weight, row_count)
        weight = (weight / weight.mean() / batch_size).astype(np.float32)

        target_mean = np.average(targets, axis=0, weights=weight)
        network = Network.initialize(
            input_count=x.shape[1],
            periodic_inputs=self._select_periodic_inputs(x),
            frequency_std=self.frequency,
            hidden_layer_sizes=self.hidden_layer_sizes,
            output_bias=np.log(target_mean) if training.class_count else target_mean,
            rng=rng,
        )
        averaged_network = Network.from_parameters(
            network.periodic_inputs, [parameter.copy() for parameter in network.parameters]
        )
        optimizer = Optimizer(
            network.parameters, network.parameter_groups, self.learning_rate, self.weight_decay
        )

        minibatches = _iter_minibatches(row_count, batch_size, rng)
        for round_number in range(1, self.max_iter + 1):
            for indices in itertools.islice(minibatches, _STEPS_PER_ROUND):
                optimizer.step(network.compute_gradients(x[indices], y[indices], weight[indices]))
                if optimizer.step_count % _AVERAGING_INTERVAL == 0:
                    update_count = optimizer.step_count // _AVERAGING_INTERVAL
                    _update_average(averaged_network, network, update_count)

            for validation in training.validation_sets:
                if _is_evaluation_due(validation, round_number, batch_size):
                    _evaluate_network(averaged_network, validation, round_number)
            if training.is_stopped:
                break
        return averaged_network.to_operator()

    def _select_periodic_inputs(self, x: np.ndarray) -> np.ndarray:
        """Return the index of the input for each periodic feature."""
        stride = len(x) // _MAX_SAMPLE_ROWS + 1
        distinct_counts = np.array([len(np.unique(column)) for column in x[::stride].T])
        continuous_inputs = np.flatnonzero(distinct_counts >= _MIN_DISTINCT_VALUES)
        max_features_per_input = MAX_PERIODIC_FEATURES // max(len(continuous_inputs), 1)
        return np.tile(continuous_inputs, min(self.waves, max_features_per_input))


def _are_valid_layer_sizes(sizes: object) -> bool:
    if not isinstance(sizes, list | tuple) or not 1 <= len(sizes) <= _MAX_LAYERS:
        return False
    return all(type(size) is int and 1 <= size <= _MAX_LAYER_SIZE for size in sizes)


def _iter_minibatches(
    row_count: int, batch_size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield row indices indefinitely, reshuffling each epoch and dropping its incomplete batch."""
    rows_per_epoch = row_count - row_count % batch_size
    while True:
        yield from rng.permutation(row_count)[:rows_per_epoch].reshape(-1, batch_size)


def _update_average(averaged_network: Network, network: Network, update_count: int) -> None:
    """Move the parameters of `averaged_network` toward those of `network`, in place."""
    # The rate starts at 1 and decays, so that the random initialization has little influence.
    rate = (_AVERAGING_DECAY_POWER + 1) / (update_count + _AVERAGING_DECAY_POWER)
    rate = max(rate, _MIN_AVERAGING_RATE)
    for average, parameter in zip(averaged_network.parameters, network.parameters, strict=True):
        average += rate * (parameter - average)


def _is_evaluation_due(validation: ValidationSet, round_number: int, batch_size: int) -> bool:
    if validation.is_stopped:
        return False
    # Evaluating a large set after every round would take longer than the training.
    interval = len(validation.batch.y) // (_STEPS_PER_ROUND * batch_size) + 1
    return round_number == 1 or round_number % interval == 0


def _evaluate_network(network: Network, validation: ValidationSet, round_number: int) -> None:
    """Record the loss of `network` on `validation`, and take a snapshot if it is the best."""
    inputs = validation.batch.inputs.astype(np.float32)
    output = apply_in_batches(network.predict, inputs, network.embedding_width)
    is_best = validation.record_loss(round_number, validation.compute_loss(output))
    if is_best:
        validation.snapshot = network.to_operator()
