"""The stored descriptions of an experiment's data, folds and spec, which hold no local paths."""

from pathlib import Path
from typing import Any

import numpy as np

from ensemblecli.data.columns.type_inference import PARSER_VERSION
from ensemblecli.errors import format_count, format_list
from ensemblecli.hashing import compute_digest
from ensemblecli.parsing.names import NameIndex
from ensemblecli.parsing.reader import get_source_name
from ensemblecli.parsing.typed_tables import DATAFRAME_NAME
from ensemblecli.planning.experiment import Experiment
from ensemblecli.results.result import CvInfo, DataInfo
from ensemblecli.spec.schema import Spec

# A class below either minimum is rare.
_MIN_CLASS_ROWS = 5
_MIN_CLASS_FRACTION = 0.002


def build_data_info(experiment: Experiment) -> DataInfo:
    """Return the summary of the experiment's training table."""
    data = experiment.data
    target = data.target
    file_names = [Path(get_source_name(path)).name for path in experiment.spec.data.paths]

    positive_class = None
    positive_fraction = None
    if target.positive is not None:
        positive_class = target.classes[target.positive]
        positive_fraction = float(np.mean(data.y_true == target.positive))

    return DataInfo(
        rows=len(data),
        columns={column.name: column.type for column in data.columns},
        classes=list(target.classes) or None,
        positive=positive_class,
        fingerprint=data.fingerprint,
        file=format_list(file_names) or DATAFRAME_NAME,
        target=target.name,
        positive_share=positive_fraction,
        outcomes=compute_digest(target.classes, target.positive, data.y_true, data.weight),
        checksums=data.checksums,
        stray_classes=_detect_mistyped_classes(experiment),
        target_unit=target.unit,
        has_target_quantities=bool(target.column and target.column.notation == "quantity"),
        parser_version=PARSER_VERSION,
    )


def _detect_mistyped_classes(experiment: Experiment) -> list[str]:
    """Return the rare classes if exactly two others remain and `data.types` omits the target."""
    data = experiment.data
    typed_columns = NameIndex(list(experiment.spec.data.types))
    if data.target.task != "multiclass" or typed_columns.find(data.target.name):
        return []
    is_rare = np.bincount(data.y_true) < max(_MIN_CLASS_ROWS, _MIN_CLASS_FRACTION * len(data))
    if np.count_nonzero(~is_rare) != 2:
        return []
    return [data.target.classes[code] for code in np.flatnonzero(is_rare)]


def build_cv_info(experiment: Experiment) -> CvInfo:
    """Return the summary of the experiment's outer splits."""
    folds = experiment.folds
    constraints = experiment.data.constraints
    return CvInfo(
        folds=folds.fold_count,
        repeats=folds.repeat_count,
        fingerprint=folds.fingerprint,
        design=_describe_splits(experiment),
        test_rows=float(np.mean([len(split.test) for split in folds.splits])),
        test_to_train=folds.test_to_train_ratio,
        entity=constraints.entity,
        copies=constraints.groups_duplicates,
        time=experiment.spec.cv.named_time or constraints.time_column,
    )


def _describe_splits(experiment: Experiment) -> str:
    """Return a description such as `5-fold grouped by patient_id × 3 repeats`."""
    cv = experiment.spec.cv
    folds = experiment.folds
    constraints = experiment.data.constraints
    description = f"{folds.fold_count}-fold"
    if isinstance(cv.holdout, str):
        description = f"holdout from {cv.holdout}"
    elif cv.holdout:
        description = f"{cv.holdout:.0%} holdout"

    group_column = cv.named_group or constraints.entity
    time_column = cv.named_time or constraints.time_column
    if group_column:
        description += f" grouped by {group_column}"
    elif time_column:
        gap = cv.gap or constraints.gap_rows
        gap_length = format_count(gap, "row") if isinstance(gap, int) else gap
        gap_text = f"a gap of {gap_length}" if gap else "no gap"
        scored_rows = format_count(sum(len(split.test) for split in folds.splits), "row")
        description += f" forward in {time_column}, {gap_text}, {scored_rows} scored"
        if constraints.time_column:
            description += " (`cv.time: none` shuffles)"
    elif cv.column:
        description += f" as given in {cv.column}"
    elif not experiment.data.target.is_regression:
        description += " stratified"

    if constraints.groups_duplicates:
        description += ", with duplicate rows kept together"
    if cv.repeats > 1:
        description += f" × {cv.repeats} repeats"
    return description


def dump_portable_spec(spec: Spec) -> dict[str, Any]:
    """Return `spec` as a dict in which each path is reduced to its file name."""
    return spec.map_paths(lambda path: Path(path).name).to_dict()
