"""The built-in metrics, and the catalog that resolves the metric names in a spec."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from ensemblecli.errors import suggest_name
from ensemblecli.metrics import formulas
from ensemblecli.metrics.custom import CustomFunction
from ensemblecli.metrics.formulas import EPSILON, count_positives_by_threshold
from ensemblecli.metrics.predictions import ABSTENTION, Predictions, has_majority, resolve_weights

__all__ = [
    "ABSTENTION",
    "EPSILON",
    "CustomFunction",
    "Predictions",
    "count_positives_by_threshold",
    "has_majority",
    "resolve_weights",
]

Task = Literal["binary", "multiclass", "regression"]
PredictionKind = Literal["labels", "probabilities", "numbers", "interval"]
type Formula = Callable[[Predictions], float]
type ValueRange = tuple[float, float]

_UNIT_RANGE = (0.0, 1.0)
_SIGNED_UNIT_RANGE = (-1.0, 1.0)
_TOP_FRACTION_PATTERN = re.compile(
    r"(?P<kind>lift|recall|precision)@(?P<percent>\d+(?:\.\d+)?)%", re.ASCII
)


@dataclass(frozen=True)
class Metric:
    """A named scoring function, with its direction and the predictions that it requires."""

    name: str
    needs: PredictionKind
    formula: Formula
    higher_is_better: bool
    value_range: ValueRange = (-math.inf, math.inf)
    """The minimum and maximum possible score."""
    is_binary_only: bool = False
    definition: str = ""
    """The payoff or function of a metric that the spec defines.

    It is part of cache keys and is compared with stored baselines, so its format must not change.
    """

    @property
    def sign(self) -> int:
        """1 if higher scores are better, otherwise -1."""
        return 1 if self.higher_is_better else -1

    def supports_task(self, task: str) -> bool:
        """Return whether the metric applies to `task`, which is a `Task` or `classification`."""
        if self.is_binary_only:
            return task in ("binary", "classification")
        is_regression_metric = self.needs in ("numbers", "interval")
        return is_regression_metric == (task == "regression")

    def __call__(self, predictions: Predictions) -> float:
        """Return the score, or NaN if it is undefined or infinite."""
        if not predictions.weight.any():
            return np.nan
        with np.errstate(all="ignore"):
            score = float(self.formula(predictions))
        return score if np.isfinite(score) else np.nan

    def compute_loss(self, predictions: Predictions) -> float:
        """Return the score with the sign that makes lower better, or infinity if undefined."""
        score = self(predictions)
        return np.inf if np.isnan(score) else -self.sign * score


def _define_score(
    name: str, needs: PredictionKind, formula: Formula, value_range: ValueRange = _UNIT_RANGE
) -> Metric:
    return Metric(name, needs, formula, higher_is_better=True, value_range=value_range)


def _define_loss(name: str, needs: PredictionKind, formula: Formula) -> Metric:
    return Metric(name, needs, formula, higher_is_better=False, value_range=(0.0, math.inf))


_BUILTIN_METRICS = (
    _define_score("accuracy", "labels", formulas.compute_accuracy),
    _define_score("balanced_accuracy", "labels", formulas.compute_balanced_accuracy),
    _define_score("f1", "labels", formulas.compute_f1),
    _define_score("precision", "labels", formulas.compute_precision),
    _define_score("recall", "labels", formulas.compute_recall),
    _define_score("specificity", "labels", formulas.compute_specificity),
    _define_score("mcc", "labels", formulas.compute_mcc, _SIGNED_UNIT_RANGE),
    _define_score("kappa", "labels", formulas.compute_kappa, _SIGNED_UNIT_RANGE),
    _define_score(
        "quadratic_kappa", "labels", formulas.compute_quadratic_kappa, _SIGNED_UNIT_RANGE
    ),
    _define_score("roc_auc", "probabilities", formulas.compute_roc_auc),
    _define_score("average_precision", "probabilities", formulas.compute_average_precision),
    _define_loss("log_loss", "probabilities", formulas.compute_log_loss),
    _define_loss("brier", "probabilities", formulas.compute_brier_score),
    _define_loss("rmse", "numbers", formulas.compute_rmse),
    _define_loss("mae", "numbers", formulas.compute_mae),
    _define_score("r2", "numbers", formulas.compute_r2, (-math.inf, 1.0)),
    _define_loss("mape", "numbers", formulas.compute_mape),
    _define_loss("rmsle", "numbers", formulas.compute_rmsle),
    _define_loss("poisson_deviance", "numbers", formulas.compute_poisson_deviance),
    _define_score("interval_coverage", "interval", formulas.compute_interval_coverage),
    _define_loss("interval_width", "interval", formulas.compute_interval_width),
)
METRICS = {metric.name: metric for metric in _BUILTIN_METRICS}
"""The metrics that have no parameter and do not depend on the spec, by name."""
EXAMPLE_METRICS = [*METRICS, "profit", "lift@10%", "recall@10%", "precision@10%"]
"""The names to suggest to users, with one example of each parameterized metric."""
INTERVAL_METRICS = [metric.name for metric in _BUILTIN_METRICS if metric.needs == "interval"]

DEFAULT_METRICS: dict[Task, list[str]] = {
    "binary": ["roc_auc", "log_loss", "accuracy"],
    "multiclass": ["log_loss", "accuracy", "f1"],
    "regression": ["rmse", "mae", "r2"],
}


def build_custom_metric(
    name: str, function: str, needs: PredictionKind, higher_is_better: bool
) -> Metric:
    """Return a metric that calls the user's function at the dotted path `function`."""
    return Metric(
        name=name,
        needs=needs,
        formula=CustomFunction(function, needs),
        higher_is_better=higher_is_better,
        definition=f"the function {function}",
    )


def build_profit_metric(payoff: Mapping[str, float]) -> Metric:
    """Return the `profit` metric for `payoff`, whose keys are `tp`, `fp`, `fn` and `tn`."""
    payoff_text = ", ".join(f"{outcome} {amount:.12g}" for outcome, amount in payoff.items())
    return Metric(
        name="profit",
        needs="labels",
        formula=partial(formulas.compute_profit, dict(payoff)),
        higher_is_better=True,
        is_binary_only=True,
        definition=f"the payoff {payoff_text}",
    )


def _parse_top_fraction_metric(name: str) -> Metric | None:
    """Return the metric for a name such as `lift@10%`, or None for any other name."""
    match = _TOP_FRACTION_PATTERN.fullmatch(name)
    if match is None:
        return None
    fraction = float(match["percent"]) / 100
    if not 0 < fraction <= 1:
        return None
    return Metric(
        name=name,
        needs="probabilities",
        formula=partial(formulas.compute_top_fraction_metric, match["kind"], fraction),
        higher_is_better=True,
        value_range=(0.0, 1 / fraction) if match["kind"] == "lift" else _UNIT_RANGE,
        is_binary_only=True,
    )


@dataclass(frozen=True)
class MetricCatalog:
    """The built-in metrics and those that one spec defines. It can be pickled for a worker."""

    spec_metrics: tuple[Metric, ...] = ()

    @property
    def custom_functions(self) -> dict[str, CustomFunction]:
        """The user-defined functions, by metric name."""
        return {
            metric.name: metric.formula
            for metric in self.spec_metrics
            if isinstance(metric.formula, CustomFunction)
        }

    def get(self, name: str) -> Metric | None:
        """Return the metric called `name`, or None if there is none."""
        builtin_metric = _parse_top_fraction_metric(name) or METRICS.get(name)
        if builtin_metric is not None:
            return builtin_metric
        return next((metric for metric in self.spec_metrics if metric.name == name), None)

    def __getitem__(self, name: str) -> Metric:
        metric = self.get(name)
        if metric is None:
            raise KeyError(name)
        return metric

    def format_unknown_metric_error(self, name: str) -> str:
        """Return the error message for a `name` that is not in the catalog."""
        if name == "profit":
            return "profit needs a `payoff` in the spec, such as `payoff: {tp: 75, fp: -5}`."
        if "@" in name:
            hint = "Write lift, recall or precision at a percentage of the rows, such as lift@10%."
        else:
            spec_names = [metric.name for metric in self.spec_metrics]
            hint = suggest_name(name, [*spec_names, *EXAMPLE_METRICS], has_acronyms=True)
        return f"there is no metric {name!r}. {hint}"

    def find_untrusted(
        self, names: Iterable[str], trusted_names: Collection[str]
    ) -> dict[str, str]:
        """Return a message for each metric in `names` whose function is not in `trusted_names`.

        A saved run or model can name any function, so that function runs only if it is trusted.
        """
        functions = self.custom_functions
        messages = {}
        for name in names:
            if name not in functions:
                continue
            path = functions[name].path
            if path not in trusted_names:
                messages[name] = (
                    f'The metric {name} runs your function {path}, so it needs `trust="{path}"`.'
                )
        return messages

    def select_trusted(
        self, names: Sequence[str], task: Task, trusted_names: Collection[str]
    ) -> list[Metric]:
        """Return the metrics in `names` that may run, or the defaults for `task` if none may."""
        untrusted_metrics = self.find_untrusted(names, trusted_names)
        allowed_names = [name for name in names if name not in untrusted_metrics]
        return [self[name] for name in allowed_names or DEFAULT_METRICS[task]]

    def bind_labels(self, labels: np.ndarray) -> MetricCatalog:
        """Return a catalog whose user-defined functions receive `labels` instead of class codes."""
        functions = self.custom_functions
        metrics = []
        for metric in self.spec_metrics:
            if metric.name in functions:
                function = replace(functions[metric.name], labels=tuple(labels.tolist()))
                metrics.append(replace(metric, formula=function))
            else:
                metrics.append(metric)
        return MetricCatalog(tuple(metrics))
