"""`ens score`: scores of a saved model on labeled rows, its gates and its segments."""

import io
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from fork_server import run_preloaded_ens
from sample_tables import make_shop_column
from sklearn.metrics import roc_auc_score
from support import LGBM, ROOT, make_table, write_spec

import ensemblecli


def save_model(frame, path="m.ens", **spec):
    return ensemblecli.fit(write_spec(frame, **spec), path).model


def write_new_rows(task="binary", **columns):
    """Write 400 rows that no model has seen to new.csv, with `columns` added or replaced."""
    frame = make_table(task, 400, seed=1).assign(**columns)
    frame.to_csv("new.csv", index=False)
    return frame


def test_scores_use_the_weights_and_skip_unlabeled_rows(ens, snapshot):
    model = save_model(make_table().assign(w=1), data={"weight": "w"})
    frame = write_new_rows(w=np.arange(400) % 4, y=lambda rows: rows.y.where(rows.index >= 5))

    output = ens("score", "m.ens", "new.csv", "--metric", "accuracy", "--format=json")

    labeled = frame[5:]
    probabilities = model.predict_proba(labeled)[:, 1]
    expected_auc = roc_auc_score(labeled.y, probabilities, sample_weight=labeled.w)
    scores = output.json["scores"]
    assert list(scores) == ["accuracy", "roc_auc", "log_loss"]
    assert scores["roc_auc"]["mean"] == pytest.approx(expected_auc)
    for score in scores.values():
        assert score["low"] < score["mean"] < score["high"]
    assert output.stderr == snapshot


def test_model_is_gated_against_a_baseline_on_the_same_rows(ens):
    save_model(make_table("regression"), "good.ens", metrics=["mae"])
    save_model(make_table("regression"), "poor.ens", data={"features": ["b"]})
    write_new_rows("regression")

    score_better = ["score", "good.ens", "new.csv", "--against", "poor.ens"]
    result = ens(*score_better, "--significant", "--min-score", 5, "--format=json").json
    expected_gain = result["against"]["scores"]["mae"]["mean"] - result["scores"]["mae"]["mean"]
    assert result["against"]["gains"]["mae"]["gain"] == pytest.approx(expected_gain)
    assert [gate["gate"] for gate in result["gates"]] == ["min-score", "significant", "baseline"]
    ens(*score_better, "--min-score", 0.1, status=1)

    score_worse = ["score", "poor.ens", "new.csv", "--against", "good.ens"]
    stderr = ens(*score_worse, "--junit", "j.xml", status=1).stderr
    assert re.search(r"FAIL poor\.ens baseline: .*rmse", stderr)
    assert ElementTree.parse("j.xml").getroot().get("failures") == "1"
    ens(*score_worse, "--max-drop", "90%")

    # Standard input can be read only once, and both models need it.
    content = Path("new.csv").read_text()
    process = run_preloaded_ens("score", "poor.ens", "-", "--against", "good.ens", input=content)
    assert process.returncode == 1
    assert "worse" in process.stdout


def test_undefined_score_fails_the_gate(ens, snapshot):
    save_model(make_table())
    write_new_rows(y="yes")

    assert ens("score", "m.ens", "new.csv", "--against", "m.ens", status=1).stderr == snapshot


def test_gate_fails_on_rows_that_only_the_candidate_was_trained_on(ens, snapshot):
    save_model(make_table(), "old.ens")
    save_model(write_new_rows(), "new.ens", models={"m": LGBM})

    output = ens("score", "new.ens", "new.csv", "--against", "old.ens", status=1)

    assert output.stderr == snapshot
    ens("score", "new.ens", "new.csv", "--against", "new.ens")


@pytest.mark.parametrize(
    ("keep_rows", "copy_count"), [(True, 1), (False, 1), (True, 2), (False, 2)]
)
def test_gates_fail_on_training_rows_and_pass_on_new_rows(keep_rows, copy_count):
    frame = make_table(row_count=400)
    model = save_model(pd.concat([frame] * copy_count), keep_rows=keep_rows)
    baseline = save_model(frame, "old.ens", models={"m": "dummy"})

    for gates in ({"metric": "roc_auc", "min_score": 0.5}, {"against": baseline}):
        findings = ensemblecli.score(model, frame[50:], **gates).gates
        assert [gate.gate for gate in findings if not gate.passed] == ["unseen rows"]
        assert ensemblecli.score(model, make_table(row_count=400, seed=1), **gates).passed


def test_gate_reports_too_few_rows_to_verify_without_row_checksums():
    model = save_model(make_table(), keep_rows=False)

    scored = ensemblecli.score(model, make_table(row_count=30, seed=1), metric="f1", min_score=0.1)

    assert "rows to verify that they are new" in scored.notices[0]


def test_older_model_without_checksums_recognizes_its_training_file():
    model = save_model(make_table())
    model = type(model)(replace(model.saved, training_rows=None, training_checksum=None))
    write_new_rows()
    gates = {"metric": "roc_auc", "min_score": 0.5}

    assert not ensemblecli.score(model, "spec.csv", **gates).passed
    (notice,) = ensemblecli.score(model, "new.csv", **gates).notices
    assert "no record of its training rows" in notice


def test_coverage_gates_prefer_the_model_closer_to_its_nominal_level():
    frame = make_table("regression", 300)
    calibrated = save_model(frame, interval=0.8, cv={"folds": 2})
    too_wide = save_model(frame.assign(y=frame.y + 9 * frame.d.values[::-1]), interval=0.8)
    new_rows = make_table("regression", 400, seed=1)
    metric = "interval_coverage"

    assert not ensemblecli.score(too_wide, new_rows, metric=metric, min_score=0.7).passed
    assert not ensemblecli.score(too_wide, new_rows, metric=metric, against=calibrated).passed
    assert ensemblecli.score(
        calibrated, new_rows, metric=metric, against=too_wide, significant=True
    ).passed


@pytest.mark.parametrize(
    ("flags", "columns"),
    [
        pytest.param(["--min-score", 0.8], {}, id="min score without a metric"),
        pytest.param(["--max-drop", "1%"], {}, id="max drop without a baseline"),
        pytest.param(["--metric=f1", "--min-score=0"], {}, id="min score that cannot fail"),
        pytest.param(["--significant"], {}, id="significant without a baseline"),
        pytest.param(["--metric", "rmse"], {}, id="metric of another task"),
        pytest.param(["--by", "aa"], {}, id="unknown segment column"),
        pytest.param(["--junit", "new.csv"], {}, id="output is an input"),
        pytest.param(["--against", "other.ens"], {}, id="other positive class"),
        pytest.param([], {"y": "maybe"}, id="unknown class"),
        pytest.param([], {"y": ""}, id="no labels"),
    ],
)
def test_invalid_flags_or_labels_are_rejected(ens, flags, columns, snapshot):
    save_model(make_table())
    save_model(make_table(), "other.ens", data={"positive": "no"})
    write_new_rows(**columns)

    assert ens("score", "m.ens", "new.csv", *flags, status=2).stderr == snapshot


def test_notices_report_training_rows_and_drift(snapshot):
    frame = make_table(row_count=20_000)
    training_rows = frame[:10_000]
    unseen_rows = frame[10_000:]
    model = save_model(training_rows)

    all_seen_notice = ensemblecli.score(model, training_rows[:300]).notices[0]
    (half_seen_notice,) = ensemblecli.score(model, frame).notices
    drift_notice = ensemblecli.score(model, unseen_rows.assign(a=None)).notices[0]

    assert "100%" in all_seen_notice
    assert all_seen_notice == snapshot(name="training rows")
    assert 45 < int(re.search(r"(\d+)%", half_seen_notice)[1]) < 55
    assert ensemblecli.score(model, unseen_rows).notices == []
    assert "'a'" in drift_notice
    assert drift_notice == snapshot(name="drift")


def test_rows_that_equal_training_rows_by_chance_get_no_notice():
    frame = make_table(row_count=20_000).round(0)
    model = save_model(frame[:10_000], cv={"group": "none"})

    assert ensemblecli.score(model, frame[10_000:]).notices == []


def test_format_1_model_can_be_scored():
    model = ensemblecli.load(ROOT / "tests/fixtures/binary-scikit-learn-1.9.ens")
    frame = pd.read_csv(ROOT / "tests/fixtures/rows.csv")
    frame[model.saved.target.name] = model.predict(frame)

    assert ensemblecli.score(model, frame, metric="accuracy").scores["accuracy"].mean == 1


@pytest.fixture
def score_by_shop(ens):
    """Return a function that runs `ens score --by` in a given format and returns its output."""
    save_model(make_table("regression"))
    write_new_rows("regression", shop=make_shop_column(400))

    def run_score(output_format):
        return ens("score", "m.ens", "new.csv", "--by", "SHOP", "--format", output_format).stdout

    return run_score


@pytest.mark.parametrize("output_format", ["table", "markdown"])
def test_small_segment_is_marked_as_uncertain_in_text(score_by_shop, output_format):
    output = score_by_shop(output_format)

    assert "=tiny ?" in output
    assert "north ?" not in output


def test_small_segment_is_marked_as_uncertain_in_csv(score_by_shop):
    records = pd.read_csv(io.StringIO(score_by_shop("csv")))

    segments = records.query("metric == 'mae'").dropna(subset="segment").set_index("segment")
    assert segments.uncertain.to_dict() == {"'=tiny": True, "north": False, "south": False}
