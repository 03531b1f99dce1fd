"""The sentences that conclude a run, and the dummy baseline behind them."""

import re

import numpy as np
import pandas as pd
import pytest
from support import FOREST, STACK, get_mean_score, make_table, override_params, run_spec
from text_masks import mask_volatile_text

from ensemblecli.results import paired
from ensemblecli.results.gates import Gates, evaluate_gates
from ensemblecli.results.result import Entry, Result
from ensemblecli.results.verdict import format_verdict

MODEL_SCORES = np.array([0.80, 0.82, 0.78, 0.81, 0.79])
FOLD_NOISE = np.array([0.01, -0.01, 0.005, -0.005, 0])
"""Fold gains with a mean of 0, whose 95% interval is ±0.0147."""


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_verdict_reports_when_no_entry_beats_the_dummy_baseline(task, snapshot):
    frame = make_table(task, 300)
    shuffled_frame = frame.assign(y=np.random.default_rng(0).permutation(frame.y))
    spec = {"models": {"lr": "linear", "rf": FOREST}, "ensembles": {"s": STACK}}

    with_signal = run_spec(frame, **spec).result
    without_signal = run_spec(shuffled_frame, **spec).result

    assert with_signal.guessing.is_beaten
    assert not without_signal.guessing.is_beaten
    dummy_verdict = mask_volatile_text(format_verdict(without_signal))
    assert dummy_verdict == snapshot
    assert mask_volatile_text(format_verdict(with_signal)) != dummy_verdict


@pytest.mark.parametrize(("metric", "best_strategy"), [("mae", "median"), ("rmse", "mean")])
def test_dummy_baseline_is_the_better_of_the_mean_and_the_median(metric, best_strategy):
    frame = make_table("regression", 300)
    frame["y"] = np.exp(2 * frame.a)
    models = {"d": override_params("dummy", strategy=best_strategy)}

    run = run_spec(frame, metrics=[metric], models=models)

    assert run.result.guessing.score == pytest.approx(get_mean_score(run, "d", metric))


def test_median_of_the_dummy_baseline_respects_row_weights():
    frame = make_table("regression", 60).assign(y=[-0.5, 0.5, 10] * 20, w=[1, 1, 8] * 20)
    data = {"weight": "w", "task": "regression"}

    result = run_spec(frame, data=data, metrics=["mae"], cv={"folds": 2}).result

    # The weighted median is 10, which is wrong by 10 on a fifth of the weight.
    assert result.guessing.score == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("metric", "expected_score"), [("accuracy", 0.75), ("f1", 0.4), ("brier", 0.1875)]
)
def test_dummy_baseline_is_scored_on_the_first_metric(metric, expected_score):
    frame = make_table(row_count=80).assign(y=["no", "no", "no", "yes"] * 20)

    result = run_spec(frame, metrics=[metric], cv={"folds": 2}).result

    assert result.dummy_score == pytest.approx(expected_score)


@pytest.mark.parametrize("metric", ["rmse", "r2"])
def test_model_of_a_trend_beats_the_dummy_baseline(metric):
    noise = np.random.default_rng(0).normal(scale=3, size=240)
    frame = pd.DataFrame({"day": range(240), "y": 2 * np.arange(240) + noise})
    models = {"lr": "linear_regression", "dummy": "dummy"}

    result = run_spec(frame, models=models, metrics=[metric], cv={"time": "day"}).result

    assert result.guessing.is_beaten
    assert "last known value" not in format_verdict(result)


def make_panel(key_names):
    """Return 40 days of slow random walks at different levels, one per combination of keys."""
    rng = np.random.default_rng(0)
    keys = {"store": ["north", "south", "east"], "item": [11, 12, 13, 14]}
    key_values = [keys[name] for name in key_names]
    index = pd.MultiIndex.from_product([*key_values, range(40)], names=[*key_names, "day"])
    frame = index.to_frame(index=False)
    series_count = len(frame) // 40
    walks = rng.normal(size=(series_count, 40)).cumsum(axis=1)
    levels = rng.normal(scale=50, size=series_count)
    if len(key_names) == 2:
        # Neither key says anything about the level without the other.
        levels = 50 * np.outer([1, -1, 0], [1, -1, 2, -2]).ravel()
    walks += levels[:, None]
    frame["y"] = walks.ravel()
    frame["weather"] = rng.choice(["sun", "rain"], len(frame))
    return frame.sample(frac=1, random_state=0)


@pytest.mark.parametrize("key_names", [[], ["store"], ["store", "item"]])
def test_last_value_is_that_of_each_series_before_the_gap(key_names):
    frame = make_panel(key_names)
    series_count = len(frame) // 40
    cv = {"time": "day", "holdout": 0.25, "gap": 2 * series_count}

    result = run_spec(frame, models={"dummy": "dummy"}, metrics=["mae"], cv=cv).result

    walks = frame.sort_values([*key_names, "day"]).y.to_numpy().reshape(series_count, 40)
    baseline = result.last_value
    assert sorted(baseline.series) == sorted(key_names)
    assert baseline.score == pytest.approx(abs(walks[:, 30:] - walks[:, [27]]).mean())
    assert baseline.rolling_score == pytest.approx(abs(walks[:, 30:] - walks[:, 27:37]).mean())
    assert "last known value" in format_verdict(result)


def test_last_value_of_a_class_is_scored():
    frame = make_table(row_count=80).assign(day=range(80), y=np.repeat(["no", "yes"] * 4, 10))

    result = run_spec(frame, metrics=["accuracy"], cv={"time": "day", "holdout": 0.5}).result

    assert result.last_value.score == pytest.approx(0.5)
    assert result.last_value.rolling_score == pytest.approx(0.9)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_verdict_says_what_an_excluded_entity_would_explain(task):
    patients = make_table(task, 40).assign(patient_id=[f"P{number}" for number in range(40)])
    frame = pd.concat([patients[["patient_id", "y"]]] * 4)
    frame["noise"] = np.random.default_rng(0).normal(size=len(frame))

    result = run_spec(frame, cv={"folds": 2}).result

    assert result.entity_share == pytest.approx(1)
    assert "patient_id" in format_verdict(result)
    assert "Try other features" not in format_verdict(result)


def build_result(fold_gains, pick="lr", coverage=None, cv=None, **fields):
    """Return a result with the model `lr`, and an ensemble for each item of `fold_gains`."""
    model_score = paired.summarize_fold_scores(MODEL_SCORES)
    model = Entry(name="lr", kind="linear", scores={"r2": model_score})
    if coverage is not None:
        model.scores["interval_coverage"] = paired.summarize_fold_scores([coverage] * 5)
    entries = [model]
    for name, gains in fold_gains.items():
        score = paired.summarize_fold_scores(MODEL_SCORES + gains)
        entries.append(Entry(name=name, kind="voting", members=["lr"], scores={"r2": score}))

    default_fields = {
        "name": "spec",
        "task": "regression",
        "pick": pick,
        "metrics": [{"name": "r2", "higher_is_better": True}],
        "guessing": {"metric": "r2", "score": -0.01, "best": 0.8, "is_beaten": True},
        "data": {"rows": 1000, "columns": {"a": "number"}, "fingerprint": "", "target": "y"},
        "cv": {"folds": 5, "repeats": 1, "fingerprint": "", "test_rows": 200, "test_to_train": 0.25}
        | (cv or {}),
        "entries": sorted(entries, key=lambda entry: -entry.scores["r2"].mean),
        "fits": {},
    }
    result = Result.model_validate(default_fields | fields)
    for ensemble in result.ensembles:
        gain = paired.compute_gain(ensemble.scores["r2"], model_score, result.metrics[0], result.cv)
        ensemble.versus["lr"] = gain
    return result


PORTFOLIO = {"pick": "s", "portfolio_pick": True, "spec": {"pick": "s"}}
INTERVAL = {"spec": {"interval": 0.8}}
VERDICT_CASES = {
    "no ensemble": ({}, {}),
    "significant gain": ({"s": 0.05 + FOLD_NOISE}, {"pick": "s"}),
    "gain within the correction for two ensembles": (
        {"s": 0.016 + FOLD_NOISE, "v": FOLD_NOISE},
        {"pick": "s", "pick_corrected": 0.812},
    ),
    "needs repeats": ({"s": 0.014 + FOLD_NOISE}, {"pick": "s"}),
    "needs more rows": ({"s": 0.007 + FOLD_NOISE}, {"pick": "s"}),
    "needs too many rows": ({"s": 0.001 + FOLD_NOISE}, {"pick": "s"}),
    "practically equivalent": ({"s": 0.0005 + FOLD_NOISE / 10}, {"pick": "s"}),
    "identical scores": ({"s": 0}, {}),
    "negative gain": ({"s": -0.001 + FOLD_NOISE}, {}),
    "significant loss": ({"s": -0.05 + FOLD_NOISE}, {}),
    "undefined fold": ({"s": np.array([0.05, 0.05, 0.05, 0.05, np.nan])}, {"pick": "s"}),
    "portfolio pick with a negative gain": ({"s": -0.001 + FOLD_NOISE}, PORTFOLIO),
    "portfolio pick with a significant loss": ({"s": -0.05 + FOLD_NOISE}, PORTFOLIO),
    "spec picks a slightly worse model": ({"s": 0.007 + FOLD_NOISE}, {"spec": {"pick": "lr"}}),
    "spec picks a much worse model": ({"s": 0.05 + FOLD_NOISE}, {"spec": {"pick": "lr"}}),
    "pick below the dummy baseline": ({"s": -0.9 + FOLD_NOISE}, PORTFOLIO),
    "failed pick": ({}, {"pick": None, "spec": {"pick": "s"}}),
    "coverage near the nominal level": ({}, INTERVAL | {"coverage": 0.78}),
    "low coverage": ({}, INTERVAL | {"coverage": 0.65}),
    "high coverage": ({}, INTERVAL | {"coverage": 0.95}),
    "excluded entity": ({}, {"cv": {"entity": "store_id"}, "entity_share": 0.98}),
    "entity of a run without its share": ({}, {"cv": {"entity": "store_id"}}),
    "entity that is a feature": ({}, {"cv": {"entity": "a"}, "entity_share": 0.98}),
    "better last value and low coverage": (
        {"s": -0.001 + FOLD_NOISE},
        INTERVAL
        | {"coverage": 0.65, "last_value": {"series": ["city"], "score": 0.9, "rolling_score": 1}},
    ),
    "better rolling last value": (
        {},
        {"last_value": {"series": [], "score": 0.1, "rolling_score": 0.9}},
    ),
}


@pytest.mark.parametrize("case", VERDICT_CASES)
def test_verdict_is_two_or_three_sentences_that_agree_with_the_gate(case, snapshot):
    fold_gains, fields = VERDICT_CASES[case]
    result = build_result(fold_gains, **fields)

    verdict = format_verdict(result)

    assert verdict == snapshot
    assert len(re.findall(r"\.(?: |$)", verdict)) in (2, 3)
    if result.ensembles:
        (gate,) = evaluate_gates("spec", result, None, Gates(significant=True), "r2")
        assert gate.passed == (" beats " in verdict)
