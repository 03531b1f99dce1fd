"""`ens explain`: boosting rounds, bias and variance, contributions, importance and errors."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sample_tables import make_shop_column
from support import (
    FOREST,
    LGBM,
    ROOT,
    STACK,
    VOTE,
    get_mean_score,
    make_table,
    read_run_predictions,
    run_spec,
    write_spec,
)
from text_masks import collapse_whitespace, mask_volatile_text

import ensemblecli
from ensemblecli.results.verdict import format_verdict

STUMP = {"type": "decision_tree", "params": {"max_depth": 1}}
MODELS = {"lr": "linear", "rf": FOREST}


def test_adaboost_rounds_match_the_textbook_example():
    frame = pd.DataFrame({"x": range(10), "y": [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]})
    model = {"type": "adaboost", "base": STUMP, "features": ["x"], "params": {"n_estimators": 3}}
    run = run_spec(frame, models={"ada": model}, cv={"folds": 2})

    rounds = ensemblecli.explain(run.directory, rounds="ada").rounds.adaboost

    assert [step.error for step in rounds] == pytest.approx([3 / 10, 3 / 14, 2 / 11])
    assert [step.alpha for step in rounds] == pytest.approx([0.4236, 0.6496, 0.7520], abs=5e-5)
    assert [step.training_error for step in rounds] == [0.3, 0.3, 0]
    # The first stump misclassifies rows 6, 7 and 8.
    expected_weights = {row: 1 / 6 if row in (6, 7, 8) else 1 / 14 for row in range(10)}
    assert rounds[0].heaviest == pytest.approx(expected_weights)


def test_adaboost_with_a_base_no_better_than_chance_is_rejected(ens, snapshot):
    xor = pd.DataFrame({"a": [0, 0, 1, 1] * 4, "b": [0, 1, 0, 1] * 4, "y": [0, 1, 1, 0] * 4})
    frame = xor.assign(part=[0] * 8 + [1] * 8)
    spec_path = write_spec(frame, models={"ada": "adaboost"}, cv={"column": "part"})

    assert ens("check", spec_path, status=2).stderr == snapshot


@pytest.mark.parametrize(
    ("fold_count", "bagging_accuracy", "tree_accuracy"),
    [
        pytest.param(10, 0.944444, 0.951111, id="10 folds"),
        pytest.param(2, 0.942222, 0.946667, id="2 folds"),
    ],
)
def test_verdict_reports_that_bagging_does_not_help_on_iris(
    ens, snapshot, fold_count, bagging_accuracy, tree_accuracy
):
    iris = pd.read_csv(ROOT / "examples/data/iris.csv").rename(columns={"species": "y"})
    models = {
        "bag": {"type": "bagging", "base": "tree", "params": {"random_state": 0}},
        "tree": {"type": "decision_tree", "params": {"random_state": 0}},
    }
    cv = {"folds": fold_count, "repeats": 3}

    run = run_spec(iris, models=models, cv=cv, seed=1, metrics=["accuracy"])

    assert get_mean_score(run, "bag") == pytest.approx(bagging_accuracy, abs=1e-6)
    assert get_mean_score(run, "tree") == pytest.approx(tree_accuracy, abs=1e-6)
    verdict = format_verdict(run.result)
    assert re.sub(r"\d+\.\d+", "<score>", verdict) == snapshot
    assert verdict in collapse_whitespace(ens("compare", run.directory).stdout)


def test_bagging_is_compared_with_its_base_and_has_an_out_of_bag_score():
    model = {"type": "bagging", "base": "knn", "params": {"n_estimators": 30, "oob_score": True}}

    result = run_spec(make_table(), models={"bag": model}, ensembles={"vote": VOTE}).result

    assert result["bag"].base == "bag_base"
    assert list(result["bag"].versus) == ["bag_base"]
    assert result["vote"].members == ["bag"]
    assert 0.6 < result["bag"].learned["out_of_bag"].mean < 0.9


@pytest.mark.parametrize(("task", "loss_name"), [("binary", "0-1"), ("regression", "squared")])
def test_bagging_reduces_variance_and_boosting_reduces_bias(task, loss_name):
    models = {
        "bag": {"type": "bagging", "base": "decision_tree"},
        "boost": {"type": "gradient_boosting", "params": {"max_depth": 1, "n_estimators": 40}},
        "stump": STUMP,
    }
    frame = make_table(task, 300)
    signal = frame.a + frame.b + frame.c
    frame["y"] = signal if task == "regression" else signal > 0
    run = run_spec(frame, models=models)

    decompositions = ensemblecli.explain(run.directory, bias_variance=True).bias_variance

    for terms in decompositions:
        if terms.loss_name == "squared":
            assert terms.bias + terms.variance == pytest.approx(terms.loss)
    by_entry = {terms.entry: terms for terms in decompositions if terms.loss_name == loss_name}
    assert by_entry["bag"].variance < by_entry["bag_base"].variance
    assert by_entry["boost"].bias < by_entry["stump"].bias


def test_contributions_use_cached_fits_and_equal_a_run_without_the_member(snapshot):
    frame = make_table("regression", 300)
    models = {
        "lr": "linear",
        "copy": "ridge",
        "rf": FOREST,
        "dummy": "dummy",
        "noise": {"type": "decision_tree", "features": ["d"]},
    }
    ensembles = {"stack": STACK | {"meta": "linear"}, "vote": VOTE}
    run = run_spec(frame, models=models, ensembles=ensembles)
    progress_updates = []
    options = ensemblecli.Options(progress=lambda *update: progress_updates.append(update))

    explanation = ensemblecli.explain(run.directory, options=options)

    assert progress_updates == []
    scores_without = {(row.ensemble, row.member): row.without for row in explanation.members}
    del models["rf"]
    run_without_forest = run_spec(frame, models=models, ensembles=ensembles)
    expected_score = get_mean_score(run_without_forest, "stack")
    assert scores_without["stack", "rf"] == pytest.approx(expected_score)

    predictions = read_run_predictions(run)
    squared_error_of_vote = ((predictions.vote - predictions.truth) ** 2).mean()
    assert explanation.averaging.averaged == pytest.approx(squared_error_of_vote)

    # lr and copy are nearly tied, so they may be named in either order.
    redundancy_advice = re.sub(r"\b(lr|copy)\b", "<linear model>", explanation.advice[0])
    assert mask_volatile_text(redundancy_advice) == snapshot(name="redundant members")
    assert explanation.advice[1] == snapshot(name="weak member")


def test_advice_says_when_one_model_is_enough(snapshot):
    frame = make_table("regression")
    frame["y"] = frame.a + 0.1 * frame.b * frame.c
    run = run_spec(frame, models=MODELS, ensembles={"stack": STACK})

    explanation = ensemblecli.explain(run.directory)

    assert explanation.smallest.members == ["lr"]
    assert explanation.advice[-1] == snapshot


def test_importance_and_rounds_in_each_format(ens, snapshot):
    frame = make_table(row_count=400, mixed=True)
    run = run_spec(frame, models={"lr": "linear", "b": LGBM}, ensembles={"v": VOTE})
    command = ["explain", run.directory, "--importance", "--rounds", "b"]

    explanation = ens(*command, "--format", "json").json

    importances = {row["column"]: row["mean"] for row in explanation["importance"]}
    assert next(iter(importances)) == "a"
    assert abs(importances["d"]) < 0.02
    first_round, *_, last_round = explanation["rounds"]["curve"]
    assert last_round["held_out"] == run.result["b"].scores["roc_auc"].folds[0]
    assert first_round["training"] < last_round["training"]

    assert max(map(len, ens(*command).stdout.splitlines())) <= 80
    assert "importance," in ens(*command, "--format", "csv").stdout
    output = ens("explain", run.directory, "--rounds", "lr", status=2)
    assert output.stderr == snapshot(name="entry without rounds")


def test_importance_on_a_wide_table_ranks_the_informative_columns_first():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 900))).add_prefix("x")
    informative_columns = [f"x{index}" for index in range(5, 900, 100)]
    frame["y"] = frame[informative_columns].sum(axis=1) + rng.normal(0, 0.1, 400)
    run = run_spec(frame, models={"m": {"type": "lasso", "params": {"alpha": 0.05}}})

    importances = ensemblecli.explain(run, importance=True).importance

    assert len(importances) == 200
    top_columns = {row.column for row in importances[: len(informative_columns)]}
    assert top_columns == set(informative_columns)


def list_table_titles(output):
    """Return each unindented line that is followed by the indented rows of a table."""
    return re.findall(r"^(\S.*)\n  ", output, re.MULTILINE)


def test_without_the_data_file_only_saved_predictions_are_explained(ens, snapshot):
    run = run_spec(make_table(), models=MODELS, ensembles={"v": VOTE})
    Path("spec.csv").rename("moved.csv")

    without_data = ens("explain", "runs/spec")
    assert list_table_titles(without_data.stdout) == snapshot(name="tables without data")
    assert mask_volatile_text(without_data.stderr) == snapshot(name="missing data")

    with_data = ens("explain", run.directory, "--data", "moved.csv")
    assert list_table_titles(with_data.stdout) == snapshot(name="tables with data")

    make_table(seed=1).to_csv("spec.csv", index=False)
    changed_data = ens("explain", "runs/spec", "--importance", status=2)
    assert mask_volatile_text(changed_data.stderr) == snapshot(name="changed data")


def test_errors_are_reported_by_segment_and_by_worst_rows(ens):
    frame = make_table("regression", 300)
    frame["shop"] = make_shop_column(300)
    frame["key"] = [f"k{row}" for row in range(300)]
    frame.loc[3, "y"] = np.nan
    frame.loc[200, "y"] = 90
    frame.loc[20:29, "d"] = np.nan
    run = run_spec(
        frame,
        models={"lr": "linear", "lgbm": LGBM},
        data={"drop": ["shop"], "id": "key"},
        cv={"repeats": 2},
    )
    predictions = read_run_predictions(run).query("repeat == 0").set_index("row")
    absolute_errors = (predictions.lgbm - predictions.truth).abs()
    command = ["explain", run.directory, "--entry", "lgbm", "--by", "shop", "--worst", 2]

    explanation = ens(*command, "--format=json").json

    maes = {row["segment"]: row["scores"]["mae"]["mean"] for row in explanation["segments"]}
    assert maes == pytest.approx(absolute_errors.groupby(frame.shop).mean().to_dict())
    worst_rows = explanation["worst"]
    assert [row["row"] for row in worst_rows] == list(absolute_errors.nlargest(2).index)
    assert worst_rows[0]["id"] == "k200"
    assert worst_rows[0]["truth"] == 90

    assert "k200" in ens(*command).stdout
    csv_records = pd.read_csv(io.StringIO(ens(*command, "--format=csv").stdout))
    assert set(csv_records.table) == {"segments", "worst"}

    # A numeric column is split into quintiles, plus a segment for its missing values.
    numeric_segments = ensemblecli.explain(run, by="d").segments
    assert [segment.rows for segment in numeric_segments] == [57, 58, 58, 58, 58, 10]
    assert numeric_segments[0].segment.startswith(f"{frame.d.min():.6g} to ")
    assert numeric_segments[-1].segment == "(missing)"
