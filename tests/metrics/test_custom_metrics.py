"""Metrics that a spec defines by the dotted path of a function."""

import json
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
from fork_server import run_preloaded_ens, run_preloaded_python
from support import (
    LGBM,
    VOTE,
    get_mean_score,
    get_run_error,
    make_table,
    read_run_predictions,
    run_spec,
)

import ensemblecli


def define_metric(function, needs, **keys):
    """Return the spec of a custom metric named `custom`. `keys` add to or replace its keys."""
    return {"name": "custom", "function": function, "needs": needs, "higher_is_better": True} | keys


OVERPREDICTION = define_metric(
    "custom_metrics.compute_overprediction", "numbers", higher_is_better=False
)
CUSTOM_PROFIT = define_metric("custom_metrics.compute_profit", "labels")
GREEDY_VOTE = VOTE | {"weights": "greedy"}


@pytest.mark.parametrize(
    ("task", "metric", "builtin_name"),
    [
        pytest.param(
            "binary",
            define_metric("sklearn.metrics.average_precision_score", "probabilities"),
            "average_precision",
            id="binary probabilities",
        ),
        pytest.param(
            "binary", define_metric("sklearn.metrics.f1_score", "labels"), "f1", id="binary labels"
        ),
        pytest.param(
            "multiclass",
            define_metric("sklearn.metrics.log_loss", "probabilities", higher_is_better=False),
            "log_loss",
            id="multiclass probabilities",
        ),
        pytest.param(
            "regression",
            define_metric("sklearn.metrics.r2_score", "numbers"),
            "r2",
            id="regression",
        ),
    ],
)
def test_scikit_learn_function_equals_the_builtin_metric(task, metric, builtin_name):
    frame = make_table(task).assign(w=np.arange(150) % 3)
    data = {"weight": "w"}
    if task == "binary":
        data["positive"] = "no"

    run = run_spec(frame, metrics=[metric, builtin_name], data=data)

    expected = get_mean_score(run, "lr", builtin_name)
    assert get_mean_score(run, "lr", "custom") == pytest.approx(expected)


def test_multiclass_function_receives_the_labels():
    metric = define_metric("custom_metrics.compute_recall_of_high", "labels")

    run = run_spec(make_table("multiclass"), metrics=[metric])

    high_rows = read_run_predictions(run).query("truth == 'high'")
    fold_recalls = (high_rows.lr == "high").groupby(high_rows.fold).mean()
    assert get_mean_score(run, "lr") == pytest.approx(fold_recalls.mean())


def test_function_drives_ranking_search_and_vote_weights():
    constant_search = {"type": "dummy", "search": {"params": {"constant": [20, 5]}}}

    result = run_spec(
        make_table("regression"),
        metrics=[OVERPREDICTION],
        models={"lr": "linear", "low": constant_search},
        ensembles={"vote": GREEDY_VOTE},
    ).result

    assert result.entries[-1].name == "lr"
    assert result["low"].chosen == {"constant=5": 1}
    assert result["vote"].weights["low"].mean == 1


def test_threshold_tuning_on_a_function_equals_tuning_on_the_builtin_profit():
    frame = make_table(row_count=600)
    spec = {"payoff": {"tp": 75, "fp": -25}, "metrics": ["profit", CUSTOM_PROFIT]}

    untuned = run_spec(frame, threshold=None, **spec)
    tuned_on_builtin = run_spec(frame, threshold={"tune": "profit"}, **spec)
    tuned_on_custom = run_spec(frame, threshold={"tune": "custom"}, **spec)

    tuned_profit = get_mean_score(tuned_on_builtin, "lr")
    assert tuned_profit > get_mean_score(untuned, "lr")
    assert tuned_on_builtin.result["lr"].learned["threshold"].mean == pytest.approx(0.25, abs=0.08)
    assert get_mean_score(tuned_on_custom, "lr", "custom") == pytest.approx(tuned_profit, rel=0.01)


PROGRAM_WITHOUT_TRUST = """
    import ensemblecli as ens

    ens.compare("runs/spec", min_score=9)
    ens.runs()
    ens.predict("m.ens", "spec.csv")
    ens.explain("runs/spec")
    ens.report("runs/spec", "r.html", by="a")
    assert list(ens.score("m.ens", "spec.csv").scores) == ["rmse", "mae", "r2"]
"""


def test_saved_run_or_model_imports_the_function_only_if_trusted(monkeypatch):
    function_path = OVERPREDICTION["function"]
    run = run_spec(
        make_table("regression"),
        metrics=[OVERPREDICTION],
        models={"lr": "linear", "lgbm": LGBM},
        ensembles={"vote": GREEDY_VOTE},
    )
    ensemblecli.fit("spec.yaml", "m.ens")
    import_marker = Path("imported")
    monkeypatch.setenv("IMPORT_MARKER_PATH", str(import_marker))

    process = run_preloaded_python(textwrap.dedent(PROGRAM_WITHOUT_TRUST))
    assert process.returncode == 0, process.stderr
    assert not import_marker.exists()

    trust_hint = re.escape(f'trust="{function_path}')
    with pytest.raises(ensemblecli.EnsError, match=trust_hint):
        ensemblecli.explain(run, importance=True)
    with pytest.raises(ensemblecli.EnsError, match=trust_hint):
        ensemblecli.report(run, "r.html", boundaries=True)
    with pytest.raises(ensemblecli.EnsError, match=trust_hint):
        ensemblecli.score("m.ens", "spec.csv", min_score=9)

    process = run_preloaded_ens(
        "score", "m.ens", "spec.csv", "--trust", function_path, "--format=json"
    )
    assert list(json.loads(process.stdout)["scores"]) == ["custom"]
    assert import_marker.exists()


@pytest.mark.parametrize(
    ("metric", "data"),
    [
        pytest.param(define_metric("nowhere.f", "labels"), {}, id="unknown module"),
        pytest.param(define_metric("custom_metrics.raise_key_error", "labels"), {}, id="raises"),
        pytest.param(define_metric("a.b", "labels", name="f1"), {}, id="name of a builtin"),
        pytest.param({"name": "m", "function": "a.b"}, {}, id="missing keys"),
        pytest.param(define_metric("a.b", "labels", nede=1), {}, id="unknown key"),
        pytest.param(CUSTOM_PROFIT, {"weight": "w"}, id="no sample_weight parameter"),
    ],
)
def test_invalid_custom_metric_is_rejected(metric, data, snapshot):
    frame = make_table().assign(w=np.arange(150) % 3 + 1)

    assert get_run_error(frame, metrics=[metric], data=data) == snapshot
