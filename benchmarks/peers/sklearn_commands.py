"""The baselines of timing/commands.py: the vote of spec.yaml, in pandas and scikit-learn.

Usage: sklearn_commands.py read|validate|fit|load|predict

The imports are lazy, so that the time of a step includes only the libraries that it needs.
"""

import json
import sys
from pathlib import Path

import pandas as pd
lazy import joblib
lazy import lightgbm
lazy from sklearn import compose, ensemble, linear_model, naive_bayes, pipeline, preprocessing
lazy from sklearn.feature_extraction.text import TfidfVectorizer
lazy from sklearn.model_selection import cross_val_predict

MODEL_PATH = "peer.joblib"


def build_estimator(model_spec):
    """Return the estimator for one model of the spec."""
    if isinstance(model_spec, str):
        model_spec = {"type": model_spec}
    params = model_spec.get("params", {})
    if model_spec["type"] == "lightgbm":
        return lightgbm.LGBMClassifier(**params, verbose=-1)
    if model_spec["type"] == "naive_bayes":
        return naive_bayes.GaussianNB()
    return linear_model.LogisticRegression(alpha=1 / params.get("C", 1), max_iter=1000)


def build_voting_pipeline(X):
    """Return the soft vote of the spec's models, with preprocessing for the columns of `X`."""
    transformers = [(preprocessing.OneHotEncoder(handle_unknown="ignore"), ["shop"])]
    if "note" in X:
        transformers.append((TfidfVectorizer(), "note"))
    preprocessor = compose.make_column_transformer(
        *transformers, remainder=preprocessing.StandardScaler()
    )

    model_specs = json.loads(Path("spec.yaml").read_text())["models"]
    estimators = [(name, build_estimator(model_spec)) for name, model_spec in model_specs.items()]
    vote = ensemble.VotingClassifier(estimators, voting="soft")
    return pipeline.make_pipeline(preprocessor, vote)


def main(step):
    if step == "load":
        joblib.load(MODEL_PATH)
        return

    X = pd.read_csv("table.csv")
    y = X.pop("y")
    if step == "validate":
        cross_val_predict(build_voting_pipeline(X), X, y, method="predict_proba")
    elif step == "fit":
        joblib.dump(build_voting_pipeline(X).fit(X, y), MODEL_PATH)
    elif step == "predict":
        probabilities = joblib.load(MODEL_PATH).predict_proba(X)
        output = pd.DataFrame(probabilities).assign(prediction=probabilities.argmax(axis=1))
        output.to_csv("peer.csv")


if __name__ == "__main__":
    main(sys.argv[1])
