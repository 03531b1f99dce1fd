"""A fitted model whose estimator has not been converted to operators."""

from dataclasses import dataclass, fields
from typing import Any

from ensemblecli.fitted.model import FittedModel
from ensemblecli.models.backends import get_estimator_backend
from ensemblecli.operators.arrays import Array
from ensemblecli.operators.basic import Operator


@dataclass(frozen=True, eq=False)
class LibraryModel(FittedModel):
    """A model that predicts through its backend. It must be converted before serialization."""

    def _run_estimator(self, inputs: Array, thread_count: int) -> Array:
        backend = get_estimator_backend(self.estimator)
        class_count = len(self.training_classes)
        return backend.predict(self.estimator, inputs, class_count, self.rounds, thread_count)


def replace_estimator(model: FittedModel, estimator: Any, round_count: int | None) -> FittedModel:
    """Return `model` with another estimator, as an instance of the class that can run it.

    Predictions use the first `round_count` rounds of `estimator`, or all of them if it is None.
    """
    attributes: dict[str, Any] = {field.name: getattr(model, field.name) for field in fields(model)}
    attributes.update(estimator=estimator, rounds=round_count)
    model_class = FittedModel if isinstance(estimator, Operator) else LibraryModel
    return model_class(**attributes)
