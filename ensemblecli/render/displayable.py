"""The mixin that displays a result object at a Python prompt or in a notebook."""

import io
from dataclasses import replace

from ensemblecli.render.view import View
lazy from ensemblecli.render.formats import write_table
lazy from ensemblecli.render.html import render_html_fragment


class Displayable:
    """A result whose `repr` is the output of its command, including the notices."""

    def build_view(self) -> View:
        """Return the view that the result's command prints."""
        raise NotImplementedError

    def __repr__(self) -> str:
        view = self.build_view()
        view_with_notices = replace(view, blocks=view.list_blocks_with_notices())
        buffer = io.StringIO()
        write_table(view_with_notices, buffer)
        return buffer.getvalue().rstrip()

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return render_html_fragment(self.build_view())
