"""`ens report`, which writes a run as one HTML page."""

import re
from pathlib import Path

import numpy as np
import pytest
from sample_tables import make_shop_column
from support import FOREST, STACK, TASKS, make_table, run_spec
from text_masks import mask_volatile_text

import ensemblecli
from ensemblecli.commands.report.page import render_page
from ensemblecli.render.run import build_result_blocks

REPORT_PATH = Path("r.html")


def list_headings(page):
    return re.findall("<h2>(.*)</h2>", page)


@pytest.mark.parametrize("task", TASKS)
def test_report_is_self_contained_and_escapes_names(ens, task, snapshot):
    column_name = "<i>面积</i> $x$"
    frame = make_table(task).rename(columns={"a": column_name})
    if task != "regression":
        frame["y"] = frame.y.replace({"no": "<script>alert(1)</script>", "low": "_<b>"})
    run = run_spec(frame, models={"lr": "linear", "rf": FOREST}, ensembles={"stack": STACK})

    ens("report", run.directory, "-o", REPORT_PATH, "--axes", column_name, "b")

    page = REPORT_PATH.read_text("utf-8")
    assert list_headings(page) == snapshot
    assert "&lt;i&gt;面积&lt;/i&gt; $x$" in page
    assert not re.search("<script|<i>|<b>", page)
    assert not re.search('(src|href)="(?!#|data:)', page)  # No external resources.
    assert len(page) < 600_000


def test_report_shows_spans_in_backticks_as_code():
    run = run_spec(make_table(), models={"lr": "linear", "dummy": "dummy"}, pick="dummy")

    page = render_page(run.result, build_result_blocks(run.result), plots=[])

    assert "<code>ens fit</code>" in page
    assert "`" not in page


def test_report_size_is_independent_of_the_row_count(ens):
    sizes = []
    for row_count in (3000, 60_000):
        ens("report", run_spec(make_table(row_count=row_count)).directory, "-o", REPORT_PATH)
        sizes.append(REPORT_PATH.stat().st_size)

    assert np.ptp(sizes) < 0.2 * min(sizes)


def test_report_shows_profit_segments_and_worst_rows(snapshot):
    run = run_spec(make_table().assign(shop=make_shop_column(150)), payoff={"tp": 3, "fp": -1})

    ensemblecli.report(run, REPORT_PATH, by="shop", worst=3)

    page = REPORT_PATH.read_text("utf-8")
    assert list_headings(page) == snapshot
    assert "=tiny ?" in page
    threshold_figure = re.findall("<svg.*?</svg>", page, re.DOTALL)[-1]
    assert "profit" in threshold_figure


def test_report_shows_the_coverage_of_prediction_intervals(snapshot):
    run = run_spec(make_table("regression"), interval=0.8)

    ensemblecli.report(run, REPORT_PATH)

    captions = re.findall("<figcaption>(.*?)</figcaption>", REPORT_PATH.read_text("utf-8"))
    assert "80%" in captions[-1]
    assert mask_volatile_text(captions[-1]) == snapshot
