"""`ens report`: a self-contained HTML page with the tables and plots of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ensemblecli.commands.explain.error_view import build_error_blocks
from ensemblecli.evaluation.boundaries import compute_boundaries
from ensemblecli.evaluation.diversity import compute_diversity
from ensemblecli.evaluation.error_analysis import analyze_errors
from ensemblecli.evaluation.saved_run import Run
from ensemblecli.files import write_atomically
from ensemblecli.metrics import Predictions
from ensemblecli.options import Options
from ensemblecli.render.run import build_result_blocks
from ensemblecli.results.result import Result
from ensemblecli.store.protection import list_run_inputs, protect_inputs
lazy from ensemblecli.commands.report import decision_plots, entry_plots, prediction_plots
lazy from ensemblecli.commands.report.figures import Plot, use_plot_style
lazy from ensemblecli.commands.report.page import render_page
lazy from ensemblecli.evaluation import curves

_MAX_CURVE_ENTRIES = 6


@dataclass(frozen=True)
class ReportOptions:
    """The optional sections of a report. `ensemblecli.report` documents the fields."""

    boundaries: bool = False
    axes: tuple[str, str] | None = None
    by: Sequence[str] = ()
    worst: int = 0


def write_report(
    run: Run,
    output_path: Path,
    report_options: ReportOptions,
    options: Options,
    data: Any,
    trusted_names: Sequence[str],
) -> None:
    """Write the HTML report of `run` to `output_path`.

    `data` is the run's table if it has moved, and otherwise None. `trusted_names` lists the dotted
    paths of the custom metric functions that may run.
    """
    data_sources = data if isinstance(data, list) else [data]
    protect_inputs(output_path, *data_sources, *list_run_inputs(run.file))
    result = run.result
    predictions = run.read_predictions()
    data = run.buffer_stdin(data)
    pick = result.pick or result.entries[0].name

    with write_atomically(output_path) as stream, use_plot_style():
        plots = _plot_entries(result, predictions)
        plots += _plot_predictions(result, predictions, pick)
        if report_options.boundaries or report_options.axes:
            experiment = run.open_trusted_experiment(data, trusted_names)
            entry_names = list(predictions)
            boundaries = compute_boundaries(experiment, entry_names, report_options.axes, options)
            plots.append(decision_plots.plot_decision_regions(boundaries, result.data.classes))

        blocks = build_result_blocks(result)
        if report_options.by or report_options.worst:
            error_analysis = analyze_errors(
                run,
                pick,
                report_options.by,
                report_options.worst,
                data,
                trusted_names,
                options.notify,
            )
            blocks += build_error_blocks(error_analysis)

        stream.write(render_page(result, blocks, plots).encode())


def _plot_entries(result: Result, predictions: dict[str, Predictions]) -> list[Plot]:
    """Plot the gains, fold scores, error correlations and weights, where the run has them."""
    model_predictions = {
        entry.name: predictions[entry.name] for entry in result.entries if not entry.members
    }
    model_pairs, _ = compute_diversity(model_predictions)
    plots = [
        entry_plots.plot_gains(result),
        entry_plots.plot_fold_scores(result),
        entry_plots.plot_error_correlations(model_pairs, result),
        entry_plots.plot_weights(result),
    ]
    return [plot for plot in plots if plot is not None]


def _plot_predictions(
    result: Result, predictions: dict[str, Predictions], pick: str
) -> Iterator[Plot]:
    """Yield the plots of the out-of-fold predictions that apply to the run's task."""
    spec = result.typed_spec
    pick_predictions = predictions[pick]

    if result.data.classes:
        other_names = [name for name in predictions if name != pick]
        entry_names = [pick, *other_names][:_MAX_CURVE_ENTRIES]
        curves_by_entry = {name: curves.compute_curves(predictions[name]) for name in entry_names}
        yield prediction_plots.plot_curves(curves_by_entry, result.data.positive)

        counts, class_codes = curves.compute_confusion_matrix(pick_predictions)
        yield prediction_plots.plot_confusion_matrix(pick, counts, class_codes, result.data.classes)
    else:
        y_pred, residuals = curves.compute_residuals(pick_predictions)
        yield prediction_plots.plot_residuals(pick, y_pred, residuals)

    if result.data.positive is not None:
        threshold_curves = decision_plots.compute_threshold_curves(pick_predictions, spec.payoff)
        yield decision_plots.plot_threshold_curves(result[pick], threshold_curves, spec.threshold)
    if spec.interval:
        yield prediction_plots.plot_intervals(pick, pick_predictions, spec.interval)
