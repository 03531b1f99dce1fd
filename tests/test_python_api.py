"""The functions of the `ensemblecli` package, and the Model that they return."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support import LGBM, VOTE, XGB, get_mean_score, make_table
from text_masks import collapse_whitespace

import ensemblecli

VOTE_SPEC = {"models": {"lr": "linear", "xgb": XGB, "lgbm": LGBM}, "ensembles": {"vote": VOTE}}


def fit_vote(frame, **data):
    """Fit VOTE_SPEC on `frame` and return the Model. Keywords are keys of the spec's `data`."""
    spec = VOTE_SPEC | {"data": {"target": "y", **data}}
    return ensemblecli.fit(spec, data=frame, entry="vote").model


def get_predict_error(model, rows):
    with pytest.raises(ensemblecli.EnsError) as error_info:
        model.predict(rows)
    return str(error_info.value)


@pytest.mark.parametrize(
    "labels",
    [[3, 10], [False, True], ["no", "yes"], ["1", "2"], [0.0, 1.0]],
    ids=["int", "bool", "str", "digits", "float"],
)
def test_labels_and_ids_keep_their_types(labels):
    negative_label, positive_label = labels
    frame = make_table().set_axis(np.arange(150)[::-1] + 7)
    frame["y"] = np.where(frame.y == "yes", positive_label, negative_label)
    frame["key"] = np.arange(150) + 1000
    spec = {"data": {"target": "y", "id": "key"}, "models": {"lr": "linear"}}

    ensemblecli.fit(spec, "m.ens", data=frame)

    model = ensemblecli.load("m.ens")
    assert model.classes_.tolist() == labels
    assert (model.predict(frame) == frame.y).mean() > 0.7
    assert type(model.predict(frame.iloc[0].to_dict())) is type(negative_label)
    predictions = ensemblecli.predict("m.ens", frame)
    assert predictions.prediction.dtype == frame.y.dtype
    pd.testing.assert_series_equal(predictions.key, frame.key)


def test_dict_list_and_frame_inputs_are_equivalent(snapshot):
    frame = make_table(mixed=True).assign(
        day=pd.date_range("2020-01-13", periods=150).strftime("%d/%m/%Y"),
        note=[f"note number {row % 7} of {row}" for row in range(150)],
        flag=np.arange(150) % 3 == 0,
    )
    frame["a"] = frame.a.astype(str) + " kg"
    model = fit_vote(frame, types={"note": "text"})
    frame.loc[0, ["colour", "day", "note"]] = ["mauve", None, None]
    rows = frame.to_dict("records")

    expected = model.predict_proba(frame)
    np.testing.assert_allclose([model.predict_proba(row) for row in rows], expected, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(rows), expected)
    assert model.predict(frame.iloc[1]) == model.predict(rows[1])
    assert len(model.predict([])) == 0
    assert model.predict(rows[1] | {"b": 10**400}) == model.predict(rows[1] | {"b": None})

    assert get_predict_error(model, None) == snapshot(name="not a table")
    assert get_predict_error(model, {"b": 1}) == snapshot(name="missing columns")
    assert "heavy" in get_predict_error(model, rows[1] | {"b": "heavy"})


def test_list_of_dicts_is_read_like_each_dict(snapshot):
    model = fit_vote(make_table(mixed=True).assign(n=range(150)), id="n")
    rows = [
        {"a": 1, "b": 0.2, "c": "0.3", "d": None, "colour": "red", "n": 7, "extra": {"k": 1}},
        {"A": "2", "b": np.nan, "c": 1, "d": 1.5, "colour": None},
    ]

    expected = [model.predict_proba(row) for row in rows]
    np.testing.assert_allclose(model.predict_proba(rows), expected)
    assert ensemblecli.predict(model, rows).n[0] == "7"

    incomplete_row = {"a": 1, "d": 1, "colour": ""}
    assert get_predict_error(model, [*rows, incomplete_row]) == snapshot


@pytest.mark.parametrize(
    "drifted_values",
    [{"a": 1400}, {"colour": "teal"}, {"b": None}],
    ids=["out of range", "unseen level", "missing value"],
)
def test_dict_and_list_inputs_warn_of_drift(drifted_values, recwarn, snapshot):
    model = fit_vote(make_table(mixed=True))
    row = {"a": 0.1, "b": 0.2, "c": 0.3, "d": None, "colour": "red"}
    recwarn.clear()
    model.predict(row)
    assert not recwarn.list

    drifted_row = row | drifted_values
    for input_type, rows in {"dict": drifted_row, "list": [drifted_row]}.items():
        with pytest.warns(ensemblecli.DriftWarning) as warnings:
            model.predict(rows)
        assert [str(warning.message) for warning in warnings] == snapshot(name=input_type)


def test_model_is_thread_safe_and_picklable():
    frame = make_table("regression", mixed=True)
    model = fit_vote(frame)
    rows = frame.to_dict("records") * 4

    with ThreadPoolExecutor(8) as executor:
        concurrent_predictions = list(executor.map(model.predict, rows))
    unpickled_model = pickle.loads(pickle.dumps(model))

    assert concurrent_predictions == [model.predict(row) for row in rows]
    assert unpickled_model.predict(frame).equals(model.predict(frame))


def test_predict_takes_the_layout_options_of_the_command():
    frame = make_table().assign(n=range(150))
    model = fit_vote(frame, drop="n")

    predictions = ensemblecli.predict(model, frame, id="n", name="call")

    pd.testing.assert_series_equal(predictions.n, frame.n)
    assert list(predictions.call) == list(model.predict(frame))


def test_run_exposes_its_results_and_is_accepted_by_other_functions():
    frame = make_table().rename(columns={"y": "<y>"})

    run = ensemblecli.run(VOTE_SPEC, data=frame, target="<y>")

    assert "<table>" in run._repr_html_()
    assert "<y>" not in run._repr_html_()  # It is escaped.
    assert "vote" in repr(run)
    assert run.scores.loc["vote", "log_loss"] == get_mean_score(run, "vote", "log_loss")
    assert len(run.predictions) == 150
    assert ensemblecli.explain(run, importance=True).importance
    assert len(ensemblecli.predict(ensemblecli.fit(run), frame)) == 150


def test_every_result_displays_its_table_and_notices():
    def assert_displays(result, text):
        assert text in result._repr_html_()
        assert text in collapse_whitespace(repr(result))

    frame = make_table().assign(constant=1)
    run = ensemblecli.run(VOTE_SPEC, data=frame, target="y")
    fit_result = ensemblecli.fit(run, entry="vote")

    # The notices name the excluded column, and the fraction of scored rows that were trained on.
    assert_displays(run, "constant")
    assert_displays(ensemblecli.check(VOTE_SPEC, data=frame, target="y"), "constant")
    assert_displays(ensemblecli.score(fit_result, frame), "about 100%")
    assert_displays(fit_result, "Trained vote")
    assert_displays(ensemblecli.explain(run), "lgbm")
    assert_displays(ensemblecli.compare(run), "lgbm")


def test_unknown_keyword_suggests_settings():
    with pytest.raises(TypeError, match=r"settings=\[.interval=0.9.\]"):
        ensemblecli.fit(make_table("regression"), target="y", interval=0.9)
