"""Fitting of the transformers that depend on the target: target encoding and token selection."""

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.splitting.splits import Rows, Split, TooFewRowsError, make_inner_folds
from ensemblecli.preprocessing.transformers import TokenIndicator

_MAX_ENCODED_CLASSES = 10
_MIN_TARGET_STD = 1e-12
_SMOOTHING_WEIGHT = 10.0
"""A level's mean target is shrunk toward the overall mean with the weight of this many rows."""
_MIN_FREQUENT_LEVEL_ROWS = 100
_MIN_ENCODING_STD = 0.05
_MIN_TOKEN_ROWS = 5


def fit_target_encoding(
    data: Dataset, train: Rows, codes: np.ndarray, code_count: int, *, standardize: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Encode each level as its smoothed mean target. `codes` has the level of each training row.

    Returns:
        The lookup table for new rows, of shape `(code_count, output_count)`, and the cross-fitted
        encoding of the training rows, of shape `(len(train), output_count)`.
    """
    targets = _standardize_target(data, train)
    weights = data.relative_weight[train.index]
    weights = weights / weights.mean()

    # A row that is in no test fold keeps the overall mean, which is 0.
    train_encoding = np.zeros_like(targets)
    for split in _make_encoding_folds(data, train):
        is_train = np.isin(train.index, split.train.index)
        is_test = np.isin(train.index, split.test.index)
        fold_table = _compute_level_means(
            codes[is_train], targets[is_train], weights[is_train], code_count
        )
        test_codes = codes[is_test]
        train_encoding[is_test] = fold_table[test_codes]

    # One row barely affects the mean of a frequent level, whereas cross-fitting would add noise.
    table = _compute_level_means(codes, targets, weights, code_count)
    is_frequent = np.bincount(codes)[codes] >= _MIN_FREQUENT_LEVEL_ROWS
    frequent_codes = codes[is_frequent]
    train_encoding[is_frequent] = table[frequent_codes]

    scale = np.maximum(train_encoding.std(axis=0), _MIN_ENCODING_STD) if standardize else 1.0
    return table / scale, train_encoding / scale


def fit_token_indicator(
    data: Dataset, train: Rows, feature_index: int, max_tokens: int
) -> TokenIndicator:
    """Select up to `max_tokens` tokens of a text feature, by their association with the target."""
    tokens = data.features.token_matrices[feature_index][train.index]
    row_counts = tokens.sum(axis=0)
    candidates = np.flatnonzero((row_counts >= _MIN_TOKEN_ROWS) & (row_counts < len(train)))
    candidate_counts = row_counts[candidates]

    # Without any association, each score is about chi-squared in the number of target columns.
    target_sums = tokens[:, candidates].T @ _standardize_target(data, train)
    null_variances = candidate_counts * (1 - candidate_counts / len(train))
    scores = (target_sums**2).sum(axis=1) / null_variances

    # The threshold grows with the candidate count n: by chance, the best score is about 2 ln n.
    min_score = target_sums.shape[1] + np.log(len(candidates) + 1)
    significant_indices = np.flatnonzero(scores > min_score)
    ranking = np.argsort(-scores[significant_indices], kind="stable")
    selected_indices = significant_indices[ranking[:max_tokens]]
    return TokenIndicator(feature_index, np.sort(candidates[selected_indices]))


def _standardize_target(data: Dataset, train: Rows) -> np.ndarray:
    """Return the target as standardized columns, of shape `(len(train), output_count)`.

    Regression and binary classification have one column. Otherwise there is an indicator column
    for each of the most frequent classes.
    """
    y = data.y[train.index]
    class_count = len(data.target.classes)
    if class_count == 2:
        y = y == 1
    elif class_count:
        classes_by_frequency = np.argsort(-np.bincount(y, minlength=class_count), kind="stable")
        y = y[:, None] == classes_by_frequency[:_MAX_ENCODED_CLASSES]

    targets = y.reshape(len(train), -1).astype(float)
    return (targets - targets.mean(axis=0)) / np.maximum(targets.std(axis=0), _MIN_TARGET_STD)


def _compute_level_means(
    codes: np.ndarray, targets: np.ndarray, weights: np.ndarray, code_count: int
) -> np.ndarray:
    """Compute each level's smoothed mean of the centered `targets`, with one row per code."""
    centered_targets = targets - np.average(targets, axis=0, weights=weights)
    sums = [np.bincount(codes, weights * column, code_count) for column in centered_targets.T]
    level_weights = np.bincount(codes, weights, code_count)
    return (np.array(sums) / (level_weights + _SMOOTHING_WEIGHT)).T


def _make_encoding_folds(data: Dataset, train: Rows) -> list[Split]:
    """Return the inner folds for cross-fitting, or no folds if there are too few rows to split."""
    try:
        return make_inner_folds(data, train)
    except TooFewRowsError:
        return []
