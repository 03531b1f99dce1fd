"""Synthetic tables, small model specs and helpers that the test modules share."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import ensemblecli
from ensemblecli.data.load import load_data
from ensemblecli.data.splitting.splits import Rows
from ensemblecli.models.fit import fit_model
from ensemblecli.models.parameters import resolve_parameters
from ensemblecli.spec.load import load_request
from ensemblecli.spec.schema import ModelSpec

ROOT = Path(__file__).parent.parent
ENS = [sys.executable, "-m", "ensemblecli"]
TASKS = ["binary", "multiclass", "regression"]
NO_CACHE = ensemblecli.Options(cache=False)

FOREST = {"type": "random_forest", "params": {"n_estimators": 8}}
XGB = {"type": "xgboost", "params": {"n_estimators": 8}}
LGBM = {"type": "lightgbm", "params": {"n_estimators": 8, "min_child_samples": 5}}
STACK = {"method": "stacking"}
VOTE = {"method": "voting"}

# For mask_volatile_text.
DECIMAL_PATTERN = r"\d+\.\d+(e[-+]\d+)?"
FILE_SIZE_PATTERN = r"[\d.,]+ (bytes|[kMG]?B)\b"


# Tables and specs


def make_table(task="binary", row_count=150, seed=0, mixed=False):
    """Return a table of normal features a, b, c and d, and a target y that follows a + b * c.

    `mixed` adds the categorical feature `colour`, and missing values in `colour` and `d`.
    """
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 4)).round(4), columns=list("abcd"))
    signal = frame.a + frame.b * frame.c + rng.normal(scale=0.7, size=row_count)
    if mixed:
        frame["colour"] = rng.choice(["red", "green", "blue", ""], row_count)
        signal += np.where(frame.colour == "red", 1, 0)
        frame.loc[rng.random(row_count) < 0.1, "d"] = np.nan

    if task == "regression":
        return frame.assign(y=(signal * 3 + 20).round(4))
    labels = ["no", "yes"] if task == "binary" else ["high", "low", "mid"]
    return frame.assign(y=pd.qcut(signal, len(labels), labels).astype(str))


def make_inference_table(row_count):
    """Return unlabeled rows like those of a `mixed` table, with missing values and a new level."""
    frame = make_table(row_count=row_count, seed=1, mixed=True).drop(columns="y")
    frame.loc[0, "colour"] = "mauve"
    frame.loc[1, "a"] = np.nan
    frame.loc[2, "colour"] = ""
    return frame


def make_house_table():
    """Return 300 rows with a date, a category and two numbers, and the target y = area + age."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sold": pd.date_range("2020-01-01", periods=300),
            "town": rng.choice(list("xyz"), 300),
            "area": rng.normal(size=300),
            "age": rng.normal(size=300),
        }
    )
    return frame.assign(y=frame.area + frame.age)


def write_spec(frame, name="spec", **spec):
    """Write `frame` to NAME.csv and a spec for it to NAME.yaml, and return the spec's path.

    By default the target is y, and the only model is a linear one named `lr`.
    """
    frame.to_csv(f"{name}.csv", index=False)
    data = {"path": f"{name}.csv", "target": "y"} | spec.pop("data", {})
    spec.setdefault("models", {"lr": "linear"})
    path = Path(f"{name}.yaml")
    path.write_text(yaml.safe_dump({"data": data, **spec}, sort_keys=False), encoding="utf-8")
    return path


def override_params(model, **params):
    """Return a copy of `model`, a model spec or a type name, with `params` added."""
    if isinstance(model, str):
        model = {"type": model}
    return model | {"params": model.get("params", {}) | params}


# Loading data


def load_dataset(frame, **data):
    """Return `frame` as a Dataset with the target y. Keywords are keys of the spec's `data`."""
    request = load_request({"data": {"target": "y", **data}}, data=frame)
    return load_data(request).data


def load_file(content, target="y", **options):
    """Write `content`, a string or bytes, to t.dat and load it as training data."""
    if isinstance(content, str):
        content = content.encode()
    Path("t.dat").write_bytes(content)
    request = load_request({"data": {"path": "t.dat", "target": target, **options}})
    return load_data(request)


# Running and fitting


def run_spec(frame, options=None, **spec):
    """Write a spec for `frame`, run it and return the Run."""
    return ensemblecli.run(write_spec(frame, **spec), options=options)


def fit_spec(frame, **spec):
    """Write a spec for `frame`, fit it to m.ens and return the Model."""
    return ensemblecli.fit(write_spec(frame, **spec), "m.ens").model


def fit_single_model(model, data, rows=slice(None)):
    """Fit the model spec `model` on `rows` of `data`, in this process and without the cache."""
    model_spec = resolve_parameters(ModelSpec.model_validate(model))
    train_rows = Rows.from_index(np.arange(len(data))[rows])
    return fit_model(model_spec, data, train_rows)[None]


def fit_and_predict(model, data, rows=slice(None)):
    """Fit `model` on `rows` of `data`, and return its predictions for all of `data`."""
    return fit_single_model(model, data, rows).predict(data.features, np.arange(len(data)))


def run_subprocess(*arguments, **options):
    """Run `ens` in a new interpreter. Keywords are passed to subprocess.run."""
    command = [*ENS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, **options)


def wait_until(condition, timeout_seconds=60):
    """Poll `condition` until it returns a true value, and fail the test at the timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"Timed out after {timeout_seconds} s."
        time.sleep(0.02)


# Reading results


def read_run_predictions(run, name="predictions.csv"):
    """Read a predictions file from the directory of `run`. Empty fields stay empty strings."""
    return pd.read_csv(run.directory / name, keep_default_na=False)


def get_mean_score(run, entry, metric=None):
    """Return the mean score of `entry` over the folds, by default on the run's main metric."""
    return run.result[entry].scores[metric or run.result.metric].mean


def collect_scores(run):
    """Return all the scores of `run`, by entry name and then by metric."""
    return {entry.name: entry.scores for entry in run.result.entries}


# Messages


def get_check_error(frame, **spec):
    """Return the message with which `check` rejects a spec for `frame`."""
    with pytest.raises(ensemblecli.EnsError) as error_info:
        ensemblecli.check(write_spec(frame, **spec))
    return str(error_info.value)


def get_run_error(frame, **spec):
    """Return the message with which `run` rejects a spec for `frame`, with exit status 2."""
    with pytest.raises(ensemblecli.EnsError) as error_info:
        run_spec(frame, **spec)
    assert error_info.value.status == 2
    return str(error_info.value)


def get_load_error(content, **options):
    """Return the message with which `load_file` rejects `content`."""
    with pytest.raises(ensemblecli.EnsError) as error_info:
        load_file(content, **options)
    return str(error_info.value)


def list_notices(stderr):
    """Return the notices that a command printed to standard error."""
    return re.findall("note: (.*)", stderr)
