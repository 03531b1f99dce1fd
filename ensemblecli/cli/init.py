"""The `ens init` command."""

from pathlib import Path
from typing import Annotated

import typer

import ensemblecli
from ensemblecli.cli import options
from ensemblecli.cli.console import guard_stdout, print_message
from ensemblecli.files import write_atomically

EXAMPLES = options.format_examples(
    "ens init churn.csv --target churn -o churn.yaml",
    "ens init sales.xlsx --target revenue --preset best --set cv.time=date > sales.yaml",
)


def handle_command(
    data: Annotated[str, typer.Argument(metavar="DATA", help="The training table.")],
    target: options.Target = None,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="FILE", help="The spec file to create. Default: standard output."
        ),
    ] = None,
    settings: options.Settings = None,
    preset: options.Preset = None,
) -> None:
    """Write a commented spec with the default portfolio for a table."""
    if output_path and output_path.is_file():
        raise ensemblecli.EnsError(
            f"{output_path} already exists and will not be overwritten. Choose another name."
        )

    spec_text = ensemblecli.init(
        data,
        home=output_path.parent if output_path else ".",
        target=target,
        settings=settings or (),
        preset=preset,
    )

    if output_path is None:
        with guard_stdout():
            print(spec_text, end="")
    else:
        with write_atomically(output_path) as stream:
            stream.write(spec_text.encode())
        print_message(f"Wrote {output_path}. Next: ens run {output_path}")
