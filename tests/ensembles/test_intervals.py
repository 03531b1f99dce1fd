"""Prediction intervals reach their nominal coverage, in runs, model files and ONNX graphs."""

import numpy as np
import pandas as pd
import pytest
from onnx_graphs import run_onnx_graph
from support import (
    LGBM,
    STACK,
    VOTE,
    fit_spec,
    get_mean_score,
    make_table,
    read_run_predictions,
    run_spec,
)

import ensemblecli


def make_heteroscedastic_table(row_count, seed=0):
    """Return rows with y = 5 * a plus noise, whose deviation grows with b from 0.2 to 3.2."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((row_count, 3)), columns=list("abc"))
    return frame.assign(y=5 * frame.a + rng.normal(size=row_count) * (0.2 + 3 * frame.b))


def compute_coverage_mask(model, frame):
    """Return whether each row's target is within its predicted interval."""
    low, high = model.predict_interval(frame).T
    return frame.y.between(low, high)


@pytest.mark.parametrize("level", [0.8, 0.9])
def test_coverage_holds_at_low_and_high_noise(level):
    model = fit_spec(make_heteroscedastic_table(3000), interval=level)
    test_frame = make_heteroscedastic_table(20_000, seed=1)

    is_covered = compute_coverage_mask(model, test_frame)

    assert is_covered.mean() == pytest.approx(level, abs=0.02)
    assert is_covered[test_frame.b < 0.25].mean() == pytest.approx(level, abs=0.06)
    assert is_covered[test_frame.b > 0.75].mean() == pytest.approx(level, abs=0.06)


def test_coverage_holds_for_a_model_with_zero_training_error():
    frame = make_heteroscedastic_table(1000)
    model = fit_spec(frame, interval=0.8, models={"tree": "decision_tree"})

    is_covered = compute_coverage_mask(model, make_heteroscedastic_table(5000, seed=1))

    assert is_covered.mean() == pytest.approx(0.8, abs=0.04)


def test_coverage_holds_for_new_groups():
    people = make_heteroscedastic_table(150).assign(person=range(150))
    frame = people.loc[people.index.repeat(6)].reset_index(drop=True)
    model = fit_spec(frame, interval=0.8, models={"tree": "decision_tree"}, cv={"group": "person"})

    is_covered = compute_coverage_mask(model, make_heteroscedastic_table(5000, seed=1))

    assert is_covered.mean() == pytest.approx(0.8, abs=0.07)


def test_coverage_is_weighted_by_row_weights():
    def add_weights(frame):
        return frame.assign(w=np.where(frame.b > 0.5, 20, 1))

    train_frame = add_weights(make_heteroscedastic_table(3000))
    test_frame = add_weights(make_heteroscedastic_table(20_000, seed=1))
    models = {"lr": {"type": "linear", "features": ["a"]}}

    model = fit_spec(train_frame, interval=0.8, models=models, data={"weight": "w"})

    assert list(model.feature_names_in_) == ["a"]
    is_covered = compute_coverage_mask(model, test_frame)
    assert np.average(is_covered, weights=test_frame.w) == pytest.approx(0.8, abs=0.03)


def test_bounds_are_clipped_at_zero_only_for_a_nonnegative_target():
    frame = make_heteroscedastic_table(600)
    nonnegative_frame = frame.assign(y=frame.y.clip(lower=0))

    assert fit_spec(nonnegative_frame, interval=0.8).predict_interval(frame).min() == 0
    assert fit_spec(frame, interval=0.8).predict_interval(frame).min() < 0


def test_run_scores_the_intervals_that_it_stores(ens):
    frame = make_heteroscedastic_table(600).assign(day=range(600))
    frame[:40].to_csv("new.csv", index=False)

    run = run_spec(frame, interval=0.8, cv={"time": "day"}, data={"test": "new.csv"})

    predictions = read_run_predictions(run)
    coverage = predictions.truth.between(predictions["lr:low"], predictions["lr:high"]).mean()
    mean_width = (predictions["lr:high"] - predictions["lr:low"]).mean()
    assert coverage == pytest.approx(0.8, abs=0.06)
    assert get_mean_score(run, "lr", "interval_coverage") == pytest.approx(coverage)
    assert get_mean_score(run, "lr", "interval_width") == pytest.approx(mean_width)
    np.testing.assert_allclose(run.predictions["lr:low"], predictions["lr:low"])
    assert "lr:high" in read_run_predictions(run, "test_predictions.csv")

    gate_command = ["compare", run.directory, "--metric", "interval_coverage"]
    ens(*gate_command, "--min-score", 0.7)
    ens(*gate_command, "--min-score", 0.9, status=1)


def test_model_file_and_onnx_graph_hold_the_interval_of_a_log_target(ens):
    frame = make_heteroscedastic_table(900)
    frame["y"] = np.exp(frame.y / 3)
    rows = frame[:15]

    model = fit_spec(
        frame,
        interval=0.8,
        data={"transform": "log"},
        models={"lr": "linear", "lgbm": LGBM},
        ensembles={"s": STACK},
        pick="s",
    )
    assert model.saved.fitted_entry.combiner.residual_model
    assert compute_coverage_mask(model, frame).mean() == pytest.approx(0.8, abs=0.05)
    assert model.predict_interval(rows[:0]).shape == (0, 2)

    ens("predict", "m.ens", "spec.csv", "--no-probabilities", "-o", "out.csv")
    output = pd.read_csv("out.csv")[:15]
    assert list(output) == ["prediction", "prediction:low", "prediction:high"]
    bounds = output[["prediction:low", "prediction:high"]].to_numpy()
    np.testing.assert_allclose(bounds, model.predict_interval(rows))
    np.testing.assert_allclose(bounds[0], model.predict_interval(dict(rows.iloc[0])))

    ensemblecli.export(model, "m.onnx")
    graph_outputs = run_onnx_graph("m.onnx", rows)
    graph_bounds = np.column_stack([graph_outputs["low"], graph_outputs["high"]])
    np.testing.assert_allclose(graph_bounds, bounds, rtol=1e-5)


def test_too_few_rows_for_the_level_is_a_notice(snapshot):
    run = run_spec(make_table("regression", 20), interval=0.99)

    assert run.result.notices == snapshot


def test_ensemble_interval_reads_the_features_of_its_members():
    models = {column: {"type": "linear", "features": [column]} for column in ("a", "b")}
    frame = make_heteroscedastic_table(1500)

    model = fit_spec(frame, interval=0.8, models=models, ensembles={"v": VOTE}, pick="v")

    assert list(model.feature_names_in_) == ["a", "b"]


@pytest.mark.parametrize("transform", [None, "log"])
def test_prediction_of_a_zero_inflated_target_is_inside_its_interval(transform):
    x = np.random.default_rng(0).normal(size=80)
    frame = pd.DataFrame({"x": x, "y": 20 * np.maximum(x - 0.5, 0)})
    spec = {"interval": 0.8, "cv": {"folds": 2}, "data": {"transform": transform}}

    run_predictions = run_spec(frame, **spec).predictions
    model = fit_spec(frame, **spec)
    ensemblecli.export(model, "m.onnx")
    graph_outputs = run_onnx_graph("m.onnx", frame)

    for low, prediction, high in [
        run_predictions[["lr:low", "lr", "lr:high"]].to_numpy().T,
        ensemblecli.predict("m.ens", frame).to_numpy().T[[1, 0, 2]],
        [graph_outputs[name] for name in ("low", "prediction", "high")],
    ]:
        assert low.min() == 0
        assert (low <= prediction).all()
        assert (prediction <= high).all()
