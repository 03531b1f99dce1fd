"""The `ens check` command."""

import ensemblecli
from ensemblecli.cli import options
from ensemblecli.cli.console import open_run_options, print_view

EXAMPLES = options.format_examples(
    "ens check configs/stack.yaml",
    "ens check export.csv --target churn",
)


def handle_command(
    source: options.Source,
    output_format: options.Format = options.DEFAULT_FORMAT,
    data: options.Data = None,
    target: options.Target = None,
    settings: options.Settings = None,
    preset: options.Preset = None,
    jobs: options.Jobs = None,
    no_cache: options.NoCache = False,
    quiet: options.Quiet = False,
) -> None:
    """Validate a spec and its data, and show how each column was read."""
    with open_run_options(quiet=quiet, jobs=jobs, no_cache=no_cache) as run_options:
        check_result = ensemblecli.check(
            source,
            options=run_options,
            data=data,
            target=target,
            settings=settings or (),
            preset=preset,
        )
    print_view(check_result.build_view(), output_format)
