"""Text from the user's data is never interpreted by a spreadsheet, Markdown or a terminal."""

import io
import re

import pandas as pd
from support import make_table, read_run_predictions, run_spec

import ensemblecli

FORMULAS = ["=1+1", "@SUM(0)", "-2+3", "+cmd|x", "\t=1", "'=1"]
HARMLESS_TEXTS = ["-17", "+4915", "@name", "-"]


def test_formulas_are_escaped_in_csv_and_read_back_unchanged(ens, snapshot):
    frame = make_table().assign(key=[*FORMULAS, *HARMLESS_TEXTS, *map(str, range(140))])
    frame["y"] = frame.y.replace({"no": "=no()"})
    expected_keys = [f"'{formula}" for formula in FORMULAS] + HARMLESS_TEXTS

    run = run_spec(frame, data={"id": "key"}, models={"-m": "linear"})

    saved_predictions = read_run_predictions(run)
    assert list(saved_predictions.key[:10]) == expected_keys
    assert set(saved_predictions.truth) == {"'=no()", "yes"}
    assert "'-m:yes" in saved_predictions.columns
    # The notice counts escaped values, and that count depends on the predictions.
    assert re.sub(r"\d+", "<count>", run.result.notices[-1]) == snapshot
    ens("report", run.directory, "-o", "r.html")  # Reads the saved predictions back.

    ensemblecli.fit("spec.yaml", "m.ens")
    output = ens("predict", "m.ens", "spec.csv")

    predictions = pd.read_csv(io.StringIO(output.stdout))
    assert list(predictions.key[:10]) == expected_keys
    escaped_count = len(FORMULAS) + (predictions.prediction != "yes").sum()
    assert re.search(rf"\b{escaped_count}\b", output.stderr)
    assert set(ensemblecli.predict("m.ens", "spec.csv").prediction) == {"=no()", "yes"}


def test_names_and_labels_are_escaped_in_each_output_format(ens):
    frame = make_table().rename(columns={"a": "=cmd|x", "b": "[b](c) <u>*", "c": "c\x1b[31m"})
    frame["y"] = frame.y.replace({"yes": "=yes"})

    run = run_spec(frame)
    csv_output = ens("check", "spec.yaml", "--format", "csv").stdout
    markdown_output = ens("check", "spec.yaml", "--format", "markdown").stdout
    terminal_output = ens("check", "spec.yaml").stdout

    assert set(read_run_predictions(run).truth) == {"no", "'=yes"}
    assert "\n'=cmd|x," in csv_output
    assert r"=cmd\|x" in markdown_output
    assert r"[b\](c) \<u\>\*" in markdown_output
    assert r"c\x1b[31m" in terminal_output
