"""Tables and models shared by the tests of parsing, loading and the commands that read data."""

import numpy as np
import pandas as pd
import pyarrow as pa

import ensemblecli
from ensemblecli.parsing.raw_table import RawColumn

NUMERIC_VALUES = np.random.default_rng(0).uniform(0, 5, 60).round(2)
DAYS = pd.date_range("2023-01-01", periods=60, freq="3D")
IDENTITY_TABLE = pd.DataFrame({"x": NUMERIC_VALUES, "y": NUMERIC_VALUES})
DAY_NUMBER_TABLE = pd.DataFrame({"day": DAYS, "y": np.arange(60) * 3})
"""The target is the number of days since 2023-01-01, so 2 March 2023 is 60."""


def make_customer_table():
    """Return 40 rows with integer, float, category and date columns and a binary target."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, 40),
            "income": rng.normal(3000, 2500, 40).round(2),
            "share": rng.integers(1, 99, 40) / 100,
            "city": rng.choice(["Köln", "São Paulo", "Paris"], 40),
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, 40), "D"),
            "y": rng.choice(["yes", "no"], 40),
        }
    )


CUSTOMERS = make_customer_table()


def format_csv(frame=CUSTOMERS, index=False, **csv_options):
    return frame.to_csv(index=index, lineterminator="\n", **csv_options)


def format_csv_with_column(column_name, format_value, **csv_options):
    """Return CUSTOMERS as CSV, with `format_value` applied to one column."""
    frame = CUSTOMERS.assign(**{column_name: CUSTOMERS[column_name].map(format_value)})
    return format_csv(frame, **csv_options)


def make_shop_column(row_count):
    """Return a column with two large segments, and one of 9 rows whose name is like a formula."""
    shops = np.where(np.arange(row_count) % 2, "north", "south")
    shops[:9] = "=tiny"
    return shops


def make_raw_column(texts):
    return RawColumn("", "", pa.chunked_array([texts], pa.string()), np.arange(len(texts)))


def fit_linear_model(frame, data=None, output_path=None, **csv_options):
    """Fit unregularized linear regression, so that a prediction shows how its input was parsed.

    `frame` is written as CSV with `csv_options`, and `data` adds keys to the spec's `data`.
    """
    frame.to_csv("t.csv", index=False, **csv_options)
    spec = {
        "data": {"path": "t.csv", "target": "y", **(data or {})},
        "models": {"m": "linear_regression"},
    }
    return ensemblecli.fit(spec, output_path).model
