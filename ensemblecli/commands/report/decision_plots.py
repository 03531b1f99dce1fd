"""The report's plots of decision thresholds and decision regions."""

import math
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ensemblecli.commands.report.figures import (
    GRAY,
    GREEN,
    UNIT_AXIS_LIMITS,
    Plot,
    create_figure,
    render_plot,
    truncate_label,
)
from ensemblecli.evaluation.boundaries import Boundaries
from ensemblecli.metrics import Predictions, count_positives_by_threshold
from ensemblecli.results.result import Entry
from ensemblecli.spec.schema import Payoff

_THRESHOLDS = np.linspace(0, 1, 401)
_DEFAULT_THRESHOLD = 0.5
_MAX_PANEL_COLUMNS = 3
_MAX_LEGEND_CLASSES = 30


@dataclass(frozen=True)
class ThresholdCurves:
    """The metrics of a binary classifier, each as an array with one value per threshold."""

    precision: np.ndarray
    recall: np.ndarray
    positive_rate: np.ndarray
    """The weighted fraction of the rows that is predicted positive."""
    profit: np.ndarray | None
    """The mean profit per row, or None if the spec has no `payoff`."""


def compute_threshold_curves(predictions: Predictions, payoff: Payoff | None) -> ThresholdCurves:
    """Compute the metrics of binary `predictions` at evenly spaced thresholds from 0 to 1."""
    is_positive = predictions.y_true == predictions.positive
    probabilities = predictions.values[:, predictions.positive]
    weights = predictions.weight / predictions.weight.sum()
    cumulative_tp, cumulative_fp, distinct_probabilities = count_positives_by_threshold(
        is_positive, probabilities, weights
    )
    positive_weight = cumulative_tp[-1]
    negative_weight = cumulative_fp[-1]

    # The probabilities are in descending order, so negating them lets `searchsorted` count those
    # at or above each threshold. The prepended 0 is for a threshold that none of them reaches.
    counts_above = np.searchsorted(-distinct_probabilities, -_THRESHOLDS, side="right")
    tp = np.append(0, cumulative_tp)[counts_above]
    fp = np.append(0, cumulative_fp)[counts_above]

    profit = None
    if payoff:
        outcomes = {"tp": tp, "fp": fp, "fn": positive_weight - tp, "tn": negative_weight - fp}
        profit = np.sum([amount * outcomes[outcome] for outcome, amount in payoff], axis=0)

    with np.errstate(invalid="ignore"):  # Precision is NaN where no row is predicted positive.
        precision = tp / (tp + fp)
        recall = tp / positive_weight
    return ThresholdCurves(precision=precision, recall=recall, positive_rate=tp + fp, profit=profit)


def plot_threshold_curves(entry: Entry, curves: ThresholdCurves, spec_threshold: object) -> Plot:
    """Plot `curves`, and mark the threshold that `entry` uses.

    `spec_threshold` is the spec's `threshold`: a number, a request to tune it, or None.
    """
    figure, panels = create_figure(height=3.4, column_count=1 if curves.profit is None else 2)
    if curves.profit is not None:
        profit_axes = panels[0]
        profit_axes.axhline(0, color="black", linewidth=0.8)
        profit_axes.plot(_THRESHOLDS, curves.profit, color=GREEN)
        profit_axes.set(title="Profit", ylabel="profit per row")

    rate_axes = panels[-1]
    rate_axes.plot(_THRESHOLDS, curves.precision, label="precision")
    rate_axes.plot(_THRESHOLDS, curves.recall, label="recall")
    rate_axes.plot(_THRESHOLDS, curves.positive_rate, label="rows predicted positive", color=GRAY)
    rate_axes.set(title="Precision and recall", ylim=UNIT_AXIS_LIMITS)
    figure.legend(loc="outside lower center", ncols=3)

    threshold = _resolve_threshold(entry, spec_threshold)
    for axes in panels:
        axes.axvline(threshold, color="black", linewidth=0.8, linestyle="--")
        axes.set(xlabel="threshold", xlim=(0, 1))

    caption = (
        f"Out-of-fold predictions of {entry.name}. The dashed line is its threshold, "
        f"{threshold:.3g}. A curve's maximum is slightly optimistic, because it is selected on "
        "these same rows."
    )
    return render_plot(figure, "Choosing a threshold", caption)


def _resolve_threshold(entry: Entry, spec_threshold: object) -> float:
    tuned_threshold = entry.learned.get("threshold")
    if tuned_threshold:
        return tuned_threshold.mean
    if isinstance(spec_threshold, float):
        return spec_threshold
    return _DEFAULT_THRESHOLD


def plot_decision_regions(boundaries: Boundaries, classes: list[str] | None) -> Plot:
    """Plot each entry's predictions over a plane, with the training points on top.

    `classes` is None for regression.
    """
    panel_count = len(boundaries.regions)
    column_count = min(_MAX_PANEL_COLUMNS, panel_count)
    row_count = math.ceil(panel_count / column_count)
    row_height = 2.6 if column_count == _MAX_PANEL_COLUMNS else 3.8
    figure, panels = create_figure(0.9 + row_count * row_height, row_count, column_count)

    y_true = boundaries.y_true
    color_scale: dict[str, Any]
    if classes:
        palette = _build_class_palette(len(classes))
        color_scale = {"cmap": ListedColormap(palette), "vmin": -0.5, "vmax": len(classes) - 0.5}
        _add_class_legend(figure, classes, palette)
    else:
        color_scale = {"cmap": "viridis", "vmin": y_true.min(), "vmax": y_true.max()}

    marker_size = 14 if len(y_true) < 500 else 4
    for axes, (entry_name, grid) in zip(panels, boundaries.regions.items(), strict=False):
        axes.imshow(
            grid,
            extent=boundaries.extent,
            origin="lower",
            aspect="auto",
            alpha=0.35,
            interpolation="none",
            **color_scale,
        )
        axes.scatter(
            *boundaries.points.T,
            s=marker_size,
            c=y_true,
            linewidths=0,
            rasterized=True,
            **color_scale,
        )
        axes.set_title(truncate_label(entry_name))
    for unused_axes in panels[panel_count:]:
        unused_axes.set_visible(False)

    figure.supxlabel(truncate_label(boundaries.axis_labels[0], max_length=60), size=9)
    figure.supylabel(truncate_label(boundaries.axis_labels[1], max_length=40), size=9)
    caption = "Each entry is retrained on only these two dimensions."
    return render_plot(figure, "Decision regions", caption)


def _build_class_palette(class_count: int) -> np.ndarray:
    """Return RGBA colors of shape `(class_count, 4)`."""
    categorical_colormap = matplotlib.colormaps["tab10"]
    if class_count <= categorical_colormap.N:
        return categorical_colormap(range(class_count))
    return matplotlib.colormaps["turbo"](np.linspace(0, 1, class_count))


def _add_class_legend(figure: Figure, classes: list[str], palette: np.ndarray) -> None:
    colors = palette[:_MAX_LEGEND_CLASSES]
    markers = [Line2D([], [], marker="o", linestyle="", color=color) for color in colors]
    labels = [truncate_label(label, max_length=16) for label in classes[:_MAX_LEGEND_CLASSES]]
    figure.legend(markers, labels, loc="outside upper center", ncols=min(6, len(markers)))
