"""Construction of the split constraints, from the spec's `cv` section or by detection."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.labels import find_levels
from ensemblecli.data.columns.selection import FeatureSelector
from ensemblecli.data.columns.type_inference import DATE_FORMAT_HINT
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.split_constraints import SplitConstraints
from ensemblecli.data.splitting.duplicates import encode_duplicate_groups, has_duplicates
from ensemblecli.data.splitting.entities import EntityColumn, encode_entities, find_entities
from ensemblecli.data.splitting.time_spans import check_gap_length, parse_time_span
from ensemblecli.errors import EnsError, format_list
from ensemblecli.parsing.header import ReadHints
from ensemblecli.parsing.names import NameIndex
from ensemblecli.parsing.raw_table import RawColumn
from ensemblecli.parsing.reader import read_table
from ensemblecli.spec.load import Request
from ensemblecli.spec.schema import Spec

_MIN_RECURRING_FRACTION = 0.5


@dataclass(frozen=True)
class DetectedConstraints:
    """Split constraints, with notices about candidate group columns that were not used."""

    constraints: SplitConstraints
    notices: tuple[str, ...] = ()
    excluded_entity: str | None = None
    """The detected group column, if it is not to be a feature."""


def require_values(raw_column: RawColumn, values: np.ndarray, role: str) -> None:
    """Raise `EnsError` unless `values` has exactly one number for every row of `raw_column`."""
    if values.ndim > 1:
        raise raw_column.make_error(0, f"is in one of several units, and a {role} needs one.")
    is_missing = np.isnan(values)
    if is_missing.any():
        message = f"is missing, and every row needs its {role}."
        raise raw_column.make_error(is_missing.argmax(), message)


def detect_constraints(
    request: Request, selector: FeatureSelector, y_true: np.ndarray, class_count: int
) -> DetectedConstraints:
    """Return the constraints that the spec or a stored run sets, or else detect entity groups.

    `class_count` is 0 for regression.
    """
    spec = request.spec
    roles = selector.roles
    table = selector.inference.raw_table

    group_name = roles.get("group") or roles.get("column")
    if group_name:
        groups = _read_groups(table[group_name], spec.data.missing)
        constraints = SplitConstraints(spec.seed, groups, has_predefined_folds="column" in roles)
    elif roles.get("time"):
        time_name = roles["time"]
        constraints = _read_time_constraints(
            request, selector.infer_column(time_name), table[time_name]
        )
    elif request.stored and request.stored.entity:
        entity_name = request.stored.entity
        groups = encode_entities(table[entity_name])
        constraints = SplitConstraints(spec.seed, groups, entity=entity_name)
        excluded_name = None if entity_name in request.stored.types else entity_name
        return DetectedConstraints(constraints, excluded_entity=excluded_name)
    elif request.stored or not spec.cv.detects_groups:
        constraints = SplitConstraints(spec.seed)
    else:
        excluded_names = (roles["target"], roles.get("weight"))
        names = [name for name in table.names if name not in excluded_names]
        candidates = [
            candidate
            for candidate in find_entities(table, names, y_true, class_count)
            if not _recurs_in_test_table(spec, table[candidate.column])
        ]
        return _select_entity(spec, candidates)
    return DetectedConstraints(constraints)


def _recurs_in_test_table(spec: Spec, raw_column: RawColumn) -> bool:
    """Return whether most rows of `data.test` belong to entities of the training table."""
    if spec.data.test in (None, "-"):
        return False
    options = spec.data.replace(skip=[], sheet=spec.data.test_sheet)
    try:
        test_table = read_table(spec.data.test, options, ReadHints([raw_column.name]))
        test_column = test_table[NameIndex(test_table.names).get(raw_column.name)]
    except EnsError:  # An entity's column is not required there.
        return False
    is_known = pc.is_in(test_column.text, raw_column.text, skip_nulls=True)
    return bool(len(test_column) and is_known.to_numpy().mean() > _MIN_RECURRING_FRACTION)


def _read_groups(raw_column: RawColumn, missing_tokens: list[str]) -> np.ndarray:
    column = Column(raw_column.name, "category", levels=find_levels(raw_column, missing_tokens))
    codes = column.encode_column(raw_column, missing_tokens)
    require_values(raw_column, codes, "group or fold")
    return codes.astype(np.intp)


def _read_time_constraints(
    request: Request, column: Column, raw_column: RawColumn
) -> SplitConstraints:
    spec = request.spec
    gap = spec.cv.gap
    # A span such as "7d", or a holdout date, only applies to dates.
    needs_dates = any(isinstance(value, str) for value in (gap, spec.cv.test_size, spec.cv.holdout))
    allowed_types = ("date",) if needs_dates else ("date", "number")
    if column.type not in allowed_types:
        expected = " or ".join(f"a {type_name}" for type_name in allowed_types)
        raise raw_column.make_error(0, f"is not {expected}, as cv.time needs. {DATE_FORMAT_HINT}")

    times = column.read_numbers(raw_column, spec.data.missing)
    require_values(raw_column, times, "time")
    utc_offset = column.utc_offsets[0] if column.utc_offsets else 0
    constraints = SplitConstraints(spec.seed, times=times, utc_offset=utc_offset)
    if isinstance(gap, int):
        return replace(constraints, gap_rows=gap)

    span = parse_time_span(gap)
    if not request.stored:
        request.document.raise_problems(check_gap_length(gap, times, column.name))
    return replace(constraints, gap_seconds=span.seconds, gap_months=span.months)


def _select_entity(spec: Spec, candidates: list[EntityColumn]) -> DetectedConstraints:
    """Group by a candidate that predicts the target. If none does, name them all in a notice."""
    if not candidates:
        return DetectedConstraints(SplitConstraints(spec.seed))

    eligible_candidates = [
        candidate
        for candidate in candidates
        if candidate.predicts_target and _count_groups(candidate.codes) >= spec.cv.folds
    ]
    if eligible_candidates:
        # Prefer the column with the fewest groups, such as `patient_id` over `visit_id`.
        entity = min(eligible_candidates, key=lambda candidate: _count_groups(candidate.codes))
        constraints = SplitConstraints(spec.seed, entity.codes, entity=entity.column)
        excluded_name = None if entity.may_be_measurement else entity.column
        return DetectedConstraints(constraints, excluded_entity=excluded_name)

    names = format_list(repr(candidate.column) for candidate in candidates)
    notice = (
        f"Values of {names} repeat, and the folds mix their rows. If the model will predict for "
        f"new entities, set `cv.group: {candidates[0].column}`, or else `none`."
    )
    return DetectedConstraints(SplitConstraints(spec.seed), notices=(notice,))


def group_duplicates(request: Request, data: Dataset) -> Dataset:
    """Return `data` with groups that keep duplicate rows in one fold, if it needs them.

    A stored run repeats its original decision.
    """
    # The folds follow the rows' hashes, which a second reading of a column must not change.
    features = data.select_primary_features()
    if request.stored:
        should_group = request.stored.groups_duplicates
    else:
        should_group = request.spec.cv.detects_groups and has_duplicates(features, data.y_true)
    if not should_group:
        return data

    groups = encode_duplicate_groups(features, data.y_true)
    entity_codes = data.constraints.groups
    if entity_codes is not None:
        groups = _merge_linked_entities(entity_codes, groups)
    if not request.stored and not _is_useful_grouping(groups, entity_codes, request.spec.cv.folds):
        return data
    constraints = replace(data.constraints, groups=groups, groups_duplicates=True)
    return replace(data, constraints=constraints)


def _merge_linked_entities(entity_codes: np.ndarray, duplicate_codes: np.ndarray) -> np.ndarray:
    """Return a group code for each row, with entities that share a duplicate row in one group."""
    # In this bipartite graph, each row is an edge from its entity to its set of duplicates.
    row_count = len(entity_codes)
    entity_node_count = int(entity_codes.max()) + 1
    node_count = entity_node_count + row_count
    edges = (entity_codes, entity_node_count + duplicate_codes)
    graph = coo_array((np.ones(row_count), edges), shape=(node_count, node_count))
    _, components = connected_components(graph, directed=False)
    return components[entity_codes].astype(np.intp)


def _is_useful_grouping(
    groups: np.ndarray, entity_codes: np.ndarray | None, fold_count: int
) -> bool:
    """Return whether `groups` fills the folds, and merges some entities but not most of them."""
    group_count = _count_groups(groups)
    if group_count < fold_count:
        return False
    if entity_codes is None:
        return True
    entity_count = _count_groups(entity_codes)
    return entity_count // 2 <= group_count < entity_count


def _count_groups(codes: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(codes)))
