"""The dry run: a short fit of each model on a sample of rows, before the real training.

Only a library knows all the parameter values that it rejects, and it reports most of them only
during training. The dry run reports them early, with their location in the spec.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
lazy from threadpoolctl import threadpool_limits

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.splitting.splits import Rows
from ensemblecli.ensembles.stacking import StackingRule
from ensemblecli.errors import EnsError
from ensemblecli.models.backends import get_model_backend
from ensemblecli.models.backends.base import ParameterError
from ensemblecli.models.checks import locate_key
from ensemblecli.models.fit import build_fit_context, fit_model, replace_round_count
from ensemblecli.models.parameters import resolve_parameters
from ensemblecli.planning.experiment import Experiment
from ensemblecli.planning.plan import Goal, PlannedFit, RuleFit, iter_plan_nodes
from ensemblecli.process import is_debugging
from ensemblecli.registry import find_registered_name
from ensemblecli.spec.document import KeyPath, Problem
from ensemblecli.spec.schema import ModelSpec

_SAMPLE_ROW_COUNT = 200
_ROUND_COUNT = 2
_PREDICTION_ROW_COUNT = 2

_DryFit = Callable[[Rows], None]
"""A function that fits one model on the given rows, and raises whatever the library raises."""


def run_dry_fits(experiment: Experiment, goals: Sequence[Goal]) -> None:
    """Raise EnsError if a custom metric, or a model that `goals` need, fails on a sample.

    Models are not checked under ENS_DEBUG, so that they fail later with a traceback. Nor are the
    portfolio's models: the user cannot fix them, and the run continues without any that fails.
    """
    experiment.document.raise_problems(_check_custom_metrics(experiment))
    if not (is_debugging() or experiment.is_portfolio):
        experiment.document.raise_problems(_check_models(experiment, goals))


def _check_custom_metrics(experiment: Experiment) -> Iterator[Problem]:
    data = experiment.data
    sample_rows = _sample_rows(data, experiment.folds.all_rows)
    sample = data.take(sample_rows.index, features=False)
    for name, function in data.metrics.custom_functions.items():
        path = ("metrics", experiment.spec.metric_names.index(name), "function")
        try:
            if not callable(function.import_function()):
                yield path, f"{function.path} is not a function."
            elif data.weight is not None and not function.supports_weights():
                yield path, f"{function.path} must take `sample_weight`, since rows have weights."
            else:
                predictions = _simulate_predictions(sample, np.random.default_rng(0))
                function(sample.build_predictions(predictions))
        except EnsError as error:
            yield path, f"{str(error).rstrip('.')}."


def _check_models(experiment: Experiment, goals: Sequence[Goal]) -> Iterator[Problem]:
    """Check each distinct model and meta on the smallest set of rows that the plan has for it."""
    spec = experiment.spec
    data = experiment.data
    memo = experiment.planner.memo
    memo_key = ("trial", data.fingerprint, spec.seed)
    smallest_fits, smallest_meta_fits = _find_smallest_fits(goals)

    for model, fit in smallest_fits.items():
        has_validation_rows = isinstance(fit.stop, Rows)
        dry_fit = partial(
            _fit_model_briefly, _limit_rounds(model), data, has_validation_rows=has_validation_rows
        )
        path: KeyPath = ("models", fit.name)
        check = partial(_check_dry_fit, dry_fit, data, fit.train_rows, path, spec.models[fit.name])
        yield from memo.run_check(check, *memo_key, fit.train_rows, model, has_validation_rows)

    for rule, rule_fit in smallest_meta_fits.items():
        dry_fit = partial(_fit_meta_briefly, replace(rule, meta=_limit_rounds(rule.meta)), data)
        path = ("ensembles", rule_fit.name, "meta")
        declared_meta = spec.ensembles[rule_fit.name].meta or rule.meta
        check = partial(_check_dry_fit, dry_fit, data, rule_fit.rows, path, declared_meta)
        yield from memo.run_check(check, *memo_key, rule_fit.rows, rule)


def _find_smallest_fits(
    goals: Sequence[Goal],
) -> tuple[dict[ModelSpec, PlannedFit], dict[StackingRule, RuleFit]]:
    """Return the fit with the fewest rows for each model, and likewise for each stacking rule."""
    fits: dict[ModelSpec, PlannedFit] = {}
    meta_fits: dict[StackingRule, RuleFit] = {}
    for node in iter_plan_nodes(root for root, _ in goals):
        if isinstance(node, PlannedFit):
            if node.model not in fits or len(node.train_rows) < len(fits[node.model].train_rows):
                fits[node.model] = node
        elif isinstance(node.rule_fit.rule, StackingRule):
            rule = node.rule_fit.rule
            if rule not in meta_fits or len(node.rule_fit.rows) < len(meta_fits[rule].rows):
                meta_fits[rule] = node.rule_fit
    return fits, meta_fits


def _limit_rounds(model: ModelSpec) -> ModelSpec:
    """Return `model` and its bases with `_ROUND_COUNT` rounds, on the CPU."""
    base = _limit_rounds(model.base) if model.base else None
    return replace_round_count(model, _ROUND_COUNT).replace(device="cpu", base=base)


def _check_dry_fit(
    dry_fit: _DryFit, data: Dataset, rows: Rows, path: KeyPath, declared_model: ModelSpec
) -> list[Problem]:
    """Return a problem if `dry_fit` fails on a sample of `rows` and also on all of them.

    `declared_model` is the model as the spec has it at `path`, with its aliases and search.
    """
    sample_rows = _sample_rows(data, rows)
    error = _try_dry_fit(dry_fit, sample_rows)
    if error is not None and sample_rows != rows:
        error = _try_dry_fit(dry_fit, rows)
    if error is None:
        return []
    return [_convert_error_to_problem(error, path, declared_model)]


def _try_dry_fit(dry_fit: _DryFit, rows: Rows) -> Exception | None:
    try:
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            dry_fit(rows)
    except Exception as error:
        return error
    return None


def _convert_error_to_problem(error: Exception, path: KeyPath, model: ModelSpec) -> Problem:
    """Return the message of `error`, located at the parameter that it mentions or at `path`."""
    if isinstance(error, ParameterError):
        return locate_key(path, model, ("params", error.name)), str(error)

    backend = get_model_backend(model.base or model)
    message = str(error) if isinstance(error, EnsError) else backend.format_error(error)
    mentioned_params = [name for name in resolve_parameters(model).params if name in message]
    if mentioned_params:
        # The longest, since one name can be a substring of another.
        path = locate_key(path, model, ("params", max(mentioned_params, key=len)))
    return path, f"{model.type} cannot be trained with these settings: {message.rstrip('.')}."


def _sample_rows(data: Dataset, rows: Rows) -> Rows:
    """Return evenly spaced rows, plus one of each class or the two extremes of the target."""
    if len(rows) <= _SAMPLE_ROW_COUNT:
        return rows
    spaced_indices = np.linspace(0, len(rows) - 1, _SAMPLE_ROW_COUNT).astype(int)
    y = data.y[rows.index]
    if data.target.is_regression:
        required_indices = np.array([y.argmin(), y.argmax()])
    else:
        required_indices = np.unique_all(y).indices
    return Rows.from_index(rows.index[np.union1d(spaced_indices, required_indices)])


def _simulate_predictions(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Return the target with noise added. A non-negative target gives non-negative predictions."""
    if data.target.is_regression:
        predictions = data.y + rng.normal(0, data.y.std(), len(data))
        return abs(predictions) if data.y.min() >= 0 else predictions

    class_count = len(data.target.classes)
    one_hot_targets = np.eye(class_count)[data.y]
    noise = rng.dirichlet(np.ones(class_count), len(data))
    return (one_hot_targets + 2 * noise) / 3


def _uses_custom_class(model: ModelSpec) -> bool:
    if not find_registered_name(model.type):
        return True
    return model.base is not None and _uses_custom_class(model.base)


def _validate_without_fitting(
    model: ModelSpec, data: Dataset, rows: Rows, member_column_count: int = 0
) -> None:
    """Only build the estimator. A custom class may take hours, or crash, on any number of rows."""
    context = build_fit_context(model, data, rows, member_column_count)
    backend = get_model_backend(model)
    backend.validate(backend.build(context.model, data.target.task))


def _fit_model_briefly(
    model: ModelSpec, data: Dataset, rows: Rows, *, has_validation_rows: bool
) -> None:
    if _uses_custom_class(model):
        _validate_without_fitting(model, data, rows)
        return
    stop = rows if has_validation_rows else None
    fitted_model = fit_model(model, data, rows, [stop])[stop]
    fitted_model.predict(data.features, rows.index[:_PREDICTION_ROW_COUNT])


def _fit_meta_briefly(rule: StackingRule, data: Dataset, rows: Rows) -> None:
    sample = data.take(rows.index, features=rule.passthrough)
    rng = np.random.default_rng(0)
    member_predictions = [_simulate_predictions(sample, rng) for _ in rule.member_names]

    if _uses_custom_class(rule.meta):
        meta_data, member_column_count = rule.build_meta_dataset(member_predictions, sample)
        all_rows = Rows.from_index(np.arange(len(sample)))
        _validate_without_fitting(rule.meta, meta_data, all_rows, member_column_count)
        return

    stack = rule.learn(member_predictions, sample)
    row_indices = np.arange(min(len(sample), _PREDICTION_ROW_COUNT))
    first_predictions = [predictions[row_indices] for predictions in member_predictions]
    stack.combine(first_predictions, sample.features, row_indices)
