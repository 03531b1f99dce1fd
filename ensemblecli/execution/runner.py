"""Running an experiment: choosing its executor and cache, and enforcing its time limit."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ensemblecli.errors import format_list
from ensemblecli.execution.cache import Cache, compute_code_digest
from ensemblecli.execution.in_process import InProcessExecutor
from ensemblecli.execution.jobs import TrainJob
from ensemblecli.execution.pool import WorkerPool
from ensemblecli.execution.session import Executor, Session
from ensemblecli.memo import NULL_MEMO, Memo
from ensemblecli.models.backends import get_model_backend
from ensemblecli.options import Options
from ensemblecli.planning.experiment import Experiment
from ensemblecli.planning.plan import Goal, iter_fits
from ensemblecli.process import is_debugging
from ensemblecli.registry import find_registered_name
from ensemblecli.spec.checks import iter_models
from ensemblecli.spec.document import Problem
from ensemblecli.spec.schema import Spec
lazy from ensemblecli.definitions import select_main_names, serialize_definitions
lazy from ensemblecli.execution.cluster import ClusterExecutor

GoalLister = Callable[[Experiment], list[Goal]]
"""A function that lists an experiment's goals. It is called again after models are dropped."""


def require_gpu(experiment: Experiment) -> None:
    """Raise EnsError if a model has `device: cuda` and its backend cannot use a GPU here."""
    problems: list[Problem] = []
    for path, model in iter_models(experiment.spec):
        if model.device != "cuda":
            continue
        backend = get_model_backend(model)
        if not backend.has_gpu():
            message = f"{backend.name} cannot use a CUDA GPU here. Write `device: cpu`."
            problems.append(((*path, "device"), message))
    experiment.document.raise_problems(problems)


def open_memo(spec: Spec, options: Options) -> Memo:
    """Return the memo that caches the splits and the checks of `spec`.

    A spec with custom code is checked every time, since that code has to be imported anyway.
    """
    if not options.cache or _list_custom_classes(spec) or spec.catalog.custom_functions:
        return NULL_MEMO
    return Memo(Cache(compute_code_digest()))


@contextmanager
def open_session(experiment: Experiment, options: Options) -> Iterator[Session]:
    """Open a session for `experiment`, and close its executor and cache on exit."""
    with ExitStack() as stack:
        executor = _create_executor(experiment, options)
        stack.callback(executor.close)
        cache = None
        if options.cache:
            cache = _open_cache(experiment)
            stack.callback(cache.close)

        yield Session(experiment.data, executor, cache, options.progress)

        if cache and cache.error_message:
            options.notify(f"Fits are not cached. {cache.error_message}")


def _list_custom_classes(spec: Spec) -> list[str]:
    """Return the import paths of the model types that are not in the registry."""
    return [model.type for _, model in iter_models(spec) if not find_registered_name(model.type)]


def _create_executor(experiment: Experiment, options: Options) -> Executor:
    data = experiment.data
    if options.cluster and not is_debugging():
        return ClusterExecutor(options.cluster, data)

    require_gpu(experiment)
    if is_debugging():
        return InProcessExecutor(data)

    custom_paths = _list_custom_classes(experiment.spec)
    custom_paths += [function.path for function in data.metrics.custom_functions.values()]
    definitions = serialize_definitions(select_main_names(custom_paths)) if custom_paths else None
    return WorkerPool(data, options.jobs, definitions)


def _open_cache(experiment: Experiment) -> Cache:
    """Open the cache for this data, seed and code.

    A metric can only affect a fit through early stopping, so no other metric is part of the key.
    """
    spec = experiment.spec
    catalog = experiment.data.metrics
    stopping_metrics = {
        model.early_stopping.metric for _, model in iter_models(spec) if model.early_stopping
    }
    function_paths = [
        function.path
        for name, function in catalog.custom_functions.items()
        if name in stopping_metrics
    ]
    metric_definitions = [
        (metric.definition, metric.needs, metric.sign)
        for metric in catalog.spec_metrics
        if metric.name in stopping_metrics
    ]
    code_digest = compute_code_digest([*_list_custom_classes(spec), *function_paths])
    return Cache(experiment.data.fingerprint, spec.seed, code_digest, metric_definitions)


def complete_experiment(
    experiment: Experiment, session: Session, options: Options, list_goals: GoalLister
) -> Experiment:
    """Compute the experiment's goals, and return it without the models that were dropped.

    A model is dropped if it misses `options.time_limit`, or if it belongs to the default
    portfolio and raises an error.
    """
    if options.time_limit is not None:
        experiment = _train_within_time_limit(experiment, session, options, list_goals(experiment))
    session.complete(list_goals(experiment))
    if not experiment.is_portfolio:
        return experiment

    while True:
        model_names = experiment.spec.models.keys()
        failed_models = session.model_errors.keys() & model_names
        if not failed_models or failed_models == model_names:
            return experiment

        notices = []
        for name in sorted(failed_models):
            error_message = session.model_errors[name].rstrip(".")  # It starts with the name.
            notice = f"The portfolio continues without {error_message}."
            options.notify(notice)
            notices.append(notice)
        experiment = experiment.drop_models(failed_models)
        experiment = replace(experiment, notices=[*experiment.notices, *notices])
        session.complete(list_goals(experiment))


def _train_within_time_limit(
    experiment: Experiment, session: Session, options: Options, goals: Sequence[Goal]
) -> Experiment:
    """Train the models, cheapest first, and drop those that miss `options.time_limit`.

    Training continues past the limit until at least one model has finished.
    """
    assert options.time_limit is not None
    deadline = options.started + options.time_limit
    jobs_by_model = _group_jobs_by_model(experiment, session, goals)

    def compute_model_cost(name: str) -> float:
        return sum(job.cost for job in jobs_by_model[name].values())

    def is_model_complete(name: str) -> bool:
        return all(session.is_done(job) for job in jobs_by_model[name].values())

    def is_expired() -> bool:
        return time.monotonic() > deadline and any(map(is_model_complete, jobs_by_model))

    queue: dict[str, TrainJob] = {}  # By training key, since models can share a training.
    for name in sorted(jobs_by_model, key=compute_model_cost):
        queue |= jobs_by_model[name]
    session.execute(list(queue.values()), is_expired)

    timed_out_models = [name for name in jobs_by_model if not is_model_complete(name)]
    if not timed_out_models:
        return experiment
    notice = (
        f"Dropped the models that did not finish within {options.time_limit:g} s: "
        f"{format_list(timed_out_models, max_items=50)}."
    )
    options.notify(notice)
    return replace(
        experiment.drop_models(set(timed_out_models)),
        notices=[*experiment.notices, notice],
        timed_out_models=tuple(timed_out_models),
    )


def _group_jobs_by_model(
    experiment: Experiment, session: Session, goals: Sequence[Goal]
) -> dict[str, dict[str, TrainJob]]:
    """Return the training jobs that can run now, by model name and then by training key."""
    train_jobs = {
        job.fit.training_key: job
        for job in session.collect_ready_jobs(goals)
        if isinstance(job, TrainJob)
    }
    jobs_by_model: dict[str, dict[str, TrainJob]] = {name: {} for name in experiment.spec.models}
    for fit in iter_fits(node for node, _ in goals):
        if fit.training_key in train_jobs:
            jobs_by_model[fit.name][fit.training_key] = train_jobs[fit.training_key]
    return jobs_by_model
