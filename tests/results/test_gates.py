"""Gates that cannot fail, and gates on a metric with a nominal level."""

from pathlib import Path

import pytest
from support import VOTE, make_table, run_spec

from ensemblecli.errors import EnsError
from ensemblecli.metrics import MetricCatalog
from ensemblecli.results.baseline import compare_with_baseline
from ensemblecli.results.gates import Gates, evaluate_gates, require_fallible_gates
from ensemblecli.results.paired import summarize_fold_scores
from ensemblecli.results.ranking import rank_results
from ensemblecli.results.result import MetricInfo

COVERAGE = "interval_coverage"


def check_gates(metric_name, baseline_score, **thresholds):
    metric = MetricInfo.from_metric(MetricCatalog()[metric_name])
    level = 0.8 if metric_name == COVERAGE else None
    gates = Gates(baseline=Path("baseline"), **thresholds)
    require_fallible_gates(gates, metric, "binary", baseline_score, level)


@pytest.mark.parametrize(
    ("metric_name", "baseline_score", "thresholds"),
    [
        ("roc_auc", None, {"max_drop": 1}),
        ("roc_auc", None, {"max_drop": "100%"}),
        ("f1", 0.4, {"max_drop": 0.5}),
        ("mcc", None, {"max_drop": 2}),
        ("lift@10%", None, {"max_drop": 10}),
        ("brier", None, {"min_score": 1}),
        ("accuracy", None, {"min_score": 0}),
        ("accuracy", None, {"min_gain": -1}),
        (COVERAGE, 0.8, {"max_drop": 1}),
    ],
    ids=str,
)
def test_gate_that_cannot_fail_is_refused(metric_name, baseline_score, thresholds, snapshot):
    with pytest.raises(EnsError) as error_info:
        check_gates(metric_name, baseline_score, **thresholds)

    assert str(error_info.value) == snapshot


@pytest.mark.parametrize(
    ("metric_name", "baseline_score", "thresholds"),
    [
        ("rmse", 0.5, {"max_drop": 1, "min_score": 1e9, "min_gain": -1e9}),
        ("rmse", 0.5, {"max_drop": "200%"}),
        ("r2", 0.5, {"max_drop": 1, "min_score": 0}),
        ("mcc", 0.2, {"max_drop": "100%", "min_score": 0}),
        ("f1", 0.0, {"max_drop": 0.01}),
    ],
)
def test_gate_that_can_fail_is_accepted(metric_name, baseline_score, thresholds):
    check_gates(metric_name, baseline_score, **thresholds)


def test_coverage_is_gated_and_ranked_by_its_distance_from_the_nominal_level():
    template = run_spec(
        make_table("regression"),
        models={"lr": "linear", "mean": "dummy"},
        ensembles={"vote": VOTE},
        pick="vote",
        interval=0.8,
        cv={"folds": 2},
    ).result

    def build_result(vote_coverage, model_coverage=0.9):
        entries = []
        for entry in template.entries:
            coverage = vote_coverage if entry.name == "vote" else model_coverage
            scores = entry.scores | {COVERAGE: summarize_fold_scores([coverage, coverage])}
            entries.append(entry.model_copy(update={"scores": scores}))
        return template.model_copy(update={"entries": entries})

    def list_passing_coverages(baseline=None, **thresholds):
        gates = Gates(**thresholds)
        return [
            coverage
            for coverage in (0.65, 0.78, 0.83, 0.99)
            if evaluate_gates("run", build_result(coverage), baseline, gates, COVERAGE)[0].passed
        ]

    assert list_passing_coverages(min_score=0.75) == [0.78, 0.83]
    assert list_passing_coverages(min_score=0.05) == [0.78, 0.83]
    assert list_passing_coverages(min_gain=0) == [0.78, 0.83]
    assert list_passing_coverages(build_result(0.825)) == [0.78]
    (ranking,) = rank_results({"run": build_result(0.79)}, COVERAGE)
    assert (ranking.standings[0].entry, ranking.standings[0].mean) == ("vote", 0.79)
    changes = compare_with_baseline("run", build_result(0.99), build_result(0.78)).changes
    (change,) = [change for change in changes if change.metric == COVERAGE]
    assert (change.old, change.new, change.gain.gain) == pytest.approx((0.78, 0.99, -0.17))
