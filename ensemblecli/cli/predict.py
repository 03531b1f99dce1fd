"""The `ens predict` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ensemblecli.cli import options
from ensemblecli.cli.console import guard_stdout, open_run_options
lazy from ensemblecli.commands.predict import write_predictions
lazy from ensemblecli.serving.output import OutputLayout
lazy from ensemblecli.spec.load import load_read_options

EXAMPLES = options.format_examples(
    "ens predict model.ens new.csv -o predictions.csv",
    "ens predict model.ens new.csv --reasons 3",
    "cat new.csv | ens predict model.ens - --members",
)


def handle_command(
    model_path: options.ModelFile,
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="The table to predict, or - for standard input.")
    ],
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="FILE", help="The CSV file to write. Default: standard output."
        ),
    ] = None,
    members: Annotated[
        bool, typer.Option("--members", help="Add each member's prediction.")
    ] = False,
    reasons: Annotated[
        int,
        typer.Option(
            min=0,
            metavar="N",
            show_default=False,
            help="Add the N columns with the largest effect on each prediction, and their effects.",
        ),
    ] = 0,
    only: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="Keep only the rows predicted as this class."),
    ] = None,
    id_columns: Annotated[
        list[str] | None,
        typer.Option(
            "--id",
            metavar="COL",
            help="Copy this column into the output. Repeatable. Default: data.id.",
        ),
    ] = None,
    prediction_column: Annotated[
        str, typer.Option("--as", metavar="NAME", help="The name of the prediction column.")
    ] = "prediction",
    probabilities: Annotated[
        bool, typer.Option(help="Add a probability column for each class.")
    ] = True,
    settings: options.ReadSettings = None,
    trust: options.Trust = None,
    quiet: options.Quiet = False,
) -> None:
    """Write a CSV of predictions, with one line per input row."""
    layout = OutputLayout(
        name=prediction_column,
        probabilities=probabilities,
        members=members,
        id_names=id_columns or (),
        reasons=reasons,
        only=only,
    )
    read_options = load_read_options(settings or [])
    with open_run_options(quiet=quiet) as run_options, guard_stdout():
        write_predictions(
            model_path,
            data,
            output=output_path or sys.stdout.buffer,
            layout=layout,
            read_options=read_options,
            trusted_names=trust or (),
            notify=run_options.notify,
        )
