"""The schema of result.json, from which every table, gate and report is built.

The field names are stored JSON keys, so they must not change.
"""

import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ensemblecli.metrics import METRICS, Metric, PredictionKind, Task
from ensemblecli.results.rounding import round_significant
from ensemblecli.spec.stored import StoredSpec

RESULT_FORMAT = 1
Verdict = Literal["better", "worse", "unclear", "identical"]


class Record(BaseModel):
    """The base class of immutable records that are written as JSON, which has no NaN."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class MetricInfo(Record):
    """The properties of a metric that suffice to compare stored scores without importing it."""

    name: str
    higher_is_better: bool
    needs: PredictionKind
    """The kind of prediction that the metric scores."""
    definition: str = ""
    """The payoff or function of a metric that the spec defines."""

    @model_validator(mode="before")
    @classmethod
    def _fill_missing_needs(cls, fields: Any) -> Any:
        """Accept early result files, which lack `needs` and use only the metrics in `METRICS`."""
        if isinstance(fields, dict) and str(fields.get("name")) in METRICS:
            return {"needs": METRICS[fields["name"]].needs} | fields
        return fields

    @staticmethod
    def from_metric(metric: Metric) -> MetricInfo:
        """Return the stored properties of `metric`."""
        return MetricInfo(
            name=metric.name,
            higher_is_better=metric.higher_is_better,
            needs=metric.needs,
            definition=metric.definition,
        )

    @property
    def sign(self) -> int:
        """1 if higher scores are better, otherwise -1."""
        return 1 if self.higher_is_better else -1

    def is_better(self, score: float, other_score: float) -> bool:
        """Return whether `score` is better than `other_score` by more than rounding error."""
        return self.sign * (score - other_score) > 0 and not math.isclose(score, other_score)


class DataInfo(Record):
    """A summary of the training table, with digests that identify it."""

    rows: int
    """The number of rows."""
    columns: dict[str, str]
    """The type of each feature column."""
    classes: list[str] | None = None
    positive: str | None = None
    """The positive class. None unless the task is binary."""
    fingerprint: str
    """A digest of the whole dataset."""
    file: str = ""
    target: str = ""
    positive_share: float | None = None
    """The fraction of rows in the positive class."""
    outcomes: str = ""
    """A digest of the targets and weights only."""
    checksums: dict[str, str] = {}
    """A digest of each column."""
    stray_classes: list[str] = []
    """Rare classes, probably mistyped labels, without which the task would be binary."""
    target_unit: str | None = None
    """The unit of a regression target, and so of its predictions and errors."""
    has_target_quantities: bool = False
    """Whether the target was parsed from texts such as `$950K`, so that its unit was a choice."""
    parser_version: int = 1
    """The `PARSER_VERSION` under which the table was read. Version 1 did not record the unit."""

    def has_same_target_scale(self, other: DataInfo) -> bool:
        """Return False if the targets, and so the errors, are or may be in different units."""
        if self.outcomes == other.outcomes:
            return True
        is_same_unit = self.target_unit == other.target_unit
        if self.has_target_quantities or other.has_target_quantities:
            return is_same_unit and self.parser_version == other.parser_version
        # A file may be saved with or without its currency symbol.
        return is_same_unit or not (self.target_unit and other.target_unit)

    def has_same_rows(self, other: DataInfo) -> bool:
        """Return whether both describe the same table, even if they use different columns of it."""
        if self.fingerprint == other.fingerprint:
            return True
        common_columns = self.checksums.keys() & other.checksums.keys()
        if not common_columns or self.outcomes != other.outcomes:
            return False
        return all(self.checksums[name] == other.checksums[name] for name in common_columns)


class CvInfo(Record):
    """A summary of the outer cross-validation splits."""

    folds: int
    """The number of folds per repeat, which is 1 for a holdout."""
    repeats: int
    fingerprint: str
    """A digest of the splits."""
    design: str = ""
    """A description for display, such as `5-fold stratified`."""
    test_rows: float = Field(gt=0)
    """The mean number of test rows per fold."""
    test_to_train: float = Field(gt=0)
    """The ratio of test rows to training rows."""
    entity: str | None = None
    """The column that was detected automatically and used to group the folds."""
    copies: bool = False
    """Whether duplicate rows were detected and kept in the same fold."""
    time: str | None = None
    """The column in which the folds go forward, whether the spec named it or it was detected."""


class Score(Record):
    """One entry's cross-validated score on one metric. An undefined score is None."""

    mean: float | None
    std: float | None
    folds: list[float | None]
    """The score on each fold of each repeat."""
    slices: list[float] | None = None
    """For a holdout, the jackknife pseudo-values, which replace fold scores in an interval."""
    fold_slices: list[float] | None = None
    """For each fold of the first repeat in turn, its pseudo-values minus its score."""

    @property
    def is_complete(self) -> bool:
        """Whether the score is defined on every fold."""
        return self.mean is not None and None not in self.folds


class Gain(Record):
    """An improvement in score, with its 95% confidence interval if one can be estimated."""

    gain: float | None
    """The difference in score. Positive is better, whatever the direction of the metric."""
    low: float | None
    high: float | None
    verdict: Verdict
    """`better` or `worse` if the interval excludes 0, `identical` if it is 0, else `unclear`."""


class MeanAndStd(Record):
    """The mean and standard deviation of a quantity over the folds."""

    mean: float
    std: float


class Entry(Record):
    """The scores and learned parameters of one model or ensemble."""

    name: str
    kind: str
    """The type of a model, or the method of an ensemble."""
    members: list[str] = []
    base: str | None = None
    """For bagging and AdaBoost, the entry that is its base model."""
    scores: dict[str, Score]
    versus: dict[str, Gain] = {}
    """For an entry with members or a base, its gain over each model on the first metric."""
    weights: dict[str, MeanAndStd] = {}
    """Each member's normalized vote weight, or its coefficient in a linear meta-learner."""
    chosen: dict[str, float] = {}
    """The mean weight over the folds of each search candidate that was selected."""
    learned: dict[str, MeanAndStd] = {}
    """`threshold`, `rounds`, `coverage` and `out_of_bag`, where they apply."""
    seconds: dict[str, float] = {}
    """The mean `fit` and `predict` time per outer fold."""
    test: dict[str, float | None] = {}
    """The scores on `data.test`, by metric."""


class Failure(Record):
    """An entry that has no score because a fit failed."""

    name: str
    fold: str
    """A description of the fold that failed."""
    cause: str

    def __str__(self) -> str:
        return f"{self.name} failed in {self.fold}. {self.cause}"


class DummyBaseline(Record):
    """The comparison of the entries with a constant prediction that ignores the features."""

    metric: str
    score: float
    """The score of the constant prediction."""
    best: float
    """The score of the best entry."""
    is_beaten: bool
    """Whether any entry is significantly better than the constant prediction."""
    first_metric_score: float | None = None
    """The score of the best constant prediction on the run's first metric."""


class LastValueBaseline(Record):
    """The scores on the first metric of repeating the last known target, in forward folds."""

    series: list[str]
    """The columns that identify a series. Empty if the table is one series."""
    score: float | None
    """The score of each series' last value in the training rows."""
    rolling_score: float | None
    """The score of each series' last value before each test row, and before `cv.gap`."""


class Result(Record):
    """The result of a run: the content of result.json."""

    format: Literal[1] = 1
    name: str
    task: Task
    pick: str | None
    """The recommended entry. None if it failed, or if every entry did."""
    pick_corrected: float | None = None
    """The pick's score on the first metric, corrected for selection bias."""
    portfolio_pick: bool = False
    """Whether the default portfolio set the pick."""
    metrics: list[MetricInfo] = Field(min_length=1)
    default_metrics: bool = False
    """Whether `metrics` are the defaults of the task, because the spec named none."""
    guessing: DummyBaseline | None = None
    """The comparison with the dummy baseline."""
    last_value: LastValueBaseline | None = None
    """The naive forecast. None unless the folds go forward in time."""
    entity_share: float | None = None
    """The fraction of the target's variance that `cv.entity` explains."""
    data: DataInfo
    cv: CvInfo
    entries: list[Entry]
    """The entries that were scored, best first."""
    failures: list[Failure] = []
    unfinished: list[str] = []
    """The models that were excluded by the time limit."""
    fits: dict[str, int]
    """The numbers of fits that were `trained` and `cached`."""
    notices: list[str] = []
    versions: dict[str, str] = {}
    """The version of each library."""
    spec: dict[str, Any] = {}
    """The resolved spec, with file names instead of paths."""

    @model_validator(mode="after")
    def _validate_consistency(self) -> Result:
        StoredSpec.model_validate(self.spec)

        entry_names = [entry.name for entry in self.entries]
        if self.pick is not None and self.pick not in entry_names:
            raise ValueError(f"the pick {self.pick!r} is not an entry")

        split_count = self.cv.folds * self.cv.repeats
        for entry in self.entries:
            for metric in self.metrics:
                score = entry.scores.get(metric.name)
                if score is None or len(score.folds) != split_count:
                    raise ValueError(f"{entry.name!r} lacks a score for some metric or fold")
        return self

    def __getitem__(self, name: str) -> Entry:
        return {entry.name: entry for entry in self.entries}[name]

    @property
    def typed_spec(self) -> StoredSpec:
        """`spec`, parsed again on each access."""
        return StoredSpec.model_validate(self.spec)

    @property
    def metric(self) -> str:
        """The name of the first metric, by which the entries are ranked."""
        return self.metrics[0].name

    @property
    def dummy_score(self) -> float | None:
        """The dummy baseline's score on the first metric, if it is known."""
        if self.guessing is None:
            return None
        if self.guessing.metric == self.metric:
            return self.guessing.score
        return self.guessing.first_metric_score

    @property
    def ensembles(self) -> list[Entry]:
        """The entries with members, or if there are none, the bagging and AdaBoost entries."""
        ensembles = [entry for entry in self.entries if entry.members]
        return ensembles or [entry for entry in self.entries if entry.base]

    @property
    def models(self) -> list[Entry]:
        """The entries that are not in `ensembles`."""
        ensemble_names = {entry.name for entry in self.ensembles}
        return [entry for entry in self.entries if entry.name not in ensemble_names]

    def get_metric_info(self, metric_name: str) -> MetricInfo:
        """Return the metric called `metric_name`. Raise `KeyError` if the run does not have it."""
        return {metric.name: metric for metric in self.metrics}[metric_name]

    def is_paired_with(self, other: Result) -> bool:
        """Return whether both results were scored on the same rows in the same folds."""
        return self.data.has_same_rows(other.data) and self.cv.fingerprint == other.cv.fingerprint

    def select_best(self, entries: list[Entry], metric_name: str) -> Entry | None:
        """Return the best of `entries` on `metric_name`, or None if `entries` is empty."""
        metric = self.get_metric_info(metric_name)
        return min(
            entries, key=lambda entry: to_loss(entry.scores[metric_name], metric), default=None
        )

    def select_ensemble(self, metric_name: str) -> Entry | None:
        """Return `spec.pick` if it is an ensemble, otherwise the best ensemble on `metric_name`."""
        pick_name = self.typed_spec.pick
        picked_ensembles = [entry for entry in self.ensembles if entry.name == pick_name]
        return self.select_best(picked_ensembles or self.ensembles, metric_name)


def to_loss(score: Score, metric: MetricInfo) -> float:
    """Return a sort key for `score`, by which lower is better and an undefined score is worst.

    The key has 12 significant digits, so scores that differ only by rounding error tie.
    """
    if score.mean is None:
        return math.inf
    return round_significant(-metric.sign * score.mean, 12)
