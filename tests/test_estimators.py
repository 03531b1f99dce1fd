"""EnsClassifier and EnsRegressor follow scikit-learn's estimator protocol."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import make_table

from ensemblecli import EnsClassifier, EnsRegressor, TrainingWarning

LINEAR_SPEC = {"models": {"lr": "linear"}}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator_class", [EnsClassifier, EnsRegressor])
def test_estimator_passes_scikit_learns_checks(estimator_class):
    checks = check_estimator(estimator_class(LINEAR_SPEC), on_fail=None)

    failures = {
        check["check_name"]: check["exception"] for check in checks if check["status"] == "failed"
    }
    assert failures == {}


def test_classifier_cross_validates_on_a_mixed_table():
    frame = make_table(mixed=True)

    scores = cross_val_score(EnsClassifier(LINEAR_SPEC), frame.drop(columns="y"), frame.y)

    assert scores.mean() > 0.6


def test_regressor_cross_validates_in_a_pipeline():
    frame = make_table("regression")
    pipeline = make_pipeline(StandardScaler(), EnsRegressor(LINEAR_SPEC))

    scores = cross_val_score(pipeline, frame.drop(columns="y"), frame.y)

    assert scores.mean() > 0.1


def test_regressor_uses_a_column_of_consecutive_integers():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(100), rng.normal(size=100)])
    y = X[:, 0] + rng.normal(scale=5, size=100)

    assert EnsRegressor(LINEAR_SPEC).fit(X, y).score(X, y) > 0.9


def test_regressor_uses_an_entity_column_but_not_the_columns_that_its_spec_excludes():
    rng = np.random.default_rng(0)
    codes = np.arange(200) // 4
    X = pd.DataFrame(rng.random((200, 3)), columns=["a", "dropped", "weight"])
    X["patient_id"] = [f"p{code}" for code in codes]
    y = rng.normal(size=50)[codes] + rng.normal(scale=0.1, size=200)
    spec = LINEAR_SPEC | {"data": {"drop": ["dropped"], "weight": "weight"}}

    model = EnsRegressor(spec).fit(X, y).model_

    assert list(model.feature_names_in_) == ["a", "patient_id"]


def test_notice_is_a_warning_at_the_call_of_fit():
    frame = make_table("regression")
    X = frame.drop(columns="y").assign(version=1)

    with pytest.warns(TrainingWarning, match="constant: version") as caught_warnings:
        EnsRegressor(LINEAR_SPEC).fit(X, frame.y)

    assert caught_warnings.pop(TrainingWarning).filename == __file__
