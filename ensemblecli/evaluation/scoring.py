"""Scoring the entries of an experiment on its outer folds, and assembling the run's result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.data.load import TestTable
from ensemblecli.data.splitting.splits import Rows, assign_slices
from ensemblecli.errors import FitError, format_count
from ensemblecli.evaluation import run_metadata
from ensemblecli.evaluation.dummy_baseline import evaluate_dummy_baseline
from ensemblecli.evaluation.entity_share import compute_entity_share
from ensemblecli.evaluation.last_value import evaluate_last_value
from ensemblecli.evaluation.learned_parameters import (
    collect_learned_parameters,
    compute_mean_and_std,
)
from ensemblecli.evaluation.prediction_tables import build_out_of_fold_table, build_test_table
from ensemblecli.execution.jobs import resolve_rows
from ensemblecli.execution.session import Session
from ensemblecli.fitted.combiner import Combiner
from ensemblecli.fitted.ensemble import assign_labels, compute_entry_bounds
from ensemblecli.metrics import Predictions
from ensemblecli.models.backends import get_library_versions
from ensemblecli.planning.entries import find_base_entry
from ensemblecli.planning.experiment import Experiment
from ensemblecli.planning.plan import PlannedEnsemble, PlanNode, iter_fits
from ensemblecli.planning.recipes import Recipe
from ensemblecli.results import paired
from ensemblecli.results.prediction_table import PredictionTable
from ensemblecli.results.result import Entry, Failure, MetricInfo, Result, Score, to_loss


@dataclass(frozen=True)
class Evaluation:
    """The result of a run, with the predictions that are saved next to it."""

    result: Result
    out_of_fold: PredictionTable
    test: PredictionTable | None
    """The predictions for `data.test`, if the spec has one."""


@dataclass(frozen=True)
class Scorer:
    """Converts the outputs of a session's completed goals into predictions and scores.

    In its methods, `node` is the plan of the entry `entry_name` for one set of training rows.
    """

    experiment: Experiment
    session: Session

    def predict_folds(self, entry_name: str, recipe: Recipe) -> Iterator[Predictions]:
        """Yield the predictions of `recipe` for the test rows of each outer split."""
        for split in self.experiment.folds.splits:
            node = self.experiment.planner.plan(recipe, split.train)
            yield self.predict_rows(entry_name, node, split.test)

    def predict_rows(self, entry_name: str, node: PlanNode, rows: Rows) -> Predictions:
        """Return the predictions for `rows` of the training table."""
        data = self.experiment.data
        return self.build_predictions(
            entry_name, node, rows, data.y_true[rows.index], data.get_weights(rows.index)
        )

    def build_predictions(
        self,
        entry_name: str,
        node: PlanNode,
        inputs: Rows | Features,
        y_true: np.ndarray,
        weight: np.ndarray | None,
    ) -> Predictions:
        """Return predictions with labels and intervals, for training rows or another table."""
        data = self.experiment.data
        values = self.session.predict(node, inputs)
        features, row_indices = resolve_rows(data, inputs)
        bounds = compute_entry_bounds(
            self._get_combiner(node), values, data.target, features, row_indices
        )
        predictions = replace(data.target.build_predictions(y_true, values, weight), bounds=bounds)
        return self.assign_labels(entry_name, node, predictions)

    def assign_labels(
        self, entry_name: str, node: PlanNode, predictions: Predictions
    ) -> Predictions:
        """Return `predictions` with the labels from the entry's threshold and abstention rule."""
        target = self.experiment.data.target
        can_abstain = self.experiment.spec.can_abstain(entry_name)
        return assign_labels(predictions, target, self._get_combiner(node), can_abstain)

    def score_folds(self, fold_predictions: list[Predictions], metric_name: str) -> Score:
        """Return the cross-validated score of `fold_predictions`, which has one item per split."""
        metric = self.experiment.data.metrics[metric_name]
        return paired.score_folds(metric, fold_predictions, self._fold_slice_ids)

    def _get_combiner(self, node: PlanNode) -> Combiner | None:
        return self.session.get_combiner(node) if isinstance(node, PlannedEnsemble) else None

    @cached_property
    def _fold_slice_ids(self) -> list[np.ndarray]:
        """For each fold of the first repeat, the slice of each of its test rows."""
        folds = self.experiment.folds
        requested_count = paired.count_slices_per_fold(folds.fold_count)
        fold_slice_ids = []
        for split in folds.splits[: folds.fold_count]:
            slice_ids = assign_slices(self.experiment.data.constraints, split.test, requested_count)
            consecutive_ids = np.unique_inverse(slice_ids).inverse_indices
            fold_slice_ids.append(consecutive_ids)

        # A fold with few groups or times has fewer slices. All folds need the same number, so
        # adjacent slices of the others are merged.
        common_count = min(slice_ids.max() + 1 for slice_ids in fold_slice_ids)
        return [slice_ids * common_count // (slice_ids.max() + 1) for slice_ids in fold_slice_ids]


def evaluate_experiment(experiment: Experiment, session: Session) -> Evaluation:
    """Score every entry. `session` must have completed the goals of `experiment`."""
    scorer = Scorer(experiment, session)
    fold_predictions, test_predictions, failures = _collect_predictions(scorer)
    entries = [
        _build_entry(scorer, name, predictions, test_predictions.get(name))
        for name, predictions in fold_predictions.items()
    ]
    result = _build_result(scorer, entries, failures)

    # These fields compare the entries, so they need the ranked result.
    comparisons = {
        "entries": [_add_gains(entry, result) for entry in result.entries],
        "pick_corrected": _compute_corrected_pick_score(experiment, result),
        "guessing": evaluate_dummy_baseline(
            result, fold_predictions, experiment.data, experiment.folds.splits, scorer.score_folds
        ),
        "last_value": evaluate_last_value(experiment.data, experiment.folds.splits, result.metric),
        "entity_share": compute_entity_share(experiment.data),
    }
    return Evaluation(
        result=result.model_copy(update=comparisons),
        out_of_fold=build_out_of_fold_table(experiment, fold_predictions),
        test=build_test_table(experiment, test_predictions),
    )


def _collect_predictions(
    scorer: Scorer,
) -> tuple[dict[str, list[Predictions]], dict[str, Predictions], list[Failure]]:
    """Return the fold and test predictions of the entries that succeeded, and the failures."""
    experiment = scorer.experiment
    fold_predictions = {}
    test_predictions = {}
    failures = []
    for name, recipe in experiment.recipes.items():
        completed_folds = []
        try:
            for predictions in scorer.predict_folds(name, recipe):
                completed_folds.append(predictions)
            if experiment.test_table is not None:
                test_predictions[name] = _predict_test_table(scorer, name, experiment.test_table)
        except FitError as error:
            if len(completed_folds) < len(experiment.folds.splits):
                location = experiment.folds.describe_split(len(completed_folds))
            else:
                location = "the fit on all rows"
            failures.append(Failure(name=name, fold=location, cause=str(error)))
        else:
            fold_predictions[name] = completed_folds
    return fold_predictions, test_predictions, failures


def _predict_test_table(scorer: Scorer, entry_name: str, test_table: TestTable) -> Predictions:
    y_true = test_table.y_true
    if scorer.experiment.data.target.classes:
        y_true = np.nan_to_num(y_true, nan=-1).astype(int)  # -1 marks a missing target.
    node = scorer.experiment.plan_final_fit(entry_name)
    return scorer.build_predictions(
        entry_name, node, test_table.features, y_true, test_table.weight
    )


def _build_entry(
    scorer: Scorer,
    name: str,
    fold_predictions: list[Predictions],
    test_predictions: Predictions | None,
) -> Entry:
    experiment = scorer.experiment
    spec = experiment.spec
    members = spec.get_members(name)
    goals = experiment.plan_folds(experiment.recipes[name])
    parameters = collect_learned_parameters(scorer.session, name, members, goals)
    if spec.can_abstain(name):
        coverages = [float(np.mean(fold.predicted_classes >= 0)) for fold in fold_predictions]
        parameters["learned"]["coverage"] = compute_mean_and_std(coverages)

    return Entry(
        name=name,
        kind=spec.ensembles[name].method if members else spec.models[name].type,
        members=members,
        base=find_base_entry(spec, name),
        test=_score_test_table(experiment, test_predictions),
        scores={
            metric_name: scorer.score_folds(fold_predictions, metric_name)
            for metric_name in spec.metric_names
        },
        **parameters,
    )


def _score_test_table(
    experiment: Experiment, predictions: Predictions | None
) -> dict[str, float | None]:
    """Score the rows of `data.test` that have a target. Return no scores if there are none."""
    if experiment.test_table is None or predictions is None:
        return {}
    has_target = ~np.isnan(experiment.test_table.y_true)
    if not has_target.any():
        return {}

    labeled_predictions = predictions.take(has_target)
    scores = {}
    for metric_name in experiment.spec.metric_names:
        score = experiment.data.metrics[metric_name](labeled_predictions)
        scores[metric_name] = None if np.isnan(score) else score
    return scores


def _build_result(scorer: Scorer, entries: list[Entry], failures: list[Failure]) -> Result:
    """Rank `entries` and choose the pick. The comparisons between entries are left unset."""
    experiment = scorer.experiment
    spec = experiment.spec
    metrics = [MetricInfo.from_metric(experiment.data.metrics[name]) for name in spec.metric_names]
    entries = sorted(entries, key=lambda entry: _compute_sort_key(experiment, entry, metrics[0]))
    return Result(
        name=spec.name or "",
        task=experiment.data.target.task,
        pick=_choose_pick(spec.pick, entries),
        portfolio_pick=experiment.has_portfolio_pick,
        default_metrics=experiment.has_default_metrics,
        metrics=metrics,
        data=run_metadata.build_data_info(experiment),
        cv=run_metadata.build_cv_info(experiment),
        entries=entries,
        failures=failures,
        unfinished=list(experiment.timed_out_models),
        fits=scorer.session.fit_counts,
        notices=[*experiment.notices, *_report_undefined_scores(entries), *scorer.session.notices],
        versions=get_library_versions(),
        spec=run_metadata.dump_portable_spec(spec),
    )


def _compute_sort_key(
    experiment: Experiment, entry: Entry, metric: MetricInfo
) -> tuple[float, bool, float]:
    """Order by score. On a tie, prefer a model to an ensemble, and then the cheaper entry."""
    loss = to_loss(entry.scores[metric.name], metric)
    is_ensemble = entry.name in experiment.spec.ensembles
    node = experiment.planner.plan(experiment.recipes[entry.name], experiment.folds.splits[0].train)
    training_cost = sum(fit.cost for fit in iter_fits([node]))
    return loss, is_ensemble, training_cost


def _choose_pick(spec_pick: str | None, ranked_entries: list[Entry]) -> str | None:
    """Return `spec_pick` if it is set, otherwise the best entry. Return None if that failed."""
    names = [entry.name for entry in ranked_entries]
    if spec_pick:
        return spec_pick if spec_pick in names else None
    return names[0] if names else None


def _report_undefined_scores(entries: list[Entry]) -> Iterator[str]:
    """Yield a notice for each metric that is undefined on some folds."""
    if not entries:
        return
    for metric_name, first_score in entries[0].scores.items():
        undefined_count = max(entry.scores[metric_name].folds.count(None) for entry in entries)
        if undefined_count:
            yield (
                f"{metric_name} is undefined on {undefined_count} of "
                f"{format_count(len(first_score.folds), 'fold')}, which lack a class or have a "
                "constant target. Its mean is over the other folds."
            )


def _add_gains(entry: Entry, result: Result) -> Entry:
    """Return `entry` with its gain over each model, if it has members or a base."""
    if not entry.members and not entry.base:
        return entry
    metric = result.metrics[0]
    score = entry.scores[metric.name]
    gains = {
        model.name: paired.compute_gain(score, model.scores[metric.name], metric, result.cv)
        for model in result.entries
        if not model.members and model.name != entry.name
    }
    return entry.model_copy(update={"versus": gains})


def _compute_corrected_pick_score(experiment: Experiment, result: Result) -> float | None:
    """Return the pick's score without selection bias, or None if that cannot be estimated."""
    metric = result.metrics[0]
    pick_score = result[result.pick].scores[metric.name].mean if result.pick else None
    is_selected_by_score = not experiment.spec.pick and len(result.entries) > 1
    if pick_score is None or not is_selected_by_score:
        return pick_score

    slice_scores = [
        _compute_slice_scores(entry.scores[metric.name], result.cv.folds)
        for entry in result.entries
    ]
    if any(len(scores) < 2 for scores in slice_scores):
        return None
    selection_bias = paired.estimate_selection_bias(metric.sign * np.array(slice_scores))
    return pick_score - metric.sign * selection_bias


def _compute_slice_scores(score: Score, fold_count: int) -> np.ndarray:
    """Return the score of each slice of the first repeat, centered on the mean of all repeats."""
    if score.fold_slices is None:
        return np.array(score.slices or [])
    offsets = np.reshape(score.fold_slices, (fold_count, -1))
    fold_scores = np.array(score.folds[:fold_count])
    slice_scores = offsets + fold_scores[:, None]
    return slice_scores.ravel() - slice_scores.mean() + score.mean
