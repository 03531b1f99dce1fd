"""The groups or times that every split of the rows must respect."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class SplitConstraints:
    """The constraints on both outer and inner splits. `groups` and `times` are never both set."""

    seed: int = 0
    groups: np.ndarray | None = None
    """The group code of each row. A split never divides a group."""
    has_predefined_folds: bool = False
    """Whether `groups` holds the folds from `cv.column`."""
    times: np.ndarray | None = None
    """The time of each row. Training rows always precede test rows."""
    gap_rows: int = 0
    """The number of rows before each test block that are excluded from training."""
    gap_seconds: float = 0.0
    """The number of seconds before each test block that are excluded from training."""
    gap_months: int = 0
    """The number of calendar months before each test block that are excluded from training."""
    utc_offset: int = 0
    """The usual UTC offset of the time column in seconds, which a `cv.holdout` date is read in."""
    time_column: str | None = None
    """The name of the time column, if it was detected rather than set by `cv.time`."""
    entity: str | None = None
    """The name of the group column, if it was detected rather than set by `cv.group`."""
    groups_duplicates: bool = False
    """Whether `groups` keeps duplicate rows together."""
