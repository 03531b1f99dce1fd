"""Checks that run on every model type in the registry, and on custom classes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import (
    NO_CACHE,
    TASKS,
    fit_and_predict,
    fit_single_model,
    load_dataset,
    make_table,
    override_params,
    read_run_predictions,
    run_spec,
)

import ensemblecli
from ensemblecli.data.splitting.splits import Rows, make_holdout
from ensemblecli.models.backends import get_model_backend
from ensemblecli.models.fit import fit_model
from ensemblecli.registry import MODEL_TYPES
from ensemblecli.spec.parameters import list_canonical_names
from ensemblecli.spec.schema import ModelSpec

TYPES_WITHOUT_ROW_WEIGHTS = ("knn", "lda", "qda")
EARLY_STOPPING_TYPES = [
    type_name for type_name, model_type in MODEL_TYPES.items() if model_type.supports_early_stopping
]

ALL_CASES = [
    *(
        (type_name, task)
        for type_name, model_type in MODEL_TYPES.items()
        for task in TASKS
        if model_type.get_class_path(task)
    ),
    ("xgboost.XGBRFClassifier", "binary"),
    ("sklearn.linear_model.BayesianRidge", "regression"),
]
"""Each model type, and two custom classes, with each task that it supports."""
NON_DUMMY_CASES = [(type_name, task) for type_name, task in ALL_CASES if type_name != "dummy"]
WEIGHTED_CASES = [
    (type_name, task)
    for type_name, task in NON_DUMMY_CASES
    if type_name not in TYPES_WITHOUT_ROW_WEIGHTS
]
CLASSIFIER_CASES = [
    (type_name, task) for type_name, task in NON_DUMMY_CASES if task != "regression"
]

RANDOMIZING_PARAMS_BY_TYPE = {
    "mlp": {},
    "periodic_net": {},
    "kernel_ridge": {},
    "random_forest": {},
    "extra_trees": {},
    "bagging": {},
    "adaboost": {},
    "decision_tree": {"max_features": 1},
    "hist_gradient_boosting": {"max_features": 0.5},
    "gradient_boosting": {"subsample": 0.5},
    "xgboost": {"subsample": 0.5},
    "lightgbm": {"subsample": 0.5},
}
"""The types whose fit depends on the seed, with the parameters that make it so."""


def list_types_for_task(task):
    return [name for name, model_type in MODEL_TYPES.items() if model_type.get_class_path(task)]


def build_fast_model(type_name):
    """Return a model spec that trains quickly and still learns the test tables."""
    params = {}
    model_type = MODEL_TYPES.get(type_name)
    if model_type and model_type.rounds_parameter:
        params[model_type.rounds_parameter] = 3 if type_name == "periodic_net" else 15
    if type_name == "mlp":
        params |= {"solver": "lbfgs", "hidden_layer_sizes": [8]}
    if type_name == "qda":
        params["reg_param"] = 0.1
    return {"type": type_name, "params": params}


def make_contradictory_table(task):
    """Return 150 rows in which y rises with x, and then 150 near copies in which y falls."""
    x = np.random.default_rng(0).normal(size=150)
    signal = np.concatenate([x, -x])
    if task == "regression":
        y = 5 * signal
    else:
        labels = ["a", "b"] if task == "binary" else ["a", "b", "c"]
        y = pd.qcut(signal, len(labels), labels).astype(str)
    return pd.DataFrame({"x": np.concatenate([x, x + 1e-3]), "y": y})


@pytest.mark.parametrize(("type_name", "task"), ALL_CASES)
def test_saved_model_matches_its_run(type_name, task):
    """The tables have missing values, categories, an unseen level and row weights."""
    train_frame = make_table(task, 200, mixed=True)
    train_frame["w"] = np.random.default_rng(0).uniform(0.5, 2, 200)
    train_frame["rare"] = [1.5, *[np.nan] * 199]  # Empty in the training rows of one fold.
    test_frame = make_table(task, 100, seed=1, mixed=True).assign(rare=np.nan)
    test_frame.loc[0, "colour"] = "unseen"
    test_frame.to_csv("new.csv", index=False)
    metric = "r2" if task == "regression" else "roc_auc"

    run = run_spec(
        train_frame,
        data={"weight": "w", "test": "new.csv"},
        models={"m": build_fast_model(type_name)},
        metrics=[metric],
        cv={"folds": 2},
    )

    assert not run.result.failures
    min_score = 0 if task == "regression" else 0.55
    if type_name == "decision_tree":  # A fully grown tree overfits.
        min_score -= 0.3
    if type_name != "dummy":
        assert run.result["m"].test[metric] > min_score
    has_weight_notice = any(
        type_name in notice and "weight" in notice for notice in run.result.notices
    )
    assert has_weight_notice == (type_name in TYPES_WITHOUT_ROW_WEIGHTS)

    ensemblecli.fit("spec.yaml", "m.ens", options=NO_CACHE)
    actual = ensemblecli.predict("m.ens", "new.csv")

    expected = read_run_predictions(run, "test_predictions.csv")
    if task == "regression":
        assert actual.prediction.to_numpy() == pytest.approx(expected.m.to_numpy())
    else:
        probabilities = actual.filter(like="probability:").to_numpy()
        assert probabilities == pytest.approx(expected.filter(like="m:").to_numpy(), abs=1e-6)
        assert probabilities.sum(axis=1) == pytest.approx(1)
        classes = run.result.data.classes
        assert list(actual.prediction) == [classes[code] for code in probabilities.argmax(axis=1)]


@pytest.mark.parametrize(("type_name", "task"), WEIGHTED_CASES)
def test_rows_with_larger_weights_dominate(type_name, task):
    frame = make_contradictory_table(task)
    model = build_fast_model(type_name)
    if "max_depth" in list_canonical_names(type_name):
        model = override_params(model, max_depth=2)

    def compute_correlation_with_x(rising_weight, falling_weight):
        weights = np.repeat([rising_weight, falling_weight], 150)
        predictions = fit_and_predict(model, load_dataset(frame.assign(w=weights), weight="w"))
        if task != "regression":
            predictions = predictions[:, -1]
        return np.corrcoef(frame.x, predictions)[0, 1]

    assert compute_correlation_with_x(rising_weight=2, falling_weight=0.02) > 0.5
    assert compute_correlation_with_x(rising_weight=0.02, falling_weight=2) < -0.5


@pytest.mark.parametrize(("type_name", "task"), ALL_CASES)
def test_targets_of_zero_weight_rows_have_no_effect(type_name, task):
    frame = make_table(task, mixed=True).assign(w=np.arange(150) % 3)
    corrupted_frame = frame.assign(y=frame.y.where(frame.w > 0, frame.y[::-1].to_numpy()))
    model = build_fast_model(type_name) | {"categories": "target", "scale": "robust"}

    expected = fit_and_predict(model, load_dataset(frame, weight="w"))
    actual = fit_and_predict(model, load_dataset(corrupted_frame, weight="w"))

    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("type_name", "task"), CLASSIFIER_CASES)
def test_probabilities_do_not_depend_on_class_order(type_name, task):
    frame = make_contradictory_table(task)[:150]
    is_lowest_class = frame.y == "a"

    for label in ("a", "z"):  # The lowest class sorts first, and then last.
        data = load_dataset(frame.replace({"y": {"a": label}}))
        class_index = data.target.classes.index(label)
        probabilities = fit_and_predict(build_fast_model(type_name), data)[:, class_index]
        assert probabilities[is_lowest_class].mean() > probabilities[~is_lowest_class].mean() + 0.1


@pytest.mark.parametrize("type_name", list_types_for_task("multiclass"))
def test_class_missing_from_training_has_zero_probability(type_name):
    data = load_dataset(make_table("multiclass"))

    probabilities = fit_and_predict(build_fast_model(type_name), data, rows=data.y_true != 1)

    assert not probabilities[:, 1].any()
    assert probabilities.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("type_name", list_types_for_task("regression"))
def test_seed_determines_the_fit(type_name):
    data = load_dataset(make_table("regression"))
    randomizing_params = RANDOMIZING_PARAMS_BY_TYPE.get(type_name, {})
    model = override_params(build_fast_model(type_name), **randomizing_params)

    def predict_with_seed(seed):
        seeded_data = replace(data, constraints=replace(data.constraints, seed=seed))
        return fit_and_predict(model, seeded_data, rows=slice(100))

    predictions = predict_with_seed(1)
    np.testing.assert_array_equal(predict_with_seed(1), predictions)
    if type_name in RANDOMIZING_PARAMS_BY_TYPE:
        assert not np.array_equal(predict_with_seed(2), predictions)


def compute_row_losses(metric, y_true, predictions):
    """Return the loss of each row under `metric`, independently of ensemblecli.metrics."""
    match metric:
        case "mse":
            return (predictions - y_true) ** 2
        case "mae":
            return abs(predictions - y_true)
        case "log_loss":
            return -np.log(predictions[np.arange(len(y_true)), y_true])
        case "brier":
            one_hot = np.eye(predictions.shape[1])[y_true]
            return ((predictions - one_hot) ** 2).sum(axis=1)


def build_overfitting_model(type_name, max_rounds):
    """Return a model spec whose validation loss soon stops improving."""
    if type_name == "mlp":
        params = {"learning_rate_init": 0.03}
    elif type_name == "periodic_net":
        params = {"hidden_layer_sizes": [8], "waves": 2}
    else:
        params = {"learning_rate": 0.7}
    params[MODEL_TYPES[type_name].rounds_parameter] = max_rounds
    return {"type": type_name, "params": params}


@pytest.mark.parametrize("uses_default_metric", [True, False], ids=["default", "named"])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("type_name", EARLY_STOPPING_TYPES)
def test_early_stopping_keeps_the_best_round_within_patience(type_name, task, uses_default_metric):
    """The reference is a separate fit for each number of rounds, scored on weighted rows."""
    patience = 2
    max_rounds = 30
    if task == "regression":
        metric = "mse" if uses_default_metric else "mae"
    else:
        metric = "log_loss" if uses_default_metric else "brier"
    early_stopping = {"patience": patience, "metric": None if uses_default_metric else metric}
    model = ModelSpec.model_validate(
        build_overfitting_model(type_name, max_rounds) | {"early_stopping": early_stopping}
    )
    weights = np.random.default_rng(1).uniform(0.2, 2, 160)
    data = load_dataset(make_table(task, 160).assign(w=weights), weight="w")
    train_rows = Rows.from_index(np.arange(80))
    validation_sets = [Rows.from_index(np.arange(80, 120)), Rows.from_index(np.arange(120, 160))]

    def compute_loss(fitted_model, rows):
        predictions = fitted_model.predict(data.features, rows.index)
        row_losses = compute_row_losses(metric, data.y[rows.index], predictions)
        return np.average(row_losses, weights=weights[rows.index])

    stopped_models = fit_model(model, data, train_rows, validation_sets)

    for rows in validation_sets:
        losses = []
        for round_count in range(1, max_rounds + 1):
            reference_model = fit_model(model, data, train_rows, [round_count])[round_count]
            losses.append(compute_loss(reference_model, rows))
            best_round_count = np.argmin(losses) + 1
            if round_count - best_round_count >= patience:
                break
        assert stopped_models[rows].rounds == best_round_count
        assert compute_loss(stopped_models[rows], rows) == pytest.approx(min(losses))


@pytest.mark.parametrize("type_name", EARLY_STOPPING_TYPES)
def test_refit_trains_on_all_rows_with_the_holdouts_round_count(type_name):
    data = load_dataset(make_table("regression"))
    all_rows = Rows.from_index(np.arange(150))
    params = {MODEL_TYPES[type_name].rounds_parameter: 60}
    model = {"type": type_name, "params": params, "early_stopping": {"patience": 2}}
    model_spec = ModelSpec.model_validate(model)
    holdout = make_holdout(data, all_rows, 0.2)
    round_count = fit_model(model_spec, data, holdout.train, [holdout.test])[holdout.test].rounds
    assert round_count < get_model_backend(model_spec).get_max_rounds(model_spec, "regression")
    reference_model = fit_model(model_spec, data, all_rows, [round_count])[round_count]

    refitted_model = fit_single_model(model, data)

    assert refitted_model.rounds == round_count
    np.testing.assert_array_equal(
        refitted_model.predict(data.features, all_rows.index),
        reference_model.predict(data.features, all_rows.index),
    )
