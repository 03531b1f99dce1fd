"""The base class of the built-in estimators."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ensemblecli.models.backends.base import ParameterError, TrainingData
from ensemblecli.operators.basic import Operator


@dataclass(frozen=True)
class BuiltinEstimator:
    """An estimator for both classification and regression, whose fields are its parameters."""

    random_state: int = 0

    def __post_init__(self) -> None:
        self.check_integer("random_state", minimum=0)

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        """Return the parameters by name, as in scikit-learn. `deep` has no effect."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def train(self, training: TrainingData) -> Operator:
        """Return the trained model as an operator, leaving the estimator unchanged."""
        raise NotImplementedError

    def check_parameter(self, name: str, is_valid: bool, requirement: str) -> None:
        """Raise ParameterError unless `is_valid`. `requirement` describes the valid values."""
        if not is_valid:
            value = getattr(self, name)
            raise ParameterError(name, f"{name} is {value!r}, and must be {requirement}.")

    def check_integer(self, name: str, minimum: int, maximum: int = 2**31) -> None:
        """Raise ParameterError unless the parameter `name` is an integer in the closed range."""
        value = getattr(self, name)
        is_valid = type(value) is int and minimum <= value <= maximum
        self.check_parameter(name, is_valid, f"an integer from {minimum} to {maximum:,}")

    def check_number(self, name: str, minimum: float, maximum: float) -> None:
        """Raise ParameterError unless the parameter `name` is a number in the closed range."""
        value = getattr(self, name)
        is_valid = type(value) in (int, float) and minimum <= value <= maximum
        self.check_parameter(name, is_valid, f"a number from {minimum:g} to {maximum:g}")


def build_target_matrix(training: TrainingData) -> np.ndarray:
    """Return targets of shape `(row_count, output_count)`: one-hot classes, or one column."""
    y = training.batch.y
    return np.eye(training.class_count)[y] if training.class_count else y[:, None]
