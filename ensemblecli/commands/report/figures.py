"""The style and the matplotlib helpers that the report's plots share.

Plots are rendered as SVG with text elements instead of glyph outlines, so that the browser's fonts
can display any writing system.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ensemblecli.render.view import escape_control_characters

BLUE = "#2563a8"
GREEN = "#1a7f4b"
RED = "#c0362c"
GRAY = "#7a828c"
UNIT_AXIS_LIMITS = (-0.02, 1.02)
"""The limits of an axis from 0 to 1, with a margin so that lines at either end stay visible."""
MAX_SMALL_HEATMAP_SIZE = 12
"""The most rows that a heatmap can have before its annotations need a smaller font."""

_FIGURE_WIDTH_INCHES = 9.0
_LABEL_SUFFIX_LENGTH = 8
_MAX_UNROTATED_LABEL_LENGTH = 3
_DARK_CELL_THRESHOLD = 0.65
_RC_PARAMS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ens",  # Makes element ids reproducible.
    "text.parse_math": False,  # Labels come from the data, and may contain dollar signs.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Plot:
    """A rendered figure, with its title and caption."""

    title: str
    caption: str
    svg: str
    """An `<svg>` element to embed in HTML."""


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply the report's matplotlib settings inside the block."""
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        # Glyphs that matplotlib's fonts lack do not matter, because the browser draws the text.
        warnings.filterwarnings("ignore", "Glyph")
        yield


def create_figure(
    height: float, row_count: int = 1, column_count: int = 1, **subplot_options: Any
) -> tuple[Figure, Any]:
    """Create a figure that is `height` inches high, and return it with a flat array of its axes."""
    figure = Figure((_FIGURE_WIDTH_INCHES, height), layout="constrained")
    axes_grid = figure.subplots(row_count, column_count, squeeze=False, **subplot_options)
    return figure, axes_grid.ravel()


def create_heatmap(
    intensities: np.ndarray, annotations: np.ndarray, labels: Sequence[str]
) -> tuple[Figure, Any]:
    """Create a square heatmap, and return its figure and axes.

    `intensities`, from 0 to 1, and the strings in `annotations` both have the shape
    `(len(labels), len(labels))`.
    """
    height = min(_FIGURE_WIDTH_INCHES, 2.2 + 0.42 * len(labels))
    figure, (axes,) = create_figure(height)
    axes.imshow(intensities, cmap="Blues", vmin=0, vmax=1.15, interpolation="none")

    tick_labels = [truncate_label(label, max_length=20) for label in labels]
    tick_positions = range(len(tick_labels))
    if max(map(len, tick_labels)) > _MAX_UNROTATED_LABEL_LENGTH:
        axes.set_xticks(tick_positions, tick_labels, rotation=45, ha="right")
    else:
        axes.set_xticks(tick_positions, tick_labels)
    axes.set_yticks(tick_positions, tick_labels)

    font_size = 9 if len(labels) <= MAX_SMALL_HEATMAP_SIZE else 6
    for (row, column), text in np.ndenumerate(annotations):
        if text:
            color = "white" if intensities[row, column] > _DARK_CELL_THRESHOLD else "black"
            axes.text(column, row, text, ha="center", va="center", color=color, size=font_size)
    return figure, axes


def render_plot(figure: Figure, title: str, caption: str) -> Plot:
    """Render `figure` as an SVG element, without the XML prolog and metadata."""
    buffer = io.StringIO()
    omitted_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(buffer, format="svg", metadata=omitted_metadata, dpi=110)
    document = buffer.getvalue()
    return Plot(title, caption, svg=document[document.index("<svg") :])


def truncate_label(label: str, max_length: int = 26) -> str:
    """Escape control characters, and elide the middle of a label longer than `max_length`."""
    label = escape_control_characters(label)
    if len(label) <= max_length:
        return label
    prefix_length = max_length - _LABEL_SUFFIX_LENGTH - 1
    return f"{label[:prefix_length]}…{label[-_LABEL_SUFFIX_LENGTH:]}"
