"""Compare meta-models for stacking, each by its error relative to the best member.

manifest.py describes the directory of tables. Each table is sampled down to --rows rows.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from harness import add_models_argument
from manifest import add_sets_argument, read_manifest
from scipy.stats import gmean

import ensemblecli

SHALLOW_XGBOOST = {"type": "xgboost", "params": {"max_depth": 2, "n_estimators": 30}}
ENSEMBLES = {
    "default": {"method": "stacking"},
    "linear": {"method": "stacking", "meta": "linear"},
    "linear_logits": {"method": "stacking", "meta": "linear", "inputs": "logits"},
    "xgboost": {"method": "stacking", "meta": SHALLOW_XGBOOST},
    "soft_vote": {"method": "voting"},
}


def compute_error_ratios(table, max_rows, models):
    """Return each ensemble's cross-validated error, divided by that of the best of `models`."""
    frame = table.read()
    frame = frame.sample(min(max_rows, len(frame)), random_state=0)
    ensembles = dict(ENSEMBLES)
    if table.is_regression:  # Regression has no logits.
        ensembles["linear_logits"] = ensembles["linear"]
    spec = {
        "data": {"target": table.target, "drop": table.dropped_columns},
        "cv": {"group": table.group_column, "time": table.time_column},
        "metrics": [table.error_metric],
        "models": models,
        "ensembles": ensembles,
    }

    with tempfile.TemporaryDirectory() as output_directory:
        result = ensemblecli.run(spec, data=frame, out=output_directory).result

    errors = {entry.name: entry.scores[result.metric].mean for entry in result.entries}
    best_member_error = min(errors[name] for name in models)
    return {name: errors[name] / best_member_error for name in ensembles}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, default=4000)
    add_sets_argument(parser)
    add_models_argument(parser)
    arguments = parser.parse_args()

    ratios_by_table = {
        table.path.name: compute_error_ratios(table, arguments.rows, arguments.models)
        for table in read_manifest(arguments.directory, arguments.table_names)
    }
    ratios = pd.DataFrame(ratios_by_table).T
    summary = {
        "geometric mean": ratios.apply(gmean),
        "worst": ratios.max(),
        "tables lost": (ratios > 1).sum(),
    }
    print(pd.concat([ratios, pd.DataFrame(summary).T]).round(3).to_string())


if __name__ == "__main__":
    main()
