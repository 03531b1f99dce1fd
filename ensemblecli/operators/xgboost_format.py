"""Encoding of `TreeArrays` as an XGBoost model, in XGBoost's UBJSON format."""

import itertools
from collections.abc import Buffer, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ensemblecli.operators import ubjson
from ensemblecli.operators.tree_arrays import LEAF, TreeArrays

_FORMAT_VERSION = [3, 0, 0]
"""The XGBoost release whose format is written. Later releases read the models of earlier ones."""
_NO_PARENT = 2**31 - 1
_TREES_PLACEHOLDER = b"<trees>"
"""The trees are nearly all of a model's bytes, so they are inserted last and copied only once."""


class XGBoostTrees(NamedTuple):
    """A set of trees, with their splits restated for the matrix that XGBoost receives."""

    trees: TreeArrays
    split_columns: np.ndarray
    """For each split, the column that it tests."""
    split_conditions: np.ndarray
    """For each split, a float32 bound. Values strictly below it go left."""


class _TreeField(NamedTuple):
    """An array that each tree of the model has, for all trees at once."""

    name: str
    values: np.ndarray
    """The arrays of all trees, concatenated, in big-endian byte order."""
    boundaries: np.ndarray
    """Shape `(tree_count + 1,)`. Tree `i` has `values[boundaries[i] : boundaries[i + 1]]`."""


def encode_model(tree_sets: Sequence[XGBoostTrees], column_count: int) -> bytearray:
    """Encode a model whose outputs are those of `tree_sets`, concatenated."""
    output_indices: list[int] = []
    output_count = 0
    for tree_set in tree_sets:
        output_indices += (tree_set.trees.outputs.astype(np.int64) + output_count).tolist()
        output_count += tree_set.trees.width

    document = _build_document(output_indices, output_count, column_count)
    prefix, suffix = ubjson.encode_value(document).split(_TREES_PLACEHOLDER)

    encoded_trees = itertools.chain.from_iterable(
        _encode_trees(tree_set, column_count) for tree_set in tree_sets
    )
    tree_prefix = b"{" + ubjson.encode_key("id") + b"L"
    chunks: list[Buffer] = [prefix, b"["]
    for tree_id, tree_chunks in enumerate(encoded_trees):
        chunks += (tree_prefix + tree_id.to_bytes(8), *tree_chunks, b"}")
    chunks += (b"]", suffix)
    return bytearray().join(chunks)


def _build_document(
    output_indices: list[int], output_count: int, column_count: int
) -> dict[str, Any]:
    """Build the model with a placeholder for its trees. `output_indices` has one item per tree."""
    tree_count = len(output_indices)
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(tree_count)},
        "iteration_indptr": [0, tree_count],
        "tree_info": output_indices,
        "trees": _TREES_PLACEHOLDER,
    }
    learner = {
        "attributes": {},
        "feature_names": [],
        "feature_types": [],
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {
            "base_score": "0",
            "boost_from_average": "0",
            "num_class": "0",
            "num_feature": str(column_count),
            "num_target": str(output_count),
        },
        "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    return {"learner": learner, "version": _FORMAT_VERSION}


def _encode_trees(tree_set: XGBoostTrees, column_count: int) -> Iterator[tuple[Buffer, ...]]:
    """Return an iterator over the trees, each as the chunks that encode its object's members.

    For speed, each array is computed once for all trees, and a tree's chunk is a view of it.
    """
    sizes = tree_set.trees.sizes.tolist()
    parameters_by_size = {size: _encode_tree_parameters(size, column_count) for size in set(sizes)}

    # Each list holds one chunk per tree.
    chunk_lists: list[Sequence[Buffer]] = [[parameters_by_size[size] for size in sizes]]
    for field in _build_fields(tree_set):
        chunk_lists += _encode_field(field)
    return zip(*chunk_lists, strict=True)


def _encode_tree_parameters(node_count: int, column_count: int) -> bytes:
    parameters = {
        "num_deleted": "0",
        "num_feature": str(column_count),
        "size_leaf_vector": "1",
        "num_nodes": str(node_count),
    }
    return ubjson.encode_members({"tree_param": parameters})


def _build_fields(tree_set: XGBoostTrees) -> list[_TreeField]:
    """Build every array of XGBoost's tree format."""
    trees = tree_set.trees
    left_children = trees.compute_left_children()
    node_count = len(left_children)
    is_split = left_children != LEAF

    def merge_node_values(split_values: Any, leaf_values: Any, dtype: str) -> np.ndarray:
        values = np.empty(node_count, dtype)
        values[is_split] = split_values
        values[~is_split] = leaf_values
        return values

    # In breadth-first order, the nodes after the root are the two children of each split in turn.
    index_in_tree = np.arange(node_count) - np.repeat(trees.starts, trees.sizes)
    parents = np.full(node_count, _NO_PARENT, ">i4")
    parents[index_in_tree > 0] = np.repeat(index_in_tree[is_split], 2)

    is_categorical = merge_node_values(np.isnan(trees.thresholds), 0, "u1")
    unused_statistics = np.zeros(node_count, ">f4")
    node_arrays = {
        "left_children": left_children.astype(">i4"),
        "right_children": np.where(is_split, left_children + 1, LEAF).astype(">i4"),
        "parents": parents,
        "split_indices": merge_node_values(tree_set.split_columns, 0, ">i4"),
        "split_conditions": merge_node_values(tree_set.split_conditions, trees.leaves, ">f4"),
        "split_type": is_categorical,
        "default_left": merge_node_values(trees.missing_left, 0, "u1"),
        "base_weights": unused_statistics,
        "loss_changes": unused_statistics,
        "sum_hessian": unused_statistics,
    }
    node_boundaries = np.append(trees.starts, node_count)
    node_fields = [
        _TreeField(name, values, node_boundaries) for name, values in node_arrays.items()
    ]
    category_fields = _build_category_fields(
        trees.levels, np.flatnonzero(is_categorical), index_in_tree, node_boundaries
    )
    return node_fields + category_fields


def _build_category_fields(
    packed_levels: np.ndarray,
    categorical_nodes: np.ndarray,
    index_in_tree: np.ndarray,
    node_boundaries: np.ndarray,
) -> list[_TreeField]:
    """Build the arrays that list, for each categorical split, the levels that go right."""
    split_indices, levels = np.nonzero(np.unpackbits(packed_levels, axis=1))
    level_counts = np.bincount(split_indices, minlength=len(categorical_nodes))
    if len(categorical_nodes) != len(packed_levels) or not level_counts.all():
        raise ValueError("a tree has an invalid categorical split")

    # A segment is the offset of a split's first level, relative to the first level of its tree.
    level_offsets = np.append(0, np.cumsum(level_counts))
    split_boundaries = np.searchsorted(categorical_nodes, node_boundaries)
    level_boundaries = level_offsets[split_boundaries]
    segments = level_offsets[:-1] - level_boundaries[:-1].repeat(np.diff(split_boundaries))

    nodes = index_in_tree[categorical_nodes]
    return [
        _TreeField("categories_nodes", nodes.astype(">i4"), split_boundaries),
        _TreeField("categories_segments", segments.astype(">i8"), split_boundaries),
        _TreeField("categories_sizes", level_counts.astype(">i8"), split_boundaries),
        _TreeField("categories", levels.astype(">i4"), level_boundaries),
    ]


def _encode_field(field: _TreeField) -> tuple[Sequence[Buffer], Sequence[Buffer]]:
    """Return two chunks per tree: the key with the array header, and a view of the elements."""
    key = ubjson.encode_key(field.name)
    lengths = np.diff(field.boundaries).tolist()
    header_by_length = {
        length: key + ubjson.encode_array_header(field.values.dtype, length)
        for length in set(lengths)
    }
    headers = [header_by_length[length] for length in lengths]

    content = field.values.view(np.uint8).data
    byte_boundaries = (field.boundaries * field.values.itemsize).tolist()
    elements = [content[start:stop] for start, stop in itertools.pairwise(byte_boundaries)]
    return headers, elements
