"""The `ens compare` command."""

from pathlib import Path
from typing import Annotated

import typer

import ensemblecli
from ensemblecli.cli import exit_status, options
from ensemblecli.cli.console import open_run_options, print_gated_view
lazy from ensemblecli.commands.compare.view import Comparison

EXAMPLES = options.format_examples(
    "ens compare",
    "ens compare configs/stack.yaml --min-gain 0 --significant",
    "ens compare configs/stack.yaml --baseline baselines --max-drop 1% --junit ens.xml",
)


def handle_command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            help="Specs to run, run directories or result files. Default: every spec in configs/.",
        ),
    ] = None,
    min_score: Annotated[
        float | None,
        options.make_gate_option(
            metavar="X",
            help="Fail unless the pick scores at least this well. Requires an explicit metric.",
        ),
    ] = None,
    min_gain: Annotated[
        float | None,
        options.make_gate_option(
            metavar="X",
            help="Fail unless the best ensemble beats the best model by more than this.",
        ),
    ] = None,
    significant: options.Significant = False,
    baseline: Annotated[
        Path | None,
        options.make_gate_option(
            metavar="PATH",
            help="Fail if the pick is worse than this run, result, spec or directory of results.",
        ),
    ] = None,
    max_drop: options.MaxDrop = None,
    allow_missing_baseline: Annotated[
        bool,
        options.make_gate_option(
            "--allow-missing-baseline", help="Pass a run that has no baseline yet."
        ),
    ] = False,
    metric: Annotated[
        str | None,
        options.make_gate_option(
            metavar="NAME", help="The metric to rank and gate on. Default: each run's first."
        ),
    ] = None,
    junit: options.Junit = None,
    output_format: options.Format = options.DEFAULT_FORMAT,
    data: options.Data = None,
    target: options.Target = None,
    settings: options.Settings = None,
    preset: options.Preset = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
    cluster: options.Cluster = None,
    time_limit: options.TimeLimit = None,
    quiet: options.Quiet = False,
) -> None:
    """Rank runs, and exit with status 1 if a gate fails."""
    with open_run_options(
        quiet=quiet, jobs=jobs, no_cache=no_cache, cluster=cluster, time_limit=time_limit
    ) as run_options:
        comparison = ensemblecli.compare(
            *(paths or []),
            baseline=baseline,
            allow_missing_baseline=allow_missing_baseline,
            metric=metric,
            min_score=min_score,
            min_gain=min_gain,
            significant=significant,
            max_drop=max_drop,
            junit=junit,
            options=run_options,
            data=data,
            target=target,
            settings=settings or (),
            preset=preset,
        )
    print_gated_view(comparison.build_view(), output_format, comparison.gates)
    if not comparison.passed:
        raise typer.Exit(_select_failure_status(comparison))


def _select_failure_status(comparison: Comparison) -> int:
    """Return the exit status of a comparison that did not pass."""
    if any(result.failures for result in comparison.results):
        return exit_status.EXECUTION_FAILED
    # A gate that could not be evaluated indicates invalid input rather than a worse model.
    if any(not gate.passed and not gate.judged for gate in comparison.gates):
        return exit_status.INVALID_INPUT
    return exit_status.GATE_FAILED
