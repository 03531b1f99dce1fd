"""The `ens score` command."""

from pathlib import Path
from typing import Annotated

import typer

import ensemblecli
from ensemblecli.cli import exit_status, options
from ensemblecli.cli.console import open_run_options, print_gated_view
lazy from ensemblecli.spec.load import load_read_options

EXAMPLES = options.format_examples(
    "ens score model.ens march.csv --by region",
    "ens score new.ens march.csv --against old.ens --max-drop 1% --junit ens.xml",
)


def handle_command(
    model_path: options.ModelFile,
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help="A table with the target column, or - for standard input."
        ),
    ],
    by: options.By = None,
    against: Annotated[
        Path | None,
        options.make_gate_option(
            metavar="MODEL", help="A baseline model to score on the same rows."
        ),
    ] = None,
    max_drop: options.MaxDrop = None,
    min_gain: Annotated[
        float | None,
        options.make_gate_option(
            metavar="X", help="Fail unless the model beats the baseline by more than this."
        ),
    ] = None,
    significant: options.Significant = False,
    min_score: Annotated[
        float | None,
        options.make_gate_option(
            metavar="X",
            help="Fail unless the model scores at least this well. Requires an explicit metric.",
        ),
    ] = None,
    metric: Annotated[
        str | None,
        options.make_gate_option(
            metavar="NAME", help="The metric to gate on. Default: the model's first."
        ),
    ] = None,
    junit: options.Junit = None,
    output_format: options.Format = options.DEFAULT_FORMAT,
    settings: options.ReadSettings = None,
    trust: options.Trust = None,
    quiet: options.Quiet = False,
) -> None:
    """Score a saved model on labeled rows, and exit with status 1 if a gate fails."""
    read_options = load_read_options(settings or [])
    read_keywords = read_options.model_dump(exclude={"path", "target"}, exclude_unset=True)
    with open_run_options(quiet=quiet) as run_options:
        score_result = ensemblecli.score(
            model_path,
            data,
            against=against,
            metric=metric,
            by=by,
            min_score=min_score,
            min_gain=min_gain,
            significant=significant,
            max_drop=max_drop,
            junit=junit,
            trust=trust or (),
            options=run_options,
            **read_keywords,
        )
    print_gated_view(score_result.build_view(), output_format, score_result.gates)
    if not score_result.passed:
        raise typer.Exit(exit_status.GATE_FAILED)
