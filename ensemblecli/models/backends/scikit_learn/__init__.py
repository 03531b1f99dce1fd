"""The scikit-learn backend."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ensemblecli.errors import FitError, suggest_name
from ensemblecli.models.backends import get_model_backend
from ensemblecli.models.backends.base import (
    Backend,
    Condition,
    ParameterError,
    ParameterKind,
    Params,
    TargetDomain,
    TrainingData,
    make_condition,
    parse_minor_version,
)
from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.models.backends.scikit_learn import saving
from ensemblecli.models.backends.scikit_learn.converters import convert_estimator
from ensemblecli.models.backends.scikit_learn.neighbors import predict_neighbors, uses_neighbors
from ensemblecli.models.backends.scikit_learn.stopping import (
    iter_staged_outputs,
    train_booster,
    train_mlp,
)
from ensemblecli.operators.arrays import compute_softmax
from ensemblecli.operators.basic import Operator, UnsupportedModelError
from ensemblecli.operators.distances import PairwiseCoupling
from ensemblecli.registry import find_registered_name, get_model_type
from ensemblecli.spec.document import Problem
from ensemblecli.spec.schema import ModelSpec

_LEGACY_PARAMETERS = frozendict(LogisticRegression=["C", "penalty"], Ridge=["C"])
"""The regularization parameters that textbooks use and `ens` translates, by class name."""
_PARAMS_BY_PENALTY = frozendict(l1={"l1_ratio": 1.0}, l2={"l1_ratio": 0.0}, elasticnet={})
_POSITIONAL_METRIC_PARAMS = frozenset({"w", "V", "VI"})
"""The keys of `metric_params` whose values are indexed by input."""


class ScikitLearnBackend(Backend):
    """The backend for scikit-learn's estimators, whose native format is skops."""

    name = "scikit-learn"
    extension = "skops"
    forbidden_parameters = frozenset({"estimator", "categorical_features", "warm_start", "scoring"})
    parameter_kinds = frozendict(
        positive=ParameterKind.POSITIVE_CLASS,
        class_weight=ParameterKind.CLASS_WEIGHTS,
        priors=ParameterKind.CLASS_PRIORS,
        class_prior=ParameterKind.CLASS_PRIORS,
        monotonic_cst=ParameterKind.MONOTONE_CONSTRAINTS,
        interaction_cst=ParameterKind.COLUMN_GROUPS,
        constant=ParameterKind.TARGET_VALUE,
        ccp_alpha=ParameterKind.SQUARED_TARGET_UNITS,
        min_impurity_decrease=ParameterKind.SQUARED_TARGET_UNITS,
    )
    conditions = frozendict(
        constant=make_condition("strategy", "constant"),
        quantile=Condition(
            lambda params, _: "quantile" in (params.get("loss"), params.get("strategy")),
            "`loss: quantile`, or for `dummy`, `strategy: quantile`",
        ),
    )
    neutral_values = frozendict(positive=False)

    def list_parameters(self, type_name: str) -> dict[str, list[str]]:
        aliases = super().list_parameters(type_name)
        classifier_path = get_model_type(type_name).classifier or ""
        class_name = classifier_path.rpartition(".")[2]
        for name in _LEGACY_PARAMETERS.get(class_name, []):
            aliases[name] = []
        return aliases

    def list_accepted_parameters(self, model: ModelSpec, task: str) -> list[str]:
        names = super().list_accepted_parameters(model, task) or []
        class_name = self.get_estimator_class(model, task).__name__
        return names + _LEGACY_PARAMETERS.get(class_name, [])

    def suggest_alternative(self, model: ModelSpec, task: str, name: str) -> str | None:
        is_ridge = self.get_estimator_class(model, task).__name__ == "Ridge"
        if is_ridge and name in ("penalty", "l1_ratio"):
            return (
                "For a numeric target, its penalty is always L2. "
                "Use `type: lasso` for L1, or `type: elastic_net` for a mix."
            )
        return None

    def add_implied_parameters(self, model: ModelSpec, params: Params) -> Params:
        """Set a dummy model's `strategy` if it has the parameter of that strategy."""
        if find_registered_name(model.type) == "dummy":
            for strategy in ("constant", "quantile"):
                if strategy in params:
                    params.setdefault("strategy", strategy)
        return params

    def check_parameters(self, model: ModelSpec, task: str) -> Iterator[Problem]:
        params = model.params
        if _is_mlp(model) and model.early_stopping and params.get("solver") == "lbfgs":
            message = "`solver: lbfgs` does not support early stopping. Remove one of the two."
            yield ("early_stopping",), message

        metric_params = params.get("metric_params")
        if isinstance(metric_params, dict) and metric_params.keys() & _POSITIONAL_METRIC_PARAMS:
            message = (
                "w, V and VI refer to inputs by position, after encoding. "
                "Use `features` or `pca` instead."
            )
            yield ("params", "metric_params"), message

        for name in ("kernel", "metric"):
            if params.get(name) == "precomputed":
                message = (
                    "'precomputed' needs a pairwise matrix, but the table holds features. "
                    f"Choose another {name}."
                )
                yield ("params", name), message

        yield from _check_base_classifier(model, task)

    def supports_sparse(self, model: ModelSpec) -> bool:
        # Some solvers need dense inputs, so only the default solver gets sparse ones.
        if model.params.keys() & {"solver", "precompute"}:
            return False
        return get_model_type(model.type).is_linear or _is_mlp(model)

    def get_max_levels(self, model: ModelSpec) -> int:
        return model.params.get("max_bins") or super().get_max_levels(model)

    def get_target_domain(self, model: ModelSpec) -> TargetDomain:
        if model.base:
            return get_model_backend(model.base).get_target_domain(model.base)
        loss = model.params.get("loss", model.params.get("criterion"))
        return "positive" if loss in ("poisson", "gamma") else "any"

    def needs_standardized_target(self, model: ModelSpec) -> bool:
        return bool(model.early_stopping) and _is_mlp(model)

    def can_truncate(self, model: ModelSpec) -> bool:
        if _is_mlp(model) or model.params.get("oob_score"):
            return False
        return super().can_truncate(model)

    def build_constructor_arguments(
        self, model: ModelSpec, task: str, seed: int, params: Params
    ) -> Params:
        if model.early_stopping and "early_stopping" in self.list_accepted_parameters(model, task):
            # scikit-learn's built-in early stopping would split the rows at random.
            params["early_stopping"] = False
        if model.base:
            params["estimator"] = get_model_backend(model.base).build(model.base, task, seed)

        class_name = self.get_estimator_class(model, task).__name__
        if class_name == "SVC":
            params.setdefault("decision_function_shape", "ovo")
        if class_name in _LEGACY_PARAMETERS:
            _translate_regularization(params)
        return params

    def train(self, model: ModelSpec, estimator: Any, training: TrainingData) -> Any:
        type_name = find_registered_name(model.type)
        if type_name == "mlp" and model.early_stopping:
            return train_mlp(estimator, training)
        if type_name == "hist_gradient_boosting":
            _prepare_histogram_boosting(estimator, training)
        if type_name == "linear_regression" and training.class_count:
            training = _encode_class_indicators(training, is_positive=estimator.positive)

        try:
            if training.validation_sets:
                rounds_parameter = str(get_model_type(model.type).rounds_parameter)
                return train_booster(estimator, training, rounds_parameter)
            super().train(model, estimator, training)
        except ValueError as error:
            if type_name == "adaboost" and "worse than random" in str(error):
                raise FitError(
                    "its base is no better than chance, so it cannot boost. "
                    "Give it a stronger base, such as a deeper decision_tree."
                ) from None
            raise

        if getattr(estimator, "n_jobs", None):
            # With several threads, a forest sums its trees' predictions in a varying order.
            estimator.n_jobs = 1
        return estimator

    def is_native_estimator(self, estimator: Any) -> bool:
        return type(estimator).__module__.startswith("sklearn.")

    def predict(
        self,
        estimator: Any,
        inputs: np.ndarray,
        class_count: int,
        round_count: int | None,
        thread_count: int,
    ) -> Any:
        if uses_neighbors(estimator):
            try:
                operator = convert_estimator(estimator, class_count, ConversionOptions(round_count))
            except UnsupportedModelError, AttributeError:
                pass  # This model is saved in its native format, with scikit-learn's tie rule.
            else:
                return predict_neighbors(estimator, operator, inputs)

        if round_count and hasattr(estimator, "staged_predict"):
            *_, last_output = itertools.islice(iter_staged_outputs(estimator, inputs), round_count)
            return last_output
        if round_count and hasattr(estimator, "estimators_"):
            estimator = _truncate_ensemble(estimator, round_count)

        if class_count:
            return _predict_probabilities(estimator, inputs, class_count)
        return np.asarray(estimator.predict(inputs))

    def convert_to_operators(
        self, estimator: Any, class_count: int, options: ConversionOptions
    ) -> Operator:
        return convert_estimator(estimator, class_count, options)

    def to_bytes(self, estimator: Any) -> bytes:
        return saving.serialize_estimator(estimator)

    def from_bytes(self, content: bytes, trusted_types: Sequence[str] = ()) -> Any:
        return saving.deserialize_estimator(content, trusted_types)

    def list_untrusted_types(self, content: bytes) -> list[str]:
        return saving.list_untrusted_types(content)

    def can_load_version(self, saved_version: str) -> bool:
        """Require the same minor version, since scikit-learn supports no loading across them."""
        return parse_minor_version(saved_version) == parse_minor_version(self.get_version())


def _is_mlp(model: ModelSpec) -> bool:
    return find_registered_name(model.type) == "mlp"


def _check_base_classifier(model: ModelSpec, task: str) -> Iterator[Problem]:
    base = model.base
    if base is None or task == "regression":
        return

    is_adaboost = find_registered_name(model.type) == "adaboost"
    if find_registered_name(base.type) == "linear_regression":
        yield ("base",), "a base must be a classifier here. Use `linear` or `ridge`."
    elif is_adaboost and not get_model_backend(base).supports_weights(base, task):
        yield ("base",), f"AdaBoost needs row weights, which {base.type} does not support."


def _translate_regularization(params: Params) -> None:
    """Replace `C` and `penalty` in `params` with `alpha` and `l1_ratio`."""
    if "C" in params:
        if "alpha" in params:
            raise ParameterError("C", "alpha is 1/C. Set only one of them.")
        inverse_strength = params.pop("C")
        is_positive = isinstance(inverse_strength, int | float) and inverse_strength > 0
        if not is_positive:
            raise ParameterError("C", f"C is {inverse_strength!r}, and must be a number above 0.")
        params["alpha"] = 1 / inverse_strength

    if "penalty" in params:
        penalty = str(params.pop("penalty")).lower()
        if penalty == "none":
            params["alpha"] = 0.0
        elif penalty in _PARAMS_BY_PENALTY:
            params.update(_PARAMS_BY_PENALTY[penalty])
        else:
            hint = suggest_name(penalty, _PARAMS_BY_PENALTY)
            raise ParameterError("penalty", f"there is no penalty {penalty!r}. {hint}")

    if params.get("l1_ratio"):
        params.setdefault("solver", "saga")  # The default solver supports no L1 penalty.


def _prepare_histogram_boosting(estimator: Any, training: TrainingData) -> None:
    """Declare the categorical inputs, and fill all-missing inputs with 0 in place."""
    inputs = training.batch.inputs
    is_all_missing = np.isnan(inputs).all(axis=0)
    inputs[:, is_all_missing] = 0  # The estimator fails on a column without values.

    if training.categorical_indices and isinstance(estimator.interaction_cst, list):
        raise ParameterError(
            "interaction_cst",
            "scikit-learn moves native categories to the front, and these groups would then name "
            "other columns. Write `categories: one_hot` or `categories: target` beside `type`.",
        )
    estimator.set_params(categorical_features=training.categorical_indices or None)


def _encode_class_indicators(training: TrainingData, *, is_positive: bool) -> TrainingData:
    """Return `training` with one-hot targets, so that linear regression can classify.

    `is_positive` says whether the coefficients are constrained to be nonnegative.
    """
    indicators = np.eye(training.class_count)[training.batch.y]
    if training.class_count == 2 and is_positive:
        # The two indicators are complementary, so only one of them can increase with an input.
        indicators = indicators[:, 1:]
    return replace(training, batch=replace(training.batch, y=indicators))


def _truncate_ensemble(estimator: Any, estimator_count: int) -> Any:
    """Return a shallow copy of a forest or bagging model with only its first estimators."""
    truncated_estimator = copy.copy(estimator)
    truncated_estimator.n_estimators = estimator_count
    truncated_estimator.estimators_ = estimator.estimators_[:estimator_count]
    return truncated_estimator


def _predict_probabilities(estimator: Any, inputs: np.ndarray, class_count: int) -> np.ndarray:
    """Return class probabilities, derived from margins or labels if the estimator has none."""
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(inputs)
    if hasattr(estimator, "decision_function"):
        # These are uncalibrated. The plan adds a calibration step for such a model.
        return compute_softmax(_compute_class_scores(estimator, inputs, class_count))

    output = np.asarray(estimator.predict(inputs))
    if output.ndim == 1:
        return np.eye(class_count)[output.astype(int)]
    return output  # Linear regression on class indicators.


def _compute_class_scores(estimator: Any, inputs: np.ndarray, class_count: int) -> np.ndarray:
    """Return the decision function as scores of shape `(row_count, class_count)`."""
    margins = estimator.decision_function(inputs)
    if margins.ndim == 1:
        return np.column_stack([np.zeros(len(margins)), margins])
    if getattr(estimator, "decision_function_shape", None) == "ovo":
        return PairwiseCoupling(class_count, "coupling")(margins)
    return margins


BACKEND = ScikitLearnBackend()
