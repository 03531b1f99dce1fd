"""AutoGluon's side of accuracy/against_autogluon.py. It runs in AutoGluon's own environment.

Usage: autogluon_fit.py fit|predict DIRECTORY TARGET TASK PRESET
"""

import sys
from pathlib import Path

import pandas as pd
from autogluon.tabular import TabularPredictor

TIME_LIMIT_SECONDS = {"medium_quality": 180, "best_quality": 120}


def read_table(path):
    return pd.read_csv(path, keep_default_na=False, na_values=["", "NA"])


def fit_predictor(directory, target, task, preset):
    """Fit on train.csv, and save the predictor in a subdirectory named after `preset`."""
    metric = "root_mean_squared_error" if task == "regression" else "log_loss"
    predictor = TabularPredictor(
        target, problem_type=task, eval_metric=metric, path=str(directory / preset), verbosity=0
    )
    train = read_table(directory / "train.csv")
    predictor.fit(train, presets=preset, time_limit=TIME_LIMIT_SECONDS[preset])


def write_predictions(directory, target, task, preset):
    """Predict test.csv, and write PRESET.csv with the column names of `ens predict`."""
    predictor = TabularPredictor.load(str(directory / preset))
    test = read_table(directory / "test.csv").drop(columns=target)
    if task == "regression":
        predictions = predictor.predict(test).to_frame("prediction")
    else:
        predictions = predictor.predict_proba(test).add_prefix("probability:")
    predictions.to_csv(directory / f"{preset}.csv", index=False)


def main():
    step, directory, target, task, preset = sys.argv[1:]
    run_step = {"fit": fit_predictor, "predict": write_predictions}[step]
    run_step(Path(directory), target, task, preset)


if __name__ == "__main__":
    main()
