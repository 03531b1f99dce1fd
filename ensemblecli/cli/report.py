"""The `ens report` command."""

from pathlib import Path
from typing import Annotated

import typer

import ensemblecli
from ensemblecli.cli import options
from ensemblecli.cli.console import open_run_options, print_message

EXAMPLES = options.format_examples(
    "ens report runs/stack -o stack.html",
    "ens report runs/adaboost -o adaboost.html --boundaries",
)


def handle_command(
    run_path: options.SavedRun,
    output_path: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="The HTML file to write.")
    ],
    boundaries: Annotated[
        bool,
        typer.Option("--boundaries", help="Plot decision regions on two principal components."),
    ] = False,
    axes: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="X Y", help="Plot decision regions on these two features."),
    ] = None,
    by: options.By = None,
    worst: options.Worst = 0,
    trust: options.Trust = None,
    data: options.Data = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
    quiet: options.Quiet = False,
) -> None:
    """Write a self-contained HTML report of a run."""
    with open_run_options(quiet=quiet, jobs=jobs, no_cache=no_cache) as run_options:
        ensemblecli.report(
            run_path,
            output_path,
            boundaries=boundaries,
            axes=axes,
            by=by,
            worst=worst,
            trust=trust or (),
            data=data,
            options=run_options,
        )
    if not quiet:
        print_message(f"Wrote {output_path}")
