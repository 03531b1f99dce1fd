"""Conversion of scikit-learn's trees, forests and gradient boosting models to operators.

Throughout, `class_count` is the number of training classes, or 0 for regression.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.models.backends.tree_conversion import TreeNodes, index_leaves, sum_trees
from ensemblecli.operators.arrays import Array
from ensemblecli.operators.basic import (
    Activation,
    Affine,
    Operator,
    TableSum,
    build_probability_link,
    chain_operators,
)

_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_MIN_DIVISOR = 1e-300


def is_tree(estimator: Any) -> bool:
    """Return whether `estimator` is a single trained decision tree."""
    return hasattr(estimator, "tree_")


def convert_tree(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    """Convert a single decision tree."""
    return average_trees([estimator], class_count, options)


def convert_forest(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    """Convert a random forest or an extra-trees model."""
    return average_trees(estimator.estimators_[: options.round_count], class_count, options)


def average_trees(
    estimators: Sequence[Any],
    class_count: int,
    options: ConversionOptions,
    feature_subsets: Sequence[Any] | None = None,
) -> Operator:
    """Return an operator that averages the predictions of decision trees.

    `feature_subsets` has the input indices that each tree was trained on. None means all inputs.
    """
    if feature_subsets is None:
        feature_subsets = [None] * len(estimators)
    trees = [
        _extract_nodes(estimator, class_count, feature_indices)
        for estimator, feature_indices in zip(estimators, feature_subsets, strict=True)
    ]

    divide_by_count = Affine(1.0, np.zeros(1), divisor=len(trees))
    if class_count:
        # The sum is in float64, which preserves exact ties between classes.
        return chain_operators(_sum_vector_leaves(trees), divide_by_count)

    output_indices = [0] * len(trees)
    if options.is_exact:
        return chain_operators(sum_trees(trees, output_indices, is_exact=True), divide_by_count)
    return sum_trees(trees, output_indices, factor=1 / len(trees))


def concatenate_trees(estimators: Sequence[Any], options: ConversionOptions) -> Operator:
    """Return an operator with one output for each regression tree."""
    trees = [_extract_nodes(estimator) for estimator in estimators]
    return sum_trees(trees, np.arange(len(trees)), is_exact=options.is_exact)


def sum_tree_votes(estimators: Sequence[Any], class_count: int, weights: np.ndarray) -> Operator:
    """Return an operator that adds the weight of each tree to the class that it predicts."""
    voting_trees = []
    for estimator, weight in zip(estimators, weights, strict=True):
        tree = _extract_nodes(estimator, class_count)
        predicted_classes = tree.values.argmax(axis=1)
        votes = weight * np.eye(class_count)[predicted_classes]
        voting_trees.append(replace(tree, values=votes))
    return _sum_vector_leaves(voting_trees)


def _sum_vector_leaves(trees: Sequence[TreeNodes]) -> Operator:
    """Return the sum of trees with vector leaves, as lookups in a table of the distinct leaves."""
    leaf_values = np.concatenate([tree.leaf_values for tree in trees])
    # A random projection hashes each leaf, so that `np.unique` compares scalars.
    hashes = leaf_values @ np.random.default_rng(0).uniform(1, 2, leaf_values.shape[1])
    _, first_indices, table_indices = np.unique(hashes, return_index=True, return_inverse=True)
    return chain_operators(index_leaves(trees, table_indices), TableSum(leaf_values[first_indices]))


def _extract_nodes(
    estimator: Any, class_count: int = 0, feature_indices: np.ndarray | None = None
) -> TreeNodes:
    """Extract a decision tree, which was trained on the inputs `feature_indices` or on all.

    For a classifier, `values` has probabilities of shape `(node_count, class_count)`.
    """
    state = estimator.tree_.__getstate__()
    nodes = state["nodes"]

    values = state["values"][:, 0]
    if class_count:
        probabilities = values / values.sum(axis=1, keepdims=True).clip(_MIN_DIVISOR)
        values = probabilities @ np.eye(class_count)[estimator.classes_.astype(int)]
    else:
        values = values[:, 0]

    features = nodes["feature"]
    if feature_indices is not None:
        features = feature_indices[features.clip(0)]  # A leaf has a negative feature.

    return TreeNodes(
        left=nodes["left_child"],
        right=nodes["right_child"],
        features=features,
        # scikit-learn compares float32 inputs with float64 thresholds. Rounding down is equivalent.
        thresholds=_round_down_to_float32(nodes["threshold"]),
        missing_left=nodes["missing_go_to_left"],
        values=values,
    )


def _round_down_to_float32(values: np.ndarray) -> np.ndarray:
    nearest = values.astype(np.float32)
    return np.where(nearest > values, np.nextafter(nearest, -np.inf), nearest)


def convert_gradient_boosting(
    estimator: Any, class_count: int, options: ConversionOptions
) -> Operator:
    """Convert a GradientBoostingClassifier or GradientBoostingRegressor."""
    stages = estimator.estimators_[: options.round_count]
    trees = [_extract_nodes(tree) for stage in stages for tree in stage]
    output_indices = np.arange(len(trees)) % len(stages[0])

    factor = estimator.learning_rate
    if estimator.loss == "exponential":
        factor = 2 * factor  # The trees of this loss predict half the log-odds.
    bias = _compute_initial_scores(estimator, class_count)
    scores = sum_trees(trees, output_indices, factor, bias, is_exact=options.is_exact)

    if class_count:
        return chain_operators(scores, build_probability_link(class_count))
    return scores


def _compute_initial_scores(estimator: Any, class_count: int) -> Array:
    """Return the scores of a gradient boosting model before its first round."""
    if estimator.init_ == "zero":
        return 0.0
    if not class_count:
        return estimator.init_.constant_.ravel()

    log_priors = np.log(estimator.init_.class_prior_.clip(_FLOAT32_EPSILON, 1 - _FLOAT32_EPSILON))
    if class_count == 2:
        return log_priors[1] - log_priors[0]
    return log_priors


def convert_histogram_boosting(
    estimator: Any, class_count: int, options: ConversionOptions
) -> Operator:
    """Convert a HistGradientBoostingClassifier or HistGradientBoostingRegressor."""
    if estimator.is_categorical_ is None:
        feature_indices = np.arange(estimator.n_features_in_)
    else:  # The estimator moves the categorical inputs to the front.
        feature_indices = np.argsort(~estimator.is_categorical_, kind="stable")

    stages = estimator._predictors[: options.round_count]
    trees = [_extract_histogram_nodes(tree, feature_indices) for stage in stages for tree in stage]
    output_indices = np.arange(len(trees)) % len(stages[0])
    bias = estimator._baseline_prediction.ravel()
    scores = sum_trees(trees, output_indices, bias=bias, is_exact=options.is_exact)

    if class_count:
        return chain_operators(scores, build_probability_link(class_count))
    has_log_link = estimator.loss in ("poisson", "gamma")
    return chain_operators(scores, Activation("exp" if has_log_link else "identity"))


def _extract_histogram_nodes(predictor: Any, feature_indices: np.ndarray) -> TreeNodes:
    """Extract a `TreePredictor`. `feature_indices` maps its features to the estimator's inputs."""
    nodes = predictor.nodes
    tree = TreeNodes(
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
        right=nodes["right"].astype(int),
        features=feature_indices[nodes["feature_idx"]],
        thresholds=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        values=nodes["value"],
    )

    # The category codes are consecutive from 0, so the estimator's ordinal encoding preserves them.
    bitset_bytes = np.ascontiguousarray(predictor.raw_left_cat_bitsets, "<u4").view(np.uint8)
    bitsets = np.unpackbits(bitset_bytes, axis=1, bitorder="little")
    levels_left = {}
    for node in np.flatnonzero(nodes["is_categorical"] & ~tree.is_leaf).tolist():
        bitset_index = nodes["bitset_idx"][node]
        levels_left[node] = np.flatnonzero(bitsets[bitset_index]).tolist()
    return tree.swap_categorical_splits(levels_left)
