"""Notices that name the columns which reveal the target."""

import numpy as np
import pandas as pd
import pytest
from support import load_dataset

from ensemblecli.data.leakage import detect_target_leakage
from ensemblecli.data.target_formula import find_formula_terms


def list_leakage_notices(frame):
    return list(detect_target_leakage(load_dataset(frame)))


def make_positive_features(row_count=300):
    values = np.random.default_rng(0).lognormal(3, 0.5, size=(row_count, 4)).round(2)
    return pd.DataFrame(values, columns=list("abcd"))


@pytest.mark.parametrize("formula", ["a + c", "a - 0.3 * c + 7", "a * c", "100 * a / c"])
def test_rounded_formula_is_reported_despite_typos_and_missing_values(formula, snapshot):
    frame = make_positive_features()
    frame["y"] = frame.eval(formula).round(2)
    frame.loc[:1, "y"] = frame.y.median()
    frame.loc[10:30, "a"] = np.nan
    frame.loc[50:, "d"] = np.nan

    (notice,) = list_leakage_notices(frame)

    assert "of 'a', 'c'." in notice
    assert notice == snapshot


def test_difference_of_two_dates_is_reported():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 200), "D")
    days = rng.integers(1, 40, 200)
    frame = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(days, "D"), "y": days})

    (notice,) = list_leakage_notices(frame)

    assert "'start', 'end'" in notice


def test_formula_is_found_among_more_columns_than_rows():
    columns = np.random.default_rng(0).normal(size=(1000, 200))
    values_by_name = {f"x{index}": values for index, values in enumerate(columns)}

    assert find_formula_terms(values_by_name, columns[5] + columns[900]) == ["x5", "x900"]
    assert find_formula_terms(values_by_name, np.random.default_rng(1).normal(size=200)) == []


def test_strong_signal_with_noise_is_not_reported():
    frame = make_positive_features()
    frame["y"] = frame.a + frame.c + np.random.default_rng(1).normal(scale=0.5, size=300)
    frame.loc[0, ["a", "y"]] = 1e6

    assert list_leakage_notices(frame) == []


@pytest.mark.parametrize(("exception_count", "labels"), [(0, "ab"), (1, "ab"), (0, (0.0, 2.5))])
def test_column_filled_for_part_of_one_class_is_reported(exception_count, labels, snapshot):
    frame = make_positive_features(1000)
    frame["y"] = np.tile(list(labels), 500)
    if labels == (0.0, 2.5):
        frame["y"] *= np.random.default_rng(1).random(1000)
    is_filled = (frame.index % 2 == 1) & (frame.index < 150) | (frame.index < exception_count)
    frame["refund"] = frame.pop("d").where(is_filled)

    (notice,) = list_leakage_notices(frame)

    assert "'refund'" in notice
    assert notice == snapshot


def test_sparse_column_is_reported_for_a_rare_class_but_not_by_chance_for_a_frequent_one():
    frame = make_positive_features(40_000)
    frame["y"] = (frame.index < 40).astype(int)
    frame["c"] = frame.c.where(frame.index < 8)
    frame["d"] = frame.d.where(frame.index > 36_000)

    (notice,) = list_leakage_notices(frame)

    assert "'c' is filled only" in notice
