"""`ens fit`: training of one entry on all rows, and saving it as a model file."""

import time
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from ensemblecli.commands.fit.saving import serialize_verified_model
from ensemblecli.commands.fit.source_run import SourceRun
from ensemblecli.commands.fit.view import FitResult
from ensemblecli.errors import EnsError, FitError, suggest_name
from ensemblecli.evaluation.learned_parameters import collect_learned_parameters
from ensemblecli.evaluation.run_metadata import build_data_info
from ensemblecli.evaluation.scoring import evaluate_experiment
from ensemblecli.execution.runner import complete_experiment, open_memo, open_session
from ensemblecli.execution.session import Session
from ensemblecli.files import write_atomically
from ensemblecli.models.backends import get_model_backend
from ensemblecli.options import Options
from ensemblecli.planning.dry_run import run_dry_fits
from ensemblecli.planning.experiment import Experiment, open_experiment
from ensemblecli.planning.plan import Goal
from ensemblecli.registry import find_registered_name
from ensemblecli.serialization.model_file import require_zstandard
from ensemblecli.serving.notices import generate_sharing_notices
from ensemblecli.spec.checks import iter_models
from ensemblecli.spec.document import Problem
from ensemblecli.spec.load import Request
from ensemblecli.store.protection import protect_inputs


def fit_entry(
    request: Request,
    options: Options,
    output_path: Path | None,
    entry: str | None = None,
    run_directory: Path | None = None,
) -> FitResult:
    """Train `entry` on all rows, and write the model file to `output_path` unless that is None.

    `entry` defaults to the spec's `pick`, and then to the pick of the run in `run_directory`,
    which `request` was loaded from. Without any of them, cross-validation selects the entry.
    """
    require_zstandard()
    if output_path:
        protect_inputs(output_path, *request.input_paths)
    source_run = SourceRun.from_directory(run_directory) if run_directory else None
    experiment, entry = _prepare_experiment(request, options, entry, source_run)

    with (
        write_atomically(output_path) if output_path else nullcontext() as stream,
        open_session(experiment, options) as session,
    ):
        list_goals = partial(_list_goals, entry=entry)
        experiment = complete_experiment(experiment, session, options, list_goals)
        if entry is None:
            entry = _select_best_entry(experiment, session)
        elif entry not in experiment.recipes:
            raise FitError(f"{entry} did not finish in time. Raise `time_limit=`.")

        final_goals = _list_goals(experiment, entry)
        session.complete(final_goals)
        fitted_entry = session.build_fitted_entry(experiment.plan_final_fit(entry))
        content, model = serialize_verified_model(experiment, entry, fitted_entry)
        if stream:
            stream.write(content)
        training_notices = [*session.notices, *generate_sharing_notices(model.saved)]
        for notice in training_notices:
            options.notify(notice)

    member_names = experiment.spec.get_members(entry)
    parameters = collect_learned_parameters(session, entry, member_names, final_goals)
    tuned_threshold = parameters["learned"].get("threshold")
    return FitResult(
        entry=entry,
        file=str(output_path) if output_path else None,
        model=model,
        bytes=len(content),
        task=experiment.data.target.task,
        data=build_data_info(experiment),
        weights={member: weight.mean for member, weight in parameters["weights"].items()},
        threshold=tuned_threshold.mean if tuned_threshold else experiment.data.target.threshold,
        fits=session.fit_counts,
        seconds=time.monotonic() - options.started,
        notices=[*experiment.notices, *training_notices],
    )


def _prepare_experiment(
    request: Request, options: Options, requested_entry: str | None, source_run: SourceRun | None
) -> tuple[Experiment, str | None]:
    """Open and validate the experiment, without the models that the entry to train does not use.

    Also return that entry's name, or None if cross-validation has to select it.
    """
    experiment = open_experiment(request, open_memo(request.spec, options))
    experiment = replace(experiment, test_table=None)

    entry = _resolve_entry(experiment, requested_entry)
    if source_run:
        entry = entry or source_run.get_pick(experiment)
        notices = [*experiment.notices, *source_run.generate_notices(experiment)]
        experiment = replace(experiment, notices=notices)
    if entry:
        unused_models = experiment.spec.models.keys() - _collect_dependencies(experiment, entry)
        experiment = experiment.drop_models(unused_models)

    experiment.document.raise_problems(_find_serialization_problems(experiment))
    for notice in experiment.notices:
        options.notify(notice)
    run_dry_fits(experiment, _list_goals(experiment, entry))
    return experiment, entry


def _resolve_entry(experiment: Experiment, requested_entry: str | None) -> str | None:
    """Return the requested entry, the spec's pick or the only entry, in that order of priority."""
    entry_names = list(experiment.recipes)
    if requested_entry is not None:
        if requested_entry not in entry_names:
            hint = suggest_name(requested_entry, entry_names)
            raise EnsError(f"`entry=`: there is no entry {requested_entry!r}. {hint}")
        return requested_entry
    if experiment.spec.pick:
        return experiment.spec.pick
    return entry_names[0] if len(entry_names) == 1 else None


def _collect_dependencies(experiment: Experiment, entry: str) -> set[str]:
    """Return the names of `entry` and of its direct and indirect members."""
    names = {entry}
    for member in experiment.spec.get_members(entry):
        names |= _collect_dependencies(experiment, member)
    return names


def _list_goals(experiment: Experiment, entry: str | None) -> list[Goal]:
    """List the fit of `entry` on all rows, or every cross-validation goal if `entry` is None."""
    if entry is None:
        return experiment.list_goals()
    if entry not in experiment.recipes:  # The time limit or a failure has removed it.
        return []
    return [(experiment.plan_final_fit(entry), None)]


def _select_best_entry(experiment: Experiment, session: Session) -> str:
    """Return the pick of the cross-validation that `session` has completed."""
    result = evaluate_experiment(experiment, session).result
    if result.failures or result.pick is None:
        raise FitError("\n".join(map(str, result.failures)))
    if result[result.pick].scores[result.metric].mean is None:
        raise EnsError(f"{result.metric} is undefined on every fold. Choose with `entry=`.")
    return result.pick


def _find_serialization_problems(experiment: Experiment) -> Iterator[Problem]:
    """Serialize each custom estimator unfitted, to report any failure before training starts."""
    for spec_path, model_spec in iter_models(experiment.spec):
        if find_registered_name(model_spec.type):
            continue
        backend = get_model_backend(model_spec)
        try:
            with warnings.catch_warnings(action="ignore"):
                estimator = backend.build(model_spec, experiment.data.target.task)
                backend.to_bytes(estimator)
        except (EnsError, TypeError) as error:
            yield (*spec_path, "type"), str(error)
