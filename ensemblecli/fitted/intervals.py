"""The combiner that adds a prediction interval to a regression."""

from dataclasses import dataclass

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.fitted.combiner import MemberPredictions
from ensemblecli.fitted.stacking import Stack
from ensemblecli.operators.arrays import Array, clip_values, get_namespace

_MIN_RESIDUAL_SIZE = 0.01
"""The lower limit of a predicted residual size, as a fraction of the mean size."""


@dataclass(frozen=True)
class Interval:
    """Computes prediction intervals that contain the predictions of a single member."""

    lower_margin: float
    """The distance from the prediction to the lower bound, for a residual of the mean size."""
    upper_margin: float
    """The distance from the prediction to the upper bound, for a residual of the mean size."""
    lower_limit: float | None
    """The minimum of both bounds, or None for no minimum."""
    residual_model: Stack | None = None
    """The model that predicts the size of a row's residual, as a multiple of the mean size."""
    adaptivity: float = 0.0
    """The dependence of the width on the residual size, from 0 (none) to 1 (proportional)."""
    clips_predictions: bool = False
    """Whether `lower_limit` also applies to the predictions. False in older model files."""
    weights = None

    def combine(
        self, members: MemberPredictions, features: Features, rows: np.ndarray | None
    ) -> Array:
        """Return the predictions of the only member, clipped as the bounds are."""
        return clip_values(members[0], self.lower_limit if self.clips_predictions else None)

    def predict_bounds(self, values: Array, features: Features, rows: np.ndarray | None) -> Array:
        """Predict bounds of shape `(row_count, 2)` around `values`, on the training scale."""
        if self.residual_model is None:
            return self.compute_bounds(values, 1.0)
        return self.compute_bounds(values, self.residual_model.combine([values], features, rows))

    def compute_bounds(self, values: Array, residual_sizes: Array) -> Array:
        """Compute bounds of shape `(row_count, 2)` from the predicted residual sizes."""
        scale = compute_width_scale(residual_sizes, self.adaptivity) if self.adaptivity else 1.0
        lower_bounds = values - self.lower_margin * scale
        upper_bounds = values + self.upper_margin * scale
        bounds = get_namespace(values).stack([lower_bounds, upper_bounds], axis=1)
        return clip_values(bounds, self.lower_limit)


def compute_width_scale(residual_sizes: Array, adaptivity: float) -> Array:
    """Compute each row's factor on the margins, interpolating from 1 to its residual size."""
    return 1 - adaptivity + adaptivity * clip_values(residual_sizes, _MIN_RESIDUAL_SIZE)
