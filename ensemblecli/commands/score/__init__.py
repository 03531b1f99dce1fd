"""`ens score`: scoring and gating of a saved model on labeled rows, optionally with a baseline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ensemblecli.commands.score.view import BaselineScores, ScoreResult
from ensemblecli.data.segments import build_segmentations
from ensemblecli.errors import EnsError
from ensemblecli.evaluation.labeled_table import ModelPredictions, read_labeled_table
from ensemblecli.fitted.saved_model import SavedModel
from ensemblecli.metrics import DEFAULT_METRICS, Metric, MetricCatalog, Predictions
from ensemblecli.parsing.units import get_conversion_factor
from ensemblecli.results.estimates import (
    Estimate,
    assign_jackknife_slices,
    estimate_paired_gain,
    estimate_score,
    score_segments,
)
from ensemblecli.results.gates import (
    GateFinding,
    GateResult,
    Gates,
    describe_task,
    evaluate_drop_gate,
    evaluate_gain_gates,
    evaluate_score_gate,
    require_fallible_gates,
    require_same_task,
)
from ensemblecli.results.nominal import build_comparable_metric, get_nominal_level
from ensemblecli.results.result import MetricInfo
from ensemblecli.serving.model import Model
from ensemblecli.spec.schema import ReadOptions

_MAX_TRAINING_FRACTION = 0.05
"""The fraction of the scored rows that a gated model may have been trained on.

This is not 0, because the fraction is an estimate.
"""


@dataclass(frozen=True)
class NamedModel:
    """A model, and the label that identifies it in the output."""

    label: str
    model: Model


@dataclass(frozen=True)
class ScoreOptions:
    """The metrics, segments and gates that `score_model` evaluates."""

    metric: str | None
    """The metric to gate on, or None for the model's first."""
    by: Sequence[str]
    """The columns whose segments are also scored separately."""
    gates: Gates
    trusted_names: Sequence[str]
    """The dotted paths of the custom metric functions that may run."""


def score_model(
    candidate: NamedModel,
    baseline: NamedModel | None,
    data: Any,
    read_options: ReadOptions,
    score_options: ScoreOptions,
    notify: Callable[[str], None],
) -> ScoreResult:
    """Score `candidate`, and `baseline` if given, on the rows of `data`, and evaluate the gates."""
    saved = candidate.model.saved
    metrics, notices = _select_metrics(saved, score_options)
    models = [candidate]
    if baseline:
        _require_same_target(candidate, baseline)
        models.append(baseline)

    labeled_table = read_labeled_table(data, [named.model.saved for named in models], read_options)
    table = labeled_table.table
    segmentations = build_segmentations(table, score_options.by)

    metric_names = [metric.name for metric in metrics]
    outputs = [
        labeled_table.predict_with(named.model, named.label, metric_names) for named in models
    ]
    notices += labeled_table.notices
    notices += dict.fromkeys(notice for output in outputs for notice in output.notices)
    if score_options.gates.is_enabled and not outputs[0].training_fraction:
        notices += _generate_unverified_rows_notices(candidate, len(table.raw_table))
    for notice in notices:
        notify(notice)

    candidate_output = outputs[0]
    predictions = candidate_output.predictions
    row_indices = np.arange(len(table.raw_table))
    slice_ids = assign_jackknife_slices(labeled_table.constraints, row_indices)
    scores = _estimate_scores(metrics, predictions, slice_ids)

    baseline_scores = None
    if baseline:
        baseline_output = outputs[1]
        baseline_predictions = _convert_to_candidate_unit(
            baseline, baseline_output.predictions, candidate, predictions
        )
        baseline_scores = _score_baseline(
            candidate, predictions, baseline, baseline_predictions, metrics, slice_ids
        )

    metric_infos = [MetricInfo.from_metric(metric) for metric in metrics]
    metric_findings = _evaluate_metric_gates(
        candidate, baseline, metric_infos[0], scores, baseline_scores, score_options.gates
    )
    leakage_findings = _check_training_overlap(outputs, score_options.gates)
    gate_results = [
        GateResult(run=candidate.label, gate=gate_name, passed=passed, message=message)
        for gate_name, passed, message in [*metric_findings, *leakage_findings]
    ]

    segment_scores = []
    for segments in segmentations:
        segment_scores += score_segments(
            metrics, predictions, segments, labeled_table.constraints, row_indices
        )

    return ScoreResult(
        model=candidate.label,
        entry=saved.entry,
        data=Path(table.raw_table.file).name,
        target=saved.target.name,
        rows=len(row_indices),
        metrics=metric_infos,
        scores=scores,
        against=baseline_scores,
        by=segmentations[0].column_name if segmentations else None,
        segments=segment_scores,
        passed=all(gate.passed for gate in gate_results),
        gates=gate_results,
        notices=notices,
    )


def _select_metrics(saved: SavedModel, options: ScoreOptions) -> tuple[list[Metric], list[str]]:
    """Return the metrics to score, and a notice for each custom metric that is not trusted.

    The metric to gate on comes first, followed by the model's other metrics.
    """
    task = saved.target.task
    spec = saved.typed_spec.build_metrics_spec()
    catalog = spec.catalog.bind_labels(saved.target.get_typed_labels())
    metric_names = spec.metric_names or DEFAULT_METRICS[task]

    parameter = options.gates.parameter_needing_metric
    if parameter and not options.metric and not saved.has_explicit_metrics:
        raise EnsError(
            f"{parameter} requires an explicit metric, and this model's spec has none. "
            "Add `metric=`."
        )
    if options.metric is not None:
        _require_applicable_metric(options.metric, catalog, saved, alternative=metric_names[0])
        metric_names = list(dict.fromkeys([options.metric, *metric_names]))

    untrusted_messages = catalog.find_untrusted(metric_names, options.trusted_names)
    primary_name = metric_names[0]
    is_primary_required = bool(options.metric) or options.gates.is_enabled
    if is_primary_required and primary_name in untrusted_messages:
        raise EnsError(untrusted_messages[primary_name])

    metrics = catalog.select_trusted(metric_names, task, options.trusted_names)
    return metrics, list(untrusted_messages.values())


def _require_applicable_metric(
    name: str, catalog: MetricCatalog, saved: SavedModel, alternative: str
) -> None:
    """Raise unless the metric `name` can score the model. The error suggests `alternative`."""
    metric = catalog.get(name)
    if metric is None:
        raise EnsError(f"`metric=`: {catalog.format_unknown_metric_error(name)}")

    if not metric.supports_task(saved.target.task):
        model_kind = f"{saved.target.task} model"
    elif metric.needs == "interval" and not saved.has_interval:
        model_kind = "model with no interval"
    else:
        return
    raise EnsError(f"`metric=`: {name} does not apply to a {model_kind}. Try {alternative}.")


def _require_same_target(candidate: NamedModel, baseline: NamedModel) -> None:
    """Raise unless both models have the same target column, task and positive class."""
    baseline_task = _describe_model_task(baseline.model)
    candidate_task = _describe_model_task(candidate.model)
    require_same_task(baseline.label, baseline_task, candidate.label, candidate_task)


def _convert_to_candidate_unit(
    baseline: NamedModel,
    baseline_predictions: Predictions,
    candidate: NamedModel,
    candidate_predictions: Predictions,
) -> Predictions:
    """Rescale a regression baseline's predictions, or raise if the units do not convert."""
    baseline_column = baseline.model.saved.target.column
    candidate_column = candidate.model.saved.target.column
    if baseline_column is None or candidate_column is None:
        return baseline_predictions

    factor = get_conversion_factor(baseline_column.unit, candidate_column.unit)
    if factor is None and not (baseline_column.unit and candidate_column.unit):
        factor = 1.0
    # Each model has parsed the same targets in its own unit, which confirms the factor.
    y_true = candidate_predictions.y_true
    if factor is None or not np.allclose(factor * baseline_predictions.y_true, y_true, atol=0):
        raise EnsError(
            f"The baseline {baseline.label} predicts in {baseline_column.unit or 'no unit'}, but "
            f"{candidate.label} in {candidate_column.unit or 'no unit'}, and the targets do not "
            "convert between them. Write each target with its unit, or refit the baseline."
        )

    bounds = baseline_predictions.bounds
    return replace(
        baseline_predictions,
        y_true=y_true,
        values=factor * baseline_predictions.values,
        bounds=None if bounds is None else factor * bounds,
    )


def _describe_model_task(model: Model) -> str:
    target = model.saved.target
    positive_label = None if target.positive is None else target.classes[target.positive]
    return describe_task(target.name, target.task, positive_label)


def _estimate_scores(
    metrics: Sequence[Metric], predictions: Predictions, slice_ids: np.ndarray
) -> dict[str, Estimate]:
    return {metric.name: estimate_score(metric, predictions, slice_ids) for metric in metrics}


def _score_baseline(
    candidate: NamedModel,
    candidate_predictions: Predictions,
    baseline: NamedModel,
    baseline_predictions: Predictions,
    metrics: Sequence[Metric],
    slice_ids: np.ndarray,
) -> BaselineScores:
    """Estimate the baseline's scores, and the candidate's paired gains over them."""
    candidate_spec = candidate.model.saved.typed_spec
    baseline_spec = baseline.model.saved.typed_spec
    gains = {}
    for metric in metrics:
        gains[metric.name] = estimate_paired_gain(
            build_comparable_metric(metric, candidate_spec, candidate_predictions),
            candidate_predictions,
            baseline_predictions,
            slice_ids,
            baseline_metric=build_comparable_metric(metric, baseline_spec, baseline_predictions),
        )
    scores = _estimate_scores(metrics, baseline_predictions, slice_ids)
    return BaselineScores(model=baseline.label, scores=scores, gains=gains)


def _check_training_overlap(
    outputs: Sequence[ModelPredictions], gates: Gates
) -> Iterator[GateFinding]:
    """Yield a failure if the candidate, the first of `outputs`, is gated on its training rows.

    Such rows reward overfitting, even if the baseline was trained on them too.
    """
    candidate = outputs[0]
    if not gates.is_enabled or candidate.training_fraction <= _MAX_TRAINING_FRACTION:
        return

    message = f"it was trained on about {candidate.training_fraction:.0%} of these rows, which "
    if len(outputs) == 1:
        message += "inflates its score. Score it on rows that it was not trained on"
    else:
        # Equal predictions tie on any rows.
        is_tied = np.array_equal(candidate.predictions.outputs, outputs[1].predictions.outputs)
        if is_tied and gates.min_score is None:
            return
        message += "favors it over its baseline. Compare them on rows that neither was trained on"
    yield "unseen rows", False, message


def _generate_unverified_rows_notices(candidate: NamedModel, row_count: int) -> Iterator[str]:
    """Yield a notice if `row_count` training rows of `candidate` could go undetected."""
    saved = candidate.model.saved
    counts = saved.training_counts
    if counts and row_count < counts.min_row_count:
        yield (
            f"{candidate.label} has `keep_rows: false`, so the gates need about "
            f"{counts.min_row_count:,} rows to verify that they are new to it, and there are "
            f"{row_count:,}."
        )

    has_usable_sketch = saved.training_rows and saved.training_rows.duplicate_fraction < 1
    if saved.training_checksum is None and not has_usable_sketch:
        yield (
            f"{candidate.label} has no record of its training rows, so the gates cannot verify "
            "that these rows are new to it. Fit it again to add that record."
        )


def _get_nominal_level(model: NamedModel | None, metric_name: str) -> float | None:
    return get_nominal_level(model.model.saved.typed_spec, metric_name) if model else None


def _evaluate_metric_gates(
    candidate: NamedModel,
    baseline_model: NamedModel | None,
    metric: MetricInfo,
    scores: dict[str, Estimate],
    baseline: BaselineScores | None,
    gates: Gates,
) -> Iterator[GateFinding]:
    """Yield the findings of the gates on the score, and on the gain and drop from `baseline`."""
    score = scores[metric.name].mean
    baseline_score = baseline.scores[metric.name].mean if baseline else None
    label = candidate.label
    level = _get_nominal_level(candidate, metric.name)
    require_fallible_gates(gates, metric, candidate.model.saved.target.task, baseline_score, level)

    if score is None or (baseline and baseline_score is None):
        if gates.is_enabled:
            message = f"{metric.name} is undefined on these rows, so the gates cannot be evaluated"
            yield "score", False, message
        return

    if gates.min_score is not None:
        yield evaluate_score_gate(label, metric, score, gates.min_score, level)
    if baseline and baseline_score is not None:
        gain = baseline.gains[metric.name]
        yield from evaluate_gain_gates(label, baseline.model, metric.name, gain, gates)
        drop_label = f"{label} (was {baseline.model})"
        baseline_level = _get_nominal_level(baseline_model, metric.name)
        yield evaluate_drop_gate(
            drop_label,
            metric,
            baseline_score,
            score,
            gates,
            baseline_level=baseline_level,
            level=level,
        )
