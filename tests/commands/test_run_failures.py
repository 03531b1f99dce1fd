"""A run in which a model fails, or a score is undefined, reports that and passes no gate."""

import faulty_estimators
import numpy as np
import pytest
from support import FOREST, STACK, VOTE, make_table, read_run_predictions, run_spec


def test_failed_model_is_reported_and_not_ranked(ens, snapshot):
    frame = make_table()
    frame.loc[0, "a"] = 100  # `bad` fails in the fold whose training rows lack this one.
    models = {
        "lr": "linear",
        "rf": FOREST,
        "bad": faulty_estimators.model(act="raise without the outlier"),
    }
    ensembles = {"all": STACK, "good": VOTE | {"members": ["lr", "rf"]}}

    run = run_spec(frame, models=models, ensembles=ensembles)

    assert {entry.name for entry in run.result.entries} == {"lr", "rf", "good"}
    failures = {failure.name: failure for failure in run.result.failures}
    assert failures.keys() == {"bad", "all"}
    outlier_fold = read_run_predictions(run).fold[0]
    assert failures["bad"].fold == f"fold {outlier_fold}"

    output = ens("run", "spec.yaml", status=3)
    assert "good" in output.stdout
    assert "ValueError: no outlier here" in output.stderr
    assert str(failures["bad"]) in output.stderr
    assert str(failures["bad"]) == snapshot

    comparison = ens("compare", "spec.yaml", "--min-gain", 0, "--format=json", status=3).json
    assert not comparison["passed"]


def test_fold_without_positives_has_an_undefined_score_and_fails_the_gate(ens, snapshot):
    frame = make_table().assign(part=np.arange(150) % 5)
    frame.loc[frame.part == 1, "y"] = "no"

    run = run_spec(frame, cv={"column": "part"}, metrics=["roc_auc"])

    score = run.result["lr"].scores["roc_auc"]
    assert score.folds[1] is None
    defined_scores = [fold_score for fold_score in score.folds if fold_score is not None]
    assert score.mean == pytest.approx(np.mean(defined_scores))
    assert run.result.notices == snapshot(name="notices")
    assert ens("compare", run.directory, "--min-score", 0.1, status=1).stderr == snapshot(
        name="gate"
    )
