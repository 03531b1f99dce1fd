"""The default portfolio on small or degenerate tables, and with a member that fails."""

import numpy as np
import pytest
from speedups import limit_portfolio_rounds
from support import make_table, read_run_predictions

import ensemblecli
from ensemblecli import portfolio
from ensemblecli.planning.experiment import open_experiment
from ensemblecli.spec.load import load_request


def run_portfolio(frame, **spec):
    run = ensemblecli.run({"data": {"target": "y"}, **spec}, data=frame)
    assert run.result.pick == "ensemble"
    assert run.result.failures == []
    return run


def make_member(model):
    """Return a portfolio member that is `model` for data of any shape."""
    return portfolio.PortfolioMember(lambda shape: model, "")


def test_predictions_of_a_nonnegative_target_are_nonnegative(monkeypatch):
    limit_portfolio_rounds(20, monkeypatch.setattr)
    frame = make_table("regression", 100)
    frame["y"] = (100 * frame.a).clip(0)

    run = run_portfolio(frame, cv={"folds": 3})

    predictions = read_run_predictions(run).drop(columns=["row", "repeat", "fold", "truth"])
    assert predictions.min(axis=None) == 0


@pytest.mark.parametrize(
    ("frame", "cv"),
    [
        (make_table("regression", 48).assign(t=np.arange(48) // 4), {"time": "t"}),
        (make_table("binary", 48).assign(t=np.arange(48) // 2), {"time": "t"}),
        (make_table("regression", 40).assign(y=[0] * 38 + [3.5, 7]), {"folds": 3}),
        (make_table("regression", 8).assign(y=np.arange(8) * 100.5), {}),
    ],
    ids=["12 timestamps", "24 timestamps", "nearly constant target", "8 rows"],
)
def test_no_member_fails_on_a_small_table(frame, cv, monkeypatch):
    limit_portfolio_rounds(20, monkeypatch.setattr)
    planned_entries = open_experiment(load_request({"cv": cv}, data=frame, target="y")).recipes

    result = run_portfolio(frame, cv=cv).result

    # A member that fails is removed from the entries, and is not listed in `failures`.
    assert {entry.name for entry in result.entries} == set(planned_entries)


def test_failing_member_is_dropped_with_a_notice(monkeypatch, snapshot):
    members = {
        "lr": make_member({"type": "linear"}),
        "knn": make_member({"type": "knn", "params": {"n_neighbors": 999}}),
    }
    monkeypatch.setattr(portfolio, "MEMBERS", members)

    result = run_portfolio(make_table()).result
    fit_result = ensemblecli.fit(make_table(), "m.ens", target="y")

    assert {entry.name for entry in result.entries} == {"lr", "ensemble"}
    assert "knn" in result.notices[0]
    assert result.notices[0] == snapshot
    assert fit_result.weights.keys() == {"lr"}


def test_explicit_nonnegative_of_a_meta_model_is_kept():
    frame = make_table("regression")
    frame["y"] = frame.a  # The target has negative values.
    stack = {"method": "stacking", "meta": {"type": "linear", "nonnegative": True}}

    experiment = open_experiment(load_request({"ensembles": {"s": stack}}, data=frame, target="y"))

    assert experiment.spec.ensembles["s"].meta.nonnegative
