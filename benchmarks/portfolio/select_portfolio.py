"""Evaluate portfolios under the default meta, on the predictions of train_candidates.py.

A portfolio's error ratio is its test error divided by that of the --start members, as a geometric
mean over the tables. With --budget, members are selected greedily by gain per CPU second, and that
selection is cross-validated over the tables.
"""

import argparse
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from ensemblecli.data.columns.target import Target
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.features import Features
from ensemblecli.data.split_constraints import SplitConstraints
from ensemblecli.ensembles.default_meta import DefaultMetaRule
from ensemblecli.fitted.combiner import list_active_members
from ensemblecli.metrics import METRICS, Predictions

TABLE_FOLD_COUNT = 4


class TablePredictions:
    """The stored predictions of all candidates on one table.

    A table may lack some candidates, and its methods ignore those names.
    """

    def __init__(self, directory):
        self.targets = dict(np.load(directory / "truth.npz"))
        self.candidates = {path.stem: dict(np.load(path)) for path in directory.glob("*.*.npz")}
        self._held_out_dataset = self._build_held_out_dataset()
        self._error_cache = {}

    def sum_seconds(self, names):
        return sum(float(self.candidates[name]["seconds"]) for name in self._filter_names(names))

    def compute_error(self, names):
        """Return the test error of the default meta over the candidates in `names`."""
        key = self._filter_names(names)
        if key not in self._error_cache:
            self._error_cache[key] = self._evaluate_stack([self.candidates[name] for name in key])
        return self._error_cache[key]

    def _filter_names(self, names):
        return tuple(sorted(self.candidates.keys() & names))

    def _build_held_out_dataset(self):
        """Return a dataset with targets and no features, which is all that the meta needs."""
        predictions = next(iter(self.candidates.values()))["test"]
        class_count = predictions.shape[1] if predictions.ndim == 2 else 0
        y_true = self.targets["held_out"]
        return Dataset(
            columns=(),
            features=Features(np.empty((len(y_true), 0)), {}),
            target=Target("y", classes=tuple(map(str, range(class_count)))),
            y_true=y_true,
            weight=None,
            constraints=SplitConstraints(),
        )

    def _evaluate_stack(self, members):
        held_out_predictions = [member["held_out"] for member in members]
        meta = DefaultMetaRule().learn(held_out_predictions, self._held_out_dataset)
        active_indices = list_active_members(meta, len(members))
        values = meta.combine([members[index]["test"] for index in active_indices], None, None)

        y_true = self.targets["test"]
        weights = np.ones(len(y_true))
        if values.ndim == 1:
            return METRICS["rmse"](Predictions(y_true, values, weights))
        return METRICS["log_loss"](Predictions(y_true.astype(int), values, weights))


def list_error_ratios(tables, members, reference_members):
    return [
        table.compute_error(members) / table.compute_error(reference_members) for table in tables
    ]


def compute_error_ratio(tables, members, reference_members):
    return gmean(list_error_ratios(tables, members, reference_members))


def compute_mean_seconds(tables, members):
    return np.mean([table.sum_seconds(members) for table in tables])


def select_members(tables, candidates, reference_members, budget_seconds):
    """Add candidates greedily, until none that fits in `budget_seconds` reduces the error.

    The selection starts from one of `reference_members`, which is LightGBM if possible.
    """
    lightgbm_members = {name for name in reference_members if name.endswith(".lgbm")}
    members = {min(lightgbm_members or reference_members)}

    def compute_gain_per_second(name):
        current_ratio = compute_error_ratio(tables, members, reference_members)
        extended_ratio = compute_error_ratio(tables, members | {name}, reference_members)
        return np.log(current_ratio / extended_ratio) / compute_mean_seconds(tables, {name})

    while True:
        names_within_budget = [
            name
            for name in sorted(candidates - members)
            if compute_mean_seconds(tables, members | {name}) <= budget_seconds
        ]
        best_name = max(names_within_budget, key=compute_gain_per_second, default=None)
        if best_name is None or compute_gain_per_second(best_name) <= 0:
            return members
        members.add(best_name)


def print_ablations(tables, candidates, reference_members):
    """Print the error ratio of removing each reference member, and of adding each other one."""
    for name in sorted(candidates | reference_members):
        change = "without" if name in reference_members else "with"
        tables_with_candidate = [table for table in tables if name in table.candidates]
        ratios = list_error_ratios(
            tables_with_candidate, reference_members ^ {name}, reference_members
        )
        seconds = compute_mean_seconds(tables_with_candidate, {name})
        print(
            f"{change:8}{name:20}{gmean(ratios):.4f} ({min(ratios):.3f} to {max(ratios):.3f}) "
            f"on {len(tables_with_candidate)} tables, {seconds:.1f} s"
        )


def print_selection(tables, candidates, reference_members, budget_seconds):
    """Print the members selected on all tables, and the error ratio on held-out tables."""
    members = select_members(tables, candidates, reference_members, budget_seconds)

    held_out_ratios = []
    for fold in range(TABLE_FOLD_COUNT):
        test_tables = tables[fold::TABLE_FOLD_COUNT]
        train_tables = [table for table in tables if table not in test_tables]
        fold_members = select_members(train_tables, candidates, reference_members, budget_seconds)
        held_out_ratios.append(compute_error_ratio(test_tables, fold_members, reference_members))

    error_ratio = compute_error_ratio(tables, members, reference_members)
    print(f"{', '.join(sorted(members))}: {compute_mean_seconds(tables, members):.1f} s")
    print(f"error {error_ratio:.4f}; on held-out tables {gmean(held_out_ratios):.4f}")


def match_names(names, patterns):
    return {name for name in names if any(fnmatch(name, pattern) for pattern in patterns)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the --work directory of train_candidates.py")
    parser.add_argument("--start", nargs="+", default=["fast.*"], help="glob patterns of members")
    parser.add_argument("--offered", nargs="+", default=["*"], help="glob patterns of candidates")
    parser.add_argument(
        "--budget", type=float, help="select members within this multiple of the time of --start"
    )
    arguments = parser.parse_args()

    tables = [TablePredictions(directory) for directory in sorted(arguments.work.iterdir())]
    all_names = {name for table in tables for name in table.candidates}
    reference_members = match_names(all_names, arguments.start)
    candidates = match_names(all_names, arguments.offered)

    reference_seconds = compute_mean_seconds(tables, reference_members)
    print(f"{len(tables)} tables; the starting members take {reference_seconds:.1f} s")
    print_ablations(tables, candidates, reference_members)
    if arguments.budget:
        print_selection(tables, candidates, reference_members, arguments.budget * reference_seconds)


if __name__ == "__main__":
    main()
