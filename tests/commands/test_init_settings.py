"""`ens init` writes its `settings` into the spec."""

from pathlib import Path

import pytest
from support import make_table

import ensemblecli


@pytest.mark.parametrize(
    ("task", "setting", "expected_metric"),
    [
        pytest.param("binary", "payoff={tp: 75, fp: -5}", "profit", id="payoff"),
        pytest.param("regression", "interval=0.8", "interval_width", id="interval"),
    ],
)
def test_setting_adds_its_metric_to_the_generated_spec(task, setting, expected_metric):
    make_table(task).to_csv("t.csv", index=False)

    spec_text = ensemblecli.init("t.csv", target="y", settings=[setting])

    Path("t.yaml").write_text(spec_text, "utf-8")
    assert expected_metric in ensemblecli.check("t.yaml").metrics
