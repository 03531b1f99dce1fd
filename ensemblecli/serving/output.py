"""The output table of `ens predict`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ensemblecli.data.columns.labels import LabelEncoder
from ensemblecli.errors import EnsError, suggest_name
from ensemblecli.fitted.ensemble import FittedEnsemble, FittedEntry
from ensemblecli.parallel import map_on_all_cores
from ensemblecli.serving.batches import (
    FeatureBatch,
    NoticeCallback,
    iter_feature_batches,
    select_id_names,
)
from ensemblecli.serving.engine import InferenceEngine
from ensemblecli.serving.reasons import select_largest_effects
from ensemblecli.spec.schema import ReadOptions
from ensemblecli.store.prediction_columns import build_prediction_columns

MAX_REASONS = 1000


@dataclass(frozen=True)
class OutputLayout:
    """The options that select the columns and rows of the output."""

    name: str = "prediction"
    """The name of the prediction column."""
    probabilities: bool = True
    """Whether to add the probability of each class."""
    members: bool = False
    """Whether to add the predictions of each member."""
    id_names: Sequence[str] = ()
    """The columns to copy from the input, instead of the spec's id column."""
    reasons: int = 0
    """The number of largest effects to list for each row."""
    only: str | None = None
    """The predicted class whose rows to keep, or None to keep all rows."""


class OutputBatch(NamedTuple):
    """Consecutive rows of the output."""

    columns: dict[str, Any]
    line_numbers: np.ndarray
    """The line number of each row in the input."""


class _OutputEntry(NamedTuple):
    """An entry whose predictions are in the output, and the names of its columns."""

    column_name: str
    probability_prefix: str
    entry: FittedEntry


def iter_output_batches(
    engine: InferenceEngine,
    source: Any,
    read_options: ReadOptions,
    layout: OutputLayout,
    notify: NoticeCallback,
) -> Iterator[OutputBatch]:
    """Predict `source` in parallel batches, in input order. `layout` is validated immediately."""
    builder = _OutputBuilder(engine, layout)
    batch_size = engine.explanation_batch_size if layout.reasons else engine.batch_size
    batches = iter_feature_batches(
        engine.saved,
        source,
        read_options,
        batch_size=batch_size,
        notify=notify,
        requested_ids=layout.id_names,
    )
    return map_on_all_cores(builder.build_batch, ((batch,) for batch in batches))


class _OutputBuilder:
    """Converts batches of features to batches of output, for one model and layout."""

    def __init__(self, engine: InferenceEngine, layout: OutputLayout) -> None:
        self._engine = engine
        self._layout = layout

        saved = engine.saved
        members = _list_named_members(saved.fitted_entry) if layout.members else []
        member_names = [name for name, _ in members]
        id_names = select_id_names(saved, layout.id_names)
        _validate_layout(layout, reserved_names={*id_names, *member_names})

        self._selected_class: int | None = None
        if layout.only is not None:
            self._selected_class = _find_class_index(layout.only, saved.target.classes)

        self._outputs = [_OutputEntry(layout.name, "probability", saved.fitted_entry)]
        self._outputs += [_OutputEntry(name, name, member) for name, member in members]

    def build_batch(self, batch: FeatureBatch) -> OutputBatch:
        """Predict `batch`, and return its id, prediction and reason columns."""
        saved = self._engine.saved
        classes = saved.target.classes
        features, ids, line_numbers = batch
        entries = [output.entry for output in self._outputs]
        entry_predictions = self._engine.predict_entries(features, entries)

        if self._selected_class is not None:
            rows = np.flatnonzero(entry_predictions[0].predicted_classes == self._selected_class)
            entry_predictions = [predictions.take(rows) for predictions in entry_predictions]
            features = features.take(rows)
            ids = {name: values.take(rows) for name, values in ids.items()}
            line_numbers = line_numbers[rows]

        columns = dict(ids)
        for (name, prefix, _), predictions in zip(self._outputs, entry_predictions, strict=True):
            entry_columns = build_prediction_columns(name, prefix, predictions, classes)
            if classes and not self._layout.probabilities:
                columns[name] = entry_columns[name]
            else:
                columns |= entry_columns

        if self._layout.reasons:
            effects = self._engine.compute_effects(features)
            columns |= _build_reason_columns(effects, saved.required_names, self._layout.reasons)
        return OutputBatch(columns, line_numbers)


def _validate_layout(layout: OutputLayout, reserved_names: set[str]) -> None:
    """Raise EnsError if `layout.reasons` is out of range, or if two columns would share a name.

    `reserved_names` holds the names of the id columns and of the members.
    """
    if not 0 <= layout.reasons <= MAX_REASONS:
        raise EnsError(f"`reasons=` is {layout.reasons}, but must be from 0 to {MAX_REASONS:,}.")

    reason_names = [name for rank in range(layout.reasons) for name in _format_reason_names(rank)]
    for name in reason_names:
        if name in reserved_names:
            raise EnsError(f"`reasons=`: the output already has a column {name!r}.")
    if layout.name in reserved_names or layout.name in reason_names:
        raise EnsError(
            f"`name=`: the output already has a column {layout.name!r}. Choose another name."
        )


def _find_class_index(label: str, classes: Sequence[str]) -> int:
    """Return the index of the class that the option `only` names."""
    matched_label = LabelEncoder(classes).find_label(label)
    if matched_label is None:
        hint = suggest_name(label, classes) if classes else "This is a regression model."
        raise EnsError(f"`only=`: there is no class {label!r}. {hint}")
    return classes.index(matched_label)


def _list_named_members(entry: FittedEntry) -> list[tuple[str, FittedEntry]]:
    """List the members of `entry` with their names, looking inside wrappers such as a threshold."""
    if not isinstance(entry, FittedEnsemble):
        return []
    if not entry.member_names:
        return _list_named_members(entry.members[0])
    return list(zip(entry.member_names, entry.members, strict=False))


def _format_reason_names(rank: int) -> tuple[str, str]:
    """Return the names of the reason column and the effect column for a zero-based `rank`."""
    return f"reason{rank + 1}", f"effect{rank + 1}"


def _build_reason_columns(
    effects: np.ndarray, column_names: Sequence[str], reason_count: int
) -> dict[str, Any]:
    """Build a reason column and an effect column for each of the `reason_count` largest effects.

    If the model has fewer columns than `reason_count`, the remaining output columns are null.
    """
    column_indices, largest_effects = select_largest_effects(effects, reason_count)
    name_array = pa.array(column_names)

    columns = {}
    for rank in range(reason_count):
        reason_name, effect_name = _format_reason_names(rank)
        if rank < len(column_names):
            columns[reason_name] = name_array.take(column_indices[:, rank])
            columns[effect_name] = pa.array(largest_effects[:, rank])
        else:
            columns[reason_name] = pa.nulls(len(effects), pa.string())
            columns[effect_name] = pa.nulls(len(effects), pa.float64())
    return columns
