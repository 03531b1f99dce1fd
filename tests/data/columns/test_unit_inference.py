"""A unit is converted only where its column leaves it one meaning, and a target's is stable."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import fit_spec, load_dataset, run_spec, write_spec

import ensemblecli
from ensemblecli import EnsError


def make_frame(texts):
    return pd.DataFrame({"x": texts, "y": np.sin(np.arange(len(texts)))})


def format_all(pattern, numbers=range(1, 13)):
    return [pattern.format(number) for number in numbers]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1y 6m", "6m", *format_all("{}y 0m")], [1.5, 0.5]),
        (["6m 15d", "2y", *format_all("{} months")], [6.4928, 24]),
        (["1h 6m", "6m", *format_all("{}h 0m")], [1.1, 0.1]),
        (["1.5M", "20k", *format_all("{}00k")], [1500, 20]),
        (["20:42", "01:10:30", "05:00", "01:02:00"], [0.345, 1.175]),
        (["20:42", "21:10:30", "05:00", "08:02:00"], [20.7, 21.175]),
        (["۲۶۰,۰۰۰ تومان", "۱۲ تومان"], [260_000, 12]),
        (["5.000-10.000", "0-5.000"], [7500, 2500]),
        (["4.0 out of 5 stars", "3.5 out of 5 stars"], [4, 3.5]),
        (["1,416 reviews", *format_all("{}")], [1416, 1]),
    ],
    ids=lambda value: str(value[0]),
)
def test_quantities_have_the_expected_values(texts, expected):
    data = load_dataset(make_frame(texts * 2), decimal="." if "reviews" in texts[0] else None)

    assert data.features.values[:2, 0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("texts", "expected_parts"),
    [
        ([*format_all("{}00m"), "5k", "10k"], {"m", "k"}),
        ([*format_all("{}.50"), *format_all("{}.50 CR")], {"", "cr"}),
        ([*format_all("{}.50"), *format_all("{}.50 DR")], {"", "dr"}),
        ([*format_all("200{:02}"), *format_all("200{:02}B")], {"", "b"}),
        ([*format_all("{}K"), *format_all("{}L"), *format_all("{}M")], {"k", "l", "m"}),
        ([*format_all("{} Mb"), *format_all("{} MB")], {"Mb", "mb"}),
    ],
    ids=["meters", "credit", "debit", "stock codes", "seats", "bits"],
)
def test_ambiguous_units_are_not_converted(texts, expected_parts):
    data = load_dataset(make_frame(texts))

    assert set(data.columns[0].parts) == expected_parts
    assert np.nanmax(data.features.values) < 30_000


def test_model_of_meters_rejects_hours():
    model = fit_spec(make_frame(format_all("{}00 m") * 2))

    with pytest.raises(EnsError, match="'2 h'"):
        model.predict({"x": "2 h"})


def test_three_field_duration_takes_the_scale_of_two_field_training():
    minutes = np.arange(40, 60)
    model = fit_spec(pd.DataFrame({"x": format_all("{}:00", minutes), "y": minutes + 0.5}))

    predictions = model.predict(pd.DataFrame({"x": ["45:00", "0:45:00", "1:02:00"]}))

    assert list(predictions) == pytest.approx([45.5, 45.5, 62.5], abs=1)
    with pytest.raises(EnsError, match="'9:00:00'"):
        model.predict({"x": "9:00:00"})


def test_bare_percentages_are_rejected_until_their_unit_is_declared(snapshot):
    frame = make_frame(["44%", "64", "12%", "30"])

    with pytest.raises(EnsError) as error_info:
        load_dataset(frame)
    data = load_dataset(frame, types={"x": {"unit": "%"}})

    assert str(error_info.value) == snapshot
    assert data.features.values[:, 0].tolist() == [44, 64, 12, 30]


@pytest.mark.parametrize(
    ("small_unit", "large_unit", "expected_unit", "expected_first_value"),
    [
        ("${}K", "${}M", "$", 1000),
        ("{}万", "{}亿", "万", 1),
        ("{} lakh", "{} crore", "lakh", 1),
        ("{} g", "{} kg", "g", 1),
        ("{} cm", "{} m", "cm", 1),
    ],
)
@pytest.mark.parametrize("large_count", [3, 30])
def test_target_unit_does_not_follow_the_most_frequent_one(
    small_unit, large_unit, expected_unit, expected_first_value, large_count
):
    texts = format_all(small_unit, [1, *range(900, 912)])
    texts += format_all(large_unit, range(1, 1 + large_count))

    data = load_dataset(make_frame(texts).rename(columns={"x": "y", "y": "x"}))

    assert data.target.unit == expected_unit
    assert data.y_true[0] == pytest.approx(expected_first_value)


def make_price_table(seed):
    x = np.random.default_rng(seed).normal(size=80).round(3)
    thousands = 1000 + 150 * x
    prices = [f"${value:.0f}K" if value < 1000 else f"${value / 1000:.2f}M" for value in thousands]
    return pd.DataFrame({"x": x, "y": prices})


def test_run_fit_and_predict_show_the_target_unit(ens):
    spec_path = write_spec(make_price_table(0))

    assert "y: regression, in $" in ens("run", spec_path).stdout
    assert "y: regression, in $" in ens("fit", spec_path, "-o", "m.ens").stdout
    assert "are in $" in ens("predict", "m.ens", "spec.csv").stderr


def test_score_converts_the_baseline_to_the_candidates_unit():
    in_thousands = {"types": {"y": {"unit": "$ K"}}}
    in_millions = {"types": {"y": {"unit": "$ M"}}}
    baseline = ensemblecli.fit(write_spec(make_price_table(0), data=in_thousands)).model
    noise_spec = write_spec(make_price_table(1), data=in_millions, models={"m": "dummy"})
    noise = ensemblecli.fit(noise_spec).model

    result = ensemblecli.score(noise, make_price_table(2), against=baseline, metric="rmse")

    assert not result.passed
    assert result.against.scores["rmse"].mean < 0.01


@pytest.mark.parametrize("is_recorded", [True, False], ids=["other unit", "written by 0.2.0"])
def test_compare_rejects_a_baseline_that_may_have_another_unit(ens, is_recorded, snapshot):
    baseline = run_spec(make_price_table(0), data={"types": {"y": {"unit": "$ K"}}})
    stored = json.loads(baseline.file.read_bytes())
    if not is_recorded:
        for key in ("target_unit", "has_target_quantities", "parser_version"):
            del stored["data"][key]
    Path("baseline.json").write_text(json.dumps(stored))
    spec_path = write_spec(make_price_table(1), data={"types": {"y": {"unit": "$ M"}}})

    result = ens("compare", spec_path, "--baseline", "baseline.json", "-q", status=2)

    assert result.stderr == snapshot
