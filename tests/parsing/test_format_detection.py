"""Formats other than CSV are read, or rejected by name."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import zipfile
from compression import zstd

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import get_load_error, load_file, make_table

FRAME = make_table(row_count=30, mixed=True).replace("", None)
CSV = FRAME.to_csv(index=False).encode()


def write_to_bytes(write, **options):
    stream = io.BytesIO()
    write(stream, **options)
    return stream.getvalue()


def zip_files(contents):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return stream.getvalue()


READABLE_FORMATS = {
    "json lines": lambda: FRAME.to_json(orient="records", lines=True),
    "json array": lambda: FRAME.to_json(orient="records", indent=2),
    "stata 114": lambda: write_to_bytes(FRAME.to_stata, write_index=False),
    "stata 118": lambda: write_to_bytes(FRAME.to_stata, write_index=False, version=118),
    "feather": lambda: write_to_bytes(FRAME.to_feather),
    "zip from macOS": lambda: zip_files({"data/t.csv": CSV, "__MACOSX/data/._t.csv": "x"}),
    "zipped parquet": lambda: zip_files({"t.parquet": FRAME.to_parquet()}),
    "bzip2": lambda: bz2.compress(CSV),
    "xz": lambda: lzma.compress(CSV),
    "zstandard": lambda: zstd.compress(CSV),
}


@pytest.mark.parametrize("name", READABLE_FORMATS)
def test_format_loads_as_the_csv_does(name):
    assert load_file(READABLE_FORMATS[name]()).data.fingerprint == load_file(CSV).data.fingerprint


@pytest.mark.parametrize("name", READABLE_FORMATS)
def test_truncated_file_is_rejected(name):
    content = READABLE_FORMATS[name]()

    assert "t.dat" in get_load_error(content[: len(content) // 2 + 3])


def serialize_database():
    connection = sqlite3.connect(":memory:")
    FRAME.to_sql("t", connection)
    content = connection.serialize()
    connection.close()
    return content


UNREADABLE_FILES = {
    "SPSS": lambda: b"$FL2@(#) SPSS DATA FILE" + bytes(200),
    "SQLite": serialize_database,
    "pickle": lambda: pickle.dumps(FRAME),
    "HTML": FRAME.to_html,
    "zip of two": lambda: zip_files({"train.csv": CSV, "test.csv": CSV}),
    "nested compression": lambda: gzip.compress(gzip.compress(gzip.compress(CSV))),
}


@pytest.mark.parametrize("name", UNREADABLE_FILES)
def test_other_format_is_rejected_by_name(name, snapshot):
    assert get_load_error(UNREADABLE_FILES[name]()) == snapshot


def test_prose_with_line_breaks_is_not_an_unmatched_quote():
    """Each line of this value has as many commas as a whole row."""
    review = "long, grim\nbut fun, odd, new"
    frame = make_table(row_count=30).assign(review=[review, "fine"] * 15)
    content = frame[["a", "b", "review", "y"]].to_csv(index=False)

    assert len(load_file(content).data) == 30


def test_separators_in_other_quoted_values_do_not_suggest_an_unmatched_quote():
    rows = [f'{index},"1,2,3","one\ntwo","3,4,5",{index % 2}\n' for index in range(30)]

    assert len(load_file("a,b,c,d,y\n" + "".join(rows), types={"a": "number"}).data) == 30


def build_workbook(sheets, hidden_name=None):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == hidden_name else "visible"
        for row in rows:
            sheet.append(row)
    return write_to_bytes(workbook.save)


def make_rows(header, scale=1):
    return [header, *([index + 0.5, np.sin(index), scale * index + 0.25] for index in range(20))]


def test_visible_sheet_is_read_and_named(snapshot):
    sheets = {"old": make_rows(["a", "b", "y"], -1), "current": make_rows(["a", "b", "y"])}
    content = build_workbook(sheets, hidden_name="old")

    loaded = load_file(content)

    assert loaded.data.y_true[1] == 1.25
    assert loaded.notices[0] == snapshot
    assert load_file(content, sheet="old").data.y_true[1] == -0.75


def test_error_in_one_of_several_sheets_names_it(snapshot):
    content = build_workbook({"Derived": make_rows(["a", "a", "y"]), "Raw": make_rows([*"aby"])})

    assert get_load_error(content) == snapshot
    assert len(load_file(content, sheet="Raw").data) == 20


def test_formulas_without_values_are_rejected_unless_their_column_is_dropped(snapshot):
    rows = make_rows(["a", "b", "y"])
    rows[5][1] = "=A6*2"
    content = build_workbook({"Data": rows})

    assert get_load_error(content) == snapshot
    assert len(load_file(content, drop=["b"]).data.columns) == 1


@pytest.mark.parametrize("file_format", ["workbook", "csv"])
def test_last_column_without_a_header_is_an_extra_column(file_format):
    rows = make_rows(["a", "y", None])
    if file_format == "workbook":
        content = build_workbook({"Data": rows})
    else:
        content = pd.DataFrame(rows).to_csv(header=False, index=False)

    assert [column.name for column in load_file(content).data.columns] == ["a", "Unnamed: 2"]
