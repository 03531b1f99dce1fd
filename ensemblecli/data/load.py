"""Loading of the training and test tables that a spec's `data` section names."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ensemblecli.data import audit
from ensemblecli.data.columns.auxiliary_columns import build_type_inference
from ensemblecli.data.columns.drift import DriftDetector, attach_profiles
from ensemblecli.data.columns.feature_matrix import FeatureMatrixBuilder
from ensemblecli.data.columns.inference_reader import InferenceReader
from ensemblecli.data.columns.inference_table import InputSchema
from ensemblecli.data.columns.selection import FeatureSelector
from ensemblecli.data.columns.target import Target
from ensemblecli.data.columns.target_inference import infer_target
from ensemblecli.data.columns.type_inference import PARSER_VERSION, TypeInference
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.features import Features
from ensemblecli.data.non_data_rows import reject_non_data_rows
from ensemblecli.data.splitting.detection import (
    detect_constraints,
    group_duplicates,
    require_values,
)
from ensemblecli.data.splitting.time_detection import apply_time_order, can_detect_time
from ensemblecli.errors import EnsError, format_count, suggest_name
from ensemblecli.parsing.header import ReadHints
from ensemblecli.parsing.names import NameIndex
from ensemblecli.parsing.raw_table import InvalidValuesError, RawTable
from ensemblecli.parsing.reader import read_concatenated, read_table
from ensemblecli.parsing.typed_tables import infer_label_type
from ensemblecli.spec.checks import iter_models
from ensemblecli.spec.document import KeyPath, Problem
from ensemblecli.spec.load import Request
from ensemblecli.spec.schema import ColumnSpec, ReadOptions, Spec


@dataclass(frozen=True)
class RowOrigin:
    """The position in the source table, and the id, of each row in use."""

    rows: np.ndarray
    """Indices among the table's non-empty rows."""
    id_name: str | None = None
    ids: pa.ChunkedArray | None = None
    """The text of the `data.id` column, or None if there is no such column."""


@dataclass(frozen=True)
class LoadedData:
    """A training dataset, with a record of how it was read."""

    data: Dataset
    origin: RowOrigin
    excluded_columns: dict[str, str]
    """The exclusion reason of each column that is not a feature."""
    notices: list[str]
    read_options: ReadOptions
    """The spec's read options, with the detected separator and encoding."""
    line_numbers: np.ndarray
    """The line number of each non-empty row. The rows of a DataFrame count from 1."""
    test_table: TestTable | None = None
    """`data.test`, if it was already read to choose the folds."""

    def build_schema(self, spec: Spec) -> InputSchema:
        """Return the schema of a model that is trained on every feature of this table."""
        columns = attach_profiles(self.data.columns, self.data.features)
        return InputSchema(
            columns=columns,
            required_names=tuple(column.name for column in columns),
            target=self.data.target,
            training_options=self.read_options,
            declared_types=spec.data.declared_types,
        )


@dataclass(frozen=True)
class TestTable:
    """The `data.test` table, encoded with the columns of the training table."""

    features: Features
    origin: RowOrigin
    y_true: np.ndarray
    """The target of each row, or NaN where it is missing."""
    weight: np.ndarray | None
    notices: list[str]


def read_training_table(request: Request) -> RawTable:
    """Read the request's DataFrame, or else the files in `data.path`."""
    data_spec = request.spec.data
    assert data_spec.target
    text_names = [*_get_role_names(request.spec).values(), *data_spec.types]
    hints = ReadHints([data_spec.target], text_names)
    if request.table is None:
        return read_concatenated(data_spec.paths, data_spec, hints)
    return read_table(request.table, data_spec, hints)


def load_data(request: Request) -> LoadedData:
    """Read, validate and encode the training table. Rows with a missing target are dropped."""
    spec = request.spec.add_metric(request.extra_metric)
    full_table = read_training_table(request)
    roles = _resolve_roles(request, full_table)
    if not len(full_table):
        raise EnsError(f"{full_table.file} has a header and no rows.")
    if request.stored is None:
        reject_non_data_rows(full_table, roles["target"])

    parser_version = request.stored.parser_version if request.stored else PARSER_VERSION
    target, y_true = _read_target(TypeInference(full_table, spec.data, parser_version), spec, roles)
    if hasattr(request.table, "iloc") and not target.is_regression:
        label_type = infer_label_type(request.table, full_table.names.index(target.name))
        target = replace(target, label_type=label_type)
    is_labeled = ~np.isnan(y_true)
    if is_labeled.sum() < 2:
        raise EnsError(f"{full_table.file}: {target.name!r} has a value in fewer than two rows.")
    table = full_table.filter(is_labeled)
    y_true = y_true[is_labeled]
    audit.validate_target(table[target.name], y_true, target, spec.metric_names)

    inference = TypeInference(table, spec.data, parser_version)
    stored_types = request.stored.types if request.stored else None
    selector = FeatureSelector(inference, spec, roles, stored_types, request.keeps_identifiers)
    detection = detect_constraints(request, selector, y_true, len(target.classes))
    columns, excluded_columns = selector.select_features(detection.excluded_entity)
    matrix_builder = FeatureMatrixBuilder(table, columns, spec.data.missing)
    weights = read_weights(inference, roles.get("weight"))

    notices = []
    unlabeled_count = len(full_table) - len(table)
    if unlabeled_count:
        notices.append(f"Excluded {format_count(unlabeled_count, 'row')} with no {target.name!r}.")
    notices += audit.generate_parsing_notices(table, columns, target, excluded_columns)
    notices += detection.notices
    notices += audit.detect_target_outliers(table[target.name], y_true, target)

    origin = _build_row_origin(table, np.flatnonzero(is_labeled), roles.get("id"))
    read_options = _resolve_read_options(spec.data, table)
    line_numbers = full_table.lines
    # Without these references, `matrix_builder` frees each raw column once it has copied it.
    del full_table, table, inference, selector

    if target.classes:
        y_true = y_true.astype(np.intp)
    metrics = spec.catalog.bind_labels(target.get_typed_labels())
    data = Dataset(
        columns=columns,
        features=matrix_builder.build(),
        target=target,
        y_true=y_true,
        weight=weights,
        constraints=detection.constraints,
        metrics=metrics,
    )
    pa.default_memory_pool().release_unused()
    loaded = LoadedData(
        data=data,
        origin=origin,
        excluded_columns=excluded_columns,
        notices=notices,
        read_options=read_options,
        line_numbers=line_numbers,
    )

    test_table = None
    if spec.data.test and can_detect_time(request, data):
        test_table = load_test_table(spec, loaded)
    data = apply_time_order(request, data, test_table.features if test_table else None)
    if data.constraints.times is None:
        data = group_duplicates(request, data)
    notices += audit.generate_feature_notices(data, spec.cv)
    return replace(loaded, data=data, notices=notices, test_table=test_table)


def load_test_table(spec: Spec, loaded: LoadedData) -> TestTable:
    """Read `data.test` with the schema of the training data, and check it for drift."""
    schema = loaded.build_schema(spec)
    read_options = spec.data.replace(skip=[], sheet=spec.data.test_sheet)
    reader = InferenceReader(schema, read_options, _get_role_names(spec).values())
    table = reader.read_table(spec.data.test)
    features = table.read_features()
    if not len(features):
        raise EnsError(f"{table.raw_table.file} has a header and no rows.")

    drift_detector = DriftDetector(schema.columns, schema.required_names)
    drift_detector.update(features)
    weights = None
    if table.find_name(schema.target.name):
        weights = read_weights(build_type_inference(table), table.find_name(spec.data.weight))
    id_name = table.find_name(spec.data.id)
    return TestTable(
        features=features,
        origin=_build_row_origin(table.raw_table, np.arange(len(features)), id_name),
        y_true=table.read_target(),
        weight=weights,
        notices=[f"In data.test, {notice}" for notice in drift_detector.generate_notices()],
    )


def read_weights(inference: TypeInference, column_name: str | None) -> np.ndarray | None:
    """Return the validated row weights in a column, or None if `column_name` is None."""
    if column_name is None:
        return None
    raw_column = inference.raw_table[column_name]
    weights = inference.infer_column(column_name, ColumnSpec()).read_numbers(raw_column, ())
    require_values(raw_column, weights, "weight")
    if (weights < 0).any() or not weights.any():
        message = "is not a valid weight. Weights must be 0 or more, and not all 0."
        raise raw_column.make_error(weights.argmin(), message)
    return weights


def _get_role_names(spec: Spec) -> dict[str, str]:
    """Return the column name that the spec gives each role. A role is a key of `data` or `cv`."""
    names_by_role = {
        "target": spec.data.target,
        "id": spec.data.id,
        "weight": spec.data.weight,
        "group": spec.cv.named_group,
        "column": spec.cv.column,
        "time": spec.cv.named_time,
    }
    return {role: name for role, name in names_by_role.items() if name}


def _resolve_roles(request: Request, table: RawTable) -> dict[str, str]:
    """Validate the spec's column names, and return each role's name as the header writes it."""
    header = NameIndex(table.names)
    request.document.raise_problems(_check_column_names(request.spec, header))
    return {role: header.get(name) for role, name in _get_role_names(request.spec).items()}


def _check_column_names(spec: Spec, header: NameIndex) -> list[Problem]:
    """Return a problem for each feature that has another role, and for each unknown column."""
    feature_references: list[tuple[KeyPath, str]] = []
    for index, name in enumerate(spec.data.features or []):
        feature_references.append((("data", "features", index), name))
    for path, model in iter_models(spec):
        for index, name in enumerate(model.features or []):
            feature_references.append(((*path, "features", index), name))

    problems: list[Problem] = []
    roles = _get_role_names(spec)
    exclusive_roles = {header.find(name): role for role, name in roles.items() if role != "time"}
    for path, name in feature_references:
        header_name = header.find(name)
        if header_name and header_name in exclusive_roles:
            role = exclusive_roles[header_name]
            problems.append((path, f"{name!r} is the {role}, so it cannot be a feature."))

    references = list(feature_references)
    for role, name in roles.items():
        section = "data" if hasattr(spec.data, role) else "cv"
        references.append(((section, role), name))
    references += [(("data", "drop", index), name) for index, name in enumerate(spec.data.drop)]
    references += [(("data", "types", name), name) for name in spec.data.types]
    for path, name in references:
        if header.find(name) is None:
            hint = suggest_name(name, header.names)
            problems.append((path, f"there is no column {name!r}. {hint}"))
    return problems


def _read_target(
    inference: TypeInference, spec: Spec, roles: dict[str, str]
) -> tuple[Target, np.ndarray]:
    """Return the inferred target, and its value in each row as a float. Missing values are NaN."""
    try:
        target = infer_target(inference, roles["target"], spec)
        raw_column = inference.raw_table[target.name]
        if target.column:
            return target, target.column.read_numbers(raw_column, spec.data.missing)
        return target, target.encode_column(raw_column, spec.data.missing)
    except InvalidValuesError as error:
        raise _merge_feature_errors(error, FeatureSelector(inference, spec, roles)) from None


def _merge_feature_errors(
    target_error: InvalidValuesError, selector: FeatureSelector
) -> InvalidValuesError:
    """Add the features' invalid values to `target_error`, so that one run reports them all."""
    try:
        selector.select_features()
    except EnsError as feature_error:
        if isinstance(feature_error, InvalidValuesError):
            return InvalidValuesError.merge([target_error, feature_error])
    return target_error


def _resolve_read_options(options: ReadOptions, table: RawTable) -> ReadOptions:
    """Return only the read options in `options`, with those that `table` was read with."""
    values = {key: getattr(options, key) for key in ReadOptions.model_fields}
    read_options = ReadOptions(**values)
    return read_options.replace(
        separator=table.separator, encoding=table.encoding, sheet=table.sheet, skip=[]
    )


def _build_row_origin(table: RawTable, rows: np.ndarray, id_name: str | None) -> RowOrigin:
    ids = table[id_name].text if id_name else None
    return RowOrigin(rows, id_name, ids)
