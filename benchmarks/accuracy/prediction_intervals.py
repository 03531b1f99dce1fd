"""Compare prediction intervals on unseen rows with MAPIE's cross-conformal method on LightGBM.

manifest.py describes the directory, of which only the regression tables are used. Both sides are
timed in this process, from fitting to the last interval, one level at a time. MAPIE must be
installed.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from harness import time_call
from lightgbm import LGBMRegressor
from manifest import TEST_FRACTION, read_manifest
from mapie.regression import CrossConformalRegressor
from scipy.stats import gmean
from sklearn.model_selection import KFold, train_test_split

import ensemblecli

CONFIDENCE_LEVELS = (0.8, 0.9)
LIGHTGBM_SPEC = {"models": {"lgbm": {"type": "lightgbm", "refit": False}}}
AGGREGATIONS = {
    "coverage": "mean",
    "MAPIE coverage": "mean",
    "score ratio": gmean,
    "time ratio": gmean,
}


def predict_ens_intervals(spec, train, test, level):
    """Return the lower and upper bounds for `test`, with shape `(row_count, 2)`."""
    options = ensemblecli.Options(cache=False)
    fit_result = ensemblecli.fit(
        spec | {"interval": level}, data=train, target="y", options=options
    )
    return fit_result.model.predict_interval(test)


def predict_mapie_intervals(train, test, level):
    """Return the lower and upper bounds for `test`, with shape `(row_count, 2)`."""
    features = pd.concat([train, test]).drop(columns="y")
    for name in features.select_dtypes(exclude="number"):
        features[name] = features[name].astype("category").cat.codes
    X_train, X_test = np.split(features.to_numpy(float), [len(train)])

    cv = KFold(5, shuffle=True, random_state=0)
    model = CrossConformalRegressor(LGBMRegressor(verbose=-1), level, cv=cv)
    _, bounds_by_level = model.fit_conformalize(X_train, train.y).predict_interval(X_test)
    return bounds_by_level[:, :, 0]


def evaluate_intervals(bounds, y_true, level):
    """Return the coverage and Winkler's interval score."""
    lower, upper = bounds.T
    distance_outside = np.maximum(lower - y_true, 0) + np.maximum(y_true - upper, 0)
    coverage = np.mean(distance_outside == 0)
    interval_score = np.mean(upper - lower + 2 / (1 - level) * distance_outside)
    return coverage, interval_score


def compare_intervals(spec, train, test, level):
    """Return the figures of AGGREGATIONS for one table and level."""
    ens_bounds, ens_seconds = time_call(predict_ens_intervals, spec, train, test, level)
    mapie_bounds, mapie_seconds = time_call(predict_mapie_intervals, train, test, level)

    y_true = test.y.to_numpy()
    ens_coverage, ens_score = evaluate_intervals(ens_bounds, y_true, level)
    mapie_coverage, mapie_score = evaluate_intervals(mapie_bounds, y_true, level)
    return {
        "coverage": ens_coverage,
        "MAPIE coverage": mapie_coverage,
        "score ratio": ens_score / mapie_score,
        "time ratio": ens_seconds / mapie_seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--portfolio", action="store_true", help="instead of one LightGBM")
    arguments = parser.parse_args()
    spec = {} if arguments.portfolio else LIGHTGBM_SPEC

    records = []
    for table in read_manifest(arguments.directory):
        if not table.is_regression:
            continue
        frame = pd.read_csv(table.path).drop(columns=table.dropped_columns)
        frame = frame.rename(columns={table.target: "y"}).dropna(subset="y")
        train, test = train_test_split(frame, test_size=TEST_FRACTION, random_state=0)
        for level in CONFIDENCE_LEVELS:
            figures = compare_intervals(spec, train, test, level)
            records.append({"level": level, "table": table.name, **figures})

    results = pd.DataFrame(records).set_index(["level", "table"]).sort_index()
    print(results.round(3).to_string(), end="\n\n")
    print(results.groupby("level").agg(AGGREGATIONS).round(3))


if __name__ == "__main__":
    main()
