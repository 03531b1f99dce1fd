"""The `ens models` command."""

from typing import Annotated

import typer

from ensemblecli.cli import options
from ensemblecli.cli.console import print_view
lazy from ensemblecli.commands.models import build_model_type_view, build_registry_view

EXAMPLES = options.format_examples("ens models", "ens models xgboost")


def handle_command(
    type_name: Annotated[
        str | None, typer.Argument(metavar="TYPE", help="Show the parameters of this model type.")
    ] = None,
    output_format: options.Format = options.DEFAULT_FORMAT,
) -> None:
    """List the model types, or the parameters of one type."""
    view = build_model_type_view(type_name) if type_name else build_registry_view()
    print_view(view, output_format)
