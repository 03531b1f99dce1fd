"""Rendering of a view as an HTML fragment, for notebooks."""

import re
from html import escape

from ensemblecli.render.view import Note, Table, View, escape_control_characters

_CODE_SPAN = re.compile(r"`([^`]+)`")


def render_html_fragment(view: View) -> str:
    """Render the view's blocks and notices as HTML paragraphs and tables."""
    elements = []
    for block in view.list_blocks_with_notices():
        if isinstance(block, Note):
            elements.append(_render_paragraph(block.text, bold=block.is_emphasized))
        else:
            elements.append(_render_table(block))
    return "\n".join(elements)


def render_html_text(text: str) -> str:
    """Escape a message for HTML, and turn its spans in backticks into `code` elements."""
    return _CODE_SPAN.sub(r"<code>\1</code>", _escape_html(text))


def _render_paragraph(text: str, *, bold: bool) -> str:
    content = render_html_text(text)
    return f"<p><b>{content}</b></p>" if bold else f"<p>{content}</p>"


def _render_table(table: Table) -> str:
    title = _render_paragraph(table.title, bold=True) if table.title else ""
    head = _render_row("th", table.header, table.text_columns)
    body = "".join(_render_row("td", row, table.text_columns) for row in table.rows)
    return f"{title}<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def _render_row(cell_tag: str, values: list[str], text_columns: tuple[int, ...]) -> str:
    cells = []
    for index, value in enumerate(values):
        alignment = "left" if index in text_columns else "right"
        content = _escape_html(value)
        cells.append(f'<{cell_tag} style="text-align: {alignment}">{content}</{cell_tag}>')
    return f"<tr>{''.join(cells)}</tr>"


def _escape_html(text: str) -> str:
    return escape(escape_control_characters(text))
