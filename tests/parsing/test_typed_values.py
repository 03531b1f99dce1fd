"""A typed value, such as a float or a date, has the same meaning in every kind of source."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_tables import DAY_NUMBER_TABLE, DAYS, IDENTITY_TABLE, NUMERIC_VALUES, fit_linear_model

import ensemblecli
from ensemblecli.data.columns.inference_reader import InferenceReader
from ensemblecli.data.columns.row_reader import RowReader


def test_typed_number_is_not_parsed_as_text():
    # This model reads the text "1.234" as 1234.
    model = fit_linear_model(IDENTITY_TABLE, sep=";", decimal=",")
    decimals = pd.DataFrame({"x": [Decimal("1.234")] * 2})
    decimals.to_parquet("decimals.parquet")
    mixed = pd.DataFrame({"x": [1.234, "1,234"]})
    mixed.to_excel("mixed.xlsx", index=False)
    sources = [
        decimals,
        "decimals.parquet",
        mixed,
        mixed.astype("category"),
        mixed.to_numpy(),
        mixed.to_dict("records"),
        pd.DataFrame({"x": [1.234] * 2}, dtype=object),
        pd.DataFrame({"x": [1.234] * 2}, dtype="category"),
        {"x": Decimal("1.234")},
    ]

    for source in sources:
        assert np.asarray(model.predict(source)) == pytest.approx(1.234), source
    from_workbook = ensemblecli.predict(model, "mixed.xlsx", decimal=",")
    assert list(from_workbook.prediction) == pytest.approx([1.234] * 2)


def test_typed_date_is_not_parsed_as_text():
    # With the day before the month, this model would misread a date's ISO text.
    model = fit_linear_model(DAY_NUMBER_TABLE, {"date_format": "%Y-%d-%m"}, date_format="%Y-%d-%m")
    day = datetime.date(2023, 3, 2)
    pd.DataFrame({"day": [day]}).to_excel("new.xlsx", index=False)
    pd.DataFrame({"day": [day]}).to_parquet("new.parquet")
    sources = [{"day": day}, [{"day": day}, {"day": "2023-02-03"}], "new.xlsx", "new.parquet"]

    for source in sources:
        assert np.asarray(model.predict(source)) == pytest.approx(60), source


def test_declared_date_format_takes_precedence_over_a_serial_date():
    model = fit_linear_model(DAY_NUMBER_TABLE, {"date_format": "%m%d%y"}, date_format="%m%d%y")

    assert model.predict([{"day": "030223"}, {"day": "010423"}]) == pytest.approx([60, 3])


def test_number_in_a_date_column_is_a_serial_date():
    model = fit_linear_model(DAY_NUMBER_TABLE)

    assert model.predict([{"day": "2023-01-04"}, {"day": 44987}]) == pytest.approx([3, 60])


TYPED_NUMBERS = [
    1.234,
    7,
    -999,
    -999.0,
    True,
    np.float32(0.1),
    np.int8(3),
    Decimal("1.234"),
    1e300,
    2**70,
]
NUMBER_TEXTS = "1,234|1.234|2,5|2.5| 3 |12%|-999|500 g|1,5 kg|true|x".split("|")
TYPED_DATES = [
    datetime.date(2023, 3, 2),
    datetime.datetime(2023, 3, 2, 5, 30),
    datetime.datetime(2023, 3, 2, 5, tzinfo=datetime.timezone(datetime.timedelta(hours=9))),
    pd.Timestamp("2023-03-02 10:00"),
    np.datetime64("2023-03-02"),
]
DATE_TEXTS = ["02/03/2023", "2023-03-02", "31/02/2023", "13/13/2023", "2 March 2023", "44987"]
LEVELS = ["red", "Red ", "mauve", 1, 1.0, 2.5, "2.50", Decimal("2.5"), True, np.str_("red"), b"red"]
NULLS = [None, "", float("nan"), pd.NA, pd.NaT, np.float32("nan"), Decimal("NaN"), "NA", "?"]
VALUES_BY_COLUMN = {
    "price": [*TYPED_NUMBERS, *NUMBER_TEXTS, TYPED_DATES[0]],
    "mass": [*TYPED_NUMBERS, *NUMBER_TEXTS],
    "day": [*TYPED_DATES, *DATE_TEXTS, 44987.5],
    "level": LEVELS,
    "note": ["very late", "LATE!", 3, 3.0, ["very", None, "late"]],
    "span": ["1:30:00", datetime.timedelta(minutes=90), pd.Timedelta("2h"), "45 min", 2],
}


def make_training_table(decimal):
    """Return a table with the columns of VALUES_BY_COLUMN."""
    return pd.DataFrame(
        {
            "price": NUMERIC_VALUES,
            "day": DAYS,
            "y": NUMERIC_VALUES[::-1],
            "mass": [f"{value} kg".replace(".", decimal) for value in NUMERIC_VALUES],
            "level": ["red", "1", "2.5"] * 20,
            "note": [f"order {row} was very late" for row in range(60)],
            "span": [f"{row}:30:00" for row in range(60)],
        }
    )


def try_read_row(row_reader, row):
    """Return the features of `row`, or None if it is rejected."""
    try:
        return row_reader.read_features(row)
    except ensemblecli.EnsError:
        return None


def assert_batch_equals_rows(schema, source, row_features):
    try:
        batch = next(InferenceReader(schema).iter_batches(source)).read_features()
    except ensemblecli.EnsError as error:
        # Other rows can make a value such as 1,234 ambiguous, but never change its meaning.
        assert None in row_features or "data.decimal" in str(error)
        return

    assert None not in row_features
    for row_index, features in enumerate(row_features):
        np.testing.assert_array_equal(batch.values[row_index], features.values[0])
        for feature_index, tokens in features.token_matrices.items():
            assert (batch.token_matrices[feature_index][[row_index]] != tokens).nnz == 0


@pytest.mark.parametrize("missing", [[], [-999]], ids=["no missing code", "missing code"])
@pytest.mark.parametrize(
    ("separator", "decimal"), [(",", "."), (";", ",")], ids=["decimal points", "decimal commas"]
)
def test_row_reader_equals_the_batch_reader(separator, decimal, missing):
    csv_options = {"sep": separator, "decimal": decimal, "date_format": "%d/%m/%Y"}
    model = fit_linear_model(make_training_table(decimal), {"missing": missing}, **csv_options)
    schema = model.saved.schema
    row_reader = RowReader(schema)

    @settings(max_examples=100)
    @given(
        data=st.data(),
        column_name=st.sampled_from(list(VALUES_BY_COLUMN)),
        repeat_count=st.sampled_from([1, 50]),
    )
    def compare_readers(data, column_name, repeat_count):
        value_strategy = st.sampled_from(VALUES_BY_COLUMN[column_name] + NULLS)
        values = data.draw(st.lists(value_strategy, min_size=1, max_size=4))
        empty_row = dict.fromkeys(VALUES_BY_COLUMN)
        rows = [empty_row | {column_name: value} for value in values]

        row_features = [try_read_row(row_reader, row) for row in rows]

        batch_rows = rows * repeat_count
        assert_batch_equals_rows(schema, row_reader.build_raw_table(batch_rows), row_features)
        assert_batch_equals_rows(schema, pd.DataFrame(batch_rows, dtype=object), row_features)

    compare_readers()
