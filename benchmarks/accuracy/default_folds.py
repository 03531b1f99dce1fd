"""Compare the error that the default folds report with the error in deployment, by simulation.

It uses only the documented API, so another release can run it too. The model is one LightGBM.
"""

import argparse
import tempfile
import warnings

import numpy as np
from accuracy import group_tables, time_tables

import ensemblecli

SCENARIOS = group_tables.SCENARIOS | time_tables.SCENARIOS
INDEPENDENT_SCENARIOS = {*group_tables.INDEPENDENT_SCENARIOS, *time_tables.INDEPENDENT_SCENARIOS}
SPEC = {"data": {"target": "y"}, "metrics": ["rmse"], "models": {"m": "lightgbm"}}
OPTIMISTIC_RATIO = 0.8


def evaluate_table(table, deployment):
    """Return the reported RMSE over the deployment's, and whether the folds are plain."""
    options = ensemblecli.Options(jobs=1, cache=False)
    with tempfile.TemporaryDirectory() as directory:
        result = ensemblecli.run(SPEC, data=table, out=directory, options=options).result
    model = ensemblecli.fit(SPEC, data=table, options=options).model
    with warnings.catch_warnings(action="ignore"):  # Drift notices.
        residuals = np.asarray(model.predict(deployment)) - deployment.y.to_numpy()
    ratio = result["m"].scores["rmse"].mean / np.sqrt(np.mean(residuals**2))
    return ratio, result.cv.design == "5-fold"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[400, 1500, 5000])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000, 1001])
    parser.add_argument("--scenarios", nargs="+", default=list(SCENARIOS), choices=SCENARIOS)
    arguments = parser.parse_args()

    all_ratios = []
    are_independent_plain = []
    for name in arguments.scenarios:
        outcomes = [
            evaluate_table(*SCENARIOS[name](np.random.default_rng([seed, row_count]), row_count))
            for row_count in arguments.rows
            for seed in arguments.seeds
        ]
        ratios, are_plain = zip(*outcomes, strict=True)
        all_ratios += ratios
        if name in INDEPENDENT_SCENARIOS:
            are_independent_plain += are_plain
        print(
            f"{name}: reported/true {min(ratios):.2f} to {max(ratios):.2f}, "
            f"median {np.median(ratios):.2f}; plain folds in {sum(are_plain)} of {len(ratios)}",
            flush=True,
        )

    optimistic_count = sum(ratio < OPTIMISTIC_RATIO for ratio in all_ratios)
    print(f"under {OPTIMISTIC_RATIO} of the true error: {optimistic_count} of {len(all_ratios)}")
    changed_count = are_independent_plain.count(False)
    print(f"independent, without plain folds: {changed_count} of {len(are_independent_plain)}")


if __name__ == "__main__":
    main()
