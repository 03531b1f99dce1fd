"""The result of `ens check`, and its view."""

import numpy as np

from ensemblecli.data.columns.column import Column, compute_feature_ranges
from ensemblecli.data.columns.drift import get_primary_values
from ensemblecli.data.columns.notations import suggest_column_type
from ensemblecli.errors import format_count, format_list
from ensemblecli.evaluation.run_metadata import build_cv_info, build_data_info
from ensemblecli.metrics import Task
from ensemblecli.planning.experiment import Experiment
from ensemblecli.planning.plan import iter_fits
from ensemblecli.render.displayable import Displayable
from ensemblecli.render.run import build_headline
from ensemblecli.render.view import Block, Note, Table, View
from ensemblecli.results.result import CvInfo, DataInfo, Record


class ColumnInfo(Record):
    """The description of how a column was read."""

    name: str
    read_as: str
    """A feature's type, or the reason why the column is not a feature."""
    missing: int | None = None
    """The number of missing values, or None if the column is not a feature."""
    detail: str = ""
    """A summary of the values, such as their range or the first levels."""
    unit: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    might_be: str | None = None
    """Another type that the values would parse as, which `data.types` can select."""
    also_read_as: str | None = None
    """`category` if models also get the column as one, because its parse is lossy or a guess."""
    also_detail: str = ""


class CheckResult(Displayable, Record):
    """The description of how a spec and its data were interpreted."""

    name: str
    task: Task
    metrics: list[str]
    data: DataInfo
    cv: CvInfo
    columns: list[ColumnInfo]
    entries: list[str]
    fits: dict[str, int]
    """The maximum number of fits that a run needs, under the key `planned`."""
    notices: list[str]

    def build_view(self) -> View:
        entries = format_list(self.entries, max_items=30)
        metrics = format_list(self.metrics, max_items=20)
        planned_fits = format_count(self.fits["planned"], "fit")
        blocks: list[Block] = [
            build_headline(self.task, self.data, self.cv),
            _build_column_table(self.columns),
            Note(f"Entries: {entries}. Metrics: {metrics}."),
            Note(f"All checks passed. A run needs at most {planned_fits}.", tone="strong"),
        ]
        records = [column.model_dump() for column in self.columns]
        return View(blocks=blocks, data=self.model_dump(), records=records, notices=self.notices)


def _build_column_table(columns: list[ColumnInfo]) -> Table:
    rows = []
    for column in columns:
        missing_count = "" if column.missing is None else f"{column.missing:,}"
        value_summary = column.detail or column.unit or ""
        rows.append([column.name, column.read_as, missing_count, value_summary])
        if column.also_read_as:
            rows.append(["", f"+ {column.also_read_as}", "", column.also_detail])
    return Table(["column", "read as", "missing", "values"], rows, text_columns=(0, 1, 3))


def build_check_result(experiment: Experiment) -> CheckResult:
    """Describe the columns, the entries and the planned fits of `experiment`."""
    plan_nodes = [node for node, _ in experiment.list_goals()]
    training_keys = {fit.training_key for fit in iter_fits(plan_nodes)}
    return CheckResult(
        name=experiment.spec.name or "",
        task=experiment.data.target.task,
        metrics=experiment.spec.metric_names,
        data=build_data_info(experiment),
        cv=build_cv_info(experiment),
        columns=_describe_columns(experiment),
        entries=list(experiment.recipes),
        fits={"planned": len(training_keys)},
        notices=experiment.notices,
    )


def _describe_columns(experiment: Experiment) -> list[ColumnInfo]:
    """Describe the feature columns, followed by all other columns."""
    data = experiment.data
    feature_ranges = compute_feature_ranges(data.columns)
    descriptions = []
    for column in data.columns:
        feature_values = data.features.values[:, feature_ranges[column.name]]
        descriptions.append(_describe_feature_column(column, feature_values))

    for name, reason in experiment.loaded_data.excluded_columns.items():
        unit = data.target.unit if reason == "target" else None
        descriptions.append(ColumnInfo(name=name, read_as=reason, unit=unit))
    return descriptions


def _describe_feature_column(column: Column, feature_values: np.ndarray) -> ColumnInfo:
    """Describe `column` from its features, of shape `(row_count, column.width)`."""
    values = get_primary_values(column, feature_values)
    present_values = values[~np.isnan(values)]
    missing_count = len(values) - len(present_values)
    value_range = ""
    if len(present_values):
        value_range = f"{present_values.min():.6g} to {present_values.max():.6g}"

    if column.type == "category":
        type_fields = _describe_category(column)
    elif column.type == "date":
        type_fields = _describe_date(column)
    elif column.type == "text":
        type_fields = {"detail": f"{value_range} words"}
    else:
        type_fields = _describe_number(column, value_range)

    if column.has_category_reading:
        type_fields |= {"also_read_as": "category", "also_detail": _format_levels(column)}

    info = ColumnInfo(name=column.name, read_as=column.type, missing=missing_count)
    return info.model_copy(update=type_fields)


def _format_levels(column: Column) -> str:
    level_count = format_count(len(column.levels), "level")
    return f"{level_count}: {format_list(column.levels, max_items=3)}"


def _describe_category(column: Column) -> dict[str, str | None]:
    detail = _format_levels(column)
    alternative_type = suggest_column_type(column)
    if alternative_type:
        detail += f" (might be a {alternative_type})"
    return {"detail": detail, "might_be": alternative_type}


def _describe_date(column: Column) -> dict[str, str | None]:
    detail = f"{column.date_format} → {', '.join(column.parts)}"
    if column.utc_offsets:
        detail += ", in local time"
    return {"detail": detail, "date_format": column.date_format}


def _describe_number(column: Column, value_range: str) -> dict[str, str | None]:
    display_unit = column.display_unit
    details = [f"{value_range} {display_unit or ''}".strip()]

    unconverted_units = ("", display_unit, *column.parts)
    training_units = column.training_units or ()
    converted_units = [unit for unit in training_units if unit not in unconverted_units]
    if converted_units and column.notation == "quantity":
        details.append(f"converted from {format_list(converted_units)}")
    if column.decimal == ",":
        details.append("decimal commas")
    return {"detail": ", ".join(details), "unit": display_unit, "decimal": column.decimal}
