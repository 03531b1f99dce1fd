"""The XGBoost backend."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
lazy import xgboost

from ensemblecli.errors import FitError, get_first_line
from ensemblecli.models.backends.base import (
    BINARY_ONLY,
    Backend,
    Condition,
    ParameterKind,
    Params,
    TargetDomain,
    TrainingData,
    make_condition,
)
from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.models.backends.xgboost.converter import convert_xgboost_booster
from ensemblecli.models.stopping import EarlyStoppingMonitor
from ensemblecli.operators.basic import Operator
from ensemblecli.spec.document import Problem
from ensemblecli.spec.schema import ModelSpec

_DEFAULT_ROUND_COUNT = 100
"""The default of `n_estimators`, for which `get_params` returns None."""

# From XGBoost's parameter guide. The estimators accept these as `**kwargs`, and do not list them.
_PARAMETER_ALIASES = frozendict(
    learning_rate=["eta"],
    gamma=["min_split_loss"],
    reg_lambda=["lambda"],
    reg_alpha=["alpha"],
    n_estimators=["num_boost_round", "num_round"],
)
_UNLISTED_PARAMETERS = """
    huber_slope quantile_alpha tweedie_variance_power rate_drop skip_drop one_drop sample_type
    normalize_type max_cached_hist_node
""".split()

_LOG_LOSS_OBJECTIVES = (
    "binary:logistic",
    "multi:softmax",
    "multi:softprob",
    "binary",
    "multiclass",
)
_NON_REGRESSION_PREFIXES = ("binary", "multi", "rank", "survival")
_DOMAIN_BY_OBJECTIVE: frozendict[str, TargetDomain] = frozendict(
    {
        "count:poisson": "positive",
        "reg:gamma": "positive",
        "reg:tweedie": "positive",
        "reg:logistic": "fixed",
        "reg:squaredlogerror": "fixed",
    }
)


def _is_dart_enabled(params: Params) -> bool:
    # `rate_drop` and `one_drop` enable DART regardless of `booster`.
    return bool(
        params.get("booster") == "dart" or params.get("rate_drop") or params.get("one_drop")
    )


_DART_ONLY = Condition(lambda params, _: _is_dart_enabled(params), "a `rate_drop` above 0")


class XGBoostBackend(Backend):
    """The backend that trains through XGBoost's scikit-learn API and keeps only the `Booster`."""

    name = "xgboost"
    alternative_distributions = ("xgboost-cpu", "xgboost-cu12")
    extension = "ubj"
    native_module = "xgboost.core"
    forbidden_parameters = frozenset(
        """
        callbacks device early_stopping_rounds eval_metric feature_types validate_parameters
        importance_type missing
        """.split()
    )
    parameter_kinds = frozendict(
        scale_pos_weight=ParameterKind.POSITIVE_CLASS,
        base_score=ParameterKind.PREDICTION,
        monotone_constraints=ParameterKind.MONOTONE_CONSTRAINTS,
        feature_weights=ParameterKind.PER_COLUMN,
        interaction_constraints=ParameterKind.COLUMN_GROUPS,
        huber_slope=ParameterKind.TARGET_UNITS,
        max_delta_step=ParameterKind.TARGET_UNITS,
        reg_alpha=ParameterKind.TARGET_UNITS,
        gamma=ParameterKind.SQUARED_TARGET_UNITS,
    )
    conditions = frozendict(
        scale_pos_weight=BINARY_ONLY,
        quantile_alpha=make_condition("objective", "reg:quantileerror"),
        huber_slope=make_condition("objective", "reg:pseudohubererror"),
        tweedie_variance_power=make_condition("objective", "reg:tweedie"),
        skip_drop=_DART_ONLY,
        sample_type=_DART_ONLY,
        normalize_type=_DART_ONLY,
    )
    neutral_values = frozendict(
        scale_pos_weight=1,
        feature_weights=1,
        huber_slope=1,
        tweedie_variance_power=1.5,
        skip_drop=0,
        sample_type="uniform",
        normalize_type="tree",
    )
    # Without a GPU, XGBoost falls back to the CPU, which only the booster's configuration shows.
    gpu_probe = """
import json, xgboost
model = xgboost.train({"device": "cuda"}, xgboost.DMatrix([[0], [1]], [0, 1]), 1)
assert json.loads(model.save_config())["learner"]["generic_param"]["device"].startswith("cuda")
"""

    def list_parameters(self, type_name: str) -> dict[str, list[str]]:
        aliases = super().list_parameters(type_name)
        aliases.update({name: [] for name in _UNLISTED_PARAMETERS})
        aliases.update(_PARAMETER_ALIASES)
        return aliases

    def check_parameters(self, model: ModelSpec, task: str) -> Iterator[Problem]:
        params = model.params
        yield from _check_objective(params, task)

        quantiles = params.get("quantile_alpha")
        if isinstance(quantiles, list) and len(quantiles) != 1:
            message = "a model predicts one quantile. Define a model for each quantile."
            yield ("params", "quantile_alpha"), message
        if params.get("booster") == "gblinear":
            yield ("params", "booster"), "this is a linear model. Write `type: linear` instead."
        if params.get("tree_method") == "gpu_hist":
            message = (
                "XGBoost no longer has gpu_hist. Remove it, and write `device: cuda` beside `type`."
            )
            yield ("params", "tree_method"), message

    def format_error(self, error: Exception) -> str:
        """Strip the timestamp and the C++ source location from the start of the message."""
        return re.sub(r"^\[[\d:]+\] \S+:\d+: ", "", get_first_line(error))

    def get_target_domain(self, model: ModelSpec) -> TargetDomain:
        return _DOMAIN_BY_OBJECTIVE.get(str(model.params.get("objective")), "any")

    def uses_dart(self, model: ModelSpec) -> bool:
        return _is_dart_enabled(model.params)

    def get_max_rounds(self, model: ModelSpec, task: str) -> int:
        return super().get_max_rounds(model, task) or _DEFAULT_ROUND_COUNT

    def build_constructor_arguments(
        self, model: ModelSpec, task: str, seed: int, params: Params
    ) -> Params:
        if task != "regression":
            # XGBoost selects binary or multiclass log loss from the classes in each fit.
            params.pop("objective", None)

        signs = params.get("monotone_constraints")
        if isinstance(signs, list):
            params["monotone_constraints"] = f"({','.join(map(str, signs))})"

        groups = params.get("interaction_constraints")
        if isinstance(groups, list):
            # XGBoost accepts indices only in a string. In a list, it expects feature names.
            params["interaction_constraints"] = str(groups)

        return params | {"verbosity": 0, "device": model.device}

    def train(self, model: ModelSpec, estimator: Any, training: TrainingData) -> Any:
        batch = training.batch
        if training.categorical_indices and estimator.tree_method != "exact":
            feature_types = np.full(batch.inputs.shape[1], "q")  # Quantitative.
            feature_types[training.categorical_indices] = "c"
            estimator.set_params(enable_categorical=True, feature_types=feature_types.tolist())

        fit_arguments = batch.weight_arguments
        if training.validation_sets:
            _configure_early_stopping(estimator, EarlyStoppingMonitor(training.validation_sets))
            eval_batches = [validation.batch for validation in training.validation_sets]
            fit_arguments |= {
                "eval_set": [(eval_batch.inputs, eval_batch.y) for eval_batch in eval_batches],
                "sample_weight_eval_set": [eval_batch.weight for eval_batch in eval_batches],
            }

        estimator.fit(batch.inputs, batch.y, verbose=False, **fit_arguments)
        booster = estimator.get_booster()
        if estimator.device != "cpu":
            _require_gpu_training(booster)
            booster.set_param({"device": "cpu"})
        return booster

    def predict(
        self,
        estimator: Any,
        inputs: np.ndarray,
        class_count: int,
        round_count: int | None,
        thread_count: int,
    ) -> Any:
        # The range (0, 0) selects all rounds.
        return estimator.inplace_predict(inputs, iteration_range=(0, round_count or 0))

    def convert_to_operators(
        self, estimator: Any, class_count: int, options: ConversionOptions
    ) -> Operator:
        return convert_xgboost_booster(estimator, class_count, options)

    def to_bytes(self, estimator: Any) -> bytes:
        return bytes(estimator.save_raw("ubj"))

    def from_bytes(self, content: bytes, trusted_types: Sequence[str] = ()) -> Any:
        with xgboost.config_context(verbosity=0):
            return xgboost.Booster({"nthread": 1}, model_file=bytearray(content))


def _check_objective(params: Params, task: str) -> Iterator[Problem]:
    objective = str(params.get("objective") or "")
    key_path = ("params", "objective")
    if task == "regression":
        if objective.startswith(_NON_REGRESSION_PREFIXES):
            hint = "Use one that starts with `reg:`, or `count:poisson`."
            yield key_path, f"{objective} is not a regression objective. {hint}"
    elif objective and objective not in _LOG_LOSS_OBJECTIVES:
        yield key_path, "classification always uses log loss. Remove `objective`."

    if objective == "reg:quantileerror" and "quantile_alpha" not in params:
        yield key_path, "specify the quantile, such as `quantile_alpha: 0.9`."


def _require_gpu_training(booster: Any) -> None:
    """Raise FitError if XGBoost fell back to the CPU, which it does with only a warning."""
    device = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    if not device.startswith("cuda"):
        raise FitError(
            "xgboost could not use a CUDA GPU in its worker process. If a custom class or metric "
            "initializes CUDA when it is imported, move that into a method"
        )


def _configure_early_stopping(estimator: Any, monitor: EarlyStoppingMonitor) -> None:
    """Set the callback and the metric through which `monitor` stops `estimator`."""

    # A module-level subclass would import xgboost eagerly.
    class StoppingCallback(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            losses = []
            for histories_by_metric in evals_log.values():
                last_metric_history = list(histories_by_metric.values())[-1]
                losses.append(last_metric_history[-1])
            return monitor.finish_round(epoch + 1, losses)

    def record_metric(y_true: np.ndarray, output: np.ndarray, sample_weight: Any = None) -> float:
        # The monitor keeps the loss, since XGBoost would round a returned value to six decimals.
        monitor.score_next_set(output)
        return 0.0

    estimator.set_params(
        callbacks=[StoppingCallback()], eval_metric=record_metric if monitor.has_metric else None
    )


BACKEND = XGBoostBackend()
