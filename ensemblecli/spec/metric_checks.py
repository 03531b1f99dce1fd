"""Validation rules for the metrics that a spec names, and for its `payoff` and `interval`."""

import re
from collections.abc import Iterable, Iterator

from ensemblecli.errors import format_list
from ensemblecli.metrics import METRICS
from ensemblecli.spec.document import KeyPath, Problem
from ensemblecli.spec.schema import (
    DOTTED_PATH_PATTERN,
    NAME_PATTERN,
    NAME_RULE,
    CustomMetric,
    Payoff,
    Spec,
)

MetricReferences = Iterable[tuple[KeyPath, str]]
"""The path and the value of each key that names a metric."""

_RESERVED_METRIC_NAMES = ("profit", "entry", "kind", "pick")


def check_metrics(spec: Spec, references: MetricReferences) -> Iterator[Problem]:
    """Check that each metric exists and suits its key, and check custom metrics and the payoff."""
    catalog = spec.catalog
    for path, name in references:
        metric = catalog.get(name)
        is_secondary_metric = path[0] == "metrics" and path[1] != 0
        if metric is None:
            yield path, catalog.format_unknown_metric_error(name)
        elif path[0] == "threshold" and metric.needs != "labels":
            yield path, f"{name} does not depend on a threshold. Tune f1, mcc or accuracy."
        elif metric.needs == "interval" and not spec.interval:
            yield path, f"{name} needs an interval. Add one, such as `interval: 0.8`."
        elif metric.needs == "interval" and not is_secondary_metric:
            yield path, f"{name} cannot rank models. Put a metric such as mae first."

    if len(set(spec.metric_names)) < len(spec.metric_names):
        yield ("metrics",), "a metric is listed twice. Keep one."
    for index, metric_spec in enumerate(spec.metrics):
        if isinstance(metric_spec, CustomMetric):
            yield from _check_custom_metric(("metrics", index), metric_spec)
    if spec.payoff:
        yield from _check_payoff(spec.payoff)


def check_metrics_for_task(
    spec: Spec, references: MetricReferences, task: str
) -> Iterator[Problem]:
    """Check that the metrics, the payoff and the interval support `task`."""
    catalog = spec.catalog
    for path, name in references:
        metric = catalog.get(name)
        if metric and not metric.supports_task(task):
            hint = f"Set data.task, or use: {format_list(_list_task_metrics(task), max_items=20)}."
            yield path, f"{name} does not support a {task} task. {hint}"
    if spec.payoff and task in ("multiclass", "regression"):
        yield ("payoff",), f"a payoff needs two classes, and this task is {task}."
    if spec.interval and task != "regression":
        yield ("interval",), "an interval is for a numeric target. Remove it, or set data.task."


def _list_task_metrics(task: str) -> list[str]:
    """Return the built-in metrics that support `task` and need no interval."""
    return [
        metric.name
        for metric in METRICS.values()
        if metric.supports_task(task) and metric.needs != "interval"
    ]


def _check_custom_metric(path: KeyPath, metric: CustomMetric) -> Iterator[Problem]:
    if not re.fullmatch(NAME_PATTERN, metric.name):
        yield (*path, "name"), NAME_RULE
    elif metric.name in METRICS or metric.name in _RESERVED_METRIC_NAMES:
        yield (*path, "name"), f"the name {metric.name!r} is reserved. Choose another."
    if not re.fullmatch(DOTTED_PATH_PATTERN, metric.function):
        yield (*path, "function"), "write the function's dotted path, such as mymodule.score."


def _check_payoff(payoff: Payoff) -> Iterator[Problem]:
    for correct_key, error_key in (("tp", "fn"), ("tn", "fp")):
        if getattr(payoff, error_key) > getattr(payoff, correct_key):
            message = (
                f"an error ({error_key}) earns more than a correct prediction ({correct_key})."
            )
            yield ("payoff", error_key), f"{message} Write a cost as a negative number."
    if payoff.tp == payoff.fn and payoff.tn == payoff.fp:
        yield ("payoff",), "the payoff does not depend on the prediction. Try {tp: 75, fp: -5}."
