"""Compare the wall time of `ens run` with its lower bound.

The lower bound is the CPU time inside the libraries' fit and predict methods, divided by the number
of cores. The cases are those of speed.py. This script starts itself again with `--log PATH`, and
that process wraps the methods and then runs ens.
"""

import argparse
import functools
import importlib
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

# These are lazy, so that the measured process does not import them.
lazy from harness import add_models_argument, measure_command
lazy from speed import format_case, write_spec

from ensemblecli.cli import app
from ensemblecli.process import dedicate_process

LIBRARY_CLASSES = {
    "sklearn.linear_model": ["LogisticRegression", "Ridge"],
    "sklearn.ensemble": ["RandomForestClassifier", "RandomForestRegressor"],
    "xgboost": ["XGBClassifier", "XGBRegressor", "Booster"],
    "lightgbm": ["LGBMClassifier", "LGBMRegressor", "Booster"],
}
TIMED_METHODS = ("fit", "predict", "predict_proba", "inplace_predict")


class RunTimes(NamedTuple):
    wall_seconds: float
    lower_bound_seconds: float

    @property
    def overhead_fraction(self):
        return self.wall_seconds / self.lower_bound_seconds - 1


def instrument_libraries(log_path):
    """Make each outermost call of TIMED_METHODS append its CPU seconds to `log_path`."""
    start_times = []  # A stack, since these methods call each other.

    def wrap_method(method):
        @functools.wraps(method)
        def call_and_log(*arguments, **options):
            start_times.append(time.process_time())
            try:
                return method(*arguments, **options)
            finally:
                start_time = start_times.pop()
                if not start_times:
                    with open(log_path, "a") as log:
                        print(time.process_time() - start_time, file=log)

        return call_and_log

    for module_name, class_names in LIBRARY_CLASSES.items():
        module = importlib.import_module(module_name)
        for class_name in class_names:
            cls = getattr(module, class_name)
            for method_name in TIMED_METHODS:
                if hasattr(cls, method_name):
                    setattr(cls, method_name, wrap_method(getattr(cls, method_name)))


def run_instrumented_ens(log_path):
    dedicate_process()
    importlib.import_module("ensemblecli.api")  # A plain run also imports it before the libraries.
    instrument_libraries(log_path)
    sys.argv = ["ens", "run", "spec.yaml", "--no-cache"]
    app.main()


def measure_run(directory):
    """Run the spec in `directory` in an instrumented process, and return its RunTimes."""
    log_path = directory / "cpu.log"
    log_path.write_text("")
    command = [sys.executable, Path(__file__).resolve(), "--log", log_path]
    wall_seconds = measure_command(command, cwd=directory).seconds

    library_seconds = sum(map(float, log_path.read_text().split()))
    core_count = len(os.sched_getaffinity(0))
    return RunTimes(wall_seconds, library_seconds / core_count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    add_models_argument(parser)
    parser.add_argument("--runs", type=int, default=1)
    arguments = parser.parse_args()

    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as directory:
            write_spec(case, arguments.models, Path(directory))
            runs = [measure_run(Path(directory)) for _ in range(arguments.runs)]

        runs.sort(key=lambda run: run.overhead_fraction)
        median_run = runs[len(runs) // 2]
        overheads = ", ".join(f"{run.overhead_fraction:.1%}" for run in runs)
        print(
            f"{format_case(case)}: median run: wall {median_run.wall_seconds:.2f} s, "
            f"lower bound {median_run.lower_bound_seconds:.2f} s; overhead: {overheads}",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--log"]:
        run_instrumented_ens(sys.argv[2])
    else:
        main()
