"""Every pair of spec options, covered by a few dozen specs.

`check` rejects each invalid spec. Each valid one runs, does not leak, and saves the model that it
scored.
"""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
from support import (
    FOREST,
    LGBM,
    STACK,
    TASKS,
    VOTE,
    XGB,
    make_table,
    override_params,
    read_run_predictions,
    run_spec,
    write_spec,
)

import ensemblecli

ROW_COUNT = 160
CANDIDATE_CASE_COUNT = 1500
AUXILIARY_COLUMNS = ("w", "part", "shop", "row_time")
EARLY_STOPPING_TYPES = ("xgboost", "lightgbm", "mlp")

DIMENSIONS = {
    "task": {task: task for task in TASKS},
    "model": {
        "linear": override_params("linear", C=1),
        "svm": override_params("svm", C=1),
        "forest": override_params(FOREST, n_estimators=3),
        "xgboost": override_params(XGB, n_estimators=5),
        "lightgbm": override_params(LGBM, n_estimators=5),
        "mlp": override_params("mlp", max_iter=2, hidden_layer_sizes=[4]),
    },
    "cv": {
        "column": {"column": "part"},
        "group": {"group": "shop", "folds": 3},
        "time": {"time": "row_time", "folds": 2},
        "holdout": {"group": "shop", "holdout": 0.3},
    },
    "data": {"default": {}, "weight": {"weight": "w"}, "log": {"transform": "log"}},
    "preprocessing": {
        "default": {},
        "bins": {"scale": "robust", "bins": 3},
        "pca": {"pca": 2},
        "target_encoding": {"categories": "target"},
    },
    "stopping": {"default": {}, "early_stopping": {"early_stopping": {"patience": 1}}},
    "refit": {"default": {}, "no_refit": {"refit": False}},
    "tuning": {"default": {}, "calibrate": {"calibrate": "sigmoid"}, "search": {"search": {}}},
    "ensemble": {
        "vote": VOTE | {"weights": "greedy"},
        "stack": STACK,
        "passthrough": STACK | {"meta": "ridge", "passthrough": True},
        "blend": {"method": "blending", "meta": "ridge"},
    },
    "threshold": {"default": None, "threshold": {"tune": "f1"}},
}
"""The options of each dimension, by name. A case maps each dimension to the name of one option."""


def is_valid(case):
    """Return whether `check` should accept the spec of `case`."""
    is_regression = case["task"] == "regression"
    if case["threshold"] == "threshold" and case["task"] != "binary":
        return False
    if case["data"] == "log" and not is_regression:
        return False
    if case["tuning"] == "calibrate" and is_regression:
        return False
    return case["stopping"] == "default" or case["model"] in EARLY_STOPPING_TYPES


def draw_random_cases():
    rng = random.Random(0)
    return [
        {dimension: rng.choice(list(options)) for dimension, options in DIMENSIONS.items()}
        for _ in range(CANDIDATE_CASE_COUNT)
    ]


def select_pairwise_cases(cases):
    """Greedily select from `cases` until every pair of options that occurs in them is covered."""
    pairs_by_case = [set(itertools.combinations(case.items(), 2)) for case in cases]
    uncovered_pairs = set().union(*pairs_by_case)
    selected_cases = []
    while uncovered_pairs:
        best_index = np.argmax([len(pairs & uncovered_pairs) for pairs in pairs_by_case])
        uncovered_pairs -= pairs_by_case[best_index]
        selected_cases.append(cases[best_index])
    return selected_cases


# The two sets are selected separately, so that no pair is covered only by a rejected spec.
RANDOM_CASES = draw_random_cases()
VALID_CASES = select_pairwise_cases([case for case in RANDOM_CASES if is_valid(case)])
INVALID_CASES = select_pairwise_cases([case for case in RANDOM_CASES if not is_valid(case)])


def format_case_id(case):
    return "-".join(name for name in case.values() if name != "default")


def make_sweep_table(task):
    """Return a mixed table with AUXILIARY_COLUMNS."""
    index = np.arange(ROW_COUNT)
    frame = make_table(task, ROW_COUNT, mixed=True)
    return frame.assign(w=index % 5 / 2, part=index % 3, shop=index % 80, row_time=index // 2)


def build_case_spec(case):
    options = {dimension: DIMENSIONS[dimension][name] for dimension, name in case.items()}
    referenced_values = {*options["cv"].values(), *options["data"].values()}
    unused_columns = [name for name in AUXILIARY_COLUMNS if name not in referenced_values]

    model = {}
    for dimension in ("model", "preprocessing", "stopping", "refit", "tuning"):
        model |= options[dimension]
    if "search" in model:
        parameter, value = next(iter(model["params"].items()))
        model["search"] = {"params": {parameter: [value, value + 1]}}

    return {
        "data": options["data"] | {"drop": unused_columns, "test": "new.csv"},
        "cv": options["cv"],
        "models": {"m": model, "tree": override_params("decision_tree", max_depth=2)},
        "ensembles": {"e": options["ensemble"]},
        "threshold": options["threshold"],
    }


def rotate_targets(frame, rows, group_column):
    """Return a copy of `frame` with the targets of `rows` rotated by one.

    With a `group_column`, targets move only within a group, so that class-balanced folds stay the
    same.
    """
    targets = frame.y[rows]
    if group_column:
        rotated_targets = targets.groupby(frame[group_column]).transform(np.roll, 1)
    else:
        rotated_targets = np.roll(targets, 1)
    rotated_frame = frame.copy()
    rotated_frame.loc[rows, "y"] = rotated_targets
    return rotated_frame


@pytest.mark.parametrize("case", INVALID_CASES, ids=format_case_id)
def test_invalid_spec_is_rejected(case):
    frame = make_sweep_table(case["task"])
    frame.to_csv("new.csv", index=False)

    with pytest.raises(ensemblecli.EnsError):
        ensemblecli.check(write_spec(frame, **build_case_spec(case)))


@pytest.mark.parametrize("case", VALID_CASES, ids=format_case_id)
def test_valid_spec_runs_saves_what_it_scored_and_does_not_leak(case, monkeypatch):
    monkeypatch.setenv("ENS_DEBUG", "1")  # Small fits are faster without worker processes.
    frame = make_sweep_table(case["task"])
    frame[::8].assign(a=frame.b, colour="mauve").to_csv("new.csv", index=False)
    spec = build_case_spec(case)

    run = run_spec(frame, **spec)
    assert not run.result.failures

    ensemblecli.fit("spec.yaml", "m.ens", entry="e")
    saved_predictions = ensemblecli.predict("m.ens", "new.csv")
    test_predictions = read_run_predictions(run, "test_predictions.csv").filter(regex="^e(:|$)")
    test_predictions.columns = saved_predictions.columns
    pd.testing.assert_frame_equal(saved_predictions, test_predictions, check_dtype=False)

    original = read_run_predictions(run)
    is_last_fold = original.fold == original.fold.max()
    last_fold_rows = original.row[is_last_fold].to_numpy()
    rotated_frame = rotate_targets(frame, last_fold_rows, spec["cv"].get("group"))
    rotated = read_run_predictions(run_spec(rotated_frame, **spec))
    assert not original.truth.equals(rotated.truth)
    pd.testing.assert_frame_equal(
        original[is_last_fold].drop(columns="truth"),
        rotated[is_last_fold].drop(columns="truth"),
        check_exact=True,
    )
