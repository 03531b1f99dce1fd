"""Notices about data that would make scores misleading."""

import numpy as np
import pandas as pd
import pytest
from sample_tables import format_csv, format_csv_with_column
from support import load_file, make_table, write_spec

import ensemblecli

SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")


def check_table(frame, **spec):
    return ensemblecli.check(write_spec(frame, **spec))


def test_serial_dates_get_a_notice_and_can_be_declared_as_dates(snapshot):
    content = format_csv_with_column("joined", lambda date: (date - SPREADSHEET_EPOCH).days)

    notice = load_file(content).notices[0]
    declared = load_file(content, types={"joined": "date"}).data

    assert "'joined'" in notice
    assert notice == snapshot
    assert declared.features.values == pytest.approx(load_file(format_csv()).data.features.values)


def test_column_that_is_present_for_only_one_class_is_reported_as_leakage(snapshot):
    frame = make_table()
    refund_codes = np.random.default_rng(0).choice(["p", "q"], 150)
    frame["refund"] = np.where(frame.y == "yes", refund_codes, "")

    notice = check_table(frame).notices[0]

    assert "'refund'" in notice
    assert notice == snapshot


def test_rows_in_date_order_get_a_notice_unless_the_folds_follow_time(snapshot):
    frame = make_table().assign(day=pd.date_range("2024-01-01", periods=150))

    ordered = check_table(frame)
    shuffled = check_table(frame.sample(frac=1, random_state=0))
    split_by_time = check_table(frame, cv={"time": "day", "gap": "2d"})

    assert "`cv.time: day`" in ordered.notices[0]
    assert shuffled.notices == []
    assert split_by_time.notices == []
    assert split_by_time.cv.folds * split_by_time.cv.test_rows == 125
    assert split_by_time.cv.design == snapshot


def test_extreme_target_is_reported_with_its_line_number(snapshot):
    frame = make_table("regression")
    frame.loc[7, "y"] = 600_000_000

    notice = check_table(frame).notices[0]

    assert "line 9" in notice
    assert "600,000,000" in notice
    assert notice == snapshot
