"""Compare the test error and the process time of `ens fit` with AutoGluon's.

manifest.py describes the directory of tables. Measurements are kept in --work, so that either side
can be rerun alone.
"""

import argparse
import json
import shutil
from pathlib import Path

import pandas as pd
from harness import ENS, PEERS_DIRECTORY, measure_command
from manifest import add_sets_argument, read_manifest
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error

PEER_SCRIPT = PEERS_DIRECTORY / "autogluon_fit.py"
AUTOGLUON_PRESETS = {"fast": "medium_quality", "best": "best_quality"}
"""For each preset of ens, the preset of AutoGluon that it is compared with."""


def compute_test_error(table, y_true, predictions_path):
    """Return the RMSE or the log loss of a file in the format of `ens predict`."""
    predictions = pd.read_csv(predictions_path)
    if table.is_regression:
        return root_mean_squared_error(y_true, predictions["prediction"])

    labels = y_true.astype(str)
    classes = sorted(labels.unique())
    probabilities = predictions[[f"probability:{label}" for label in classes]].to_numpy()
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
    return log_loss(labels, probabilities, labels=classes)


def measure_autogluon(table, directory, preset, python):
    """Fit AutoGluon, write its test predictions to PRESET.csv, and return the fit's `seconds`."""
    model_directory = directory / preset
    shutil.rmtree(model_directory, ignore_errors=True)
    arguments = [directory, table.target, table.task, preset]
    seconds = measure_command([python, PEER_SCRIPT, "fit", *arguments]).seconds
    measure_command([python, PEER_SCRIPT, "predict", *arguments])
    shutil.rmtree(model_directory)
    return {"seconds": seconds}


def measure_ens(table, directory, preset, *, cross_validate):
    """Fit ens, write its test predictions to PRESET.csv, and return the fit's `seconds`.

    With `cross_validate`, the result also has the error that `ens run` reports, as `cv`.
    """
    arguments = [
        directory / "train.csv",
        "--target",
        table.target,
        "--preset",
        preset,
        "--no-cache",
    ]
    model_path = directory / f"{preset}.ens"
    predictions_path = directory / f"{preset}.csv"
    record = {"seconds": measure_command([*ENS, "fit", *arguments, "-o", model_path]).seconds}
    measure_command([*ENS, "predict", model_path, directory / "test.csv", "-o", predictions_path])

    if cross_validate:
        run = measure_command([*ENS, "run", *arguments, "--format", "json"], cwd=directory)
        result = json.loads(run.stdout)
        pick = next(entry for entry in result["entries"] if entry["name"] == result["pick"])
        record["cv"] = pick["scores"][table.error_metric]["mean"]
    return record


def benchmark_table(table, directory, arguments):
    """Write PRESET.json to `directory` for each preset of each side that is measured."""
    y_true = table.write_split(directory)
    for ens_preset in arguments.presets:
        records = {}
        if not arguments.skip_ens:
            records[ens_preset] = measure_ens(
                table, directory, ens_preset, cross_validate=arguments.cv
            )
        if arguments.autogluon:
            preset = AUTOGLUON_PRESETS[ens_preset]
            records[preset] = measure_autogluon(table, directory, preset, arguments.autogluon)

        for preset, record in records.items():
            record["error"] = compute_test_error(table, y_true, directory / f"{preset}.csv")
            (directory / f"{preset}.json").write_text(json.dumps(record))


def print_summary(directories, ens_preset):
    """Print a row for each table that both sides have been measured on."""
    autogluon_preset = AUTOGLUON_PRESETS[ens_preset]
    rows = {}
    for directory in directories:
        ens_path = directory / f"{ens_preset}.json"
        autogluon_path = directory / f"{autogluon_preset}.json"
        if not (ens_path.exists() and autogluon_path.exists()):
            continue
        ens = json.loads(ens_path.read_text())
        autogluon = json.loads(autogluon_path.read_text())
        rows[directory.name] = {
            "error": ens["error"],
            "AutoGluon error": autogluon["error"],
            "error ratio": ens["error"] / autogluon["error"],
            "seconds": ens["seconds"],
            "AutoGluon seconds": autogluon["seconds"],
            "speed ratio": autogluon["seconds"] / ens["seconds"],
            "cv / test": ens.get("cv", float("nan")) / ens["error"],
        }

    if rows:
        summary = pd.DataFrame(rows).T
        summary.loc["geometric mean"] = summary.apply(gmean)
        print(f"{ens_preset} against {autogluon_preset}\n{summary.round(4).to_string()}\n")


def main():
    ens_presets = list(AUTOGLUON_PRESETS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="for the splits and the results")
    add_sets_argument(parser)
    parser.add_argument("--presets", nargs="*", default=ens_presets, choices=ens_presets)
    parser.add_argument("--autogluon", metavar="PYTHON", help="also measure AutoGluon with this")
    parser.add_argument("--skip-ens", action="store_true")
    parser.add_argument(
        "--cv", action="store_true", help="also compare `ens run` with the test set"
    )
    arguments = parser.parse_args()

    tables = read_manifest(arguments.directory, arguments.table_names)
    directories = [arguments.work.resolve() / table.name for table in tables]
    for table, directory in zip(tables, directories, strict=True):
        benchmark_table(table, directory, arguments)
    for preset in arguments.presets:
        print_summary(directories, preset)


if __name__ == "__main__":
    main()
