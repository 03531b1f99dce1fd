"""Time every command and Python call on each table of shapes.py, against a baseline process.

With --growth, each command is compared with itself on ten times the rows, in time and in memory.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from harness import ENS, IMPORT_PANDAS, PEERS_DIRECTORY, measure_command
from timing.shapes import SHAPES

GROWTH_FACTOR = 10
PEER = [sys.executable, PEERS_DIRECTORY / "sklearn_commands.py"]
BASELINE_COMMANDS = {
    "importing pandas": IMPORT_PANDAS,
    "pandas, reading": [*PEER, "read"],
    "scikit-learn, 5 folds": [*PEER, "validate"],
    "scikit-learn, fitting": [*PEER, "fit"],
    "joblib, loading": [*PEER, "load"],
    "scikit-learn, predicting": [*PEER, "predict"],
}
LOAD_PROGRAM = "import ensemblecli; ensemblecli.load('m.ens')"
ESTIMATOR_PROGRAM = """
import json, pandas, ensemblecli

X = pandas.read_csv("table.csv")
y = X.pop("y")
spec = json.load(open("spec.yaml"))
del spec["data"]
ensemblecli.EnsClassifier(spec=spec).fit(X, y)
"""


class Benchmark(NamedTuple):
    command: list
    baseline: str
    """A key of BASELINE_COMMANDS."""


def define_command(command_line, baseline):
    return Benchmark([*ENS, *command_line.split()], baseline)


def define_program(source, baseline):
    return Benchmark([sys.executable, "-c", source], baseline)


# Later commands read the runs and the model that earlier ones write.
BENCHMARKS = {
    "check": define_command("check spec.yaml", "pandas, reading"),
    "run": define_command("run spec.yaml --out runs/first", "scikit-learn, 5 folds"),
    "run, cached": define_command("run spec.yaml --out runs/second", "pandas, reading"),
    "compare": define_command("compare runs/second --baseline runs/first", "importing pandas"),
    "runs": define_command("runs", "importing pandas"),
    "report": define_command("report runs/first -o report.html", "pandas, reading"),
    "explain": define_command("explain runs/first", "pandas, reading"),
    "explain --importance": define_command(
        "explain runs/first --importance", "scikit-learn, 5 folds"
    ),
    "fit": define_command("fit spec.yaml -o m.ens --no-cache", "scikit-learn, fitting"),
    "predict": define_command("predict m.ens table.csv -o ens.csv", "scikit-learn, predicting"),
    "score": define_command("score m.ens table.csv", "scikit-learn, predicting"),
    "export": define_command("export m.ens -o m.onnx", "joblib, loading"),
    "load": define_program(LOAD_PROGRAM, "joblib, loading"),
    "EnsClassifier.fit": define_program(ESTIMATOR_PROGRAM, "scikit-learn, fitting"),
}


def measure_commands(commands, shape, scale, directory, *, sample_memory=False):
    """Write the table and spec of `shape`, and return the measurement of each command by name."""
    directory.mkdir(parents=True, exist_ok=True)
    shape.build_table(scale).to_csv(directory / "table.csv", index=False)
    (directory / "spec.yaml").write_text(json.dumps(shape.build_spec()))

    environment = os.environ | {"ENS_CACHE_DIR": str(directory / "cache")}
    return {
        name: measure_command(command, sample_memory=sample_memory, cwd=directory, env=environment)
        for name, command in commands.items()
    }


def select_commands(names, shape):
    commands = {name: BENCHMARKS[name].command for name in names}
    if shape.words_per_row:
        commands.pop("export", None)  # A model with a text column cannot be exported.
    return commands


def compare_with_baselines(commands, shape, scale, directory):
    """Return each command's seconds and their ratio to its baseline, as text."""
    measurements = measure_commands(commands, shape, scale, directory / "1")
    baselines = measure_commands(BASELINE_COMMANDS, shape, scale, directory / "1")

    report = {}
    for name, measurement in measurements.items():
        time_ratio = measurement.seconds / baselines[BENCHMARKS[name].baseline].seconds
        report[name] = f"{measurement.seconds:.1f} ({time_ratio:.1f}x)"
    return report


def measure_growth(commands, shape, scale, directory):
    """Return each command's time and memory on the larger table and their growth, as text."""
    small_runs = measure_commands(commands, shape, scale, directory / "1", sample_memory=True)
    large_runs = measure_commands(
        commands, shape, GROWTH_FACTOR * scale, directory / str(GROWTH_FACTOR), sample_memory=True
    )

    report = {}
    for name, large in large_runs.items():
        time_ratio = large.seconds / small_runs[name].seconds
        memory_ratio = large.peak_gigabytes / small_runs[name].peak_gigabytes
        report[name] = (
            f"{large.seconds:.1f} s ({time_ratio:.1f}x), "
            f"{large.peak_gigabytes:.2f} GB ({memory_ratio:.1f}x)"
        )
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", default=list(SHAPES), choices=list(SHAPES))
    parser.add_argument(
        "--lines", dest="names", nargs="*", default=list(BENCHMARKS), choices=list(BENCHMARKS)
    )
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--scale", type=float, default=1, help="a factor on each row count")
    parser.add_argument("--work", type=Path, help="an empty directory in which to keep the files")
    arguments = parser.parse_args()

    benchmark_shape = measure_growth if arguments.growth else compare_with_baselines
    columns = {}
    if not arguments.growth:
        columns["baseline"] = {name: BENCHMARKS[name].baseline for name in arguments.names}

    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = (arguments.work or Path(temporary_directory)).resolve()
        for index, shape_name in enumerate(arguments.shapes):
            shape = SHAPES[shape_name]
            commands = select_commands(arguments.names, shape)
            report = benchmark_shape(commands, shape, arguments.scale, work_directory / str(index))
            print(shape_name, report, file=sys.stderr, flush=True)
            columns[shape_name] = report
    print(pd.DataFrame(columns).fillna("").to_csv(sep="|"))


if __name__ == "__main__":
    main()
