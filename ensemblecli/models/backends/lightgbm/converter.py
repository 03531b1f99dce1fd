"""Conversion of a LightGBM model to operators, from its text format."""

import itertools

import numpy as np

from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.models.backends.tree_conversion import TreeNodes, sum_trees
from ensemblecli.operators.basic import (
    Activation,
    Operator,
    UnsupportedModelError,
    build_probability_link,
    chain_operators,
)

# The bits of a split's `decision_type`.
_CATEGORICAL_BIT = 1
_MISSING_LEFT_BIT = 2
_ZERO_IS_MISSING_BIT = 4
_NAN_IS_MISSING_BIT = 8

_BITS_PER_WORD = 32
_ACTIVATION_BY_OBJECTIVE = frozendict(
    poisson="exp", gamma="exp", tweedie="exp", cross_entropy="logistic"
)

Section = dict[str, str]
"""The `name=value` lines of the header or of one tree."""


def convert_lightgbm_text(text: str, class_count: int, options: ConversionOptions) -> Operator:
    """Convert the output of `Booster.model_to_string`, or raise UnsupportedModelError."""
    header_text, *tree_texts = text.partition("end of trees")[0].split("\nTree=")
    header = _parse_section(header_text)
    output_count = int(header["num_tree_per_iteration"])
    objective, *objective_options = header["objective"].split()

    if options.round_count is not None:
        tree_texts = tree_texts[: options.round_count * output_count]
    trees = _parse_trees([_parse_section(tree_text) for tree_text in tree_texts])
    output_indices = np.arange(len(trees)) % output_count

    factor = _parse_sigmoid_scale(objective_options)
    if "average_output" in header:  # A random forest averages its rounds.
        factor *= output_count / len(trees)
    margins = sum_trees(trees, output_indices, factor, is_exact=options.is_exact)
    return chain_operators(margins, _build_link(objective, objective_options, class_count))


def _parse_sigmoid_scale(objective_options: list[str]) -> float:
    for option in objective_options:
        if option.startswith("sigmoid:"):
            return float(option.removeprefix("sigmoid:"))
    return 1.0


def _build_link(objective: str, objective_options: list[str], class_count: int) -> Operator:
    if class_count:
        return build_probability_link(class_count)
    if "sqrt" in objective_options:  # With `reg_sqrt`, the trees fit the target's square root.
        return Activation("signed_square")
    return Activation(_ACTIVATION_BY_OBJECTIVE.get(objective, "identity"))


def _parse_section(text: str) -> Section:
    section = {}
    for line in text.split("\n"):
        name, _, value = line.partition("=")
        section[name] = value
    return section


def _parse_array(sections: list[Section], name: str, dtype: type = int) -> np.ndarray:
    """Parse the field `name` of all `sections` into one concatenated array."""
    text = " ".join(section.get(name, "") for section in sections)
    return np.fromstring(text.strip(), dtype, sep=" ")


def _parse_trees(sections: list[Section]) -> list[TreeNodes]:
    """Parse each tree into nodes, with its splits first and then its leaves.

    Trees are small and numerous, so each array is parsed for all of them at once and then sliced.
    """
    decision_types = _parse_array(sections, "decision_type")
    thresholds = _parse_array(sections, "threshold", float)
    if any(section.get("is_linear") == "1" for section in sections):
        raise UnsupportedModelError("linear_tree")
    if (decision_types & _ZERO_IS_MISSING_BIT).any():
        raise UnsupportedModelError("zero_as_missing")

    leaf_counts = _parse_array(sections, "num_leaves")
    split_counts = leaf_counts - 1
    run_lengths = np.column_stack([split_counts, leaf_counts]).ravel()
    is_split = np.tile([True, False], len(sections)).repeat(run_lengths)

    def merge_node_values(split_values: np.ndarray, leaf_values: np.ndarray | int) -> np.ndarray:
        node_values = np.empty(len(is_split), split_values.dtype)
        node_values[is_split] = split_values
        node_values[~is_split] = leaf_values
        return node_values

    def parse_children(name: str) -> np.ndarray:
        # LightGBM refers to split i as i, and to leaf i as ~i, which is negative.
        children = _parse_array(sections, name)
        first_leaf_nodes = split_counts.repeat(split_counts)
        child_nodes = np.where(children < 0, first_leaf_nodes + ~children, children)
        return merge_node_values(child_nodes, leaf_values=-1)

    left = parse_children("left_child")
    right = parse_children("right_child")
    features = merge_node_values(_parse_array(sections, "split_feature"), leaf_values=0)
    node_thresholds = merge_node_values(thresholds, leaf_values=0)
    missing_left = merge_node_values(_is_missing_left(decision_types, thresholds), leaf_values=0)
    is_categorical = merge_node_values(decision_types & _CATEGORICAL_BIT, leaf_values=0) != 0
    values = merge_node_values(
        np.zeros(len(decision_types)), leaf_values=_parse_array(sections, "leaf_value", float)
    )

    trees = []
    boundaries = [0, *np.cumsum(split_counts + leaf_counts).tolist()]
    for section, (start, end) in zip(sections, itertools.pairwise(boundaries), strict=True):
        tree = TreeNodes(
            left=left[start:end],
            right=right[start:end],
            features=features[start:end],
            thresholds=node_thresholds[start:end],
            missing_left=missing_left[start:end],
            values=values[start:end],
        )
        if section["num_cat"] != "0":
            tree = _add_categorical_splits(tree, section, is_categorical[start:end])
        trees.append(tree)
    return trees


def _is_missing_left(decision_types: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return a mask of the splits that send a missing value to the left child.

    A feature without missing values in training treats them as 0. A categorical split always
    sends them right.
    """
    handles_missing = (decision_types & _NAN_IS_MISSING_BIT) != 0
    is_default_left = (decision_types & _MISSING_LEFT_BIT) != 0
    is_numeric = (decision_types & _CATEGORICAL_BIT) == 0
    return is_numeric & np.where(handles_missing, is_default_left, thresholds >= 0)


def _add_categorical_splits(
    tree: TreeNodes, section: Section, is_categorical: np.ndarray
) -> TreeNodes:
    """Decode the bitsets of codes that go left. A categorical split's threshold indexes them."""
    bitset_bytes = _parse_array([section], "cat_threshold").astype("<u4").view(np.uint8)
    bits = np.unpackbits(bitset_bytes, bitorder="little")
    boundaries = _BITS_PER_WORD * _parse_array([section], "cat_boundaries")

    levels_left = {}
    for node in np.flatnonzero(is_categorical).tolist():
        bitset_index = int(tree.thresholds[node])
        bitset = bits[boundaries[bitset_index] : boundaries[bitset_index + 1]]
        levels_left[node] = bitset.nonzero()[0].tolist()
    return tree.swap_categorical_splits(levels_left)
