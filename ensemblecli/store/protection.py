"""Checks that keep a command's output from overwriting its inputs or a saved run."""

import contextlib
import os
from pathlib import Path

from ensemblecli.errors import EnsError
from ensemblecli.spec.load import load_request
from ensemblecli.store import runs

_STDIN_DESCRIPTOR = 0


def protect_inputs(output_path: Path, *inputs: object) -> None:
    """Raise `EnsError` if `output_path` is one of `inputs` or a file of any saved run.

    Inputs that are not paths, such as DataFrames, are ignored.
    """
    if _is_run_file(output_path.resolve()):
        raise EnsError(f"{output_path} belongs to a saved run. Write to another file.")
    if not output_path.is_file():
        return
    for source in inputs:
        if isinstance(source, str | Path) and _is_same_file(output_path, source):
            raise EnsError(f"{output_path} is an input of this command. Write to another file.")


def list_run_inputs(result_path: Path) -> list[str | Path]:
    """Return `result_path` and, if the run's spec can be loaded, the tables that it names."""
    spec_path = result_path.with_name(runs.SPEC_FILE)
    if spec_path.exists():
        with contextlib.suppress(EnsError):
            return [result_path, *load_request(spec_path).input_paths]
    return [result_path]


def _is_run_file(path: Path) -> bool:
    return path.name in runs.RUN_FILES and (path.parent / runs.RESULT_FILE).exists()


def _is_same_file(path: Path, source: str | Path) -> bool:
    """Compare by inode, which also detects links and a file redirected to standard input."""
    try:
        source_stat = os.stat(_STDIN_DESCRIPTOR if str(source) == "-" else source)
        return os.path.samestat(path.stat(), source_stat)
    except OSError:
        return False
