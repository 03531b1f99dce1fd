"""Measurement of time and memory, and the synthetic table and models that benchmarks share."""

import contextlib
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
lazy import pyarrow as pa
lazy from pyarrow.csv import write_csv
lazy from sklearn.datasets import make_classification

ENS = [sys.executable, "-m", "ensemblecli"]
IMPORT_PANDAS = [sys.executable, "-c", "import pandas"]
PEERS_DIRECTORY = Path(__file__).resolve().parent / "peers"
MODEL_TYPES = {"lr": "linear", "rf": "random_forest", "xgb": "xgboost", "lgbm": "lightgbm"}
MEMORY_SAMPLING_SECONDS = 0.1


@dataclass(frozen=True)
class Measurement:
    """The wall time, peak memory and standard output of one process."""

    seconds: float
    peak_gigabytes: float
    """0 if memory was not sampled."""
    stdout: str


def measure_command(command, *, sample_memory=False, **popen_options):
    """Run `command` to completion and return its Measurement. Exit if the command fails."""
    peak_bytes = 0
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        arguments = [str(argument) for argument in command]
        start_time = time.perf_counter()
        process = subprocess.Popen(arguments, stdout=stdout, stderr=stderr, **popen_options)
        while sample_memory and process.poll() is None:
            peak_bytes = max(peak_bytes, _measure_process_tree_memory(process.pid))
            time.sleep(MEMORY_SAMPLING_SECONDS)
        status = process.wait()
        seconds = time.perf_counter() - start_time

        if status != 0:
            stderr.seek(0)
            sys.exit(f"{command} failed:\n{stderr.read()}")
        stdout.seek(0)
        return Measurement(seconds=seconds, peak_gigabytes=peak_bytes / 1e9, stdout=stdout.read())


def _measure_process_tree_memory(pid):
    """Return the proportional set size (PSS) of a process and its descendants, in bytes."""
    total_bytes = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            total_bytes += process.memory_full_info().pss
    return total_bytes


def time_call(function, *arguments, **options):
    """Call `function` in this process, and return its result and its wall time in seconds."""
    start_time = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start_time


def add_models_argument(parser):
    """Add `--models`, which is parsed into the `models` section of a spec."""
    parser.add_argument(
        "--models",
        type=lambda names: {name: MODEL_TYPES[name] for name in names.split(",")},
        default=MODEL_TYPES,
        help=f"a comma-separated subset of {','.join(MODEL_TYPES)}",
    )


def parse_table_size(text):
    """Parse `ROWS` or `ROWSxCOLUMNS` into the arguments of write_synthetic_table."""
    return [int(count) for count in text.split("x")]


def write_synthetic_table(directory, row_count, column_count=20):
    """Write a binary classification task with the target `y` as CSV, and return its path."""
    X, y = make_classification(
        n_samples=row_count,
        n_features=column_count,
        n_informative=column_count // 2,
        n_redundant=2,
        flip_y=0.05,
        random_state=1,
    )
    columns = {f"x{index}": values.round(6) for index, values in enumerate(X.T)}
    path = directory / f"synthetic_{row_count}x{column_count}.csv"
    write_csv(pa.table(columns | {"y": y}), path)
    return path
