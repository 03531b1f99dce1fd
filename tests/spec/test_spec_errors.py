"""Errors for invalid specs, and the limits on a spec's size."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spec_texts import DATA_SECTION, SPEC_WITH_MANY_ERRORS, get_spec_error, load_spec
from support import ROOT, get_run_error, make_table

import ensemblecli


def test_all_errors_are_reported_at_once_with_their_locations(snapshot):
    messages = sorted(get_spec_error(SPEC_WITH_MANY_ERRORS).splitlines())

    locations_and_keys = {tuple(message.split(": ")[:2]) for message in messages}
    assert locations_and_keys == {
        ("s.yaml:3:3", "cv.fold"),
        ("s.yaml:4:17", "metrics.1"),
        ("s.yaml:4:26", "metrics.2"),
        ("s.yaml:6:1", "seed"),
        ("s.yaml:8:3", "models.a.type"),
        ("s.yaml:9:31", "models.b.params.max_dept"),
        ("s.yaml:10:32", "models.c.params.num_leafs"),
        ("s.yaml:10:47", "models.c.refit"),
        ("s.yaml:12:25", "ensembles.x.members"),
        ("s.yaml:12:41", "ensembles.x.members.2"),
        ("s.yaml:13:37", "ensembles.y.vote"),
        ("s.yaml:13:50", "ensembles.y.meta"),
    }
    assert messages == snapshot


def test_error_in_a_setting_names_the_parameter_as_its_location(snapshot):
    message = get_spec_error(DATA_SECTION, settings=["cv.fold=3"])

    assert message.startswith("`settings=`: cv.fold:")
    assert message == snapshot


INVALID_SECTIONS = {
    "repeats with time": "cv: {time: t, repeats: 2}",
    "reserved entry name": "models: {truth: knn}",
    "space in an entry name": "models: {a b: knn}",
    "too many weights": "models: {a: knn}\nensembles: {v: {method: voting, weights: [1, 2]}}",
    "model without a type": "models: {a: {params: {}}}",
    "parameter outside params": "models: {m: {type: xgboost, max_depth: 3}}",
    "ensemble under models": "models: {v: {method: voting}}",
    "members as a string": "models: {a: knn}\nensembles: {v: {method: voting, members: 'a, b'}}",
    "preprocessing on a meta": "ensembles: {s: {method: stacking, meta: {type: knn, bins: 3}}}",
    "disjoint without refit": "models: {m: {type: bagging, disjoint: true, refit: false}}",
}


@pytest.mark.parametrize("case", INVALID_SECTIONS)
def test_invalid_section_is_rejected(case, snapshot):
    assert get_spec_error(DATA_SECTION + INVALID_SECTIONS[case]) == snapshot


def test_empty_spec_is_rejected(snapshot):
    assert get_spec_error("") == snapshot


def test_yaml_syntax_error_is_reported_with_its_location(snapshot):
    with pytest.raises(ensemblecli.EnsError, match=r"^s\.yaml:2:1: ") as error:
        load_spec("data:\n\tpath: x")

    pyyaml_message = error.value.__cause__.problem
    assert str(error.value).replace(pyyaml_message, "<library error>") == snapshot


def test_metric_is_validated_against_the_inferred_task(snapshot):
    message = get_run_error(make_table(), metrics=["rmse"])

    assert message.startswith("spec.yaml:5:3: metrics.0:")
    assert message == snapshot


def make_alias_bomb(level_count):
    """Return YAML in which each level doubles the number of values."""
    levels = [f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(level_count)]
    return "a0: &a0 [x, x]\n" + "".join(levels)


def make_nested_ensembles(depth):
    ensembles = "".join(f"e{n + 1}: {{method: voting, members: [e{n}]}}, " for n in range(depth))
    return DATA_SECTION + f"models: {{e0: knn}}\nensembles: {{{ensembles}}}"


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param("#" * 1_000_001, "1,000,000", id="file size"),
        pytest.param("a: " + "[" * 5000, "32", id="nesting depth"),
        pytest.param("a: &a [*a]", "32", id="recursive alias"),
        pytest.param(make_alias_bomb(25), "100,000", id="value count"),
        pytest.param(make_nested_ensembles(8), " 6", id="ensemble depth"),
    ],
)
def test_spec_over_a_size_limit_is_rejected(text, limit, snapshot):
    message = get_spec_error(text)

    assert limit in message
    assert message == snapshot


def test_target_with_too_many_classes_is_rejected(snapshot):
    frame = make_table(row_count=1001).assign(y=[f"c{row}" for row in range(1001)])

    message = get_run_error(frame)

    assert "1,001" in message
    assert message == snapshot


def test_spec_that_needs_too_many_fits_is_rejected(snapshot):
    search = {"params": {"C": {"low": 0.1, "high": 9.0}}, "n": 1000}
    models = {"m": {"type": "linear", "search": search}}

    message = get_run_error(make_table(), models=models, cv={"repeats": 2})

    assert "20,000" in message
    assert message == snapshot


KEY_NAMES = """data path target cv folds time models ensembles type params method members weights
meta base search n low high metrics threshold tune pick early_stopping patience vote a b <<"""
KEYS = st.sampled_from(KEY_NAMES.split())
SCALARS = st.one_of(
    KEYS,
    st.sampled_from(["knn", "bagging", "voting", "stacking", "greedy", "f1", "a.b", ""]),
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats(-1, 2),
)
VALUES = st.recursive(
    SCALARS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=4),
)


def assert_loads_or_raises_ens_error(content, settings=()):
    try:
        spec = load_spec(content, settings=settings)
    except ensemblecli.EnsError as error:
        assert str(error).startswith(("s.yaml", "`settings="))
    else:
        assert spec.data.target


@settings(max_examples=200)
@given(
    document=st.dictionaries(KEYS, VALUES, max_size=3),
    value=VALUES,
    key_path=st.lists(KEYS, max_size=4),
    noise=st.binary(max_size=9),
)
def test_any_spec_loads_or_raises_ens_error(document, value, key_path, noise):
    valid_spec = (ROOT / "configs/regression.yaml").read_bytes()
    setting = f"{'.'.join(key_path)}={json.dumps(value)}"
    nested_settings = [f"models.knn.{setting}", f"ensembles.stack.{setting}"]

    assert_loads_or_raises_ens_error(json.dumps(document))
    assert_loads_or_raises_ens_error(valid_spec, [setting])
    assert_loads_or_raises_ens_error(valid_spec, nested_settings)
    assert_loads_or_raises_ens_error(valid_spec[:300] + noise + valid_spec[300:])
