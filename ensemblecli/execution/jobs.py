"""The units of work that an executor runs: training a model, or learning a combiner."""

import time
import traceback
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.features import Features
from ensemblecli.data.splitting.splits import Rows
from ensemblecli.ensembles.rule import Rule
from ensemblecli.errors import EnsError, get_first_line
from ensemblecli.fitted.model import FittedModel
from ensemblecli.hashing import compute_digest
from ensemblecli.models.backends import get_model_backend
from ensemblecli.models.fit import fit_model
from ensemblecli.planning.plan import GoalInput, PlannedFit
from ensemblecli.registry import get_model_type

_MAX_WARNINGS_PER_JOB = 5


def compute_request_key(fit: PlannedFit, goal_input: GoalInput) -> str:
    """Return the key of the outcome for `fit`'s predictions on `goal_input`, or for its model."""
    input_key = None if goal_input is None else goal_input.key
    return compute_digest(fit.key, input_key)


def resolve_rows(data: Dataset, goal_input: Rows | Features) -> tuple[Features, np.ndarray]:
    """Return the feature table that `goal_input` refers to, and the row indices within it."""
    if isinstance(goal_input, Rows):
        return data.features, goal_input.index
    return goal_input, np.arange(len(goal_input))


def summarize_warnings(caught_warnings: list[warnings.WarningMessage]) -> list[str]:
    """Return the first few distinct messages. A DeprecationWarning is not the user's to fix."""
    messages = [
        get_first_line(warning.message)
        for warning in caught_warnings
        if not issubclass(warning.category, DeprecationWarning)
    ]
    return list(dict.fromkeys(messages))[:_MAX_WARNINGS_PER_JOB]


@dataclass(frozen=True)
class Outcome:
    """The result of a job for one key: a value, or an error message."""

    value: Any = None
    """An array of predictions, a fitted model or a combiner. None if the job failed."""
    metadata: dict[str, Any] = field(default_factory=dict)
    error_message: str | None = None
    is_model_error: bool = False
    """Whether the job raised an exception, as opposed to losing its process."""


Outcomes = dict[str, Outcome]
"""Outcomes by key."""


@dataclass
class Job:
    """A picklable unit of work, which produces one outcome for each of its `keys`."""

    name: str
    """The name of the entry that the job belongs to."""
    cost: float
    """The estimated work, in arbitrary units."""
    work_fraction: float = field(default=1.0, kw_only=True)
    """The job's fraction of all the remaining work, as estimated when it starts."""

    @property
    def keys(self) -> list[str]:
        """The keys of the outcomes that the job produces."""
        raise NotImplementedError

    @property
    def is_threaded(self) -> bool:
        """Whether the job can use more than one thread."""
        return False

    def execute(self, data: Dataset, thread_count: int) -> Outcomes:
        """Compute the outcomes. Executors call `run`, which handles exceptions and warnings."""
        raise NotImplementedError

    def build_failed_outcomes(self, cause: str, *, is_model_error: bool = False) -> Outcomes:
        """Return an outcome with the error `cause` for each of the job's keys."""
        outcome = Outcome(error_message=f"{self.name}: {cause}", is_model_error=is_model_error)
        return dict.fromkeys(self.keys, outcome)

    def run(
        self, data: Dataset, thread_count: int = 1, *, print_traceback: bool = False
    ) -> Outcomes:
        """Execute the job, and record its warnings in the metadata of each outcome.

        An exception is returned as failed outcomes, so that one model cannot end the run.
        """
        with warnings.catch_warnings(record=True) as caught_warnings:
            warnings.simplefilter("always")
            try:
                outcomes = self.execute(data, thread_count)
            except Exception as error:
                if print_traceback:
                    traceback.print_exc()
                cause = get_first_line(error)
                if not isinstance(error, EnsError):
                    cause = f"{type(error).__name__}: {cause}"
                return self.build_failed_outcomes(cause, is_model_error=True)

        messages = summarize_warnings(caught_warnings)
        for outcome in outcomes.values():
            outcome.metadata["warnings"] = messages
        return outcomes


@dataclass
class TrainJob(Job):
    """A job that trains one model once, and serves every request that needs that training."""

    requests: dict[str, tuple[PlannedFit, GoalInput]] = field(default_factory=dict)
    """The requests by key. Their fits share a `training_key`, but may differ in `stop`."""

    @property
    def keys(self) -> list[str]:
        return list(self.requests)

    @property
    def fit(self) -> PlannedFit:
        """The fit of the first request, whose model and training rows all the requests share."""
        fit, _ = next(iter(self.requests.values()))
        return fit

    @property
    def is_threaded(self) -> bool:
        return get_model_type(self.fit.model.type).is_threaded

    def add_request(self, fit: PlannedFit, goal_input: GoalInput) -> None:
        """Request the predictions of `fit` for `goal_input`, or its model if that is None."""
        self.requests[compute_request_key(fit, goal_input)] = (fit, goal_input)

    def execute(self, data: Dataset, thread_count: int) -> Outcomes:
        backend = get_model_backend(self.fit.model)
        # On a cluster, the GPU can only be checked here, on the worker.
        if self.fit.model.device == "cuda" and not backend.has_gpu():
            raise EnsError(f"{backend.name} cannot use a CUDA GPU on this worker")

        stops = list(dict.fromkeys(fit.stop for fit, _ in self.requests.values()))
        start_time = time.perf_counter()
        models = fit_model(
            self.fit.model, data, self.fit.train_rows, stops, thread_count=thread_count
        )
        fit_seconds = time.perf_counter() - start_time

        outcomes = {}
        for key, (fit, goal_input) in self.requests.items():
            model = models[fit.stop]
            start_time = time.perf_counter()
            value = _serve_request(model, goal_input, data, thread_count)
            metadata = {
                "fit_seconds": fit_seconds,
                "predict_seconds": time.perf_counter() - start_time,
                "rounds": model.rounds if fit.model.early_stopping else None,
                "out_of_bag": backend.get_out_of_bag_score(fit.model, model.estimator),
            }
            outcomes[key] = Outcome(value, metadata)
        return outcomes


def _serve_request(
    model: FittedModel, goal_input: GoalInput, data: Dataset, thread_count: int
) -> FittedModel | np.ndarray:
    if goal_input is None:
        return model
    features, row_indices = resolve_rows(data, goal_input)
    predictions = model.predict(features, row_indices, thread_count)
    if isinstance(predictions, np.ndarray) and not np.isfinite(predictions).all():
        raise EnsError("it predicted NaN or infinite values")
    return predictions


@dataclass
class RuleJob(Job):
    """A job that learns a combiner from the held-out predictions of an ensemble's members."""

    key: str
    rule: Rule
    row_indices: np.ndarray
    member_predictions: list[np.ndarray]
    """One array per member, aligned with `row_indices`."""

    @property
    def keys(self) -> list[str]:
        return [self.key]

    def execute(self, data: Dataset, thread_count: int) -> Outcomes:
        held_out_data = data.take(self.row_indices, features=self.rule.reads_features)
        combiner = self.rule.learn(self.member_predictions, held_out_data)
        return {self.key: Outcome(combiner)}
