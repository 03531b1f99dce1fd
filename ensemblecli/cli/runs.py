"""The `ens runs` command."""

from typing import Annotated

import typer

import ensemblecli
from ensemblecli.cli import options
from ensemblecli.cli.console import open_run_options, print_view
lazy from ensemblecli.commands.history import build_history_view

EXAMPLES = options.format_examples("ens runs", "ens runs stack --format csv")


def handle_command(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="List only the runs with this name.")
    ] = None,
    output_format: options.Format = options.DEFAULT_FORMAT,
    quiet: options.Quiet = False,
) -> None:
    """List past runs with their time, pick, score and changes since the previous run."""
    with open_run_options(quiet=quiet) as run_options:
        past_runs = ensemblecli.runs(name, options=run_options)
    print_view(build_history_view(past_runs), output_format)
