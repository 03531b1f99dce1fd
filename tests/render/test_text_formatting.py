"""The formatting of numbers and messages, which all views share."""

import pytest

from ensemblecli.render.html import render_html_text
from ensemblecli.render.view import NumberFormatter


@pytest.mark.parametrize(
    ("value", "expected"),
    [(-0.00001, "0.0000"), (0.00001, "0.0000"), (-0.0, "0.0000"), (-0.0001, "-0.0001")],
)
def test_value_that_rounds_to_zero_has_no_sign(value, expected):
    assert NumberFormatter().format(value, signed=True) == expected


def test_span_in_backticks_becomes_an_escaped_code_element():
    assert render_html_text("Set `<b>`, not `.") == "Set <code>&lt;b&gt;</code>, not `."
