"""The backend for a custom class with scikit-learn's API, which a spec names by its dotted path."""

import warnings
from collections.abc import Iterator
from typing import Any

lazy from sklearn.base import is_classifier, is_regressor
lazy from sklearn.utils import get_tags

from ensemblecli.errors import format_list
from ensemblecli.models.backends import list_backends
from ensemblecli.models.backends.base import Backend, ParameterKind, Params, TargetDomain
from ensemblecli.models.backends.scikit_learn import BACKEND as SCIKIT_LEARN_BACKEND
from ensemblecli.spec.document import Problem
from ensemblecli.spec.schema import ModelSpec

_REQUIRED_METHODS = ("fit", "predict", "get_params")
_AMBIGUOUS_KINDS = (
    ParameterKind.TARGET_UNITS,
    ParameterKind.SQUARED_TARGET_UNITS,
    ParameterKind.TARGET_VALUE,
)
"""Kinds that are not inferred from a name, since `gamma` or `constant` differ between classes."""


class CustomBackend(Backend):
    """The backend for unregistered classes. It predicts and serializes as scikit-learn's does."""

    name = SCIKIT_LEARN_BACKEND.name
    extension = SCIKIT_LEARN_BACKEND.extension
    predict = SCIKIT_LEARN_BACKEND.predict
    to_bytes = SCIKIT_LEARN_BACKEND.to_bytes

    def get_parameter_kind(self, name: str, params: Params) -> ParameterKind | None:
        """Infer the kind from the other backends, whose parameter names custom classes reuse."""
        for backend in list_backends():
            kind = backend.get_parameter_kind(name, params)
            if kind is not None and kind not in _AMBIGUOUS_KINDS:
                return kind
        return None

    def check_class(self, model: ModelSpec, task: str) -> Iterator[Problem]:
        try:
            estimator_class = self.get_estimator_class(model, task)
        except Exception as error:  # The import runs user code, which can raise anything.
            yield ("type",), f"cannot import {model.type}: {error}."
            return

        is_estimator_class = isinstance(estimator_class, type) and all(
            hasattr(estimator_class, method) for method in _REQUIRED_METHODS
        )
        if not is_estimator_class:
            yield ("type",), f"{model.type} is not a class with {format_list(_REQUIRED_METHODS)}."

    def check_parameters(self, model: ModelSpec, task: str) -> Iterator[Problem]:
        estimator = self._build_for_inspection(model, task)
        is_for_other_task = is_classifier if task == "regression" else is_regressor
        if _has_tags(estimator) and is_for_other_task(estimator):
            yield ("type",), f"{model.type} does not support a {task} task."

    def has_only_margins(self, model: ModelSpec, task: str) -> bool:
        if task == "regression":
            return False
        estimator = self._build_for_inspection(model, task)
        return hasattr(estimator, "decision_function") and not hasattr(estimator, "predict_proba")

    def get_target_domain(self, model: ModelSpec) -> TargetDomain:
        estimator = self._build_for_inspection(model, "regression")
        if _has_tags(estimator) and get_tags(estimator).target_tags.positive_only:
            return "positive"

        for backend in list_backends():
            domain = backend.get_target_domain(model)
            if domain != "any":
                return domain
        return "any"

    def build(self, model: ModelSpec, task: str, seed: int = 0, thread_count: int = 1) -> Any:
        estimator = self.get_estimator_class(model, task)(**model.params)
        unset_names = estimator.get_params(deep=False).keys() - model.params.keys()
        defaults = {"random_state": seed, "n_jobs": 1}
        overrides = {name: value for name, value in defaults.items() if name in unset_names}
        return estimator.set_params(**overrides)

    def _build_for_inspection(self, model: ModelSpec, task: str) -> Any:
        """Build the estimator with warnings suppressed, since training reports them."""
        with warnings.catch_warnings(action="ignore"):
            return self.build(model, task)


def _has_tags(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__")


BACKEND = CustomBackend()
