"""Tables and CSV records of an error analysis, for `ens explain` and `ens report`."""

from collections.abc import Iterator
from typing import Any

from ensemblecli.evaluation.error_analysis import ErrorAnalysis
from ensemblecli.render.estimates import build_segment_blocks, build_segment_records
from ensemblecli.render.view import Block, NumberFormatter, Table


def build_error_blocks(analysis: ErrorAnalysis) -> Iterator[Block]:
    """Yield the scores by segment and the rows with the largest errors, where present."""
    entry_name = str(analysis.failures_of)
    yield from build_segment_blocks(entry_name, analysis.segment_metrics, analysis.segments)
    if analysis.worst:
        yield _build_largest_error_table(analysis)


def build_error_records(analysis: ErrorAnalysis) -> list[dict[str, Any]]:
    """Return the CSV records of both tables, each with its table's name under `table`."""
    segment_records = build_segment_records(analysis.segments)
    records = [{"table": "segments", **record} for record in segment_records]
    records += [{"table": "worst", **row.model_dump()} for row in analysis.worst]
    return records


def _build_largest_error_table(analysis: ErrorAnalysis) -> Table:
    is_classification = isinstance(analysis.worst[0].truth, str)
    has_ids = analysis.worst[0].id is not None
    formatter = NumberFormatter(row.error for row in analysis.worst)

    def format_target_value(value: str | float | None) -> str:
        if isinstance(value, float):
            return formatter.format(value)
        return value or "abstained"

    table_rows = []
    for row in analysis.worst:
        values = [str(row.row)]
        if has_ids:
            values.append(row.id or "")
        values += [format_target_value(row.truth), format_target_value(row.prediction)]
        if is_classification:
            values.append(f"{1 - row.error:.4f}")
        else:
            values.append(formatter.format(row.error, signed=True))
        table_rows.append(values)

    header = ["row", "id"] if has_ids else ["row"]
    header += ["truth", "prediction", "probability of the truth" if is_classification else "error"]
    text_headings = {"id", "truth", "prediction"} if is_classification else {"id"}
    text_columns = tuple(index for index, heading in enumerate(header) if heading in text_headings)
    title = f"Largest errors of {analysis.failures_of}"
    return Table(header, table_rows, title=title, text_columns=text_columns)
