"""Rendering of the report's HTML from the template page.html."""

from pathlib import Path

import jinja2

from ensemblecli.commands.report.figures import Plot
from ensemblecli.render.html import render_html_text
from ensemblecli.render.view import PICK_MARKER, Block, Note, Table, escape_control_characters
from ensemblecli.results.result import Result
from ensemblecli.spec.load import format_yaml


def render_page(result: Result, blocks: list[Block], plots: list[Plot]) -> str:
    """Render the page, which shows the notes among `blocks` above all the tables."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["escape_controls"] = escape_control_characters
    environment.filters["render_html_text"] = render_html_text
    return environment.get_template("page.html").render(
        result=result,
        notes=[block for block in blocks if isinstance(block, Note)],
        tables=[block for block in blocks if isinstance(block, Table)],
        plots=plots,
        spec_yaml=format_yaml(result.spec),
        pick_marker=PICK_MARKER,
    )
