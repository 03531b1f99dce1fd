"""The commands of `ens` as Python functions.

The command line calls these too, except that `ens predict` streams its output, whereas `predict`
returns a whole DataFrame.

Implementations are imported lazily, after validation, so that an invalid spec fails immediately.
The examples run in a clone of the repository, after `import ensemblecli`.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

lazy import pandas as pd

from ensemblecli.errors import EnsError
from ensemblecli.options import Options
from ensemblecli.parallel import MAX_THREADS
from ensemblecli.process import is_debugging, is_dedicated
from ensemblecli.spec.load import Request, load_request, validate_read_options
from ensemblecli.spec.schema import Preset
lazy from ensemblecli.commands.check import check_experiment
lazy from ensemblecli.commands.check.view import CheckResult
lazy from ensemblecli.commands.compare import compare_runs
lazy from ensemblecli.commands.compare.view import Comparison
lazy from ensemblecli.commands.explain import ExplainOptions, explain_run
lazy from ensemblecli.commands.explain.view import Explanation
lazy from ensemblecli.commands.export import ExportResult, export_model
lazy from ensemblecli.commands.fit import fit_entry
lazy from ensemblecli.commands.fit.view import FitResult
lazy from ensemblecli.commands.history import PastRun, list_past_runs
lazy from ensemblecli.commands.init import generate_spec
lazy from ensemblecli.commands.report import ReportOptions, write_report
lazy from ensemblecli.commands.run import run_experiment
lazy from ensemblecli.commands.score import NamedModel, ScoreOptions, score_model
lazy from ensemblecli.commands.score.view import ScoreResult
lazy from ensemblecli.evaluation.saved_run import Run
lazy from ensemblecli.files import write_atomically
lazy from ensemblecli.isolation.client import call_in_server
lazy from ensemblecli.render.junit import format_junit_report
lazy from ensemblecli.results.gates import Gates
lazy from ensemblecli.serving.model import Model, load_model
lazy from ensemblecli.serving.output import OutputLayout
lazy from ensemblecli.store.protection import protect_inputs
lazy from ensemblecli.store.runs import SPEC_FILE, find_result_file

type PathLike = str | os.PathLike[str]


class Overrides(TypedDict, total=False):
    """Overrides of a spec, which every function that reads one accepts as keyword arguments.

    Attributes:
        data: A table that replaces the spec's: a DataFrame, a path or a list of paths.
        target: The column to predict.
        settings: Overrides of other keys, each a dotted key and a YAML value: `["cv.folds=10"]`.
        preset: The size of the default portfolio, `"fast"` or `"best"`.

    Example:
        >>> ensemblecli.check("examples/call_list.yaml", settings=["cv.folds=3"]).cv.folds
        3
    """

    data: Any
    target: str | None
    settings: Sequence[str]
    preset: Preset | None


def run(
    source: Any,
    *,
    out: PathLike | None = None,
    options: Options | None = None,
    **overrides: Unpack[Overrides],
) -> Run:
    """Cross-validate every model and ensemble of a spec, and save the run.

    Args:
        source: A spec (a path or a dict), an earlier run, or a table (a path or a DataFrame).
            A table gets the default portfolio, and needs `target`.
        out: A new or empty directory for the run. By default it is under `runs/<name>`.
        options: The core count, cache, time limit and callbacks, as in `ensemblecli.Options`.
        **overrides: `data`, `target`, `settings` and `preset`, as in `ensemblecli.Overrides`.

    Returns:
        The run. It displays as a table, its `scores` and `predictions` are DataFrames, and
        `result` has everything in result.json. `fit`, `explain` and `report` accept it directly.

    Example:
        >>> spec = {"data": {"target": "species"}, "models": {"lr": "linear", "dummy": "dummy"}}
        >>> run = ensemblecli.run(spec, data="examples/data/penguins.csv")
        >>> run.result.pick, list(run.scores.index)
        ('lr', ['lr', 'dummy'])
    """
    options = _resolve_options(options)
    request = _build_request(source, overrides)
    command = partial(run_experiment, request, output_directory=_to_optional_path(out))
    saved_run = _execute_command(command, options)
    return replace(saved_run, table=request.table)


def check(
    source: Any, *, options: Options | None = None, **overrides: Unpack[Overrides]
) -> CheckResult:
    """Validate a spec and its data, and fit each model on a few rows as a dry run.

    Args:
        source: A spec, a run or a table, as for `run`.
        options: The core count, cache and callbacks, as in `ensemblecli.Options`.
        **overrides: `data`, `target`, `settings` and `preset`, as in `ensemblecli.Overrides`.

    Returns:
        The inferred `task`, the types of the `columns`, the `entries`, the number of `fits` and
        any `notices`.

    Example:
        >>> ensemblecli.check("examples/data/penguins.csv", target="species").task
        'multiclass'
    """
    request = _build_request(source, overrides)
    return _execute_command(partial(check_experiment, request), _resolve_options(options))


def init(table: PathLike, *, home: PathLike = ".", **overrides: Unpack[Overrides]) -> str:
    """Generate an editable spec that lists the default portfolio for a table.

    Args:
        table: The table's path.
        home: The directory in which you will save the spec. Paths in the spec are relative to it.
        **overrides: `target`, `settings` and `preset`, as in `ensemblecli.Overrides`.

    Returns:
        The spec, as YAML with comments.

    Example:
        >>> "target: species" in ensemblecli.init("examples/data/penguins.csv", target="species")
        True
    """
    request = load_request(table, **_validate_overrides(overrides))
    return _execute_command(partial(generate_spec, request, Path(home)), Options(cache=False))


def fit(
    source: Any,
    out: PathLike | None = None,
    *,
    entry: str | None = None,
    options: Options | None = None,
    **overrides: Unpack[Overrides],
) -> FitResult:
    """Train one entry on all rows.

    Args:
        source: A spec, a run or a table, as for `run`.
        out: The model file to write. Without it, the model stays in memory.
        entry: The model or ensemble to train. By default it is the pick.
        options: The core count, cache, time limit and callbacks, as in `ensemblecli.Options`.
        **overrides: `data`, `target`, `settings` and `preset`, as in `ensemblecli.Overrides`.

    Returns:
        A summary, with the final `weights` and `threshold`. Its `model` is ready to predict.
        `predict`, `score` and `export` accept the summary directly.

    Example:
        >>> fitted = ensemblecli.fit("examples/call_list.yaml", "churn.ens")
        >>> fitted.entry, sorted(fitted.weights)
        ('stack', ['linear', 'trees'])
    """
    options = _resolve_options(options)
    request = _build_request(source, overrides)
    run_directory = Path(request.document.name).parent if _is_directory(source) else None
    command = partial(
        fit_entry,
        request,
        output_path=_to_optional_path(out),
        entry=entry,
        run_directory=run_directory,
    )
    return _execute_command(command, options)


def load(model: PathLike | FitResult | Model, *, trust: Sequence[str] | str = ()) -> Model:
    """Load a model file once, for repeated predictions.

    Args:
        model: A model file's path, or the result of `fit`.
        trust: The dotted paths of your own classes or functions that may be imported and run.

    Returns:
        The model, with `predict`, `predict_proba`, `predict_interval` and `effects`.

    Example:
        >>> _ = ensemblecli.fit("examples/call_list.yaml", "churn.ens")
        >>> model = ensemblecli.load("churn.ens")
        >>> model.predict(dict(plan="monthly", months=2, bill=80, complaints=3, logins=1))
        'yes'
    """
    if isinstance(model, str | os.PathLike):
        return load_model(Path(model), _normalize_trust(trust))
    return model if isinstance(model, Model) else model.model


def predict(
    model: PathLike | FitResult | Model,
    data: Any,
    *,
    members: bool = False,
    reasons: int = 0,
    id: Sequence[str] | str | None = None,
    name: str = "prediction",
    trust: Sequence[str] | str = (),
    **read_options: Any,
) -> pd.DataFrame:
    """Predict every row of a table, as `ens predict` does.

    Args:
        model: A model file's path, the result of `fit`, or a loaded model.
        data: The rows: a DataFrame, a path or a list of dicts.
        members: Whether to add the prediction of each member.
        reasons: The number of columns with the largest effect to list for each prediction.
        id: One or more columns to copy into the result, instead of the spec's `data.id`.
        name: The name of the prediction column.
        trust: The dotted paths of your own classes or functions that may be imported and run.
        **read_options: The read options of a spec's `data` section, such as `decimal`.

    Returns:
        A DataFrame of the id, the `prediction`, and the probabilities or the interval. It has the
        index of `data`, if that is a DataFrame.

    Example:
        >>> fitted = ensemblecli.fit("examples/call_list.yaml")
        >>> list(ensemblecli.predict(fitted, "examples/data/customers_march.csv"))
        ['customer', 'prediction', 'probability:no', 'probability:yes']
    """
    layout = OutputLayout(name, members=members, id_names=_normalize_names(id), reasons=reasons)
    loaded_model = load(model, trust=trust)
    return loaded_model.predict_frame(data, layout, validate_read_options(read_options))


def score(
    model: PathLike | FitResult | Model,
    data: Any,
    *,
    against: PathLike | FitResult | Model | None = None,
    metric: str | None = None,
    by: Sequence[str] | str | None = None,
    min_score: float | None = None,
    min_gain: float | None = None,
    significant: bool = False,
    max_drop: str | float | None = None,
    junit: PathLike | None = None,
    trust: Sequence[str] | str = (),
    options: Options | None = None,
    **read_options: Any,
) -> ScoreResult:
    """Score a trained model on labeled rows, and evaluate the gates.

    Args:
        model: A model file's path, the result of `fit`, or a loaded model.
        data: The rows, with the target: a DataFrame or a path.
        against: A baseline model, to score on the same rows. The model must not be worse.
        metric: The primary metric, which the gates use.
        by: One or more columns whose segments are also scored separately.
        min_score: The worst score that passes.
        min_gain: The gain over `against` that the model must exceed.
        significant: Whether the confidence interval of that gain must be above zero.
        max_drop: The allowed drop from `against`: a number, or a percentage such as `"1%"`.
        junit: A file to write the gates to, as JUnit XML.
        trust: The dotted paths of your own classes or functions that may be imported and run.
        options: An `ensemblecli.Options`, whose `notify` callback receives the notices.
        **read_options: The read options of a spec's `data` section, such as `decimal`.

    Returns:
        The `scores` with their intervals, the `segments`, the `gates`, and whether all `passed`.

    Example:
        >>> fitted = ensemblecli.fit("examples/call_list.yaml")
        >>> march = "examples/data/customers_march.csv"
        >>> ensemblecli.score(fitted, march, metric="roc_auc", min_score=0.7).passed
        True
    """
    baseline_path = None if against is None else Path(_get_model_label(against, "the baseline"))
    gates = Gates(
        min_score=min_score,
        min_gain=min_gain,
        significant=significant,
        max_drop=max_drop,
        baseline=baseline_path,
        baseline_parameter="`against=`",
    )
    if gates.has_gain_gate and against is None:
        raise EnsError("There is no gain to evaluate without `against=`, the baseline model.")
    if junit:
        protect_inputs(Path(junit), model, against, data)

    candidate = NamedModel(_get_model_label(model, "the model"), load(model, trust=trust))
    baseline = None
    if against is not None:
        baseline = NamedModel(str(baseline_path), load(against, trust=trust))
    score_options = ScoreOptions(metric, _normalize_names(by), gates, _normalize_trust(trust))
    notify = _resolve_options(options).notify

    # The report is opened first, so that an unwritable path fails before scoring.
    with write_atomically(Path(junit)) if junit else nullcontext() as junit_stream:
        validated_options = validate_read_options(read_options)
        result = score_model(candidate, baseline, data, validated_options, score_options, notify)
        if junit_stream:
            junit_report = format_junit_report(
                "score", [result.model], result.gates, result.notices
            )
            junit_stream.write(junit_report)
    return result


def export(
    model: PathLike | FitResult | Model,
    out: PathLike,
    *,
    trust: Sequence[str] | str = (),
    options: Options | None = None,
) -> ExportResult:
    """Write a model as one ONNX graph, which runs without `ens`.

    Args:
        model: A model file's path, the result of `fit`, or a loaded model.
        out: The file to write.
        trust: The dotted paths of your own classes or functions that may be imported and run.
        options: An `ensemblecli.Options`, whose `notify` callback receives the notices.

    Returns:
        The graph's `classes`, and its `inputs`, each with its derivation from a raw value.

    Example:
        >>> fitted = ensemblecli.fit("examples/call_list.yaml")
        >>> ensemblecli.export(fitted, "churn.onnx").classes
        ['no', 'yes']
    """
    protect_inputs(Path(out), model)
    command = partial(export_model, load(model, trust=trust), Path(out))
    return _execute_command(command, _resolve_options(options))


def compare(
    *sources: PathLike,
    baseline: PathLike | None = None,
    metric: str | None = None,
    min_score: float | None = None,
    min_gain: float | None = None,
    significant: bool = False,
    max_drop: str | float | None = None,
    allow_missing_baseline: bool = False,
    junit: PathLike | None = None,
    options: Options | None = None,
    **overrides: Unpack[Overrides],
) -> Comparison:
    """Rank runs against each other, and evaluate the gates.

    Args:
        *sources: Runs, or the paths of specs (which are run), run directories or result files.
        baseline: A run or a result, or a directory of them, that each pick must not fall below.
        metric: The metric to rank and gate on. By default it is each run's first.
        min_score: The worst score that a pick may have.
        min_gain: The gain over the best model that the best ensemble must exceed.
        significant: Whether the confidence interval of that gain must be above zero.
        max_drop: The allowed drop from the baseline: a number, or a percentage such as `"1%"`.
        allow_missing_baseline: Whether a run that has no baseline yet passes.
        junit: A file to write the gates to, as JUnit XML.
        options: The core count, cache, time limit and callbacks, as in `ensemblecli.Options`.
        **overrides: `data`, `target`, `settings` and `preset`, as in `ensemblecli.Overrides`.

    Returns:
        The `results`, their `rankings`, the `gates`, and whether all `passed`. A failed gate
        raises nothing.

    Example:
        >>> ensemblecli.compare("examples/call_list.yaml", metric="roc_auc", min_score=0.99).passed
        False
    """
    gates = Gates(
        min_score=min_score,
        min_gain=min_gain,
        significant=significant,
        max_drop=max_drop,
        baseline=_to_optional_path(baseline),
        allow_missing_baseline=allow_missing_baseline,
    )
    command = partial(
        compare_runs,
        [Path(source) for source in sources],
        partial(load_request, **_validate_overrides(overrides)),
        gates=gates,
        metric=metric,
        junit_path=_to_optional_path(junit),
    )
    return _execute_command(command, _resolve_options(options))


def explain(
    run: PathLike,
    *,
    bias_variance: bool = False,
    rounds: str | None = None,
    importance: bool = False,
    entry: str | None = None,
    by: Sequence[str] | str | None = None,
    worst: int = 0,
    trust: Sequence[str] | str = (),
    data: Any = None,
    options: Options | None = None,
) -> Explanation:
    """Explain why the ensembles of a run did or did not help, or where an entry fails.

    Args:
        run: The result of `run`, or a run directory.
        bias_variance: Whether to decompose each loss into bias and variance. Needs training.
        rounds: A model whose score to compute after each round. Needs training.
        importance: Whether to measure each column's permutation importance. Needs training.
        entry: The entry that `importance`, `by` and `worst` apply to.
        by: One or more columns whose segments are scored separately.
        worst: The number of worst-predicted rows to list.
        trust: The dotted paths of your own metric functions that may be imported and run.
        data: The run's table, if it has moved.
        options: The core count, cache, time limit and callbacks, as in `ensemblecli.Options`.

    Returns:
        The `verdict`, `advice`, the models' `diversity` and the `members`' contributions, and the
        `importance`, `segments` and other analyses that you requested.

    Example:
        >>> run = ensemblecli.run("examples/call_list.yaml")
        >>> len(ensemblecli.explain(run, by="plan").segments)
        3
    """
    explain_options = ExplainOptions(
        bias_variance=bias_variance,
        rounds=rounds,
        importance=importance,
        entry=entry,
        by=_normalize_names(by),
        worst=worst,
    )
    command = partial(
        explain_run,
        _load_run(run),
        explain_options,
        data=data,
        trusted_names=_normalize_trust(trust),
    )
    return _execute_command(command, _resolve_options(options))


def report(
    run: PathLike,
    out: PathLike,
    *,
    boundaries: bool = False,
    axes: tuple[str, str] | None = None,
    by: Sequence[str] | str | None = None,
    worst: int = 0,
    trust: Sequence[str] | str = (),
    data: Any = None,
    options: Options | None = None,
) -> None:
    """Write one self-contained HTML page about a run.

    Args:
        run: The result of `run`, or a run directory.
        out: The file to write.
        boundaries: Whether to plot each entry's decision regions. Needs training.
        axes: Two numeric columns to plot them on, instead of two principal components.
        by: One or more columns whose segments are scored separately.
        worst: The number of worst-predicted rows to list.
        trust: The dotted paths of your own metric functions that may be imported and run.
        data: The run's table, if it has moved.
        options: The core count, cache, time limit and callbacks, as in `ensemblecli.Options`.

    Example:
        >>> run = ensemblecli.run("examples/call_list.yaml")
        >>> ensemblecli.report(run, "churn.html", by="plan")
    """
    report_options = ReportOptions(
        boundaries=boundaries, axes=axes, by=_normalize_names(by), worst=worst
    )
    command = partial(
        write_report,
        _load_run(run),
        Path(out),
        report_options,
        data=data,
        trusted_names=_normalize_trust(trust),
    )
    _execute_command(command, _resolve_options(options))


def runs(name: str | None = None, *, options: Options | None = None) -> list[PastRun]:
    """List the runs that are saved under `runs/`.

    Args:
        name: List only the runs of this name.
        options: An `ensemblecli.Options`, whose `notify` callback receives the notices.

    Returns:
        The runs, oldest first. Each has its `time`, `pick` and `score`, and the `changes` since
        the previous run.

    Example:
        >>> run = ensemblecli.run("examples/call_list.yaml")
        >>> ensemblecli.runs("call_list")[-1].pick
        'stack'
    """
    return list_past_runs(name, _resolve_options(options).notify)


def _execute_command[T](command: Callable[[Options], T], options: Options) -> T:
    """Return `command(options)`, evaluated in a process whose global state it may change."""
    if not (is_dedicated() or is_debugging()):
        return call_in_server(partial(_execute_command, command), options)
    with MAX_THREADS.set(options.jobs):
        return command(options)


def _resolve_options(options: Options | None) -> Options:
    """Return `options` or the defaults, with the clock restarted for a new command."""
    return (options or Options()).restart_clock()


def _validate_overrides(overrides: Overrides) -> Overrides:
    """Return `overrides`, or raise `TypeError` if it has an unknown key."""
    for key, value in overrides.items():
        if key not in Overrides.__optional_keys__:
            settings = [f"{key}={value}"]
            hint = f"If it is a key of the spec, pass settings={settings}."
            raise TypeError(f"There is no keyword argument {key!r}. {hint}")
    return overrides


def _build_request(source: Any, overrides: Overrides) -> Request:
    """Load `source`. A run is replaced by its saved spec and, by default, its in-memory table."""
    if isinstance(source, Request):  # The estimators build their own.
        return source
    overrides = _validate_overrides(overrides)
    if not _is_directory(source):
        return load_request(source, **overrides)

    result_path = find_result_file(Path(source))
    if result_path is None:
        raise EnsError(f"{source} is a directory with no run in it. Give a spec, a table or a run.")
    if overrides.get("data") is None:
        overrides = overrides | Overrides(data=getattr(source, "table", None))
    return load_request(result_path.with_name(SPEC_FILE), **overrides)


def _is_directory(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).is_dir()


def _load_run(run: PathLike) -> Run:
    return run if isinstance(run, Run) else Run.from_path(Path(run))


def _normalize_trust(trust: Sequence[str] | str) -> Sequence[str]:
    return [trust] if isinstance(trust, str) else trust


def _normalize_names(names: Sequence[str] | str | None) -> tuple[str, ...]:
    """Return the column names of a parameter that accepts none, one or several."""
    if names is None:
        return ()
    return (names,) if isinstance(names, str) else tuple(names)


def _get_model_label(model: object, default: str) -> str:
    """Return the path of a model file, or `default` for a model in memory."""
    return os.fspath(model) if isinstance(model, str | os.PathLike) else default


def _to_optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
