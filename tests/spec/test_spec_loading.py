"""Loading of valid specs: YAML scalars, anchors, overrides and defaults."""

import pytest
from spec_texts import DATA_SECTION, load_spec
from support import FOREST, STACK, make_table, run_spec

import ensemblecli


def test_scalars_are_converted_by_the_type_of_their_key():
    """YAML 1.1 would read `yes`, `no` and `on` as booleans, 010 as octal, and 1e-3 as text."""
    spec = load_spec(
        "data: {path: t.csv, target: 2024, positive: yes, drop: [no, 010, 2024-13-01]}\n"
        "models: {on: {type: xgboost, params: {learning_rate: 1e-3}, refit: no}}\n"
    )

    assert spec.data.target == "2024"
    assert spec.data.positive == "yes"
    assert spec.data.drop == ["no", "010", "2024-13-01"]
    assert spec.models["on"].params == {"learning_rate": 0.001}
    assert spec.models["on"].refit is False


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_anchors_and_merge_keys_load_from_a_windows_file(encoding):
    text = DATA_SECTION + "models:\n  a: &a {type: knn, scale: false}\n  b: {<<: *a, pca: 2}\n"

    model = load_spec(text.replace("\n", "\r\n").encode(encoding)).models["b"]

    assert model.type == "knn"
    assert model.scale is False
    assert model.pca == 2


def test_overrides_apply_in_order():
    settings = ["cv.folds=3", "models.m.params.C=1e-2", "metrics=[f1]", "metrics.0=mcc"]

    spec = load_spec(
        DATA_SECTION + "models: {m: linear}", data="u.csv", target="z", settings=settings
    )

    assert spec.data.path == "u.csv"
    assert spec.data.target == "z"
    assert spec.cv.folds == 3
    assert spec.models["m"].params == {"C": 0.01}
    assert spec.metrics == ["mcc"]


def test_setting_replaces_a_whole_mapping():
    spec = load_spec(DATA_SECTION + "cv: {folds: 3}", settings=["cv={holdout: 0.2}"])

    assert spec.cv.folds == 5  # The default.


def test_only_a_bare_name_refers_to_a_model_of_the_spec():
    spec = load_spec(
        DATA_SECTION + "models: {linear: {type: linear, params: {C: 2}}, lr: linear}\n"
        "ensembles:\n"
        "  a: {method: stacking, meta: linear}\n"
        "  b: {method: stacking, meta: lr}\n"
        "  c: {method: stacking, meta: {type: linear}}\n"
    )

    meta_params = {name: ensemble.meta.params for name, ensemble in spec.ensembles.items()}
    assert meta_params == {"a": {"C": 2}, "b": {}, "c": {}}


def test_explicit_default_does_not_change_scores():
    models = {"lr": "linear", "rf": FOREST}
    ensembles = {"implicit": STACK, "explicit": STACK | {"inputs": "probabilities"}}

    result = run_spec(make_table(), models=models, ensembles=ensembles).result

    assert result["implicit"].scores == result["explicit"].scores


def test_spec_saved_in_the_run_directory_reproduces_the_run():
    models = {"rf": FOREST, "lr": "linear"}
    original = run_spec(make_table(), models=models, ensembles={"stack": STACK})

    repeated = ensemblecli.run(original.directory / "spec.yaml")

    assert repeated.result.entries == original.result.entries
