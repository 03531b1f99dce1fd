"""Combiners that adjust the probabilities or the decision threshold of a single member."""

from dataclasses import dataclass

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.fitted.combiner import MemberPredictions
from ensemblecli.operators.arrays import (
    Array,
    clip_values,
    get_namespace,
    look_up_rows,
    normalize_rows,
)


@dataclass(frozen=True)
class Threshold:
    """Holds the decision threshold for the positive class, and leaves probabilities unchanged."""

    threshold: float | None = None
    weights = None

    def combine(
        self, members: MemberPredictions, features: Features, rows: np.ndarray | None
    ) -> Array:
        """Return the probabilities of the only member."""
        return members[0]


@dataclass(frozen=True)
class IsotonicCalibrator:
    """Calibrates the probability of each class with a monotonic piecewise linear curve."""

    curves: tuple[np.ndarray, ...]
    """For each class, the inputs and outputs of its knots, in shape `(2, knot_count)`."""
    weights = None

    def combine(
        self, members: MemberPredictions, features: Features, rows: np.ndarray | None
    ) -> Array:
        """Calibrate the probabilities of the only member, and normalize each row."""
        probabilities = members[0]
        calibrated_columns = [
            _interpolate_curve(probabilities[:, class_index : class_index + 1], *curve)
            for class_index, curve in enumerate(self.curves)
        ]
        return normalize_rows(get_namespace(probabilities).concat(calibrated_columns, axis=1))


def _interpolate_curve(x: Array, knot_inputs: np.ndarray, knot_outputs: np.ndarray) -> Array:
    """Compute `np.interp` for `x` of shape `(row_count, 1)`, in operations that can be traced."""
    xp = get_namespace(x)
    x = clip_values(x, float(knot_inputs[0]), float(knot_inputs[-1]))
    left_knots = (xp.searchsorted(xp.asarray(knot_inputs), x[:, 0], side="right") - 1)[:, None]

    slopes = np.append(np.diff(knot_outputs) / np.diff(knot_inputs), 0)
    increments = look_up_rows(slopes, left_knots) * (x - look_up_rows(knot_inputs, left_knots))
    return increments + look_up_rows(knot_outputs, left_knots)
