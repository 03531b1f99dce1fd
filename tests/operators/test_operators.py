"""Operators predict like the libraries that trained them, without importing those libraries."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sample_specs import build_models_of_every_type
from support import (
    LGBM,
    TASKS,
    VOTE,
    XGB,
    fit_single_model,
    load_dataset,
    make_inference_table,
    make_table,
    override_params,
    write_spec,
)

import ensemblecli
from ensemblecli.fitted.native import NativeOperator
from ensemblecli.models.conversion import convert_model

MODEL_VARIANTS = {
    "svm linear": override_params("svm", kernel="linear"),
    "svm poly": override_params("svm", kernel="poly"),
    "svm sigmoid": override_params("svm", kernel="sigmoid"),
    "knn manhattan": override_params("knn", metric="manhattan"),
    "knn cosine": override_params("knn", metric="cosine"),
    "knn weighted minkowski": override_params("knn", weights="distance", p=3),
    "mlp tanh": override_params("mlp", activation="tanh", max_iter=3),
    "mlp logistic": override_params("mlp", activation="logistic", max_iter=3),
    "mlp identity": override_params("mlp", activation="identity", max_iter=3),
    "xgboost dart": override_params(XGB, booster="dart", rate_drop=0.3),
    "xgboost parallel trees": override_params(XGB, num_parallel_tree=2, max_cat_to_onehot=1),
    "lightgbm forest": override_params(LGBM, boosting_type="rf", subsample=0.7, subsample_freq=1),
    "lightgbm category sets": override_params(LGBM, max_cat_to_onehot=1, min_data_per_group=5),
    "bagged features": override_params(
        "bagging", max_features=0.5, bootstrap_features=True, n_estimators=5
    ),
    "bagged linear": {"type": "bagging", "base": "linear", "params": {"n_estimators": 5}},
    "bagged xgboost": {"type": "bagging", "base": XGB, "params": {"n_estimators": 5}},
    "boosted lightgbm": {"type": "adaboost", "base": LGBM, "params": {"n_estimators": 5}},
}
REGRESSION_OBJECTIVES = {
    "poisson": override_params(XGB, objective="count:poisson"),
    "tweedie": override_params(LGBM, objective="tweedie"),
    "gamma": override_params("hist_gradient_boosting", loss="gamma", max_iter=3),
    "quantile": override_params("gradient_boosting", loss="quantile", n_estimators=5),
}

ENS_WITHOUT_TRAINING_LIBRARIES = """
import runpy, sys
sys.modules.update(dict.fromkeys(["sklearn", "lightgbm", "skops", "onnx"]))  # Blocks the imports.
runpy.run_module("ensemblecli", run_name="__main__")
"""


def convert_and_verify(model, task):
    """Fit and convert `model`, and return its operator.

    The predictions must also match on rows that neither the fit nor the conversion has seen.
    """
    data = load_dataset(make_table(task, 300, mixed=True))
    fitted_model = fit_single_model(model, data, slice(200))
    inputs = fitted_model.preprocessor.transform(data.features)

    converted_model = convert_model(fitted_model, inputs[:5])

    actual = converted_model.predict_from_inputs(inputs)
    expected = fitted_model.predict_from_inputs(inputs)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
    return converted_model.estimator


@pytest.mark.parametrize("task", TASKS)
def test_every_type_converts_to_operators(task):
    fallback_reasons = {}
    for name, model in build_models_of_every_type(task).items():
        operator = convert_and_verify(model, task)
        if isinstance(operator, NativeOperator):
            fallback_reasons[name] = operator.reason

    assert fallback_reasons == {}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("model", MODEL_VARIANTS.values(), ids=MODEL_VARIANTS.keys())
def test_model_variant_converts_to_operators(model, task):
    assert not isinstance(convert_and_verify(model, task), NativeOperator)


@pytest.mark.parametrize("model", REGRESSION_OBJECTIVES.values(), ids=REGRESSION_OBJECTIVES.keys())
def test_regression_objective_converts_to_operators(model):
    assert not isinstance(convert_and_verify(model, "regression"), NativeOperator)


def test_unsupported_model_is_saved_in_its_native_format():
    model = override_params(LGBM, linear_tree=True)
    frame = make_table()
    assert isinstance(convert_and_verify(model, "binary"), NativeOperator)

    fit_result = ensemblecli.fit(write_spec(frame, models={"m": model}), "m.ens")

    assert ensemblecli.predict("m.ens", frame).equals(ensemblecli.predict(fit_result, frame))


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_saved_model_predicts_without_the_training_libraries(task):
    models = build_models_of_every_type(task)
    spec_path = write_spec(make_table(task, mixed=True), models=models, ensembles={"all": VOTE})
    fit_result = ensemblecli.fit(spec_path, "m.ens", entry="all")
    make_inference_table(20).to_csv("new.csv", index=False)

    command = [sys.executable, "-c", ENS_WITHOUT_TRAINING_LIBRARIES, "predict", "m.ens", "new.csv"]
    actual = pd.read_csv(io.BytesIO(subprocess.check_output(command)))

    pd.testing.assert_frame_equal(actual, ensemblecli.predict(fit_result, "new.csv"))
