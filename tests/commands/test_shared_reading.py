"""Every command reads a table with the same options and rules."""

import io
import os
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from sample_tables import DAYS
from support import make_table, run_spec, write_spec

import ensemblecli
from ensemblecli import parallel


def test_score_and_explain_use_the_missing_codes_and_date_format_of_the_spec():
    date_format = "%d.%m.%y|%H"
    frame = make_table(row_count=60).assign(day=DAYS.strftime(date_format), size=[1, 2, -999] * 20)
    data = {"missing": [-999], "date_format": date_format}
    run = run_spec(frame, data=data, cv={"time": "day", "folds": 2})
    model = ensemblecli.fit(run).model

    last_segments = {"size": "(missing)", "day": "2023-05-25 to 2023-06-27"}
    for column, expected in last_segments.items():
        assert ensemblecli.score(model, "spec.csv", by=column).segments[-1].segment == expected
        assert ensemblecli.explain(run, by=column).segments[-1].segment == expected

    # On the first of each month, only the spec can tell the day from the month.
    month_starts = pd.date_range("2023-01-01", periods=60, freq="MS")
    frame.assign(day=month_starts.strftime("%d/%m/%Y")).to_csv("ambiguous.csv", index=False)
    settings = ["data.date_format='%d/%m/%Y'"]
    model = ensemblecli.fit("spec.yaml", data="ambiguous.csv", settings=settings).model
    assert ensemblecli.score(model, "ambiguous.csv").rows == 60


def test_test_file_is_read_with_the_date_format_of_each_column():
    frame = make_table("regression", 60)
    frame["first"] = DAYS.strftime("%d/%m/%Y")
    frame["second"] = DAYS.strftime("%m/%d/%Y")
    frame[:4].to_csv("test.csv", index=False)
    types = {"second": {"type": "date", "date_format": "%m/%d/%Y"}}

    run = run_spec(frame, data={"test": "test.csv", "date_format": "%d/%m/%Y", "types": types})

    expected = ensemblecli.fit(run).model.predict("test.csv")
    assert list(pd.read_csv(run.directory / "test_predictions.csv").lr) == pytest.approx(expected)


def test_results_keep_the_ids_and_index_of_the_rows_that_were_read():
    frame = make_table().assign(key=[f"k{row}" for row in range(150)])
    frame = frame.set_axis(range(500, 650)).astype(object)
    frame.loc[503] = " "
    frame.loc[507, "y"] = None
    # These are the skipped row, the blank row and the unlabeled row.
    expected = frame.drop([500, 503, 507])
    spec = {"data": {"target": "y", "id": "key", "skip": [1]}, "models": {"lr": "linear"}}

    run = ensemblecli.run(spec, data=frame)
    frame["key"] = "edited after the run"

    pd.testing.assert_series_equal(run.predictions.key, expected.key, check_dtype=False)
    assert run.predictions.truth.tolist() == expected.y.tolist()
    output = ensemblecli.predict(ensemblecli.fit(run), expected, skip=[2])
    pd.testing.assert_series_equal(output.key, expected.key.drop(502), check_dtype=False)


@pytest.mark.parametrize(
    "read_options", [{"decimall": ","}, {"decimal": ";"}], ids=["unknown name", "invalid value"]
)
def test_invalid_read_option_raises_ens_error(read_options, snapshot):
    fit_result = ensemblecli.fit(write_spec(make_table()))

    for command in (ensemblecli.predict, ensemblecli.score):
        with pytest.raises(ensemblecli.EnsError, match="decimal") as error:
            command(fit_result, "spec.csv", **read_options)
        assert str(error.value) == snapshot(name=command.__name__)


@pytest.mark.parametrize("column", ["a", "y"], ids=["feature", "target"])
def test_long_value_is_truncated_in_an_error(column):
    frame = make_table("regression").astype(object)
    model = ensemblecli.fit(write_spec(frame)).model
    frame.loc[5, column] = "x" * 210_000

    with pytest.raises(ensemblecli.EnsError) as score_error:
        ensemblecli.score(model, frame)
    with pytest.raises(ensemblecli.EnsError) as check_error:
        ensemblecli.check(frame, target="y")

    assert len(str(score_error.value)) < 600
    assert len(str(check_error.value)) < 600


def test_jobs_limits_the_parser_threads_of_check(ens, monkeypatch):
    thread_counts = set()
    executor_class = parallel.ThreadPoolExecutor

    def record_thread_count(thread_count, **options):
        thread_counts.add(thread_count)
        return executor_class(thread_count, **options)

    monkeypatch.setattr(parallel, "ThreadPoolExecutor", record_thread_count)
    monkeypatch.setattr("ensemblecli.data.columns.feature_matrix.PARSER_THREADS", 8)

    ens("check", write_spec(make_table()), "--jobs", 1)

    assert thread_counts == {1}


def test_parquet_is_read_from_a_pipe_that_claims_to_be_seekable(monkeypatch):
    class WindowsPipe(io.BufferedReader):
        def seekable(self):
            return True

    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "wb") as pipe:
        pipe.write(make_table().to_parquet())

    with WindowsPipe(io.FileIO(read_descriptor)) as pipe:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
        assert ensemblecli.check("-", target="y").data.rows == 150
