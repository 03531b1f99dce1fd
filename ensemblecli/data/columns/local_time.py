"""Conversion of UTC timestamps to the local time from which calendar features are computed."""

import numpy as np

from ensemblecli.data.columns.column import Column
from ensemblecli.parsing.raw_table import RawColumn
from ensemblecli.parsing.utc_offsets import read_utc_offsets

_DAYLIGHT_SAVING_SECONDS = 3600


def list_utc_offsets(raw_column: RawColumn) -> tuple[int, ...]:
    """Return the distinct UTC offsets of a date column in seconds, the most frequent first."""
    offsets = read_utc_offsets(raw_column)
    unique_offsets, counts = np.unique_counts(offsets[~np.isnan(offsets)])
    return tuple(int(offset) for offset in unique_offsets[np.argsort(-counts, kind="stable")])


def convert_to_local_time(
    column: Column, raw_column: RawColumn, timestamps: np.ndarray
) -> np.ndarray:
    """Return `timestamps` on each value's own clock. A value without an offset is already on it.

    UTC is how programs store the times of any zone, so it says nothing about the local clock. If
    only one of the value and the training dates is in UTC, the value takes training's offset.
    """
    if column.utc_offsets is None:
        return timestamps
    offsets = read_utc_offsets(raw_column)
    if not column.utc_offsets:
        return timestamps + np.nan_to_num(offsets)

    if column.utc_offsets == (0,):
        offsets = np.where(abs(offsets) > _DAYLIGHT_SAVING_SECONDS, 0, offsets)
    elif 0 not in column.utc_offsets and (offsets == 0).any():
        if len(column.utc_offsets) > 1:
            raise raw_column.make_error(
                (offsets == 0).argmax(),
                "is in UTC, but the model was trained on local times with several UTC offsets. "
                "Convert it to local time.",
            )
        offsets = np.where(offsets == 0, column.utc_offsets[0], offsets)
    return timestamps + np.nan_to_num(offsets)
