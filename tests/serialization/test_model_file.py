"""Model files round-trip every kind of entry, and invalid or untrusted files are rejected."""

import json
import sys
import zipfile
from pathlib import Path

import faulty_estimators
import pandas as pd
import pytest
from sample_specs import build_full_spec, build_unaveraged_votes
from support import (
    LGBM,
    TASKS,
    XGB,
    fit_spec,
    make_table,
    override_params,
    read_run_predictions,
    run_spec,
    write_spec,
)
from text_masks import mask_patterns

import ensemblecli
from ensemblecli.models.backends import get_library_versions


def copy_with_manifest(model_path, **overrides):
    """Copy a model file with `overrides` in its manifest, and return the path of the copy."""
    with zipfile.ZipFile(model_path) as source, zipfile.ZipFile("edited.ens", "w") as copy:
        manifest = json.loads(source.read("manifest.json"))
        copy.writestr("manifest.json", json.dumps(manifest | overrides))
        copy.writestr("arrays.bin", source.read("arrays.bin"))
    return "edited.ens"


@pytest.mark.parametrize("task", TASKS)
def test_every_kind_of_entry_round_trips(task):
    spec = build_full_spec(task)
    spec["ensembles"] |= build_unaveraged_votes(task, members=["lr", "svm"])
    make_table(task, 30, seed=1, mixed=True).to_csv("new.csv", index=False)
    frame = make_table(task, 300, mixed=True)
    run = run_spec(frame, data={"test": "new.csv"}, cv={"folds": 4}, **spec)
    run_predictions = read_run_predictions(run, "test_predictions.csv")

    for entry in spec["ensembles"]:
        ensemblecli.fit("spec.yaml", "m.ens", entry=entry)
        actual = ensemblecli.predict("m.ens", "new.csv").fillna("")
        expected = run_predictions.filter(regex=f"^{entry}(:|$)").set_axis(actual.columns, axis=1)
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False)


@pytest.mark.parametrize(
    "model",
    [
        override_params("knn", metric="canberra"),
        override_params("knn", algorithm="ball_tree", p=3),
        override_params("mlp", solver="sgd", max_iter=2, early_stopping=True),
        override_params("gradient_boosting", loss="huber", n_estimators=2),
        override_params("hist_gradient_boosting", loss="poisson", max_iter=2, early_stopping=True),
        override_params(
            "xgboost", monotone_constraints=[1, 0, 0, 0], interaction_constraints=[[0, 1]]
        ),
    ],
    ids=["canberra", "ball tree", "sgd", "huber", "poisson", "constraints"],
)
def test_model_with_unusual_parameters_round_trips(model):
    fit_spec(make_table("regression"), models={"m": model})

    assert len(ensemblecli.predict("m.ens", "spec.csv")) == 150


@pytest.mark.parametrize("base", [XGB, LGBM], ids=["xgboost", "lightgbm"])
def test_bagged_booster_round_trips(base):
    model = {"type": "bagging", "base": base, "params": {"n_estimators": 2}}

    ensemblecli.fit(write_spec(make_table(mixed=True), models={"m": model}), "m.ens", entry="m")

    assert ensemblecli.predict("m.ens", "spec.csv").prediction.nunique() == 2


def test_user_names_do_not_collide_with_the_type_tag():
    """`part` is the manifest key that holds an object's type."""
    make_table().rename(columns={"a": "part"}).to_csv("part", index=False)
    data = {"path": "part", "target": "y", "types": {"part": "number"}}

    ensemblecli.fit({"data": data, "models": {"part": "linear"}}, "m.ens")

    assert ensemblecli.load("m.ens").saved.training_files == {"part": Path("part").stat().st_size}


def test_model_file_holds_only_json_and_arrays(model_path):
    with zipfile.ZipFile(model_path) as archive:
        assert archive.namelist() == ["manifest.json", "arrays.bin"]
        manifest_bytes = archive.read("manifest.json")

    assert b'"native"' not in manifest_bytes
    assert b"ensemblecli." not in manifest_bytes
    manifest = json.loads(manifest_bytes)
    assert manifest["format"] == 3
    assert manifest["classes"] == ["no", "yes"]


def test_custom_class_loads_only_when_trusted(ens):
    class_path = "faulty_estimators.FaultyEstimator"
    spec_path = write_spec(make_table(), models={"m": faulty_estimators.model()})

    assert f"--trust {class_path}" in ens("fit", spec_path, "-o", "m.ens").stderr
    assert f"--trust {class_path}" in ens("predict", "m.ens", "spec.csv", status=2).stderr
    assert len(ensemblecli.predict("m.ens", "spec.csv", trust=class_path)) == 150

    # scikit-learn's classes are trusted by default.
    ens("fit", spec_path, "-o", "m.ens", "--set", "models.m=sklearn.naive_bayes.BernoulliNB")
    assert len(ensemblecli.predict("m.ens", "spec.csv")) == 150


def test_invalid_model_files_are_rejected(ens, model_path, snapshot):
    def get_load_message(path):
        return ens("predict", path, "spec.csv", status=2).stderr

    def assert_reported_as_corrupt(path, case):
        # The cause in parentheses may be worded by zipfile or NumPy.
        assert mask_patterns(get_load_message(path), r"\(.*\)") == snapshot(name=case)

    Path("truncated.ens").write_bytes(Path(model_path).read_bytes()[:-500])
    assert_reported_as_corrupt("truncated.ens", "truncated")
    assert_reported_as_corrupt("spec.csv", "not an archive")

    invalid_objects = {
        "path traversal": {"part": "file", "name": "../spec.csv"},
        "oversized array": {"part": "array", "at": 0, "type": "<f8", "shape": [10**12]},
        "object array": {"part": "array", "at": 0, "type": "O", "shape": [1]},
    }
    for case, invalid_object in invalid_objects.items():
        assert_reported_as_corrupt(copy_with_manifest(model_path, trained=invalid_object), case)

    with zipfile.ZipFile("bomb.ens", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", bytes(110_000_000))
    assert get_load_message("bomb.ens") == snapshot(name="zip bomb")

    newer_path = copy_with_manifest(model_path, format=4)
    assert get_load_message(newer_path) == snapshot(name="newer format")

    # Another library version does not make a file of operators invalid.
    versions = get_library_versions() | {"scikit-learn": "1.2.3"}
    ens("predict", copy_with_manifest(model_path, versions=versions), "spec.csv")


def test_native_scikit_learn_model_needs_the_same_minor_version():
    model = fit_spec(make_table(), models={"m": "sklearn.naive_bayes.BernoulliNB"})
    installed_version = model.saved.versions["scikit-learn"].encode()
    with zipfile.ZipFile("m.ens") as source, zipfile.ZipFile("old.ens", "w") as copy:
        manifest_bytes = source.read("manifest.json").replace(installed_version, b"1.9.1")
        copy.writestr("arrays.bin", source.read("arrays.bin"))
        copy.writestr("manifest.json", manifest_bytes)

    with pytest.raises(ensemblecli.EnsError, match=r"pip install scikit-learn==1\.9\.1"):
        ensemblecli.load("old.ens")


def test_missing_zstandard_module_is_named(monkeypatch):
    fit_spec(make_table())
    monkeypatch.setitem(sys.modules, "compression.zstd", None)

    with pytest.raises(ensemblecli.EnsError, match="`_zstd`"):
        ensemblecli.load("m.ens")
    with pytest.raises(ensemblecli.EnsError, match="`_zstd`"):
        ensemblecli.fit("spec.yaml")
