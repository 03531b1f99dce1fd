"""A saved model predicts like the trained one, and any divergence is an error."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator
from sklearn.neighbors import KNeighborsRegressor
from support import (
    FOREST,
    LGBM,
    STACK,
    TASKS,
    XGB,
    fit_single_model,
    fit_spec,
    load_dataset,
    make_table,
    override_params,
    run_spec,
)
from text_masks import mask_patterns

import ensemblecli
from ensemblecli.fitted.ensemble import iter_operators
from ensemblecli.fitted.native import NativeOperator
from ensemblecli.models.backends.scikit_learn import converters
from ensemblecli.models.conversion import Fidelity, convert_model
from ensemblecli.operators.tree_predictor import TreePredictor
from ensemblecli.serving.fusion import FusedModels


def has_native_operator(model):
    operators = iter_operators(model.saved.fitted_entry)
    return any(isinstance(operator, NativeOperator) for operator in operators)


def assert_saved_equals_run(frame, entry, **spec):
    """Assert that the run, the model file and the ONNX graph predict the same for `frame`.

    Return the model file's predictions, of shape `(row_count, output_count)`.
    """
    frame.to_csv("test.csv", index=False)
    run = run_spec(frame, data={"test": "test.csv"}, cv={"folds": 2}, **spec)
    run_predictions = pd.read_csv(run.directory / "test_predictions.csv")
    expected = run_predictions.filter(regex=f"^{entry}(:|$)").select_dtypes("number").to_numpy()

    model = ensemblecli.fit("spec.yaml", "m.ens", entry=entry).model
    assert not has_native_operator(model)
    predictions = ensemblecli.predict("m.ens", frame).select_dtypes("number").to_numpy()
    np.testing.assert_allclose(predictions, expected, rtol=1e-5, atol=1e-6)

    ensemblecli.export(model, "m.onnx")
    graph = ReferenceEvaluator("m.onnx")
    graph_inputs = {name: frame[name].to_numpy() for name in graph.input_names}
    graph_predictions = graph.run(None, graph_inputs)[-1].reshape(expected.shape)
    np.testing.assert_allclose(graph_predictions, expected, rtol=1e-5, atol=1e-6)
    return predictions


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("outlier_count", [1, 60])
def test_extreme_outliers_do_not_change_the_nearest_neighbors(weights, outlier_count):
    frame = make_table("regression")
    frame.loc[: outlier_count - 1, "a"] = 999_999_999
    model = override_params("knn", weights=weights) | {"scale": False}

    predictions = assert_saved_equals_run(frame, "m", models={"m": model})

    features = frame.drop(columns="y")
    reference = KNeighborsRegressor(weights=weights, algorithm="kd_tree").fit(features, frame.y)
    np.testing.assert_allclose(predictions[:, 0], reference.predict(features))


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        pytest.param("knn", 1e-12, id="euclidean"),
        pytest.param(override_params("knn", p=1), 1e-12, id="manhattan"),
        pytest.param(
            {"type": "bagging", "base": "knn", "params": {"n_estimators": 3}}, 0.15, id="bagged"
        ),
    ],
)
def test_tied_neighbors_do_not_depend_on_row_order(model, tolerance):
    frame = make_table(row_count=300)[["a", "b", "y"]].sort_values("y")
    frame = frame.assign(a=(frame.a > 0).astype(float), b=(frame.b > 0).astype(float))

    probabilities = assert_saved_equals_run(frame, "m", models={"m": model})

    expected = frame.y.eq("yes").groupby([frame.a, frame.b]).transform("mean")
    np.testing.assert_allclose(probabilities[:, 1], expected, atol=tolerance)


@pytest.mark.parametrize(
    "member", ["decision_tree", XGB, LGBM, FOREST], ids=["tree", "xgboost", "lightgbm", "forest"]
)
@pytest.mark.parametrize("method", ["stacking", "blending"])
def test_member_rounding_does_not_cross_a_tree_metas_thresholds(member, method):
    frame = make_table("regression", 100).round({"y": 1})
    models = {"member": member, "lr": "linear"}
    ensembles = {"s": {"method": method, "meta": XGB}}

    assert_saved_equals_run(frame, "s", models=models, ensembles=ensembles)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "model",
    [XGB, override_params(XGB, num_parallel_tree=2), FOREST],
    ids=["xgboost", "parallel trees", "forest"],
)
def test_exact_conversion_reproduces_the_librarys_rounding(model, task):
    data = load_dataset(make_table(task, 300, mixed=True))
    fitted_model = fit_single_model(model, data)
    inputs = fitted_model.preprocessor.transform(data.features)

    exact_model = convert_model(fitted_model, inputs, Fidelity.EXACT)

    assert not isinstance(exact_model.estimator, NativeOperator)
    is_equal = exact_model.predict_from_inputs(inputs) == fitted_model.predict_from_inputs(inputs)
    assert is_equal.mean() > 0.98  # C's expf is not always correctly rounded.


def test_fit_raises_the_fidelity_until_the_whole_model_matches(monkeypatch):
    monkeypatch.setattr(
        "ensemblecli.commands.fit.conversion._find_models_needing_exactness", lambda _: set()
    )
    frame = make_table("regression", 100).round({"y": 1})
    ensembles = {"s": STACK | {"meta": XGB}}

    assert_saved_equals_run(frame, "s", models={"tree": "decision_tree"}, ensembles=ensembles)


def test_fit_fails_if_the_reloaded_model_predicts_differently(monkeypatch, snapshot):
    build_predictor = FusedModels.build_predictor

    def build_shifted_predictor(self, features):
        shifted_rows = np.roll(np.arange(len(features)), 1)
        return build_predictor(self, features.take(shifted_rows))

    monkeypatch.setattr(FusedModels, "build_predictor", build_shifted_predictor)

    with pytest.raises(ensemblecli.FitError) as error_info:
        fit_spec(make_table())

    assert str(error_info.value) == snapshot
    assert not Path("m.ens").exists()


def test_load_fails_if_the_tree_predictor_has_changed(monkeypatch, snapshot):
    frame = make_table("regression", mixed=True)
    probes = fit_spec(frame, models={"m": LGBM}).saved.probes
    assert not np.isin(probes.inputs[:, 0], frame.a.astype(np.float32)).any()  # No training data.
    predict = TreePredictor._predict

    def predict_distorted(self, x):
        return predict(self, np.nan_to_num(x) / 2)

    monkeypatch.setattr(TreePredictor, "_predict", predict_distorted)

    with pytest.raises(ensemblecli.EnsError) as error_info:
        ensemblecli.load("m.ens")

    version_pattern = r"\d+(\.\w+)+"
    assert mask_patterns(str(error_info.value), version_pattern) == snapshot


def test_renamed_private_attribute_falls_back_to_the_native_format(monkeypatch):
    def read_renamed_attribute(estimator, *_):
        return estimator._renamed_dual_coef_

    broken_converters = {**converters._CONVERTERS, "SVC": read_renamed_attribute}
    monkeypatch.setattr(converters, "_CONVERTERS", broken_converters)
    frame = make_table()

    fit_spec(frame, models={"m": "svm"})

    model = ensemblecli.load("m.ens")
    assert has_native_operator(model)
    assert (model.predict(frame) == frame.y).mean() > 0.7
