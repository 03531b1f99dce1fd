"""Models and runs that an earlier release stored still load, with the same meaning."""

import json
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from support import ROOT

import ensemblecli
from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.identity import ColumnIdentity
from ensemblecli.fitted.saved_model import SavedModel
from ensemblecli.metrics import METRICS
from ensemblecli.operators.distances import NearestNeighbors
from ensemblecli.serialization.migrations.format_2 import Format2Migration
from ensemblecli.serialization.stored_names import MANIFEST_ATTRIBUTES, STORED_TYPES, StoredType
from ensemblecli.store.runs import read_result

FIXTURE_DIRECTORY = ROOT / "tests/fixtures"
MODEL_NAMES = sorted(path.stem for path in FIXTURE_DIRECTORY.glob("*.ens"))
RUN_NAMES = sorted(path.name for path in FIXTURE_DIRECTORY.glob("run-*"))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_stored_model_reproduces_its_predictions(name):
    expected = pd.read_csv(FIXTURE_DIRECTORY / f"{name}.csv")

    actual = ensemblecli.predict(FIXTURE_DIRECTORY / f"{name}.ens", FIXTURE_DIRECTORY / "rows.csv")

    pd.testing.assert_frame_equal(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["run", *RUN_NAMES])
def test_stored_run_loads_without_loss(ens, name):
    result_path = FIXTURE_DIRECTORY / name / "result.json"
    expected = json.loads(result_path.read_bytes())
    for metric in expected["metrics"]:
        metric.setdefault("needs", METRICS[metric["name"]].needs)  # read_result fills this in.

    assert read_result(result_path).model_dump(exclude_unset=True) == expected
    ens("compare", result_path, "--metric", "roc_auc", "--min-score", 0.1)
    assert ens("explain", result_path.parent, "--format", "json").json["diversity"]


@pytest.mark.parametrize("name", RUN_NAMES)
def test_stored_run_reproduces_its_data_and_folds(name):
    run_directory = FIXTURE_DIRECTORY / name
    stored_result = read_result(run_directory / "result.json")
    assert ensemblecli.explain(run_directory, importance=True).importance

    comparison = ensemblecli.compare(
        run_directory / "spec.yaml", baseline=run_directory, max_drop="50%"
    )

    new_result = comparison.results[0]
    assert comparison.baselines[0].paired
    assert new_result.data.model_copy(update={"parser_version": 1}) == stored_result.data
    assert new_result.cv.fingerprint == stored_result.cv.fingerprint
    expected_scores = stored_result["lr"].scores["log_loss"].folds
    assert new_result["lr"].scores["log_loss"].folds == pytest.approx(expected_scores, rel=1e-3)


def test_format_2_neighbors_break_ties_by_row_order():
    """Of the three rows at distance 1, the first two join the row at distance 0."""
    stored_operator = NearestNeighbors(
        rows=np.array([[1.0, 0.0, 1.0, 1.0]]),
        targets=np.array([[1.0], [2.0], [4.0], [8.0]]),
        neighbor_count=3,
        metric="euclidean",
        power=2.0,
        is_distance_weighted=False,
    )

    operator = Format2Migration().migrate(stored_operator)

    assert operator(np.array([[0.0]])) == pytest.approx((1 + 2 + 4) / 3)


def test_stored_names_are_pinned_and_cover_every_attribute():
    pinned_names = json.loads((FIXTURE_DIRECTORY / "stored_names.json").read_bytes())
    stored_types = STORED_TYPES | {"manifest": StoredType(SavedModel, MANIFEST_ATTRIBUTES)}

    actual_names = {tag: list(stored_type.attributes) for tag, stored_type in stored_types.items()}

    assert actual_names == pinned_names
    for cls, attributes in stored_types.values():
        assert sorted(attributes.values()) == sorted(field.name for field in fields(cls))


def test_column_identity_is_pinned():
    column = Column(
        name="mass",
        type="number",
        decimal=",",
        parts=("g",),
        levels=("a",),
        is_shared=False,
        notation="quantity",
        unit="kg",
    )

    assert repr(ColumnIdentity(column)) == (
        "Column(name='mass', type='number', decimal=',', date_format='', parts=('g',), "
        "levels=('a',), shared=False, notation='quantity', unit='kg')"
    )
    assert repr(ColumnIdentity(Column("x", "text"))).endswith("shared=True)")
