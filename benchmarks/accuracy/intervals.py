"""Simulate the false positive rate and the power of verdicts, on the folds that ens makes.

The two sides of a comparison are one learner on two halves of the features. With equally strong
halves, any verdict is false. To measure power, the first half gets a stronger signal.

An ensemble always differs slightly from its member, so for that comparison an interval is false if
it excludes the mean gain of all trials.
"""

import argparse
from collections import defaultdict

import numpy as np
from joblib import Parallel, delayed
from sklearn.tree import DecisionTreeRegressor

from ensemblecli.data.columns.target import Target
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.features import Features
from ensemblecli.data.split_constraints import SplitConstraints
from ensemblecli.data.splitting.splits import assign_slices, make_outer_folds
from ensemblecli.metrics import METRICS
from ensemblecli.results import paired
from ensemblecli.results.result import CvInfo, MetricInfo
from ensemblecli.spec.schema import CvSpec

ROW_COUNT = 600
GROUP_SIZE = 10
FEATURES_PER_HALF = 4
EFFECT_SIZE = 0.4
"""The extra signal of the first half of the features, in the trials that measure power."""
CV_DESIGNS = {
    "5 folds": CvSpec(),
    "groups": CvSpec(group="g"),
    "time": CvSpec(time="t"),
    "10 folds": CvSpec(folds=10),
    "5 folds × 3": CvSpec(repeats=3),
    "holdout": CvSpec(holdout=0.3),
}
METRICS_BY_TASK = {"binary": ("roc_auc", "accuracy"), "regression": ("rmse",)}
STABLE_LEARNERS = ("linear", "tree")
ALL_LEARNERS = (*STABLE_LEARNERS, "unstable", "erratic")
TREE_LEAF_SIZES = {"tree": 10, "unstable": 1}


def simulate_dataset(seed, cv, task, effect_size):
    rng = np.random.default_rng(seed)
    column_count = 2 * FEATURES_PER_HALF + 1  # The last column is the target's noise.
    values = rng.normal(size=(ROW_COUNT, column_count))
    constraints = SplitConstraints(seed)
    if cv.group:
        # Half of each column's variance is shared within a group.
        constraints = SplitConstraints(seed, groups=np.arange(ROW_COUNT) // GROUP_SIZE)
        group_effects = rng.normal(size=(ROW_COUNT // GROUP_SIZE, column_count))
        values = (values + group_effects[constraints.groups]) / np.sqrt(2)
    if cv.time:
        # Each column is an AR(1) process with unit variance.
        constraints = SplitConstraints(seed, times=np.arange(ROW_COUNT, dtype=float))
        for row in range(1, ROW_COUNT):
            values[row] = 0.8 * values[row - 1] + 0.6 * values[row]

    X = values[:, :-1]
    first_half, second_half = np.hsplit(X, 2)
    y = (1 + effect_size) * first_half.sum(axis=1) + second_half.sum(axis=1) + values[:, -1]
    target = Target("y")
    if task == "binary":
        target = Target("y", classes=("0", "1"), positive=1)
        y = (y > 0).astype(int)
    return Dataset(
        columns=(),
        features=Features(X, {}),
        target=target,
        y_true=y,
        weight=None,
        constraints=constraints,
    )


def predict_fold(learner, X, y, split):
    """Fit `learner` as a regressor on the split's training rows, and predict its test rows."""
    train = split.train.index
    test = split.test.index
    if learner in TREE_LEAF_SIZES:
        X = X.astype(np.float32)
        tree = DecisionTreeRegressor(min_samples_leaf=TREE_LEAF_SIZES[learner], random_state=0)
        tree.fit(X[train], y[train], check_input=False)
        return tree.predict(X[test], check_input=False)

    X = np.column_stack([X, np.ones(len(X))])
    coefficients = np.linalg.lstsq(X[train], y[train])[0]
    if learner == "erratic":
        # Each fit has its own random error, as a neural network's can.
        rng = np.random.default_rng(abs(hash(X[test[0], 0])))
        coefficients *= 1 + 0.7 * rng.normal(size=len(coefficients))
    return X[test] @ coefficients


def predict_comparisons(dataset, folds, effect_size):
    """Return, by comparison, the per-fold predictions of its candidate and of its baseline."""

    def predict_folds(learner, X):
        return [predict_fold(learner, X, dataset.y, split) for split in folds.splits]

    first_half, second_half = np.hsplit(dataset.features.values, 2)
    learners = STABLE_LEARNERS if effect_size else ALL_LEARNERS
    comparisons = {
        learner: (predict_folds(learner, first_half), predict_folds(learner, second_half))
        for learner in learners
    }
    if not effect_size:
        linear_folds, _ = comparisons["linear"]
        tree_folds, _ = comparisons["tree"]
        fold_pairs = zip(linear_folds, tree_folds, strict=True)
        averaged_folds = [(linear + tree) / 2 for linear, tree in fold_pairs]
        comparisons["ensemble"] = (averaged_folds, linear_folds)
    return comparisons


def run_trial(seed, cv, task, effect_size):
    """Return the gain of each comparison on one simulated dataset, by (comparison, metric)."""
    dataset = simulate_dataset(seed, cv, task, effect_size)
    folds = make_outer_folds(dataset, cv)
    slice_count = paired.count_slices_per_fold(folds.fold_count)
    first_repeat = folds.splits[: folds.fold_count]
    slices = [assign_slices(dataset.constraints, split.test, slice_count) for split in first_repeat]
    cv_info = CvInfo(
        folds=folds.fold_count,
        repeats=cv.repeats,
        fingerprint="",
        test_rows=np.mean([len(split.test) for split in folds.splits]),
        test_to_train=folds.test_to_train_ratio,
    )

    def score_predictions(fold_values, metric):
        fold_predictions = []
        for values, split in zip(fold_values, folds.splits, strict=True):
            outputs = np.column_stack([1 - values, values]) if task == "binary" else values
            fold_predictions.append(dataset.build_predictions(outputs, split.test.index))
        return paired.score_folds(metric, fold_predictions, slices)

    gains = {}
    for name, (candidate, baseline) in predict_comparisons(dataset, folds, effect_size).items():
        for metric_name in METRICS_BY_TASK[task]:
            metric = METRICS[metric_name]
            gains[name, metric_name] = paired.compute_gain(
                score_predictions(candidate, metric),
                score_predictions(baseline, metric),
                MetricInfo.from_metric(metric),
                cv_info,
            )
    return gains


def simulate_gains(cv, trial_count, effect_size):
    """Return the gains of all trials, by (comparison, metric)."""
    trials = Parallel(n_jobs=-1)(
        delayed(run_trial)(seed, cv, task, effect_size)
        for seed in range(trial_count)
        for task in METRICS_BY_TASK
    )
    gains = defaultdict(list)
    for trial in trials:
        for key, gain in trial.items():
            gains[key].append(gain)
    return gains


def compute_false_positive_rates(cv, trial_count):
    """Return, by comparison, the rate of false verdicts on each metric."""
    rates = defaultdict(list)
    for (name, _), gains in simulate_gains(cv, trial_count, effect_size=0).items():
        true_gain = np.mean([gain.gain for gain in gains]) if name == "ensemble" else 0
        rates[name].append(np.mean([not gain.low <= true_gain <= gain.high for gain in gains]))
    return rates


def compute_power(cv, trial_count):
    """Return the fraction of real gains that get the verdict `better`."""
    gains_by_key = simulate_gains(cv, trial_count, EFFECT_SIZE)
    return np.mean([gain.verdict == "better" for gains in gains_by_key.values() for gain in gains])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(CV_DESIGNS))
    parser.add_argument("--trials", type=int, default=1000, help="power uses a quarter as many")
    arguments = parser.parse_args()

    print("design: power; false verdicts: by comparison (on its worst metric)")
    for design in arguments.designs:
        rates_by_name = compute_false_positive_rates(CV_DESIGNS[design], arguments.trials)
        power = compute_power(CV_DESIGNS[design], arguments.trials // 4)

        mean_rate = np.mean(list(rates_by_name.values()))
        details = ", ".join(
            f"{name} {np.mean(rates):.1%} ({max(rates):.1%})"
            for name, rates in rates_by_name.items()
        )
        print(f"{design}: power {power:.0%}; false {mean_rate:.1%}: {details}", flush=True)


if __name__ == "__main__":
    main()
