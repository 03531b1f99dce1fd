"""Creating run directories, and finding and reading the results in them."""

import itertools
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from ensemblecli.errors import EnsError
from ensemblecli.files import make_temporary_path, translate_write_errors
from ensemblecli.results.result import RESULT_FORMAT, Result

RUNS_DIRECTORY = Path("runs")
RESULT_FILE = "result.json"
SPEC_FILE = "spec.yaml"
PREDICTIONS_FILE = "predictions.csv"
TEST_PREDICTIONS_FILE = "test_predictions.csv"
REJECTED_FILE = "rejected"
"""An empty marker file, which a gated run holds until it has passed its gates."""
RUN_FILES = (RESULT_FILE, SPEC_FILE, PREDICTIONS_FILE, TEST_PREDICTIONS_FILE, REJECTED_FILE)
MAX_RESULT_BYTES = 100_000_000

_TIMESTAMP_FORMAT = "%Y-%m-%dT%H%M%S"
_TIMESTAMP_LENGTH = len("2026-01-31T235959")
_RUN_NAME_PATTERN = re.compile(r"(?P<timestamp>\d{4}-\d\d-\d\dT\d{6})(?:-(?P<sequence>\d+))?")
"""The name of a run directory. Runs that start in the same second get a sequence number."""


@dataclass
class PendingRun:
    """A run whose files are still being written."""

    temporary_directory: Path
    directory: Path
    """The destination. It can change until the run is published, if another run takes the name."""


def to_directory_name(name: str) -> str:
    """Return the run name `name` in a form that is safe as a single path component."""
    return re.sub(r"[^\w.-]", "_", name).strip(".") or "run"


@contextmanager
def create_run(name: str, output_directory: Path | None) -> Iterator[PendingRun]:
    """Yield a run with a hidden temporary directory, and publish it if the block succeeds.

    The destination is `output_directory`, or `runs/<name>/<timestamp>` if that is None. The
    temporary directory is created on entry, so an unwritable path fails before any training.
    """
    if output_directory is None:
        timestamp = datetime.now(UTC).strftime(_TIMESTAMP_FORMAT)
        directory = RUNS_DIRECTORY / to_directory_name(name) / timestamp
    else:
        _require_empty_directory(output_directory)
        directory = output_directory

    # An existing output directory may be a mount point, which a rename cannot replace. So the
    # temporary directory goes inside it rather than next to it.
    is_existing_output = output_directory is not None and directory.is_dir()
    temporary_directory = make_temporary_path(
        directory / RESULT_FILE if is_existing_output else directory
    )
    with translate_write_errors(directory):
        temporary_directory.mkdir(parents=True)

    run = PendingRun(temporary_directory, directory)
    try:
        yield run
        with translate_write_errors(directory):
            if is_existing_output:
                _move_run_files(temporary_directory, directory)
            else:
                run.directory = _rename_run_directory(
                    temporary_directory, directory, can_renumber=output_directory is None
                )
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _require_empty_directory(path: Path) -> None:
    """Raise `EnsError` if `path` is a file, or a directory with more than temporary files."""
    if not path.exists():
        return
    if not path.is_dir() or any(child.suffix != ".draft" for child in path.iterdir()):
        raise EnsError(f"{path} is not empty, and a run never overwrites. Choose another `out=`.")


def _move_run_files(source: Path, destination: Path) -> None:
    if (destination / SPEC_FILE).exists():
        raise EnsError(
            f"Another run was saved to {destination} while this one ran. Choose another `out=`."
        )
    # result.json is moved last, because its presence marks a run as complete.
    for path in sorted(source.iterdir(), key=lambda path: path.name == RESULT_FILE):
        path.rename(destination / path.name)


def _rename_run_directory(source: Path, destination: Path, *, can_renumber: bool) -> Path:
    """Rename `source`, and return its new path.

    If `destination` is taken and `can_renumber` is true, append the first free sequence number.
    """
    sequence_numbers = itertools.count(2)
    while True:
        try:
            return source.rename(destination)  # Fails if another run already has this name.
        except OSError:
            if not (can_renumber and destination.exists()):
                raise
        timestamp = destination.name[:_TIMESTAMP_LENGTH]
        destination = destination.with_name(f"{timestamp}-{next(sequence_numbers)}")


def mark_rejected(run_directory: Path) -> None:
    """Exclude the run from being selected as a baseline."""
    with translate_write_errors(run_directory):
        (run_directory / REJECTED_FILE).touch()


def mark_accepted(run_directory: Path) -> None:
    """Allow the run to be selected as a baseline."""
    with translate_write_errors(run_directory):
        (run_directory / REJECTED_FILE).unlink(missing_ok=True)


def is_rejected(run_directory: Path) -> bool:
    """Return whether the run is gated and has not passed its gates."""
    return (run_directory / REJECTED_FILE).exists()


def parse_run_time(run_directory: Path) -> datetime:
    """Return the UTC time in the name of `run_directory`."""
    timestamp = run_directory.name[:_TIMESTAMP_LENGTH]
    return datetime.strptime(timestamp, _TIMESTAMP_FORMAT).replace(tzinfo=UTC)


def list_run_history(directory: Path) -> list[Path]:
    """Return the result files of the runs in a directory such as `runs/<name>`, oldest first."""
    history = []
    for result_path in directory.glob(f"*/{RESULT_FILE}"):
        match = _RUN_NAME_PATTERN.fullmatch(result_path.parent.name)
        if match:
            history.append((match["timestamp"], int(match["sequence"] or 1), result_path))
    return [result_path for _, _, result_path in sorted(history)]


def is_in_history(result_path: Path, baseline_path: Path) -> bool:
    """Return whether `result_path` is among the runs from which `baseline_path` selects."""
    if result_path.name != RESULT_FILE or not _RUN_NAME_PATTERN.fullmatch(result_path.parent.name):
        return False
    # For runs/<name>/<timestamp>/result.json, these are runs/<name> and runs.
    history_directories = result_path.resolve().parents[1:3]
    return baseline_path.resolve() in history_directories


def find_result_file(path: Path) -> Path | None:
    """Return the result file that `path` refers to, or None if there is none.

    `path` is a file, a run directory, or a directory of runs, which refers to its newest run.
    """
    if not path.is_dir():
        return path if path.exists() else None
    if (path / RESULT_FILE).exists():
        return path / RESULT_FILE
    history = list_run_history(path)
    return history[-1] if history else None


def find_results(path: Path) -> list[Path]:
    """Return the result file at `path`, or else one for each child of `path`."""
    result_paths = map(find_result_file, _list_result_locations(path))
    return [result_path for result_path in result_paths if result_path is not None]


def find_baseline_histories(path: Path, candidate_paths: Collection[Path]) -> list[list[Path]]:
    """Return the result files at `path`, or else at each child of `path`, newest first.

    A directory of runs omits its rejected runs and the resolved result files in `candidate_paths`.
    """
    histories = []
    for location in _list_result_locations(path):
        if not location.is_dir():
            history = [location]
        elif (location / RESULT_FILE).exists():
            history = [location / RESULT_FILE]
        else:
            history = [
                result_path
                for result_path in reversed(list_run_history(location))
                if not is_rejected(result_path.parent)
                and result_path.resolve() not in candidate_paths
            ]
        if history:
            histories.append(history)
    return histories


def _list_result_locations(path: Path) -> list[Path]:
    """Return `path` if it refers to a result, or else those of its children that may."""
    if find_result_file(path):
        return [path]
    locations = []
    for child in sorted(path.glob("[!.]*")):
        is_named_directory = child.is_dir() and not _RUN_NAME_PATTERN.match(child.name)
        if child.suffix == ".json" or is_named_directory:
            locations.append(child)
    return locations


def read_result(path: Path) -> Result:
    """Read and validate the result file at `path`. Raise `EnsError` if it is not usable."""
    try:
        return _parse_result_file(path)
    except OSError as error:
        raise EnsError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))
        cause = f"{location}: {first_error['msg']}".lstrip(": ")
        raise EnsError(f"{path} is damaged, or is not an ens result ({cause}).") from error
    except (ValueError, RecursionError) as error:
        raise EnsError(f"{path} is damaged, or is not an ens result ({error}).") from error


def _parse_result_file(path: Path) -> Result:
    if os.path.getsize(path) > MAX_RESULT_BYTES:
        raise ValueError(f"it has over {MAX_RESULT_BYTES:,} bytes")
    content = json.loads(path.read_bytes())

    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise ValueError("it has no format number")
    if version > RESULT_FORMAT:
        raise EnsError(
            f"{path} has format {version}, and this ens reads {RESULT_FORMAT}. Upgrade ens."
        )
    return Result.model_validate(content)
