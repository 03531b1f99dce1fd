"""A model's learning curve by boosting round or tree, and the details of each AdaBoost round."""

import numpy as np

from ensemblecli.data.splitting.splits import Rows
from ensemblecli.errors import EnsError, suggest_name
from ensemblecli.evaluation.scoring import Scorer
from ensemblecli.fitted.model import FittedModel
from ensemblecli.models.backends import get_model_backend
from ensemblecli.models.backends.scikit_learn.adaboost import replay_rounds
from ensemblecli.models.fit import replace_round_count
from ensemblecli.planning.experiment import Experiment
from ensemblecli.planning.plan import Goal, PlannedFit
from ensemblecli.registry import get_model_type
from ensemblecli.results.result import Record, Result
from ensemblecli.spec.schema import ModelSpec, Spec

_MAX_CURVE_POINTS = 25
_MIN_ROUND_COUNT = 10
"""The minimum length of the curve of a model that stopped early."""
_MAX_SCORED_TRAINING_ROWS = 20_000
_TOP_WEIGHT_COUNT = 10


class CurvePoint(Record):
    """The scores of a model that is truncated after `round` rounds. An undefined score is None."""

    round: int
    training: float | None
    """The score on the training rows."""
    held_out: float | None
    """The score on the test rows."""


class AdaBoostRound(Record):
    """The state of AdaBoost after one round."""

    round: int
    error: float
    """The weighted error of this round's weak learner."""
    alpha: float
    """The weight of this round's weak learner."""
    training_error: float | None
    """The error rate on the training rows of all rounds so far. None for regression."""
    heaviest: dict[int, float]
    """The largest row weights after this round, by the row's position in the file."""


class RoundTrace(Record):
    """The progress of one model over its rounds."""

    entry: str
    metric: str
    curve: list[CurvePoint]
    """The learning curve on the first fold."""
    adaboost: list[AdaBoostRound]
    """The rounds of a fit on all rows. Empty for models other than AdaBoost."""


def trace_rounds(scorer: Scorer, result: Result, model_name: str) -> RoundTrace:
    """Retrain the model without early stopping, search or calibration, and score it by round."""
    experiment = scorer.experiment
    model = _get_truncatable_model(experiment.spec, model_name)
    max_round_count = get_model_backend(model).get_max_rounds(model, result.task)
    stopping_round = _get_mean_stopping_round(result, model_name)
    if stopping_round is not None:
        # The curve continues past the stopping point, to show what early stopping avoided.
        max_round_count = max(round(2 * stopping_round), _MIN_ROUND_COUNT)
        model = replace_round_count(model, max_round_count)

    split = experiment.folds.splits[0]
    stride = len(split.train) // _MAX_SCORED_TRAINING_ROWS + 1
    training_sample = Rows.from_index(split.train.index[::stride])
    truncated_fits = {
        round_count: PlannedFit(model, split.train, stop=round_count, name=model_name)
        for round_count in _select_round_counts(max_round_count)
    }
    goals: list[Goal] = []
    for fit in truncated_fits.values():
        goals += [(fit, training_sample), (fit, split.test)]

    full_fit = PlannedFit(model, experiment.folds.all_rows, stop=None, name=model_name)
    is_adaboost = get_model_type(model.type).reweights_rows
    if is_adaboost:
        goals.append((full_fit, None))
    scorer.session.complete(goals)

    metric = experiment.data.metrics[result.metric]

    def score_fit(fit: PlannedFit, rows: Rows) -> float | None:
        score = metric(scorer.predict_rows(model_name, fit, rows))
        return None if np.isnan(score) else score

    curve = [
        CurvePoint(
            round=round_count,
            training=score_fit(fit, training_sample),
            held_out=score_fit(fit, split.test),
        )
        for round_count, fit in truncated_fits.items()
    ]
    adaboost_rounds = []
    if is_adaboost:
        fitted_model = scorer.session.get_outcome(full_fit, None).value
        adaboost_rounds = _trace_adaboost(experiment, fitted_model)
    return RoundTrace(entry=model_name, metric=result.metric, curve=curve, adaboost=adaboost_rounds)


def _get_truncatable_model(spec: Spec, model_name: str) -> ModelSpec:
    """Return the model as a single fit, or raise `EnsError` if it cannot be scored by round."""
    truncatable_models = {}
    for name, model in spec.models.items():
        base_model = model.replace(early_stopping=None, search=None, calibrate=None, refit=True)
        if not base_model.disjoint and get_model_backend(base_model).can_truncate(base_model):
            truncatable_models[name] = base_model

    if model_name not in truncatable_models:
        hint = suggest_name(model_name, truncatable_models)
        raise EnsError(
            f"`rounds=`: {model_name!r} is not a boosting, forest or bagging model. {hint}"
        )
    return truncatable_models[model_name]


def _get_mean_stopping_round(result: Result, model_name: str) -> float | None:
    """Return None if the model did not use early stopping, or is not an entry of `result`."""
    for entry in result.entries:
        if entry.name == model_name and "rounds" in entry.learned:
            return entry.learned["rounds"].mean
    return None


def _select_round_counts(max_round_count: int) -> list[int]:
    """Return all counts up to `max_round_count`, or a log-spaced subset if there are too many."""
    if max_round_count <= _MAX_CURVE_POINTS:
        return list(range(1, max_round_count + 1))
    round_counts = np.geomspace(1, max_round_count, _MAX_CURVE_POINTS).round().astype(int)
    return np.unique(round_counts).tolist()


def _trace_adaboost(experiment: Experiment, fitted_model: FittedModel) -> list[AdaBoostRound]:
    data = experiment.data
    rows = np.flatnonzero(data.relative_weight)  # Rows of weight 0 were not trained on.
    inputs = fitted_model.preprocessor.transform(data.features, rows)
    y_true = fitted_model.encode_target(data.y[rows])
    states = replay_rounds(fitted_model.estimator, inputs, y_true, data.relative_weight[rows])

    adaboost_rounds = []
    for round_number, state in enumerate(states, start=1):
        training_error = None
        if fitted_model.class_count:
            training_error = float(np.mean(state.predictions != y_true))
        top_indices = np.argsort(-state.row_weights, kind="stable")[:_TOP_WEIGHT_COUNT]
        row_numbers = experiment.loaded_data.origin.rows[rows[top_indices]].tolist()
        top_weights = state.row_weights[top_indices].tolist()
        adaboost_rounds.append(
            AdaBoostRound(
                round=round_number,
                error=state.error,
                alpha=state.alpha,
                training_error=training_error,
                heaviest=dict(zip(row_numbers, top_weights, strict=True)),
            )
        )
    return adaboost_rounds
