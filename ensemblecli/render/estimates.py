"""Tables and CSV records of scores by segment."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from ensemblecli.render.run import format_metric_heading
from ensemblecli.render.view import Block, Note, NumberFormatter, Table
from ensemblecli.results.estimates import Segment
from ensemblecli.results.result import MetricInfo

_UNCERTAINTY_NOTE = Note(
    "? marks an uncertain score: the segment has few rows, or few outside its majority class.",
    tone="muted",
)


def build_segment_blocks(
    entry_name: str, metrics: Sequence[MetricInfo], segments: Sequence[Segment]
) -> Iterator[Block]:
    """Yield a table of scores for each column's segments, and a footnote if any is uncertain."""
    for column_name, column_segments in groupby(segments, key=lambda segment: segment.by):
        yield _build_segment_table(entry_name, column_name, metrics, list(column_segments))
    if any(segment.uncertain for segment in segments):
        yield _UNCERTAINTY_NOTE


def _build_segment_table(
    entry_name: str, column_name: str, metrics: Sequence[MetricInfo], segments: Sequence[Segment]
) -> Table:
    """Build the table of one column's segments. Only the first metric has a confidence interval."""
    primary_metric, *other_metrics = metrics
    formatters = {
        metric.name: NumberFormatter(segment.scores[metric.name].mean for segment in segments)
        for metric in metrics
    }
    primary_formatter = formatters[primary_metric.name]

    rows = []
    for segment in segments:
        primary_score = segment.scores[primary_metric.name]
        row = [
            f"{segment.segment} ?" if segment.uncertain else segment.segment,
            f"{segment.rows:,}",
            primary_formatter.format(primary_score.mean),
            primary_formatter.format_interval(primary_score.low, primary_score.high),
        ]
        for metric in other_metrics:
            row.append(formatters[metric.name].format(segment.scores[metric.name].mean))
        rows.append(row)

    header = [column_name, "rows", format_metric_heading(primary_metric), "95% interval"]
    header += map(format_metric_heading, other_metrics)
    return Table(header, rows, title=f"Scores of {entry_name} by {column_name}")


def build_segment_records(segments: Sequence[Segment]) -> list[dict[str, Any]]:
    """Return one CSV record per segment and metric."""
    records = []
    for segment in segments:
        segment_fields = segment.model_dump(exclude={"scores", "by"})
        for metric_name, score in segment.scores.items():
            score_fields = {"metric": metric_name, **score.model_dump()}
            records.append({**segment_fields, **score_fields, "by": segment.by})
    return records
