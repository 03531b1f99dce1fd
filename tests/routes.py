"""The dimensions of the route matrix. A new format, column kind or option is one more entry."""

import gzip
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd


def write_csv(frame, name, **options):
    frame.to_csv(f"{name}.csv", index=False, **options)
    return f"{name}.csv"


def write_gzip(frame, name):
    Path(f"{name}.csv.gz").write_bytes(gzip.compress(frame.to_csv(index=False).encode()))
    return f"{name}.csv.gz"


def write_parquet(frame, name):
    frame.to_parquet(f"{name}.parquet", index=False)
    return f"{name}.parquet"


def write_zip(frame, name):
    frame.to_csv(f"{name}.csv.zip", index=False)
    return f"{name}.csv.zip"


def write_json_lines(frame, name):
    frame.to_json(f"{name}.jsonl", orient="records", lines=True, date_format="iso")
    return f"{name}.jsonl"


def write_workbook(frame, name):
    frame.to_excel(f"{name}.xlsx", index=False)
    return f"{name}.xlsx"


def write_stacked_files(frame, name):
    """Write one half of `frame` as CSV and the other as Parquet, and return both paths."""
    middle = len(frame) // 2
    return [write_csv(frame[:middle], f"{name}1"), write_parquet(frame[middle:], f"{name}2")]


@dataclass(frozen=True)
class StandardInput:
    """A source that is piped to the command instead of named by a path."""

    content: bytes


FILE_FORMATS = {
    "csv": write_csv,
    "semicolons": lambda frame, name: write_csv(frame, name, sep=";", decimal=","),
    "gzip": write_gzip,
    "zip": write_zip,
    "json_lines": write_json_lines,
    "parquet": write_parquet,
    "workbook": write_workbook,
    "stdin": lambda frame, _: StandardInput(frame.to_csv(index=False).encode()),
}
"""Each takes a DataFrame and a file's stem, and returns the source to pass to `ens`."""

TRAINING_SOURCES = FILE_FORMATS | {
    "stacked": write_stacked_files,
    "frame": lambda frame, _: frame,
    "array": lambda frame, _: frame.drop(columns="y").to_numpy(),
}

PREDICTION_SOURCES = FILE_FORMATS | {
    "frame": lambda frame, _: frame,
    "array": lambda frame, _: frame.to_numpy(),
    "dicts": lambda frame, _: frame.to_dict("records"),
    "dict": lambda frame, _: frame.to_dict("records"),  # Predicted one at a time.
    "onnx": lambda frame, _: frame,  # Converted with `ColumnKind.to_onnx_input`.
}


@dataclass(frozen=True)
class ColumnKind:
    """A kind of feature column: how to generate it, and how to pass it to an ONNX graph."""

    generate: Callable
    """Maps integers from 0 to 39, on which the target depends, to the column's values."""
    to_onnx_input: Callable | None
    """Maps the column to the graph's input. None if the export must be rejected."""
    is_numeric: bool = False


def convert_to_days(column):
    """Return the dates in `column` as days since 1970-01-01."""
    return (column - pd.Timestamp(0)) / pd.Timedelta(days=1)


COLUMN_KINDS = {
    "number": ColumnKind(
        lambda codes: (1.234 + codes / 8).where(codes != 7), np.asarray, is_numeric=True
    ),
    "integer": ColumnKind(
        lambda codes: codes * 3, lambda column: column.astype(float), is_numeric=True
    ),
    "decimal": ColumnKind(
        lambda codes: codes.map(lambda code: Decimal(int(code)) / 2),
        lambda column: column.astype(float),
    ),
    "category": ColumnKind(
        lambda codes: (codes // 10).map(dict(enumerate(["Paris ", "New york", "2.0", "Łódź"]))),
        lambda column: column.to_numpy(object),
    ),
    "boolean": ColumnKind(
        lambda codes: codes >= 20, lambda column: column.astype(str).to_numpy(object)
    ),
    "date": ColumnKind(
        lambda codes: pd.Timestamp("2024-01-01") + pd.to_timedelta(codes * 3, "D"), convert_to_days
    ),
    "zoned_date": ColumnKind(
        lambda codes: codes.map(lambda code: f"2024-03-1{code // 4}T{code % 4 * 6:02}:00+09:00"),
        lambda column: convert_to_days(pd.to_datetime(column).dt.tz_localize(None)),
    ),
    "bounds": ColumnKind(
        lambda codes: codes.map(lambda code: ["<=2 cm", ">2 cm", "<=3 cm", ">3 cm"][code // 10]),
        lambda column: column.str.extract(r"(\d)")[0].astype(float),
    ),
    "quantity": ColumnKind(
        lambda codes: codes.map("{} kg".format),
        lambda column: column.str.removesuffix(" kg").astype(float),
    ),
    "text": ColumnKind(
        lambda codes: pd.Series(
            f"order {row} arrived {'late' if code > 19 else 'early'}"
            for row, code in enumerate(codes)
        ),
        to_onnx_input=None,
    ),
}

TREE = {"type": "decision_tree", "params": {"max_depth": 4}}
XGBOOST = {"type": "xgboost", "params": {"n_estimators": 4}}
LIGHTGBM = {"type": "lightgbm", "params": {"n_estimators": 4, "min_child_samples": 5}}


def build_spec(models, **ensemble):
    """Return a spec that picks one ensemble of all `models`, by default a vote."""
    ensemble = {"method": "voting"} | ensemble
    return {"models": models, "ensembles": {"all": ensemble}, "pick": "all"}


SPECS = {
    "vote": build_spec({"linear": "linear", "lgbm": LIGHTGBM, "knn": "knn"}),
    "stack": build_spec({"linear": "linear", "xgb": XGBOOST}, method="stacking", folds=2),
    "tree_meta": build_spec({"tree": TREE, "xgb": XGBOOST}, method="blending", meta=XGBOOST),
}

DIMENSIONS = {
    "training": list(TRAINING_SOURCES),
    "prediction": list(PREDICTION_SOURCES),
    "kind": list(COLUMN_KINDS),
    "interface": ["cli", "functions", "estimators"],
    "task": ["binary", "multiclass", "regression"],
    "spec": list(SPECS),
}
MAX_SEARCH_PASSES = 100


def is_possible(route):
    """Return whether the interface of `route` takes its sources."""
    training = route["training"]
    prediction = route["prediction"]
    interface = route["interface"]
    uses_array = "array" in (training, prediction)

    if interface == "estimators":
        if uses_array:
            is_numeric = COLUMN_KINDS[route["kind"]].is_numeric
            return is_numeric and training in ("array", "frame")
        return training == "frame"
    if interface == "cli":
        is_file = prediction in FILE_FORMATS or prediction == "onnx"
        return is_file and training != "frame" and not uses_array
    return training != "array"


def list_pair_ids(routes):
    """Return an array with one row per route, of the IDs of the route's pairs of values."""
    pair_ids = {}
    pair_ids_by_route = []
    for route in routes:
        pairs = itertools.combinations(route.items(), 2)
        pair_ids_by_route.append([pair_ids.setdefault(pair, len(pair_ids)) for pair in pairs])
    return np.array(pair_ids_by_route)


def select_pairwise_routes():
    """Select routes so that every pair of values that can occur together occurs.

    Each pair of a training and a prediction source needs a route of its own. A local search chooses
    the other values of those routes, and more routes are added only for the pairs that it misses.
    """
    combinations = itertools.product(*DIMENSIONS.values())
    routes = [dict(zip(DIMENSIONS, values, strict=True)) for values in combinations]
    routes = [route for route in routes if is_possible(route)]
    pair_ids = list_pair_ids(routes)

    indices_by_sources = {}
    for index, route in enumerate(routes):
        indices_by_sources.setdefault((route["training"], route["prediction"]), []).append(index)
    candidate_groups = [np.array(indices) for indices in indices_by_sources.values()]
    selected_indices = [candidates[0] for candidates in candidate_groups]
    pair_counts = np.bincount(pair_ids[selected_indices].ravel(), minlength=pair_ids.max() + 1)
    rng = np.random.default_rng(0)

    def select_best_route(candidates):
        """Return the candidate with the most uncovered pairs, and count its pairs as covered."""
        uncovered_counts = (pair_counts == 0)[pair_ids[candidates]].sum(axis=1)
        best_index = rng.choice(candidates[uncovered_counts == uncovered_counts.max()])
        pair_counts[pair_ids[best_index]] += 1
        return best_index

    for _ in range(MAX_SEARCH_PASSES):
        for group_index, candidates in enumerate(candidate_groups):
            pair_counts[pair_ids[selected_indices[group_index]]] -= 1
            selected_indices[group_index] = select_best_route(candidates)
        if pair_counts.all():
            break

    while not pair_counts.all():
        selected_indices.append(select_best_route(np.arange(len(routes))))
    return [routes[index] for index in selected_indices]
