"""Fitting of a model's preprocessor, using only its training rows."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from sklearn.decomposition import PCA

from ensemblecli.data.columns.column import Column, iter_readings
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.splitting.splits import Rows
from ensemblecli.errors import EnsError
from ensemblecli.parsing.names import NameIndex
from ensemblecli.preprocessing.scaling import compute_feature_scaling
from ensemblecli.preprocessing.supervised import fit_target_encoding, fit_token_indicator
from ensemblecli.preprocessing.transformers import (
    CategoryEncoder,
    MissingIndicator,
    NumericScaler,
    PiecewiseLinearEncoder,
    Preprocessor,
    Transformer,
    gather_features,
    to_level_codes,
)
from ensemblecli.spec.schema import ModelSpec

MAX_TOKENS = 64
"""The maximum number of token indicators for one text column."""
_MAX_DENSE_CELLS = 10_000_000
_MAX_SPARSE_DENSITY = 0.1
"""A sparse matrix is worthwhile only if it stores at most this fraction of the cells."""
_SAMPLE_SIZE = 20_000
_FLAG_SCREENING_ROWS = 50
_EXTRAPOLATION_MARGIN = 3
"""How far a valid value may lie outside the training range, in multiples of that range."""
_STD_BATCH_SIZE = 4096
_MIN_RELATIVE_STD = 1e-12
_MIN_DISTINCT_VALUES_TO_BIN = 3
_MAX_BIN_FRACTION_PER_VALUE = 0.25


@dataclass(frozen=True)
class PreprocessingConfig:
    """The preprocessing that a model needs."""

    category_encoding: str
    """The encoding of categorical columns: `native`, `codes`, `one_hot` or `target`."""
    scale: bool | str
    """Whether to standardize numeric features, or `robust` to scale them by their quartiles."""
    imputes_missing: bool
    """Whether to impute missing numeric values. Scaling implies imputation."""
    is_tree_model: bool
    max_levels: float
    """The number of levels above which a categorical column is target-encoded."""
    accepts_sparse: bool
    is_monotonic: bool
    """Whether the model has monotone constraints."""


@dataclass(frozen=True)
class PreprocessedData:
    """A fitted preprocessor, and its output for the training rows."""

    preprocessor: Preprocessor
    inputs: Any
    """A dense or CSR matrix with one row per training row. Target encodings are cross-fitted, so
    it can differ from `preprocessor.transform` on the same rows."""
    categorical_indices: list[int]
    """The columns of `inputs` that the estimator must treat as categorical."""


class _Block(NamedTuple):
    """A fitted transformer, and its dense or sparse output for the training rows."""

    transformer: Transformer
    inputs: Any
    is_categorical: bool = False
    """Whether the output is a single column that the estimator must treat as categorical."""


def select_model_columns(model: ModelSpec, columns: tuple[Column, ...]) -> list[Column]:
    """Return the columns named in `model.features`, or the shared columns if that is None."""
    if model.features is None:
        return [column for column in columns if column.is_shared]
    name_index = NameIndex([column.name for column in columns])
    selected_names = {name_index.get(name) for name in model.features}
    return [column for column in columns if column.name in selected_names]


def fit_preprocessor(
    model: ModelSpec, config: PreprocessingConfig, data: Dataset, train: Rows, member_count: int = 0
) -> PreprocessedData:
    """Fit the preprocessor of `model` on the rows `train`.

    For a meta model, the first `member_count` features are its members' predictions. They are
    scaled only if `model.scale` requests it.
    """
    blocks = list(_fit_blocks(model, config, data, train, member_count))
    if not blocks:
        raise EnsError("it has no features to learn from")

    categorical_indices = []
    column_index = 0
    for block in blocks:
        if block.is_categorical:
            categorical_indices.append(column_index)
        column_index += block.inputs.shape[1]

    preprocessor = Preprocessor(tuple(block.transformer for block in blocks))
    inputs = _concatenate_inputs(
        [block.inputs for block in blocks], allow_sparse=config.accepts_sparse and not model.pca
    )
    if model.pca:
        component_count = min(model.pca, *inputs.shape)
        pca = PCA(component_count, random_state=data.constraints.seed).fit(inputs)
        preprocessor = replace(preprocessor, mean=pca.mean_, components=pca.components_)
    return PreprocessedData(preprocessor, preprocessor.project(inputs), categorical_indices)


def _fit_blocks(
    model: ModelSpec, config: PreprocessingConfig, data: Dataset, train: Rows, member_count: int
) -> Iterator[_Block]:
    """Yield the blocks in input order: members' predictions, table columns, derived features."""
    if member_count:
        member_config = replace(config, scale=model.scale or False, imputes_missing=False)
        yield _fit_numeric_block(member_config, data, train, np.arange(member_count))

    readings = _select_readings(model, config, data.columns[member_count:], member_count)
    numeric_indices: list[int] = []
    for is_category, group in itertools.groupby(readings, lambda item: item[0].type == "category"):
        if is_category:
            for column, feature_range in group:
                yield _fit_category_block(config, data, train, column, feature_range.start)
        else:
            # Adjacent numeric columns share one transformer.
            feature_indices = [index for _, feature_range in group for index in feature_range]
            numeric_indices += feature_indices
            yield _fit_numeric_block(config, data, train, np.array(feature_indices))

    for transformer in _fit_derived_features(model, config, data, train, numeric_indices):
        yield _Block(transformer, transformer.transform(data.features, train.index))


def _select_readings(
    model: ModelSpec, config: PreprocessingConfig, columns: tuple[Column, ...], offset: int
) -> Iterator[tuple[Column, range]]:
    """Yield the readings that `model` uses. The features of `columns` start at index `offset`."""
    names = {column.name for column in select_model_columns(model, columns)}
    numeric_names = {column.name for column in columns if column.type == "number"}
    for reading, feature_range in iter_readings(columns):
        # A category has no order, so it would let the model evade a constraint on the number.
        evades_constraint = reading.type == "category" and reading.name in numeric_names
        if reading.name in names and not (config.is_monotonic and evades_constraint):
            yield reading, range(offset + feature_range.start, offset + feature_range.stop)


def _concatenate_inputs(matrices: list[Any], *, allow_sparse: bool) -> Any:
    """Concatenate the columns of dense and sparse matrices.

    One-hot blocks are sparse. The result is sparse only if it is large and consists mostly of them.
    """
    row_count = matrices[0].shape[0]
    column_count = sum(matrix.shape[1] for matrix in matrices)
    stored_count = sum(matrix.size for matrix in matrices)
    max_dense_cells = max(_MAX_DENSE_CELLS, stored_count / _MAX_SPARSE_DENSITY)
    if allow_sparse and row_count * column_count > max_dense_cells:
        return sparse.hstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    if len(matrices) == 1 and isinstance(matrices[0], np.ndarray):
        return matrices[0]

    inputs = np.empty((row_count, column_count))
    start = 0
    for matrix in matrices:
        stop = start + matrix.shape[1]
        inputs[:, start:stop] = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        start = stop
    return inputs


def _fit_numeric_block(
    config: PreprocessingConfig, data: Dataset, train: Rows, feature_indices: np.ndarray
) -> _Block:
    values = gather_features(data.features, train.index, feature_indices)
    flag_fill_values = _compute_flag_fill_values(values)
    scaler = NumericScaler(feature_indices, center=flag_fill_values)

    if config.is_tree_model and not config.scale:
        origin, unit = compute_feature_scaling(values)
        scaler = replace(scaler, origin=origin, unit=unit)

    if config.imputes_missing or config.scale:
        # NumPy warns about a column that is entirely missing, which can happen in one fold.
        with warnings.catch_warnings(action="ignore"):
            center, scale = _compute_center_and_scale(values, config.scale, flag_fill_values)
        scaler = replace(scaler, center=center, scale=scale, clip=config.scale == "robust")
        if data.target.transform and not config.is_tree_model:
            scaler = replace(scaler, limits=_compute_extrapolation_limits(values))

    return _Block(scaler, scaler.transform_values(values))


def _compute_flag_fill_values(values: np.ndarray) -> np.ndarray | None:
    """Choose a fill value for each flag: a column that has one distinct value and missing values.

    Imputing the mean would make a flag constant, and some trees treat it as constant unimputed.
    The result is NaN for the other columns, or None if there is no flag.
    """
    # The first rows rule out most columns cheaply.
    first_rows = values[:_FLAG_SCREENING_ROWS]
    is_varying = np.fmax.reduce(first_rows, axis=0) > np.fmin.reduce(first_rows, axis=0)
    candidates = np.flatnonzero(~is_varying)

    candidate_values = values[:, candidates]
    minimum = np.fmin.reduce(candidate_values, axis=0)
    maximum = np.fmax.reduce(candidate_values, axis=0)
    is_flag = (minimum == maximum) & np.isnan(candidate_values).any(axis=0)
    if not is_flag.any():
        return None

    fill_values = np.full(values.shape[1], np.nan)
    fill_values[candidates[is_flag]] = np.where(minimum[is_flag] == 0, 1.0, 0.0)
    return fill_values


def _compute_center_and_scale(
    values: np.ndarray, scaling: bool | str, flag_fill_values: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Compute each column's mean and standard deviation. The scale is None without `scaling`.

    `robust` scaling uses the median instead, and the interquartile range where that is positive.
    """

    def apply_flag_fill_values(center: np.ndarray) -> np.ndarray:
        if flag_fill_values is None:
            return center
        return np.where(np.isnan(flag_fill_values), center, flag_fill_values)

    mean = values.mean(axis=0)
    has_missing = np.isnan(mean)
    mean[has_missing] = np.nan_to_num(np.nanmean(values[:, has_missing], axis=0))
    mean = apply_flag_fill_values(mean)
    if not scaling:
        return mean, None

    std = _compute_std(values, mean)
    if scaling != "robust":
        return mean, std

    quartiles = np.nanquantile(_subsample_rows(values), [0.25, 0.5, 0.75], axis=0)
    lower_quartile, median, upper_quartile = np.nan_to_num(quartiles)
    scale = np.where(upper_quartile > lower_quartile, upper_quartile - lower_quartile, std)
    return apply_flag_fill_values(median), scale


def _compute_std(values: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Compute each imputed column's standard deviation around `center`, or 1 if it is constant."""
    squared_sums = np.zeros(len(center))
    # Batching avoids a copy of the whole matrix.
    for start in range(0, len(values), _STD_BATCH_SIZE):
        deviations = values[start : start + _STD_BATCH_SIZE] - center
        deviations[np.isnan(deviations)] = 0
        squared_sums += np.einsum("ij,ij->j", deviations, deviations)
    std = np.sqrt(squared_sums / len(values))
    return np.where(std > _MIN_RELATIVE_STD * abs(center), std, 1.0)


def _compute_extrapolation_limits(values: np.ndarray) -> np.ndarray:
    """Compute the range of valid values for each column, in shape `(2, column_count)`.

    With a log-transformed target, a model that extrapolates would otherwise turn an outlier such
    as 9999 into an enormous prediction.
    """
    minimum = np.fmin.reduce(values, axis=0)
    maximum = np.fmax.reduce(values, axis=0)
    margin = _EXTRAPOLATION_MARGIN * (maximum - minimum)
    return np.array([minimum - margin, maximum + margin])


def _subsample_rows(array: np.ndarray) -> np.ndarray:
    """Return a view of at most `_SAMPLE_SIZE` evenly spaced rows."""
    stride = len(array) // _SAMPLE_SIZE + 1
    return array[::stride]


def _fit_category_block(
    config: PreprocessingConfig, data: Dataset, train: Rows, column: Column, feature_index: int
) -> _Block:
    code_count = len(column.levels) + 2  # The last two codes are for unseen and missing values.
    codes = to_level_codes(data.features.values[train.index, feature_index], code_count)
    training_codes = np.flatnonzero(np.bincount(codes, minlength=code_count))

    if config.category_encoding == "target" or len(training_codes) > config.max_levels:
        table, inputs = fit_target_encoding(
            data, train, codes, code_count, standardize=bool(config.scale)
        )
        return _Block(CategoryEncoder(feature_index, table), inputs)

    if config.category_encoding == "one_hot":
        table = np.zeros((code_count, len(training_codes)))
        table[training_codes, np.arange(len(training_codes))] = 1
        return _Block(CategoryEncoder(feature_index, table), sparse.csr_array(table)[codes])

    # `native` and `codes` number the training levels from 0, and differ in all other values.
    is_native = config.category_encoding == "native"
    training_levels = training_codes[training_codes < len(column.levels)]
    table = np.full((code_count, 1), np.nan if is_native else -1.0)
    table[training_levels, 0] = np.arange(len(training_levels))
    return _Block(CategoryEncoder(feature_index, table), table[codes], is_categorical=is_native)


def _fit_derived_features(
    model: ModelSpec,
    config: PreprocessingConfig,
    data: Dataset,
    train: Rows,
    numeric_indices: list[int],
) -> Iterator[Transformer]:
    """Yield the transformers for token indicators, missing indicators and bins, where needed."""
    for feature_index in numeric_indices:
        if feature_index in data.features.token_matrices:
            yield fit_token_indicator(data, train, feature_index, MAX_TOKENS)

    is_robust = config.scale == "robust"
    if not numeric_indices or not (model.bins or is_robust):
        return

    feature_indices = np.array(numeric_indices)
    sample = gather_features(data.features, _subsample_rows(train.index), feature_indices)
    has_missing = np.isnan(sample).any(axis=0)
    if is_robust and has_missing.any():
        yield MissingIndicator(feature_indices[has_missing])

    if model.bins:
        encoder = _fit_piecewise_linear_encoder(sample, feature_indices, model.bins)
        if encoder is not None:
            yield encoder


def _fit_piecewise_linear_encoder(
    sample: np.ndarray, feature_indices: np.ndarray, bin_count: int
) -> PiecewiseLinearEncoder | None:
    """Fit up to `bin_count` bins for each column of `sample`. Returns None if there is no bin."""
    bin_features = []
    lower_edges = []
    upper_edges = []
    for feature_index, values in zip(feature_indices, sample.T, strict=True):
        for low, high in itertools.pairwise(_compute_bin_edges(values, bin_count)):
            bin_features.append(feature_index)
            lower_edges.append(low)
            upper_edges.append(high)

    if not bin_features:
        return None
    return PiecewiseLinearEncoder(
        np.array(bin_features), low=np.array(lower_edges), high=np.array(upper_edges)
    )


def _compute_bin_edges(values: np.ndarray, bin_count: int) -> np.ndarray:
    """Compute distinct quantile edges, or no edges if `values` has too few distinct values.

    The count of each value is capped, so that one very frequent value does not use up many bins.
    """
    distinct_values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct_values) < _MIN_DISTINCT_VALUES_TO_BIN:
        return np.empty(0)

    max_count = np.ceil(counts.sum() / bin_count * _MAX_BIN_FRACTION_PER_VALUE)
    cumulative_counts = np.cumsum(np.minimum(counts, max_count))
    edge_ranks = np.linspace(0, cumulative_counts[-1], bin_count + 1)
    edge_indices = np.searchsorted(cumulative_counts, edge_ranks)
    return np.unique(distinct_values[edge_indices])
