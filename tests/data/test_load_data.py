"""Loading of a parsed table as features, identifiers and a target."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sample_tables import CUSTOMERS, format_csv
from support import (
    get_load_error,
    get_run_error,
    load_file,
    make_table,
    read_run_predictions,
    run_spec,
)
from text_masks import collapse_whitespace

import ensemblecli


def test_missing_tokens_stay_levels_and_codes_keep_leading_zeros():
    frame = CUSTOMERS.assign(city=["NA", "None", "DE", "FR"] * 10, zip=["01234", "10115"] * 20)

    dataset = load_file(format_csv(frame)).data

    levels = {column.name: column.levels for column in dataset.columns}
    assert levels["city"] == ("DE", "FR", "NA", "None")
    assert levels["zip"] == ("01234", "10115")


def test_missing_code_matches_by_value_and_a_trailing_plus_is_not_a_sign():
    frame = CUSTOMERS.assign(income=[-999.0, *CUSTOMERS.income[1:]])
    frame["size"] = ["1", "2", "3", "3+"] * 10

    dataset = load_file(format_csv(frame), missing=[-999]).data

    assert np.isnan(dataset.features.values[:, 1]).sum() == 1
    assert dataset.columns[-1].levels == ("1", "2", "3", "3+")


def test_float16_column_is_numeric():
    frame = make_table().astype({"a": "float16"})

    assert ensemblecli.check(frame, target="y").data.columns["a"] == "number"


def test_checksum_of_a_text_column_depends_on_its_words():
    def compute_checksums(note):
        content = format_csv(CUSTOMERS.assign(note=note))
        return load_file(content, types={"note": "text"}).data.checksums

    original = compute_checksums("a good day")
    edited = compute_checksums("a bad day")

    assert [name for name in original if original[name] != edited[name]] == ["note"]


def test_all_invalid_values_are_reported_in_one_error_with_a_working_hint(snapshot):
    frame = make_table("regression").astype(object)
    frame.loc[3, "a"] = "tbd"
    frame.loc[5, "b"] = "new"
    frame.loc[9, "b"] = "closed"
    frame.loc[7, "y"] = "n.d."
    content = format_csv(frame)

    message = get_load_error(content, task="regression")

    assert message.count("t.dat:") == 4
    assert message == snapshot
    suggested_tokens = json.loads(re.search(r"data.missing: (\[.*?\])", message)[1])
    assert len(load_file(content, missing=suggested_tokens).data) == 149


def test_unusable_columns_and_unlabeled_rows_are_excluded_with_notices(snapshot):
    frame = make_table().assign(same=1, nothing=np.nan, key=[f"k{row}" for row in range(150)])
    frame.loc[[0, 5], "y"] = ""
    frame.loc[7, "a"] = np.inf

    run = run_spec(frame)

    assert run.result.notices == snapshot
    assert list(run.result.data.columns) == ["a", "b", "c", "d"]
    assert list(read_run_predictions(run).row[:5]) == [1, 2, 3, 4, 6]


def test_ids_are_written_to_predictions_verbatim():
    ids = ["007", " 1.50", 'a,"b"', "-17", "NA", *map(str, range(145))]
    frame = make_table().assign(code=ids)
    frame.drop(columns="y").to_csv("new.csv", index=False)

    run = run_spec(frame, data={"id": "code", "test": "new.csv"})
    ensemblecli.fit("spec.yaml", "m.ens")

    for file_name in ("predictions.csv", "test_predictions.csv"):
        predictions = pd.read_csv(run.directory / file_name, dtype=str, na_filter=False)
        assert list(predictions.code) == ids
    assert run.result["lr"].test == {}  # new.csv has no target to score.
    assert list(ensemblecli.predict("m.ens", "new.csv").code) == ids


IMBALANCED_LABELS = ["fraud", "ok", "ok", "ok", "ok"]


@pytest.mark.parametrize(
    ("labels", "spec", "expected_task", "expected_positive"),
    [
        pytest.param(IMBALANCED_LABELS, {}, "binary", "fraud", id="minority class"),
        pytest.param(["Yes", "Yes", "Yes", "Yes", "No"], {}, "binary", "Yes", id="yes and no"),
        pytest.param([1.0, 1.0, 1.0, 0.0, np.nan], {}, "binary", "1", id="one and zero"),
        pytest.param(
            IMBALANCED_LABELS, {"data": {"positive": "OK"}}, "binary", "ok", id="declared"
        ),
        pytest.param(["+1", "+1", "-1", "+1", "NULL"], {}, "binary", "+1", id="signed"),
        pytest.param(range(10), {}, "multiclass", None, id="few integers"),
        pytest.param(range(10), {"metrics": ["mae"]}, "regression", None, id="regression metric"),
        pytest.param(range(41), {}, "regression", None, id="many integers"),
        pytest.param(
            range(15), {"data": {"task": "classification"}}, "multiclass", None, id="declared task"
        ),
    ],
)
def test_task_and_positive_class_are_inferred_and_shown(
    ens, labels, spec, expected_task, expected_positive
):
    run = run_spec(make_table().assign(y=np.resize(labels, 150)), **spec)

    assert run.result.task == expected_task
    assert run.result.data.positive == expected_positive
    output = collapse_whitespace(ens("compare", run.directory).stdout)
    assert expected_task in output
    if expected_positive is not None:
        assert f"{expected_task}, positive = {expected_positive}" in output


def test_column_names_with_special_characters_train_and_print_verbatim(ens):
    names = ["mass [kg]", "mass (kg)", "a,b", "[/]", "面积", ":smile:"]
    rng = np.random.default_rng(0)
    frame = make_table().assign(e=rng.random(150), f=rng.random(150))
    frame = frame.rename(columns=dict(zip("abcdef", names, strict=True)))

    run = run_spec(frame, models={"x": "xgboost", "l": "lightgbm"})
    output = ens("check", "spec.yaml").stdout

    assert list(run.result.data.columns) == names
    for name in names:
        assert name in output


def test_unknown_columns_are_reported_with_their_spec_location(snapshot):
    message = get_run_error(make_table(), data={"drop": ["aa"], "weight": "nope"})

    assert "spec.yaml:5:5: data.drop.0:" in message
    assert "data.weight:" in message
    assert message == snapshot


def test_target_cannot_be_a_feature(snapshot):
    assert get_run_error(make_table(), data={"features": ["y"]}) == snapshot


def test_test_file_is_read_with_the_options_of_the_training_file(snapshot):
    frame = make_table()
    frame["city"] = np.where(frame.y == "yes", "Москва", "Казань")
    frame.to_csv("ru.csv", index=False, encoding="cp1251", sep=" ")
    data = {"path": "ru.csv", "test": "ru.csv", "encoding": "cp1251", "separator": " "}

    result = run_spec(frame, data=data).result

    assert result["lr"].test["accuracy"] == 1
    assert result.notices[-1] == snapshot(name="test file equals the training file")
