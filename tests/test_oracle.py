"""scikit-learn as the test oracle: the same computation gives the same numbers."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import optimize, special
from sklearn import ensemble, linear_model, metrics, model_selection
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from support import (
    FOREST,
    LGBM,
    STACK,
    TASKS,
    VOTE,
    XGB,
    load_dataset,
    make_table,
    read_run_predictions,
    run_spec,
)
from xgboost import XGBClassifier, XGBRegressor

import ensemblecli
from ensemblecli.data.splitting.splits import Rows
from ensemblecli.ensembles.default_meta import DefaultMetaRule
from ensemblecli.metrics import METRICS, Predictions
from ensemblecli.models.inputs import prepare_inputs
from ensemblecli.spec.schema import ModelSpec

MODELS = {"lr": "linear", "rf": FOREST, "xgb": XGB, "lgbm": LGBM}


def build_linear_reference(task):
    if task == "regression":
        return linear_model.Ridge()
    return linear_model.LogisticRegression(max_iter=1000)


def build_reference_members(task):
    """Return the scikit-learn estimators that are equivalent to MODELS, by name."""
    if task == "regression":
        forest_class = ensemble.RandomForestRegressor
        xgboost_class = XGBRegressor
        lightgbm_class = LGBMRegressor
    else:
        forest_class = ensemble.RandomForestClassifier
        xgboost_class = XGBClassifier
        lightgbm_class = LGBMClassifier
    tree_params = {"n_estimators": 8, "random_state": 0, "n_jobs": 1}
    return {
        "lr": make_pipeline(StandardScaler(), build_linear_reference(task)),
        "rf": forest_class(**tree_params),
        "xgb": xgboost_class(**tree_params),
        "lgbm": lightgbm_class(**tree_params, min_child_samples=5, verbose=-1),
    }


def convert_to_arrays(task, frame):
    """Return X and y, with labels encoded in sorted order."""
    X = frame.drop(columns="y").to_numpy()
    if task == "regression":
        return X, frame.y.to_numpy()
    label_codes, _ = pd.factorize(frame.y, sort=True)
    return X, label_codes


def select_outputs(task, predictions, value_column, probability_prefix):
    """Return the predicted values in a prediction table, or else its probability columns."""
    if task == "regression":
        return predictions[value_column].to_numpy()
    return predictions.filter(like=f"{probability_prefix}:").to_numpy()


# Models and ensembles


@pytest.mark.parametrize("task", TASKS)
def test_models_and_votes_match_cross_val_score(task):
    frame = make_table(task)
    X, y = convert_to_arrays(task, frame)
    references = build_reference_members(task)
    members = list(references.items())
    ensembles = {"soft": VOTE, "weighted": VOTE | {"weights": [3, 1, 1, 2]}}
    if task == "regression":
        metric_names = ["r2"]
        splitter_class = model_selection.RepeatedKFold
        build_soft_vote = ensemble.VotingRegressor
    else:
        metric_names = ["log_loss", "accuracy"]
        splitter_class = model_selection.RepeatedStratifiedKFold
        build_soft_vote = partial(ensemble.VotingClassifier, voting="soft")
        ensembles["hard"] = VOTE | {"vote": "hard"}
        references["hard"] = ensemble.VotingClassifier(members, voting="hard")
    references["soft"] = build_soft_vote(members)
    references["weighted"] = build_soft_vote(members, weights=[3, 1, 1, 2])

    run = run_spec(
        frame, models=MODELS, ensembles=ensembles, metrics=metric_names, cv={"repeats": 2}
    )

    cv = splitter_class(n_splits=5, n_repeats=2, random_state=0)
    for name, reference in references.items():
        metric = "accuracy" if name == "hard" else metric_names[0]
        scoring = "neg_log_loss" if metric == "log_loss" else metric
        expected = model_selection.cross_val_score(reference, X, y, cv=cv, scoring=scoring)
        expected *= METRICS[metric].sign
        score = run.result[name].scores[metric]
        assert score.folds == pytest.approx(expected, abs=1e-6), name
        assert score.std == pytest.approx(expected.std(), abs=1e-6), name


@pytest.mark.filterwarnings("ignore:The y_prob values")
@pytest.mark.parametrize("passthrough", [False, True], ids=["members", "passthrough"])
@pytest.mark.parametrize("task", TASKS)
def test_stack_matches_scikit_learn_in_a_run_and_once_saved(task, passthrough):
    frame = make_table(task)
    X, y = convert_to_arrays(task, frame)
    stack = STACK | {"meta": {"type": "linear", "scale": False}, "passthrough": passthrough}
    predictions = read_run_predictions(run_spec(frame, models=MODELS, ensembles={"stack": stack}))
    folds = predictions.fold.to_numpy()

    def predict_with_reference(train_rows, X_test):
        members = list(build_reference_members(task).items())
        options = {
            "final_estimator": build_linear_reference(task),
            "cv": model_selection.PredefinedSplit(folds[train_rows]),
            "passthrough": passthrough,
        }
        if task == "regression":
            reference = ensemble.StackingRegressor(members, **options)
            return reference.fit(X[train_rows], y[train_rows]).predict(X_test)
        reference = ensemble.StackingClassifier(members, **options)
        return reference.fit(X[train_rows], y[train_rows]).predict_proba(X_test)

    for fold in (0, 3):
        is_test = folds == fold
        actual = select_outputs(task, predictions[is_test], "stack", "stack")
        assert actual == pytest.approx(predict_with_reference(~is_test, X[is_test]), abs=2e-5)

    ensemblecli.fit("spec.yaml", "model.ens", entry="stack")
    new_frame = make_table(task, 20, seed=1)
    X_new, _ = convert_to_arrays(task, new_frame)
    new_predictions = ensemblecli.predict("model.ens", new_frame)
    actual = select_outputs(task, new_predictions, "prediction", "probability")
    assert actual == pytest.approx(predict_with_reference(slice(None), X_new), abs=2e-5)


def test_stack_with_inner_folds_and_a_booster_meta_matches_scikit_learn():
    frame = make_table()
    X, y = convert_to_arrays("binary", frame)
    stack = STACK | {"meta": XGB, "folds": 3}

    predictions = read_run_predictions(run_spec(frame, models=MODELS, ensembles={"stack": stack}))

    is_test = (predictions.fold == 1).to_numpy()
    members = build_reference_members("binary")
    reference = ensemble.StackingClassifier(
        list(members.items()),
        final_estimator=clone(members["xgb"]),
        cv=model_selection.StratifiedKFold(3, shuffle=True, random_state=0),
    )
    expected = reference.fit(X[~is_test], y[~is_test]).predict_proba(X[is_test])[:, 1]
    assert predictions["stack:yes"][is_test].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_blend_and_fold_average_match_a_direct_computation():
    frame = make_table("regression")
    X, y = convert_to_arrays("regression", frame)
    models = {"lr": "linear", "rf": FOREST, "folded": FOREST | {"refit": False}}
    blend = {"method": "blending", "members": ["lr", "rf"], "meta": "linear"}
    references = build_reference_members("regression")

    predictions = read_run_predictions(run_spec(frame, models=models, ensembles={"blend": blend}))

    folds = predictions.fold.to_numpy()
    is_test = folds == 0

    def fit_and_predict_reference(name, train_rows):
        return clone(references[name]).fit(X[train_rows], y[train_rows]).predict(X)

    split = model_selection.train_test_split(
        np.flatnonzero(~is_test), test_size=0.3, random_state=0
    )
    member_rows, meta_rows = map(np.sort, split)
    meta_inputs = np.column_stack(
        [fit_and_predict_reference(name, member_rows) for name in blend["members"]]
    )
    meta = build_linear_reference("regression").fit(meta_inputs[meta_rows], y[meta_rows])
    expected_blend = meta.predict(meta_inputs[is_test])
    assert predictions.blend[is_test].to_numpy() == pytest.approx(expected_blend)

    fold_predictions = [
        fit_and_predict_reference("rf", ~is_test & (folds != inner_fold))
        for inner_fold in range(1, 5)
    ]
    expected_average = np.mean(fold_predictions, axis=0)[is_test]
    assert predictions.folded[is_test].to_numpy() == pytest.approx(expected_average)


def test_votes_and_stacks_need_15_fits_per_model():
    models = MODELS | {"svm": "svm"}
    ensembles = {
        "vote": VOTE,
        "greedy": VOTE | {"weights": "greedy"},
        "grid": VOTE | {"weights": "grid"},
        "stack": STACK,
        "logits": STACK | {"meta": "linear", "inputs": "logits"},
        "boosted": STACK | {"meta": XGB, "passthrough": True},
    }

    result = run_spec(make_table(), models=models, ensembles=ensembles).result

    assert result.fits == {"trained": 15 * len(models), "cached": 0}
    assert ensemblecli.check("spec.yaml").fits == {"planned": 15 * len(models)}


# The default meta model, against a general optimizer on the loss in docs/methods.md


def make_weighted_dataset(task, rng):
    return load_dataset(make_table(task, 300).assign(w=rng.uniform(0.2, 3, 300)), weight="w")


def assert_default_meta_matches(data, member_predictions, expected_weights, expected_predictions):
    meta = DefaultMetaRule().learn(member_predictions, data)
    predictions = meta.combine(member_predictions, data.features, np.arange(len(data)))
    assert meta.weights == pytest.approx(expected_weights, abs=1e-3)
    assert predictions == pytest.approx(expected_predictions, abs=2e-3)


def test_default_meta_minimizes_the_documented_regression_loss():
    rng = np.random.default_rng(0)
    data = make_weighted_dataset("regression", rng)
    row_weights = data.weight / data.weight.mean()
    member_predictions = [data.y + rng.normal(0, noise_std, 300) for noise_std in (1, 1.5, 2)]
    best_member_mse = min(
        np.average((predictions - data.y) ** 2, weights=row_weights)
        for predictions in member_predictions
    )

    def compute_loss(weights):
        squared_error = row_weights @ (weights @ member_predictions - data.y) ** 2
        return squared_error / best_member_mse + 10 * weights @ weights

    best_weights = optimize.minimize(
        compute_loss,
        x0=np.full(3, 0.3),
        bounds=[(0, None)] * 3,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-10,
    ).x

    expected_predictions = best_weights @ member_predictions
    assert_default_meta_matches(data, member_predictions, best_weights, expected_predictions)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_default_meta_minimizes_the_documented_classification_loss(task):
    rng = np.random.default_rng(0)
    data = make_weighted_dataset(task, rng)
    row_weights = data.weight / data.weight.mean()
    class_count = len(data.target.classes)
    one_hot = np.eye(class_count)[data.y]
    member_predictions = []
    for signal in (4, 3, 2):
        logits = signal * one_hot + rng.normal(0, 3, one_hot.shape) + np.arange(class_count)
        member_predictions.append(special.softmax(logits, axis=1))
    log_probabilities = np.log(np.array(member_predictions) + 1e-4)

    def pool_predictions(weights, offsets):
        return special.softmax(np.tensordot(weights, log_probabilities, axes=1) + offsets, axis=1)

    def compute_loss(parameters):
        weights, offsets = np.split(parameters, [3])
        probabilities = pool_predictions(weights, offsets)
        log_loss = metrics.log_loss(data.y, probabilities, sample_weight=row_weights)
        penalty = 2 * ((weights - 1 / 3) ** 2).sum() + 10 * (offsets**2).sum()
        return log_loss * len(data) + penalty

    best_parameters = optimize.minimize(
        compute_loss,
        x0=np.full(3 + class_count, 0.3),
        bounds=[(0, None)] * 3 + [(None, None)] * class_count,
        tol=1e-10,
    ).x

    best_weights, best_offsets = np.split(best_parameters, [3])
    expected_predictions = pool_predictions(best_weights, best_offsets)
    assert_default_meta_matches(data, member_predictions, best_weights, expected_predictions)


# Preprocessing


def test_preprocessing_matches_a_pipeline():
    frame = make_table("regression", mixed=True)
    column_transformer = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list("abcd")),
        (OneHotEncoder(), ["colour"]),
    )
    reference = make_pipeline(column_transformer, build_linear_reference("regression"))
    cv = model_selection.KFold(5, shuffle=True, random_state=0)

    predictions = read_run_predictions(run_spec(frame))

    expected = model_selection.cross_val_predict(reference, frame, frame.y, cv=cv)
    assert predictions.lr.to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("task", TASKS)
def test_target_encoding_matches_scikit_learn_up_to_standardization(task):
    X = pd.DataFrame({"code": [f"c{row % 23}" for row in range(300)]})
    data = load_dataset(X.assign(y=make_table(task, 300).y))
    all_rows = np.arange(300)
    folds = [Rows.from_index(all_rows[start::4]) for start in range(4)]
    target_type = "continuous" if task == "regression" else task
    targets = np.eye(3)[data.y] if task == "multiclass" else data.y

    def encode_with_reference(train_rows):
        """Return each level's distance from the overall mean, in target standard deviations."""
        encoder = TargetEncoder(target_type=target_type, smooth=10)
        encoder.fit(X.iloc[train_rows], data.y[train_rows])
        return (encoder.transform(X) - encoder.target_mean_) / targets.std(axis=0)

    model = ModelSpec(type="xgboost", categories="target")
    preprocessed = prepare_inputs(model, data, Rows.concatenate(folds))

    inference_inputs = preprocessed.preprocessor.transform(data.features, all_rows)
    assert inference_inputs == pytest.approx(encode_with_reference(all_rows))
    for fold in folds:  # Training inputs are cross-fitted.
        expected = encode_with_reference(np.setdiff1d(all_rows, fold.index))
        assert preprocessed.inputs[fold.index] == pytest.approx(expected[fold.index])


# Metrics


def compute_specificity(y_true, y_pred, *, average, sample_weight):
    matrices = metrics.multilabel_confusion_matrix(y_true, y_pred, sample_weight=sample_weight)
    specificities = matrices[:, 0, 0] / matrices[:, 0].sum(axis=1)
    return specificities[1] if average == "binary" else specificities.mean()


def build_classification_references(y, probabilities):
    """Return, by metric name, a function of `sample_weight` that computes the expected score."""
    class_count = probabilities.shape[1]
    labels = probabilities.argmax(axis=1)
    if class_count == 2:
        average = "binary"
        ranking_arguments = (y, probabilities[:, 1])
    else:
        average = "macro"
        ranking_arguments = (np.eye(class_count)[y], probabilities)
    averaging = {"average": average, "zero_division": 0}
    return {
        "accuracy": partial(metrics.accuracy_score, y, labels),
        "balanced_accuracy": partial(metrics.balanced_accuracy_score, y, labels),
        "f1": partial(metrics.f1_score, y, labels, **averaging),
        "precision": partial(metrics.precision_score, y, labels, **averaging),
        "recall": partial(metrics.recall_score, y, labels, **averaging),
        "mcc": partial(metrics.matthews_corrcoef, y, labels),
        "kappa": partial(metrics.cohen_kappa_score, y, labels),
        "quadratic_kappa": partial(
            metrics.cohen_kappa_score, y, labels, weights="quadratic", labels=range(class_count)
        ),
        "specificity": partial(compute_specificity, y, labels, average=average),
        "roc_auc": partial(metrics.roc_auc_score, *ranking_arguments),
        "average_precision": partial(metrics.average_precision_score, *ranking_arguments),
        "log_loss": partial(metrics.log_loss, y, probabilities),
        "brier": partial(metrics.brier_score_loss, y, probabilities),
    }


def build_regression_references(y, y_pred):
    """Return, by metric name, a function of `sample_weight` that computes the expected score."""
    return {
        "rmse": partial(metrics.root_mean_squared_error, y, y_pred),
        "mae": partial(metrics.mean_absolute_error, y, y_pred),
        "r2": partial(metrics.r2_score, y, y_pred),
        "mape": partial(metrics.mean_absolute_percentage_error, y, y_pred),
        "poisson_deviance": partial(metrics.mean_poisson_deviance, y, y_pred),
        "rmsle": partial(metrics.root_mean_squared_log_error, y, y_pred),
    }


@given(seed=st.integers(0, 10_000), class_count=st.sampled_from([0, 2, 4]))
def test_metrics_match_scikit_learn(seed, class_count):
    """A `class_count` of 0 means regression."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.1, 2, 40)
    if class_count:
        y = np.append(np.arange(class_count), rng.integers(0, class_count, 40 - class_count))
        counts = rng.integers(1, 5, (40, class_count))  # Few distinct values, so there are ties.
        outputs = counts / counts.sum(axis=1, keepdims=True)
        references = build_classification_references(y, outputs)
    else:
        y, outputs = rng.uniform(1, 9, (2, 40))
        references = build_regression_references(y, outputs)

    predictions = Predictions(y, outputs, weights, positive=1 if class_count == 2 else None)

    for name, reference in references.items():
        assert METRICS[name](predictions) == pytest.approx(reference(sample_weight=weights)), name
