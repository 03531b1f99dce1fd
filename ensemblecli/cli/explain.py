"""The `ens explain` command."""

from typing import Annotated

import typer

import ensemblecli
from ensemblecli.cli import options
from ensemblecli.cli.console import open_run_options, print_view

EXAMPLES = options.format_examples(
    "ens explain runs/stack",
    "ens explain runs/stack --importance",
    "ens explain runs/stack --by island --worst 10",
    "ens explain runs/adaboost --rounds boosted --bias-variance",
)


def handle_command(
    run_path: options.SavedRun,
    by: options.By = None,
    worst: options.Worst = 0,
    bias_variance: Annotated[
        bool,
        typer.Option("--bias-variance", help="Decompose each entry's loss into bias and variance."),
    ] = False,
    rounds: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Show this model's score after each round or tree."),
    ] = None,
    importance: Annotated[
        bool, typer.Option("--importance", help="Show each column's permutation importance.")
    ] = False,
    entry: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The entry for --by, --worst, --importance and --bias-variance."
        ),
    ] = None,
    trust: options.Trust = None,
    output_format: options.Format = options.DEFAULT_FORMAT,
    data: options.Data = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
    quiet: options.Quiet = False,
) -> None:
    """Show why the ensemble did or did not help, and where it makes errors."""
    with open_run_options(quiet=quiet, jobs=jobs, no_cache=no_cache) as run_options:
        explanation = ensemblecli.explain(
            run_path,
            by=by,
            worst=worst,
            trust=trust or (),
            bias_variance=bias_variance,
            rounds=rounds,
            importance=importance,
            entry=entry,
            data=data,
            options=run_options,
        )
    print_view(explanation.build_view(), output_format)
