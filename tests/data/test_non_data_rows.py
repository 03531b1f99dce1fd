"""Detection of rows that hold totals. tests/parsing/test_file_formats.py has repeated headers."""

import io
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from sample_tables import format_csv
from support import get_load_error, load_file, make_table


@pytest.mark.parametrize("serialize", [format_csv, pd.DataFrame.to_parquet], ids=["csv", "parquet"])
@pytest.mark.parametrize("label", ["Total 2024", "Subtotal", None])
def test_row_that_sums_the_target_is_rejected_with_a_working_hint(label, serialize, snapshot):
    frame = make_table("regression", 30, mixed=True)
    totals_row = pd.DataFrame({"colour": [label], "y": [frame.y.sum()]})
    content = serialize(pd.concat([frame, totals_row], ignore_index=True))

    message = get_load_error(content)

    assert message == snapshot
    suggested_lines = json.loads(re.search(r"data.skip: (\[.*?\])", message)[1])
    assert len(load_file(content, skip=suggested_lines).data) == 30


def test_totals_row_is_detected_in_columns_that_contain_nan(snapshot):
    values = [*range(1, 10), np.nan, 45.0]
    content = io.BytesIO()
    # pandas would write NaN as null.
    table = pa.table({"a": values, "b": values, "y": [0, 1] * 5 + [0]})
    pyarrow.parquet.write_table(table, content)

    message = get_load_error(content.getvalue())

    assert message.startswith("t.dat:11:")
    assert message == snapshot


def test_small_integers_that_sum_by_chance_are_not_totals():
    for seed in range(30):
        survey_responses = np.random.default_rng(seed).integers(-2, 3, (100, 60))
        frame = pd.DataFrame(survey_responses).rename(columns={0: "y"})

        assert len(load_file(format_csv(frame)).data) == 100
