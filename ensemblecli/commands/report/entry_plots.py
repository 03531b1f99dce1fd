"""The report's plots that compare entries: gains, fold scores, error correlations and weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ensemblecli.commands.report.figures import (
    BLUE,
    GRAY,
    GREEN,
    RED,
    Plot,
    create_figure,
    create_heatmap,
    render_plot,
    truncate_label,
)
from ensemblecli.evaluation.diversity import ModelPair
from ensemblecli.render.run import format_metric_heading
from ensemblecli.results.result import Result

_MAX_PLOT_ROWS = 40
_MAX_CORRELATED_MODELS = 20
_MAX_FOLD_LINES = 50
_VERDICT_COLORS = {"better": GREEN, "worse": RED, "unclear": GRAY, "identical": GRAY}


def plot_gains(result: Result) -> Plot | None:
    """Plot the ensembles' gains with their intervals, or return None if there are no gains."""
    labels = []
    gains = []
    for ensemble in result.ensembles:
        for reference_name, gain in ensemble.versus.items():
            labels.append(f"{truncate_label(ensemble.name)} over {truncate_label(reference_name)}")
            gains.append(gain)
    if not gains:
        return None

    figure, axes = _create_row_figure(labels[:_MAX_PLOT_ROWS])
    axes.axvline(0, color="black", linewidth=0.8)
    for row, gain in enumerate(gains[:_MAX_PLOT_ROWS]):
        color = _VERDICT_COLORS[gain.verdict]
        axes.plot([gain.low, gain.high], [row, row], color=color, linewidth=2)
        axes.plot([gain.gain], [row], "o", color=color)
    axes.set_xlabel(f"gain in {result.metric}")

    caption = "Lines are 95% intervals. A gray interval includes zero, so its gain may be noise."
    caption += _describe_truncation(len(gains), _MAX_PLOT_ROWS)
    return render_plot(figure, "Gains", caption)


def plot_fold_scores(result: Result) -> Plot:
    """Plot each entry's primary metric on every fold, and its mean."""
    entries = result.entries[:_MAX_PLOT_ROWS]
    scores = [entry.scores[result.metric] for entry in entries]
    fold_scores = np.array([score.folds for score in scores], dtype=float)
    mean_scores = np.array([score.mean for score in scores], dtype=float)

    figure, axes = _create_row_figure([truncate_label(entry.name) for entry in entries])
    rows = range(len(entries))
    fold_lines = fold_scores[:, :_MAX_FOLD_LINES]
    axes.plot(fold_lines, rows, "o-", color=BLUE, alpha=0.3, markersize=4, linewidth=0.7)
    axes.plot(mean_scores, rows, "D", color="black", markersize=5)
    axes.set_xlabel(format_metric_heading(result.metrics[0]))

    caption = "Each line joins one fold's scores. Diamonds are means."
    caption += _describe_truncation(len(result.entries), _MAX_PLOT_ROWS)
    return render_plot(figure, "Scores by fold", caption)


def plot_error_correlations(pairs: list[ModelPair], result: Result) -> Plot | None:
    """Plot the correlation matrix of the models' errors, or return None if there are no pairs."""
    paired_names = {name for pair in pairs for name in (pair.first, pair.second)}
    model_names = [entry.name for entry in result.entries if entry.name in paired_names]
    if not model_names:
        return None

    displayed_names = model_names[:_MAX_CORRELATED_MODELS]
    correlations = _build_correlation_matrix(pairs, displayed_names)
    intensities = correlations.clip(min=0) ** 3  # Cubing separates the values near 1.
    figure, _ = create_heatmap(intensities, np.char.mod("%.2f", correlations), displayed_names)

    caption = "Models with highly correlated errors gain little from being combined."
    caption += _describe_truncation(len(model_names), _MAX_CORRELATED_MODELS)
    return render_plot(figure, "Error correlation", caption)


def plot_weights(result: Result) -> Plot | None:
    """Plot the members' weights in each ensemble, or return None if there are no weights."""
    labels = []
    weights = []
    for entry in result.entries:
        for member_name, weight in entry.weights.items():
            labels.append(f"{truncate_label(entry.name)}: {truncate_label(member_name)}")
            weights.append(weight)
    if not weights:
        return None

    means = [weight.mean for weight in weights[:_MAX_PLOT_ROWS]]
    stds = [weight.std for weight in weights[:_MAX_PLOT_ROWS]]
    figure, axes = _create_row_figure(labels[:_MAX_PLOT_ROWS])
    axes.barh(range(len(means)), means, height=0.6, xerr=stds, color=BLUE)

    caption = "Each member's weight or meta coefficient, and its standard deviation over the folds."
    caption += _describe_truncation(len(weights), _MAX_PLOT_ROWS)
    return render_plot(figure, "Weights", caption)


def _build_correlation_matrix(pairs: list[ModelPair], model_names: list[str]) -> np.ndarray:
    """Build the symmetric matrix for `model_names`, with NaN for an undefined correlation."""
    indices = {name: index for index, name in enumerate(model_names)}
    correlations = np.eye(len(model_names))
    for pair in pairs:
        if pair.first in indices and pair.second in indices:
            correlation = np.nan if pair.correlation is None else pair.correlation
            correlations[indices[pair.first], indices[pair.second]] = correlation
            correlations[indices[pair.second], indices[pair.first]] = correlation
    return correlations


def _create_row_figure(labels: Sequence[str]) -> tuple[Figure, Any]:
    """Create a figure and its axes, with one row per label from top to bottom."""
    figure, (axes,) = create_figure(height=0.8 + 0.26 * len(labels))
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="x", color="#e6e8eb")
    axes.set_axisbelow(True)
    return figure, axes


def _describe_truncation(item_count: int, max_items: int) -> str:
    """Return a sentence to append to a caption if the plot omits items, or an empty string."""
    if item_count <= max_items:
        return ""
    return f" Showing the first {max_items} of {item_count:,}."
