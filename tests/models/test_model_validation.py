"""Invalid models are rejected before training, with an error that names the spec key."""

import numpy as np
import pytest
from support import (
    LGBM,
    STACK,
    VOTE,
    XGB,
    get_check_error,
    get_mean_score,
    get_run_error,
    make_house_table,
    make_table,
    override_params,
    write_spec,
)
from text_masks import mask_patterns

import ensemblecli
from ensemblecli.models.backends import get_model_backend
from ensemblecli.spec.schema import ModelSpec

HISTOGRAM_BOOSTER = override_params("hist_gradient_boosting", max_iter=20)
EARLY_STOPPING_WITHOUT_REFIT = {"early_stopping": True, "refit": False}
BAGGING_WITH_EARLY_STOPPING = {"type": "bagging", "base": LGBM | {"early_stopping": True}}
PARAMETER_LIST_PATTERN = r"(\w+, ){10,}[\w ]+"
"""A library's parameter names, which change with its version."""

# Each case is a model, and the key under `models.m` that the error must name.
INVALID_CLASSIFIERS = {
    "regressor type": ({"type": "lasso"}, "type"),
    "base as a parameter": (
        override_params("bagging", base_estimator="svm"),
        "params.base_estimator",
    ),
    "base with early stopping": (BAGGING_WITH_EARLY_STOPPING, "base.early_stopping"),
    "adaboost base without row weights": ({"type": "adaboost", "base": "knn"}, "base"),
    "forbidden parameter": (override_params("lightgbm", output_model="x"), "params.output_model"),
    "parameter with its alias": (
        override_params("xgboost", eta=1, learning_rate=1),
        "params.learning_rate",
    ),
    "objective without probabilities": (
        override_params("xgboost", objective="binary:hinge"),
        "params.objective",
    ),
    "unknown class": (override_params("linear", class_weight={"yess": 2}), "params.class_weight"),
    "unknown penalty": (override_params("linear", penalty="l3"), "params.penalty"),
    "custom type is a function": ({"type": "os.system"}, "type"),
    "custom type is missing": ({"type": "no.such.Class"}, "type"),
    "custom type is a regressor": ({"type": "sklearn.linear_model.HuberRegressor"}, "type"),
    "unknown custom parameter": (
        override_params("sklearn.naive_bayes.BernoulliNB", alfa=1),
        "params.alfa",
    ),
}
INVALID_REGRESSORS = {
    "l1 penalty": (override_params("linear", penalty="l1"), "params.penalty"),
    "too few constraints": (
        override_params(XGB, monotone_constraints=[0, -1]),
        "params.monotone_constraints",
    ),
    "constraint on an unknown column": (
        override_params(XGB, monotone_constraints={"aera": 1}),
        "params.monotone_constraints",
    ),
    "constraint on a category": (override_params(LGBM, mc={"town": 1}), "params.mc"),
    "constraint with pca": (
        override_params(XGB, monotone_constraints={"area": 1}) | {"pca": 2},
        "params.monotone_constraints",
    ),
    "positional constraints with reordered features": (
        override_params(XGB, monotone_constraints=[0, 1]) | {"features": ["age", "area"]},
        "params.monotone_constraints",
    ),
    "ambiguous column index": (
        override_params(XGB, interaction_constraints=[[0]]) | {"features": ["area"]},
        "params.interaction_constraints",
    ),
    "interaction groups with native categories": (
        override_params(HISTOGRAM_BOOSTER, interaction_cst=[["area"], ["age"]]),
        "params.interaction_cst",
    ),
    "constraint under column bagging": (
        override_params("bagging", max_features=2)
        | {"base": override_params(XGB, monotone_constraints={"age": 1})},
        "base.params.monotone_constraints",
    ),
    "positional metric parameters": (
        override_params("knn", metric_params={"w": [1, 2]}),
        "params.metric_params",
    ),
    "lightgbm dart with early stopping": (
        override_params(LGBM, boosting="dart") | EARLY_STOPPING_WITHOUT_REFIT,
        "early_stopping",
    ),
    "xgboost dart with early stopping": (
        override_params(XGB, rate_drop=0.1) | EARLY_STOPPING_WITHOUT_REFIT,
        "early_stopping",
    ),
    "quantile without its objective": (
        override_params(XGB, quantile_alpha=0.9),
        "params.quantile_alpha",
    ),
    "positive class weight": (override_params(XGB, scale_pos_weight=9), "params.scale_pos_weight"),
    "xgboost binary objective": (
        override_params(XGB, objective="binary:logistic"),
        "params.objective",
    ),
    "lightgbm binary objective": (override_params(LGBM, objective="binary"), "params.objective"),
    "forest without sampling": (override_params(LGBM, boosting_type="rf"), "params.boosting_type"),
    "ranking parameter": (override_params(LGBM, label_gain=[1]), "params.label_gain"),
    "fractional rounds": (override_params(XGB, n_estimators=2.5), "params.n_estimators"),
    "more neighbors than rows": (override_params("knn", n_neighbors=250), "params.n_neighbors"),
    "lbfgs with early stopping": (
        override_params("mlp", solver="lbfgs") | {"early_stopping": True},
        "early_stopping",
    ),
    "base with early stopping": (BAGGING_WITH_EARLY_STOPPING, "base.early_stopping"),
    "search over disjoint bagging": (
        {"type": "bagging", "disjoint": True, "search": {"params": {"n_estimators": [2, 3]}}},
        "search",
    ),
}


@pytest.mark.parametrize("case", INVALID_CLASSIFIERS)
def test_run_rejects_invalid_classifier(case, snapshot):
    model, key = INVALID_CLASSIFIERS[case]

    message = get_run_error(make_table(), models={"m": model})

    assert f"models.m.{key}:" in message
    assert mask_patterns(message, PARAMETER_LIST_PATTERN) == snapshot


@pytest.mark.parametrize("case", INVALID_REGRESSORS)
def test_check_rejects_invalid_regressor(case, snapshot):
    model, key = INVALID_REGRESSORS[case]

    message = get_check_error(make_house_table(), models={"m": model})

    assert f"models.m.{key}:" in message
    assert mask_patterns(message, PARAMETER_LIST_PATTERN) == snapshot


def test_run_forwards_scikit_learns_parameter_error():
    message = get_run_error(make_table(), models={"m": override_params("knn", n_neighbors=0)})

    assert "'n_neighbors' parameter" in message


def test_check_forwards_lightgbms_target_error():
    model = override_params(LGBM, objective="poisson")

    assert "negative" in get_check_error(make_house_table(), models={"m": model})


def test_check_locates_xgboosts_parameter_error(snapshot):
    model = override_params(XGB, max_depth="deep")

    message = get_check_error(make_house_table(), models={"m": model})

    assert "models.m.params.max_depth:" in message
    assert mask_patterns(message, r"Invalid Parameter.*") == snapshot


@pytest.mark.parametrize(
    "model",
    [override_params(LGBM, is_unbalance=True), override_params(XGB, scale_pos_weight=9)],
    ids=["is_unbalance", "scale_pos_weight"],
)
def test_check_rejects_binary_parameter_for_multiclass(model, snapshot):
    assert get_check_error(make_table("multiclass"), models={"m": model}) == snapshot


def test_check_accepts_neutral_binary_parameter_for_multiclass():
    model = override_params(XGB, scale_pos_weight=1)

    ensemblecli.check(write_spec(make_table("multiclass"), models={"m": model}))


def test_check_rejects_threshold_for_majority_vote(snapshot):
    ensembles = {"v": VOTE | {"vote": "majority"}}

    assert get_check_error(make_table(), ensembles=ensembles, threshold=0.3) == snapshot


def test_check_validates_the_meta_model():
    ensembles = {"s": STACK | {"meta": override_params(XGB, subsample=7)}}

    assert "ensembles.s.meta.params.subsample" in get_check_error(make_table(), ensembles=ensembles)


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(
            override_params(XGB, objective="count:poisson") | {"scale": "robust"}, id="poisson"
        ),
        pytest.param(override_params(HISTOGRAM_BOOSTER, max_bins=2), id="fewer bins than levels"),
        pytest.param(
            override_params(XGB, max_depth=np.int64(2), learning_rate=np.float32(0.5)),
            id="numpy scalars",
        ),
        pytest.param({"type": "linear", "pca": 50}, id="more components than inputs"),
        pytest.param(
            {"type": "sklearn.linear_model.PoissonRegressor", "scale": "robust"},
            id="custom poisson",
        ),
    ],
)
def test_unusual_valid_model_trains(model):
    spec = {"data": {"target": "y"}, "models": {"m": model}, "cv": {"folds": 2}}

    run = ensemblecli.run(spec, data=make_table("regression", mixed=True))

    assert get_mean_score(run, "m", "r2") > 0


@pytest.mark.parametrize("type_name", ["xgboost", "lightgbm"])
def test_cuda_is_rejected_without_a_gpu_and_predicts_on_the_cpu_with_one(type_name):
    """Only one branch runs on a machine, so a snapshot would be unused on the others."""
    models = {"m": {"type": type_name, "device": "cuda"}}

    if get_model_backend(ModelSpec(type=type_name)).has_gpu():
        ensemblecli.fit(write_spec(make_table(), models=models), "m.ens")
        assert len(ensemblecli.predict("m.ens", "spec.csv")) == 150
    else:
        message = get_run_error(make_table(), models=models)
        assert "models.m.device:" in message
        assert "CUDA" in message


def test_svm_is_rejected_on_a_huge_table(snapshot):
    spec = {"data": {"target": "y"}, "models": {"m": "svm"}}

    with pytest.raises(ensemblecli.EnsError) as error_info:
        ensemblecli.check(spec, data=make_table(row_count=500_000))

    assert str(error_info.value) == snapshot


def test_svm_gets_a_notice_on_a_large_table(snapshot):
    spec = {"data": {"target": "y"}, "models": {"m": "svm"}}

    assert ensemblecli.check(spec, data=make_table(row_count=50_000)).notices[-1] == snapshot
