"""Train candidate portfolio members on many tables, and store their predictions.

manifest.py describes the directories of tables, and splits them. For each table and candidate,
--work gets the out-of-fold predictions, the test predictions and the CPU seconds. Existing results
are kept. select_portfolio.py evaluates portfolios on these files without training again.
"""

import argparse
import time
import warnings
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from manifest import add_sets_argument, read_manifest
from portfolio.candidates import build_candidates
from threadpoolctl import threadpool_limits

from ensemblecli.data.load import load_data, load_test_table
from ensemblecli.data.splitting.splits import make_outer_folds
from ensemblecli.models.fit import fit_model
from ensemblecli.portfolio.shape import DataShape
from ensemblecli.spec.load import load_request
from ensemblecli.spec.schema import ModelSpec


def cross_validate_candidate(model, dataset, folds, test_table):
    """Return the `held_out` predictions, the fold models' mean `test` predictions, and `seconds`.

    `seconds` is the CPU time of fitting and of predicting the held-out rows.
    """
    test_rows = np.arange(len(test_table.y_true))
    held_out_predictions = []
    test_predictions = []
    cpu_seconds = 0.0
    for split in folds.splits:
        start_time = time.process_time()
        validation_rows = split.test if model.early_stopping else None
        fold_model = fit_model(model, dataset, split.train, [validation_rows])[validation_rows]
        held_out_predictions.append(fold_model.predict(dataset.features, split.test.index))
        cpu_seconds += time.process_time() - start_time

        test_predictions.append(fold_model.predict(test_table.features, test_rows))
    return {
        "held_out": np.concatenate(held_out_predictions),
        "test": np.mean(test_predictions, axis=0),
        "seconds": cpu_seconds,
    }


def train_candidates(table, directory, patterns):
    """Write truth.npz to `directory`, and CANDIDATE.npz for each candidate matching `patterns`."""
    if not (directory / "test.csv").exists():
        table.write_split(directory)
    data_spec = {
        "path": str(directory / "train.csv"),
        "test": str(directory / "test.csv"),
        "target": table.target,
        "task": "regression" if table.is_regression else "classification",
    }
    request = load_request({"data": data_spec})
    loaded = load_data(request)
    dataset = loaded.data
    test_table = load_test_table(request.spec, loaded)

    folds = make_outer_folds(dataset, request.spec.cv)
    held_out_rows = np.concatenate([split.test.index for split in folds.splits])
    np.savez(
        directory / "truth.npz", held_out=dataset.y_true[held_out_rows], test=test_table.y_true
    )

    is_nonnegative = DataShape.from_dataset(dataset, folds.fold_count, "fast").is_nonnegative
    for name, model_keys in build_candidates(dataset, folds.fold_count).items():
        output_path = directory / f"{name}.npz"
        if output_path.exists() or not any(fnmatch(name, pattern) for pattern in patterns):
            continue
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            model = ModelSpec(**model_keys, nonnegative=is_nonnegative)
            np.savez(output_path, **cross_validate_candidate(model, dataset, folds, test_table))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    add_sets_argument(parser)
    parser.add_argument("--candidates", nargs="*", default=["*"], help="glob patterns of names")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()

    work_directory = arguments.work.resolve()
    Parallel(n_jobs=arguments.jobs)(
        delayed(train_candidates)(table, work_directory / table.name, arguments.candidates)
        for directory in arguments.directories
        for table in read_manifest(directory, arguments.table_names)
    )


if __name__ == "__main__":
    main()
