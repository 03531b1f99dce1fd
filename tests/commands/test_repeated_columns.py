"""A repeated `--id` or `--by` keeps every column, and all analyses describe the same entry."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import VOTE, fit_spec, make_table, run_spec

import ensemblecli


@pytest.fixture
def frame():
    row_indices = np.arange(60)
    return make_table("regression", 60).assign(shop=row_indices % 2, shelf=row_indices % 3)


def test_predictions_have_every_id_column(ens, frame):
    model = fit_spec(frame)

    result = ens("predict", "m.ens", "spec.csv", "--id", "shop", "--id", "shelf")
    python_output = ensemblecli.predict(model, frame, id=["shop", "shelf"])

    for output in (pd.read_csv(io.StringIO(result.stdout)), python_output):
        assert list(output) == ["shop", "shelf", "prediction"]
        pd.testing.assert_frame_equal(output[["shop", "shelf"]], frame[["shop", "shelf"]])
    with pytest.raises(ensemblecli.EnsError, match="no column 'aisle'"):
        ensemblecli.predict(model, frame, id=["aisle", "shop"])


def test_scores_are_segmented_by_every_distinct_column(ens, frame):
    fit_spec(frame)
    run = run_spec(frame, cv={"folds": 2})
    flags = ["--by", "shop", "--by", "shelf", "--by", "shop"]

    for command in (["score", "m.ens", "spec.csv"], ["explain", run.directory]):
        output = ens(*command, *flags, "--format", "json").json
        text = ens(*command, *flags).stdout

        assert output["by"] == "shop"
        assert [segment["by"] for segment in output["segments"]] == 2 * ["shop"] + 3 * ["shelf"]
        assert text.count("by shop") == text.count("by shelf") == 1

    ensemblecli.report(run, "report.html", by=["shop", "shelf"])
    page = Path("report.html").read_text(encoding="utf-8")
    assert page.count("by shop") == page.count("by shelf") == 1


def test_importance_and_segments_describe_the_pick(frame):
    models = {"lr": "linear", "dummy": "dummy"}
    run = run_spec(frame, models=models, ensembles={"vote": VOTE}, pick="lr", cv={"folds": 2})

    explanation = ensemblecli.explain(run, importance=True, by="shop")

    assert explanation.importance_of == explanation.failures_of == "lr"
