"""Without any `cv` key, rows of one entity and duplicate rows stay in one fold."""

import numpy as np
import pandas as pd
import pytest
from support import (
    FOREST,
    STACK,
    TASKS,
    get_mean_score,
    load_dataset,
    make_table,
    read_run_predictions,
    run_spec,
    write_spec,
)

import ensemblecli
from ensemblecli.planning.experiment import open_experiment
from ensemblecli.spec.load import load_request

ENTITY_INDICES = np.repeat(np.arange(40), 10)
"""The entity of each of 400 rows."""


def check_table(frame, **spec):
    return ensemblecli.check(write_spec(frame, **spec))


def make_patient_table(id_column="patient_id"):
    """Return a table with a random label per patient, and a feature that identifies the patient."""
    rng = np.random.default_rng(1)
    heights = rng.normal(size=40)[ENTITY_INDICES] + rng.normal(scale=0.001, size=400)
    labels = rng.permutation(40)[ENTITY_INDICES] % 2
    return pd.DataFrame({id_column: ENTITY_INDICES + 1000, "height": heights, "y": labels})


@pytest.mark.parametrize("id_column", ["patient_id", "PatientID", "subject#", "who"])
def test_rows_of_one_entity_stay_in_one_fold(id_column):
    frame = make_patient_table(id_column)

    grouped = run_spec(frame, models={"rf": FOREST})

    assert grouped.result.cv.design == f"5-fold grouped by {id_column}"
    folds_per_entity = read_run_predictions(grouped).fold.groupby(ENTITY_INDICES).nunique()
    assert folds_per_entity.max() == 1
    assert get_mean_score(grouped, "rf") < 0.7
    assert ensemblecli.explain(grouped.directory, importance=True).importance

    # Without groups, the forest memorizes each patient's label.
    ungrouped = run_spec(frame, models={"rf": FOREST}, cv={"group": "none"})
    assert get_mean_score(ungrouped, "rf") > 0.95


@pytest.mark.parametrize(
    ("data", "is_feature"),
    [
        pytest.param({"drop": ["patient_id"]}, False, id="dropped"),
        pytest.param({"id": "patient_id"}, False, id="id"),
        pytest.param({"types": {"patient_id": "category"}}, True, id="declared category"),
    ],
)
def test_entity_column_groups_the_folds_in_any_role(data, is_feature):
    result = check_table(make_patient_table(), data=data)

    assert result.cv.entity == "patient_id"
    assert ("patient_id" in result.data.columns) == is_feature


def test_id_that_is_independent_of_the_target_gets_only_a_notice():
    frame = make_patient_table().assign(y=np.random.default_rng(0).integers(0, 2, 400))

    result = check_table(frame)

    assert result.cv.design == "5-fold stratified"
    assert "`cv.group: patient_id`" in result.notices[0]


def test_id_with_one_repeated_value_is_not_a_feature():
    frame = make_table("regression").sort_values("y")
    frame["customer_id"] = [7, *range(7, 7 * 150, 7)]

    assert "customer_id" not in check_table(frame).data.columns


def test_category_that_determines_the_target_does_not_group_the_folds():
    frame = make_table(row_count=400)
    frame["sku"] = [f"s{index}" for index in ENTITY_INDICES]
    frame["y"] = ENTITY_INDICES % 2

    assert run_spec(frame).result.cv.design == "5-fold stratified"


@pytest.mark.parametrize("column_name", ["city", "product_type_id", "Engine", "shop"])
def test_category_that_predicts_the_target_does_not_group_the_folds(column_name):
    rng = np.random.default_rng(0)
    targets = 5 * rng.normal(size=40)[ENTITY_INDICES] + rng.normal(size=400)
    frame = pd.DataFrame({column_name: [f"c{index}" for index in ENTITY_INDICES], "y": targets})

    result = check_table(frame)

    assert result.cv.design == "5-fold"
    assert result.notices == []


def test_number_that_determines_the_target_is_not_an_entity():
    noise = np.random.default_rng(0).random(400)
    frame = pd.DataFrame({"age": ENTITY_INDICES, "z": noise, "y": ENTITY_INDICES > 20})

    assert check_table(frame).cv.entity is None


@pytest.mark.parametrize("decimals", [4, 0], ids=["continuous", "rounded"])
@pytest.mark.parametrize("task", TASKS)
def test_duplicate_rows_stay_together_in_outer_and_inner_folds(task, decimals, snapshot):
    unique_row_count = 200
    feature_names = ["a", "b", "c", "d"]
    frame = make_table(task, unique_row_count)
    frame["y"] = np.random.default_rng(0).permutation(frame.y)
    frame[feature_names] = (frame[feature_names] * 2).round(decimals)
    spec_path = write_spec(pd.concat([frame] * 3), ensembles={"s": STACK})

    experiment = open_experiment(load_request(spec_path))

    for stack, outer_test in experiment.plan_folds(experiment.recipes["s"]):
        splits = [(fold.members[0].train_rows, fold.rows) for fold in stack.rule_fit.inner_folds]
        splits.append((stack.members[0].train_rows, outer_test))
        for train, test in splits:
            original_train_rows = set(train.index % unique_row_count)
            assert original_train_rows.isdisjoint(test.index % unique_row_count)
    cv = ensemblecli.check(spec_path).cv
    assert cv.copies
    assert cv.design == snapshot


@pytest.mark.parametrize(("column_count", "level_count"), [(1, 4), (3, 4), (5, 4), (10, 2)])
def test_rows_that_are_equal_by_chance_do_not_group_the_folds(column_count, level_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, level_count, (1000, column_count))).add_prefix("x")
    frame["y"] = rng.integers(0, 2, 1000)

    result = check_table(frame)

    assert result.cv.design == "5-fold stratified"
    assert result.notices == []


def test_ungrouped_run_reopens_without_group_detection():
    run = run_spec(pd.concat([make_patient_table()] * 2), cv={"group": "none"})
    # ens 0.1.0 did not detect groups, so its specs have no `group: none`.
    spec_path = run.directory / "spec.yaml"
    spec_path.write_text(spec_path.read_text().replace("cv:\n  group: none\n", ""))
    assert "none" not in spec_path.read_text()

    assert ensemblecli.explain(run.directory, importance=True).importance


def test_second_reading_of_a_column_leaves_the_folds_of_duplicates_unchanged():
    frame = make_table(row_count=60).assign(size=["0-9", "10-19", "20-29"] * 20)
    frame = pd.concat([frame[["size", "a", "b", "y"]]] * 2)

    both_readings = check_table(frame)
    only_number = check_table(frame, data={"types": {"size": "number"}})

    assert both_readings.cv.copies
    assert both_readings.cv.fingerprint == only_number.cv.fingerprint
    assert both_readings.data.has_same_rows(only_number.data)


def load_constraints(frame, **data):
    return load_dataset(frame, **data).constraints


@pytest.mark.parametrize("id_column", ["email", "USUBJID", "serial_number", "x7"])
@pytest.mark.parametrize("target", ["one flipped label", "noisy number"])
def test_entities_are_detected_by_evidence_under_any_name(id_column, target):
    frame = make_patient_table(id_column)
    frame[id_column] = frame[id_column].map("u{}@example.com".format)
    if target == "noisy number":
        frame["y"] += np.random.default_rng(0).normal(scale=0.5, size=400)
    else:
        frame.loc[0, "y"] = 1 - frame.y[0]

    assert load_constraints(frame).entity == id_column


@pytest.mark.parametrize("id_column", ["store_id", "product_id", "PULocationID", "x7"])
def test_level_with_many_rows_is_a_feature(id_column):
    rng = np.random.default_rng(0)
    stores = rng.integers(20, size=400)
    area, sales = rng.normal(size=(2, 20))[:, stores]
    frame = pd.DataFrame({id_column: stores + 100, "area": area, "y": sales + rng.random(400)})

    data = load_dataset(frame)

    assert data.constraints.groups is None
    assert id_column in [column.name for column in data.columns]


@pytest.mark.parametrize(("id_offset", "expected_entity"), [(0, None), (500, "patient_id")])
def test_entities_that_recur_in_the_test_table_are_a_feature(id_offset, expected_entity):
    frame = make_patient_table()
    frame[::7].assign(patient_id=frame.patient_id + id_offset).to_csv("test.csv", index=False)

    assert load_constraints(frame, test="test.csv").entity == expected_entity


def test_correlated_categories_are_not_duplicates():
    rng = np.random.default_rng(0)
    home = rng.integers(25, size=600)
    visited = np.where(rng.random(600) < 0.99, home, rng.integers(25, size=600))
    frame = pd.DataFrame({"home": home, "visited": visited}).map("branch {}".format)

    assert load_constraints(frame.assign(y=home % 2)).groups is None


def test_integer_measurement_with_correlated_columns_is_not_an_entity():
    rng = np.random.default_rng(0)
    values = 40 * (rng.normal(size=(600, 1)) + 0.2 * rng.normal(size=(600, 4)))
    frame = pd.DataFrame(values.round().astype(int), columns=[*"abcy"])

    assert load_constraints(frame).groups is None
