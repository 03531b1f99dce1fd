"""Prediction for any library's trees with XGBoost's predictor, which is compiled and loads fast."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy import xgboost

from ensemblecli.operators.tree_arrays import LEAF, TreeArrays
from ensemblecli.operators.xgboost_format import XGBoostTrees, encode_model


class _Splits(NamedTuple):
    """The splits of one set of trees. Each array has one element per split."""

    features: np.ndarray
    thresholds: np.ndarray
    needs_rank: np.ndarray
    """Whether the split compares a number in float64."""


class TreePredictor:
    """Runs several sets of trees in one call, and concatenates their outputs.

    XGBoost compares in float32. A feature that some tree compares in float64 is therefore passed
    as its rank among that feature's thresholds, which is exact. The matrix that XGBoost receives
    has the directly compared features first, and then the ranks.
    """

    def __init__(self, tree_sets: Sequence[TreeArrays]) -> None:
        splits_by_set = [_extract_splits(trees) for trees in tree_sets]
        self._direct_features = _find_direct_features(splits_by_set)
        self._ranked_features, self._thresholds, ranks_by_set = _rank_thresholds(splits_by_set)
        self._column_count = len(self._direct_features) + len(self._ranked_features)

        converted_sets = [
            self._convert_splits(trees, splits, ranks)
            for trees, splits, ranks in zip(tree_sets, splits_by_set, ranks_by_set, strict=True)
        ]
        with xgboost.config_context(verbosity=0):
            model = encode_model(converted_sets, self._column_count)
            self._booster = xgboost.Booster({"nthread": 1}, model_file=model)
            # XGBoost configures a booster on its first prediction, so do that before threads
            # share it.
            self._predict(np.zeros((1, self._column_count), np.float32))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Map `x` of shape `(row_count, input_count)` to `(row_count, total_output_count)`."""
        direct_count = len(self._direct_features)
        inputs = np.empty((len(x), self._column_count), np.float32)
        with np.errstate(over="ignore"):
            inputs[:, :direct_count] = x.take(self._direct_features, axis=1)

        if len(self._ranked_features):
            values = x.T[self._ranked_features]
            rank_rows = map(np.ndarray.searchsorted, self._thresholds, values, strict=True)
            ranks = np.array(list(rank_rows), np.float32)
            ranks[np.isnan(values)] = np.nan
            inputs[:, direct_count:] = ranks.T
        return self._predict(inputs)

    def _predict(self, inputs: np.ndarray) -> np.ndarray:
        sums = self._booster.inplace_predict(inputs, predict_type="margin", validate_features=False)
        return sums.reshape(len(inputs), -1).astype(float)

    def _convert_splits(
        self, trees: TreeArrays, splits: _Splits, threshold_ranks: np.ndarray
    ) -> XGBoostTrees:
        """Restate each split as a column of XGBoost's matrix and a condition on that column."""
        columns = np.searchsorted(self._direct_features, splits.features)
        # A value goes left if it is `<= threshold`, but XGBoost tests `< condition`.
        with np.errstate(over="ignore"):
            conditions = np.nextafter(np.nan_to_num(splits.thresholds).astype(np.float32), np.inf)

        ranked_features = splits.features[splits.needs_rank]
        rank_columns = np.searchsorted(self._ranked_features, ranked_features)
        columns[splits.needs_rank] = len(self._direct_features) + rank_columns
        conditions[splits.needs_rank] = threshold_ranks + 0.5
        return XGBoostTrees(trees, columns, conditions)


def _extract_splits(trees: TreeArrays) -> _Splits:
    features = trees.features[trees.features != LEAF]
    if trees.thresholds.dtype == np.float64:
        needs_rank = ~np.isnan(trees.thresholds)
    else:
        needs_rank = np.zeros(len(features), bool)
    return _Splits(features, trees.thresholds, needs_rank)


def _find_direct_features(splits_by_set: Sequence[_Splits]) -> np.ndarray:
    """Return the sorted features that have a float32 or a categorical split.

    Feature 0 is always included, so the matrix has a column even if no tree has a split.
    """
    features_by_set = [splits.features[~splits.needs_rank] for splits in splits_by_set]
    features = np.concatenate([[0], *features_by_set]).astype(np.intp)
    return np.flatnonzero(np.bincount(features))


def _rank_thresholds(
    splits_by_set: Sequence[_Splits],
) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """Rank the threshold of each split that needs it among all thresholds of its feature.

    Returns the sorted features of those splits, the sorted distinct thresholds of each such
    feature, and the ranks for each set of trees.
    """
    features_by_set = [splits.features[splits.needs_rank] for splits in splits_by_set]
    features = np.concatenate(features_by_set, dtype=int)
    thresholds = np.concatenate([splits.thresholds[splits.needs_rank] for splits in splits_by_set])

    ranked_features, split_counts = np.unique_counts(features)
    order = np.argsort(features, kind="stable")
    splits_by_feature = np.split(order, np.cumsum(split_counts))[:-1]

    thresholds_by_feature = []
    ranks = np.empty(len(features), int)
    for split_indices in splits_by_feature:
        feature_thresholds = np.nan_to_num(thresholds[split_indices])
        distinct_thresholds, feature_ranks = np.unique_inverse(feature_thresholds)
        thresholds_by_feature.append(distinct_thresholds)
        ranks[split_indices] = feature_ranks

    set_ends = np.cumsum([len(set_features) for set_features in features_by_set])
    return ranked_features, thresholds_by_feature, np.split(ranks, set_ends[:-1])
