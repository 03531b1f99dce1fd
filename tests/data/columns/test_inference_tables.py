"""At prediction time each value is parsed as in training, independently of the other rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_tables import DAY_NUMBER_TABLE, IDENTITY_TABLE, NUMERIC_VALUES, fit_linear_model
from support import ROOT, make_table, write_spec

import ensemblecli

MODEL_PATH = "m.ens"


def save_linear_model(frame, data=None, **csv_options):
    fit_linear_model(frame, data, MODEL_PATH, **csv_options)


def predict_csv(content, file_encoding="utf-8", **read_options):
    Path("new.csv").write_text(content, encoding=file_encoding)
    predictions = ensemblecli.predict(MODEL_PATH, "new.csv", **read_options).prediction
    return list(predictions.round(6))


def get_predict_error(content):
    with pytest.raises(ensemblecli.EnsError) as error:
        predict_csv(content)
    return str(error.value)


def test_decimal_separator_after_training_on_decimal_points(snapshot):
    save_linear_model(IDENTITY_TABLE)

    assert predict_csv('x,k\n"1,234",a\n1.234,b\n') == [1234, 1.234]
    assert predict_csv("x;k\n1,234;a\n2,5;b\n") == [1.234, 2.5]
    assert predict_csv("x;k\n1,234;0,5\n") == [1.234]
    assert predict_csv("x;k\n1,234;a\n", decimal=",") == [1.234]
    for ambiguous_content in ("x;k\n1,234;a\n", "x;k\n1,234;a\n2.5;b\n"):
        message = get_predict_error(ambiguous_content)
        assert "new.csv:2: column 'x': '1,234'" in message
        assert message == snapshot


def test_decimal_separator_after_training_on_decimal_commas(snapshot):
    save_linear_model(IDENTITY_TABLE, sep=";", decimal=",")

    assert predict_csv("x,k\n1.234,a\n") == [1.234]
    assert predict_csv("x;k\n1.234;a\n1,234;b\n") == [1234, 1.234]
    assert get_predict_error("x;k\n1.234;a\n2.5;b\n") == snapshot


def test_dates_keep_the_day_month_order_of_training():
    save_linear_model(DAY_NUMBER_TABLE, date_format="%d/%m/%Y")
    march_second = ["02/03/2023", "2023-03-02", "2.3.2023", "2 March 2023", "02-03-23"]

    assert predict_csv("\n".join(["day", *march_second])) == [60] * 5
    assert predict_csv("day\n03/02/2023\n", date_format="%m/%d/%Y") == [60]
    # One month-first date is an error, and does not swap day and month in the other rows.
    message = get_predict_error("day\n" + "02/03/2023\n" * 500 + "03/13/2023\n")
    assert "new.csv:502: column 'day'" in message


def test_ambiguous_date_needs_a_format_after_training_on_iso_dates():
    save_linear_model(DAY_NUMBER_TABLE)

    assert "data.date_format" in get_predict_error("day\n02/03/2023\n13/03/2023\n")


@pytest.mark.parametrize(
    ("training_template", "expected_values", "rejected_texts"),
    [
        pytest.param("{}%", {"2.5%": 2.5, "0": 0}, ["2.5", "0.025", "$2"], id="percent"),
        pytest.param("{}", {"$2.5": 2.5}, ["2.5%", "2 kg"], id="no unit"),
        pytest.param("${}", {"2.5": 2.5, "USD 2": 2}, ["2 €"], id="currency"),
        pytest.param("{} kg", {"2.5": 2.5, "500 g": 0.5, "2KG": 2}, ["2 km"], id="mass"),
        pytest.param("{}万", {"2万": 2, "1亿": 10_000}, ["2"], id="multiplier"),
    ],
)
def test_unit_must_be_compatible_with_training(training_template, expected_values, rejected_texts):
    save_linear_model(IDENTITY_TABLE.assign(x=IDENTITY_TABLE.x.map(training_template.format)))

    predictions = predict_csv("\n".join(["x", *expected_values]))

    assert predictions == pytest.approx(list(expected_values.values()))
    for text in rejected_texts:
        assert f"new.csv:2: column 'x': {text!r}" in get_predict_error(f"x\n{text}\n")


@pytest.mark.parametrize(
    ("training_levels", "new_levels"),
    [
        pytest.param(["01234", "02345", "10115"], ["1234", "2345.0", "10115"], id="leading zeros"),
        pytest.param(["False", "True"], ["0", "1"], id="booleans as digits"),
        pytest.param(["0", "1"], ["FALSE", "true"], id="digits as booleans"),
        pytest.param(["red", "NaN", "blue"], ["Red", "", "blue"], id="NaN as empty"),
        pytest.param(["red", "", "blue"], ["red", "NaN", "blue"], id="empty as NaN"),
    ],
)
def test_level_is_matched_in_another_format(training_levels, new_levels):
    targets = 1.5 * np.arange(len(training_levels))
    frame = pd.DataFrame({"x": training_levels * 20, "y": np.tile(targets, 20)})
    save_linear_model(frame, {"task": "regression"})

    predictions = predict_csv("".join(f"{text},k\n" for text in ["x", *new_levels]))

    assert predictions == pytest.approx(targets)


def test_value_that_matches_two_levels_is_an_unseen_level():
    save_linear_model(pd.DataFrame({"x": ["012", "0012", "099"] * 20, "y": [0.5, 3.5, 8] * 20}))

    unseen_level_prediction = predict_csv("x\n77\n")

    assert predict_csv("x\n12\n") == unseen_level_prediction
    assert predict_csv("x\n012\n") != unseen_level_prediction


def test_read_options_of_training_apply_unless_the_file_contradicts_them():
    frame = pd.DataFrame({"city": ["Łódź", "Łęczna", "Gdańsk"] * 20, "x": NUMERIC_VALUES})
    frame["y"] = frame.x + 10 * (frame.city == "Łódź")
    read_options = {
        "encoding": "cp1250",
        "separator": ":",
        "columns": ["city", "x", "y"],
        "missing": ["brak"],
    }
    save_linear_model(frame, read_options, encoding="cp1250", sep=":", header=False)

    assert predict_csv("Łódź:1\nGdańsk:1\n", "cp1250") == [11, 1]
    assert predict_csv("Łódź:1:0\n", "cp1250") == [11]
    assert predict_csv("x,city\n1,Łódź\n") == [11]
    assert predict_csv("x,city\nbrak,Łódź\n") == predict_csv("x,city\n,Łódź\n")


def test_format_1_model_detects_the_conventions_of_the_new_table():
    model_path = ROOT / "tests/fixtures/regression-scikit-learn-1.10.ens"
    frame = pd.read_csv(ROOT / "tests/fixtures/rows.csv", parse_dates=["day"])
    frame.loc[11, "day"] = pd.Timestamp("2024-01-20")  # Shows that the month comes first.
    frame.to_csv("other.csv", sep=";", decimal=",", date_format="%m/%d/%Y", index=False)

    from_file = ensemblecli.predict(model_path, "other.csv")

    pd.testing.assert_frame_equal(from_file, ensemblecli.predict(model_path, frame))


def test_drift_notices_count_the_rows_of_all_chunks(ens, monkeypatch, snapshot):
    monkeypatch.setattr("ensemblecli.parsing.chunks.CHUNK_CHARACTERS", 200)
    ensemblecli.fit(write_spec(make_table(mixed=True)), MODEL_PATH)
    frame = make_table(row_count=200, seed=1, mixed=True)
    frame.to_csv("new.csv", index=False)
    assert ens("predict", MODEL_PATH, "new.csv").stderr == ""

    frame.loc[:49, "a"] = 1000
    frame["b"] = np.nan
    frame.loc[:149, "colour"] = "mauve"
    frame.to_csv("new.csv", index=False)
    notices = ens("predict", MODEL_PATH, "new.csv").stderr.splitlines()

    expected_counts = {"'a'": "50 of 200", "'b'": "200 of 200", "'colour'": "150 of 200"}
    for notice, (column, count) in zip(notices, expected_counts.items(), strict=True):
        assert column in notice
        assert count in notice
    assert notices == snapshot


TEXTS_BY_COLUMN = {
    "price": ["1.5", "1,5", "1.234", "1,234", "1.234,5", "1,234.5", "12", "", "NA", "5%", "$3"],
    "weight": ["2 kg", "1,500 kg", "1.500 kg", "2,5 kg", "750 g", "3", "", "4 km"],
    "day": ["01/02/2024", "13/02/2024", "02/13/2024", "2024-03-04", "", "4 Mar 2024"],
    "zip": ["01234", "1234", "10115", "99999", ""],
    "clock": ["22:20", "8:06 PM", "", "25:99"],
}
ROWS = st.fixed_dictionaries(
    {name: st.sampled_from(texts) for name, texts in TEXTS_BY_COLUMN.items()}
)
SOURCE_FORMATS = st.sampled_from([",", ";", "\t", "parquet", "workbook", "frame"])
AMBIGUOUS_NUMBERS = ("1,234", "1.234", "1,500", "1.500")
"""The only texts whose value may depend on the format of the source."""


def make_source(rows, source_format):
    """Return `rows` as a DataFrame, or write them and return the path."""
    frame = pd.DataFrame(rows)
    if source_format == "frame":
        return frame
    if source_format == "parquet":
        frame.to_parquet("batch")
    elif source_format == "workbook":
        with open("batch", "wb") as file:
            frame.assign(k="x").to_excel(file, index=False, engine="openpyxl")
    else:
        frame.to_csv("batch", index=False, sep=source_format)
    return "batch"


@pytest.mark.parametrize(
    ("separator", "decimal"), [(",", "."), (";", ",")], ids=["decimal points", "decimal commas"]
)
def test_row_has_the_same_prediction_in_any_batch_or_is_rejected(separator, decimal):
    frame = pd.DataFrame(
        {
            "price": NUMERIC_VALUES,
            "weight": [f"{value} kg".replace(".", decimal) for value in NUMERIC_VALUES[::-1]],
            "day": pd.date_range("2024-01-01", periods=60, freq="5D"),
            "zip": ["01234", "10115"] * 30,
            "clock": [f"{row % 23}:30" for row in range(60)],
            "y": np.random.default_rng(1).normal(size=60),
        }
    )
    save_linear_model(frame, date_format="%d/%m/%Y", sep=separator, decimal=decimal)
    first_predictions = {}

    def assert_consistent_predictions(rows, source_format):
        try:
            output = ensemblecli.predict(MODEL_PATH, make_source(rows, source_format))
        except ensemblecli.EnsError as error:
            assert ": column '" in str(error)
            return
        for row, prediction in zip(rows, output.prediction, strict=True):
            is_ambiguous = any(text.startswith(AMBIGUOUS_NUMBERS) for text in row.values())
            key = (*row.values(), source_format if is_ambiguous else None)
            expected = first_predictions.setdefault(key, prediction)
            assert prediction == pytest.approx(expected, rel=1e-9)

    @settings(max_examples=60)
    @given(rows=st.lists(ROWS, min_size=1, max_size=4), source_format=SOURCE_FORMATS)
    def check_batches(rows, source_format):
        for batch in (rows, rows[::-1], rows[:1]):
            assert_consistent_predictions(batch, source_format)

    check_batches()
    assert len(first_predictions) > 10
