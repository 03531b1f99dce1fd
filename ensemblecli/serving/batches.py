"""Reading of the rows to predict, as batches of features."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ensemblecli.data.columns.drift import DriftDetector
from ensemblecli.data.columns.inference_reader import InferenceReader
from ensemblecli.data.features import Features
from ensemblecli.errors import EnsError, suggest_name
from ensemblecli.fitted.saved_model import SavedModel
from ensemblecli.spec.schema import ReadOptions

NoticeCallback = Callable[[str], None]


class FeatureBatch(NamedTuple):
    """Consecutive rows of the input."""

    features: Features
    ids: dict[str, Any]
    """The id columns, keyed by name. Empty if the input has none."""
    line_numbers: np.ndarray
    """The line number of each row. The rows of a DataFrame count from 1."""


def iter_feature_batches(
    saved: SavedModel,
    source: Any,
    read_options: ReadOptions,
    *,
    batch_size: int,
    notify: NoticeCallback,
    requested_ids: Sequence[str] = (),
) -> Iterator[FeatureBatch]:
    """Yield batches of at most `batch_size` rows, then pass any drift notices to `notify`.

    `requested_ids` names id columns that must exist. They replace the model's optional id column.
    """
    id_names = select_id_names(saved, requested_ids)
    reader = InferenceReader(saved.schema, read_options, id_names)
    drift_detector = DriftDetector(saved.columns, saved.required_names)

    for table in reader.iter_batches(source):
        features = table.read_features()
        drift_detector.update(features)

        ids = {}
        for id_name in id_names:
            matched_name = table.find_name(id_name)
            if matched_name:
                ids[id_name] = table.raw_table[matched_name].text
            elif requested_ids:
                hint = suggest_name(id_name, table.raw_table.names)
                raise EnsError(f"`id=`: there is no column {id_name!r}. {hint}")

        for rows in split_indices(len(features), batch_size):
            batch_ids = {name: values.take(rows) for name, values in ids.items()}
            yield FeatureBatch(features.take(rows), batch_ids, table.raw_table.lines[rows])

    for notice in drift_detector.generate_notices():
        notify(notice)


def select_id_names(saved: SavedModel, requested_ids: Sequence[str]) -> Sequence[str]:
    """Return `requested_ids`, or else the name of the model's id column if it has one."""
    if requested_ids:
        return requested_ids
    return [saved.id_name] if saved.id_name else []


def split_indices(row_count: int, max_batch_size: int) -> list[np.ndarray]:
    """Split `range(row_count)` into nearly equal batches. Zero rows make one empty batch."""
    batch_count = max(1, math.ceil(row_count / max_batch_size))
    return np.array_split(np.arange(row_count), batch_count)
