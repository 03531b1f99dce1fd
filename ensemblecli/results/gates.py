"""The CI gates of `ens compare` and `ens score`.

A gate that cannot be evaluated fails, and a gate that cannot fail is refused.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ensemblecli.errors import EnsError, format_list
from ensemblecli.metrics import MetricCatalog, Task
from ensemblecli.results import paired
from ensemblecli.results.baseline import pair_with_baseline
from ensemblecli.results.nominal import convert_to_comparable_scores, get_nominal_level
from ensemblecli.results.result import Entry, Gain, MetricInfo, Record, Result, Score
from ensemblecli.results.rounding import format_significant

DEFAULT_MAX_DROP = "0.5%"
_STANDARD_ERRORS_FOR_DIFFERENT_FOLDS = 1
_STANDARD_ERRORS_FOR_DIFFERENT_DATA = 2
_MESSAGE_DIGIT_COUNT = 4

GateFinding = tuple[str, bool, str]
"""The name of a gate, whether it passed, and its message."""


class GateResult(Record):
    """The outcome of one gate for one run or model."""

    run: str
    """The label of the run or model."""
    gate: str
    passed: bool
    message: str
    judged: bool = True
    """False if the gate could not be evaluated, which means bad input rather than a bad model."""


@dataclass(frozen=True)
class Gates:
    """The gate options of a command, which are validated on construction."""

    min_score: float | None = None
    min_gain: float | None = None
    significant: bool = False
    max_drop: str | float | None = None
    """An absolute amount, or a percentage of the baseline's score such as `0.5%`."""
    baseline: Path | None = None
    allow_missing_baseline: bool = False
    baseline_parameter: str = "`baseline=`"
    """The parameter that sets `baseline`, as error messages name it."""

    def __post_init__(self) -> None:
        self.parse_max_drop()

        if self.baseline is None and self.max_drop is not None:
            raise EnsError(f"`max_drop=` requires {self.baseline_parameter}.")
        if self.baseline is None and self.allow_missing_baseline:
            raise EnsError(f"`allow_missing_baseline=` requires {self.baseline_parameter}.")

        thresholds = {"`min_score=`": self.min_score, "`min_gain=`": self.min_gain}
        for parameter, value in thresholds.items():
            if value is not None and not math.isfinite(value):
                raise EnsError(f"{parameter} is {value}, and must be a finite number.")

    @property
    def has_gain_gate(self) -> bool:
        return self.min_gain is not None or self.significant

    @property
    def is_enabled(self) -> bool:
        """Whether at least one gate is set."""
        return self.min_score is not None or self.has_gain_gate or self.baseline is not None

    @property
    def parameter_needing_metric(self) -> str | None:
        """The parameter, if any, whose threshold is meaningful only with an explicit metric."""
        if self.min_score is not None:
            return "`min_score=`"
        if self.min_gain:  # A gain of 0 means the same for every metric.
            return "`min_gain=`"
        return None

    def compute_allowed_drop(self, baseline_score: float) -> float:
        """Return `max_drop` in the units of the metric."""
        amount, is_percentage = self.parse_max_drop()
        return amount / 100 * abs(baseline_score) if is_percentage else amount

    def parse_max_drop(self) -> tuple[float, bool]:
        """Return the number in `max_drop`, and whether it is a percentage."""
        text = DEFAULT_MAX_DROP if self.max_drop is None else str(self.max_drop).strip()
        try:
            amount = float(text.removesuffix("%"))
        except ValueError:
            amount = math.nan
        if not 0 <= amount < math.inf:
            raise EnsError(f"`max_drop=` is {text!r}. Write an amount such as 0.005 or 0.5%.")
        return amount, text.endswith("%")


# Gates that cannot fail


def require_fallible_gates(
    gates: Gates,
    metric: MetricInfo,
    task: Task | None = None,
    baseline_score: float | None = None,
    level: float | None = None,
) -> None:
    """Raise `EnsError` for a threshold in `gates` that even the worst possible score passes.

    `task` and `baseline_score` are None if they are not known yet. `level` is the metric's nominal
    level, if any.
    """
    low, high = _get_score_range(metric, task)
    worst_score = low if metric.higher_is_better else high
    max_difference = high - low if level is None else max(level - low, high - level)

    min_score = gates.min_score if level is None else None
    if min_score is not None and metric.sign * min_score <= metric.sign * worst_score:
        raise EnsError(
            f"`min_score=` {min_score:g} can never fail, because the worst possible {metric.name} "
            f"is {worst_score:g}. Use the worst score that you would accept."
        )
    if gates.min_gain is not None and gates.min_gain <= -max_difference:
        raise EnsError(
            f"`min_gain=` {gates.min_gain:g} can never fail, because two scores on {metric.name} "
            f"differ by at most {max_difference:g}. Use 0 to require any gain."
        )
    if gates.max_drop is None:
        return

    amount, is_percentage = gates.parse_max_drop()
    # A baseline that has the worst score cannot get worse, which is no fault of `max_drop`.
    if baseline_score is not None and baseline_score != worst_score and level is None:
        max_difference = abs(baseline_score - worst_score)
        can_fail = gates.compute_allowed_drop(baseline_score) < max_difference
    elif is_percentage:
        can_fail = amount < 100 or worst_score != 0
    else:
        can_fail = amount < max_difference
    if can_fail:
        return

    if is_percentage or amount >= 100:
        hint = f"Use a smaller amount, such as {DEFAULT_MAX_DROP}."
    else:
        hint = f"Did you mean {amount:g}%?"
    limit = format_significant(max_difference, _MESSAGE_DIGIT_COUNT)
    raise EnsError(
        f"`max_drop=` {gates.max_drop} can never fail, because {metric.name} "
        f"cannot get worse by more than {limit}. {hint}"
    )


def require_fallible_run_gates(
    result: Result, baseline: Result | None, gates: Gates, metric_name: str
) -> None:
    """Apply `require_fallible_gates` to a run that has `metric_name`."""
    baseline_score = None
    if baseline and baseline.pick and metric_name in baseline[baseline.pick].scores:
        baseline_score = baseline[baseline.pick].scores[metric_name].mean
    level = get_nominal_level(result.typed_spec, metric_name)
    metric = result.get_metric_info(metric_name)
    require_fallible_gates(gates, metric, result.task, baseline_score, level)


def _get_score_range(metric: MetricInfo, task: Task | None) -> tuple[float, float]:
    """Return the lowest and highest possible score. A metric of the spec has no known limits."""
    builtin_metric = None if metric.definition else MetricCatalog().get(metric.name)
    if builtin_metric is None:
        return -math.inf, math.inf
    if metric.name == "brier":
        return 0.0, 1.0 if task == "binary" else 2.0
    return builtin_metric.value_range


# Gates on scores, which apply to runs and to saved models


def evaluate_score_gate(
    name: str, metric: MetricInfo, score: float, threshold: float, level: float | None = None
) -> GateFinding:
    """Check that `score` is at least as good as `threshold`.

    If the metric has a nominal `level`, a lower `threshold` limits the distance from that level.
    """
    if level is not None and threshold < level:
        # A threshold near 0 is the distance itself, and one near `level` is the lowest score.
        max_distance = min(threshold, level - threshold)
        passed = abs(score - level) <= max_distance + paired.ROUNDING_TOLERANCE
        message = (
            f"{name} has {metric.name} {score:.6g}; "
            f"it must be within {max_distance:g} of the nominal {level:g}"
        )
        return "min-score", passed, message

    passed = metric.sign * score >= metric.sign * threshold
    bound = "at least" if metric.higher_is_better else "at most"
    message = f"{name} has {metric.name} {score:.6g}; it must be {bound} {threshold:g}"
    return "min-score", passed, message


def evaluate_gain_gates(
    name: str,
    baseline_name: str,
    metric_name: str,
    gain: Gain,
    gates: Gates,
    comparison_count: int = 1,
) -> Iterator[GateFinding]:
    """Yield the findings of `gates.min_gain` and `gates.significant`, if they are set.

    `comparison_count` is the number of ensembles for which the interval of `gain` was corrected.
    """
    summary = f"{name} gains {_format_gain(gain.gain)} in {metric_name} over {baseline_name}"
    if gates.min_gain is not None:
        passed = gain.gain is not None and gain.gain > gates.min_gain
        yield "min-gain", passed, f"{summary}; it must gain more than {gates.min_gain:g}"

    if gates.significant:
        if gain.low is None:
            interval = "(unavailable)"
        else:
            interval = f"[{_format_gain(gain.low)}, {_format_gain(gain.high)}]"
        if comparison_count > 1:
            interval += f", widened for {comparison_count} ensembles,"
        message = f"{summary}; the confidence interval {interval} must be above 0"
        yield "significant", gain.verdict == "better", message


def evaluate_drop_gate(
    name: str,
    metric: MetricInfo,
    baseline_score: float,
    score: float,
    gates: Gates,
    noise_margin: float = 0.0,
    noise_reason: str = "",
    *,
    baseline_level: float | None = None,
    level: float | None = None,
) -> GateFinding:
    """Check that `score` is within `gates.max_drop` plus `noise_margin` of `baseline_score`.

    `noise_reason` explains `noise_margin` in the message. An improvement always passes. With
    nominal levels, the gate applies to each score's distance from its own level.
    """
    allowed_drop = gates.compute_allowed_drop(baseline_score)
    if level is not None and baseline_level is not None:
        baseline_score = abs(baseline_score - baseline_level)
        score = abs(score - level)
        distance_name = f"the distance from the nominal {metric.name}"
        metric = metric.model_copy(update={"name": distance_name, "higher_is_better": False})
    drop = metric.sign * (baseline_score - score)
    passed = drop <= allowed_drop + noise_margin + paired.ROUNDING_TOLERANCE * abs(baseline_score)

    if score > baseline_score:
        change = f"rose from {baseline_score:.6g} to {score:.6g}"
    elif score < baseline_score:
        change = f"fell from {baseline_score:.6g} to {score:.6g}"
    else:
        change = f"stayed at {score:.6g}"
    direction = "a decrease" if metric.higher_is_better else "an increase"
    message = (
        f"{metric.name} of {name} {change}. "
        f"The gate allows {direction} of {format_significant(allowed_drop, _MESSAGE_DIGIT_COUNT)}"
    )
    if noise_reason:
        margin = format_significant(noise_margin, _MESSAGE_DIGIT_COUNT)
        message += f", plus {margin} for noise because {noise_reason}"
    return "baseline", passed, message


def describe_task(target: str, task: str, positive_class: str | None) -> str:
    """Describe what a run or model predicts, such as `'churn' (binary, positive = yes)`."""
    if positive_class:
        return f"{target!r} ({task}, positive = {positive_class})"
    return f"{target!r} ({task})"


def require_same_task(
    baseline_label: str, baseline_task: str, candidate_label: str, candidate_task: str
) -> None:
    """Raise `EnsError` if two descriptions from `describe_task` differ in more than case."""
    if baseline_task.casefold() != candidate_task.casefold():
        raise EnsError(
            f"The baseline {baseline_label} predicts {baseline_task}, "
            f"but {candidate_label} predicts {candidate_task}."
        )


def _format_gain(value: float | None) -> str:
    return format_significant(value or 0, _MESSAGE_DIGIT_COUNT, signed=True)


# Gates on runs


def evaluate_gates(
    label: str, result: Result, baseline: Result | None, gates: Gates, metric_name: str
) -> list[GateResult]:
    """Evaluate `gates` on one run. A run with a failed fit fails even if no gate is set."""
    require_fallible_run_gates(result, baseline, gates, metric_name)

    findings: list[GateFinding] = []
    if result.failures:
        findings += [("fits", False, str(failure)) for failure in result.failures]
    else:
        findings += _check_pick_score(result, gates, metric_name)
        findings += _check_ensemble_gain(label, result, gates, metric_name)
        if baseline is not None:
            findings += _check_against_baseline(result, baseline, gates, metric_name)
    if findings and result.unfinished:
        message = f"{format_list(result.unfinished)} did not finish, so the run is incomplete"
        findings.append(("time-limit", False, message))

    gate_results = [
        GateResult(run=label, gate=gate, passed=passed, message=message)
        for gate, passed, message in findings
    ]
    if gates.is_enabled and result.data.stray_classes:
        gate_results.append(_report_rare_classes(label, result.data.stray_classes))
    return gate_results


def report_missing_baseline(
    label: str, gates: Gates, result: Result, other_results: Sequence[Result]
) -> GateResult:
    """Return the result of the baseline gate for a run that has no baseline.

    `other_results` are the baselines that have the name of `result`, but another table.
    """
    message = f"{gates.baseline} has no baseline for {label}"
    if other_results:
        other_files = format_list(list(dict.fromkeys(other.data.file for other in other_results)))
        message += f" on {result.data.file}, only on other tables ({other_files})"

    if gates.allow_missing_baseline:
        message += ", which is allowed"
    elif other_results:
        message += (
            ". Create one, pass `allow_missing_baseline=True`, "
            "or give `baseline=` the path of one run to compare across tables"
        )
    else:
        message += ". Create one, or pass `allow_missing_baseline=True`"
    return GateResult(
        run=label,
        gate="baseline",
        passed=gates.allow_missing_baseline,
        message=message,
        judged=False,
    )


def _report_rare_classes(label: str, rare_classes: list[str]) -> GateResult:
    class_list = format_list(map(repr, rare_classes))
    message = (
        f"the target is binary except for a few rows labeled {class_list}, "
        "which change what the metrics mean. Fix those rows, or list the labels under "
        "data.missing. If they are real classes, give the target the type `category` in data.types"
    )
    return GateResult(run=label, gate="labels", passed=False, message=message, judged=False)


def _check_pick_score(result: Result, gates: Gates, metric_name: str) -> list[GateFinding]:
    if gates.min_score is None:
        return []
    if result.pick is None:
        raise EnsError(f"{result.name} has no entry for `min_score=` to evaluate.")

    pick = result[result.pick]
    undefined_findings = _report_undefined_scores("min-score", metric_name, pick)
    if undefined_findings:
        return undefined_findings
    metric = result.get_metric_info(metric_name)
    score = _get_mean_score(pick, metric_name)
    level = get_nominal_level(result.typed_spec, metric_name)
    return [evaluate_score_gate(pick.name, metric, score, gates.min_score, level)]


def _check_ensemble_gain(
    label: str, result: Result, gates: Gates, metric_name: str
) -> list[GateFinding]:
    if not gates.has_gain_gate:
        return []
    result = convert_to_comparable_scores(result, metric_name)
    ensemble = result.select_ensemble(metric_name)
    model = result.select_best(result.models, metric_name)
    if ensemble is None or model is None:
        raise EnsError(f"{label} has no ensemble, so there is no gain to evaluate.")
    undefined_findings = _report_undefined_scores("min-gain", metric_name, ensemble, model)
    if undefined_findings:
        return undefined_findings

    comparison_count = paired.count_comparisons(result, ensemble)
    gain = paired.compute_ensemble_gain(result, ensemble, model, metric_name)
    return list(
        evaluate_gain_gates(ensemble.name, model.name, metric_name, gain, gates, comparison_count)
    )


def _check_against_baseline(
    result: Result, baseline: Result, gates: Gates, metric_name: str
) -> Iterator[GateFinding]:
    for entry, baseline_entry in pair_with_baseline(result, baseline):
        undefined_findings = _report_undefined_scores(
            "baseline", metric_name, entry, baseline_entry
        )
        if undefined_findings:
            yield from undefined_findings
            continue

        name = entry.name
        if entry.name != baseline_entry.name:
            name += f" (was {baseline_entry.name})"
        noise_margin, noise_reason = _compute_noise_margin(
            result, baseline, baseline_entry.scores[metric_name]
        )
        yield evaluate_drop_gate(
            name,
            result.get_metric_info(metric_name),
            baseline_score=_get_mean_score(baseline_entry, metric_name),
            score=_get_mean_score(entry, metric_name),
            gates=gates,
            noise_margin=noise_margin,
            noise_reason=noise_reason,
            baseline_level=get_nominal_level(baseline.typed_spec, metric_name),
            level=get_nominal_level(result.typed_spec, metric_name),
        )


def _compute_noise_margin(
    result: Result, baseline: Result, baseline_score: Score
) -> tuple[float, str]:
    """Return the additional drop to allow if the scores are not paired, and the reason for it.

    The margin depends only on `baseline_score`, so that a noisy new run cannot widen its own gate.
    """
    if result.is_paired_with(baseline):
        return 0.0, ""
    standard_error = paired.compute_standard_error(baseline_score)
    if result.data.has_same_rows(baseline.data):
        return _STANDARD_ERRORS_FOR_DIFFERENT_FOLDS * standard_error, "the folds differ"
    return _STANDARD_ERRORS_FOR_DIFFERENT_DATA * standard_error, "the data differ"


def _report_undefined_scores(gate: str, metric_name: str, *entries: Entry) -> list[GateFinding]:
    """Return a failed finding for each of `entries` whose score is undefined on some fold."""
    findings = []
    for entry in entries:
        if not entry.scores[metric_name].is_complete:
            message = (
                f"{metric_name} of {entry.name} is undefined on some folds, "
                "so the gate cannot be evaluated"
            )
            findings.append((gate, False, message))
    return findings


def _get_mean_score(entry: Entry, metric_name: str) -> float:
    return float(entry.scores[metric_name].mean or 0)
