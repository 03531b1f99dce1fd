"""Without any `cv` key, the folds go forward where the target depends on time."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from support import write_spec

import ensemblecli
from ensemblecli.data.load import load_data
from ensemblecli.errors import EnsError
from ensemblecli.evaluation.labeled_table import read_labeled_table
from ensemblecli.planning.experiment import open_experiment
from ensemblecli.spec.load import load_request
from ensemblecli.spec.schema import ReadOptions


def make_series(row_count=200, slope=0.05, frequency="D", seed=0):
    """Return rows in date order whose target follows `x`, noise and a trend of `slope` per row."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    y = x + slope * np.arange(row_count) + rng.normal(size=row_count)
    days = pd.date_range("2020-01-01", periods=row_count, freq=frequency)
    return pd.DataFrame({"day": days, "x": x, "y": y})


def make_panel(slopes):
    """Return one series after another, each with its own level and one of `slopes`."""
    tables = []
    for index, slope in enumerate(slopes):
        table = make_series(60, slope, seed=index)
        tables.append(table.assign(shop=f"s{index}", y=table.y - table.y.mean() + 3 * index))
    return pd.concat(tables, ignore_index=True)


def detect_time_column(frame, **spec):
    return load_data(load_request(write_spec(frame, **spec))).data.constraints.time_column


def get_split_days(frame, **cv):
    """Return the last training day, the first test day and the test size of each outer split."""
    folds = open_experiment(load_request(write_spec(frame, cv={"time": "day", **cv}))).folds
    days = frame.day.astype(str).to_numpy()
    return [
        (days[split.train.index[-1]], days[split.test.index[0]], len(split.test))
        for split in folds.splits
    ]


TREND = make_series()
NOISE = make_series(slope=0)
OPPOSITE_TRENDS = make_panel([0.1, -0.1, 0.1, -0.1])
THREE_YEARS = make_series(1100, slope=0)
DEPENDENT_TABLES = {
    "trend": TREND,
    "newest first": TREND[::-1],
    "classes": TREND.assign(y=TREND.y + 3 * TREND.x > 5),
    "a column that follows time": TREND.assign(quarter=np.arange(200) // 20),
    "panel by series": OPPOSITE_TRENDS,
    "panel by date": OPPOSITE_TRENDS.sort_values("day"),
    "sampled": make_series(9000, slope=0.001, frequency="h"),
}
INDEPENDENT_TABLES = {
    "noise": NOISE,
    "shuffled trend": TREND.sample(frac=1, random_state=0),
    "weekday": NOISE.assign(y=NOISE.y + NOISE.day.dt.day_of_week),
    "season": THREE_YEARS.assign(
        y=THREE_YEARS.y + 4 * np.sin(THREE_YEARS.day.dt.day_of_year / 58.1)
    ),
    "explained by a column": NOISE.assign(z=np.sin(NOISE.index / 5)).eval("y = y + 4 * z"),
    "panel": make_panel([0, 0, 0, 0]),
    "duplicates": NOISE.loc[NOISE.index.repeat(2)],
    "sorted by target within a date": NOISE.assign(
        day=NOISE.day[NOISE.index // 20].values
    ).sort_values(["day", "y"]),
}


@pytest.mark.parametrize("name", DEPENDENT_TABLES)
def test_a_target_that_depends_on_time_gets_forward_folds(name):
    assert detect_time_column(DEPENDENT_TABLES[name]) == "day"


@pytest.mark.parametrize("name", INDEPENDENT_TABLES)
def test_other_tables_keep_shuffled_folds(name):
    assert detect_time_column(INDEPENDENT_TABLES[name]) is None


@pytest.mark.parametrize(
    ("column", "value"),
    [("y", 1e6), ("x", 1e6), ("day", pd.NaT), ("day", pd.Timestamp(2090, 1, 1))],
)
def test_one_changed_row_does_not_change_the_decision(column, value):
    for frame, expected in [(TREND.copy(), "day"), (NOISE.copy(), None)]:
        frame.loc[100, column] = value
        assert detect_time_column(frame) == expected


@pytest.mark.parametrize("cv", [{"time": "none"}, {"group": "none"}, {"repeats": 2}])
def test_other_cv_keys_turn_detection_off(cv):
    assert detect_time_column(TREND, cv=cv) is None


def test_the_dates_of_the_test_table_decide():
    NOISE[150:].to_csv("later.csv", index=False)
    TREND[1::2].to_csv("between.csv", index=False)

    assert detect_time_column(NOISE[:150][::-1], data={"test": "later.csv"}) == "day"
    assert detect_time_column(TREND[::2], data={"test": "between.csv"}) is None


def test_detected_folds_test_on_the_later_half_after_a_gap():
    splits = open_experiment(load_request(write_spec(TREND))).folds.splits

    assert [split.test.index[0] for split in splits] == [100, 120, 140, 160, 180]
    assert [len(split.train) for split in splits] == [90, 110, 130, 150, 170]


def test_a_run_and_a_model_keep_the_detected_column(snapshot):
    run = ensemblecli.run(write_spec(TREND, cv={"folds": 2}))

    assert run.result.cv.design == snapshot
    assert (run.result.cv.time, run.result.cv.test_rows) == ("day", 50)
    assert not run.result.notices
    model = ensemblecli.fit(run.directory, "m.ens").model
    saved_model = ensemblecli.load("m.ens").saved
    assert model.saved.time_column == saved_model.time_column == "day"
    assert read_labeled_table(TREND, [saved_model], ReadOptions()).constraints.times is not None
    assert ensemblecli.explain(run.directory, importance=True).importance


def test_a_run_with_a_holdout_date_reopens():
    spec = {"cv": {"time": "day", "holdout": date(2020, 6, 1)}, "models": {"lr": "linear"}}
    run = ensemblecli.run(spec, data=TREND, target="y")

    assert run.result.cv.design.startswith("holdout from 2020-06-01 forward in day")
    assert ensemblecli.explain(run.directory, importance=True, data=TREND).importance


@pytest.mark.parametrize(
    ("frequency", "cv", "expected"),
    [
        ("D", {"folds": 2}, [("2020-01-08", "2020-01-09", 8), ("2020-01-16", "2020-01-17", 8)]),
        (
            "D",
            {"folds": 2, "test_size": 3},
            [("2020-01-18", "2020-01-19", 3), ("2020-01-21", "2020-01-22", 3)],
        ),
        (
            "D",
            {"folds": 2, "test_size": "1w"},
            [("2020-01-10", "2020-01-11", 7), ("2020-01-17", "2020-01-18", 7)],
        ),
        (
            "ME",
            {"folds": 2, "test_size": "1mo", "gap": "1mo"},
            [("2021-09-30", "2021-11-30", 1), ("2021-10-31", "2021-12-31", 1)],
        ),
        ("MS", {"holdout": "2021-03-01", "gap": "1y"}, [("2020-02-01", "2021-03-01", 10)]),
        ("MS", {"holdout": "2021-03-01"}, [("2021-02-01", "2021-03-01", 10)]),
    ],
)
def test_cv_keys_place_the_splits(frequency, cv, expected):
    assert get_split_days(make_series(24, frequency=frequency), **cv) == expected


def test_a_holdout_date_is_in_the_time_zone_of_the_column():
    frame = make_series(24)
    frame["day"] = frame.day.dt.tz_localize("+09:00")

    [(_, first_test_day, _)] = get_split_days(frame, holdout="2020-01-20")

    assert first_test_day == "2020-01-20 00:00:00+09:00"


@pytest.mark.parametrize(
    "cv",
    [
        {"time": "day", "gap": "1m"},
        {"time": "day", "gap": "1w"},
        {"time": "day", "gap": "1 month"},
        {"time": "none", "gap": 1},
        {"test_size": 3},
        {"time": "day", "test_size": 5},
        {"time": "day", "test_size": "1y"},
        {"time": "day", "test_size": "1d"},
        {"time": "day", "test_size": "0d"},
        {"time": "day", "test_size": 3, "holdout": 0.2},
        {"time": "x", "test_size": "1d"},
        {"holdout": "2021-03-01"},
        {"time": "day", "holdout": "2021-02-30"},
        {"time": "day", "holdout": "1/3/2021"},
        {"time": "day", "holdout": 20},
        {"time": "day", "holdout": "2030-01-01"},
        {"time": "day", "holdout": "2020-01-01"},
    ],
    ids=str,
)
def test_invalid_time_keys_are_refused(cv, snapshot):
    frame = make_series(24, frequency="MS").round({"x": 2})
    with pytest.raises(EnsError) as error:
        open_experiment(load_request(write_spec(frame, cv=cv)))
    assert str(error.value) == snapshot
