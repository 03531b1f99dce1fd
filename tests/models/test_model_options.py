"""Model options take effect in a run, and models cope with unusual targets and features."""

import numpy as np
import pandas as pd
import pytest
from support import (
    LGBM,
    STACK,
    VOTE,
    XGB,
    get_mean_score,
    get_run_error,
    make_table,
    override_params,
    read_run_predictions,
    run_spec,
)

import ensemblecli


def test_parameters_and_their_aliases_take_effect():
    logistic = {"type": "logistic_regression"}
    models = {
        "lgbm": LGBM,
        "lgbm_subsample": override_params(LGBM, subsample=0.5),
        "lgbm_alias": override_params(LGBM, bagging_fraction=0.5),
        "xgb": override_params(XGB, subsample=0.5, random_state=7),
        "xgb_legacy": override_params(XGB, subsample=0.5, seed=7, silent=1, nthread=4, num_class=3),
        "xgb_softmax": override_params(XGB, subsample=0.5, seed=7, objective="multi:softmax"),
        "svm": override_params("svm", probability=True),
        "lr": logistic,
        "lr_c": override_params(logistic, C=0.01, penalty="l2"),
        "lr_alpha": override_params(logistic, alpha=100),
        "lr_l1": override_params(logistic, C=0.001, penalty="l1"),
        "lr_class_weight": override_params(logistic, class_weight={"yes": 5}),
        "lr_one_feature": logistic | {"features": ["A"]},
        "lr_pca": logistic | {"pca": 2},
    }
    ensembles = {"lgbm_vote": VOTE | {"members": ["lgbm", "xgb", "lr"], "weights": [1, 0, 0]}}

    predictions = read_run_predictions(run_spec(make_table(), models=models, ensembles=ensembles))

    def are_equal(first_entry, second_entry):
        return predictions[f"{first_entry}:yes"].equals(predictions[f"{second_entry}:yes"])

    assert are_equal("lgbm_subsample", "lgbm_alias")
    assert are_equal("xgb", "xgb_legacy")
    assert are_equal("xgb", "xgb_softmax")
    assert are_equal("lr_c", "lr_alpha")
    assert are_equal("lgbm_vote", "lgbm")
    assert not are_equal("lgbm", "lgbm_subsample")
    assert not are_equal("lr", "lr_one_feature")
    assert not are_equal("lr", "lr_pca")
    assert predictions["lr_l1:yes"].std() < 0.05
    assert predictions["lr_class_weight:yes"].mean() > predictions["lr:yes"].mean() + 0.15


def test_log_transformed_target_is_predicted_in_its_original_units():
    frame = make_table("regression")
    frame["y"] = np.expm1(5 + frame.a)

    run = run_spec(frame, data={"transform": "log"}, models={"m": "linear_regression"})

    assert read_run_predictions(run).m.to_numpy() == pytest.approx(frame.y.to_numpy())


def test_log_transform_rejects_a_negative_target(snapshot):
    frame = make_table("regression")

    assert get_run_error(frame.assign(y=frame.a), data={"transform": "log"}) == snapshot


def test_row_weights_reach_members_metas_weight_search_and_metrics():
    """Rows of weight 0 with extreme targets must not change any score."""
    frame = make_table("regression").assign(w=np.arange(150) % 3, part=np.arange(150) % 5)
    corrupted_frame = frame.assign(y=frame.y.where(frame.w > 0, 1000 * frame.b))
    models = {"a": {"type": "linear", "features": ["a"]}, "all": "linear", "dummy": "dummy"}
    ensembles = {
        "pool": STACK,
        "stack": STACK | {"meta": "linear"},
        "vote": VOTE | {"weights": "greedy"},
    }
    spec = {
        "data": {"weight": "w"},
        "cv": {"column": "part"},
        "models": models,
        "ensembles": ensembles,
    }

    run = run_spec(frame, **spec)
    corrupted_run = run_spec(corrupted_frame, **spec)

    for entry in [*models, *ensembles]:
        assert get_mean_score(corrupted_run, entry) == pytest.approx(get_mean_score(run, entry))
    assert "w" not in run.result.data.columns


def test_class_with_one_row_gets_valid_probabilities():
    frame = make_table(row_count=100).assign(y=[2] * 50 + [5] * 49 + [9])
    models = {"xgb": XGB, "lgbm": LGBM, "svm": "svm"}
    ensembles = {"stack": STACK | {"meta": XGB}, "pool": STACK}

    run = run_spec(frame, models=models, ensembles=ensembles)

    probabilities = read_run_predictions(run)[["xgb:2", "xgb:5", "xgb:9"]]
    assert probabilities.sum(axis=1).to_numpy() == pytest.approx(1)
    assert len(run.result.entries) == 5
    assert np.isfinite(get_mean_score(run, "xgb", "log_loss"))
    assert len(run.result.notices) == 1


def test_training_fold_with_one_class_predicts_that_class():
    frame = make_table().assign(part=np.arange(150) % 2)
    frame.loc[frame.part == 0, "y"] = "no"

    run = run_spec(frame, cv={"column": "part"}, models={"xgb": XGB, "lr": "linear"})

    predictions = read_run_predictions(run)
    probabilities = predictions.loc[predictions.fold == 1, ["xgb:no", "lr:no"]]
    assert (probabilities == 1).all(axis=None)


def test_margin_classifiers_predict_the_most_probable_of_many_classes():
    frame = make_table(row_count=300)
    frame["y"] = pd.qcut(frame.a, 10, list("ABCDEFGHIJ"))
    models = {
        "svm": "linear_svm",
        "ada": override_params("adaboost", n_estimators=15),
        "bag": {"type": "bagging", "base": "svm"},
        "rbf": {"type": "adaboost", "base": {"type": "svm"}, "params": {"n_estimators": 2}},
    }

    run = run_spec(frame, models=models, ensembles={"vote": VOTE})

    assert not run.result.failures
    predictions = read_run_predictions(run)
    for entry in [*models, "vote"]:
        most_probable_columns = predictions.filter(regex=f"^{entry}:").idxmax(axis=1)
        assert (most_probable_columns == f"{entry}:" + predictions[entry]).all()


def test_model_learns_from_text_and_dates():
    rng = np.random.default_rng(0)
    sentiments = rng.choice(["great", "awful"], 400)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, 400), "D")
    reviews = []
    for sentiment in sentiments:
        noise_words = [f"w{number}" for number in rng.integers(0, 500, 6)]
        reviews.append(" ".join([*noise_words, sentiment]))
    sentiment_effect = np.where(sentiments == "great", 5, 0)
    weekend_effect = np.where(dates.day_of_week >= 5, 5, 0)
    y = sentiment_effect + weekend_effect + rng.random(400)
    frame = pd.DataFrame({"review": reviews, "when": dates, "y": y})

    run = run_spec(frame, models={"lgbm": "lightgbm"})
    ensemblecli.fit("spec.yaml", "m.ens")

    assert run.result.data.columns == {"review": "text", "when": "date"}
    assert get_mean_score(run, "lgbm", "r2") > 0.95
    assert ensemblecli.predict("m.ens", frame).prediction.to_numpy() == pytest.approx(y, abs=1.5)


def test_standalone_base_model_inherits_the_preprocessing():
    bagging = {"type": "bagging", "base": "decision_tree", "categories": "target", "pca": 2}

    spec = run_spec(make_table(mixed=True), models={"m": bagging}).result.spec

    assert spec["models"]["m_base"] == {"type": "decision_tree", "categories": "target", "pca": 2}
