"""The `ens export` command."""

from pathlib import Path
from typing import Annotated

import typer

import ensemblecli
from ensemblecli.cli import options
from ensemblecli.cli.console import open_run_options, print_view
lazy from ensemblecli.commands.export import build_export_view

EXAMPLES = options.format_examples("ens export model.ens -o model.onnx")


def handle_command(
    model_path: options.ModelFile,
    output_path: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="The ONNX file to write.")
    ],
    trust: options.Trust = None,
    output_format: options.Format = options.DEFAULT_FORMAT,
    quiet: options.Quiet = False,
) -> None:
    """Export a model as one ONNX graph, and show how to compute each of its inputs."""
    with open_run_options(quiet=quiet) as run_options:
        export_result = ensemblecli.export(
            model_path, output_path, trust=trust or (), options=run_options
        )
    print_view(build_export_view(export_result), output_format)
