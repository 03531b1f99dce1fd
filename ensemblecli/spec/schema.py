"""The pydantic models of a spec.

The JSON Schema and docs/spec.md are generated from them, so their docstrings address users.
"""

import json
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ensemblecli.metrics import (
    EXAMPLE_METRICS,
    INTERVAL_METRICS,
    MetricCatalog,
    build_custom_metric,
    build_profit_metric,
)
from ensemblecli.registry import MODEL_TYPES
from ensemblecli.spec.coercion import (
    coerce_to_json,
    coerce_to_list,
    coerce_to_text,
    expand_model_shorthand,
    expand_switch,
    format_date,
)

MAX_NAME_LENGTH = 100
"""The length limit of a spec's `name`."""
NAME_PATTERN = r"[\w-]{1,64}"
"""The name of an entry or a custom metric."""
NAME_RULE = "a name is up to 64 letters, digits, `_` and `-`."
DOTTED_PATH_PATTERN = r"\w+(\.\w+)+"
SPAN_PATTERN = r"^\d+(s|m|h|d|w|mo|y)$"
POSITIVE_SPAN_PATTERN = r"^[1-9]\d*(s|m|h|d|w|mo|y)$"
ISO_DATE_PATTERN = r"^\d{4}-\d\d-\d\d([T ].+)?$"

# The second argument of `BeforeValidator` is the input type that the JSON Schema shows.
Text = Annotated[str, BeforeValidator(coerce_to_text, str | float | bool)]
TextList = Annotated[list[Text], BeforeValidator(coerce_to_list, list[Text] | str)]
MetricName = Annotated[str, Field(json_schema_extra={"examples": [*EXAMPLE_METRICS]})]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Span = Annotated[str, Field(pattern=SPAN_PATTERN)]
PositiveSpan = Annotated[str, Field(pattern=POSITIVE_SPAN_PATTERN)]
IsoDate = Annotated[str, Field(pattern=ISO_DATE_PATTERN), BeforeValidator(format_date)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Amount = Annotated[float, Field(allow_inf_nan=False)]
TypeName = Annotated[str, Field(json_schema_extra={"examples": list(MODEL_TYPES)})]
Calibration = Literal["sigmoid", "isotonic", "temperature"]
ColumnType = Literal["number", "category", "date", "text", "time", "span"]
VoteKind = Literal["soft", "hard", "majority", "median"]
MetaInputs = Literal["probabilities", "logits", "labels", "mean_probabilities"]
Preset = Literal["fast", "best"]


class Section(BaseModel):
    """An immutable mapping in a spec, which rejects unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, content: Any) -> Any:
        """Treat a null field as unset. An unknown key is kept, so that it is reported."""
        if not isinstance(content, dict):
            return content
        return {
            key: value
            for key, value in content.items()
            if value is not None or key not in cls.model_fields
        }

    def replace(self, **changes: Any) -> Any:
        """Return a copy with `changes`, which are not validated."""
        return self.model_copy(update=changes)


class ReadOptions(Section):
    """Options for parsing a table file."""

    separator: Annotated[str, Field(min_length=1, max_length=1, pattern='[^"\r\n]')] | None = None
    """The field delimiter. Default: the one with which the target is a column of the header."""
    decimal: Literal[".", ","] | None = None
    """The decimal separator. Default: detected from the numbers."""
    encoding: str | None = None
    """A Python codec name. Default: UTF-8, UTF-16 or a Windows code page, as detected."""
    missing: TextList = []
    """Additional cell values to read as missing, in any column."""
    date_format: str | None = None
    """A strptime format for dates, such as `%d/%m/%Y`."""
    columns: TextList | None = None
    """The column names, for a file with no header."""
    sheet: Text | None = None
    """The name of the worksheet. Default: the first that has the target column."""
    skip: Annotated[list[int], BeforeValidator(coerce_to_list, list[int] | int)] = []
    """Line numbers to skip, such as a row of units or totals. Parquet rows count from 1."""


class ColumnSpec(Section):
    """The type and format of one column."""

    type: ColumnType = "number"
    """`time` is a time of day and `span` is a duration. Models receive both in hours."""
    unit: Text | None = None
    """For numbers: the unit to convert to. A value that cannot be converted is an error."""
    decimal: Literal[".", ","] | None = None
    """For numbers: this column's decimal separator."""
    date_format: str | None = None
    """For dates: this column's strptime format."""


class DataSpec(ReadOptions):
    """The `data` section."""

    path: Text | Annotated[list[Text], Field(min_length=1)] | None = None
    """The table's path relative to the spec, or a list of files to concatenate. `-` is stdin."""
    target: Text | None = None
    """The column to predict."""
    task: Literal["classification", "regression"] | None = None
    """The type of prediction task. Default: inferred from the target, and reported."""
    positive: Text | None = None
    """The positive class of a binary target. Default: yes, true or 1; otherwise the rarer class."""
    features: Annotated[TextList, Field(min_length=1)] | None = None
    """Use only these columns as features."""
    drop: TextList = []
    """Exclude these columns from the features."""
    id: Text | None = None
    """A column that is copied unchanged to every prediction file."""
    weight: Text | None = None
    """A column of row weights, used by models, meta-models, weight search and metrics."""
    transform: Literal["log"] | None = None
    """Train and combine on log(1 + target). Scores and predictions keep the target's units."""
    test: Text | None = None
    """The path of a test table. Every entry predicts it, and is scored if it has the target."""
    test_sheet: Text | None = None
    """The worksheet of `test`. The other read options, except `skip`, apply to both tables."""
    types: dict[str, ColumnType | ColumnSpec] = {}
    """Overrides of type inference: for each column, a type or a mapping with its format."""

    @property
    def paths(self) -> list[str]:
        """`path` as a list, which is empty if `path` is unset."""
        if isinstance(self.path, str):
            return [self.path]
        return self.path or []

    @property
    def declared_types(self) -> dict[str, ColumnSpec]:
        """`types`, with each bare type name expanded to a `ColumnSpec`."""
        return {
            name: ColumnSpec(type=declaration) if isinstance(declaration, str) else declaration
            for name, declaration in self.types.items()
        }


class CvSpec(Section):
    """The `cv` section."""

    folds: int = Field(5, ge=2, le=1000)
    """The number of outer folds."""
    repeats: int = Field(1, ge=1, le=100)
    """The number of times to repeat cross-validation, each with new random folds."""
    holdout: Fraction | IsoDate | None = None
    """One test set instead of folds: a fraction of the rows, or with `time` its first date."""
    group: Text | None = None
    """A column whose equal values stay on one side of every split, or `none`. Default: detected."""
    time: Text | None = None
    """A date or number column in which splits train on the past, or `none`. Default: detected."""
    gap: Annotated[int, Field(ge=0)] | Span = 0
    """With `time`: rows, or a span like `7d` (s, m, h, d, w, mo, y), to skip before a test set."""
    test_size: Annotated[int, Field(ge=1)] | PositiveSpan | None = None
    """With `time`: the rows or the span of each test block. The last one ends at the last time."""
    column: Text | None = None
    """A column that assigns each row to a predefined fold."""

    @property
    def named_group(self) -> str | None:
        """The group column, or None if `group` is unset or `none`."""
        if self.group is None or self.group.lower() == "none":
            return None
        return self.group

    @property
    def named_time(self) -> str | None:
        """The time column, or None if `time` is unset or `none`."""
        if self.time is None or self.time.lower() == "none":
            return None
        return self.time

    @property
    def detects_time(self) -> bool:
        """Whether the folds go forward automatically if the target depends on time."""
        return not (self.group or self.time or self.column) and self.repeats == 1

    @property
    def detects_groups(self) -> bool:
        """Whether entities and duplicate rows are detected and grouped automatically."""
        return not (self.group or self.named_time or self.column)


class EarlyStopping(Section):
    """Options for early stopping."""

    patience: int = Field(30, ge=1)
    """The number of rounds without improvement after which training stops."""
    metric: MetricName | None = None
    """Validation metric. Default: log loss, squared error, or the XGBoost or LightGBM objective."""


class Range(Section):
    """A range from which a search draws parameter values."""

    low: int | float
    """The minimum value. If `low` and `high` are both integers, so are the draws."""
    high: int | float
    """The maximum value."""
    log: bool = False
    """Draw uniformly on a log scale."""


SearchSpace = dict[str, Annotated[list[Any], Field(min_length=1)] | Range]


class Search(Section):
    """A grid search or a random search over a model's parameters."""

    params: Annotated[SearchSpace, BeforeValidator(coerce_to_json)] = Field(min_length=1)
    """For each parameter, a list of values or a range."""
    n: int | None = Field(None, ge=1, le=1000)
    """The number of random draws. Default: the whole grid."""
    metric: MetricName | None = None
    """The metric that ranks the candidates. Default: the first metric."""
    keep: Literal["best", "all"] = "best"
    """Use the best candidate, or a vote over all of them with greedy weights."""


class ModelSpec(Section):
    """A model, with its parameters and preprocessing."""

    type: TypeName
    """A name from `ens models`, or the dotted path of an estimator class."""
    params: Annotated[dict[str, Any], BeforeValidator(coerce_to_json)] = {}
    """The estimator's parameters, as its library names them."""
    features: Annotated[TextList, Field(min_length=1)] | None = None
    """Use only these columns as features."""
    scale: bool | Literal["robust"] | None = None
    """Standardize numbers. `robust` also limits outliers, flags NaN and scales a numeric target."""
    categories: Literal["native", "codes", "one_hot", "target"] | None = None
    """The encoding of categorical columns. Default: depends on the model type."""
    bins: int | None = Field(None, ge=2, le=64)
    """Add a piecewise-linear encoding of each number with this many quantile bins."""
    pca: int | None = Field(None, ge=1)
    """Reduce the features to at most this many principal components."""
    calibrate: Calibration | None = None
    """Calibrate probabilities on inner out-of-fold predictions."""
    nonnegative: bool = False
    """Clip negative predictions to 0."""
    refit: bool = True
    """Fit once on all training rows. `false` averages the fold models instead."""
    early_stopping: Annotated[
        EarlyStopping | None, BeforeValidator(expand_switch, EarlyStopping | bool)
    ] = None
    """For boosters and neural networks: `true`, or a mapping of options."""
    search: Search | None = None
    """Tune parameters inside each outer fold."""
    device: Literal["cpu", "cuda"] = "cpu"
    """For `xgboost` and `lightgbm`: the device to train on."""
    base: ModelField | None = None
    """For `bagging` and `adaboost`: the base estimator, as a model or the name of one."""
    disjoint: bool = False
    """For `bagging`: train each base estimator on a disjoint subset of the rows."""

    def extract_base(self) -> ModelSpec:
        """Return the base estimator as a standalone model, with this model's preprocessing."""
        inherited_keys = {"features", "scale", "categories", "bins", "pca"}
        if self.nonnegative:
            inherited_keys.add("nonnegative")
        base = self.base or ModelSpec(type="decision_tree")
        return base.replace(**self.model_dump(include=inherited_keys, exclude_none=True))

    def __repr__(self) -> str:
        """Return canonical JSON, because the repr is part of the key of a fit."""
        return json.dumps(self.model_dump(exclude_defaults=True), sort_keys=True)

    def __hash__(self) -> int:
        return hash(repr(self))


ModelField = Annotated[ModelSpec, BeforeValidator(expand_model_shorthand)]

METHOD_KEYS = {
    "voting": {"vote", "weights", "metric"},
    "stacking": {"meta", "inputs", "passthrough", "folds"},
    "blending": {"meta", "inputs", "passthrough", "holdout"},
}
"""The method-specific keys of `EnsembleSpec` that each method accepts."""


class EnsembleSpec(Section):
    """An ensemble of models or of other ensembles."""

    method: Literal["voting", "stacking", "blending"]
    """How the members are combined."""
    members: Annotated[TextList, Field(min_length=1)] | None = None
    """The names of models or other ensembles. Default: every model."""
    calibrate: Calibration | None = None
    """Calibrate probabilities on inner out-of-fold predictions."""
    vote: VoteKind = "soft"
    """Voting: the mean, the plurality, over half the weight (or else abstain), or the median."""
    weights: list[Weight] | dict[str, Weight] | Literal["grid", "greedy"] | None = None
    """Voting: fixed weights, or a search on inner out-of-fold predictions. Default: equal."""
    metric: MetricName | None = None
    """Voting: the metric that the weight search optimizes. Default: the first metric."""
    meta: ModelField | None = None
    """Stacking, blending: the meta-model, or a model's name. Default: a weight per member."""
    inputs: MetaInputs = "probabilities"
    """Stacking, blending: the form of the class predictions that the meta-model receives."""
    passthrough: bool = False
    """Stacking, blending: also pass the features to the meta-model."""
    folds: int | None = Field(None, ge=2, le=100)
    """Stacking: the number of new inner folds. Default: reuse the other outer folds."""
    holdout: Fraction = 0.3
    """Blending: the fraction of the training rows that is held out to fit the meta-model."""


class Tune(Section):
    """A decision threshold that is tuned for a metric."""

    tune: MetricName
    """The metric to maximize on inner out-of-fold predictions."""


class CustomMetric(Section):
    """A metric that your own Python function computes."""

    name: str
    """The metric's name in tables, gates and the rest of the spec."""
    function: str
    """The dotted path of a function of `y_true` and `y_pred`. `ens` imports and runs it."""
    needs: Literal["labels", "probabilities", "numbers"]
    """The kind of prediction that the function receives as `y_pred`."""
    higher_is_better: bool
    """`true` for a score, and `false` for a loss."""


class Payoff(Section):
    """The payoff matrix of a binary classifier."""

    tp: Amount = 0
    """The payoff of a true positive: a positive row that is predicted positive."""
    fp: Amount = 0
    """The payoff of a false positive: a negative row predicted positive. A cost is negative."""
    fn: Amount = 0
    """The payoff of a false negative: a positive row that is predicted negative."""
    tn: Amount = 0
    """The payoff of a true negative: a negative row that is predicted negative."""


MetricList = list[MetricName | CustomMetric]


class Spec(Section):
    """An experiment for `ens`."""

    name: Annotated[Text, Field(min_length=1, max_length=MAX_NAME_LENGTH)] | None = None
    """The name of the run directory. Default: the file's name, without its extension."""
    data: DataSpec = Field(default_factory=DataSpec)
    """The table and how to read it."""
    cv: CvSpec = Field(default_factory=CvSpec)
    """The outer cross-validation folds."""
    metrics: Annotated[MetricList, BeforeValidator(coerce_to_list, MetricList | str)] = []
    """Metric names or custom metrics. The first ranks the entries. Default: depends on the task."""
    payoff: Payoff | None = None
    """The payoff of each prediction outcome. The metric `profit` is the mean payoff per row."""
    interval: Fraction | None = None
    """For regression: the fraction of rows that the prediction intervals should cover."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The random seed of the folds, the models and random search."""
    models: dict[str, ModelField] = {}
    """Models by name. Default: the portfolio."""
    ensembles: dict[str, EnsembleSpec] = {}
    """Ensembles by name."""
    pick: Text | None = None
    """The entry to recommend and fit. Default: the best on the first metric."""
    keep_rows: bool = True
    """If `false`, models that store training rows are rejected, and omitted from the portfolio."""
    threshold: Fraction | Tune | None = None
    """The probability at or above which every entry predicts the positive class."""

    @property
    def metric_names(self) -> list[str]:
        """The names of `metrics`, followed by the interval metrics if `interval` is set."""
        names = [metric if isinstance(metric, str) else metric.name for metric in self.metrics]
        if names and self.interval:
            names += [name for name in INTERVAL_METRICS if name not in names]
        return names

    @property
    def catalog(self) -> MetricCatalog:
        """The built-in metrics, with this spec's custom metrics and `profit`."""
        extra_metrics = [
            build_custom_metric(**metric.model_dump())
            for metric in self.metrics
            if isinstance(metric, CustomMetric)
        ]
        if self.payoff:
            extra_metrics.append(build_profit_metric(self.payoff.model_dump()))
        return MetricCatalog(tuple(extra_metrics))

    def add_metric(self, metric: str | None) -> Spec:
        """Return the spec with `metric` appended, unless it is None or already listed."""
        if metric is None or metric in self.metric_names:
            return self
        return self.replace(metrics=[*self.metrics, metric])

    def get_members(self, entry: str) -> list[str]:
        """Return the members of an ensemble, or an empty list if `entry` is a model."""
        if entry not in self.ensembles:
            return []
        return self.ensembles[entry].members or list(self.models)

    def can_abstain(self, entry: str) -> bool:
        """Return whether `entry` is a majority vote, which may predict no class."""
        return entry in self.ensembles and self.ensembles[entry].vote == "majority"

    def map_paths(self, convert_path: Callable[[str], str]) -> Spec:
        """Return the spec with `convert_path` applied to `data.path` and `data.test`."""
        path = self.data.path
        if isinstance(path, list):
            path = [convert_path(item) for item in path]
        elif path:
            path = convert_path(path)
        test_path = self.data.test
        if test_path:
            test_path = convert_path(test_path)
        return self.replace(data=self.data.replace(path=path, test=test_path))

    def to_dict(self) -> dict[str, Any]:
        """Return the keys that differ from their defaults, as JSON types."""
        return self.model_dump(mode="json", exclude_defaults=True)


def build_json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a spec, for validation and completion in editors."""
    schema = Spec.model_json_schema()
    # A model may be written as only its type.
    model_schema = schema["$defs"]["ModelSpec"]
    schema["$defs"]["ModelSpec"] = {"anyOf": [model_schema["properties"]["type"], model_schema]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
