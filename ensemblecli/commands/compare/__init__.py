"""`ens compare`: ranking and gating of runs.

Gating fails closed: a run that could become a baseline is marked as rejected before its gates are
evaluated, and is accepted only after every gate has passed.
"""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from ensemblecli.commands.compare.baselines import BaselineMatch, find_baselines
from ensemblecli.commands.compare.sources import Source, SpecLoader, find_sources
from ensemblecli.commands.compare.validation import (
    require_comparable_baseline,
    require_recorded_metric,
    validate_source,
)
from ensemblecli.commands.compare.view import Comparison
from ensemblecli.errors import EnsError
from ensemblecli.files import write_atomically
from ensemblecli.options import Options
from ensemblecli.results.baseline import BaselineComparison, compare_with_baseline
from ensemblecli.results.gates import GateResult, Gates, evaluate_gates, report_missing_baseline
from ensemblecli.results.ranking import compute_mean_ranks, rank_results
from ensemblecli.results.result import Result
from ensemblecli.spec.load import SPEC_SUFFIXES
from ensemblecli.store import runs
from ensemblecli.store.protection import protect_inputs
lazy from ensemblecli.commands.run import run_experiment
lazy from ensemblecli.render.junit import format_junit_report


def compare_runs(
    paths: Sequence[Path],
    load_spec: SpecLoader,
    options: Options,
    gates: Gates,
    metric: str | None = None,
    junit_path: Path | None = None,
) -> Comparison:
    """Rank and gate the specs and saved runs at `paths`, or else the specs in configs/.

    All inputs are read and validated before any spec is run. If `metric` is None, each run is
    ranked and gated on its first metric.
    """
    sources: list[Source] = []
    for path in paths or _find_default_specs():
        sources += find_sources(path, load_spec)
    matches = find_baselines(sources, gates.baseline, load_spec)
    baselines = [match.source for match in matches]
    for source, baseline in zip(sources, baselines, strict=True):
        validate_source(source, baseline, gates, metric)
    if junit_path:
        protect_inputs(junit_path, *_list_input_paths([*sources, *baselines], gates.baseline))

    with write_atomically(junit_path) if junit_path else nullcontext() as junit_stream:
        comparison, pending_directories = _evaluate_sources(
            sources, matches, options, gates, metric
        )
        if junit_stream:
            run_names = [result.name for result in comparison.results]
            report = format_junit_report("compare", run_names, comparison.gates, comparison.notices)
            junit_stream.write(report)

    if comparison.passed:
        for directory in pending_directories:
            runs.mark_accepted(directory)
    return comparison


def _find_default_specs() -> list[Path]:
    spec_paths = sorted(path for path in Path("configs").glob("*") if path.suffix in SPEC_SUFFIXES)
    if not spec_paths:
        raise EnsError("There is nothing to compare: name specs or runs, or add configs/*.yaml.")
    return spec_paths


def _list_input_paths(
    sources: Sequence[Source | None], baseline_path: Path | None
) -> list[str | Path]:
    """List the files that the sources read, and every result under `baseline_path`."""
    input_paths: list[str | Path] = []
    for source in sources:
        if source:
            input_paths += source.input_paths
    if baseline_path:
        input_paths += runs.find_results(baseline_path)
    return input_paths


def _evaluate_sources(
    sources: Sequence[Source],
    matches: Sequence[BaselineMatch],
    options: Options,
    gates: Gates,
    metric: str | None,
) -> tuple[Comparison, list[Path]]:
    """Run the specs among the sources and baselines, and evaluate the gates.

    Return the comparison, and the directories of the runs to accept if every gate passes.
    """
    results_by_label: dict[str, Result] = {}
    gate_results: list[GateResult] = []
    baseline_comparisons: list[BaselineComparison] = []
    pending_directories: list[Path] = []

    for source, match in zip(sources, matches, strict=True):
        baseline_result = _resolve_baseline(match.source, options, metric) if match.source else None
        result, pending_directory = _resolve_candidate(source, options, gates, metric)
        baseline_result = match.find_run_on_same_rows(result) or baseline_result
        if pending_directory:
            pending_directories.append(pending_directory)

        label = _make_unique_label(result.name, results_by_label)
        results_by_label[label] = result
        gate_metric = metric or result.metric
        require_recorded_metric(result, gate_metric, role="run")
        if baseline_result:
            require_comparable_baseline(baseline_result, result, gate_metric)
            baseline_comparisons.append(compare_with_baseline(label, result, baseline_result))

        gate_results += evaluate_gates(label, result, baseline_result, gates, gate_metric)
        if gates.baseline and not baseline_result:
            gate_results.append(report_missing_baseline(label, gates, result, match.alternatives))

    rankings = rank_results(results_by_label, metric)
    comparison = Comparison(
        passed=all(gate.passed for gate in gate_results),
        gates=gate_results,
        rankings=rankings,
        mean_ranks=compute_mean_ranks(rankings),
        baselines=baseline_comparisons,
        results=list(results_by_label.values()),
    )
    return comparison, pending_directories


def _resolve_baseline(baseline: Source, options: Options, metric: str | None) -> Result:
    """Return the baseline's saved result, or run its spec.

    Such a run is never accepted, so that it is not selected as the baseline of a later comparison.
    """
    if isinstance(baseline.content, Result):
        return baseline.content
    request = replace(baseline.content, extra_metric=metric)
    return run_experiment(request, _make_run_options(options, baseline.name), is_gated=True).result


def _resolve_candidate(
    source: Source, options: Options, gates: Gates, metric: str | None
) -> tuple[Result, Path | None]:
    """Return the source's result, and the run directory, if any, to accept once the gates pass."""
    if not isinstance(source.content, Result):
        request = replace(source.content, extra_metric=metric)
        run_options = _make_run_options(options, source.name)
        run = run_experiment(request, run_options, is_gated=gates.is_enabled)
        return run.result, run.directory

    result = source.content
    for notice in result.notices:
        options.notify(f"{result.name}: {notice}")

    # A saved run in the baseline's history would otherwise be the next baseline, even if it fails.
    if gates.baseline and runs.is_in_history(source.path, gates.baseline):
        run_directory = source.path.parent
        runs.mark_rejected(run_directory)
        return result, run_directory
    return result, None


def _make_run_options(options: Options, run_name: str) -> Options:
    """Return `options` with a restarted clock, and with `run_name` prefixed to each notice."""

    def notify_with_prefix(notice: str) -> None:
        options.notify(f"{run_name}: {notice}")

    return replace(options.restart_clock(), notify=notify_with_prefix)


def _make_unique_label(name: str, used_labels: Collection[str]) -> str:
    """Return the first of "name", "name (2)", "name (3)" and so on that is not in `used_labels`."""
    label = name
    occurrence = 1
    while label in used_labels:
        occurrence += 1
        label = f"{name} ({occurrence})"
    return label
