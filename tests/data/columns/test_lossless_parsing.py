"""Parsing merges only the documented spellings of one value."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import (
    XGB,
    fit_and_predict,
    fit_spec,
    get_mean_score,
    load_dataset,
    load_file,
    make_table,
    override_params,
    run_spec,
    write_spec,
)

import ensemblecli
from ensemblecli import EnsError

# Each item lists spellings of one value. Different items mean different things.
NUMBERS = [
    "2|2.0|+2",
    "2.00",
    "02",
    "3.1",
    "3.10",
    "3.100",
    "250",
    "250.00",
    "-2|(2)|2-",
    "5",
    "10",
]
BOUNDS = ["<10", "<=10", ">10", ">=10", "10+", "~10", "under 10", "0-10", "4-6", "4 to 7", "1-9"]
MONEY = ["$5", "€5", "£5", "$5K|$5,000", "$5M", ">$5K", "$4K-$6K", "5 CR", "5 DR", "5%", "<10%"]
MEASURES = [
    "5 kg|5000 g",
    "5 lb",
    "<=5 kg",
    ">5 kg",
    "5m",
    "5M",
    "5k",
    "5L",
    "5B",
    "5.10 kg|5.1 kg",
]
SIZES = ["100 Mb", "100 MB", "100 mW", "100 MW", "1 GB|1024 MB", "1 Gb", "Varies", "Unknown"]
DURATIONS = ["1y 6m|18 months", "1y", "6m", "1h 6m|66 min|PT1H6M", "2 h", "<4 h", "2+ h", "1d"]
TIMES = [
    "1:40",
    "1:20",
    "13:40|1:40 PM",
    "13:40 +1",
    "13:40 10 Jun",
    "13:40:01",
    "45:00",
    "1:02:00",
]
DATES = [
    "2012-02-09|9 Feb 2012",
    "2012-02-10",
    "2012-02-09T12:00+09:00",
    "2012-02-09T12:00+01:00",
    "2012-02-09T13:00+01:00",
    "2012Q3",
    "2012-W20",
    "2011-12",
    "2012-13",
    "9-2-11",
]
CODES = [
    "A1",
    "A-1",
    "1A",
    "007",
    "7",
    "1st",
    "Salem, OR",
    "OR, Salem",
    "4 out of 5",
    "4 out of 10",
]
FAMILIES = [NUMBERS, BOUNDS, MONEY, MEASURES, SIZES, DURATIONS, TIMES, DATES, CODES]
NEAR_MISSES = [
    NUMBERS + BOUNDS,
    NUMBERS + MONEY,
    NUMBERS + MEASURES,
    NUMBERS + CODES,
    DURATIONS + TIMES,
    MEASURES + DURATIONS,
    list(itertools.chain(*FAMILIES)),
]


def load_texts(texts, repeat_count=6):
    """Load a table whose column `x` repeats `texts`, beside a column that is always usable."""
    row_count = len(texts) * repeat_count
    frame = pd.DataFrame({"x": texts * repeat_count, "noise": np.sin(np.arange(row_count))})
    return load_dataset(frame.assign(y=np.cos(np.arange(row_count))))


def encode_texts(texts):
    """Return the features of each text in a tree's precision. An excluded column has none."""
    features = load_texts(texts).features.values[: len(texts), :-1]
    return [row.astype(np.float32).tobytes() for row in np.nan_to_num(features, nan=np.inf)]


@st.composite
def draw_different_values(draw):
    family = draw(st.sampled_from(FAMILIES + NEAR_MISSES))
    values = draw(st.lists(st.sampled_from(family), min_size=2, max_size=14, unique=True))
    # A number without a unit is in the unit of its column.
    assume(
        "5" not in values
        or not {"$5", "€5", "£5", "5m", "5M", "5L", "5 lb", "5 kg|5000 g"} & {*values}
    )
    return [draw(st.sampled_from(value.split("|"))) for value in values]


@settings(max_examples=300)
@given(draw_different_values())
def test_different_values_get_different_features(texts):
    try:
        features = encode_texts(texts)
    except EnsError:
        assume(False)  # A rejection loses nothing.

    assert len(set(features)) == len(texts)


@pytest.mark.parametrize(
    "texts",
    [
        ["1,000", "1000", "2.5"],
        ["2", "2.0", "2.5"],
        ["5 kg", "5000 g", "7.5 kg"],
        ["1:40 PM", "13:40", "14:00"],
        ["2012-02-09", "9 Feb 2012", "2012-03-01"],
    ],
    ids=lambda texts: texts[1],
)
def test_spellings_of_one_value_get_the_same_features(texts):
    first, second, third = encode_texts(texts)

    assert first == second != third


@pytest.mark.parametrize(
    ("texts", "expected_levels"),
    [
        (["<=2 cm", ">2 cm", ">5 cm", "3 cm"], ("<=2 cm", ">2 cm", ">5 cm")),
        (["3.1", "3.10", "3.9", "3.11"], ("3.10",)),
        (["250", "250.0", "250.00", "401.9"], ("250.0", "250.00")),
        (["0-9", "10-19", "20-29"], ("0-9", "10-19", "20-29")),
        (["2.2 kg", "2.20 kg", "3 kg"], ()),
        (["1.50", "2.25", "3.00"], ()),
    ],
    ids=["bounds", "versions", "diagnoses", "ranges", "measurements", "fixed decimals"],
)
def test_only_lossy_texts_are_also_a_category(texts, expected_levels):
    rows = "".join(f"{text},{index % 2}\n" for index, text in enumerate(texts * 5))

    [column] = load_file(f"x,y\n{rows}").data.columns

    assert column.type == "number"
    assert column.levels == expected_levels


@pytest.mark.parametrize(
    "texts",
    [
        ["<=50K", ">50K"],
        ["1+", "1", "1-", "2+", "2", "2-"],
        ["1:10", "1:20", "1:40"],
        ["9-2-12", "14-7-10", "8-1-10"],
        ["2009-10", "2010-11", "2011-12"],
        ["2011-12", "2012-13", "2019-20"],
    ],
    ids=lambda texts: texts[0],
)
def test_codes_are_categories(texts):
    column = load_texts(texts).columns[0]

    assert (column.type, set(column.levels)) == ("category", set(texts))


def make_city_table():
    """Return a table whose target depends on the pair of city and state, and on neither alone."""
    rng = np.random.default_rng(0)
    names = [f"{city}ton, {state}" for city in "ABCDEFGHIJ" for state in ("IL", "MA", "NY", "OR")]
    codes = rng.integers(len(names), size=400)
    y = rng.normal(size=len(names))[codes] + rng.normal(scale=0.05, size=400)
    return pd.DataFrame({"x": np.take(names, codes), "y": y})


def test_names_that_look_like_tags_reach_the_model_both_ways(ens):
    frame = make_city_table()

    run = run_spec(frame, metrics=["r2"])
    model = ensemblecli.fit(run).model

    [described] = ens("check", "spec.yaml", "--format=json").json["columns"][:1]
    assert (described["read_as"], described["also_read_as"]) == ("text", "category")
    assert get_mean_score(run, "lr") > 0.95
    assert model.predict({"x": frame.x[0]}) == pytest.approx(model.predict(frame)[0])
    assert list(model.effects(frame[:2]).columns) == ["x"]


def test_check_shows_both_readings(ens, snapshot):
    frame = make_table("regression", row_count=30)[["y"]]

    output = ens("check", write_spec(frame.assign(size=["<=2 cm", ">2 cm", "5 cm"] * 10))).stdout

    assert output == snapshot


def test_monotone_constraint_is_not_evaded_through_the_category():
    frame = pd.DataFrame({"x": ["0-9", "10-19", "20-29"] * 20, "y": [0.5, 9.5, 1.5] * 20})
    model = override_params(XGB, monotone_constraints={"x": 1})

    predictions = fit_and_predict(model, load_dataset(frame))

    assert (np.diff(predictions[:3]) >= 0).all()


@pytest.mark.parametrize(
    ("texts", "expected_first_segment"),
    [(["<=2 cm", ">2 cm", "5 cm"] * 40, "5 cm"), (["<10"] * 20 + [*range(10, 110)], "5 to 13")],
    ids=["by level", "by range"],
)
def test_segments_of_a_column_with_two_readings(texts, expected_first_segment):
    frame = pd.DataFrame({"x": map(str, texts), "y": np.sin(np.arange(120))})

    result = ensemblecli.score(fit_spec(frame), frame, by="x")

    assert result.segments[0].segment == expected_first_segment
