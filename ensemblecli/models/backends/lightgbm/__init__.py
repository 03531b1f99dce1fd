"""The LightGBM backend."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
lazy import lightgbm

from ensemblecli.errors import get_first_line
from ensemblecli.models.backends.base import (
    BINARY_ONLY,
    REGRESSION_ONLY,
    Backend,
    Condition,
    ParameterKind,
    Params,
    TargetDomain,
    TrainingData,
    make_condition,
)
from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.models.backends.lightgbm.converter import convert_lightgbm_text
from ensemblecli.models.stopping import EarlyStoppingMonitor
from ensemblecli.operators.basic import Operator
from ensemblecli.spec.document import Problem
from ensemblecli.spec.parameters import MANAGED_PARAMETERS
from ensemblecli.spec.schema import ModelSpec

_FILE_AND_NETWORK_PARAMETERS = """
    config task data valid forcedsplits_filename forcedbins_filename input_model output_model
    output_result snapshot_freq save_binary parser_config_file two_round header label_column
    weight_column group_column ignore_column precise_float_parser convert_model
    convert_model_language saved_feature_importance_type pre_partition tree_learner top_k
    num_machines local_listen_port time_out machine_list_filename machines
"""
# Set by the backend, or through other keys of the spec.
_RESERVED_PARAMETERS = """
    device_type gpu_platform_id gpu_device_id gpu_device_id_list gpu_use_dp num_gpu
    early_stopping_round early_stopping_min_delta metric first_metric_only metric_freq
    is_provide_training_metric categorical_feature force_row_wise force_col_wise deterministic
    importance_type
"""
# For ranking, refitting, and the prediction modes and metrics that `ens` does not use.
_UNSUPPORTED_TASK_PARAMETERS = """
    start_iteration_predict num_iteration_predict predict_raw_score predict_leaf_index
    predict_contrib predict_disable_shape_check pred_early_stop pred_early_stop_freq
    pred_early_stop_margin refit_decay_rate label_gain lambdarank_norm lambdarank_truncation_level
    lambdarank_position_bias_regularization bagging_by_query objective_seed eval_at auc_mu_weights
    multi_error_top_k
"""

_LOG_LOSS_OBJECTIVES = (
    "binary",
    "multiclass",
    "softmax",
    "binary:logistic",
    "multi:softprob",
    "multi:softmax",
)
_DOMAIN_BY_OBJECTIVE: frozendict[str, TargetDomain] = frozendict(
    dict.fromkeys(
        """
        regression regression_l2 l2 mean_squared_error mse l2_root root_mean_squared_error rmse
        regression_l1 l1 mean_absolute_error mae huber fair quantile
        """.split(),
        "any",
    ),
    poisson="positive",
    gamma="positive",
    tweedie="positive",
    mape="positive",
    mean_absolute_percentage_error="positive",
    cross_entropy="fixed",
    xentropy="fixed",
)
"""All supported regression objectives."""

_ROW_SAMPLING_PARAMETERS = ("subsample", "pos_bagging_fraction", "neg_bagging_fraction")
_DART_ONLY = make_condition("boosting_type", "dart")
_GOSS_ONLY = Condition(
    lambda params, _: "goss" in (params.get("boosting_type"), params.get("data_sample_strategy")),
    "`data_sample_strategy: goss`",
)


class LightGBMBackend(Backend):
    """The backend that trains through LightGBM's scikit-learn API and keeps only the `Booster`."""

    name = "lightgbm"
    extension = "txt"
    native_module = "lightgbm.basic"
    forbidden_parameters = frozenset(
        (_FILE_AND_NETWORK_PARAMETERS + _RESERVED_PARAMETERS + _UNSUPPORTED_TASK_PARAMETERS).split()
    )
    parameter_kinds = frozendict(
        scale_pos_weight=ParameterKind.POSITIVE_CLASS,
        pos_bagging_fraction=ParameterKind.POSITIVE_CLASS,
        neg_bagging_fraction=ParameterKind.POSITIVE_CLASS,
        class_weight=ParameterKind.CLASS_WEIGHTS,
        monotone_constraints=ParameterKind.MONOTONE_CONSTRAINTS,
        feature_contri=ParameterKind.PER_COLUMN,
        max_bin_by_feature=ParameterKind.PER_COLUMN,
        cegb_penalty_feature_lazy=ParameterKind.PER_COLUMN,
        cegb_penalty_feature_coupled=ParameterKind.PER_COLUMN,
        interaction_constraints=ParameterKind.COLUMN_GROUPS,
        fair_c=ParameterKind.TARGET_UNITS,
        max_delta_step=ParameterKind.TARGET_UNITS,
        reg_alpha=ParameterKind.TARGET_UNITS,
        min_split_gain=ParameterKind.SQUARED_TARGET_UNITS,
    )
    conditions = frozendict(
        scale_pos_weight=BINARY_ONLY,
        is_unbalance=BINARY_ONLY,
        pos_bagging_fraction=BINARY_ONLY,
        neg_bagging_fraction=BINARY_ONLY,
        sigmoid=BINARY_ONLY,
        class_weight=Condition(lambda _, task: task != "regression", "a classification target"),
        reg_sqrt=REGRESSION_ONLY,
        alpha=make_condition("objective", "huber", "quantile"),
        fair_c=make_condition("objective", "fair"),
        poisson_max_delta_step=make_condition("objective", "poisson"),
        tweedie_variance_power=make_condition("objective", "tweedie"),
        linear_lambda=make_condition("linear_tree", True),
        drop_rate=_DART_ONLY,
        max_drop=_DART_ONLY,
        skip_drop=_DART_ONLY,
        uniform_drop=_DART_ONLY,
        xgboost_dart_mode=_DART_ONLY,
        top_rate=_GOSS_ONLY,
        other_rate=_GOSS_ONLY,
    )
    neutral_values = frozendict(
        scale_pos_weight=1,
        is_unbalance=False,
        pos_bagging_fraction=1,
        neg_bagging_fraction=1,
        sigmoid=1,
        reg_sqrt=False,
        feature_contri=1,
        max_bin_by_feature=255,
        alpha=0.9,
        fair_c=1,
        poisson_max_delta_step=0.7,
        tweedie_variance_power=1.5,
        linear_lambda=0,
        drop_rate=0.1,
        max_drop=50,
        skip_drop=0.5,
        uniform_drop=False,
        xgboost_dart_mode=False,
        top_rate=0.2,
        other_rate=0.1,
    )
    gpu_probe = """
import lightgbm, numpy
lightgbm.train({"device_type": "cuda"}, lightgbm.Dataset(numpy.eye(9), numpy.arange(9)), 1)
"""

    def list_parameters(self, type_name: str) -> dict[str, list[str]]:
        """Add the core library's parameters, preferring the scikit-learn API's name for each."""
        aliases = super().list_parameters(type_name)
        core_aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases()
        for core_name, names in core_aliases.items():
            if core_name in self.forbidden_parameters or MANAGED_PARAMETERS & set(names):
                continue
            canonical_name = next((name for name in names if name in aliases), core_name)
            aliases[canonical_name] = sorted(set(names) - {canonical_name})
        return aliases

    def get_parameter_kind(self, name: str, params: Params) -> ParameterKind | None:
        # `alpha` is the threshold of the Huber loss, but a quantile level for the quantile loss.
        if name == "alpha" and params.get("objective") == "huber":
            return ParameterKind.TARGET_UNITS
        return super().get_parameter_kind(name, params)

    def check_parameters(self, model: ModelSpec, task: str) -> Iterator[Problem]:
        params = model.params
        yield from _check_objective(params, task)

        is_forest = params.get("boosting_type") in ("rf", "random_forest")
        is_randomized = (
            _has_row_sampling(params)
            or params.get("colsample_bytree", 1) != 1
            or _GOSS_ONLY.predicate(params, task)
        )
        if is_forest and not is_randomized:
            message = (
                "without sampling, all trees of a random forest would be identical. "
                "Add `subsample: 0.8`, or a `colsample_bytree` under 1."
            )
            yield ("params", "boosting_type"), message

    def format_error(self, error: Exception) -> str:
        """Strip the C++ source location from the end of the message."""
        return re.sub(r" at \S+, line \d+ \.$", "", get_first_line(error))

    def get_target_domain(self, model: ModelSpec) -> TargetDomain:
        return _DOMAIN_BY_OBJECTIVE.get(str(model.params.get("objective")).lower(), "any")

    def uses_dart(self, model: ModelSpec) -> bool:
        return str(model.params.get("boosting_type")).lower() == "dart"

    def build_constructor_arguments(
        self, model: ModelSpec, task: str, seed: int, params: Params
    ) -> Params:
        if task != "regression":
            # LightGBM selects binary or multiclass log loss from the classes in each fit.
            params.pop("objective", None)
        if _has_row_sampling(params):
            # LightGBM does not sample rows at the default `subsample_freq` of 0.
            params.setdefault("subsample_freq", 1)
        reproducibility_params = {"deterministic": True, "force_col_wise": True}
        return params | reproducibility_params | {"verbose": -1, "device_type": model.device}

    def train(self, model: ModelSpec, estimator: Any, training: TrainingData) -> Any:
        batch = training.batch
        fit_arguments = batch.weight_arguments
        fit_arguments["categorical_feature"] = training.categorical_indices or "auto"

        monitor = None
        if training.validation_sets:
            monitor = EarlyStoppingMonitor(training.validation_sets)
            eval_batches = [validation.batch for validation in training.validation_sets]
            fit_arguments |= {
                "eval_X": tuple(eval_batch.inputs for eval_batch in eval_batches),
                "eval_y": tuple(eval_batch.y for eval_batch in eval_batches),
                "eval_sample_weight": [eval_batch.weight for eval_batch in eval_batches],
            }
            if monitor.has_metric:
                fit_arguments["eval_metric"] = _make_eval_metric(monitor)
                estimator.set_params(metric="None")  # Disables the objective's default metric.

        callback = partial(_finish_round, monitor)
        try:
            estimator.fit(batch.inputs, batch.y, callbacks=[callback], **fit_arguments)
        except _TrainingComplete as completion:
            return completion.booster
        return estimator.booster_

    def predict(
        self,
        estimator: Any,
        inputs: np.ndarray,
        class_count: int,
        round_count: int | None,
        thread_count: int,
    ) -> Any:
        return estimator.predict(inputs, num_iteration=round_count, num_threads=thread_count)

    def convert_to_operators(
        self, estimator: Any, class_count: int, options: ConversionOptions
    ) -> Operator:
        text = estimator.model_to_string(options.round_count)
        return convert_lightgbm_text(text, class_count, options)

    def to_bytes(self, estimator: Any) -> bytes:
        return estimator.model_to_string().encode()

    def from_bytes(self, content: bytes, trusted_types: Sequence[str] = ()) -> Any:
        return lightgbm.Booster(model_str=content.decode())


def _check_objective(params: Params, task: str) -> Iterator[Problem]:
    objective = str(params.get("objective") or "").lower()
    if not objective:
        return

    key_path = ("params", "objective")
    if task != "regression" and objective not in _LOG_LOSS_OBJECTIVES:
        yield key_path, "classification always uses log loss. Remove `objective`."
    if task == "regression" and objective not in _DOMAIN_BY_OBJECTIVE:
        hint = "Use regression, l1, huber, fair, quantile, mape, poisson, gamma or tweedie."
        yield key_path, f"{objective} is not a regression objective. {hint}"


def _has_row_sampling(params: Params) -> bool:
    return any(params.get(name, 1) != 1 for name in _ROW_SAMPLING_PARAMETERS)


def _make_eval_metric(monitor: EarlyStoppingMonitor) -> Callable[..., tuple[str, float, bool]]:
    """Return a custom metric for LightGBM that reports each validation set to `monitor`.

    It must be a closure: LightGBM deep-copies `eval_metric`, and with a `partial` also `monitor`.
    """

    def evaluate_metric(y_true: np.ndarray, output: np.ndarray) -> tuple[str, float, bool]:
        is_higher_better = False
        return "loss", monitor.score_next_set(output), is_higher_better

    return evaluate_metric


class _TrainingComplete(Exception):
    """The signal that exits `fit` after the last round, before it copies the booster through text.

    On a small table, that copy takes nearly as long as the training.
    """

    def __init__(self, booster: Any) -> None:
        self.booster = booster


def _finish_round(monitor: EarlyStoppingMonitor | None, callback_env: Any) -> None:
    """Raise _TrainingComplete if this is the last round, or if `monitor` stops early."""
    round_number = callback_env.iteration + 1
    is_stopped = False
    if monitor is not None:
        # Each result starts with the dataset name, the metric name and the value.
        losses = [result[2] for result in callback_env.evaluation_result_list]
        is_stopped = monitor.finish_round(round_number, losses)
    if is_stopped or round_number == callback_env.end_iteration:
        raise _TrainingComplete(callback_env.model)


BACKEND = LightGBMBackend()
