"""Profit, top-fraction metrics, and edge cases of the other built-in metrics."""

import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef
from support import (
    LGBM,
    get_mean_score,
    get_run_error,
    make_table,
    read_run_predictions,
    run_spec,
)

from ensemblecli.metrics import MetricCatalog, Predictions

PAYOFF = {"tp": 75, "fp": -25}
ROW_WEIGHTS = np.arange(150) % 3 + 1
ABSTENTION = -1


def make_ranked_predictions(weights):
    """Return four ranked rows. The second and third tie, and only the third is negative."""
    y_true = np.array([1, 1, 0, 1])
    scores = np.array([0.9, 0.5, 0.5, 0.1])
    probabilities = np.column_stack([1 - scores, scores])
    return Predictions(y_true, probabilities, np.array(weights, float), positive=1)


@pytest.mark.parametrize(
    ("metric_name", "expected"),
    [("recall@50%", 1.5 / 3), ("precision@50%", 1.5 / 2), ("lift@50%", 1)],
)
def test_top_fraction_counts_tied_rows_proportionally(metric_name, expected):
    predictions = make_ranked_predictions(weights=[1, 1, 1, 1])

    assert MetricCatalog()[metric_name](predictions) == pytest.approx(expected)


def test_top_fraction_is_a_fraction_of_the_total_weight():
    predictions = make_ranked_predictions(weights=[3, 1, 1, 1])

    assert MetricCatalog()["recall@50%"](predictions) == pytest.approx(3 / 5)


def test_mcc_counts_abstention_as_a_separate_class():
    y_true = np.array([0, 0, 0, 1, 1, 1, 1])
    labels = np.array([0, ABSTENTION, 1, 1, 1, ABSTENTION, ABSTENTION])
    predictions = Predictions(y_true, np.zeros((7, 2)), np.ones(7), labels, positive=1)

    assert MetricCatalog()["mcc"](predictions) == pytest.approx(matthews_corrcoef(y_true, labels))


def test_rmsle_clips_a_negative_prediction_to_zero():
    predictions = Predictions(np.array([0.0, 0.5]), np.array([-3.0, 0.5]), np.ones(2))

    assert MetricCatalog()["rmsle"](predictions) == 0


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_profit_is_the_weighted_mean_payoff(positive):
    payoff = {"tp": 75, "fp": -25, "fn": -7, "tn": 2}
    frame = make_table().assign(w=ROW_WEIGHTS)

    run = run_spec(frame, payoff=payoff, data={"weight": "w", "positive": positive})

    rows = read_run_predictions(run)
    is_predicted_positive = rows.lr == positive
    is_positive = rows.truth == positive
    row_payoffs = np.where(
        is_predicted_positive,
        np.where(is_positive, payoff["tp"], payoff["fp"]),
        np.where(is_positive, payoff["fn"], payoff["tn"]),
    )
    rows["profit"] = row_payoffs * rows.weight
    fold_totals = rows.groupby("fold")[["profit", "weight"]].sum()
    fold_profits = fold_totals.profit / fold_totals.weight
    assert run.result.metric == "profit"
    assert get_mean_score(run, "lr") == pytest.approx(fold_profits.mean())
    # The notice names the break-even probability, (tn - fp) / (tn - fp + tp - fn).
    assert "0.248" in run.result.notices[-1]


def test_payoff_invalidates_cached_fits_only_if_it_drives_early_stopping():
    def count_trained_fits(model, false_positive_payoff):
        payoff = {"tp": 9, "fp": false_positive_payoff}
        return run_spec(make_table(), models={"m": model}, payoff=payoff).result.fits["trained"]

    assert count_trained_fits(LGBM, -1) == 5
    assert count_trained_fits(LGBM, -2) == 0

    stopped_on_profit = LGBM | {"early_stopping": {"metric": "profit"}}
    assert count_trained_fits(stopped_on_profit, -1) == 5
    assert count_trained_fits(stopped_on_profit, -1) == 0
    assert count_trained_fits(stopped_on_profit, -2) == 5


INVALID_SPECS = {
    "profit without a payoff": ("binary", {"metrics": ["profit"]}),
    "positive payoff for an error": ("binary", {"payoff": {"tp": 75, "fp": 5}}),
    "empty payoff": ("binary", {"payoff": {}}),
    "multiclass payoff": ("multiclass", {"payoff": PAYOFF}),
    "multiclass lift": ("multiclass", {"metrics": ["lift@10%"]}),
    "fraction without a percent sign": ("binary", {"metrics": ["lift@0.1"]}),
    "poisson deviance of a negative target": (
        "regression",
        {"metrics": ["poisson_deviance"], "data": {"target": "a"}},
    ),
    "interval metric without an interval": ("regression", {"metrics": ["mae", "interval_width"]}),
    "interval metric as the first": (
        "regression",
        {"metrics": ["interval_width"], "interval": 0.8},
    ),
    "interval for classification": ("binary", {"interval": 0.8}),
}


@pytest.mark.parametrize("case", INVALID_SPECS)
def test_invalid_metric_payoff_or_interval_is_rejected(case, snapshot):
    task, spec = INVALID_SPECS[case]

    assert get_run_error(make_table(task).assign(w=ROW_WEIGHTS), **spec) == snapshot
