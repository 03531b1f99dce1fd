"""The session, which computes the goals of a plan and holds their outcomes.

`planning/plan.py` defines plans, goals and the keys of plan nodes. Executing them adds four terms:

- A *request* is a goal whose node is a single fit: its predictions for some rows, or its model.
- A *job* is the unit of work that an executor runs. A `TrainJob` trains once and serves every
  request with the same training key. A `RuleJob` learns the combiner of one rule fit.
- An *outcome* is what a job produces for one request or rule fit: a value or an error message.
  The session stores it under that request's or rule fit's key, so nothing is computed twice.
  Predictions and combiners also go to the disk cache.
- A *batch* is the set of jobs whose inputs are all available.

`Session.complete` walks the plan from its goals, collects a batch, executes it, and repeats until
no outcome is missing. A stack with the default meta takes up to three batches: the members on the
inner folds, then the rule, then the members that the rule gave a nonzero weight. The work is
discovered batch by batch because that last set is not known in advance.

After that, `predict` and `build_fitted_entry` assemble an ensemble's result from the stored
outcomes. They raise FitError if an outcome that they need is an error.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.features import Features
from ensemblecli.data.splitting.splits import Rows
from ensemblecli.errors import FitError
from ensemblecli.execution.cache import Cache
from ensemblecli.execution.jobs import (
    Job,
    Outcome,
    Outcomes,
    RuleJob,
    TrainJob,
    compute_request_key,
    resolve_rows,
)
from ensemblecli.execution.workload import Workload
from ensemblecli.fitted.combiner import Combiner, list_active_members
from ensemblecli.fitted.ensemble import FittedEnsemble, FittedEntry
from ensemblecli.hashing import compute_digest
from ensemblecli.options import ProgressCallback
from ensemblecli.planning.plan import (
    Goal,
    GoalInput,
    InnerFold,
    PlannedEnsemble,
    PlannedFit,
    PlanNode,
    RuleFit,
    iter_fits,
)


class Executor(Protocol):
    """The interface through which a session runs jobs."""

    def run(
        self, jobs: Iterable[Job], is_expired: Callable[[], bool]
    ) -> Iterator[tuple[Job, Outcomes]]:
        """Start `jobs` in order, and yield each one with its outcomes as it completes.

        The remaining jobs are canceled once `is_expired` returns True.
        """

    def close(self) -> None:
        """Release the executor's processes and connections."""


@dataclass
class _JobBatch:
    """The work that one walk over the goals found to be missing and able to run."""

    train_jobs: dict[str, TrainJob] = field(default_factory=dict)
    """The training jobs, by training key."""
    rule_fits: dict[str, RuleFit] = field(default_factory=dict)
    """The rule fits whose held-out predictions are all available, by key."""
    deferred_goals: list[Goal] = field(default_factory=list)
    """The goals of ensembles whose rule is not learned yet and may drop members."""
    is_complete_by_goal: dict[tuple[str, str | None], bool] = field(default_factory=dict)
    """The result for each visited goal, by the keys of its node and its input."""


class Session:
    """The outcomes computed for one dataset, and the means to compute the missing ones."""

    def __init__(
        self,
        data: Dataset,
        executor: Executor,
        cache: Cache | None,
        progress: ProgressCallback | None,
    ) -> None:
        self.data = data
        self.model_errors: dict[str, str] = {}
        """The first error message of each entry that raised an exception, by entry name."""
        self._executor = executor
        self._cache = cache
        # A rule may call a custom metric, whose code is not part of the cache key.
        self._combiner_cache = None if data.metrics.custom_functions else cache
        self._progress = progress
        self._outcomes: Outcomes = {}
        self._entries_by_warning: dict[str, set[str]] = {}
        # The duration of each training by its key: run in this session, or read from the cache.
        self._trained_seconds: dict[str, float] = {}
        self._cached_seconds: dict[str, float] = {}

    @property
    def fit_counts(self) -> dict[str, int]:
        """The number of trainings that ran, and the number that the cache served entirely."""
        cached_keys = self._cached_seconds.keys() - self._trained_seconds.keys()
        return {"trained": len(self._trained_seconds), "cached": len(cached_keys)}

    @property
    def notices(self) -> list[str]:
        """Each distinct warning from the jobs, prefixed with the entries that raised it."""
        return sorted(
            f"{', '.join(sorted(entry_names))}: {message}"
            for message, entry_names in self._entries_by_warning.items()
        )

    # Computing outcomes

    def complete(self, goals: Sequence[Goal]) -> None:
        """Compute every outcome that `goals` need. An error is stored, and raised on access."""
        while jobs := self.collect_ready_jobs(goals):
            self.execute(jobs)

    def collect_ready_jobs(self, goals: Sequence[Goal]) -> list[Job]:
        """Return the next batch of jobs for `goals`, which is empty once they are complete."""
        batch = _JobBatch()
        self._visit_goals(goals, batch)
        self._add_speculative_requests(batch)

        rule_jobs: list[RuleJob] = []
        for rule_fit in batch.rule_fits.values():
            try:
                rule_jobs.append(self._build_rule_job(rule_fit))
            except FitError as error:  # A member failed on an inner fold.
                self._outcomes[rule_fit.key] = Outcome(error_message=str(error))

        jobs: list[Job] = [*batch.train_jobs.values(), *rule_jobs]
        if batch.rule_fits and not jobs:
            # Every rule fit has just failed, which unblocks the goals that depend on them.
            return self.collect_ready_jobs(goals)
        return jobs

    def execute(self, jobs: Sequence[Job], is_expired: Callable[[], bool] | None = None) -> None:
        """Run `jobs` and store their outcomes.

        By default all of them run, longest first. With `is_expired`, they run in the given order
        until it returns True.
        """
        workload = Workload(jobs)
        queue = jobs if is_expired else workload.iter_longest_first()
        train_job_count = sum(isinstance(job, TrainJob) for job in jobs)
        total_fit_count = len(self._trained_seconds) + train_job_count
        if train_job_count and self._progress:
            self._progress(len(self._trained_seconds), total_fit_count, 0.0)

        completed_jobs = self._executor.run(
            workload.assign_work_fractions(queue), is_expired or (lambda: False)
        )
        for job, outcomes in completed_jobs:
            for key, outcome in outcomes.items():
                self._record_outcome(key, outcome, job.name)
                self._write_to_cache(key, outcome, job)
            if not isinstance(job, TrainJob):
                continue

            # All the outcomes of a training have the same duration, or none if it failed.
            fit_seconds = outcomes[job.keys[0]].metadata.get("fit_seconds", 0.0)
            self._trained_seconds[job.fit.training_key] = fit_seconds
            workload.record_duration(job, fit_seconds)
            if self._progress:
                fit_count = len(self._trained_seconds)
                self._progress(fit_count, total_fit_count, workload.completed_fraction)

    # Reading outcomes

    def get_fit_seconds(self, training_key: str) -> float:
        """Return the duration of a training, cached or not, or 0 if it has not run."""
        trained_seconds = self._trained_seconds.get(training_key)
        return trained_seconds or self._cached_seconds.get(training_key, 0.0)

    def is_done(self, job: Job) -> bool:
        """Return whether `job` has succeeded or failed."""
        return job.keys[0] in self._outcomes

    def get_outcome(self, fit: PlannedFit, goal_input: GoalInput) -> Outcome:
        """Return the outcome of a request. Raise FitError if it failed."""
        return self._require_outcome(compute_request_key(fit, goal_input))

    def get_combiner(self, ensemble: PlannedEnsemble) -> Combiner:
        """Return the combiner of `ensemble`. Raise FitError if its rule fit failed."""
        rule_fit = ensemble.rule_fit
        if not rule_fit.inner_folds:  # Fixed weights need no predictions, and so no job.
            return rule_fit.rule.learn((), self.data)
        return self._require_outcome(rule_fit.key).value

    def list_active_members(self, ensemble: PlannedEnsemble) -> list[PlanNode]:
        """Return the members of `ensemble` that its combiner uses."""
        indices = list_active_members(self.get_combiner(ensemble), len(ensemble.members))
        return [ensemble.members[index] for index in indices]

    def predict(self, node: PlanNode, goal_input: Rows | Features) -> np.ndarray:
        """Return the predictions of a completed goal, on the training scale.

        The shape is `(row_count,)` for regression, and otherwise `(row_count, class_count)`.
        """
        if isinstance(node, PlannedFit):
            return self.get_outcome(node, goal_input).value
        members = self.list_active_members(node)
        member_predictions = [self.predict(member, goal_input) for member in members]
        features, row_indices = resolve_rows(self.data, goal_input)
        return self.get_combiner(node).combine(member_predictions, features, row_indices)

    def build_fitted_entry(self, node: PlanNode) -> FittedEntry:
        """Return the fitted model or ensemble of the completed goal `(node, None)`."""
        if isinstance(node, PlannedFit):
            return self.get_outcome(node, None).value

        members = self.list_active_members(node)
        member_names = tuple(member.name for member in members)
        if node.name in member_names:
            # The members are parts of the same entry, such as fold models or search candidates.
            member_names = ()
        fitted_members = tuple(self.build_fitted_entry(member) for member in members)
        return FittedEnsemble(self.get_combiner(node), fitted_members, member_names)

    def _require_outcome(self, key: str) -> Outcome:
        outcome = self._outcomes[key]
        if outcome.error_message:
            raise FitError(outcome.error_message)
        return outcome

    # Storing and caching outcomes

    def _record_outcome(self, key: str, outcome: Outcome, entry_name: str) -> None:
        self._outcomes[key] = outcome
        if outcome.error_message and outcome.is_model_error:
            self.model_errors.setdefault(entry_name, outcome.error_message)
        for message in outcome.metadata.get("warnings", ()):
            self._entries_by_warning.setdefault(message, set()).add(entry_name)

    def _write_to_cache(self, key: str, outcome: Outcome, job: Job) -> None:
        """Cache predictions and combiners, but not fitted models or errors."""
        if self._cache and isinstance(outcome.value, np.ndarray):
            self._cache.put(key, outcome)
        elif self._combiner_cache and isinstance(job, RuleJob) and not outcome.error_message:
            self._combiner_cache.put(self._compute_combiner_cache_key(key), outcome)

    def _try_load_request(self, fit: PlannedFit, goal_input: GoalInput) -> bool:
        """Return whether the request has an outcome, loading it from the cache if necessary."""
        key = compute_request_key(fit, goal_input)
        if key in self._outcomes:
            return True
        outcome = self._cache.get(key) if self._cache else None
        if outcome is None:
            return False
        self._record_outcome(key, outcome, fit.name)
        self._cached_seconds[fit.training_key] = outcome.metadata["fit_seconds"]
        return True

    def _try_load_combiner(self, rule_fit: RuleFit) -> bool:
        """Load the outcome of `rule_fit` from the cache, and return whether it was there."""
        if self._combiner_cache is None:
            return False
        outcome = self._combiner_cache.get(self._compute_combiner_cache_key(rule_fit.key))
        if outcome is None:
            return False
        self._record_outcome(rule_fit.key, outcome, rule_fit.name)
        return True

    def _compute_combiner_cache_key(self, rule_fit_key: str) -> str:
        """Extend the key with the threshold and the payoff, which affect rules but not fits."""
        definitions = [metric.definition for metric in self.data.metrics.spec_metrics]
        return compute_digest(rule_fit_key, self.data.target.threshold, definitions)

    # Collecting a batch. Each `_visit` method adds the missing work that can run now to `batch`,
    # and returns whether its goal is complete, meaning that no outcome is missing.

    def _visit_goals(self, goals: Iterable[Goal], batch: _JobBatch) -> bool:
        # A list, because `all` would stop visiting at the first incomplete goal.
        are_complete = [self._visit_goal(node, goal_input, batch) for node, goal_input in goals]
        return all(are_complete)

    def _visit_goal(self, node: PlanNode, goal_input: GoalInput, batch: _JobBatch) -> bool:
        goal_key = (node.key, None if goal_input is None else goal_input.key)
        if goal_key not in batch.is_complete_by_goal:
            if isinstance(node, PlannedFit):
                is_complete = self._visit_fit(node, goal_input, batch)
            else:
                is_complete = self._visit_ensemble(node, goal_input, batch)
            batch.is_complete_by_goal[goal_key] = is_complete
        return batch.is_complete_by_goal[goal_key]

    def _visit_fit(self, fit: PlannedFit, goal_input: GoalInput, batch: _JobBatch) -> bool:
        if self._try_load_request(fit, goal_input):
            return True
        job = batch.train_jobs.setdefault(fit.training_key, TrainJob(fit.name, fit.cost))
        job.add_request(fit, goal_input)
        return False

    def _visit_ensemble(
        self, ensemble: PlannedEnsemble, goal_input: GoalInput, batch: _JobBatch
    ) -> bool:
        rule_fit = ensemble.rule_fit
        if not self._visit_rule_fit(rule_fit, batch):
            if rule_fit.rule.may_drop_members:
                batch.deferred_goals.append((ensemble, goal_input))
            else:  # Every member will be needed, so they do not have to wait for the rule.
                self._visit_goals([(member, goal_input) for member in ensemble.members], batch)
            return False

        if rule_fit.inner_folds and self._outcomes[rule_fit.key].error_message:
            return True  # The ensemble has failed, so its members are not needed.
        members = self.list_active_members(ensemble)
        return self._visit_goals([(member, goal_input) for member in members], batch)

    def _visit_rule_fit(self, rule_fit: RuleFit, batch: _JobBatch) -> bool:
        if not rule_fit.inner_folds or rule_fit.key in self._outcomes:
            return True
        inner_goals = [
            (member, fold.rows) for fold in rule_fit.inner_folds for member in fold.members
        ]
        if not self._visit_goals(inner_goals, batch):
            return False
        if self._try_load_combiner(rule_fit):
            return True
        batch.rule_fits[rule_fit.key] = rule_fit
        return False

    def _add_speculative_requests(self, batch: _JobBatch) -> None:
        """Request what the deferred goals may need from the trainings that run anyway.

        An extra prediction costs little, whereas requesting it later would repeat the training.
        """
        for node, goal_input in batch.deferred_goals:
            for fit in iter_fits([node], include_inner_folds=False):
                job = batch.train_jobs.get(fit.training_key)
                if job is not None and not self._try_load_request(fit, goal_input):
                    job.add_request(fit, goal_input)

    def _build_rule_job(self, rule_fit: RuleFit) -> RuleJob:
        """Join the held-out predictions of the inner folds. Raise FitError if a member failed."""
        folds = rule_fit.inner_folds
        row_indices = np.concatenate([fold.rows.index for fold in folds])
        is_in_subset = np.concatenate([_compute_subset_mask(fold) for fold in folds])
        is_used = is_in_subset & (self.data.relative_weight[row_indices] > 0)
        # Restore the table's row order, in which scikit-learn's stacking trains its meta.
        order = np.argsort(row_indices, kind="stable")
        order = order[is_used[order]]

        predictions_by_fold = [
            [self.predict(member, fold.rows) for member in fold.members] for fold in folds
        ]
        member_predictions = [
            np.concatenate(fold_predictions)[order]
            for fold_predictions in zip(*predictions_by_fold, strict=True)
        ]
        return RuleJob(
            name=rule_fit.name,
            cost=len(row_indices),
            key=rule_fit.key,
            rule=rule_fit.rule,
            row_indices=row_indices[order],
            member_predictions=member_predictions,
        )


def _compute_subset_mask(fold: InnerFold) -> np.ndarray:
    """Return a boolean mask over `fold.rows` of the rows that the rule learns from."""
    if fold.subset is None:
        return np.ones(len(fold.rows), bool)
    return np.isin(fold.rows.index, fold.subset.index)
