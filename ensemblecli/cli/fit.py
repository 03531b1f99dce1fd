"""The `ens fit` command."""

from pathlib import Path
from typing import Annotated

import typer

import ensemblecli
from ensemblecli.cli import options
from ensemblecli.cli.console import open_run_options, print_view

EXAMPLES = options.format_examples(
    "ens fit configs/stack.yaml -o model.ens",
    "ens fit churn.csv --target churn --preset best -o model.ens",
)


def handle_command(
    source: options.Source,
    output_path: Annotated[
        Path, typer.Option("--out", "-o", metavar="MODEL", help="The model file to write.")
    ],
    entry: Annotated[
        str | None, typer.Option(metavar="NAME", help="Train this entry instead of the pick.")
    ] = None,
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
    """Train the pick on all rows, and save it as one model file."""
    with open_run_options(
        quiet=quiet, jobs=jobs, no_cache=no_cache, cluster=cluster, time_limit=time_limit
    ) as run_options:
        fit_result = ensemblecli.fit(
            source,
            output_path,
            entry=entry,
            options=run_options,
            data=data,
            target=target,
            settings=settings or (),
            preset=preset,
        )
    print_view(fit_result.build_view(), output_format)
