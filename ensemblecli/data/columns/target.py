"""The target column: its task, its classes, and the scale on which models predict it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.labels import cast_labels
from ensemblecli.metrics import Predictions, Task, resolve_weights
from ensemblecli.operators.arrays import Array, clip_values, get_namespace
from ensemblecli.parsing.numbers import read_numbers
from ensemblecli.parsing.raw_table import RawColumn

_MAX_EXPONENT = 700.0
"""`exp` overflows a float64 at about 709."""


@dataclass(frozen=True)
class Target:
    """The record of the target column."""

    name: str
    classes: tuple[str, ...] = ()
    """Empty for regression."""
    positive: int | None = None
    """The index of the positive class of a binary target."""
    transform: str | None = None
    threshold: float | None = None
    """The probability from which the positive class is predicted, if the spec sets one."""
    column: Column | None = None
    """How the values of a regression target are parsed."""
    label_type: str | None = None
    """The type of a DataFrame's classes: `string`, `integer`, `floating` or `boolean`."""

    @property
    def is_regression(self) -> bool:
        """Whether the target is a number rather than a class."""
        return not self.classes

    @property
    def task(self) -> Task:
        """`regression`, `binary` or `multiclass`."""
        if self.is_regression:
            return "regression"
        return "binary" if len(self.classes) == 2 else "multiclass"

    @property
    def unit(self) -> str | None:
        """The unit of a regression target and of its predictions, if the file has one."""
        return self.column.display_unit if self.column else None

    def to_training_scale(self, y_true: np.ndarray) -> np.ndarray:
        """Apply `transform`."""
        return np.log1p(y_true) if self.transform else y_true

    def to_original_scale(self, values: Array) -> Array:
        """Invert `transform`."""
        if not self.transform:
            return values
        values = clip_values(values, None, _MAX_EXPONENT)
        xp = get_namespace(values)
        if xp is np:
            return np.expm1(values)
        return xp.exp(values) - 1  # ONNX has no expm1.

    def get_typed_labels(self) -> np.ndarray:
        """Return `classes` in the type that they had in the user's data."""
        return cast_labels(self.classes, self.label_type)

    def choose_classes(self, probabilities: Array, threshold: float | None = None) -> Array:
        """Return each row's class code, from probabilities of shape `(row_count, class_count)`."""
        xp = get_namespace(probabilities)
        if threshold is None:
            threshold = self.threshold
        if threshold is None or self.positive is None:
            return xp.argmax(probabilities, axis=1)
        is_positive = probabilities[:, self.positive] >= threshold
        is_second_class = is_positive if self.positive == 1 else ~is_positive
        return xp.astype(is_second_class, xp.int64)

    def build_predictions(
        self, y_true: np.ndarray, values: np.ndarray, weight: np.ndarray | None
    ) -> Predictions:
        """Build the input of a metric from predicted `values` on the training scale."""
        labels = None if self.threshold is None else self.choose_classes(values)
        weights = resolve_weights(weight, len(y_true))
        return Predictions(y_true, self.to_original_scale(values), weights, labels, self.positive)

    def encode_column(self, raw_column: RawColumn, missing: Sequence[str]) -> np.ndarray:
        """Return each row's class code as a float, with NaN for a missing value."""
        column = Column(raw_column.name, "category", levels=self.classes)
        codes = column.encode_column(raw_column, missing)
        is_unseen = codes == len(self.classes)
        if not is_unseen.any():
            return codes

        is_unknown_class = is_unseen & ~_mask_missing_tokens(raw_column)
        if is_unknown_class.any():
            raise raw_column.make_error(
                is_unknown_class.argmax(), "is not one of the classes that were trained on."
            )
        return np.where(is_unseen, np.nan, codes)


def _mask_missing_tokens(raw_column: RawColumn) -> np.ndarray:
    values, is_invalid = read_numbers(raw_column, ".")
    return np.isnan(values) & ~is_invalid
