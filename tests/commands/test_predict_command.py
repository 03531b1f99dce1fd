"""`ens predict`: how it matches input columns, lays out its output and rejects bad input."""

import io
from pathlib import Path

import pandas as pd
from support import list_notices, make_table, run_subprocess

import ensemblecli
from ensemblecli.parsing import chunks


def test_columns_match_by_name_and_rows_are_independent(ens, model_path, monkeypatch, snapshot):
    frame = make_table(row_count=400, seed=1, mixed=True)
    unseen_level_row = 3
    missing_value_row = int(frame.d.isna().argmax())
    frame.loc[unseen_level_row, "colour"] = "mauve"
    expected = ensemblecli.predict(model_path, frame)
    reordered_frame = frame[["colour", "d", "c", "b", "a"]].rename(columns=str.upper)
    reordered_frame.assign(extra="x").to_csv("new.csv", index=False, sep=";", decimal=",")
    monkeypatch.setattr(chunks, "CHUNK_CHARACTERS", 60)
    monkeypatch.setattr("ensemblecli.serving.fusion._BATCH_CELLS", 1)

    output = ens("predict", model_path, "new.csv")

    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output.stdout)), expected)
    assert list_notices(output.stderr) == snapshot
    for row in (unseen_level_row, missing_value_row):
        actual = ensemblecli.predict(model_path, frame.iloc[[row]])
        pd.testing.assert_frame_equal(actual, expected.iloc[[row]])


def test_flags_select_the_output_columns(ens, model_path, snapshot):
    def predict_header(*flags):
        return ens("predict", model_path, "spec.csv", *flags).stdout.splitlines()[0]

    default_header = "prediction,probability:no,probability:yes"
    assert predict_header() == default_header
    assert predict_header("--members").startswith(f"{default_header},lr,lr:no,lr:yes,rf,")
    assert predict_header("--as", "y", "--no-probabilities", "--members") == "y,lr,rf,xgb,lgbm"
    assert predict_header("--id", "Colour", "--no-probabilities") == "Colour,prediction"

    stderr = ens("predict", model_path, "spec.csv", "--id", "color", status=2).stderr
    assert "'colour'" in stderr
    assert stderr == snapshot

    Path("empty.csv").write_text("a,b,c,d,colour\n")
    assert ens("predict", model_path, "empty.csv").stdout == f"{default_header}\n"


def test_row_of_missing_values_is_predicted_and_a_blank_line_is_not(ens, model_path):
    Path("missing.csv").write_text("a,b,c,d,colour\n1,2,3,4,red\n,,,,\n\n1,2,3,4,red\n,,,,\n")

    _header, *rows = ens("predict", model_path, "missing.csv").stdout.splitlines()

    assert len(rows) == 4


def test_invalid_input_leaves_the_output_file_unchanged(ens, model_path, snapshot):
    frame = make_table(mixed=True)
    frame.rename(columns={"colour": "color"}).to_csv("renamed.csv", index=False)
    frame.assign(a=["x", *frame.a[1:]]).to_csv("word.csv", index=False)
    Path("out.csv").write_text("earlier")

    def get_predict_error(input_path, output_path):
        return ens("predict", model_path, input_path, "-o", output_path, status=2).stderr

    assert get_predict_error("renamed.csv", "out.csv") == snapshot(name="missing column")
    assert "word.csv:2:" in get_predict_error("word.csv", "out.csv")
    assert Path("out.csv").read_text() == "earlier"
    assert get_predict_error("spec.csv", "spec.csv") == snapshot(name="overwrite")


def test_predict_reads_standard_input(model_path):
    process = run_subprocess("predict", model_path, "-", input=Path("spec.csv").read_text())

    assert process.stderr == ""
    assert len(process.stdout.splitlines()) == 151
