"""The report's plots of out-of-fold predictions against the true values."""

import numpy as np

from ensemblecli.commands.report.figures import (
    BLUE,
    MAX_SMALL_HEATMAP_SIZE,
    RED,
    UNIT_AXIS_LIMITS,
    Plot,
    create_figure,
    create_heatmap,
    render_plot,
    truncate_label,
)
from ensemblecli.evaluation.curves import Curves
from ensemblecli.metrics import METRICS, Predictions

_MAX_INTERVAL_ROWS = 300


def plot_curves(curves_by_entry: dict[str, Curves], positive_label: str | None) -> Plot:
    """Plot each entry's ROC, precision-recall and calibration curves.

    `positive_label` is None for a multiclass task.
    """
    figure, panels = create_figure(height=3.7, column_count=3)
    roc_axes, precision_recall_axes, calibration_axes = panels
    for axes in (roc_axes, calibration_axes):
        axes.plot([0, 1], [0, 1], color="#c8ccd1", linewidth=0.8)

    # An entry has the same color in every panel, so one panel's lines suffice for the legend.
    legend_lines = []
    for curves in curves_by_entry.values():
        roc_axes.plot(*curves.roc, linewidth=1.2)
        precision_recall_axes.plot(*curves.precision_recall, linewidth=1.2, drawstyle="steps-pre")
        legend_lines += calibration_axes.plot(*curves.calibration, linewidth=1.2)

    roc_axes.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
    precision_recall_axes.set(title="Precision and recall", xlabel="recall", ylabel="precision")
    calibration_axes.set(
        title="Calibration", xlabel="predicted probability", ylabel="observed frequency"
    )
    for axes in panels:
        axes.set(xlim=UNIT_AXIS_LIMITS, ylim=UNIT_AXIS_LIMITS)
    labels = [truncate_label(name) for name in curves_by_entry]
    figure.legend(legend_lines, labels, loc="outside lower center", ncols=min(3, len(labels)))

    if positive_label:
        caption = f"The positive class is {positive_label}."
    else:
        caption = "One-vs-rest, pooled over all classes."
    return render_plot(figure, "Ranking and calibration", caption)


def plot_confusion_matrix(
    entry_name: str, counts: np.ndarray, class_codes: np.ndarray, classes: list[str]
) -> Plot:
    """Plot `counts`, whose rows (true) and columns (predicted) are the classes in `class_codes`."""
    row_fractions = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    annotations = np.where(counts > 0, counts.astype(str), "")
    if len(class_codes) > MAX_SMALL_HEATMAP_SIZE:  # The cells are too small for four digits.
        annotations = np.where(counts >= 1000, np.char.mod("%.0fk", counts / 1000), annotations)

    labels = [classes[code] for code in class_codes]
    figure, axes = create_heatmap(np.sqrt(row_fractions), annotations, labels)
    axes.set(xlabel="predicted", ylabel="true")

    caption = f"Out-of-fold predictions of {entry_name}"
    if len(class_codes) < len(classes):
        caption += f", for the {len(class_codes)} most frequent classes"
    return render_plot(figure, "Confusion matrix", f"{caption}.")


def plot_residuals(entry_name: str, y_pred: np.ndarray, residuals: np.ndarray) -> Plot:
    """Plot the residuals against the predictions, next to their histogram."""
    figure, (scatter_axes, histogram_axes) = create_figure(
        height=3.4, column_count=2, width_ratios=[2, 1], sharey=True
    )
    scatter_axes.axhline(0, color="black", linewidth=0.8)
    scatter_axes.scatter(
        y_pred, residuals, s=7, color=BLUE, alpha=0.4, linewidths=0, rasterized=True
    )
    scatter_axes.set(xlabel="predicted", ylabel="true − predicted")
    histogram_axes.hist(residuals, bins=40, orientation="horizontal", color=BLUE)
    histogram_axes.set_xlabel("rows")

    caption = f"Out-of-fold residuals of {entry_name}, for {len(y_pred):,} rows."
    return render_plot(figure, "Residuals", caption)


def plot_intervals(entry_name: str, predictions: Predictions, nominal_coverage: float) -> Plot:
    """Plot the prediction intervals and true values of a random sample of rows."""
    rng = np.random.default_rng(0)
    row_indices = rng.permutation(len(predictions.y_true))[:_MAX_INTERVAL_ROWS]
    prediction_order = np.argsort(predictions.values[row_indices])
    sample = predictions.take(row_indices[prediction_order])
    assert sample.bounds is not None
    lower_bounds, upper_bounds = sample.bounds.T
    is_covered = (lower_bounds <= sample.y_true) & (sample.y_true <= upper_bounds)

    figure, (axes,) = create_figure(height=3.6)
    positions = np.arange(len(row_indices))
    axes.vlines(positions, lower_bounds, upper_bounds, color=BLUE, alpha=0.3)
    axes.plot(positions, sample.values, color=BLUE, linewidth=1)
    axes.scatter(positions, sample.y_true, s=7, c=np.where(is_covered, "black", RED), linewidths=0)
    axes.set(xlabel=f"{len(row_indices):,} rows, sorted by prediction", xticks=[])

    coverage = METRICS["interval_coverage"](predictions)
    caption = (
        f"The {nominal_coverage:.0%} intervals of {entry_name} cover {coverage:.1%} of all rows, "
        "out of fold. Dots are true values, and red dots lie outside their interval."
    )
    return render_plot(figure, "Prediction intervals", caption)
