"""The dtype that a source declares overrides inference, on every route."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from routes import write_csv, write_parquet, write_workbook
from support import load_dataset

import ensemblecli
from ensemblecli.parsing.typed_values import convert_arrow_column

CODES = pd.Series(np.arange(48) % 12)
TYPED_COLUMNS = {
    "categorical": (CODES.astype("category"), "category"),
    "cut": (pd.cut(CODES, range(-1, 12)), "category"),
    "quarter": (pd.Series(pd.period_range("2020Q1", periods=12, freq="Q")[CODES]), "date"),
    "week": (pd.Series(pd.period_range("2020-01-06", periods=12, freq="W")[CODES]), "date"),
    "timedelta": (pd.to_timedelta(CODES * 85 + 30, "min"), "number"),
}


@pytest.mark.parametrize("kind", TYPED_COLUMNS)
def test_typed_column_predicts_the_same_from_every_source(kind):
    values, expected_type = TYPED_COLUMNS[kind]
    frame = pd.DataFrame({"x": values, "y": CODES + 0.5})
    spec = {"data": {"target": "y"}, "models": {"m": "decision_tree"}}

    fitted = ensemblecli.fit(spec, data=frame)

    assert fitted.data.columns == {"x": expected_type}
    sources = [frame, frame.to_dict("records"), write_csv(frame, "t"), write_workbook(frame, "t")]
    if kind != "cut":  # pandas cannot write it to Parquet.
        sources.append(write_parquet(frame, "t"))
        assert ensemblecli.check(spec, data="t.parquet").data.columns == {"x": expected_type}
    for source in sources:
        assert list(fitted.model.predict(source)) == pytest.approx(list(frame.y))
    assert fitted.model.predict({"x": values[3]}) == pytest.approx(3.5)


def test_categorical_target_of_many_integers_is_classified():
    data = load_dataset(pd.DataFrame({"x": np.sin(CODES), "y": CODES.astype("category")}))

    assert len(data.target.classes) == 12


def test_timedelta_target_is_in_seconds():
    data = load_dataset(pd.DataFrame({"x": np.sin(CODES), "y": pd.to_timedelta(CODES, "min")}))

    assert (data.target.unit, data.y_true[1]) == ("s", 60)


def test_null_in_a_list_leaves_the_other_tags():
    lists = pa.array([["a"], ["pool", None, "gym"], None, [None], ["spa"]])[1:]

    assert convert_arrow_column(lists).values.to_pylist() == ["pool|gym", None, "", "spa"]


def test_thai_is_text_whose_words_are_found():
    rng = np.random.default_rng(0)
    words = ["ส่งเร็ว", "ร้าน", "กล่อง", "ราคา", "วันนี้", "สินค้า", "ชอบ"]
    is_good = np.arange(120) % 2
    reviews = [
        "".join(rng.permutation([*rng.choice(words, 5), "ดีเยี่ยม" if good else "แย่มาก"]))
        for good in is_good
    ]
    frame = pd.DataFrame({"review": reviews, "y": is_good})

    fitted = ensemblecli.fit({"data": {"target": "y"}, "models": {"m": "linear"}}, data=frame[:80])

    assert fitted.data.columns == {"review": "text"}
    assert (fitted.model.predict(frame[80:]) == is_good[80:]).all()
    assert fitted.model.predict({"review": reviews[81]}) == 1


@pytest.mark.parametrize(
    ("name", "is_feature"),
    [("id_listing", False), ("idListing", False), ("ID Number", False), ("idle", True)],
)
def test_name_that_starts_with_id_marks_an_identifier(name, is_feature):
    ids = np.random.default_rng(0).choice(10**6, 48, replace=False)

    data = load_dataset(pd.DataFrame({name: ids, "x": np.sin(CODES), "y": CODES + 0.5}))

    assert (name in [column.name for column in data.columns]) == is_feature
