"""Compare the latency, size and fit time of default models with another version of ens.

python benchmarks/serving.py --before OLD/.venv/bin/python a.csv:target b.csv:target ...

`--before` is a Python with ens 0.1.0, which calls the same members through their own libraries.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from harness import IMPORT_PANDAS, measure_command

SMALL_BATCH_FILE = "500.csv"
SMALL_BATCH_ROWS = 500
SMALL_BATCH_RUN_COUNT = 3
LARGE_BATCH_FILE = "many.csv"
# This program runs under both versions, and prints the median seconds of a one-row prediction.
ROW_LATENCY_PROGRAM = """
import sys, time, warnings, pandas, ensemblecli

warnings.simplefilter("ignore")
model_path, batch_path = sys.argv[1:]
if hasattr(ensemblecli, "EnsClassifier"):
    predict = ensemblecli.load(model_path).predict
    rows = pandas.read_csv(batch_path)[:200].to_dict("records")
else:  # ens 0.1.0 has no `load`.
    predict = lambda row: ensemblecli.predict(model_path, row)
    rows = [pandas.read_csv(batch_path).iloc[[index]] for index in range(5)]

latencies = []
for row in rows:
    start_time = time.perf_counter()
    predict(row)
    latencies.append(time.perf_counter() - start_time)
print(sorted(latencies)[len(latencies) // 2])
"""


@dataclass(frozen=True)
class Installation:
    """One version of ens, with the model and predictions that it writes to `directory`."""

    name: str
    python: str
    directory: Path

    @property
    def model_file(self):
        return f"{self.name}.ens"

    @property
    def predictions_file(self):
        return f"{self.name}.csv"

    def measure_fit(self, table_path, target):
        arguments = ["fit", table_path, "--target", target, "-o", self.model_file, "--no-cache"]
        return self._measure_ens(arguments)

    def measure_predict(self, batch_file, *, sample_memory=False):
        arguments = ["predict", self.model_file, batch_file, "-o", self.predictions_file]
        return self._measure_ens(arguments, sample_memory=sample_memory)

    def measure_row_milliseconds(self):
        command = [self.python, "-c", ROW_LATENCY_PROGRAM, self.model_file, SMALL_BATCH_FILE]
        return float(measure_command(command, cwd=self.directory).stdout) * 1000

    def measure_model_megabytes(self):
        return (self.directory / self.model_file).stat().st_size / 1e6

    def read_numeric_predictions(self):
        return pd.read_csv(self.directory / self.predictions_file).select_dtypes(float)

    def _measure_ens(self, arguments, *, sample_memory=False):
        command = [self.python, "-m", "ensemblecli", *arguments]
        return measure_command(command, sample_memory=sample_memory, cwd=self.directory)


def write_batch(frame, row_count, path):
    frame.sample(row_count, replace=True, random_state=0).to_csv(path, index=False)


def compute_max_prediction_difference(new, old):
    """Return the largest difference in probabilities, or in standard deviations for regression."""
    new.measure_predict(SMALL_BATCH_FILE)
    old.measure_predict(SMALL_BATCH_FILE)
    new_predictions = new.read_numeric_predictions()
    old_predictions = old.read_numeric_predictions()

    is_regression = list(old_predictions.columns) == ["prediction"]
    scale = old_predictions.prediction.std() if is_regression else 1
    return abs(new_predictions - old_predictions).max(axis=None) / scale


def measure_small_batch(installation):
    """Return the best seconds of `ens predict` and of importing pandas, run alternately."""
    predict_seconds = []
    import_seconds = []
    for _ in range(SMALL_BATCH_RUN_COUNT):
        predict_seconds.append(installation.measure_predict(SMALL_BATCH_FILE).seconds)
        import_seconds.append(measure_command(IMPORT_PANDAS, cwd=installation.directory).seconds)
    return [min(predict_seconds), min(import_seconds)]


def benchmark_table(table_path, target, old_python, large_batch_rows, directory):
    """Print each figure of this version next to its reference value."""
    new = Installation("new", sys.executable, directory)
    old = Installation("old", old_python, directory)
    versions = [new, old]
    frame = pd.read_csv(table_path, dtype=str, keep_default_na=False)
    write_batch(frame, SMALL_BATCH_ROWS, directory / SMALL_BATCH_FILE)

    figures = {
        "fit, s": [version.measure_fit(table_path, target).seconds for version in versions],
        "file, MB": [version.measure_model_megabytes() for version in versions],
        "one row, ms": [version.measure_row_milliseconds() for version in versions],
    }
    prediction_difference = compute_max_prediction_difference(new, old)
    figures[f"{SMALL_BATCH_ROWS} rows against importing pandas, s"] = measure_small_batch(new)

    if large_batch_rows:
        write_batch(frame, large_batch_rows, directory / LARGE_BATCH_FILE)
        runs = [
            version.measure_predict(LARGE_BATCH_FILE, sample_memory=True) for version in versions
        ]
        figures[f"{large_batch_rows:,} rows, s"] = [run.seconds for run in runs]
        figures[f"{large_batch_rows:,} rows, GB"] = [run.peak_gigabytes for run in runs]

    print(f"{table_path.name}: predictions differ by at most {prediction_difference:.1e}")
    for label, (value, reference) in figures.items():
        ratio = value / reference
        print(f"  {label}: {value:.3g} against {reference:.3g} ({ratio:.3g}x)", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="TABLE:TARGET")
    parser.add_argument("--before", required=True, metavar="PYTHON")
    parser.add_argument(
        "--many", type=int, default=1_000_000, metavar="ROWS", help="of the large batch; 0 skips it"
    )
    arguments = parser.parse_args()

    # Path.resolve would follow the symbolic link out of the virtual environment.
    old_python = os.path.abspath(arguments.before)
    for table in arguments.tables:
        file_name, _, target = table.rpartition(":")
        table_path = Path(file_name).resolve()
        with tempfile.TemporaryDirectory() as directory:
            benchmark_table(table_path, target, old_python, arguments.many, Path(directory))


if __name__ == "__main__":
    main()
