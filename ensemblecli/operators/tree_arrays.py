"""A library-independent representation of decision trees, as flat arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

MAX_LEVELS = 256
"""The maximum number of levels in a categorical split."""
LEAF = -1
"""The feature index and the child index of a leaf."""


@dataclass(frozen=True, eq=False)
class TreeArrays:
    """A set of decision trees, each of which adds a leaf value to one output.

    The arrays list the nodes of all trees, one tree after another. The nodes of a tree are in
    breadth-first order, so its k-th split has the children 2k + 1 and 2k + 2.
    """

    sizes: np.ndarray
    """For each tree, its node count."""
    outputs: np.ndarray
    """For each tree, the index of the output that it adds to."""
    features: np.ndarray
    """For each node, the index of the input that it splits on, or LEAF."""
    thresholds: np.ndarray
    """For each split, the largest value that goes left, or NaN if the split is categorical.
    Inputs are compared in the dtype of this array."""
    missing_left: np.ndarray
    """For each split, whether a missing value goes left."""
    levels: np.ndarray
    """For each categorical split, a packed bit mask of the levels that go right."""
    leaves: np.ndarray
    """For each leaf, its value."""

    @property
    def width(self) -> int:
        """The number of outputs."""
        return int(self.outputs.max()) + 1

    @cached_property
    def starts(self) -> np.ndarray:
        """For each tree, the index of its root among all nodes."""
        return np.cumsum(self.sizes, dtype=np.int64) - self.sizes

    def compute_left_children(self) -> np.ndarray:
        """Return the index of each node's left child within its tree, or LEAF for a leaf.

        Raises ValueError if the arrays do not describe valid trees.
        """
        is_split = self.features != LEAF
        preceding_splits = np.cumsum(is_split, dtype=np.int32) - is_split
        splits_in_earlier_trees = np.repeat(preceding_splits[self.starts], self.sizes)
        left_children = 2 * (preceding_splits - splits_in_earlier_trees) + 1
        self._validate_structure(is_split, left_children)
        return np.where(is_split, left_children, LEAF)

    def _validate_structure(self, is_split: np.ndarray, left_children: np.ndarray) -> None:
        split_counts = np.add.reduceat(is_split, self.starts, dtype=int)
        has_valid_sizes = (2 * split_counts + 1 == self.sizes).all()

        # A child that does not come after its parent would form a cycle.
        node_indices = np.arange(len(is_split), dtype=np.int32)
        node_indices -= np.repeat(self.starts.astype(np.int32), self.sizes)
        is_acyclic = (left_children > node_indices)[is_split].all()

        has_valid_features = self.features.min() >= LEAF
        tree_count = len(self.sizes)
        has_valid_outputs = (
            len(self.outputs) == tree_count and np.isin(self.outputs, range(tree_count + 1)).all()
        )
        if not (has_valid_sizes and is_acyclic and has_valid_features and has_valid_outputs):
            raise ValueError("a tree has an invalid structure")

    def remap_inputs(self, new_indices: np.ndarray) -> Self:
        """Return the same trees for a matrix that has input `i` in column `new_indices[i]`."""
        # LEAF is -1, so it indexes the appended element and maps to itself.
        mapping = np.append(new_indices, LEAF).astype(np.int32)
        return replace(self, features=mapping[self.features])
