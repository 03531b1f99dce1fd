"""The fit cache: which edits invalidate an entry, and that a hit never changes a result."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from support import (
    FOREST,
    LGBM,
    NO_CACHE,
    STACK,
    VOTE,
    XGB,
    collect_scores,
    get_mean_score,
    make_table,
    run_spec,
)
from text_masks import mask_patterns

import ensemblecli
from ensemblecli.execution import cache, runner

MODELS = {"lr": "linear", "rf": FOREST}
SPEC = {"models": MODELS, "ensembles": {"stack": STACK}}
FITS_PER_MODEL = 15
"""A stack's member is fitted without each of the 5 folds, and without each of their 10 pairs."""
ALL_FITS = len(MODELS) * FITS_PER_MODEL


def count_trained_fits(frame=None, options=None, **overrides):
    """Run SPEC with `overrides`, and return the number of fits that missed the cache."""
    if frame is None:
        frame = make_table()
    return run_spec(frame, options, **(SPEC | overrides)).result.fits["trained"]


def test_spec_edit_trains_only_the_changed_models():
    assert count_trained_fits() == ALL_FITS
    assert run_spec(make_table(), **SPEC).result.fits == {"trained": 0, "cached": ALL_FITS}

    new_ensembles = {"s": STACK | {"meta": XGB}, "v": VOTE | {"weights": "grid"}}
    assert count_trained_fits(ensembles=new_ensembles) == 0
    assert count_trained_fits(metrics=["f1"], threshold={"tune": "f1"}) == 0
    assert count_trained_fits(models={"forest": FOREST, "other": "linear"}, name="another") == 0

    edited_models = MODELS | {"lr": {"type": "linear", "params": {"C": 2}}}
    assert count_trained_fits(models=edited_models) == FITS_PER_MODEL


@pytest.mark.parametrize("method", ["stacking", "blending"])
def test_changing_the_meta_reuses_member_fits(method):
    assert count_trained_fits(ensembles={"s": {"method": method, "meta": "logistic_regression"}})

    searched_meta = {"type": "svm", "search": {"params": {"C": [0.1, 1]}}, "calibrate": "isotonic"}
    for meta in ("ridge", searched_meta):
        ensembles = {"s": {"method": method, "meta": meta}}
        run = run_spec(make_table(), models=MODELS, ensembles=ensembles, threshold={"tune": "f1"})

        # The first run with a tuned threshold adds the inner fits of a blend.
        expected_count = 20 if method == "blending" and meta == "ridge" else 0
        assert run.result.fits["trained"] == expected_count
        assert get_mean_score(run, "s", "roc_auc") > 0.65


def test_changing_any_input_of_a_fit_misses_the_cache(monkeypatch):
    partitioned_frame = make_table().assign(part=[0, 1, 2, 3, 4] * 30)
    assert count_trained_fits(partitioned_frame, cv={"column": "part"}) == ALL_FITS
    assert count_trained_fits(partitioned_frame, cv={"column": "part"}, seed=1) == ALL_FITS
    assert count_trained_fits() == ALL_FITS

    edited_frame = make_table()
    edited_frame.loc[3, "a"] += 0.001
    assert count_trained_fits(edited_frame) == ALL_FITS

    weighted_frame = make_table().assign(w=[1, 2] * 75)
    assert count_trained_fits(weighted_frame, data={"weight": "w"}) == ALL_FITS
    assert count_trained_fits(cv={"folds": 4}) == 20

    monkeypatch.setattr(cache, "get_library_versions", lambda: {"scikit-learn": "0.1"})
    assert count_trained_fits() == ALL_FITS

    monkeypatch.setattr(runner, "compute_code_digest", lambda *_: "edited")
    assert count_trained_fits() == ALL_FITS


def test_scores_do_not_depend_on_jobs_or_cache_state():
    early_stopping = {"early_stopping": {"patience": 2}, "refit": False}
    models = MODELS | {"xgb": XGB | early_stopping, "lgbm": LGBM | early_stopping}
    run_spec(make_table(), models=models)  # Caches only some of the fits that the stack needs.

    def compute_scores(**options):
        spec = SPEC | {"models": models}
        return collect_scores(run_spec(make_table(), ensemblecli.Options(**options), **spec))

    expected = compute_scores(jobs=1, cache=False)
    assert compute_scores(jobs=2, cache=False) == expected
    assert compute_scores() == expected  # Partly cached.
    assert compute_scores() == expected  # Fully cached.


@pytest.mark.parametrize("type_name", ["lightgbm", "xgboost", "random_forest"])
def test_fit_shared_with_a_longer_model_keeps_its_round_count(type_name):
    cv = {"holdout": 0.3}
    longer_model = {"type": type_name, "search": {"params": {"n_estimators": [130]}}}
    both_models = {"m": type_name, "longer": longer_model}

    separate = collect_scores(run_spec(make_table(), NO_CACHE, models={"m": type_name}, cv=cv))
    shared = collect_scores(run_spec(make_table(), NO_CACHE, models=both_models, cv=cv))

    assert shared["m"] == separate["m"]
    assert shared["m"] != shared["longer"]


def test_changing_the_folds_invalidates_the_fit_on_all_rows():
    frame = make_table(row_count=600).assign(code=[f"c{row % 150}" for row in range(600)])
    frame[::-1].to_csv("test.csv", index=False)
    spec = {"data": {"test": "test.csv"}, "models": {"lr": "linear"}}
    run_spec(frame, **spec)

    assert run_spec(frame, cv={"folds": 4}, **spec).result.fits["cached"] == 0


def test_editing_any_file_of_a_custom_type_misses_the_cache(monkeypatch):
    source = "from faulty_estimators import FaultyEstimator as Model"
    Path("custom").mkdir()
    Path("custom/__init__.py").write_text("from custom.inner import Model")
    Path("custom/inner.py").write_text(source)
    monkeypatch.syspath_prepend(".")
    models = {"m": "custom.Model"}
    assert count_trained_fits(models=models) == FITS_PER_MODEL
    assert count_trained_fits(models=models) == 0

    Path("custom/inner.py").write_text(f"{source}  # Edited.")

    assert count_trained_fits(models=models) == FITS_PER_MODEL


@pytest.mark.parametrize("path", ["spec/schema.py", "ensembles/voting.py", "spec/parameters.json"])
def test_editing_any_package_file_changes_the_code_digest(monkeypatch, path):
    original_digest = cache.compute_code_digest()
    package_copy = shutil.copytree(cache._PACKAGE_DIRECTORY, Path("copy"))
    monkeypatch.setattr(cache, "_PACKAGE_DIRECTORY", package_copy)
    assert cache.compute_code_digest() == original_digest

    with (package_copy / path).open("a") as stream:
        stream.write("\n")

    assert cache.compute_code_digest() != original_digest


def test_disabled_cache_is_neither_read_nor_written():
    assert count_trained_fits(options=NO_CACHE) == ALL_FITS
    assert not Path("cache").exists()

    count_trained_fits()
    assert count_trained_fits(options=NO_CACHE) == ALL_FITS


def test_corrupt_entries_are_recomputed():
    first_run = run_spec(make_table())
    fit_paths = [path for path, _ in cache.list_entries() if b"fit_seconds" in path.read_bytes()]
    flipped_path, truncated_path, replaced_path, intact_path = fit_paths[:4]
    content = bytearray(flipped_path.read_bytes())
    content[300] ^= 1
    flipped_path.write_bytes(content)
    truncated_path.write_bytes(truncated_path.read_bytes()[:100])
    replaced_path.write_bytes(intact_path.read_bytes())

    second_run = run_spec(make_table())

    assert second_run.result.fits == {"trained": 3, "cached": 2}
    assert collect_scores(second_run) == collect_scores(first_run)


def test_unwritable_cache_is_only_a_notice(ens, monkeypatch, snapshot):
    run_spec(make_table())
    monkeypatch.setenv("ENS_CACHE_DIR", "spec.csv/cache")

    stderr = ens("run", "spec.yaml").stderr

    assert mask_patterns(stderr, r"\S*spec\.csv/cache[\w/]*") == snapshot


@pytest.mark.skipif(os.name != "posix", reason="file modes are POSIX")
def test_cache_is_private_size_limited_and_clearable(ens, monkeypatch):
    monkeypatch.setenv("ENS_CACHE_MB", "1")
    count_trained_fits()
    cache_directory = cache.get_cache_directory()
    assert stat.S_IMODE(cache_directory.stat().st_mode) == 0o700
    assert ens("cache", "--format", "json").json["entries"] == 31  # 1 MB, at 32 kB each.

    (cache_directory / "notes.txt").write_text("not a cache entry")
    assert ens("cache", "--clear", "--format", "json").json["entries"] == 0
    assert [path.name for path in cache_directory.iterdir()] == ["notes.txt"]


def test_changing_payoff_or_threshold_relearns_the_vote_weights():
    spec = {"models": MODELS, "ensembles": {"vote": VOTE | {"weights": "greedy"}}}
    for overrides in [
        {"metrics": ["profit"], "payoff": {"tp": 1, "fp": -5}},
        {"metrics": ["profit"], "payoff": {"tp": 50, "fp": -5}},
        {"metrics": ["f1"], "threshold": 0.2},
        {"metrics": ["f1"], "threshold": 0.8},
    ]:
        cached_run = run_spec(make_table(), **spec, **overrides)
        uncached_run = run_spec(make_table(), NO_CACHE, **spec, **overrides)
        assert collect_scores(cached_run) == collect_scores(uncached_run)
