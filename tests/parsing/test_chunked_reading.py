"""Reading a file in chunks and on threads has the same result as reading it in one pass."""

import io
import os
import threading

import numpy as np
import pandas as pd
import pytest
from sample_tables import format_csv
from support import get_load_error, load_file, make_table

from ensemblecli.data.columns import feature_matrix
from ensemblecli.data.load import load_data
from ensemblecli.parsing import chunks
from ensemblecli.spec.load import load_request

# The first 3,000 codes parse as one number, and only the later ones show that they are text.
CODES = ["250.10", "250.1"] * 1500 + ["V45", "E11.9"] * 2000
CSV_WITH_CODES = format_csv(make_table(row_count=len(CODES)).assign(code=CODES))


@pytest.fixture
def set_chunk_size(monkeypatch):
    """Return a function that sets the number of characters in a chunk."""
    return lambda chunk_size: monkeypatch.setattr(chunks, "CHUNK_CHARACTERS", chunk_size)


@pytest.mark.parametrize("chunk_size", [1, 15, 600])
def test_chunk_size_changes_neither_values_nor_line_numbers(set_chunk_size, chunk_size):
    frame = make_table(row_count=400)
    frame["city"] = ['two\n"lines", here', "one"] * 200
    frame["code"] = ["1", "2"] * 150 + ["x", "y", "z", "w"] * 25
    content = format_csv(frame)
    expected = load_file(content).data

    set_chunk_size(chunk_size)

    assert load_file(content).data.fingerprint == expected.fingerprint
    assert "t.dat:602:" in get_load_error(content + "1,2\n")


@pytest.mark.parametrize("chunk_size", [600, 1_000_000])
def test_last_row_can_determine_the_number_format_of_a_column(set_chunk_size, chunk_size):
    set_chunk_size(chunk_size)
    lines = [f"{row % 900};{row % 7},5;{row % 90};{row // 7 % 2}" for row in range(2500)]
    content = "\n".join(["sales;rate;sparse;y", *lines, "1.234;2,5;NA;1"])

    values = load_file(content).data.features.values

    np.testing.assert_array_equal(values[-2:], [[699, 0.5, 69], [1234, 2.5, np.nan]])


@pytest.mark.parametrize("chunk_size", [600, 1_000_000])
def test_hexadecimal_value_in_the_last_row_is_rejected(set_chunk_size, chunk_size):
    set_chunk_size(chunk_size)
    lines = [f"{row % 900},{row % 2}" for row in range(2500)]

    message = get_load_error("\n".join(["a,y", *lines, "0x1F,1"]))

    assert "t.dat:2502: column 'a': '0x1F'" in message


@pytest.mark.parametrize(
    "chunk_size", [600, 30_000], ids=["text in a later batch", "text in the first batch"]
)
def test_codes_that_start_as_numbers_keep_their_text(set_chunk_size, chunk_size):
    set_chunk_size(chunk_size)

    dataset = load_file(CSV_WITH_CODES).data

    levels = dataset.columns[-1].levels
    level_indices = dataset.features.values[:, -1].astype(int)
    assert levels == ("250.1", "250.10", "E11.9", "V45")
    np.testing.assert_array_equal(np.take(levels, level_indices), CODES)


def test_codes_keep_their_text_when_read_from_a_pipe(set_chunk_size, monkeypatch):
    set_chunk_size(600)
    read_descriptor, write_descriptor = os.pipe()

    def write_content():
        with open(write_descriptor, "wb") as pipe:
            pipe.write(CSV_WITH_CODES.encode())

    threading.Thread(target=write_content, daemon=True).start()
    with open(read_descriptor, "rb") as pipe:
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(pipe))
        dataset = load_data(load_request("-", target="y")).data

    assert dataset.fingerprint == load_file(CSV_WITH_CODES).data.fingerprint


@pytest.mark.parametrize("serialize", [format_csv, pd.DataFrame.to_parquet], ids=["csv", "parquet"])
def test_numeric_blocks_are_written_to_the_right_rows(set_chunk_size, monkeypatch, serialize):
    set_chunk_size(600)
    monkeypatch.setattr(feature_matrix, "_BLOCK_CELLS", 50)
    frame = make_table(row_count=1000, mixed=True).assign(count=np.arange(1000) % 7 + 2**40)
    frame.loc[500, "b"] = -999
    frame.loc[900, "b"] = 1e39  # Overflows float32.

    values = load_file(serialize(frame), missing=[-999]).data.features.values

    expected = frame[["a", "b", "c", "d", "count"]].copy()
    expected.loc[[500, 900], "b"] = np.nan
    np.testing.assert_array_equal(values[:, [0, 1, 2, 3, 5]], expected)
