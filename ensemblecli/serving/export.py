"""Export of a saved model as one ONNX graph, by tracing the code that `ens predict` runs."""

import json
import warnings

import numpy as np
lazy import ndonnx
lazy from ndonnx.extensions import static_map

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.labels import BLANK_LABELS, BOOLEAN_CODES, NULL_WORDS
from ensemblecli.data.features import Features
from ensemblecli.errors import EnsError, format_list
from ensemblecli.fitted.calibration import Threshold
from ensemblecli.fitted.ensemble import (
    EntryPredictor,
    FittedEnsemble,
    FittedEntry,
    compute_entry_bounds,
    list_models,
)
from ensemblecli.fitted.saved_model import SavedModel
from ensemblecli.metrics import has_majority
from ensemblecli.operators.arrays import Array, look_up_rows
from ensemblecli.parsing.dates import extract_date_parts
from ensemblecli.parsing.numbers import parse_number
from ensemblecli.parsing.timestamps import SECONDS_PER_DAY
from ensemblecli.results.result import Record
from ensemblecli.serving.fusion import compute_content_key
from ensemblecli.serving.notices import list_native_operators

MAX_ONNX_BYTES = 2**31 - 1
_ROW_DIMENSION = "rows"
_CALENDAR_PARTS = ("month", "day", "weekday")
_DAYS_PER_CALENDAR_CYCLE = 146_097
"""The days in 400 years, after which dates and weekdays repeat."""
_SECONDS_PER_HOUR = 3600
_MILLISECONDS_PER_SECOND = 1000
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_MISSING_CODE = -1
_ABSTENTION_CODE = -1


class GraphInput(Record):
    """An input of the ONNX graph, of shape `(row_count,)`."""

    name: str
    type: str
    """`double` or `string`."""
    value: str
    """A description of how to compute the input from a raw cell."""


def list_outputs(saved: SavedModel) -> list[str]:
    """List the names of the graph's outputs."""
    if saved.target.classes:
        return ["prediction", "probabilities"]
    if saved.has_interval:
        return ["prediction", "low", "high"]
    return ["prediction"]


def to_onnx(saved: SavedModel) -> tuple[bytes, list[GraphInput]]:
    """Return the serialized ONNX model, and the descriptions of its inputs."""
    columns = [column for column in saved.columns if column.name in saved.required_names]
    _validate_exportable(saved, columns)
    inputs = [graph_input for column in columns for graph_input in _describe_inputs(column)]

    # On import, ndonnx warns that onnxruntime is missing, although tracing does not need it.
    with warnings.catch_warnings(action="ignore"):
        arguments = {graph_input.name: _create_argument(graph_input) for graph_input in inputs}
        features = _trace_features(saved, columns, arguments)
        onnx_model = ndonnx.build(arguments, _trace_outputs(saved, features))

    for output in onnx_model.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = _ROW_DIMENSION
    metadata = {
        "classes": saved.target.classes,
        "inputs": [graph_input.model_dump() for graph_input in inputs],
    }
    onnx_model.metadata_props.add(key="ens", value=json.dumps(metadata, ensure_ascii=False))

    try:
        return onnx_model.SerializeToString(), inputs
    except Exception as error:  # The exception type differs between builds of protobuf.
        raise EnsError(
            f"This model exceeds ONNX's limit of {MAX_ONNX_BYTES:,} bytes. "
            "Use fewer or smaller trees."
        ) from error


def _validate_exportable(saved: SavedModel, required_columns: list[Column]) -> None:
    """Raise EnsError if no ONNX graph can represent the model."""
    text_names = [column.name for column in required_columns if column.type == "text"]
    if text_names:
        drop_setting = f"data.drop: {json.dumps(text_names, ensure_ascii=False)}"
        raise EnsError(
            f"This model reads {format_list(map(repr, text_names))} as text, which ONNX cannot "
            f"tokenize as ens does. Refit it with `{drop_setting}`, or serve it with "
            "ensemblecli.load."
        )

    native_reasons = {operator.reason for operator in list_native_operators(saved)}
    if native_reasons:
        raise EnsError(
            f"ONNX cannot represent {format_list(sorted(native_reasons))}, which only its own "
            "library can run. Refit the model without that, or serve it with ensemblecli.load."
        )

    output_names = list_outputs(saved)
    for column in required_columns:
        if column.name in output_names:
            raise EnsError(
                f"The column {column.name!r} has the name of an output of the ONNX graph. "
                "Rename it, and refit the model."
            )


def _describe_inputs(column: Column) -> list[GraphInput]:
    """Describe the graph inputs for `column`: one for each reading, or for each of its units."""
    if column.has_category_reading:
        description = f"the text of {column.name!r} as written, such as {column.levels[0]!r}"
        text_input = GraphInput(name=f"{column.name} [text]", type="string", value=description)
        return [*_describe_inputs(column.readings[0]), text_input]

    if column.type == "category":
        description = "''"
        if column.levels:
            description = f"as in training, such as {column.levels[0]!r}; '' if missing"
        return [GraphInput(name=column.name, type="string", value=description)]

    if column.type == "date":
        clock = "in local time" if column.utc_offsets else "UTC"
        description = f"days since 1970-01-01 {clock}, with the time as a fraction"
        return [GraphInput(name=column.name, type="double", value=description)]

    if column.parts:
        return [
            GraphInput(
                name=f"{column.name} [{unit}]",
                type="double",
                value=f"the number where the cell is in {unit or 'no unit'}, and otherwise NaN",
            )
            for unit in column.parts
        ]

    description = f"the number, in {column.display_unit}" if column.display_unit else "the number"
    return [GraphInput(name=column.name, type="double", value=description)]


def _create_argument(graph_input: GraphInput) -> Array:
    dtype = ndonnx.utf8 if graph_input.type == "string" else ndonnx.float64
    return ndonnx.argument(shape=(_ROW_DIMENSION,), dtype=dtype)


def _trace_features(
    saved: SavedModel, required_columns: list[Column], arguments: dict[str, Array]
) -> Features:
    """Trace the feature matrix, of shape `(row_count, feature_count)`, from the graph's inputs."""
    vectors_by_name = {
        column.name: _trace_column(column, arguments, saved.missing_tokens)
        for column in required_columns
    }

    # A column that no model reads has no input, but must keep its indices in the matrix.
    first_vector = vectors_by_name[required_columns[0].name][0]
    missing_vector = ndonnx.full_like(first_vector, np.nan)
    vectors: list[Array] = []
    for column in saved.columns:
        vectors += vectors_by_name.get(column.name, [missing_vector] * column.width)

    # `stack` would trace a node for every vector, so concatenate and reshape instead.
    values: Array = ndonnx.reshape(ndonnx.concat(vectors), (len(vectors), -1)).mT
    return Features(_mask_missing_values(values, saved), token_matrices={})


def _trace_column(
    column: Column, arguments: dict[str, Array], missing_tokens: tuple[str, ...]
) -> list[Array]:
    """Trace the features of `column`, each of shape `(row_count,)`."""
    column_arguments = [arguments[graph_input.name] for graph_input in _describe_inputs(column)]
    if column.has_category_reading:
        vectors = _trace_column(column.readings[0], arguments, missing_tokens)
        return [*vectors, _trace_level_codes(column, column_arguments[-1], missing_tokens)]
    if column.type == "category":
        return [_trace_level_codes(column, column_arguments[0], missing_tokens)]
    if column.type == "date":
        return _trace_date_parts(column_arguments[0], column.parts)
    return column_arguments


def _list_known_texts(column: Column, missing_tokens: tuple[str, ...]) -> list[str]:
    """List the texts to look up: ONNX matches strings exactly, and cannot normalize them."""
    texts = [*column.aliases, *missing_tokens, *BLANK_LABELS]
    for word in (*column.levels, *BOOLEAN_CODES, *BOOLEAN_CODES.values(), *NULL_WORDS):
        texts += [word, word.lower(), word.upper(), word.title(), word.capitalize()]
        if word.removeprefix("-").isdecimal():
            texts.append(f"{word}.0")
    return [*texts, "NaN"]


def _trace_level_codes(column: Column, texts: Array, missing_tokens: tuple[str, ...]) -> Array:
    """Trace the conversion of `texts` to float64 level codes, with NaN for missing values."""
    code_by_text = {}
    for text in _list_known_texts(column, missing_tokens):
        code = column.encode_value(text, missing_tokens)
        code_by_text[text] = _MISSING_CODE if np.isnan(code) else int(code)

    unseen_code = len(column.levels)
    codes = static_map(texts, code_by_text, default=unseen_code)
    return ndonnx.where(codes == _MISSING_CODE, np.nan, ndonnx.astype(codes, ndonnx.float64))


def _trace_date_parts(epoch_days: Array, part_names: tuple[str, ...]) -> list[Array]:
    """Trace the date parts in `part_names` from fractional days since 1970-01-01."""
    is_missing = ~ndonnx.isfinite(epoch_days)
    epoch_days = ndonnx.where(is_missing, 0.0, epoch_days)
    milliseconds = ndonnx.round(epoch_days * SECONDS_PER_DAY * _MILLISECONDS_PER_SECOND)
    seconds = milliseconds / _MILLISECONDS_PER_SECOND
    whole_days = ndonnx.floor(seconds / SECONDS_PER_DAY)

    # ndonnx's date conversion is off by one day on some dates, so use a lookup table.
    cycle_seconds = np.arange(_DAYS_PER_CALENDAR_CYCLE) * float(SECONDS_PER_DAY)
    calendar = extract_date_parts(cycle_seconds, _CALENDAR_PARTS).astype(np.uint8)
    cycles = ndonnx.floor(whole_days / _DAYS_PER_CALENDAR_CYCLE)
    day_in_cycle = whole_days - _DAYS_PER_CALENDAR_CYCLE * cycles
    calendar_rows = look_up_rows(calendar, day_in_cycle[:, None])

    parts = {name: calendar_rows[:, 0, index] for index, name in enumerate(_CALENDAR_PARTS)}
    parts["days"] = seconds / SECONDS_PER_DAY
    parts["hour"] = (seconds - whole_days * SECONDS_PER_DAY) / _SECONDS_PER_HOUR
    return [
        ndonnx.where(is_missing, np.nan, ndonnx.astype(parts[name], ndonnx.float64))
        for name in part_names
    ]


def _mask_missing_values(values: Array, saved: SavedModel) -> Array:
    """Replace float32 overflows and numeric missing tokens, such as -999, with NaN.

    The tokens apply only to numeric columns without a special notation.
    """
    readings = [reading for column in saved.columns for reading in column.readings]
    applies_to_reading = [reading.type == "number" and not reading.notation for reading in readings]
    applies_to_feature = np.repeat(applies_to_reading, [reading.width for reading in readings])

    is_missing = ndonnx.abs(values) > _FLOAT32_MAX
    for token in saved.missing_tokens:
        sentinel = parse_number(token, ".")
        if sentinel is not None:
            is_missing = is_missing | ((values == sentinel) & ndonnx.asarray(applies_to_feature))
    return ndonnx.where(is_missing, np.nan, values)


def _trace_entry(entry: FittedEntry, features: Features) -> Array:
    """Trace the predictions of `entry`. A transformer that models share is traced only once."""
    block_by_key: dict[str, Array] = {}
    predictions_by_id = {}
    for model in list_models(entry):
        blocks = []
        for transformer in model.preprocessor.transformers:
            key = compute_content_key(transformer)
            if key not in block_by_key:
                block_by_key[key] = transformer.transform(features)
            blocks.append(block_by_key[key])
        inputs = model.preprocessor.project(ndonnx.concat(blocks, axis=1))
        predictions_by_id[id(model)] = model.predict_from_inputs(inputs)

    predictor = EntryPredictor(features, predictions_by_id)
    return predictor(entry)


def _trace_outputs(saved: SavedModel, features: Features) -> dict[str, Array]:
    """Trace the graph's outputs, keyed by the names that `list_outputs` returns."""
    entry = saved.fitted_entry
    target = saved.target
    combiner = entry.combiner if isinstance(entry, FittedEnsemble) else None
    values = _trace_entry(entry, features)

    if target.is_regression:
        outputs = {"prediction": target.to_original_scale(values)}
        bounds = compute_entry_bounds(combiner, values, target, features)
        if bounds is not None:
            outputs["low"] = bounds[:, 0]
            outputs["high"] = bounds[:, 1]
        return outputs

    threshold = combiner.threshold if isinstance(combiner, Threshold) else None
    class_codes = target.choose_classes(values, threshold)
    if saved.abstains:
        class_codes = ndonnx.where(has_majority(values, class_codes), class_codes, _ABSTENTION_CODE)
    labels = static_map(class_codes, dict(enumerate(target.classes)), default="")
    return {"prediction": labels, "probabilities": values}
