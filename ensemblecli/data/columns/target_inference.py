"""Inference of the target's task, classes and positive class."""

import numpy as np

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.labels import LabelEncoder, find_levels, normalize_label
from ensemblecli.data.columns.target import Target
from ensemblecli.data.columns.type_inference import TypeInference
from ensemblecli.data.columns.unit_inference import choose_target_unit
from ensemblecli.errors import EnsError, format_list, suggest_name
from ensemblecli.parsing.names import NameIndex
from ensemblecli.parsing.numbers import parse_number
from ensemblecli.parsing.quantities import parse_quantity
from ensemblecli.parsing.raw_table import RawColumn, SourceType
from ensemblecli.spec.schema import ColumnSpec, Spec

MAX_CLASSES = 1000
_MAX_NUMERIC_CLASSES = 10
_RANGE_SAMPLE_SIZE = 20
_POSITIVE_LABELS = ("yes", "true", "y", "t", "positive", "pos", "是")
_MISSING_LABELS = ("N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_TASK_BY_DECLARED_TYPE = frozendict(
    category="classification", number="regression", time="regression", span="regression"
)


def infer_target(inference: TypeInference, name: str, spec: Spec) -> Target:
    """Build the record of the target column `name`, from the spec and the column's values."""
    raw_column = inference.raw_table[name]
    inference.raw_table.require_evaluated(name)
    declared_type = _find_declared_type(name, spec)
    is_declared_category = declared_type is not None and declared_type.type == "category"
    task: str | None = spec.data.task
    if task is None and declared_type:
        task = _TASK_BY_DECLARED_TYPE.get(declared_type.type)

    if inference.raw_table.source_types.get(name) is SourceType.DURATION and declared_type is None:
        task = task or "regression"
        declared_type = ColumnSpec(unit="s")

    if task == "regression":
        if declared_type is None or is_declared_category:
            declared_type = ColumnSpec()
        column = inference.infer_column(name, declared_type)
        if not declared_type.unit and inference.parser_version > 1:
            column = choose_target_unit(column)
        return _build_regression_target(column, raw_column, spec)

    if is_declared_category:
        return _build_classification_target(raw_column, list(spec.data.missing), spec, exact=True)

    column = inference.infer_column(name)
    if task is None and column.type == "number" and _is_regression(column, raw_column, spec):
        return _build_regression_target(choose_target_unit(column.readings[0]), raw_column, spec)

    missing_labels = [*spec.data.missing, *_find_missing_labels(column, raw_column, spec)]
    return _build_classification_target(raw_column, missing_labels, spec, exact=False)


def _find_declared_type(name: str, spec: Spec) -> ColumnSpec | None:
    declared_types = spec.data.declared_types
    declared_name = NameIndex(list(declared_types)).find(name)
    return declared_types[declared_name] if declared_name else None


def _is_regression(column: Column, raw_column: RawColumn, spec: Spec) -> bool:
    """Return False for a few integers, for bins, and for a few quantities such as `>50K`."""
    values = column.read_numbers(raw_column, spec.data.missing)
    unique_values = np.unique(values[~np.isnan(values)])
    if len(unique_values) == 2:
        return False
    metrics = filter(None, map(spec.catalog.get, spec.metric_names))
    if spec.interval or any(metric.supports_task("regression") for metric in metrics):
        return True

    has_many_values = len(unique_values) > _MAX_NUMERIC_CLASSES
    if not column.notation:
        return has_many_values or bool((unique_values % 1).any())
    sample = raw_column.sample(_RANGE_SAMPLE_SIZE)
    quantities = [parse_quantity(text, column.decimal) for text in sample]
    has_ranges = any(quantity and quantity.bounds for quantity in quantities)
    return has_many_values and not has_ranges


def _find_missing_labels(column: Column, raw_column: RawColumn, spec: Spec) -> list[str]:
    """Return the texts that mean no class. Among numeric classes, any missing token does."""
    labels = list(_MISSING_LABELS)
    if column.type == "number" and not column.notation:
        is_missing = np.isnan(column.read_numbers(raw_column, spec.data.missing))
        texts = raw_column.text.filter(is_missing).fill_null("").unique().to_pylist()
        labels += map(normalize_label, texts)
    return labels


def _build_regression_target(column: Column, raw_column: RawColumn, spec: Spec) -> Target:
    if spec.data.positive:
        raise EnsError(f"data.positive is set, but {column.name!r} is a regression target.")
    if column.type != "number" or column.parts:
        content = "no numbers"
        if column.type == "number":
            content = f"the units {format_list(map(repr, column.parts))}"
        raise EnsError(
            f"{raw_column.file}: the target {column.name!r} has {content}. "
            "Regression needs numbers in one unit."
        )
    return Target(column.name, transform=spec.data.transform, column=column)


def _build_classification_target(
    raw_column: RawColumn, missing_labels: list[str], spec: Spec, *, exact: bool
) -> Target:
    name = raw_column.name
    if spec.data.transform:
        raise EnsError(f"data.transform is for regression, but {name!r} holds classes.")
    classes = find_levels(raw_column, missing_labels, exact=exact, is_target=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise EnsError(
            f"{raw_column.file}: the target {name!r} has {len(classes):,} distinct values, and "
            f"classification takes 2 to {MAX_CLASSES:,}. Is it the right column?"
        )

    codes = Column(name, "category", levels=classes).encode_column(raw_column, missing_labels)
    positive = _choose_positive_class(classes, codes, spec.data.positive)
    threshold = spec.threshold if isinstance(spec.threshold, float) else None
    return Target(name, classes, positive, threshold=threshold)


def _choose_positive_class(
    classes: tuple[str, ...], codes: np.ndarray, requested_label: str | None
) -> int | None:
    """Return the index of `requested_label`, a label such as `yes` or 1, or the rarer class."""
    if len(classes) > 2:
        if requested_label:
            raise EnsError(f"data.positive needs two classes, and there are {len(classes)}.")
        return None

    if requested_label:
        code = LabelEncoder(classes).encode(requested_label)
        if code is None:
            hint = suggest_name(requested_label, classes)
            raise EnsError(f"data.positive: there is no class {requested_label!r}. {hint}")
        return code

    class_names = NameIndex(classes)
    for positive_label in _POSITIVE_LABELS:
        label = class_names.find(positive_label)
        if label:
            return classes.index(label)
    for code, label in enumerate(classes):
        if parse_number(label, ",") == 1:
            return code
    return 0 if (codes == 0).sum() < (codes == 1).sum() else 1
