"""The `ens run` command."""

from pathlib import Path
from typing import Annotated

import typer

import ensemblecli
from ensemblecli.cli import options
from ensemblecli.cli.console import open_run_options, print_message, print_view
lazy from ensemblecli.render.run import build_result_view, format_fit_summary

EXAMPLES = options.format_examples(
    "ens run configs/stack.yaml",
    "ens run churn.csv --target churn --time-limit 60",
    "ens run configs/stack.yaml --set cv.repeats=3 --format json",
)


def handle_command(
    source: options.Source,
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--out",
            metavar="DIR",
            help="Save the run in this new directory. Default: runs/NAME/TIME.",
        ),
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
    """Cross-validate every entry, print the scores and the verdict, and save the run."""
    with open_run_options(
        quiet=quiet, jobs=jobs, no_cache=no_cache, cluster=cluster, time_limit=time_limit
    ) as run_options:
        run = ensemblecli.run(
            source,
            out=output_directory,
            options=run_options,
            data=data,
            target=target,
            settings=settings or (),
            preset=preset,
        )

    footer = f"{format_fit_summary(run.result.fits, run.seconds)} Saved to {run.directory}"
    print_view(build_result_view(run.result, footer), output_format)
    if output_format in ("json", "csv") and not quiet:
        print_message(footer)  # These formats do not include the footer.

    if run.result.failures:
        raise ensemblecli.FitError("\n".join(map(str, run.result.failures)))
