"""Calibration, thresholds and unaveraged votes in a whole run."""

import numpy as np
import pytest
from support import VOTE, get_mean_score, make_table, read_run_predictions, run_spec

import ensemblecli

CALIBRATION_METHODS = ["sigmoid", "isotonic", "temperature"]
TREE = {"type": "decision_tree"}


def make_imbalanced_table():
    frame = make_table(row_count=600)
    return frame.assign(y=np.where(frame.a + 2 * frame.b * frame.c > 2.2, "yes", "no"))


@pytest.mark.parametrize("method", CALIBRATION_METHODS)
def test_calibration_corrects_overconfidence(method):
    models = {"raw": TREE, "calibrated": TREE | {"calibrate": method}}

    run = run_spec(make_table(row_count=400), models=models)

    assert get_mean_score(run, "raw", "log_loss") > 5
    assert get_mean_score(run, "calibrated", "log_loss") < 0.7


@pytest.mark.parametrize("method", CALIBRATION_METHODS)
def test_calibration_is_skipped_with_too_few_rows(method, snapshot):
    run = run_spec(make_table(row_count=25), models={"m": TREE | {"calibrate": method}})

    assert run.result.notices == snapshot


def test_tuned_threshold_improves_f1():
    frame = make_imbalanced_table()

    default_run = run_spec(frame, metrics=["f1"], threshold=None)
    tuned_run = run_spec(frame, metrics=["f1"], threshold={"tune": "f1"})

    assert get_mean_score(tuned_run, "lr") > get_mean_score(default_run, "lr") + 0.1
    assert tuned_run.result["lr"].learned["threshold"].mean < 0.4


def test_fixed_threshold_applies_to_the_run_and_the_saved_model():
    frame = make_imbalanced_table()

    run_predictions = read_run_predictions(run_spec(frame, threshold=0.1))
    assert ((run_predictions["lr:yes"] >= 0.1) == (run_predictions.lr == "yes")).all()

    ensemblecli.fit("spec.yaml", "m.ens")
    predictions = ensemblecli.predict("m.ens", frame)
    assert ((predictions["probability:yes"] >= 0.1) == (predictions.prediction == "yes")).all()


def test_threshold_tuning_is_skipped_with_too_few_rows(snapshot):
    run = run_spec(make_table(row_count=25), threshold={"tune": "f1"})

    assert run.result.notices == snapshot


def test_majority_vote_abstains_on_ties_and_median_vote_takes_the_median():
    members = ["a", "b", "c", "d"]
    models = {column: {"type": "linear", "features": [column]} for column in members}
    ensembles = {"majority": VOTE | {"vote": "majority"}, "median": VOTE | {"vote": "median"}}

    run = run_spec(make_table(), models=models, ensembles=ensembles)

    predictions = read_run_predictions(run)
    is_tied = (predictions[members] == "yes").sum(axis=1) == 2
    assert is_tied.any()
    assert ((predictions.majority == "") == is_tied).all()
    expected_accuracy = (predictions.majority == predictions.truth).mean()
    assert get_mean_score(run, "majority", "accuracy") == pytest.approx(expected_accuracy)
    assert run.result["majority"].learned["coverage"].mean == pytest.approx(1 - is_tied.mean())

    expected_medians = predictions[[f"{member}:yes" for member in members]].median(axis=1)
    assert predictions["median:yes"].to_numpy() == pytest.approx(expected_medians.to_numpy())
