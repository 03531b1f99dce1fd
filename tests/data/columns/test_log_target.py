"""A log-transformed target with an outlier among the features."""

import numpy as np
from support import FOREST, STACK, get_mean_score, make_table, run_spec, write_spec

import ensemblecli

SPEC = {"data": {"transform": "log"}, "models": {"lr": "linear", "rf": FOREST}}


def make_log_linear_table():
    frame = make_table("regression", 400)
    frame["y"] = np.exp(5 + 0.6 * frame.a + 0.3 * frame.b)
    return frame


def test_outlier_in_a_training_feature_does_not_degrade_the_stack():
    frame = make_log_linear_table()
    frame.loc[7, "a"] = 9999

    run = run_spec(frame, ensembles={"s": STACK}, **SPEC)

    forest_score = get_mean_score(run, "rf", "r2")
    assert forest_score > 0.75
    assert get_mean_score(run, "s", "r2") > forest_score - 0.05


def test_predictions_for_extreme_features_stay_near_the_training_range():
    frame = make_log_linear_table()
    ensemblecli.fit(write_spec(frame.drop(7), **SPEC), "m.ens", entry="lr")

    predictions = ensemblecli.predict("m.ens", frame[:4].assign(a=[-15, 15, 99, 9999])).prediction

    assert predictions.between(0, 5 * (frame.y.max() + 1)).all()
