"""Each way to save a table loads as the same data, or fails with an error that names the cause."""

import csv
import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_tables import CUSTOMERS, format_csv, format_csv_with_column
from support import get_load_error, load_file, make_table
from text_masks import mask_library_error

import ensemblecli
from ensemblecli.data.load import load_data
from ensemblecli.spec.load import load_request

STANDARD_CSV = format_csv()
VALID_LINE = "30,100.5,0.5,Paris,2023-05-01,no"


def insert_line(line_number, line):
    """Return STANDARD_CSV with `line` inserted at the one-based `line_number`."""
    lines = STANDARD_CSV.splitlines()
    lines.insert(line_number - 1, line)
    return "\n".join(lines) + "\n"


def make_workbook(**excel_options):
    """Return a workbook that has CUSTOMERS on its second sheet."""
    content = io.BytesIO()
    with pd.ExcelWriter(content) as writer:
        pd.DataFrame({"notes": ["nothing here"]}).to_excel(writer, sheet_name="About")
        CUSTOMERS.to_excel(writer, sheet_name="Data", index=False, **excel_options)
    return content.getvalue()


def format_german_number(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def format_dollars(value):
    """Format as accountants do, with a negative amount in parentheses."""
    return f"${value:,.2f}" if value > 0 else f"(${-value:,.2f})"


def format_euros(value):
    """Format with no-break spaces between thousands and a typographic minus sign."""
    return f"{value:,.2f} €".replace(",", "\u00a0").replace("-", "−")


SHUFFLED_INDEX = np.random.default_rng(0).permutation(400)[:40]
QUOTED_TSV = format_csv(sep="\t", quoting=csv.QUOTE_NONNUMERIC)
EQUIVALENT_FILES = {
    # Separators
    "semicolons": format_csv(sep=";"),
    "tabs": format_csv(sep="\t"),
    "vertical bars": format_csv(sep="|"),
    "sep line": "sep=;\n" + format_csv(sep=";"),
    "trailing separators": STANDARD_CSV.replace("\n", ",\n"),
    "trailing separators below the header": (
        STANDARD_CSV.replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "spaces around separators": STANDARD_CSV.replace(",", " , "),
    "spaces before quotes": format_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "runs of spaces": QUOTED_TSV.replace("\t", "  \t ", 100).replace("\n", " \n "),
    "R write.table": format_csv(
        sep=" ", index=True, index_label=False, quoting=csv.QUOTE_NONNUMERIC
    ),
    # Numbers
    "decimal commas": format_csv(sep=";", decimal=","),
    "thousands": format_csv_with_column("income", "{:,.2f}".format),
    "german thousands": format_csv_with_column(
        "income", format_german_number, sep=";", decimal=","
    ),
    "dollars": format_csv_with_column("income", format_dollars),
    "euros": format_csv_with_column("income", format_euros),
    "percent": format_csv_with_column("share", "{:.0%}".format),
    "units": format_csv_with_column("age", "{} years".format),
    # Encodings and line endings
    "bom": STANDARD_CSV.encode("utf-8-sig"),
    "utf-16": format_csv(sep="\t").encode("utf-16"),
    "cp1252": STANDARD_CSV.encode("cp1252"),
    "crlf": STANDARD_CSV.replace("\n", "\r\n"),
    "cr": STANDARD_CSV.replace("\n", "\r"),
    "no final newline": STANDARD_CSV.strip(),
    # Layout and letter case
    "title": 'Customers, 5" list\n# y is the target\n\n' + STANDARD_CSV,
    "preamble that names the target": "target,y\n" + STANDARD_CSV,
    "empty rows": insert_line(5, "") + ",,,,,\n  \n,,\n",
    "empty column": format_csv(CUSTOMERS.assign(**{" ": ""})[["age", " ", *CUSTOMERS.columns[1:]]]),
    "index": format_csv(index=True),
    "header case": format_csv(CUSTOMERS.rename(columns=str.upper)),
    "label case": STANDARD_CSV.replace("yes", "YES ", 2).replace("Paris", "paris", 1),
    # Dates
    "day first": format_csv(date_format="%d/%m/%Y"),
    "month first": format_csv(date_format="%m/%d/%y"),
    "dotted dates": format_csv(date_format="%d.%m.%Y %H:%M"),
    "month names": format_csv(date_format="%b %d, %Y"),
    "weekdays": format_csv(date_format="%A, %d %B %Y"),
    "iso basic": format_csv(date_format="%Y%m%dT%H%M%S"),
    "utc": format_csv(date_format="%Y-%m-%d %H:%M:%S UTC"),
    "chinese dates": format_csv(date_format="%Y年%m月%d日%H:%M"),
    "sas dates": format_csv(date_format="%d%b%Y"),
    # Binary formats
    "gzip": gzip.compress(STANDARD_CSV.encode()),
    "xlsx": make_workbook(startrow=2, startcol=1),
    "parquet": CUSTOMERS.to_parquet(),
    "parquet with a pandas index": CUSTOMERS.set_axis(SHUFFLED_INDEX).to_parquet(),
    "gzipped parquet": gzip.compress(CUSTOMERS.to_parquet()),
}


def list_types_and_levels(dataset):
    return [(column.type, column.levels) for column in dataset.columns]


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_file_variant_loads_as_the_standard_csv(variant):
    expected = load_file(STANDARD_CSV).data

    dataset = load_file(EQUIVALENT_FILES[variant]).data

    assert list_types_and_levels(dataset) == list_types_and_levels(expected)
    assert dataset.features.values == pytest.approx(expected.features.values, rel=1e-12)
    assert dataset.target.classes == ("no", "yes")
    assert list(dataset.y_true) == list(expected.y_true)


def test_encoding_is_detected_on_standard_input(monkeypatch):
    cities = np.random.default_rng(0).choice(["天津市", "北京市"], 40)
    frame = CUSTOMERS.assign(city=cities).rename(columns={"y": "是否流失"})
    content = format_csv(frame).encode("gbk")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))

    dataset = load_data(load_request("-", target="是否流失")).data

    assert dataset.columns[3].levels == ("北京市", "天津市")


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        pytest.param("gbk", ["女", "男"], id="gbk"),
        pytest.param("cp1251", ["Казань", "Москва"], id="cp1251"),
        pytest.param("cp932", ["大阪", "東京"], id="cp932"),
    ],
)
def test_encoding_is_detected_in_a_mostly_numeric_file(encoding, cities):
    frame = make_table(row_count=400).assign(city=cities * 200)

    dataset = load_file(format_csv(frame).encode(encoding)).data

    assert dataset.columns[-1].levels == tuple(cities)


@pytest.mark.parametrize("token", ["?", "", " ", "N/A", "NA", "#DIV/0!", "null", "inf"])
def test_missing_token_in_a_numeric_column_is_nan(token):
    content = insert_line(2, f"30,{token},0.5,Paris,2023-05-01,no")

    values = load_file(content).data.features.values

    assert np.isnan(values).sum() == 1
    assert np.isnan(values[0, 1])


def test_workbook_number_keeps_its_value_next_to_text_with_decimal_commas():
    # As text in this workbook, 1.234 would mean 1234.
    rates = np.random.default_rng(0).integers(1001, 1999, 40) / 1000
    frame = CUSTOMERS.assign(income=CUSTOMERS.income.map(format_german_number), share=rates)
    frame = frame.astype({"share": object})
    frame.loc[0, "share"] = "1,5"
    workbook = io.BytesIO()
    frame.to_excel(workbook, index=False)

    values = load_file(workbook.getvalue()).data.features.values

    assert values[:, 1] == pytest.approx(CUSTOMERS.income)
    assert values[:, 2] == pytest.approx([1.5, *rates[1:]])


def format_ambiguous_date(date):
    """Format with a day of at most 12, which could also be a month."""
    return date.replace(day=date.day % 12 + 1).strftime("%d/%m/%Y")


HEADER_LINE = STANDARD_CSV.splitlines()[0]
TOTALS_LINE = f"{CUSTOMERS.age.sum()},{CUSTOMERS.income.sum():.2f},,Total,,"
AMBIGUOUS_DECIMALS = pd.DataFrame({"age": CUSTOMERS.age.map("{},500".format), "y": CUSTOMERS.y})
# Each case has the file's content, the start of the error, and the data key that fixes it.
FIXABLE_FILES = {
    "extra field": (insert_line(7, VALID_LINE + ",extra"), "t.dat:7:", {"skip": [7]}),
    "too few fields": (insert_line(7, "30,100.5,no"), "t.dat:7:", {"skip": [7]}),
    "repeated header": (insert_line(9, HEADER_LINE), "t.dat:9:", {"skip": [9]}),
    "totals row": (insert_line(42, TOTALS_LINE), "t.dat:42:", {"skip": [42]}),
    "word among numbers": (
        insert_line(4, VALID_LINE.replace("30", "ask")),
        "t.dat:4: column 'age': 'ask'",
        {"missing": "ask"},
    ),
    "word among dates": (
        insert_line(4, VALID_LINE.replace("2023-05-01", "soon")),
        "t.dat:4: column 'joined'",
        {"missing": "soon"},
    ),
    "ambiguous day and month": (
        format_csv_with_column("joined", format_ambiguous_date),
        "t.dat:2: column 'joined'",
        {"date_format": "%d/%m/%Y"},
    ),
    "ambiguous decimal separator": (
        format_csv(AMBIGUOUS_DECIMALS, sep=";"),
        "t.dat:2: column 'age'",
        {"decimal": ","},
    ),
    "no header": (format_csv(header=False), "t.dat", {"columns": list(CUSTOMERS.columns)}),
    "utf-16 without bom": (STANDARD_CSV.encode("utf-16-le"), "t.dat", {"encoding": "utf-16-le"}),
}


@pytest.mark.parametrize("case", FIXABLE_FILES)
def test_error_names_the_location_and_the_key_that_fixes_it(case, snapshot):
    content, location, data_options = FIXABLE_FILES[case]
    (key,) = data_options

    message = get_load_error(content)

    assert message.startswith(location)
    assert f"data.{key}" in message
    assert message == snapshot
    assert len(load_file(content, **data_options).data) in (40, 41)


def make_csv_with_unbalanced_quotes():
    """Open a quote in one row and close it in later rows, so that it spans several."""
    content = STANDARD_CSV.replace("Paris", '"Paris', 1).replace("Köln", 'Köln"')
    return content.replace('Köln"', "Köln", 1)


DATES_FROM_1960 = pd.date_range("1960-01-15", periods=40, freq="200D")
INVALID_FILES = {
    "empty": "",
    "arff": "@relation r\n@attribute y numeric\n@data\n1\n",
    "header only": "a,y\n",
    "duplicate column": "a,a,y\n1,2,3\n",
    "quote that spans rows": make_csv_with_unbalanced_quotes(),
    "ambiguous century": format_csv(
        CUSTOMERS.assign(joined=DATES_FROM_1960), date_format="%d/%m/%y"
    ),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_is_rejected(case, snapshot):
    assert get_load_error(INVALID_FILES[case]) == snapshot


def test_unclosed_quote_is_reported_at_the_line_where_it_opens(snapshot):
    message = get_load_error(insert_line(5, VALID_LINE.replace("no", '"no')))

    assert message.startswith("t.dat:5:")
    assert message == snapshot


@pytest.mark.parametrize(
    "content",
    [gzip.compress(STANDARD_CSV.encode())[:-30], make_workbook()[:-200]],
    ids=["gzip", "xlsx"],
)
def test_truncated_archive_is_rejected(content, snapshot):
    with pytest.raises(ensemblecli.EnsError) as error:
        load_file(content)

    assert mask_library_error(error.value) == snapshot


EDGE_CASE_FIELDS = st.sampled_from(
    [
        *["", " ", "1", "2", "-3.5", "1,5", "1.234", "007", "1e999", "a", "y", "NA", '"'],
        *['"a,\nb"', "5%", "2024-01-31", "01/02/2024", "9999-99-99", "é", "\t", ";"],
        *["Total", "$", "()", "a b c d"],
    ]
)


def assert_loads_or_raises_ens_error(content, types):
    try:
        dataset = load_file(content, types=types).data
    except ensemblecli.EnsError as error:
        assert str(error)
    else:
        assert len(dataset.features) == len(dataset.y_true) >= 2
        assert not np.isinf(dataset.features.values).any()


@settings(max_examples=200)
@given(
    rows=st.lists(st.lists(EDGE_CASE_FIELDS, min_size=3, max_size=3), max_size=8),
    noise=st.binary(max_size=3),
    noise_offset=st.integers(0, 1500),
    types=st.dictionaries(st.just("a"), st.sampled_from(["number", "date", "text", "category"])),
)
def test_any_file_loads_or_raises_ens_error(rows, noise, noise_offset, types):
    generated_lines = [",".join(row) for row in [["a", "b", "y"], *rows]]
    assert_loads_or_raises_ens_error("\n".join(generated_lines).encode(), types)

    content = STANDARD_CSV.encode()
    assert_loads_or_raises_ens_error(content[:noise_offset] + noise + content[noise_offset:], {})
