"""Time the reading and type inference of 1,000,000 rows against pandas, as whole processes.

One table has 50 numeric columns. The other has units, times and dates, and pandas is given their
formats.

A virtual machine returns free memory to its host within seconds, and that memory is then slow to
touch. So that neither side inherits the other's state, each run follows either a pause (cold) or
the allocation of 3 GB (warm).
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from harness import measure_command, write_synthetic_table

ENS_PROGRAM = """
import sys
from ensemblecli.data.load import load_data
from ensemblecli.spec.load import load_request

load_data(load_request(sys.argv[1], target="y"))
"""
PANDAS_NUMERIC_PROGRAM = "import sys, pandas; pandas.read_csv(sys.argv[1])"
PANDAS_FORMATTED_PROGRAM = r"""
import sys, pandas as pd

table = pd.read_csv(sys.argv[1])
for name in ("power", "area", "cost"):
    table[name] = table[name].str.extract(r"(\d+\.?\d*)", expand=False).astype(float)
table["takes"] = table.takes.str.extract(r"(\d+)h (\d+)m").astype(float) @ [1, 1 / 60]
table["leaves"] = pd.to_datetime(table.leaves, format="%H:%M")
table["sold"] = pd.to_datetime(table.sold, format="%d/%m/%Y")
table["stamp"] = pd.to_datetime(table.stamp, format="%Y%m%dT%H%M%S")
"""


def write_formatted_table(directory, row_count):
    """Write a CSV file of values with units, durations, times and dates, and return its path."""
    rng = np.random.default_rng(0)
    timestamps = pd.Series(pd.to_datetime(rng.integers(1.5e9, 1.7e9, row_count), unit="s"))
    columns = {
        "power": [f"{value:.2f} bhp" for value in rng.uniform(30, 400, row_count)],
        "area": [f"{value:.2f}平米" for value in rng.uniform(20, 300, row_count)],
        "cost": [f"Rs. {value}" for value in rng.integers(10, 99_999, row_count)],
        "takes": [f"{value // 60}h {value % 60}m" for value in rng.integers(30, 2000, row_count)],
        "leaves": timestamps.dt.strftime("%H:%M"),
        "sold": timestamps.dt.strftime("%d/%m/%Y"),
        "stamp": timestamps.dt.strftime("%Y%m%dT%H%M%S"),
        "y": rng.integers(0, 2, row_count),
    }
    path = directory / "formatted.csv"
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def print_comparison(label, ens_value, pandas_value, unit):
    ratio = ens_value / pandas_value
    print(f"{label}: {ens_value:.2f} {unit} against {pandas_value:.2f} {unit} ({ratio:.2f}x)")


def benchmark_table(label, path, pandas_program, arguments):
    ens_command = [sys.executable, "-c", ENS_PROGRAM, path]
    pandas_command = [sys.executable, "-c", pandas_program, path]
    memory_states = {
        "warm": lambda: np.ones(arguments.fill_bytes, np.uint8),
        "cold": lambda: time.sleep(arguments.pause_seconds),
    }

    for state, prepare_memory in memory_states.items():
        ens_seconds = []
        pandas_seconds = []
        for _ in range(arguments.turns):
            prepare_memory()
            ens_seconds.append(measure_command(ens_command).seconds)
            prepare_memory()
            pandas_seconds.append(measure_command(pandas_command).seconds)
        print_comparison(f"{label}, {state}", median(ens_seconds), median(pandas_seconds), "s")

    ens_gigabytes = measure_command(ens_command, sample_memory=True).peak_gigabytes
    pandas_gigabytes = measure_command(pandas_command, sample_memory=True).peak_gigabytes
    print_comparison(f"{label}, memory", ens_gigabytes, pandas_gigabytes, "GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=15, help="runs of each side in each state")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--fill-bytes", type=int, default=3_000_000_000, help="before a warm run")
    parser.add_argument("--pause-seconds", type=float, default=5, help="before a cold run")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        path = write_synthetic_table(Path(directory), arguments.rows, column_count=50)
        benchmark_table("numbers", path, PANDAS_NUMERIC_PROGRAM, arguments)

        path = write_formatted_table(Path(directory), arguments.rows)
        benchmark_table("units, times and dates", path, PANDAS_FORMATTED_PROGRAM, arguments)


if __name__ == "__main__":
    main()
