"""Tables, notes and CSV records for the result of a run."""

from typing import Any

from ensemblecli.errors import format_count, format_list
from ensemblecli.render.view import (
    GAIN_HEADER,
    PICK_MARKER,
    Block,
    Note,
    NumberFormatter,
    Table,
    View,
)
from ensemblecli.results.result import CvInfo, DataInfo, Entry, MetricInfo, Result
from ensemblecli.results.verdict import format_verdict

_ENTRY_HEADING = "  entry"
"""The heading of the entry column, indented past the pick marker."""
_DUMMY_KIND = "dummy baseline"
_LEARNED_VALUE_TEMPLATES = {
    "threshold": "threshold {mean:.3f} ± {std:.3f}",
    "rounds": "stopped after {mean:.0f} ± {std:.0f} rounds",
    "coverage": "coverage {mean:.1%} ± {std:.1%} (abstentions count as errors)",
    "out_of_bag": "out-of-bag score {mean:.4f} ± {std:.4f}",
}


def build_result_view(result: Result, footer: str) -> View:
    """Build the output of `ens run`, which ends with the line `footer`."""
    return View(
        blocks=[*build_result_blocks(result), Note(footer, tone="muted")],
        data=result.model_dump(),
        records=[_build_entry_record(result, entry) for entry in result.entries],
        notices=result.notices,
    )


def build_result_blocks(result: Result) -> list[Block]:
    """Build the headline, the tables, the failures and the verdict of a run."""
    blocks: list[Block] = [build_headline(result.task, result.data, result.cv)]
    if result.entries:
        tables = [
            _build_score_table(result),
            _build_test_score_table(result),
            _build_gain_table(result),
            _build_learned_parameter_table(result),
        ]
        blocks += [table for table in tables if table is not None]
    blocks += [Note(str(failure), tone="bad") for failure in result.failures]

    blocks.append(Note(format_verdict(result), tone="strong"))
    return blocks


def build_headline(task: str, data: DataInfo, cv: CvInfo | None = None) -> Note:
    """Build the one-line summary of the data, the task and, if given, the cross-validation."""
    target_summary = f"{data.target}: {task}"
    if data.positive is not None:
        positive_fraction = data.positive_share or 0
        target_summary += f", positive = {data.positive} ({positive_fraction:.0%})"
    elif data.classes:
        target_summary += f", {len(data.classes)} classes"
    elif data.target_unit:
        target_summary += f", in {data.target_unit}"

    parts = [
        data.file,
        format_count(data.rows, "row"),
        format_count(len(data.columns), "feature"),
        target_summary,
    ]
    if cv:
        parts.append(cv.design)
    return Note(" · ".join(parts), tone="muted")


def format_metric_direction(metric_name: str, higher_is_better: bool) -> str:
    """Append an arrow to `metric_name` that points toward better scores."""
    arrow = "↑" if higher_is_better else "↓"
    return f"{metric_name} {arrow}"


def format_metric_heading(metric: MetricInfo) -> str:
    """Format a metric's column heading, such as "roc_auc ↑"."""
    return format_metric_direction(metric.name, metric.higher_is_better)


def format_fit_summary(fit_counts: dict[str, int], seconds: float) -> str:
    """Format the numbers of trained and cached fits, and the elapsed time."""
    summary = format_count(fit_counts["trained"], "fit")
    if fit_counts["cached"]:
        summary += f" ({fit_counts['cached']:,} more from the cache)"
    return f"{summary} in {seconds:.1f} s."


def _make_score_formatter(result: Result, metric_name: str) -> NumberFormatter:
    return NumberFormatter(entry.scores[metric_name].mean for entry in result.entries)


def _format_entry_name(result: Result, entry: Entry) -> str:
    marker = PICK_MARKER if entry.name == result.pick else " "
    return f"{marker} {entry.name}"


def _build_score_table(result: Result) -> Table:
    """Build the table of mean scores, with the standard deviation of the primary metric."""
    formatters = {
        metric.name: _make_score_formatter(result, metric.name) for metric in result.metrics
    }
    rows = []
    for entry in result.entries:
        short_kind = entry.kind.rpartition(".")[2]  # A custom class's kind is its dotted path.
        row = [_format_entry_name(result, entry), short_kind]
        for metric_name, formatter in formatters.items():
            score = entry.scores[metric_name]
            if metric_name == result.metric and result.cv.folds > 1:
                row.append(formatter.format_spread(score.mean, score.std))
            else:
                row.append(formatter.format(score.mean))
        rows.append(row)
    if result.dummy_score is not None:
        dummy_score = formatters[result.metric].format(result.dummy_score)
        other_scores = [""] * (len(result.metrics) - 1)
        rows.append(["", _DUMMY_KIND, dummy_score, *other_scores])

    header = [_ENTRY_HEADING, "kind", *map(format_metric_heading, result.metrics)]
    return Table(header, rows, text_columns=(0, 1))


def _build_test_score_table(result: Result) -> Table | None:
    """Build the table of scores on `data.test`, or return None if the run had no test file."""
    metric_names = list(result.entries[0].test)
    if not metric_names:
        return None

    formatters = {name: _make_score_formatter(result, name) for name in metric_names}
    rows = []
    for entry in result.entries:
        scores = [formatters[name].format(entry.test[name]) for name in metric_names]
        rows.append([_format_entry_name(result, entry), *scores])

    header = [_ENTRY_HEADING, *map(format_metric_heading, result.metrics)]
    return Table(header, rows, title="On the test file")


def _build_gain_table(result: Result) -> Table | None:
    """Build the table of the ensembles' gains, or return None if there are none."""
    formatter = _make_score_formatter(result, result.metric)
    rows = []
    for entry in result.entries:
        for index, reference_name in enumerate(_list_gain_references(entry)):
            label = entry.name if index == 0 else ""
            gain = entry.versus[reference_name]
            rows.append([label, reference_name, *formatter.format_gain(gain)])
    if not rows:
        return None

    return Table(
        ["ensemble", "over", *GAIN_HEADER],
        rows,
        title=f"Gain in {result.metric} (positive is better)",
        text_columns=(0, 1, 4),
        key_column_count=2,
    )


def _list_gain_references(entry: Entry) -> list[str]:
    """List the entries to show a gain over: all for an ensemble, and only its base for a model."""
    if entry.members:
        return list(entry.versus)
    if entry.base and entry.base in entry.versus:
        return [entry.base]
    return []


def _build_learned_parameter_table(result: Result) -> Table | None:
    """Build the table of learned weights and parameters, or return None if there are none."""
    rows = []
    for entry in result.entries:
        for index, description in enumerate(_describe_learned_parameters(entry)):
            label = entry.name if index == 0 else ""
            rows.append([label, description])
    if not rows:
        return None
    return Table(["entry", "averaged over the folds"], rows, title="Learned", text_columns=(0, 1))


def _describe_learned_parameters(entry: Entry) -> list[str]:
    descriptions = []

    distinct_weights = {round(weight.mean, 9) for weight in entry.weights.values()}
    if len(distinct_weights) > 1:
        weights = [f"{member} {weight.mean:z.2f}" for member, weight in entry.weights.items()]
        descriptions.append(f"weights {', '.join(weights)}")

    if entry.chosen:
        candidates = [f"{candidate} ({weight:.0%})" for candidate, weight in entry.chosen.items()]
        descriptions.append(f"chose {format_list(candidates, max_items=3)}")

    for name, spread in entry.learned.items():
        template = _LEARNED_VALUE_TEMPLATES[name]
        descriptions.append(template.format(mean=spread.mean, std=spread.std))
    return descriptions


def _build_entry_record(result: Result, entry: Entry) -> dict[str, Any]:
    """Build an entry's CSV record, which includes only the first of its gains."""
    record: dict[str, Any] = {"entry": entry.name, "kind": entry.kind}
    for metric_name, score in entry.scores.items():
        record[metric_name] = score.mean
        record[f"{metric_name}_std"] = score.std
    for metric_name, test_score in entry.test.items():
        record[f"{metric_name}_test"] = test_score
    record["pick"] = entry.name == result.pick

    reference_name = next(iter(entry.versus), None)
    record["versus"] = reference_name
    if reference_name:
        record |= entry.versus[reference_name].model_dump()
    return record
