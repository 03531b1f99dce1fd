"""The backend for the built-in estimators of `models/learners`."""

from typing import Any

import numpy as np

from ensemblecli.models.backends.base import Backend, TrainingData
from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.operators.basic import Operator
from ensemblecli.spec.schema import ModelSpec


class BuiltinBackend(Backend):
    """The backend for estimators whose training returns an operator, which needs no conversion."""

    name = "ensemblecli"
    extension = "parts"

    def supports_weights(self, model: ModelSpec, task: str) -> bool:
        return True

    def needs_standardized_target(self, model: ModelSpec) -> bool:
        return True

    def can_truncate(self, model: ModelSpec) -> bool:
        return False

    def train(self, model: ModelSpec, estimator: Any, training: TrainingData) -> Operator:
        return estimator.train(training)

    def is_native_estimator(self, estimator: Any) -> bool:
        return isinstance(estimator, Operator)

    def predict(
        self,
        estimator: Any,
        inputs: np.ndarray,
        class_count: int,
        round_count: int | None,
        thread_count: int,
    ) -> Any:
        return estimator(inputs)

    def convert_to_operators(
        self, estimator: Any, class_count: int, options: ConversionOptions
    ) -> Operator:
        return estimator


BACKEND = BuiltinBackend()
