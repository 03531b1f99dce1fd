"""Compare the reasons of a saved model with shap's permutation explainer, in error and in time.

Both sides use the model's background rows. The reference is shap itself, with many more
permutations on a few rows. shap must be installed.
"""

import argparse

import numpy as np
import pandas as pd
import shap
from harness import time_call

import ensemblecli

REFERENCE_ROW_COUNT = 8
REFERENCE_PERMUTATION_COUNT = 128
PERMUTATION_COUNTS = (1, 2, 4, 8, 16)


def build_background(model):
    """Return the fewest rows that have the same proportions as the model's background."""
    saved = model.saved
    unique_rows = np.unique(saved.background[:, saved.required_features], axis=0)
    counts = np.array([(saved.background == row).all(axis=1).sum() for row in unique_rows])
    return np.repeat(unique_rows, counts // np.gcd.reduce(counts), axis=0)


def compute_shap_values(model, rows, permutation_count, seed):
    """Explain `rows` with shap, which evaluates each permutation forward and in reverse."""
    target = model.saved.target

    def predict_output(values):
        if target.is_regression:
            return model.predict(values)
        return model.predict_proba(values)[:, target.positive]

    explainer = shap.PermutationExplainer(predict_output, build_background(model), seed=seed)
    evaluation_count = permutation_count * (2 * rows.shape[1] + 1)
    return explainer(rows.to_numpy(), max_evals=evaluation_count, silent=True).values


def compute_relative_error(effects, reference):
    differences = np.asarray(effects)[:REFERENCE_ROW_COUNT] - reference
    return np.linalg.norm(differences) / np.linalg.norm(reference)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a regression or binary model with only numeric columns")
    parser.add_argument("table")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--shap-rows", type=int, default=1000, help="its time is scaled to --rows")
    arguments = parser.parse_args()

    model = ensemblecli.load(arguments.model)
    frame = pd.read_csv(arguments.table, nrows=arguments.rows)
    rows = frame[list(model.feature_names_in_)].astype(float)
    reference = compute_shap_values(
        model, rows[:REFERENCE_ROW_COUNT], REFERENCE_PERMUTATION_COUNT, seed=0
    )

    effects, ens_seconds = time_call(model.effects, rows)
    ens_error = compute_relative_error(effects, reference)
    print(
        f"ens: {len(rows):,} rows in {ens_seconds:.1f} s, with a relative error of {ens_error:.3f}"
    )

    shap_rows = rows[: arguments.shap_rows]
    for permutation_count in PERMUTATION_COUNTS:
        shap_values, shap_seconds = time_call(
            compute_shap_values, model, shap_rows, permutation_count, seed=1
        )
        shap_error = compute_relative_error(shap_values, reference)
        time_ratio = shap_seconds / len(shap_rows) * len(rows) / ens_seconds
        order_count = 2 * permutation_count
        print(f"shap, {order_count} orders: error {shap_error:.3f}, in {time_ratio:.1f}x the time")
        if shap_error <= ens_error:
            break


if __name__ == "__main__":
    main()
