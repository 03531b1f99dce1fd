"""A run as a terminal table, JSON, CSV and Markdown."""

import csv
import io
import json
import os
from pathlib import Path

from support import FOREST, ROOT, STACK, VOTE, get_mean_score, make_table, run_spec, write_spec

from ensemblecli.metrics import METRICS

MODELS = {"lr": "linear", "rf": FOREST}
ENSEMBLES = {"vote": VOTE, "stack": STACK}
ANSI_RED = "\x1b[31m"


def test_terminal_table_of_a_stored_run(ens, snapshot):
    assert ens("compare", ROOT / "tests/fixtures/run").stdout == snapshot


def test_wide_table_fits_the_terminal_without_truncation(ens):
    frame = make_table("regression")
    frame["y"] *= 1e7
    metric_names = [name for name, metric in METRICS.items() if metric.needs == "numbers"]
    models = {"a_rather_long_name_for_a_linear_model": "linear", "rf": FOREST}
    run = run_spec(frame, metrics=metric_names, models=models, ensembles=ENSEMBLES)

    output = ens("compare", run.directory).stdout

    assert max(map(len, output.splitlines())) <= 80
    assert "…" not in output
    assert f"{get_mean_score(run, 'rf', 'mae'):,.0f}" in output
    for name in metric_names:
        arrow = "↑" if name == "r2" else "↓"
        assert f"{name} {arrow}" in output


def test_output_formats_agree_with_the_run_directory(ens):
    spec_path = write_spec(make_table(), cv={"repeats": 2}, models=MODELS, ensembles=ENSEMBLES)

    result = ens("run", spec_path, "--format", "json", "--out", "output").json
    csv_output = ens("run", spec_path, "--format", "csv").stdout
    markdown_output = ens("run", spec_path, "--format", "markdown").stdout

    assert sorted(os.listdir("output")) == ["predictions.csv", "result.json", "spec.yaml"]
    assert result == json.loads(Path("output/result.json").read_bytes())
    header, *prediction_lines = Path("output/predictions.csv").read_text().splitlines()
    assert header.startswith("row,repeat,fold,truth,lr,lr:no,lr:yes,rf,")
    assert len(prediction_lines) == 2 * 150

    best_entry = next(csv.DictReader(io.StringIO(csv_output)))
    assert float(best_entry["roc_auc"]) == result["entries"][0]["scores"]["roc_auc"]["mean"]
    assert "| entry | kind | roc_auc ↑ |" in markdown_output


def test_no_color_overrides_force_color(ens, monkeypatch):
    run = run_spec(make_table(), models=MODELS, ensembles=ENSEMBLES)
    failing_compare = ["compare", run.directory, "--metric", "roc_auc", "--min-score", 2]

    monkeypatch.setenv("FORCE_COLOR", "1")
    assert ANSI_RED in ens(*failing_compare, status=1).stdout

    monkeypatch.setenv("NO_COLOR", "1")
    assert "31m" not in ens(*failing_compare, status=1).stdout
