"""Parameters that refer to a class, a column or the target's scale are translated correctly."""

import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score
from support import (
    FOREST,
    LGBM,
    STACK,
    XGB,
    fit_and_predict,
    fit_single_model,
    get_mean_score,
    load_dataset,
    make_house_table,
    make_table,
    override_params,
    read_run_predictions,
    run_spec,
)
from xgboost import XGBClassifier

import ensemblecli

HISTOGRAM_BOOSTER = override_params("hist_gradient_boosting", max_iter=20)
GRADIENT_BOOSTER = override_params("gradient_boosting", n_estimators=20)


def get_type_name(model):
    return model["type"]


# Classes


def make_imbalanced_table(positive_label, negative_label):
    """Return a binary table in which `positive_label` is the minority class."""
    frame = make_table(row_count=300)
    is_positive = frame.a + frame.b * frame.c > 1.3
    return frame.assign(y=np.where(is_positive, positive_label, negative_label))


@pytest.mark.parametrize(
    "model",
    [
        override_params(XGB, scale_pos_weight=9),
        override_params(XGB, base_score=0.9),
        override_params(XGB, monotone_constraints={"a": 1}),
        override_params(LGBM, scale_pos_weight=9),
        override_params(LGBM, neg_subsample=0.2),
        override_params(FOREST, monotonic_cst={"a": 1}),
        override_params("ridge", positive=True),
        override_params("linear_regression", positive=True),
        override_params("xgboost.XGBRFClassifier", n_estimators=3, scale_pos_weight=9),
        {"type": "bagging", "base": override_params(XGB, scale_pos_weight=9)},
    ],
    ids=get_type_name,
)
def test_positive_class_parameter_does_not_depend_on_class_order(model):
    positive_first = make_imbalanced_table("fraud", "ok")
    positive_last = make_imbalanced_table("yes", "no")

    fraud_probabilities = fit_and_predict(model, load_dataset(positive_first))[:, 0]
    yes_probabilities = fit_and_predict(model, load_dataset(positive_last))[:, 1]

    np.testing.assert_array_equal(fraud_probabilities, yes_probabilities)
    assert roc_auc_score(positive_first.y == "fraud", fraud_probabilities) > 0.75


def test_meta_constraints_refer_to_members_and_the_positive_class():
    meta = override_params(XGB, monotone_constraints={"lr": 1, "rf": 1})

    run = run_spec(
        make_imbalanced_table("fraud", "ok"),
        models={"lr": "linear", "rf": FOREST},
        ensembles={"s": STACK | {"meta": meta}},
    )

    assert get_mean_score(run, "s", "roc_auc") > 0.75


def test_dummy_constant_is_a_label_and_not_a_class_index():
    data = load_dataset(make_table().assign(y=[1, 2, 2] * 50))

    probabilities = fit_and_predict(override_params("dummy", constant=1), data)

    assert (probabilities[:, 0] == 1).all()


def test_priors_are_matched_to_classes_by_label():
    data = load_dataset(make_table("multiclass"))
    model = override_params("naive_bayes", priors={"mid": 0.98, "high": 0.01, "low": 0.01})
    all_rows = slice(None)
    rows_without_first_class = data.y_true > 0

    for rows in (all_rows, rows_without_first_class):
        probabilities = fit_and_predict(model, data, rows)
        assert probabilities[:, data.target.classes.index("mid")].mean() > 0.8


def test_numeric_looking_label_keeps_its_trailing_zero():
    make_table().assign(y=["1.1", "1.10", "1.10"] * 50).to_csv("t.csv", index=False)
    with open("s.yaml", "w") as spec_file:
        spec_file.write("data: {path: t.csv, target: y, positive: 1.10, types: {y: category}}\n")
        spec_file.write("models: {m: {type: dummy, params: {constant: 1.10}}}")

    for source in ("s.yaml", "runs/s"):  # The second is the spec as the first run stored it.
        run = ensemblecli.run(source)
        assert run.result.data.positive == "1.10"
        assert (read_run_predictions(run)["m:1.10"] == 1).all()


# Columns


@pytest.mark.parametrize(
    "constraints", [{"Area": -1}, [0, 0, -1, 0], "(0,0,-1,0)"], ids=["names", "list", "string"]
)
@pytest.mark.parametrize(
    "preprocessing",
    [{}, {"categories": "one_hot", "bins": 3, "scale": "robust"}],
    ids=["default", "expanded"],
)
@pytest.mark.parametrize(
    ("model", "parameter"),
    [(XGB, "monotone_constraints"), (LGBM, "mc"), (HISTOGRAM_BOOSTER, "monotonic_cst")],
    ids=["xgboost", "lightgbm", "hist_gradient_boosting"],
)
def test_monotone_constraint_applies_to_its_column(model, parameter, preprocessing, constraints):
    """The target rises with `area` and `age`, so a decreasing constraint is visible on either."""
    frame = make_house_table()
    constrained_model = override_params(model, **{parameter: constraints}) | preprocessing
    fitted_model = fit_single_model(constrained_model, load_dataset(frame))

    def predict_shifted(column, shift):
        data = load_dataset(frame.assign(**{column: frame[column] + shift}))
        return fitted_model.predict(data.features, np.arange(len(frame)))

    area_effects = predict_shifted("area", 1) - predict_shifted("area", -1)
    age_effects = predict_shifted("age", 1) - predict_shifted("age", -1)

    assert area_effects.max() <= 1e-6
    assert age_effects.mean() > 0.5


@pytest.mark.parametrize("groups", [[["area"], ["age"]], [[2], [3]]], ids=["names", "indices"])
@pytest.mark.parametrize(
    ("model", "parameter"),
    [
        (XGB, "interaction_constraints"),
        (LGBM, "interaction_constraints"),
        (HISTOGRAM_BOOSTER, "interaction_cst"),
    ],
    ids=["xgboost", "lightgbm", "hist_gradient_boosting"],
)
def test_columns_in_different_groups_do_not_interact(model, parameter, groups):
    frame = make_house_table()
    data = load_dataset(frame.assign(y=frame.area * frame.age + frame.area + frame.age))
    constrained_model = override_params(model, **{parameter: groups}) | {"categories": "one_hot"}
    fitted_model = fit_single_model(constrained_model, data)

    def predict_row(area, age):
        features = data.features.take(np.array([0]))
        features.values[0, -2:] = [area, age]
        return fitted_model.predict(features, np.array([0]))[0]

    area_effect_at_high_age = predict_row(area=1, age=1) - predict_row(area=-1, age=1)
    area_effect_at_low_age = predict_row(area=1, age=-1) - predict_row(area=-1, age=-1)

    assert area_effect_at_high_age == pytest.approx(area_effect_at_low_age, abs=1e-5)
    assert area_effect_at_high_age > 0.3


# Scales

RESCALINGS = {
    "tiny weights": lambda frame: frame.assign(w=1 / len(frame)),
    "tiny target": lambda frame: frame.assign(y=frame.y * 1e-9),
    "huge target": lambda frame: frame.assign(y=frame.y * 1e25),
    "offset target": lambda frame: frame.assign(y=frame.y / 10 + 1.7e9),
    "offset feature": lambda frame: frame.assign(a=frame.a * 1000 + 1.7e12),
    "tiny feature": lambda frame: frame.assign(a=frame.a * 1e-9),
}


@pytest.mark.parametrize("rescale", RESCALINGS.values(), ids=RESCALINGS.keys())
@pytest.mark.parametrize(
    "model", [XGB, LGBM, FOREST, HISTOGRAM_BOOSTER, GRADIENT_BOOSTER], ids=get_type_name
)
def test_trees_learn_at_any_scale(model, rescale):
    def compute_test_r2(frame):
        predictions = fit_and_predict(model, load_dataset(frame, weight="w"), slice(200))
        return r2_score(frame.y[200:], predictions[200:])

    frame = make_table("regression", 300).assign(w=1.0)

    assert compute_test_r2(rescale(frame)) == pytest.approx(compute_test_r2(frame), abs=0.07)


def make_scaled_dataset(target_scale):
    frame = make_table("regression")
    return load_dataset(frame.assign(y=frame.y * target_scale))


def test_dummy_constant_is_in_target_units():
    model = override_params("dummy", constant=2e-8)

    assert fit_and_predict(model, make_scaled_dataset(1e-9)) == pytest.approx(2e-8)


def test_dummy_constant_is_in_target_units_under_a_log_transform():
    models = {"m": override_params("dummy", constant=20)}

    run = run_spec(make_table("regression"), data={"transform": "log"}, models=models)

    assert read_run_predictions(run).m.to_numpy() == pytest.approx(20)


def test_booster_parameters_are_in_target_units():
    model = override_params(XGB, gamma=20, base_score=15)
    scaled_model = override_params(XGB, gamma=20e-18, base_score=15e-9)  # gamma is a squared error.

    expected = fit_and_predict(model, make_scaled_dataset(1))
    scaled_predictions = fit_and_predict(scaled_model, make_scaled_dataset(1e-9))

    assert scaled_predictions * 1e9 == pytest.approx(expected, rel=1e-4)


def test_step_limit_under_a_log_link_is_not_in_target_units():
    model = override_params(LGBM, objective="poisson", max_delta_step=0.01)

    expected = fit_and_predict(model, make_scaled_dataset(1))
    scaled_predictions = fit_and_predict(model, make_scaled_dataset(1e-9))

    assert scaled_predictions * 1e9 == pytest.approx(expected, rel=0.01)


def test_classifier_parameters_are_not_rescaled():
    data = load_dataset(make_table())
    reference = XGBClassifier(n_estimators=8, reg_alpha=2).fit(data.features.values, data.y)

    probabilities = fit_and_predict(override_params(XGB, reg_alpha=2), data)

    assert probabilities == pytest.approx(reference.predict_proba(data.features.values), abs=1e-6)
