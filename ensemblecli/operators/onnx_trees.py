"""Tracing of decision trees as ONNX's TreeEnsemble operator."""

from typing import Any

import ndonnx
import numpy as np
from spox.opset.ai.onnx.ml.v5 import tree_ensemble

from ensemblecli.operators.arrays import Array, make_zeros
from ensemblecli.operators.tree_arrays import LEAF, TreeArrays

# Values of TreeEnsemble's attribute `nodes_modes`.
_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6

_LEVEL_OFFSET = 1.0
"""Added to level codes, since ONNX's reference evaluator reads a 0 as the end of a set."""


def trace_trees(trees: TreeArrays, x: Array) -> Array:
    """Trace `trees` on `x` of shape `(row_count, input_count)`, to `(row_count, trees.width)`."""
    if trees.thresholds.dtype == np.float32:
        x = ndonnx.astype(ndonnx.astype(x, ndonnx.float32), ndonnx.float64)

    is_split = trees.features != LEAF
    if not is_split.any():
        return make_zeros(x) + ndonnx.asarray(np.bincount(trees.outputs, trees.leaves))

    split_features = trees.features[is_split]
    categorical_features = split_features[np.isnan(trees.thresholds)]
    input_offsets = np.zeros(x.shape[1])
    input_offsets[categorical_features] = _LEVEL_OFFSET

    leaf_sums = tree_ensemble(
        (x + ndonnx.asarray(input_offsets)).unwrap_spox(),
        n_targets=trees.width,
        leaf_targetids=np.repeat(trees.outputs, trees.sizes)[~is_split].tolist(),
        leaf_weights=trees.leaves.astype(float),
        **_build_split_attributes(trees, is_split),
    )
    outputs = ndonnx.reshape(ndonnx.asarray(leaf_sums), (-1, trees.width))
    return outputs + ndonnx.asarray(_sum_single_leaf_trees(trees, is_split))


def _build_split_attributes(trees: TreeArrays, is_split: np.ndarray) -> dict[str, Any]:
    """Build the attributes of TreeEnsemble that describe the splits.

    The true branch is the left child of a numeric split. For a categorical split it is the right
    child, which takes the members of the set.
    """
    is_categorical = np.isnan(trees.thresholds)
    roots = trees.starts[trees.sizes > 1]
    left_children = trees.compute_left_children() + np.repeat(trees.starts, trees.sizes)
    left_children = left_children[is_split]
    true_children = np.where(is_categorical, left_children + 1, left_children)
    false_children = np.where(is_categorical, left_children, left_children + 1)

    # TreeEnsemble numbers splits and leaves separately.
    node_ids = np.where(is_split, np.cumsum(is_split), np.cumsum(~is_split)) - 1
    if is_categorical.any():
        # Runtimes agree on which membership set belongs to which split only in this order.
        split_ids = np.where(is_split, node_ids, LEAF)
        order = _sort_depth_first(
            split_ids[roots], split_ids[true_children], split_ids[false_children]
        )
    else:
        order = np.arange(len(left_children))
    node_ids[is_split] = np.argsort(order)
    true_children = true_children[order]
    false_children = false_children[order]

    split_features = trees.features[is_split]
    modes = np.where(is_categorical, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8)
    is_missing_true = trees.missing_left ^ is_categorical
    is_leaf = ~is_split
    return {
        "tree_roots": node_ids[roots].tolist(),
        "nodes_featureids": split_features[order].tolist(),
        "nodes_modes": modes[order],
        "nodes_splits": np.nan_to_num(trees.thresholds.astype(float))[order],
        "nodes_missing_value_tracks_true": is_missing_true[order].astype(int).tolist(),
        "nodes_truenodeids": node_ids[true_children].tolist(),
        "nodes_trueleafs": is_leaf[true_children].astype(int).tolist(),
        "nodes_falsenodeids": node_ids[false_children].tolist(),
        "nodes_falseleafs": is_leaf[false_children].astype(int).tolist(),
        "membership_values": _build_membership_values(trees.levels, is_categorical, order),
    }


def _sort_depth_first(
    root_ids: np.ndarray, true_ids: np.ndarray, false_ids: np.ndarray
) -> np.ndarray:
    """Return the split ids in depth-first order, visiting the true branch first.

    `true_ids` and `false_ids` hold the split id of each split's child, or LEAF.
    """
    # The stack pops the true branch first, because it is pushed last.
    branches = (false_ids.tolist(), true_ids.tolist())
    stack = root_ids.tolist()[::-1]
    order = []
    while stack:
        split_id = stack.pop()
        order.append(split_id)
        for child_ids in branches:
            if child_ids[split_id] != LEAF:
                stack.append(child_ids[split_id])
    return np.array(order)


def _build_membership_values(
    packed_levels: np.ndarray, is_categorical: np.ndarray, order: np.ndarray
) -> np.ndarray | None:
    """List the levels of each categorical split in `order`, ending each set with NaN.

    Returns None if there is no categorical split.
    """
    # mypy takes minutes on nested NumPy indexing, so each step has a name.
    categorical_splits = order[is_categorical[order]]
    set_index_by_split = np.cumsum(is_categorical) - 1
    set_indices = set_index_by_split[categorical_splits]
    level_masks = np.unpackbits(packed_levels, axis=1)[set_indices]

    # An extra column that is always set yields the terminator of each set.
    terminator = level_masks.shape[1]
    _, levels = np.nonzero(np.column_stack([level_masks, np.ones(len(level_masks))]))
    if not len(levels):
        return None
    return np.where(levels == terminator, np.nan, levels + _LEVEL_OFFSET)


def _sum_single_leaf_trees(trees: TreeArrays, is_split: np.ndarray) -> np.ndarray:
    """Sum the trees that have no split, which TreeEnsemble cannot represent, for each output."""
    is_single_leaf = trees.sizes <= 1
    roots = trees.starts[is_single_leaf]
    leaf_index_by_node = np.cumsum(~is_split) - 1
    leaf_indices = leaf_index_by_node[roots]
    leaf_values = trees.leaves[leaf_indices]
    return np.bincount(trees.outputs[is_single_leaf], leaf_values, trees.width).astype(float)
