"""Conversion of a fitted model to operators, verified against its library's predictions."""

from enum import IntEnum, auto
from typing import Any

import numpy as np

from ensemblecli.fitted.model import FittedModel
from ensemblecli.fitted.native import NativeOperator
from ensemblecli.fitted.outputs import are_predictions_close, normalize_output
from ensemblecli.models.backends import get_estimator_backend
from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.models.library_model import replace_estimator
from ensemblecli.operators.basic import Operator, UnsupportedModelError


class Fidelity(IntEnum):
    """How closely a saved model follows its library's arithmetic. Higher is larger and slower."""

    COMPACT = auto()
    """Operators whose trees have float32 leaves."""
    EXACT = auto()
    """Operators whose trees reproduce the library's rounding."""
    NATIVE = auto()
    """The library's own format, which needs the library to predict."""


def convert_model(
    fitted: FittedModel, inputs: np.ndarray, fidelity: Fidelity = Fidelity.COMPACT
) -> FittedModel:
    """Return `fitted` with an operator in place of its library's estimator.

    The operator must reproduce the estimator's predictions on the preprocessed rows `inputs`.
    If it does not, or if conversion fails, the estimator is kept in its native format.
    """
    estimator = fitted.estimator
    if estimator is None or isinstance(estimator, Operator):
        return fitted

    backend = get_estimator_backend(estimator)
    class_count = len(fitted.training_classes)
    library_output = backend.predict(estimator, inputs, class_count, fitted.rounds, thread_count=1)
    expected = normalize_output(library_output, class_count)

    try:
        options = ConversionOptions(fitted.rounds, is_exact=fidelity > Fidelity.COMPACT)
        operator = backend.convert_to_operators(estimator, class_count, options)
        actual = normalize_output(operator(inputs), class_count)
        if fidelity is Fidelity.NATIVE or not are_predictions_close(actual, expected, class_count):
            raise UnsupportedModelError("a model whose predictions changed on conversion")
    except UnsupportedModelError as error:
        operator = _build_native_operator(estimator, class_count, fitted.rounds, str(error))
    except AttributeError, LookupError, TypeError, ValueError:
        # Converters read private attributes and formats, which any release may change.
        reason = f"a model whose layout in {backend.name} {backend.get_version()} is not known"
        operator = _build_native_operator(estimator, class_count, fitted.rounds, reason)
    return replace_estimator(fitted, operator, round_count=None)


def _build_native_operator(
    estimator: Any, class_count: int, round_count: int | None, reason: str
) -> NativeOperator:
    backend = get_estimator_backend(estimator)
    operator = NativeOperator(
        extension=backend.extension,
        content=backend.to_bytes(estimator),
        version=backend.get_version(),
        reason=reason,
        class_count=class_count,
        rounds=round_count,
    )
    # Fill the cached property, so that predicting does not deserialize `content`.
    vars(operator)["_estimator"] = estimator
    return operator
