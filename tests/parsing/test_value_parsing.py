"""Parsing of dates, numbers and quantities from a column of text."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_tables import make_raw_column

from ensemblecli.parsing.date_detection import detect_date_format
from ensemblecli.parsing.dates import read_dates
from ensemblecli.parsing.numbers import parse_number, read_numbers
from ensemblecli.parsing.quantities import parse_quantity
from ensemblecli.parsing.quantity_arrays import read_quantities

DECIMAL_SEPARATORS = st.sampled_from(".,")
NUMBER_TOKENS = st.text("019", min_size=1, max_size=4) | st.sampled_from([*".,.,-+ e%$", "NA"])
NUMBER_TEXTS = st.lists(NUMBER_TOKENS, max_size=6).map("".join)
QUANTITY_TOKENS = st.sampled_from("1|20|345|.|,|-|+|<| |kg|g|Rs|$|h|m|²|PT|NA".split("|"))
QUANTITY_TEXTS = st.lists(QUANTITY_TOKENS, max_size=5).map("".join)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jul-2023", "2023-07-01"),
        ("07/2023", "2023-07-01"),
        ("2023年7月", "2023-07-01"),
        ("Sunday, July 9th, 2023", "2023-07-09"),
        ("9 Sept 2023", "2023-09-09"),
        ("Sun Jul 09 03:46:03 +0200 2023", "2023-07-09 01:46:03"),
        ("Sun, 09 Jul 2023 03:46:03 GMT", "2023-07-09 03:46:03"),
        ("2023/7/9 3:46", "2023-07-09 03:46"),
        ("7/19/23 8:06 PM", "2023-07-19 20:06"),
    ],
)
@pytest.mark.parametrize("row_count", [1, 60], ids=["python parser", "arrow parser"])
def test_date_format_is_detected_and_parsed(text, expected, row_count):
    column = make_raw_column([text] * row_count)

    date_format = detect_date_format(column, None, is_declared=False)
    timestamps = read_dates(column, date_format, [])

    assert (timestamps == pd.Timestamp(expected).timestamp()).all()


@given(texts=st.lists(NUMBER_TEXTS, max_size=20), decimal=DECIMAL_SEPARATORS)
def test_vectorized_number_parser_equals_the_scalar_parser(texts, decimal):
    values, is_invalid = read_numbers(make_raw_column(texts), decimal)

    expected = [parse_number(text, decimal) for text in texts]
    np.testing.assert_array_equal(values, np.array(expected, float))
    assert list(is_invalid) == [value is None for value in expected]


@given(texts=st.lists(QUANTITY_TEXTS, min_size=1, max_size=30), decimal=DECIMAL_SEPARATORS)
def test_vectorized_quantity_parser_equals_the_scalar_parser(texts, decimal):
    amounts = read_quantities(make_raw_column(texts), "quantity", decimal, [])

    for text, value, unit_code in zip(texts, amounts.values, amounts.unit_codes, strict=True):
        expected = parse_quantity(text, decimal)
        if expected is None:
            assert np.isnan(value), text
        else:
            assert (value, amounts.units[unit_code]) == expected[:2], text
