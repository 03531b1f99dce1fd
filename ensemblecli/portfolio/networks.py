"""The portfolio's neural networks. Their sizes and numbers of rounds were chosen by benchmark."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from ensemblecli.models.learners.periodic_net import MAX_PERIODIC_FEATURES, PeriodicNet
from ensemblecli.portfolio.shape import DataShape, ModelDefinition

_MAX_ONE_HOT_ELEMENTS = 50_000_000
"""A network's input matrix is dense, so above this size its categories are target-encoded."""
_MAX_ROWS_FOR_SMALL_BATCHES = 50_000
_MIN_ROUNDS = 10

# Constants of the estimate of a PeriodicNet's training time.
_STEPS_PER_ROUND = 25
_OPERATIONS_PER_SECOND = 8e10
_OVERHEAD_SECONDS_PER_STEP = 2e-4


def build_periodic_network(shape: DataShape) -> ModelDefinition:
    """Return the network with periodic embeddings that every portfolio has."""
    return _build_network(shape)


def build_high_frequency_network(shape: DataShape) -> ModelDefinition | None:
    """Return a network with higher-frequency embeddings, on target-encoded categories."""
    # It gains little on a small classification table, or if so many numeric features divide
    # MAX_PERIODIC_FEATURES that each one gets fewer than the default.
    is_small_classification = shape.is_small and shape.is_classification
    is_embedding_capped = shape.numeric_feature_count * PeriodicNet.waves > MAX_PERIODIC_FEATURES
    has_low_gain = is_small_classification or is_embedding_capped
    if shape.has_many_classes or (has_low_gain and not shape.is_best_preset):
        return None
    return _build_network(shape, extra_params={"frequency": 4}) | {"categories": "target"}


def build_non_periodic_network(shape: DataShape) -> ModelDefinition | None:
    """Return a network without periodic embeddings."""
    has_low_gain = shape.is_classification and (shape.is_small or not shape.is_multiclass)
    if has_low_gain and not shape.is_best_preset:
        return None
    return _build_network(shape, layer_sizes=(96, 96), extra_params={"waves": 0}) | {"scale": True}


def build_wide_network(shape: DataShape) -> ModelDefinition | None:
    """Return a wider network that trains for more rounds, for the `best` preset."""
    if not shape.is_best_preset:
        return None
    return _build_network(
        shape, layer_sizes=(96, 96, 96), round_multiplier=2.5, extra_params={"learning_rate": 0.015}
    )


def build_tanh_network(shape: DataShape) -> ModelDefinition | None:
    """Return an MLP of tanh units, for a small classification table.

    On such a table, the classes can differ in directions that the other networks learn slowly.
    """
    if not (shape.is_small and shape.is_classification):
        return None

    layer_sizes = [128, 64] if shape.is_best_preset else [64, 32]
    weight_count = _count_weights([shape.encoded_feature_count, *layer_sizes, shape.class_count])
    round_count = shape.compute_round_budget(
        total_seconds=6 if shape.is_best_preset else 2,
        seconds_per_round=5e-3 + weight_count * (2e-7 + shape.row_count * 5e-12),
        min_rounds=20,
        max_rounds=400,
    )
    return {
        "type": "mlp",
        "scale": True,
        "early_stopping": {"patience": 20 if shape.is_best_preset else 12},
        "params": {
            "hidden_layer_sizes": layer_sizes,
            "activation": "tanh",
            "batch_size": 32,
            "max_iter": round_count,
            "learning_rate_init": 0.005,
            "alpha": 0.01,
        },
    }


def _build_network(
    shape: DataShape,
    *,
    layer_sizes: Sequence[int] = (64, 64, 64),
    round_multiplier: float = 1,
    extra_params: Mapping[str, Any] = frozendict(),
) -> ModelDefinition:
    """Return a `periodic_net`. `round_multiplier` scales its rounds and its time budget."""
    batch_size = 128 if shape.row_count <= _MAX_ROWS_FOR_SMALL_BATCHES else 512
    if shape.has_many_classes:  # Boosters are slow and weak here, so the networks get their time.
        layer_sizes = [128] * len(layer_sizes)
        batch_size = max(batch_size, 256)
        round_multiplier *= 1.5

    waves_per_feature = extra_params.get("waves", PeriodicNet.waves)
    seconds_per_round = _estimate_round_seconds(shape, layer_sizes, batch_size, waves_per_feature)
    round_count = _compute_round_count(shape, seconds_per_round, round_multiplier)

    definition: ModelDefinition = {"type": "periodic_net", "scale": "robust"}
    if shape.row_count * shape.encoded_feature_count > _MAX_ONE_HOT_ELEMENTS:
        definition["categories"] = "target"
    definition["early_stopping"] = {"patience": max(6, round_count // 8)}
    definition["params"] = {
        "hidden_layer_sizes": list(layer_sizes),
        "batch_size": batch_size,
        "max_iter": round_count,
        **extra_params,
    }
    return definition


def _estimate_round_seconds(
    shape: DataShape, layer_sizes: Sequence[int], batch_size: int, waves_per_feature: int
) -> float:
    embedding_size = min(waves_per_feature * shape.numeric_feature_count, MAX_PERIODIC_FEATURES)
    input_size = shape.encoded_feature_count + embedding_size
    output_size = max(shape.class_count, 1)
    weight_count = _count_weights([input_size, *layer_sizes, output_size])

    gradient_operations = 6 * batch_size * weight_count
    shampoo_operations = 16 * layer_sizes[0] * weight_count
    matrix_seconds = (gradient_operations + shampoo_operations) / _OPERATIONS_PER_SECOND
    return _STEPS_PER_ROUND * (_OVERHEAD_SECONDS_PER_STEP + matrix_seconds)


def _compute_round_count(shape: DataShape, seconds_per_round: float, multiplier: float) -> int:
    """Return the rounds that suffice for the table, or fewer if the time budget runs out first."""
    sufficient_rounds: float
    if shape.is_small:
        sufficient_rounds = 30
        seconds_per_fit = 1
    else:
        sufficient_rounds = 50 * max(1, shape.row_count / 20_000) ** 0.5
        seconds_per_fit = 2
    return shape.compute_round_budget(
        total_seconds=multiplier * shape.fold_count * seconds_per_fit,
        seconds_per_round=seconds_per_round,
        min_rounds=_MIN_ROUNDS,
        max_rounds=int(multiplier * sufficient_rounds),
    )


def _count_weights(layer_sizes: Sequence[int]) -> int:
    """Count the weights of a dense network. `layer_sizes` includes its input and output."""
    return sum(fan_in * fan_out for fan_in, fan_out in itertools.pairwise(layer_sizes))
