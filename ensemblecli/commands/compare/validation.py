"""Checks that the inputs of `ens compare` suit the requested metric and gates."""

from ensemblecli.commands.compare.sources import Source
from ensemblecli.errors import EnsError, format_list
from ensemblecli.metrics import INTERVAL_METRICS, MetricCatalog
from ensemblecli.results.gates import (
    Gates,
    describe_task,
    require_fallible_gates,
    require_fallible_run_gates,
    require_same_task,
)
from ensemblecli.results.nominal import get_nominal_level
from ensemblecli.results.result import MetricInfo, Result
from ensemblecli.spec.load import Request
from ensemblecli.spec.stored import StoredSpec


def validate_source(
    source: Source, baseline: Source | None, gates: Gates, metric: str | None
) -> None:
    """Raise for the errors in a source and its baseline that are detectable before any training."""
    parameter = gates.parameter_needing_metric
    if parameter and not metric and not source.has_explicit_metrics:
        raise EnsError(
            f"{parameter} requires an explicit metric, and {source.name} specifies none. "
            "The default metric is inferred from the data, so one mistyped label could change it. "
            "Add `metric=`, or `metrics` to the spec."
        )
    if metric:
        _require_available_metric(source.content, metric)
        if baseline:
            _require_available_metric(baseline.content, metric)

    if isinstance(source.content, Result):
        # A refused gate must not mark a saved run as rejected.
        result = source.content
        _require_fallible_gates(result, metric or result.metric, baseline, gates)
        return

    spec = source.content.spec
    # A spec without models gets the default portfolio. A model with a `base` counts as an ensemble.
    has_ensemble = bool(spec.ensembles) or any(model.base for model in spec.models.values())
    if gates.has_gain_gate and spec.models and not has_ensemble:
        raise EnsError(f"{spec.name} has no ensemble, so there is no gain to evaluate.")
    if baseline and isinstance(baseline.content, Result) and (metric or spec.metrics):
        require_recorded_metric(baseline.content, metric or spec.metric_names[0], role="baseline")

    if metric or spec.metrics:
        metric_name = metric or spec.metric_names[0]
        catalog_metric = spec.catalog.get(metric_name)
        if catalog_metric:
            level = get_nominal_level(StoredSpec(interval=spec.interval), metric_name)
            require_fallible_gates(gates, MetricInfo.from_metric(catalog_metric), level=level)
    if baseline and isinstance(baseline.content, Result):
        # The baseline's task is the run's, so its metric is also the default of the run.
        baseline_result = baseline.content
        if metric or spec.metrics or baseline_result.default_metrics:
            metric_name = metric or (spec.metric_names or [baseline_result.metric])[0]
            _require_fallible_gates(baseline_result, metric_name, baseline, gates)


def _require_fallible_gates(
    result: Result, metric: str, baseline: Source | None, gates: Gates
) -> None:
    if any(info.name == metric for info in result.metrics):
        baseline_result = None
        if baseline and isinstance(baseline.content, Result):
            baseline_result = baseline.content
        require_fallible_run_gates(result, baseline_result, gates, metric)


def require_recorded_metric(result: Result, metric: str, role: str) -> None:
    """Raise unless `result` has scores for `metric`. `role` is "run" or "baseline"."""
    recorded_metrics = [info.name for info in result.metrics]
    if metric not in recorded_metrics:
        raise EnsError(
            f"The {role} {result.name!r} has no {metric}, only {format_list(recorded_metrics)}. "
            "Choose one with `metric=`, or run it again."
        )


def require_comparable_baseline(baseline: Result, candidate: Result, metric: str) -> None:
    """Raise unless `baseline` is a complete run with the candidate's task and `metric`."""
    baseline_task = _describe_result_task(baseline)
    candidate_task = _describe_result_task(candidate)
    require_same_task(repr(baseline.name), baseline_task, "the run", candidate_task)
    if not candidate.data.has_same_target_scale(baseline.data):
        raise EnsError(
            f"The target is in {_describe_target_unit(baseline)} in the baseline "
            f"{baseline.name!r}, but in {_describe_target_unit(candidate)} in the run, so their "
            "errors cannot be compared. Regenerate the baseline, or give the target the same "
            "`unit` in the data.types of both."
        )

    require_recorded_metric(baseline, metric, role="baseline")
    baseline_metric = baseline.get_metric_info(metric)
    candidate_metric = candidate.get_metric_info(metric)
    if baseline_metric != candidate_metric:
        raise EnsError(
            f"{metric} is defined as {baseline_metric.definition} in the baseline "
            f"{baseline.name!r}, but as {candidate_metric.definition} in the run. "
            "Regenerate the baseline."
        )

    if baseline.failures or baseline.unfinished or baseline.pick is None:
        raise EnsError(
            f"The baseline {baseline.name!r} has failed or unfinished fits. Regenerate it."
        )


def _describe_target_unit(result: Result) -> str:
    if result.data.parser_version == 1:
        return "a unit that was not recorded"
    return repr(result.data.target_unit) if result.data.target_unit else "no unit"


def _describe_result_task(result: Result) -> str:
    return describe_task(result.data.target, result.task, result.data.positive)


def _require_available_metric(content: Request | Result, metric: str) -> None:
    """Raise if `metric` is unknown, or if it needs an `interval` that the spec does not set."""
    if isinstance(content, Result):
        is_recorded = any(info.name == metric for info in content.metrics)
        if not is_recorded:
            _require_known_metric(MetricCatalog(), metric)
        return

    _require_known_metric(content.spec.catalog, metric)
    if metric in INTERVAL_METRICS and not content.spec.interval:
        raise EnsError(f"`metric=`: {metric} needs an `interval` in {content.document.name}.")


def _require_known_metric(catalog: MetricCatalog, metric: str) -> None:
    if catalog.get(metric) is None:
        raise EnsError(f"`metric=`: {catalog.format_unknown_metric_error(metric)}")
