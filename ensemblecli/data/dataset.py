"""The typed training table that models are fitted and scored on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ensemblecli.data.columns.column import Column, compute_feature_ranges, iter_readings
from ensemblecli.data.columns.identity import ColumnIdentity
from ensemblecli.data.columns.target import Target
from ensemblecli.data.features import Features
from ensemblecli.data.split_constraints import SplitConstraints
from ensemblecli.hashing import compute_digest
from ensemblecli.metrics import MetricCatalog, Predictions, resolve_weights

_CHECKSUM_LENGTH = 8


@dataclass(frozen=True, eq=False)
class Dataset:
    """The features, target, row weights and split constraints of a training table."""

    columns: tuple[Column, ...]
    features: Features
    target: Target
    y_true: np.ndarray
    """Class codes, or regression targets in their original units."""
    weight: np.ndarray | None
    """The weight of each row, or None if the rows are unweighted."""
    constraints: SplitConstraints
    metrics: MetricCatalog = field(default_factory=MetricCatalog)

    def __len__(self) -> int:
        return len(self.y_true)

    @cached_property
    def y(self) -> np.ndarray:
        """The training target: `y_true` after `data.transform`."""
        return self.target.to_training_scale(self.y_true)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the columns, features, target, weights, groups, times and gap."""
        target = self.target
        constraints = self.constraints
        return compute_digest(
            tuple(map(ColumnIdentity, self.columns)),
            self.features.key,
            (target.classes, target.positive, target.transform),
            self.y_true,
            self.weight,
            constraints.groups,
            constraints.times,
            (constraints.has_predefined_folds, constraints.gap_rows, constraints.gap_seconds),
            # Omitted if 0, so that the fingerprints of stored runs still match.
            *([constraints.gap_months] if constraints.gap_months else []),
        )

    @cached_property
    def checksums(self) -> dict[str, str]:
        """A short digest of each feature column, by name."""
        # Integer sums are the same on every machine. Each float is read as two 32-bit halves,
        # because the low bits of a whole number are all zero.
        multipliers = np.random.PCG64(0).random_raw(len(self))
        halves = self.features.values.view(np.uint32)
        feature_sums = np.einsum("i,ij->j", multipliers, halves).reshape(-1, 2)

        checksums = {}
        for column, feature_range in self.iter_column_ranges():
            tokens = self.features.token_matrices.get(feature_range.start)
            token_indices = None if tokens is None else tokens.indices
            # A second reading adds nothing here, so runs with and without one stay paired.
            primary_reading = column.readings[0]
            column_sums = feature_sums[feature_range[: column.primary_width]]
            digest = compute_digest(ColumnIdentity(primary_reading), column_sums, token_indices)
            checksums[column.name] = digest[:_CHECKSUM_LENGTH]
        return checksums

    @cached_property
    def relative_weight(self) -> np.ndarray:
        """Row weights scaled to a mean of 1, so that a prior's strength is a number of rows."""
        weight = resolve_weights(self.weight, len(self))
        return weight / weight.mean()

    def select_primary_features(self) -> Features:
        """Return the features without the second reading of any column."""
        if not any(column.has_category_reading for column in self.columns):
            return self.features
        indices: list[int] = []
        token_matrices = {}
        for column, feature_range in self.iter_column_ranges():
            if feature_range.start in self.features.token_matrices:
                token_matrices[len(indices)] = self.features.token_matrices[feature_range.start]
            indices += feature_range[: column.primary_width]
        return Features(self.features.values[:, indices], token_matrices)

    def iter_column_ranges(self) -> Iterator[tuple[Column, range]]:
        """Yield each column with the range of its indices in the feature matrix."""
        return zip(self.columns, compute_feature_ranges(self.columns).values(), strict=True)

    def iter_readings(self) -> Iterator[tuple[Column, range]]:
        """Yield each of the `readings` of each column, with its indices in the feature matrix."""
        return iter_readings(self.columns)

    def get_weights(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the weights of `rows`, or None if the dataset is unweighted."""
        return _take_optional(self.weight, rows)

    def build_predictions(self, values: np.ndarray, rows: Any = slice(None)) -> Predictions:
        """Pair the predicted `values` with the targets and weights of `rows`."""
        return self.target.build_predictions(self.y_true[rows], values, self.get_weights(rows))

    def take(self, rows: np.ndarray, *, features: bool) -> Dataset:
        """Return the dataset of `rows`. If `features` is false, it has no columns."""
        constraints = replace(
            self.constraints,
            groups=_take_optional(self.constraints.groups, rows),
            times=_take_optional(self.constraints.times, rows),
        )
        if features:
            columns = self.columns
            row_features = self.features.take(rows)
        else:
            columns = ()
            row_features = Features(np.empty((len(rows), 0)), token_matrices={})
        return Dataset(
            columns=columns,
            features=row_features,
            target=self.target,
            y_true=self.y_true[rows],
            weight=self.get_weights(rows),
            constraints=constraints,
            metrics=self.metrics,
        )


def _take_optional(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]
