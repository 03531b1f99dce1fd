"""Fitted transformers, which convert features to a model's inputs.

Every transformer has the same two members:

- `sources`: for each of its output columns, the index of the feature that it is computed from.
- `transform(features, rows)`: a matrix of shape `(row_count, len(sources))`, for the row indices
  in `rows`, or for all rows if `rows` is None.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.operators.arrays import (
    Array,
    clip_values,
    fill_missing,
    get_namespace,
    look_up_rows,
    multiply_matrices,
    take_columns,
)

_SOFT_CLIP_LIMIT = 3


def gather_features(
    features: Features, rows: np.ndarray | None, feature_indices: np.ndarray
) -> Array:
    """Return a copy of the features at `feature_indices`, for `rows`, or for all rows if None."""
    if rows is None:
        return take_columns(features.values, feature_indices)
    if np.array_equal(feature_indices, np.arange(features.values.shape[1])):
        return features.values.take(rows, axis=0)
    return features.values[np.ix_(rows, feature_indices)]


@dataclass(frozen=True)
class _ColumnwiseTransformer:
    """Base class of the transformers that compute one output per element of `feature_indices`."""

    feature_indices: np.ndarray

    @property
    def sources(self) -> np.ndarray:
        """The feature index of each output column."""
        return self.feature_indices

    def transform(self, features: Features, rows: np.ndarray | None = None) -> Array:
        """Transform `rows` of `features`, to shape `(row_count, len(feature_indices))`."""
        return self.transform_values(gather_features(features, rows, self.feature_indices))

    def transform_values(self, values: Array) -> Array:
        """Transform the gathered `values`, keeping their shape. `values` may be overwritten."""
        raise NotImplementedError


@dataclass(frozen=True)
class NumericScaler(_ColumnwiseTransformer):
    """Imputes and scales numeric features.

    Each array has one element per feature. A step is skipped if its array is None.
    """

    center: np.ndarray | None = None
    """The values that replace missing ones."""
    scale: np.ndarray | None = None
    """The divisor in the standardization `(x - center) / scale`."""
    clip: bool = False
    """Whether to compress the result smoothly into the interval (-3, 3)."""
    origin: np.ndarray | None = None
    """The offset in `(x - origin) / unit`, which lets float32 resolve extreme values."""
    unit: np.ndarray | None = None
    limits: np.ndarray | None = None
    """Lower and upper limits, of shape `(2, feature_count)`. A value outside them is missing."""

    def transform_values(self, values: Array) -> Array:
        xp = get_namespace(values)
        if self.limits is not None:
            low, high = map(xp.asarray, self.limits)
            values = xp.where((values < low) | (values > high), np.nan, values)
        if self.center is not None:
            values = fill_missing(values, self.center)
        if self.scale is not None:
            values -= xp.asarray(self.center)
            values /= xp.asarray(self.scale)
        if self.unit is not None:
            values -= xp.asarray(self.origin)
            values /= xp.asarray(self.unit)
        if self.clip:
            values /= xp.sqrt(1 + xp.square(values / _SOFT_CLIP_LIMIT))
        return values


@dataclass(frozen=True)
class PiecewiseLinearEncoder(_ColumnwiseTransformer):
    """Encodes numeric features with one output per bin.

    An output rises linearly from -1/2 to 1/2 as its feature goes from `low` to `high`, and is 0
    for a missing value.
    """

    low: np.ndarray
    high: np.ndarray

    def transform_values(self, values: Array) -> Array:
        xp = get_namespace(values)
        fractions = (values - xp.asarray(self.low)) / xp.asarray(self.high - self.low)
        return clip_values(fill_missing(fractions, 0.5), 0.0, 1.0) - 0.5


@dataclass(frozen=True)
class MissingIndicator(_ColumnwiseTransformer):
    """Outputs 1 where a feature is missing, and 0 elsewhere."""

    def transform_values(self, values: Array) -> Array:
        xp = get_namespace(values)
        return xp.astype(xp.isnan(values), xp.float64)


@dataclass(frozen=True)
class CategoryEncoder:
    """Encodes one categorical feature by looking up its level code in a table."""

    feature_index: int
    table: np.ndarray
    """Shape `(level_count + 2, output_count)`. The last rows are for unseen and missing values."""

    @property
    def sources(self) -> np.ndarray:
        """The feature index of each output column."""
        return np.full(self.table.shape[1], self.feature_index)

    def transform(self, features: Features, rows: np.ndarray | None = None) -> Array:
        """Encode `rows` of `features`, to shape `(row_count, table.shape[1])`."""
        codes = gather_features(features, rows, np.array([self.feature_index]))
        missing_code = len(self.table) - 1.0
        return look_up_rows(self.table, fill_missing(codes, missing_code))[:, 0, :]


def to_level_codes(values: np.ndarray, code_count: int) -> np.ndarray:
    """Convert a categorical feature to integer codes, with the last code for missing values."""
    return np.where(np.isnan(values), code_count - 1, values).astype(np.intp)


@dataclass(frozen=True)
class FusedCategoryEncoder(_ColumnwiseTransformer):
    """Several `CategoryEncoder`s as a single lookup."""

    table: np.ndarray
    """The columns of all the encoders' tables, concatenated into one vector."""
    offsets: np.ndarray
    """For each output, the index in `table` at which its column starts."""
    missing_codes: np.ndarray
    """For each output, the level code of a missing value."""

    @staticmethod
    def from_encoders(encoders: Sequence[CategoryEncoder]) -> FusedCategoryEncoder:
        """Build the encoder whose output is the concatenated outputs of `encoders`."""
        tables = [encoder.table for encoder in encoders]
        code_counts = np.concatenate([np.full(table.shape[1], len(table)) for table in tables])
        return FusedCategoryEncoder(
            feature_indices=np.concatenate([encoder.sources for encoder in encoders]),
            table=np.concatenate([table.T.ravel() for table in tables]),
            offsets=np.cumsum(code_counts) - code_counts,
            missing_codes=code_counts - 1.0,
        )

    def transform_values(self, values: Array) -> Array:
        return look_up_rows(self.table, fill_missing(values, self.missing_codes) + self.offsets)


@dataclass(frozen=True)
class TokenIndicator:
    """A bag of words for one text feature: outputs 1 for each selected token that a row has."""

    feature_index: int
    buckets: np.ndarray
    """The sorted hash buckets of the selected tokens."""

    @property
    def sources(self) -> np.ndarray:
        """The feature index of each output column."""
        return np.full(len(self.buckets), self.feature_index)

    def transform(self, features: Features, rows: np.ndarray | None = None) -> Array:
        """Encode `rows` of `features`, to shape `(row_count, len(buckets))`."""
        tokens = features.token_matrices[self.feature_index]
        if rows is not None:
            tokens = tokens[rows]

        row_count = tokens.shape[0]
        indicators = np.zeros((row_count, len(self.buckets)), np.float32)
        if not len(self.buckets):
            return indicators

        # `tokens` is a CSR matrix. Locate each of its stored elements in `indicators`.
        row_indices = np.repeat(np.arange(row_count), np.diff(tokens.indptr))
        column_indices = self.buckets.searchsorted(tokens.indices).clip(max=len(self.buckets) - 1)
        is_selected = self.buckets[column_indices] == tokens.indices
        indicators[row_indices[is_selected], column_indices[is_selected]] = 1
        return indicators


Transformer = (
    NumericScaler
    | CategoryEncoder
    | FusedCategoryEncoder
    | TokenIndicator
    | PiecewiseLinearEncoder
    | MissingIndicator
)


@dataclass(frozen=True)
class Preprocessor:
    """Concatenates the outputs of its transformers, and optionally applies PCA."""

    transformers: tuple[Transformer, ...]
    mean: np.ndarray | None = None
    """The mean that PCA subtracts, of shape `(width,)`, or None without PCA."""
    components: np.ndarray | None = None
    """The principal components, of shape `(component_count, width)`, or None without PCA."""

    @cached_property
    def width(self) -> int:
        """The total number of columns that the transformers output, before PCA."""
        return sum(len(transformer.sources) for transformer in self.transformers)

    def transform(self, features: Features, rows: np.ndarray | None = None) -> Array:
        """Return the model's inputs for `rows` of `features`, or for all rows if None."""
        blocks = [transformer.transform(features, rows) for transformer in self.transformers]
        inputs = blocks[0] if len(blocks) == 1 else get_namespace(blocks[0]).concat(blocks, axis=1)
        return self.project(inputs)

    def project(self, inputs: Array) -> Array:
        """Project `inputs` of shape `(row_count, width)` onto `components`, if there are any."""
        if self.components is None:
            return inputs
        xp = get_namespace(inputs)
        return multiply_matrices(inputs - xp.asarray(self.mean), self.components.T)
