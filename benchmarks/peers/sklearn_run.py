"""The peer of speed.py: the work of `ens run`, as a careful scikit-learn user would write it.

Usage: sklearn_run.py TABLE TARGET TASK MODELS PLACEMENT [DROPPED...]

PLACEMENT is the level that gets n_jobs: the outer `folds`, the `ensemble`, or the `model`.
The output is a JSON object with the mean score of each model and ensemble.
"""

import json
import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from xgboost import XGBClassifier, XGBRegressor

# As in ens, a category with more levels than its model's limit is target-encoded.
MAX_ONE_HOT_LEVELS = 100
MAX_BOOSTER_LEVELS = 255
REGRESSION_METRICS = ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
CLASSIFICATION_METRICS = ["roc_auc", "neg_log_loss", "accuracy"]


class Preprocessing:
    """The columns of a table by type, from which each model's pipeline is built."""

    def __init__(self, features, is_regression):
        self.features = features
        self.is_regression = is_regression
        self.categorical_columns = list(features.select_dtypes(exclude="number"))
        self.numeric_columns = [name for name in features if name not in self.categorical_columns]

    def build_matrix(self):
        """Return the features as an array, or as a DataFrame if there are categories."""
        if not self.categorical_columns:
            return self.features.to_numpy()
        return self.features.astype(dict.fromkeys(self.categorical_columns, "category"))

    def build_scaling_steps(self):
        if self.features[self.numeric_columns].isna().any(axis=None):
            return [SimpleImputer(), StandardScaler()]
        return [StandardScaler()]

    def build_pipeline(self, model, *, max_levels, encoder="passthrough", numeric_steps=()):
        """Return `model` behind only the preprocessing that this table needs.

        `encoder` encodes the categories of up to `max_levels` levels. With "passthrough", the
        model receives them as pandas categories.
        """
        if not self.categorical_columns:
            return make_pipeline(*numeric_steps, model) if numeric_steps else model

        high_cardinality = [
            name for name in self.categorical_columns if self.features[name].nunique() > max_levels
        ]
        low_cardinality = [
            name for name in self.categorical_columns if name not in high_cardinality
        ]
        if not high_cardinality and encoder == "passthrough":
            return model

        numeric_transformer = make_pipeline(*numeric_steps) if numeric_steps else "passthrough"
        target_encoder = TargetEncoder(target_type="continuous" if self.is_regression else "auto")
        transformer = make_column_transformer(
            (numeric_transformer, self.numeric_columns),
            (encoder, low_cardinality),
            (target_encoder, high_cardinality),
        )
        if encoder == "passthrough":
            transformer.set_output(transform="pandas")
        return make_pipeline(transformer, model)


def build_linear_model(is_regression):
    return Ridge() if is_regression else LogisticRegression(max_iter=1000)


def build_models(preprocessing, is_regression, n_jobs):
    """Return every model that MODELS can name, each with its preprocessing."""
    forest_class = (
        ensemble.RandomForestRegressor if is_regression else ensemble.RandomForestClassifier
    )
    xgboost_class = XGBRegressor if is_regression else XGBClassifier
    lightgbm_class = LGBMRegressor if is_regression else LGBMClassifier
    return {
        "lr": preprocessing.build_pipeline(
            build_linear_model(is_regression),
            max_levels=MAX_ONE_HOT_LEVELS,
            encoder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            numeric_steps=preprocessing.build_scaling_steps(),
        ),
        "rf": preprocessing.build_pipeline(
            forest_class(random_state=0, n_jobs=n_jobs),
            max_levels=np.inf,
            encoder=OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        ),
        "xgb": preprocessing.build_pipeline(
            xgboost_class(random_state=0, n_jobs=n_jobs, enable_categorical=True),
            max_levels=MAX_BOOSTER_LEVELS,
        ),
        "lgbm": preprocessing.build_pipeline(
            lightgbm_class(random_state=0, n_jobs=n_jobs, verbose=-1),
            max_levels=MAX_BOOSTER_LEVELS,
        ),
    }


def build_ensembles(members, is_regression, n_jobs):
    meta_model = build_linear_model(is_regression)
    if is_regression:
        vote = ensemble.VotingRegressor(members, n_jobs=n_jobs)
        stack = ensemble.StackingRegressor(members, meta_model, cv=4, n_jobs=n_jobs)
    else:
        vote = ensemble.VotingClassifier(members, voting="soft", n_jobs=n_jobs)
        stack = ensemble.StackingClassifier(members, meta_model, cv=4, n_jobs=n_jobs)
    return {"vote": vote, "stack": stack}


def compute_mean_score(estimator, X, y, is_regression, n_jobs):
    """Cross-validate on three metrics, as ens does, and return the mean of the first."""
    splitter_class = KFold if is_regression else StratifiedKFold
    metrics = REGRESSION_METRICS if is_regression else CLASSIFICATION_METRICS
    cv = splitter_class(5, shuffle=True, random_state=0)
    fold_scores = cross_validate(estimator, X, y, cv=cv, scoring=metrics, n_jobs=n_jobs)
    return fold_scores[f"test_{metrics[0]}"].mean()


def main():
    path, target, task, model_names, placement, *dropped_columns = sys.argv[1:]
    is_regression = task == "regression"
    n_jobs = {"folds": 1, "ensemble": 1, "model": 1} | {placement: -1}

    features = pd.read_csv(path).drop(columns=dropped_columns).dropna(subset=target)
    targets = features.pop(target)
    y = targets.to_numpy() if is_regression else pd.factorize(targets, sort=True)[0]
    preprocessing = Preprocessing(features, is_regression)
    X = preprocessing.build_matrix()

    models = build_models(preprocessing, is_regression, n_jobs["model"])
    members = [(name, models[name]) for name in model_names.split(",")]
    ensembles = build_ensembles(members, is_regression, n_jobs["ensemble"])

    # A single model has no ensemble to take n_jobs, so its folds take it.
    member_fold_jobs = -1 if placement == "ensemble" else n_jobs["folds"]
    scores = {}
    for name, estimator in members:
        scores[name] = compute_mean_score(estimator, X, y, is_regression, member_fold_jobs)
    for name, estimator in ensembles.items():
        scores[name] = compute_mean_score(estimator, X, y, is_regression, n_jobs["folds"])
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
