"""The result of `ens score`, and its view."""

from typing import Any

from ensemblecli.commands.compare.view import build_gate_blocks
from ensemblecli.errors import format_count
from ensemblecli.render.displayable import Displayable
from ensemblecli.render.estimates import build_segment_blocks, build_segment_records
from ensemblecli.render.run import format_metric_heading
from ensemblecli.render.view import GAIN_HEADER, Block, Note, NumberFormatter, Table, View
from ensemblecli.results.estimates import Estimate, Segment
from ensemblecli.results.gates import GateResult
from ensemblecli.results.result import Gain, MetricInfo, Record


class BaselineScores(Record):
    """The scores of the baseline model, on the same rows as the candidate's."""

    model: str
    scores: dict[str, Estimate]
    gains: dict[str, Gain]
    """The candidate's gain over the baseline, by metric. Positive is better."""


class ScoreResult(Displayable, Record):
    """The scores and gate results of a saved model on a labeled table."""

    model: str
    entry: str
    data: str
    """The table's file name."""
    target: str
    rows: int
    """The number of scored rows."""
    metrics: list[MetricInfo]
    """The scored metrics. The gates apply to the first."""
    scores: dict[str, Estimate]
    against: BaselineScores | None
    by: str | None
    """The first of the columns that define `segments`, if any. Each segment names its own."""
    segments: list[Segment]
    passed: bool
    """Whether every gate passed."""
    gates: list[GateResult]
    notices: list[str]

    def build_view(self) -> View:
        blocks: list[Block] = [_build_headline(self), _build_score_table(self)]
        if self.against:
            blocks.append(_build_baseline_table(self, self.against))
        blocks += build_segment_blocks(self.model, self.metrics, self.segments)
        blocks += build_gate_blocks(self.gates)

        records = [*_build_score_records(self), *build_segment_records(self.segments)]
        return View(blocks=blocks, data=self.model_dump(), records=records, notices=self.notices)


def _build_headline(result: ScoreResult) -> Note:
    parts = [
        result.data,
        format_count(result.rows, "row"),
        result.target,
        f"{result.entry} in {result.model}",
    ]
    return Note(" · ".join(parts), tone="muted")


def _build_score_table(result: ScoreResult) -> Table:
    rows = []
    for metric in result.metrics:
        score = result.scores[metric.name]
        formatter = NumberFormatter([score.mean])
        interval = formatter.format_interval(score.low, score.high)
        rows.append([format_metric_heading(metric), formatter.format(score.mean), interval])
    return Table(["metric", "score", "95% interval"], rows)


def _build_baseline_table(result: ScoreResult, baseline: BaselineScores) -> Table:
    rows = []
    for metric in result.metrics:
        baseline_score = baseline.scores[metric.name].mean
        candidate_score = result.scores[metric.name].mean
        formatter = NumberFormatter([baseline_score, candidate_score])
        rows.append(
            [
                format_metric_heading(metric),
                formatter.format(baseline_score),
                formatter.format(candidate_score),
                *formatter.format_gain(baseline.gains[metric.name]),
            ]
        )
    title = f"Against {baseline.model}, on the same rows (a positive gain is better)"
    return Table(["metric", "old", "new", *GAIN_HEADER], rows, title=title, text_columns=(0, 5))


def _build_score_records(result: ScoreResult) -> list[dict[str, Any]]:
    records = []
    for metric_name, score in result.scores.items():
        record = {"metric": metric_name, **score.model_dump(), "rows": result.rows}
        if result.against:
            gain = result.against.gains[metric_name]
            record |= {
                "baseline": result.against.scores[metric_name].mean,
                "gain": gain.gain,
                "gain_low": gain.low,
                "gain_high": gain.high,
                "verdict": gain.verdict,
            }
        records.append(record)
    return records
