"""Conversion of an XGBoost booster to operators, from its JSON format."""

import json
from typing import Any

import numpy as np

from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.models.backends.tree_conversion import TreeNodes, sum_trees, sum_trees_exactly
from ensemblecli.operators.basic import (
    Activation,
    Operator,
    UnsupportedModelError,
    build_probability_link,
    chain_operators,
)

_LOG_LINK_OBJECTIVES = ("count:poisson", "reg:gamma", "reg:tweedie")
_LOGIT_LINK_OBJECTIVES = ("binary:logistic", "reg:logistic")


def convert_xgboost_booster(booster: Any, class_count: int, options: ConversionOptions) -> Operator:
    """Convert `booster` to operators, or raise UnsupportedModelError."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    model = learner["gradient_booster"]["model"]
    trees = _parse_trees(model, options.round_count)
    output_indices = model["tree_info"][: len(trees)]
    objective = learner["objective"]["name"]
    base_score = np.array(json.loads(learner["learner_model_param"]["base_score"]), np.float32)

    if options.is_exact:
        bias, activations = _build_float32_link(objective, base_score, class_count)
        margins = sum_trees_exactly(trees, output_indices, factor=1.0, bias=bias, dtype=np.float32)
        return chain_operators(margins, *activations)

    bias, link = _build_link(objective, base_score.astype(float), class_count)
    return chain_operators(sum_trees(trees, output_indices, bias=bias), link)


def _build_link(
    objective: str, base_score: np.ndarray, class_count: int
) -> tuple[np.ndarray, Operator]:
    """Return `base_score` as a margin, and the operator that maps margins to predictions."""
    if objective in _LOG_LINK_OBJECTIVES:
        return np.log(base_score), Activation("exp")
    if objective in _LOGIT_LINK_OBJECTIVES:
        link = build_probability_link(class_count) if class_count else Activation("logistic")
        return np.log(base_score / (1 - base_score)), link
    link = build_probability_link(class_count) if class_count else Activation("identity")
    return base_score, link


def _build_float32_link(
    objective: str, base_score: np.ndarray, class_count: int
) -> tuple[np.ndarray, list[Activation]]:
    """Return the equivalent of `_build_link` in XGBoost's exact float32 arithmetic."""
    if objective in _LOG_LINK_OBJECTIVES:
        return np.log(base_score, dtype=float), [Activation("exp_float32")]
    if objective in _LOGIT_LINK_OBJECTIVES:
        activations = [Activation("logistic_float32")]
        if class_count:
            activations.append(Activation("with_complement"))
        return -np.log(1 / base_score - 1, dtype=float), activations
    activations = [Activation("softmax_float32")] if class_count else []
    return base_score, activations


def _parse_trees(model: dict[str, Any], round_count: int | None) -> list[TreeNodes]:
    """Parse the trees of the first `round_count` rounds, or of all rounds if it is None."""
    trees = model["trees"]
    if trees and int(trees[0]["tree_param"]["size_leaf_vector"]) > 1:
        raise UnsupportedModelError("multi_strategy: multi_output_tree")

    cumulative_tree_counts = model["iteration_indptr"]
    trained_round_count = len(cumulative_tree_counts) - 1
    if not round_count or round_count > trained_round_count:
        round_count = trained_round_count
    tree_count = cumulative_tree_counts[round_count]

    weights = model.get("weight_drop") or [1.0] * tree_count  # Only DART weights its trees.
    return [
        _parse_tree(tree, weight) for tree, weight in zip(trees[:tree_count], weights, strict=False)
    ]


def _parse_tree(tree: dict[str, Any], weight: float) -> TreeNodes:
    levels_right = {}
    for node, start, size in zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    ):
        levels_right[node] = tree["categories"][start : start + size]

    # This array holds the threshold of a split, and the value of a leaf.
    conditions = np.array(tree["split_conditions"], np.float32)
    return TreeNodes(
        left=np.array(tree["left_children"]),
        right=np.array(tree["right_children"]),
        features=np.array(tree["split_indices"]),
        thresholds=np.nextafter(conditions, -np.inf),  # XGBoost tests `<`, and `TreeNodes` `<=`.
        missing_left=np.array(tree["default_left"]),
        values=conditions.astype(float) * weight,
        levels_right=levels_right,
    )
