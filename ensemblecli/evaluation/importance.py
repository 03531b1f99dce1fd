"""Permutation importance: how much an entry's held-out score drops when a column is shuffled."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ensemblecli.data.columns.column import compute_feature_ranges
from ensemblecli.data.features import Features
from ensemblecli.data.splitting.splits import Rows
from ensemblecli.evaluation.scoring import Scorer
from ensemblecli.fitted.ensemble import EntryPredictor, FittedEntry
from ensemblecli.parallel import map_on_all_cores
from ensemblecli.planning.plan import PlanNode
from ensemblecli.results.result import Record

_MAX_COLUMNS = 200
"""Each column costs a prediction pass, so a wider table is first screened down to this many."""
_SCREENING_ROUND_COUNT = 4
_MIN_ROWS = 100
_MAX_ROWS = 2000
_MAX_CELLS_PER_FOLD = 100_000_000
"""The budget of table cells to predict on, summed over the passes for all columns."""
_MAX_SHUFFLE_COUNT = 3

type FeatureIndices = Sequence[int]
"""The positions in the feature matrix that one table column occupies."""


class Importance(Record):
    """The permutation importance of one column."""

    column: str
    mean: float
    """The mean over the folds of how much worse the first metric is with the column shuffled."""
    std: float


def compute_importance(scorer: Scorer, entry_name: str) -> list[Importance]:
    """Return the importance of each column on the folds of the first repeat, highest first."""
    experiment = scorer.experiment
    data = experiment.data
    splits = experiment.folds.splits[: experiment.folds.fold_count]
    recipe = experiment.recipes[entry_name]
    nodes = [experiment.planner.plan(recipe, split.train) for split in splits]
    scorer.session.complete([(node, None) for node in nodes])

    rng = np.random.default_rng(experiment.spec.seed)
    columns: dict[str, FeatureIndices] = dict(compute_feature_ranges(data.columns))
    if len(columns) > _MAX_COLUMNS:
        rows = rng.permutation(splits[0].test.index)[:_MIN_ROWS]
        fitted_entry = scorer.session.build_fitted_entry(nodes[0])
        columns = _screen_columns(fitted_entry, data.features.take(rows), columns, rng)

    fold_drops = []
    for node, split in zip(nodes, splits, strict=True):
        drops = _compute_score_drops(
            scorer, entry_name, node, split.test, list(columns.values()), rng
        )
        if np.isfinite(drops).all():
            fold_drops.append(drops)
    if not fold_drops:
        return []

    importances = [
        Importance(column=name, mean=float(drops.mean()), std=float(drops.std()))
        for name, drops in zip(columns, np.array(fold_drops).T, strict=True)
    ]
    return sorted(importances, key=lambda importance: -importance.mean)


def _screen_columns(
    fitted_entry: FittedEntry,
    features: Features,
    columns: dict[str, FeatureIndices],
    rng: np.random.Generator,
) -> dict[str, FeatureIndices]:
    """Select the `_MAX_COLUMNS` most influential columns by shuffling random groups of them.

    An influential column changes the predictions in every group that contains it, so columns are
    ranked by the smallest change among their groups. The target is not used, so the selection
    does not bias their importance.
    """
    names = list(columns)
    original_outputs = EntryPredictor(features)(fitted_entry)

    def measure_change(group: np.ndarray, permutation: np.ndarray) -> float:
        feature_indices = [*columns[names[column_index]] for column_index in group]
        shuffled_features = _shuffle_features(features, feature_indices, [permutation])
        outputs = EntryPredictor(shuffled_features)(fitted_entry)
        return float(np.abs(outputs - original_outputs).mean())

    tasks = []
    group_count = math.isqrt(len(names))
    for _ in range(_SCREENING_ROUND_COUNT):
        for group in np.array_split(rng.permutation(len(names)), group_count):
            tasks.append((group, rng.permutation(len(features))))

    min_changes = np.full(len(names), np.inf)
    for (group, _), change in zip(tasks, map_on_all_cores(measure_change, tasks), strict=True):
        min_changes[group] = np.minimum(min_changes[group], change)

    selected_indices = np.argsort(-min_changes, kind="stable")[:_MAX_COLUMNS]
    return {names[index]: columns[names[index]] for index in selected_indices}


def _compute_score_drops(
    scorer: Scorer,
    entry_name: str,
    node: PlanNode,
    test_rows: Rows,
    columns: list[FeatureIndices],
    rng: np.random.Generator,
) -> np.ndarray:
    """Return how much worse the score on one fold is with each of `columns` shuffled."""
    data = scorer.experiment.data
    metric = data.metrics[scorer.experiment.spec.metric_names[0]]
    fitted_entry = scorer.session.build_fitted_entry(node)

    # A fold with fewer rows than the budget is shuffled several times.
    cells_per_row = len(columns) * len(data.columns)
    row_budget = int(np.clip(_MAX_CELLS_PER_FOLD // cells_per_row, _MIN_ROWS, _MAX_ROWS))
    rows = rng.permutation(test_rows.index)[:row_budget]
    shuffle_count = min(_MAX_SHUFFLE_COUNT, row_budget // len(rows))
    features = data.features.take(rows)

    def score_shuffled(feature_indices: FeatureIndices, permutations: list[np.ndarray]) -> float:
        predictor = EntryPredictor(_shuffle_features(features, feature_indices, permutations))
        scores = []
        for values in np.split(predictor(fitted_entry), shuffle_count):
            predictions = data.build_predictions(values, rows)
            scores.append(metric(scorer.assign_labels(entry_name, node, predictions)))
        return float(np.mean(scores))

    def iter_tasks() -> Iterator[tuple[FeatureIndices, list[np.ndarray]]]:
        # The first task shuffles no features, which gives the reference score.
        for feature_indices in [range(0), *columns]:
            yield feature_indices, [rng.permutation(len(rows)) for _ in range(shuffle_count)]

    reference_score, *shuffled_scores = map_on_all_cores(score_shuffled, iter_tasks())
    return metric.sign * (reference_score - np.array(shuffled_scores))


def _shuffle_features(
    features: Features, feature_indices: FeatureIndices, permutations: list[np.ndarray]
) -> Features:
    """Stack one copy of `features` per permutation, with only `feature_indices` permuted."""
    permuted_rows = np.concatenate(permutations)
    stacked_features = features.take(np.tile(np.arange(len(features)), len(permutations)))
    stacked_features.values[:, feature_indices] = features.values[:, feature_indices][permuted_rows]
    permuted_tokens = {
        feature_index: tokens[permuted_rows]
        for feature_index, tokens in features.token_matrices.items()
        if feature_index in feature_indices
    }
    return Features(stacked_features.values, stacked_features.token_matrices | permuted_tokens)
