"""The `ens` entry point, which registers the commands and maps exceptions to exit statuses."""

import gc
import os
import signal
import sys
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from ensemblecli.cli import (
    cache,
    check,
    compare,
    exit_status,
    explain,
    export,
    fit,
    init,
    models,
    predict,
    report,
    run,
    runs,
    schema,
    score,
)
from ensemblecli.cli.console import print_message
from ensemblecli.cli.options import format_examples
from ensemblecli.errors import EnsError
from ensemblecli.process import dedicate_process
lazy from ensemblecli.models.backends import get_library_versions

# The help lists the commands in this order, with the main workflow first.
_COMMAND_MODULES = {
    "run": run,
    "compare": compare,
    "fit": fit,
    "predict": predict,
    "score": score,
    "export": export,
    "init": init,
    "check": check,
    "explain": explain,
    "report": report,
    "runs": runs,
    "models": models,
    "schema": schema,
    "cache": cache,
}


class _Command(TyperCommand):
    """A command whose help shows no type for flags, where typer would show `<bool>`."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _hide_flag_types(super().get_params(ctx))


class _CommandGroup(TyperGroup):
    """The counterpart of `_Command` for the top-level help."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _hide_flag_types(super().get_params(ctx))


def _hide_flag_types(parameters: list[Any]) -> list[Any]:
    # Passing `metavar` to each option would miss the ones that typer adds, such as --help.
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


app = typer.Typer(
    name="ens",
    cls=_CommandGroup,
    help="Compare ensembles with their members, then train the best one into a deployable model.",
    epilog=format_examples("ens run configs/stack.yaml", "ens run churn.csv --target churn"),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command_name, module in _COMMAND_MODULES.items():
    register_handler = app.command(command_name, cls=_Command, epilog=module.EXAMPLES)
    register_handler(module.handle_command)


def _print_versions_and_exit(is_requested: bool) -> None:
    if is_requested:
        versions = get_library_versions()
        print(", ".join(f"{library} {version}" for library, version in versions.items()))
        raise typer.Exit


@app.callback()
def _define_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_versions_and_exit,
            help="Show the versions of ens and its libraries.",
        ),
    ] = False,
) -> None:
    pass


def execute_command_line(arguments: list[str] | None = None) -> int:
    """Run `ens` with `arguments`, which default to `sys.argv[1:]`, and return its exit status."""
    try:
        app(arguments, prog_name="ens")
    except SystemExit as exit_request:
        return int(exit_request.code or exit_status.SUCCESS)
    except KeyboardInterrupt:
        return exit_status.INTERRUPTED
    except EnsError as error:
        print_message(str(error))
        return error.status
    except (OSError, MemoryError) as error:
        cause = str(error) or "out of memory"
        print_message(f"ens aborted: {cause}")
        return exit_status.EXECUTION_FAILED
    except ModuleNotFoundError as error:
        print_message(
            f"This command needs {error.name}, which is not installed. "
            "Install ens with its dependencies."
        )
        return exit_status.INVALID_INPUT
    except Exception:
        print_message(f"{traceback.format_exc()}This is a bug in ens. Please report it.")
        return exit_status.EXECUTION_FAILED
    return exit_status.SUCCESS


def main() -> None:
    """Set up the process, run the command in `sys.argv` and exit with its status."""
    dedicate_process()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    streams: tuple[Any, ...] = (sys.stdout, sys.stderr)  # `TextIO` does not declare `reconfigure`.
    for stream in streams:
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")

    status = execute_command_line()

    _flush_stdout()
    gc.freeze()  # Garbage-collecting the libraries' objects at exit would only take time.
    sys.exit(status)


def _flush_stdout() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # The command has handled this error, and Python's flush at exit would report it again.
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_descriptor, sys.stdout.fileno())
