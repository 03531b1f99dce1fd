"""Inference of each column's type, unit and values from its content."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from support import (
    FOREST,
    LGBM,
    XGB,
    fit_and_predict,
    get_load_error,
    load_dataset,
    load_file,
    make_table,
    run_spec,
    write_spec,
)
from text_masks import collapse_whitespace

import ensemblecli

NUMBERS = np.arange(11, 71)
HALF_PAST_TIMES = [datetime.time(number % 24, 30) for number in NUMBERS]
HALF_PAST_HOURS = NUMBERS % 24 + 0.5
STREETS = ["Oak", "Elm", "Fir", "Ash"] * 15


def load_column(texts, **data_options):
    """Return the column that is inferred from `texts`, and the parsed value of each text."""
    # Each text occurs twice, so that the column is not excluded as an identifier.
    frame = pd.DataFrame({"x": [*texts, *texts]})
    frame["z"] = frame.index / 7
    frame["y"] = frame.index % 2

    dataset = load_file(frame.to_csv(index=False), **data_options).data
    column = dataset.columns[0]
    return column, dataset.features.values[: len(texts), : column.primary_width].squeeze()


@pytest.mark.parametrize(
    ("template", "expected_unit"),
    [
        ("{} bhp", "bhp"),
        ("{}平米", "平米"),
        ("Rs. {}", "rs"),
        ("Rs.{}", "rs"),
        ("{}GB", "gb"),
        ("{}mph", "mph"),
        ("单价{}元/平米", "单价 元/平米"),
        ("{} m2", "m²"),
        ("{} °C", "°c"),
        ("${}/hr", "$ /hr"),
        ("~{} sq. ft.", "sqft"),
    ],
)
def test_prefix_or_suffix_of_a_number_becomes_its_unit(template, expected_unit):
    column, values = load_column([*map(template.format, NUMBERS), "0", ""])

    assert column.type == "number"
    assert column.unit == expected_unit
    np.testing.assert_array_equal(values, [*NUMBERS, 0, np.nan])


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["430-439", "440-449", "450+"], [434.5, 444.5, 450]),
        (["< 1 year", "1 year", "2 years", "10+ years"], [0.5, 1, 2, 10]),
        (["$50K-$80K", "$60K-$70K", "$1.2M"], [65, 65, 1200]),
        (["1.5 kg", "2 kg", "500 g"], [1.5, 2, 0.5]),
        (["19M", "2.5M", "500k"], [19, 2.5, 0.5]),
        (["1.2万", "3万", "8000"], [1.2, 3, 0.8]),
        (["1,5 kg", "-2,25 kg", "1.200,5 kg"], [1.5, -2.25, 1200.5]),
        (["5ft 6in", "6ft", "6ft 3in"], [5.5, 6, 6.25]),
        (["5'6\"", "6'3\""], [5.5, 6.25]),
        (["22:20", "08:06 PM", "16:41:24", "12:30 am"], [22 + 1 / 3, 20.1, 16.69, 0.5]),
        (["01:30 22 Mar", "13:15"], [1.5, 13.25]),
        (["2h 30m", "19h", "15m"], [2.5, 19, 0.25]),
        (["PT2H30M", "P1DT6H", "PT45M"], [2.5, 30, 0.75]),
        (["45:00", "1:30:00", "7:30"], [0.75, 1.5, 0.125]),
        (["0 days 02:30:00", "1 day, 6:00:00"], [2.5, 30]),
        ([*map(str, NUMBERS), "<5", "2k"], [*NUMBERS, 2.5, 2000]),
    ],
    ids=lambda values: str(values[-1]),
)
def test_ranges_times_durations_and_mixed_units_are_parsed_as_numbers(texts, expected):
    _, values = load_column(texts)

    assert values == pytest.approx(expected)


@pytest.mark.parametrize(
    "texts",
    [
        ["A12", "A7", "B3"],
        ["3B", "2B", "4B"],
        ["3G", "4G", "5G"],
        ["12A", "14C", "3F"],
        [f"{number}XL" for number in NUMBERS],
        [f"Room {number}" for number in NUMBERS],
        [f"{number} {street} St" for number, street in zip(NUMBERS, STREETS, strict=True)],
        ["1st", "2nd", "3rd"],
        ["1-2", "0-3", "2-1"],
        [f"555-12{number}" for number in NUMBERS],
        ["0", "1", "2", "3", "3+", "<1"],
        ["3室2厅", "2室1厅"],
        ["16:9", "4:3"],
        [str(10**18 + offset) for offset in range(4)],
    ],
    ids=lambda texts: texts[0],
)
def test_codes_that_contain_digits_stay_categorical(texts):
    column, _ = load_column(texts)

    assert column.type == "category"
    assert len(column.levels) == len(texts)


@pytest.mark.parametrize(("template", "other_template"), [("{} kmpl", "{} km/kg"), ("${}", "{} €")])
def test_incompatible_units_become_separate_features(template, other_template):
    _, values = load_column([*map(template.format, NUMBERS), other_template.format(9)])

    expected = [[number, np.nan] for number in NUMBERS] + [[np.nan, 9]]
    np.testing.assert_array_equal(values, expected)


def test_single_unit_among_unitless_numbers_is_rejected(snapshot):
    with pytest.raises(ensemblecli.EnsError, match="'5 lb'") as error:
        load_column([*map(str, NUMBERS), "5 lb"])

    assert str(error.value) == snapshot


@pytest.mark.parametrize(
    ("texts", "declaration", "expected"),
    [
        pytest.param(["3B", "2B"], "number", [3, 2], id="type"),
        pytest.param(["1.5 kg", "20"], {"unit": "g"}, [1500, 20], id="unit"),
        pytest.param(["1,234", "5"], {"decimal": ","}, [1.234, 5], id="decimal"),
    ],
)
def test_declaration_overrides_the_inferred_number_format(texts, declaration, expected):
    _, values = load_column(texts, types={"x": declaration})

    assert values == pytest.approx(expected)


def test_declared_category_is_not_parsed_as_a_quantity():
    column, _ = load_column(["8 GB", "4 GB"], types={"x": "category"})

    assert column.levels == ("4 GB", "8 GB")


def test_declared_date_format_resolves_the_day_month_order():
    declaration = {"type": "date", "date_format": "%d/%m/%Y"}

    _, values = load_column(["01/02/2024", "02/02/2024"], types={"x": declaration})

    first_day, second_day = values[:, 0]
    assert second_day - first_day == 1


def test_value_incompatible_with_the_declared_unit_is_rejected(snapshot):
    with pytest.raises(ensemblecli.EnsError, match="'2 km'") as error:
        load_column(["1 kg", "2 km"], types={"x": {"unit": "kg"}})

    assert str(error.value) == snapshot


def test_check_shows_units_conversions_and_alternative_types(ens, snapshot):
    frame = make_table(row_count=60)
    frame["power"] = [f"{number} bhp" for number in NUMBERS]
    frame["seat"] = [f"{number % 20}B" for number in NUMBERS]
    frame["size"] = [*(f"{number}.5M" for number in NUMBERS[2:]), "500k", "Varies"]

    output = ens("check", write_spec(frame))

    assert "11 to 70 bhp" in collapse_whitespace(output.stdout)
    assert output.stdout == snapshot(name="table")
    assert "'Varies'" in output.stderr
    assert output.stderr == snapshot(name="notices")


def test_target_with_a_unit_is_numeric():
    frame = make_table(row_count=60).assign(y=[f"{number}万" for number in NUMBERS])

    assert list(load_dataset(frame).y_true) == list(NUMBERS)


def test_target_with_a_unit_and_few_values_is_categorical():
    frame = make_table(row_count=60).assign(y=["<=50K", ">50K"] * 30)

    assert load_dataset(frame).target.classes == ("<=50K", ">50K")


def test_target_with_incompatible_units_is_rejected(snapshot):
    targets = [f"{number} {'kg' if number % 2 else 'km'}" for number in NUMBERS]
    frame = make_table(row_count=60).assign(y=targets)

    assert get_load_error(frame.to_csv(index=False)) == snapshot


def test_parquet_times_durations_lists_and_structs_are_converted(snapshot):
    rng = np.random.default_rng(0)
    amenities = ["wifi", "gym", "park", "pool", "lift", "desk", "fan"]
    frame = make_table(row_count=60).assign(
        clock=HALF_PAST_TIMES,
        duration=pd.to_timedelta(NUMBERS, "min"),
        tags=[list(rng.permutation(amenities)[:3]) for _ in NUMBERS],
        payload=[{"n": number} for number in NUMBERS],
        review=["".join(rng.choice([*"好吃难来店天今送快慢"], 6)) for _ in NUMBERS],
    )

    loaded = load_file(frame.to_parquet())

    column_types = [column.type for column in loaded.data.columns[4:]]
    assert column_types == ["number", "number", "text", "text"]
    assert loaded.data.features.values[:, 4] == pytest.approx(HALF_PAST_HOURS)
    assert loaded.data.features.values[:, 5] == pytest.approx(NUMBERS / 60)
    (notice,) = loaded.notices
    assert "payload" in notice
    assert notice == snapshot

    # A list column equals its items joined as text.
    joined_tags = pd.DataFrame({"tags": frame.tags.map("|".join), "y": frame.y})
    from_csv = load_file(joined_tags.to_csv(index=False))
    assert from_csv.data.checksums["tags"] == loaded.data.checksums["tags"]


def test_workbook_times_are_read_as_hours():
    workbook = io.BytesIO()
    make_table(row_count=60).assign(clock=HALF_PAST_TIMES).to_excel(workbook, index=False)

    values = load_file(workbook.getvalue()).data.features.values

    assert values[:, 4] == pytest.approx(HALF_PAST_HOURS)


def test_consecutive_years_are_a_feature_and_not_an_identifier():
    frame = make_table(row_count=30).assign(season=range(1990, 2020))

    assert "season" in run_spec(frame).result.data.columns


@pytest.mark.parametrize(
    "model",
    [{"type": "linear"}, {"type": "gradient_boosting"}, FOREST, XGB, LGBM],
    ids=lambda model: model["type"],
)
def test_models_learn_from_a_flag_that_is_one_or_missing(model):
    is_set = NUMBERS % 2 == 1
    frame = pd.DataFrame({"flag": np.where(is_set, 1, np.nan), "y": 10 * is_set + NUMBERS / 100})

    predictions = fit_and_predict(model, load_dataset(frame))

    assert predictions[is_set].min() > predictions[~is_set].max() + 4


def test_notice_names_every_excluded_column():
    constant_columns = {f"same{index}": 1 for index in range(12)}
    frame = make_table().assign(**constant_columns)

    notice = load_file(frame.to_csv(index=False)).notices[0]

    for name in constant_columns:
        assert name in notice
