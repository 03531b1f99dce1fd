"""The exact rows of holdouts and folds. The leakage tests check what splits keep separate."""

from dataclasses import replace

import numpy as np
from sklearn.model_selection import GroupKFold
from support import load_dataset, make_table

from ensemblecli.data.split_constraints import SplitConstraints
from ensemblecli.data.splitting.splits import Rows, make_holdout, make_outer_folds
from ensemblecli.spec.schema import CvSpec

ALL_ROWS = Rows.from_index(np.arange(100))


def make_dataset(**constraints):
    dataset = load_dataset(make_table(row_count=100))
    return replace(dataset, constraints=SplitConstraints(**constraints))


def get_holdout_indices(dataset, fraction):
    return make_holdout(dataset, ALL_ROWS, fraction).test.index


def test_time_holdout_is_the_latest_fraction_of_the_rows():
    dataset = make_dataset(times=np.arange(100.0))

    assert get_holdout_indices(dataset, 0.3).tolist() == list(range(70, 100))


def test_time_holdout_starts_at_the_nearest_change_of_timestamp():
    dataset = make_dataset(times=np.arange(100.0) // 4)

    assert get_holdout_indices(dataset, 0.31)[0] == 68
    assert get_holdout_indices(dataset, 0.29)[0] == 72


def test_half_holdout_takes_one_row_of_a_two_row_class():
    labels = ["rare"] * 2 + ["no", "yes"] * 49
    dataset = load_dataset(make_table(row_count=100).assign(y=labels))

    for seed in range(10):
        seeded_dataset = replace(dataset, constraints=SplitConstraints(seed))
        holdout_indices = get_holdout_indices(seeded_dataset, 0.5)
        assert np.count_nonzero(holdout_indices < 2) == 1


def test_groups_that_cannot_be_balanced_are_split_as_by_group_k_fold():
    groups = np.repeat(np.arange(6), [40, 40, 5, 5, 5, 5])

    folds = make_outer_folds(make_dataset(groups=groups), CvSpec())

    expected_splits = GroupKFold(5, shuffle=True, random_state=0).split(groups, groups=groups)
    expected_test_indices = [test.tolist() for _, test in expected_splits]
    assert [split.test.index.tolist() for split in folds.splits] == expected_test_indices
