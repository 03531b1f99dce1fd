"""Directories of real tables, on which the accuracy and portfolio benchmarks run.

A directory holds CSV files and a manifest.json, which is a list with one object for each table:
{"file", "target", "task", "drop"}, and optionally "group" and "time".
"""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

TEST_FRACTION = 0.3


@dataclass(frozen=True)
class BenchmarkTable:
    """One entry of a manifest."""

    path: Path
    target: str
    task: str
    dropped_columns: list[str]
    group_column: str | None
    time_column: str | None

    @property
    def name(self):
        """The file name without any of its extensions."""
        return self.path.name.partition(".")[0]

    @property
    def is_regression(self):
        return self.task == "regression"

    @property
    def error_metric(self):
        return "rmse" if self.is_regression else "log_loss"

    def read(self):
        """Read all columns. Only an empty field and `NA` are missing values."""
        return pd.read_csv(self.path, keep_default_na=False, na_values=["", "NA"])

    def write_split(self, directory):
        """Write train.csv and test.csv to `directory`, and return the targets of the test rows."""
        frame = self.read().drop(columns=self.dropped_columns).dropna(subset=self.target)
        strata = None if self.is_regression else frame[self.target]
        train, test = train_test_split(
            frame, test_size=TEST_FRACTION, random_state=0, stratify=strata
        )

        directory.mkdir(parents=True, exist_ok=True)
        train.to_csv(directory / "train.csv", index=False)
        test.to_csv(directory / "test.csv", index=False)
        return test[self.target]


def read_manifest(directory, table_names=None):
    """Return the tables of `directory`, or only those in `table_names` if there are any."""
    tables = [
        BenchmarkTable(
            path=directory / entry["file"],
            target=entry["target"],
            task=entry["task"],
            dropped_columns=entry["drop"],
            group_column=entry.get("group"),
            time_column=entry.get("time"),
        )
        for entry in json.loads((directory / "manifest.json").read_text())
    ]
    return [table for table in tables if not table_names or table.name in table_names]


def add_sets_argument(parser):
    """Add `--sets`, which is parsed into the `table_names` of read_manifest."""
    parser.add_argument(
        "--sets", dest="table_names", nargs="*", help="only these files, named without extensions"
    )
