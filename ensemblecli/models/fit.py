"""Training of one model on one set of rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.splitting.splits import Rows, TooFewRowsError, make_holdout
from ensemblecli.errors import FitError
from ensemblecli.fitted.model import FittedModel
from ensemblecli.models.backends import get_model_backend
from ensemblecli.models.backends.base import TrainingData
from ensemblecli.models.inputs import build_preprocessing_config, prepare_inputs
from ensemblecli.models.library_model import replace_estimator
from ensemblecli.models.stopping import Batch, ValidationSet
from ensemblecli.models.translate import ParameterTranslator, should_reverse_classes
from ensemblecli.preprocessing.fitting import PreprocessedData
from ensemblecli.preprocessing.scaling import compute_target_scaling, rescale_weights
from ensemblecli.preprocessing.transformers import Preprocessor
from ensemblecli.registry import get_model_type
from ensemblecli.spec.schema import ModelSpec

_HOLDOUT_FRACTION = 0.2
"""The fraction of the training rows that early stopping holds out if it has no validation rows."""
_FALLBACK_ROUND_COUNT = 100
"""The number of rounds to train if there are too few rows for early stopping."""
_LOG_PREDICTION_MARGIN = np.log(5)
"""Caps predictions at 5 times the largest target, since undoing a log transform inflates errors."""

Stop = Rows | int | None
"""A stopping rule: validation rows for early stopping, a round count, or None for the spec's."""


@dataclass(frozen=True)
class FitContext:
    """The state of a fit after preprocessing, before the backend trains the estimator."""

    model: ModelSpec
    """The model, with its parameters translated for the estimator."""
    rows: Rows
    preprocessed: PreprocessedData
    template: FittedModel
    """The preprocessor and the target encoding, without an estimator."""


def fit_model(
    model: ModelSpec,
    data: Dataset,
    train: Rows,
    stops: Sequence[Stop] = (None,),
    *,
    thread_count: int = 1,
    member_count: int = 0,
) -> dict[Stop, FittedModel]:
    """Train `model` on the rows `train`, and return its state at each of `stops`.

    The stops share one training run where possible. For a meta-model, the first `member_count`
    columns of `data` are its members' predictions.
    """

    def fit_rows(rows: Rows, stops: Sequence[Stop]) -> dict[Stop, FittedModel]:
        if not stops:
            return {}
        context = build_fit_context(model, data, rows, member_count)
        return _fit_stops(context, data, stops, thread_count)

    train = _drop_zero_weight_rows(data, train)
    if not model.early_stopping or None not in stops:
        return fit_rows(train, stops)

    # The stop None has no validation rows. Find its round count on a holdout, then refit on all.
    try:
        holdout = make_holdout(data, train, _HOLDOUT_FRACTION)
    except TooFewRowsError:
        round_count = None
    else:
        holdout_model = fit_rows(holdout.train, [holdout.test])[holdout.test]
        round_count = holdout_model.rounds
    if not round_count:
        round_count = _choose_fallback_round_count(model, data)

    refitted_model = fit_rows(train, [round_count])[round_count]
    other_stops = [stop for stop in stops if stop is not None]
    return {None: refitted_model, **fit_rows(train, other_stops)}


def replace_round_count(model: ModelSpec, round_count: int) -> ModelSpec:
    """Return `model` with `round_count` trees or epochs, or unchanged if it has no rounds."""
    parameter = get_model_type(model.type).rounds_parameter
    if parameter is None:
        return model
    return model.replace(params=model.params | {parameter: round_count})


def build_fit_context(
    model: ModelSpec, data: Dataset, train: Rows, member_count: int = 0
) -> FitContext:
    """Fit the preprocessor and the target encoding on `train`, and translate the parameters."""
    preprocessed = prepare_inputs(model, data, train, member_count)
    y = data.y[train.index]

    parameter_scale = 1.0
    if data.target.is_regression:
        template = _build_regression_template(model, data, preprocessed.preprocessor, y)
        # A loss with a log link has no offset, and its parameters are not in the target's units.
        if template.target_offset and not _needs_standardized_target(model):
            parameter_scale = template.target_scale
    else:
        template = _build_classification_template(model, data, preprocessed.preprocessor, y)

    translator = ParameterTranslator(
        model=model,
        target=data.target,
        columns=data.columns,
        member_count=member_count,
        template=template,
        parameter_scale=parameter_scale,
    )
    return FitContext(
        model=translator.translate(model), rows=train, preprocessed=preprocessed, template=template
    )


def _drop_zero_weight_rows(data: Dataset, rows: Rows) -> Rows:
    """Drop rows of weight 0, whose targets would still affect target encodings and neighbors."""
    if data.weight is None or data.weight[rows.index].all():
        return rows
    weighted_rows = rows.filter(data.weight > 0)
    if not weighted_rows:
        raise FitError("every row of a fold has the weight 0. Remove such rows from the table")
    return weighted_rows


def _choose_fallback_round_count(model: ModelSpec, data: Dataset) -> int:
    """Warn that early stopping is not possible, and return the round count to use instead."""
    max_rounds = get_model_backend(model).get_max_rounds(model, data.target.task)
    round_count = min(_FALLBACK_ROUND_COUNT, max_rounds)
    message = f"some fits have too few rows to stop early, and train for {round_count} rounds."
    warnings.warn(message, stacklevel=1)
    return round_count


def _build_classification_template(
    model: ModelSpec, data: Dataset, preprocessor: Preprocessor, y: np.ndarray
) -> FittedModel:
    training_classes = np.flatnonzero(np.bincount(y))
    if should_reverse_classes(model, data.target):
        training_classes = training_classes[::-1].copy()
    return FittedModel(
        preprocessor=preprocessor,
        estimator=None,
        training_classes=training_classes,
        class_count=len(data.target.classes),
    )


def _build_regression_template(
    model: ModelSpec, data: Dataset, preprocessor: Preprocessor, y: np.ndarray
) -> FittedModel:
    target_offset, target_scale = _choose_target_scaling(model, y)
    template = FittedModel(
        preprocessor=preprocessor,
        estimator=None,
        training_classes=np.empty(0, int),
        target_offset=target_offset,
        target_scale=target_scale,
    )
    if data.target.transform:
        max_prediction = float(y.max() + _LOG_PREDICTION_MARGIN)
        return replace(template, min_prediction=0.0, max_prediction=max_prediction)
    if model.nonnegative:
        return replace(template, min_prediction=0.0)
    return template


def _needs_standardized_target(model: ModelSpec) -> bool:
    if build_preprocessing_config(model).scale == "robust":
        return True
    return get_model_backend(model).needs_standardized_target(model)


def _choose_target_scaling(model: ModelSpec, y: np.ndarray) -> tuple[float, float]:
    """Return `(offset, scale)` such that the estimator trains on `(y - offset) / scale`."""
    is_standardized = _needs_standardized_target(model)
    if not is_standardized and not build_preprocessing_config(model).is_tree_model:
        return 0.0, 1.0

    domain = get_model_backend(model).get_target_domain(model)
    if domain == "fixed":
        return 0.0, 1.0
    if domain == "positive":
        center = 0.0
        spread = abs(float(y.mean()))
    else:
        center = float(y.mean())
        spread = float(y.std())

    if is_standardized:
        return center, spread or 1.0
    return compute_target_scaling(center, spread)


def _fit_stops(
    context: FitContext, data: Dataset, stops: Sequence[Stop], thread_count: int
) -> dict[Stop, FittedModel]:
    """Return the fitted model at each of `stops`."""
    constant_model = _build_constant_model(context, data)
    if constant_model is not None:
        return dict.fromkeys(stops, constant_model)

    validation_sets: dict[Stop, ValidationSet] = {}
    fallback_stops: list[Stop] = []
    for stop in stops:
        if isinstance(stop, Rows):
            row_indices = _select_validation_rows(context, data, stop)
            if len(row_indices):
                validation_sets[stop] = _build_validation_set(context, data, row_indices)
            else:
                fallback_stops.append(stop)
    if not fallback_stops:
        return _fit_shared_estimator(context, data, stops, validation_sets, thread_count)

    # Stops without usable validation rows get a separate fit. In a shared one, the targets of the
    # other validation sets would decide when training ends.
    round_count = _choose_fallback_round_count(context.model, data)
    other_stops = [stop for stop in stops if stop not in fallback_stops]
    other_models = _fit_stops(context, data, other_stops, thread_count) if other_stops else {}
    fallback_model = _fit_stops(context, data, [round_count], thread_count)[round_count]
    return dict.fromkeys(fallback_stops, fallback_model) | other_models


def _build_constant_model(context: FitContext, data: Dataset) -> FittedModel | None:
    """Return a model without an estimator if the training target is constant, otherwise None.

    Some losses cannot be fitted to a constant target.
    """
    if len(context.template.training_classes) == 1:
        return context.template
    if data.target.is_regression:
        y = data.y[context.rows.index]
        if np.ptp(y) == 0:
            return replace(context.template, target_offset=float(y[0]))
    return None


def _fit_shared_estimator(
    context: FitContext,
    data: Dataset,
    stops: Sequence[Stop],
    validation_sets: dict[Stop, ValidationSet],
    thread_count: int,
) -> dict[Stop, FittedModel]:
    """Train one estimator for as long as any stop needs, and truncate it for each stop."""
    model = context.model
    round_counts: dict[Stop, int] = {stop: stop for stop in stops if isinstance(stop, int)}
    if round_counts:
        if None in stops:
            round_counts[None] = get_model_backend(model).get_max_rounds(model, data.target.task)
        model = replace_round_count(model, max(round_counts.values()))

    estimator = _train_estimator(
        replace(context, model=model), data, list(validation_sets.values()), thread_count
    )

    def truncate_estimator(stop: Stop) -> FittedModel:
        validation = validation_sets.get(stop)
        if validation is None:
            return replace_estimator(context.template, estimator, round_counts.get(stop))
        best_estimator = estimator if validation.snapshot is None else validation.snapshot
        return replace_estimator(context.template, best_estimator, validation.best_round)

    return {stop: truncate_estimator(stop) for stop in stops}


def _train_estimator(
    context: FitContext, data: Dataset, validation_sets: list[ValidationSet], thread_count: int
) -> Any:
    model = context.model
    backend = get_model_backend(model)
    task = data.target.task
    row_indices = context.rows.index

    weight = data.get_weights(row_indices) if backend.supports_weights(model, task) else None
    batch = Batch(
        inputs=context.preprocessed.inputs,
        y=context.template.encode_target(data.y[row_indices]),
        weight=rescale_weights(weight),
    )
    training = TrainingData(
        batch=batch,
        validation_sets=validation_sets,
        categorical_indices=context.preprocessed.categorical_indices,
        class_count=len(context.template.training_classes),
    )
    estimator = backend.build(model, task, data.constraints.seed, thread_count)
    return backend.train(model, estimator, training)


def _select_validation_rows(context: FitContext, data: Dataset, rows: Rows) -> np.ndarray:
    """Return the indices of the `rows` that have a positive weight and a class seen in training."""
    row_indices = rows.index[data.relative_weight[rows.index] > 0]
    if data.target.is_regression:
        return row_indices
    has_training_class = np.isin(data.y[row_indices], context.template.training_classes)
    return row_indices[has_training_class]


def _build_validation_set(
    context: FitContext, data: Dataset, row_indices: np.ndarray
) -> ValidationSet:
    early_stopping = context.model.early_stopping
    assert early_stopping
    template = context.template
    batch = Batch(
        inputs=template.preprocessor.transform(data.features, row_indices),
        y=template.encode_target(data.y[row_indices]),
        weight=data.get_weights(row_indices),
    )
    target = replace(data.target, threshold=None)

    def compute_metric_loss(output: np.ndarray) -> float:
        predictions = target.build_predictions(
            data.y_true[row_indices], template.decode_output(output), batch.weight
        )
        return data.metrics[str(early_stopping.metric)].compute_loss(predictions)

    return ValidationSet(
        batch=batch,
        patience=early_stopping.patience,
        class_count=len(template.training_classes),
        loss_function=compute_metric_loss if early_stopping.metric else None,
    )
