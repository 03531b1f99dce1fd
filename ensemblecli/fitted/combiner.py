"""The interface of a combiner, which computes an ensemble's predictions from its members'."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.operators.arrays import Array

MemberPredictions = Sequence[Array]
"""One array per member: `(row_count,)` for regression, or `(row_count, class_count)`."""


class Combiner(Protocol):
    """The fitted rule by which an ensemble combines its members."""

    @property
    def weights(self) -> np.ndarray | None:
        """One weight per member, or None if unweighted. A member of weight 0 is never run."""

    def combine(
        self, members: MemberPredictions, features: Features, rows: np.ndarray | None
    ) -> Array:
        """Combine the predictions of the active members into one array of the same shape.

        `members` holds predictions for `rows` of `features`, or for all rows if `rows` is None.
        """


def list_active_members(combiner: Combiner, member_count: int) -> list[int]:
    """List the indices of the members that `combiner` uses: all except those of weight 0."""
    weights = combiner.weights
    if weights is None:
        return list(range(member_count))
    return np.flatnonzero(weights).tolist()
