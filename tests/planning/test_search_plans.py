"""Hyperparameter searches, the fits that a plan shares, and the limits on a plan's size."""

import numpy as np
import pytest
from support import (
    LGBM,
    NO_CACHE,
    STACK,
    XGB,
    get_run_error,
    make_table,
    override_params,
    read_run_predictions,
    run_spec,
    write_spec,
)

import ensemblecli

HUGE_GRID = {
    "max_depth": [2, 3, 4, 5, 6],
    "min_child_weight": [2, 3, 4, 5, 6],
    "gamma": [2, 3, 4, 5, 6],
    "reg_alpha": [2, 3, 4, 5, 6],
    "reg_lambda": [2, 3, 4, 5, 6],
    "max_delta_step": [2, 3, 4, 5, 6],
    "max_leaves": [2, 3, 4, 5, 6],
    "n_estimators": [2, 3, 4, 5, 6],
    "subsample": [0.5, 0.6, 0.7, 0.8, 0.9],
    "learning_rate": [0.5, 0.6, 0.7, 0.8, 0.9],
}


def build_round_search(model, round_counts, **search_options):
    """Return `model`, a model spec or a type name, with a search over `n_estimators`."""
    search = {"params": {"n_estimators": round_counts}, **search_options}
    return override_params(model) | {"search": search}


@pytest.mark.parametrize(
    "type_name", ["xgboost", "lightgbm", "random_forest", "adaboost", "bagging"]
)
def test_search_over_n_estimators_shares_one_fit(type_name):
    frame = make_table("regression")
    frame["y"] = frame.a + frame.b

    run = run_spec(frame, models={"m": build_round_search(type_name, [1, 12], metric="rmse")})

    assert run.result.fits["trained"] == 15
    assert run.result["m"].chosen == pytest.approx({"n_estimators=12": 1})

    # A prefix of a longer fit equals a separate fit with that many rounds.
    for round_count in (12, 3):
        models = {
            "separate": override_params(type_name, n_estimators=round_count),
            "longer": build_round_search(type_name, [20]),
            "prefix": build_round_search(type_name, [round_count]),
        }
        predictions = read_run_predictions(run_spec(frame, models=models))
        assert predictions.separate.to_numpy() == pytest.approx(predictions.prefix.to_numpy())


def test_search_does_not_truncate_a_dart_model():
    dart_model = override_params("xgboost", rate_drop=0.5)
    models = {
        "separate": override_params(dart_model, n_estimators=3),
        "short": build_round_search(dart_model, [3]),
        "long": build_round_search(dart_model, [20]),
    }

    run = run_spec(make_table("regression"), models=models, cv={"holdout": 0.3})

    predictions = read_run_predictions(run)
    assert predictions.short.equals(predictions.separate)


def test_search_keeps_one_candidate_unless_keep_is_all():
    def count_kept_candidates(keep):
        search = {"params": {"random_state": [1, 2, 3, 4]}, "keep": keep}
        models = {"m": {"type": "extra_trees", "search": search}}
        model = ensemblecli.fit(write_spec(make_table("regression"), models=models)).model
        return np.count_nonzero(model.saved.fitted_entry.combiner.weights)

    assert count_kept_candidates("best") == 1
    assert count_kept_candidates("all") > 1


def test_huge_grid_is_rejected(snapshot):
    message = get_run_error(make_table(), models={"m": XGB | {"search": {"params": HUGE_GRID}}})

    assert "9,765,625" in message
    assert message == snapshot


@pytest.mark.parametrize("keep", ["best", "all"])
def test_random_search_samples_a_huge_grid(keep):
    params = HUGE_GRID | {"learning_rate": {"low": 0.01, "high": 0.5, "log": True}}
    model = {"type": "xgboost", "search": {"params": params, "n": 4, "keep": keep}}

    candidate_weights = run_spec(make_table(), models={"m": model}).result["m"].chosen

    assert 1 <= len(candidate_weights) <= 4
    assert sum(candidate_weights.values()) == pytest.approx(1)


def test_meta_reuses_the_early_stopped_fold_models():
    model = override_params(LGBM, n_estimators=30) | {"early_stopping": {"patience": 3}}

    def count_trained_fits(refit):
        models = {"m": model | {"refit": refit}}
        run = run_spec(make_table(), NO_CACHE, models=models, ensembles={"s": STACK})
        return run.result.fits["trained"]

    assert count_trained_fits(refit=False) == 10
    assert count_trained_fits(refit=True) == 15


@pytest.mark.parametrize("limit_name", ["MAX_FITS", "MAX_STEPS"])
def test_plan_over_a_size_limit_is_rejected(monkeypatch, limit_name, snapshot):
    monkeypatch.setattr(f"ensemblecli.planning.plan.{limit_name}", 2)

    assert get_run_error(make_table()) == snapshot
