"""Conversion of trees to operators, from a node format that is common to all libraries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ensemblecli.operators.arrays import Array
from ensemblecli.operators.basic import (
    Affine,
    LeafSum,
    Operator,
    UnsupportedModelError,
    chain_operators,
)
from ensemblecli.operators.tree_arrays import LEAF, MAX_LEVELS
from ensemblecli.operators.trees import Trees

MAX_LEAF_INDEX = 2**24
"""Leaves are float32, which has no larger consecutive integers."""


@dataclass(frozen=True)
class TreeNodes:
    """One tree as parallel arrays with an element for each node. Node 0 is the root."""

    left: np.ndarray
    """The index of the left child, which is negative for a leaf."""
    right: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    """The largest value that goes to the left child."""
    missing_left: np.ndarray
    """Whether a missing value goes to the left child."""
    values: np.ndarray
    levels_right: Mapping[int, Sequence[int]] | None = None
    """The category codes that go to the right child, by the node index of a categorical split."""

    @property
    def is_leaf(self) -> np.ndarray:
        """A mask of the leaf nodes."""
        return self.left < 0

    @property
    def leaf_values(self) -> np.ndarray:
        """The values of the leaves, in node order."""
        return self.values[self.is_leaf]

    def swap_categorical_splits(self, levels_left: Mapping[int, Sequence[int]]) -> TreeNodes:
        """Add categorical splits from a library that lists the codes that go left.

        The children of those nodes are swapped, so that `levels_left` serves as `levels_right`.
        """
        is_swapped = np.zeros(len(self.left), bool)
        is_swapped[list(levels_left)] = True
        return replace(
            self,
            left=np.where(is_swapped, self.right, self.left),
            right=np.where(is_swapped, self.left, self.right),
            missing_left=self.missing_left.astype(bool) ^ is_swapped,
            levels_right=levels_left,
        )


def pack_trees(trees: Sequence[TreeNodes], output_indices: Sequence[int] | np.ndarray) -> Trees:
    """Return an operator that adds the leaf value of each tree to the output with its index."""
    node_counts = np.array([len(tree.left) for tree in trees])
    roots = np.cumsum(node_counts) - node_counts
    tree_indices = np.repeat(np.arange(len(trees)), node_counts)

    # Number the nodes of all trees consecutively.
    left = np.concatenate([tree.left for tree in trees])
    right = np.concatenate([tree.right for tree in trees])
    is_split = left >= 0
    children = np.column_stack([left, right]).astype(np.int64)
    children += roots[tree_indices][:, None]

    # `Trees` stores one tree after another, each in breadth-first order.
    nodes = _traverse_breadth_first(roots, children, is_split)
    nodes = nodes[np.argsort(tree_indices[nodes], kind="stable")]
    split_nodes = nodes[is_split[nodes]]
    leaf_nodes = nodes[~is_split[nodes]]

    features = np.concatenate([tree.features for tree in trees]).astype(np.int32)
    features = np.where(is_split, features, LEAF)[nodes]
    # The negative argument selects the smallest signed type, since LEAF is negative.
    feature_dtype = np.min_scalar_type(-int(features.max()) - 2)
    thresholds, level_bitsets = _pack_split_conditions(trees, roots, split_nodes)
    missing_left = np.concatenate([tree.missing_left for tree in trees])
    values = np.concatenate([tree.values for tree in trees])
    return Trees(
        sizes=np.bincount(tree_indices[nodes]).astype(np.int32),
        outputs=np.asarray(output_indices, np.int32),
        features=features.astype(feature_dtype),
        thresholds=thresholds,
        missing_left=missing_left[split_nodes].astype(bool),
        levels=level_bitsets,
        leaves=values[leaf_nodes].astype(np.float32),
    )


def _traverse_breadth_first(
    roots: np.ndarray, children: np.ndarray, is_split: np.ndarray
) -> np.ndarray:
    """Return the nodes reachable from `roots`, by depth. `children` has shape `(node_count, 2)`."""
    nodes_by_depth = []
    nodes = roots
    while len(nodes):
        nodes_by_depth.append(nodes)
        parents = nodes[is_split[nodes]]
        nodes = children[parents].ravel()
    return np.concatenate(nodes_by_depth)


def _pack_split_conditions(
    trees: Sequence[TreeNodes], roots: np.ndarray, split_nodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the threshold of each split, and a bitset of codes for each categorical split.

    A NaN threshold marks a categorical split.
    """
    levels_by_node = {}
    for root, tree in zip(roots.tolist(), trees, strict=True):
        for node, codes in (tree.levels_right or {}).items():
            levels_by_node[root + node] = codes

    # If no code goes right, only missing values can, so a threshold above all codes is equivalent.
    thresholds = np.concatenate([tree.thresholds for tree in trees])
    thresholds[list(levels_by_node)] = [
        np.nan if len(codes) else 2 * MAX_LEVELS for codes in levels_by_node.values()
    ]
    split_thresholds = thresholds[split_nodes]

    categorical_nodes = split_nodes[np.isnan(split_thresholds)].tolist()
    level_masks = np.zeros((len(categorical_nodes), MAX_LEVELS), bool)
    for mask, node in zip(level_masks, categorical_nodes, strict=True):
        mask[list(levels_by_node[node])] = True
    return split_thresholds, np.packbits(level_masks, axis=1)


def sum_trees(
    trees: Sequence[TreeNodes],
    output_indices: Sequence[int] | np.ndarray,
    factor: float = 1.0,
    bias: Array = 0.0,
    *,
    is_exact: bool = False,
) -> Operator:
    """Return an operator that computes `factor` times each output's sum of trees, plus `bias`."""
    if is_exact:
        return sum_trees_exactly(trees, output_indices, factor, bias, np.float64)

    # Leaves are stored as float32. Moving their common offset to the bias preserves precision.
    offsets = np.array([_compute_leaf_offset(tree) for tree in trees])
    centered_trees = [
        replace(tree, values=tree.values - offset) if offset else tree
        for tree, offset in zip(trees, offsets, strict=True)
    ]
    total_bias = factor * np.bincount(output_indices, offsets) + bias
    return chain_operators(pack_trees(centered_trees, output_indices), Affine(factor, total_bias))


def _compute_leaf_offset(tree: TreeNodes) -> float:
    """Return the median leaf if all leaves have the same sign, and otherwise 0."""
    leaf_values = tree.leaf_values
    has_one_sign = leaf_values.min() * leaf_values.max() > 0
    return float(np.median(leaf_values)) if has_one_sign else 0.0


def sum_trees_exactly(
    trees: Sequence[TreeNodes],
    output_indices: Sequence[int] | np.ndarray,
    factor: float,
    bias: Array,
    dtype: type,
) -> Operator:
    """Return an operator that starts from `bias` and adds `factor` times each leaf, in `dtype`."""
    output_count = int(np.max(output_indices)) + 1
    pending_bias = np.array(np.broadcast_to(bias, output_count), dtype)

    # Group the trees by output, and add each output's bias to the leaves of its first tree.
    ordered_trees = []
    values_by_tree = []
    for tree_index in np.argsort(output_indices, kind="stable").tolist():
        tree = trees[tree_index]
        output_index = output_indices[tree_index]
        scaled_values = np.asarray(factor * tree.leaf_values, dtype)
        values_by_tree.append(pending_bias[output_index] + scaled_values)
        pending_bias[output_index] = 0
        ordered_trees.append(tree)

    leaf_values = np.concatenate(values_by_tree)
    leaf_indexer = index_leaves(ordered_trees, np.arange(len(leaf_values)))
    return chain_operators(leaf_indexer, LeafSum(leaf_values, output_count))


def index_leaves(trees: Sequence[TreeNodes], indices: np.ndarray) -> Trees:
    """Return an operator with one output for each tree: the entry of `indices` for the row's leaf.

    `indices` has an entry for every leaf of `trees`, in tree order and then node order.
    """
    if indices.max() >= MAX_LEAF_INDEX:
        raise UnsupportedModelError(f"over {MAX_LEAF_INDEX:,} leaves")

    indexed_trees = []
    start = 0
    for tree in trees:
        is_leaf = tree.is_leaf
        end = start + int(is_leaf.sum())
        values = np.zeros(len(is_leaf))
        values[is_leaf] = indices[start:end]
        indexed_trees.append(replace(tree, values=values))
        start = end
    return pack_trees(indexed_trees, np.arange(len(trees)))
