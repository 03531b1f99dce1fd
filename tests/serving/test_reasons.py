"""Reasons are Shapley values, with the mean training row as the background."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from support import LGBM, ROOT, STACK, TASKS, fit_spec, make_table, override_params

import ensemblecli

STACK_SPEC = {"models": {"lr": "linear", "lgbm": LGBM}, "ensembles": {"s": STACK}, "pick": "s"}


def make_numeric_features(column_count, row_count=400):
    values = np.random.default_rng(0).normal(3, 1, (row_count, column_count))
    return pd.DataFrame(values).add_prefix("x")


def compute_exact_shapley_values(predict, row, background_row):
    """Return the Shapley values of `predict` at `row`, by evaluating every coalition."""
    column_count = len(row)
    coalitions = list(itertools.product([False, True], repeat=column_count))
    outputs = predict(np.where(coalitions, row, background_row))
    output_by_coalition = dict(zip(coalitions, outputs, strict=True))

    shapley_values = np.zeros(column_count)
    for coalition, column in itertools.product(coalitions, range(column_count)):
        if coalition[column]:
            continue
        with_column = (*coalition[:column], True, *coalition[column + 1 :])
        contribution = output_by_coalition[with_column] - output_by_coalition[coalition]
        weight = 1 / (column_count * math.comb(column_count - 1, sum(coalition)))
        shapley_values[column] += weight * contribution
    return shapley_values


@pytest.mark.parametrize("column_count", [2, 30])
def test_effects_of_an_additive_model_are_its_centered_terms(column_count):
    numeric_features = make_numeric_features(column_count)
    frame = numeric_features.assign(
        flag=(np.arange(400) % 10 == 0).astype(int), kind=["a", "a", "a", "b"] * 100
    )
    terms = numeric_features * np.arange(1, column_count + 1)
    terms["flag"] = frame.flag * -6
    terms["kind"] = np.where(frame.kind == "b", 8, 0)

    model = fit_spec(frame.assign(y=terms.sum(axis=1)), models={"ls": "linear_regression"})

    pd.testing.assert_frame_equal(model.effects(frame[:9]), (terms - terms.mean())[:9], atol=1e-5)


@pytest.mark.parametrize(
    ("column_count", "max_depth"), [(5, 6), (11, 2)], ids=["few columns", "pairwise interactions"]
)
def test_effects_are_exact(column_count, max_depth):
    frame = make_numeric_features(column_count)
    y = frame.x0 * frame.x1 * frame.x2 + frame.x3 * frame.x4
    booster = override_params(LGBM, n_estimators=60, max_depth=max_depth)

    model = fit_spec(frame.assign(y=y), models={"m": booster})

    rows = frame[:3].to_numpy()
    expected = [compute_exact_shapley_values(model.predict, row, frame.mean()) for row in rows]
    np.testing.assert_allclose(model.effects(frame[:3]), expected, atol=1e-4)


def build_explained_function(model, task, row):
    """Return the function whose output the effects of `row` decompose."""
    if task == "regression":
        return model.predict
    label = "no" if task == "binary" else model.predict(row)
    class_index = list(model.classes_).index(label)
    return lambda rows: model.predict_proba(rows)[:, class_index]


@pytest.mark.parametrize("task", TASKS)
def test_effects_decompose_the_ensembles_final_output(task):
    data_by_task = {
        "binary": {"positive": "no"},
        "multiclass": {},
        "regression": {"transform": "log"},
    }
    frame = make_table(task)
    features = frame.drop(columns="y")

    model = fit_spec(frame, data=data_by_task[task], **STACK_SPEC)

    for _, row in features[:4].iterrows():
        predict = build_explained_function(model, task, row)
        expected = compute_exact_shapley_values(predict, row.to_numpy(), features.mean())
        np.testing.assert_allclose(list(model.effects(row).values()), expected, atol=1e-6)


def test_reasons_are_ranked_additive_and_independent_of_the_batch(ens):
    """Of the 12 features, the text column `note` alone determines the target."""
    frame = make_table(mixed=True).join(make_numeric_features(6, row_count=150))
    frame["key"] = range(1000, 1150)
    delivery_by_label = {"yes": "late and broken", "no": "well in time"}
    frame["note"] = [
        f"the order number {row} came {delivery_by_label[label]} today"
        for row, label in enumerate(frame.y)
    ]
    model = fit_spec(frame, data={"id": "key", "types": {"note": "text"}}, **STACK_SPEC)

    ens("predict", "m.ens", "spec.csv", "--reasons", 13, "-o", "out.csv")

    output = pd.read_csv("out.csv")
    assert list(output)[4:8] == ["reason1", "effect1", "reason2", "effect2"]
    assert (output.reason1 == "note").all()
    assert ((output.effect1 > 0) == (frame.y == "yes")).all()
    assert (output.effect1.abs() >= output.effect2.abs()).all()
    assert output.reason13.isna().all()
    base_values = output["probability:yes"] - output.filter(like="effect").sum(axis=1)
    assert np.ptp(base_values) < 1e-6

    def predict_reasons(rows):
        return ensemblecli.predict(model, rows, reasons=4).iloc[:, 4:]

    all_reasons = predict_reasons(frame)
    for batch in ([7], [90, 3, 7]):
        batch_reasons = predict_reasons(frame.iloc[batch])
        pd.testing.assert_frame_equal(batch_reasons, all_reasons.iloc[batch], check_exact=True)
    assert len(ensemblecli.predict(model, frame[:0], reasons=2)) == 0


def test_only_flag_keeps_the_rows_of_one_predicted_class(ens, snapshot):
    model = fit_spec(make_table().assign(key=range(150)), data={"id": "key"})

    ens("predict", "m.ens", "spec.csv", "--only", "YES", "--reasons", 1, "-o", "out.csv")

    output = pd.read_csv("out.csv")
    expected = ensemblecli.predict(model, "spec.csv", reasons=1).query("prediction == 'yes'")
    assert list(output.key) == list(expected.key.astype(int))
    np.testing.assert_allclose(output.effect1, expected.effect1)
    assert ens("predict", "m.ens", "spec.csv", "--only=maybe", status=2).stderr == snapshot


def test_effects_need_a_model_file_with_a_background_row(snapshot):
    model = ensemblecli.load(ROOT / "tests/fixtures/binary-scikit-learn-1.10.ens")

    with pytest.raises(ensemblecli.EnsError) as error_info:
        model.effects(dict.fromkeys(model.feature_names_in_))

    assert str(error_info.value) == snapshot
