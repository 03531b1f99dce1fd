"""The summary of a dataset from which the portfolio sizes its models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.models.inputs import MAX_ONE_HOT_LEVELS
from ensemblecli.preprocessing.fitting import MAX_TOKENS
from ensemblecli.spec.schema import Preset

MAX_SMALL_TABLE_ROWS = 5000
_MANY_CLASSES_THRESHOLD = 10
_SKEWNESS_THRESHOLD = 0.5

# Above this number of rows, the time budget grows as this power of the table's size.
_BUDGET_REFERENCE_ROWS = 50_000
_BUDGET_GROWTH_EXPONENT = 0.7

ModelDefinition = dict[str, Any]
"""The keys of a model as a spec has them, or a subset of them."""


@dataclass(frozen=True)
class DataShape:
    """The dimensions of a dataset, the properties of its target, and the requested preset."""

    row_count: int
    feature_count: int
    """The number of features, with each text column estimated at half of `MAX_TOKENS`."""
    numeric_feature_count: int
    encoded_feature_count: int
    """The number of features after one-hot encoding."""
    class_count: int
    """The number of classes, or 0 for regression."""
    min_class_size: int
    """The rows of the smallest class, or 0 for regression and for grouped or time-ordered folds."""
    is_nonnegative: bool
    """Whether the task is regression and the target is never negative."""
    is_skewed: bool
    """Whether the target is non-negative and has a long right tail."""
    fold_count: int
    is_best_preset: bool

    @staticmethod
    def from_dataset(data: Dataset, fold_count: int, preset: Preset) -> DataShape:
        """Summarize `data`. The target's statistics ignore the rows of weight 0."""
        dense_feature_count = data.features.values.shape[1]
        token_feature_count = len(data.features.token_matrices) * MAX_TOKENS // 2
        feature_count = dense_feature_count + token_feature_count
        level_counts = [len(column.levels) for column in data.columns if column.levels]
        extra_one_hot_count = sum(
            count - 1 for count in level_counts if count <= MAX_ONE_HOT_LEVELS
        )

        y = data.y[data.relative_weight > 0]
        class_count = len(data.target.classes)
        has_shuffled_folds = data.constraints.groups is None and data.constraints.times is None
        min_class_size = 0
        if class_count and has_shuffled_folds:
            min_class_size = int(np.bincount(y, minlength=class_count).min())

        is_nonnegative = bool(data.target.is_regression and y.min() >= 0)
        third_moment = np.mean((y - y.mean()) ** 3)
        has_long_tail = bool(third_moment > _SKEWNESS_THRESHOLD * y.std() ** 3)

        return DataShape(
            row_count=len(data),
            feature_count=feature_count,
            numeric_feature_count=dense_feature_count - len(level_counts),
            encoded_feature_count=feature_count + extra_one_hot_count,
            class_count=class_count,
            min_class_size=min_class_size,
            is_nonnegative=is_nonnegative,
            is_skewed=is_nonnegative and has_long_tail,
            fold_count=fold_count,
            is_best_preset=preset == "best",
        )

    @property
    def is_small(self) -> bool:
        """Whether the table has at most `MAX_SMALL_TABLE_ROWS` rows."""
        return self.row_count <= MAX_SMALL_TABLE_ROWS

    @property
    def is_classification(self) -> bool:
        """Whether the target has classes."""
        return self.class_count > 0

    @property
    def is_multiclass(self) -> bool:
        """Whether the target has more than two classes."""
        return self.class_count > 2

    @property
    def has_many_classes(self) -> bool:
        """Whether boosters, which grow one tree per class in each round, become slow."""
        return self.class_count > _MANY_CLASSES_THRESHOLD

    def compute_round_budget(
        self, total_seconds: float, seconds_per_round: float, min_rounds: int, max_rounds: int
    ) -> int:
        """Return the rounds per fit with which all the folds take `total_seconds` on one core.

        A large table gets more than `total_seconds`.
        """
        size_factor = max(1, self.row_count / _BUDGET_REFERENCE_ROWS) ** _BUDGET_GROWTH_EXPONENT
        seconds_per_fit = total_seconds * size_factor / self.fold_count
        return int(np.clip(seconds_per_fit / seconds_per_round, min_rounds, max_rounds))
