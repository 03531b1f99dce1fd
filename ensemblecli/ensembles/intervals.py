"""Conformal prediction intervals, from held-out residuals scaled by their expected magnitude.

A small booster, the residual model, predicts the magnitude of each row's residual. The magnitudes
that calibrate the interval are cross-fitted, so overfitting cannot make the scaled residuals look
smaller than those of new rows.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from ensemblecli.data.columns.target import Target
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.splitting.splits import Rows, TooFewRowsError, make_inner_folds
from ensemblecli.ensembles.rule import Rule
from ensemblecli.ensembles.stacking import StackingRule
from ensemblecli.fitted.combiner import MemberPredictions
from ensemblecli.fitted.intervals import Interval, compute_width_scale
from ensemblecli.fitted.model import FittedModel
from ensemblecli.fitted.stacking import Stack
from ensemblecli.operators.arrays import clip_values
from ensemblecli.spec.schema import ModelSpec
lazy from ensemblecli.models.fit import fit_model

_MIN_ADAPTIVE_ROWS = 100
"""With fewer residuals than this, every row gets the same width."""
_CROSS_FITTING_FOLDS = 3
_ADAPTIVITY_CANDIDATES = (0.0, 0.25, 0.5, 0.75, 1.0)
_OUTLIER_FRACTION = 0.005
"""The fraction of the largest residuals that are clipped for the residual model."""


@dataclass(frozen=True)
class ConformalRule(Rule):
    """A rule that adds a prediction interval to the predictions of its only member."""

    coverage: float
    """The fraction of the targets that the intervals should contain."""
    features: tuple[str, ...] | None
    """The columns that the entry uses, or None for all. The residual model uses no others."""

    @property
    def reads_features(self) -> bool:
        return True

    def learn(self, member_predictions: MemberPredictions, data: Dataset) -> Interval:
        # The residuals are those of the clipped predictions, which `Interval.combine` returns.
        y_pred = clip_values(member_predictions[0], _find_lower_limit(data))
        if len(data) < _MIN_ADAPTIVE_ROWS or (y_pred == data.y).all():
            return self._calibrate_constant_width(y_pred, data)

        model = _build_residual_model_spec(len(data), self.features)
        residual_data = _build_residual_dataset(model, y_pred, data)
        try:
            row_indices, magnitudes = _cross_fit_magnitudes(model, residual_data)
        except TooFewRowsError:
            return self._calibrate_constant_width(y_pred, data)

        calibration_data = data.take(row_indices, features=False)
        interval = self._select_interval(y_pred[row_indices], magnitudes, calibration_data)
        if not interval.adaptivity:
            return interval

        all_rows = Rows.from_index(np.arange(len(residual_data)))
        fitted_model = _fit_residual_model(model, residual_data, all_rows)
        residual_model = Stack(fitted_model, "probabilities", passthrough=True)
        return replace(interval, residual_model=residual_model)

    def _select_interval(
        self, y_pred: np.ndarray, magnitudes: np.ndarray, data: Dataset
    ) -> Interval:
        """Calibrate an interval for each candidate adaptivity, and return the best one."""

        def score_candidate(interval: Interval) -> float:
            return self._compute_interval_score(interval.compute_bounds(y_pred, magnitudes), data)

        candidates = [
            self._calibrate_interval(y_pred, magnitudes, adaptivity, data)
            for adaptivity in _ADAPTIVITY_CANDIDATES
        ]
        return min(candidates, key=score_candidate)

    def _calibrate_constant_width(self, y_pred: np.ndarray, data: Dataset) -> Interval:
        return self._calibrate_interval(y_pred, np.ones(len(data)), adaptivity=0.0, data=data)

    def _calibrate_interval(
        self, y_pred: np.ndarray, magnitudes: np.ndarray, adaptivity: float, data: Dataset
    ) -> Interval:
        """Return the interval whose two tails each exclude `(1 - coverage) / 2` of the rows."""
        residuals = (data.y - y_pred) / compute_width_scale(magnitudes, adaptivity)
        sample_size = _compute_effective_sample_size(data)
        # The factor (n + 1) / n is the finite-sample correction of conformal prediction.
        quantile_level = (1 + self.coverage) / 2 * (sample_size + 1) / sample_size
        if quantile_level > 1:
            warnings.warn(
                "there are too few rows to calibrate the interval's coverage.", stacklevel=1
            )
            quantile_level = 1

        def compute_margin(errors: np.ndarray) -> float:
            quantile = np.quantile(
                errors, quantile_level, method="inverted_cdf", weights=data.relative_weight
            )
            return max(float(quantile), 0.0)

        return Interval(
            lower_margin=compute_margin(-residuals),
            upper_margin=compute_margin(residuals),
            lower_limit=_find_lower_limit(data),
            adaptivity=adaptivity,
            clips_predictions=True,
        )

    def _compute_interval_score(self, bounds: np.ndarray, data: Dataset) -> float:
        """Return the summed Winkler score of `bounds`, of shape `(row_count, 2)`. Lower is better.

        A row's score is its interval's width, plus a penalty on the target's distance outside it.
        """
        lower, upper = bounds.T
        distance_outside = np.maximum(lower - data.y, 0) + np.maximum(data.y - upper, 0)
        scores = upper - lower + 2 / (1 - self.coverage) * distance_outside
        return float(data.relative_weight @ scores)


def _find_lower_limit(data: Dataset) -> float | None:
    """Return 0 if no target in `data` is negative, and otherwise None."""
    return 0.0 if data.y.min() >= 0 else None


def _build_residual_model_spec(row_count: int, features: tuple[str, ...] | None) -> ModelSpec:
    """Return a booster with few and small trees, since residuals are mostly noise."""
    return ModelSpec(
        type="lightgbm",
        categories="target",
        features=list(features) if features else None,
        params={
            "objective": "poisson",
            "poisson_max_delta_step": 0.1,
            "n_estimators": 60,
            "learning_rate": 0.08,
            "num_leaves": int(np.clip(row_count**0.5 / 8, 4, 16)),
            "min_child_samples": int(np.clip(row_count / 40, 20, 100)),
            "max_bin": 63,
        },
    )


def _build_residual_dataset(model: ModelSpec, y_pred: np.ndarray, data: Dataset) -> Dataset:
    """Return `y_pred` and the features as inputs, with the residuals' magnitudes as the target.

    The magnitudes are normalized to a mean of 1.
    """
    magnitudes = abs(data.y - y_pred)
    max_magnitude = np.quantile(magnitudes[magnitudes > 0], 1 - _OUTLIER_FRACTION)
    magnitudes = magnitudes.clip(max=max_magnitude)
    magnitudes /= np.average(magnitudes, weights=data.relative_weight)

    rule = StackingRule(model, "probabilities", passthrough=True, member_names=("prediction",))
    meta_data, _ = rule.build_meta_dataset([y_pred], data)
    return replace(meta_data, target=Target("size"), y_true=magnitudes)


def _fit_residual_model(model: ModelSpec, residual_data: Dataset, rows: Rows) -> FittedModel:
    models_by_stop = fit_model(model, residual_data, rows, member_count=1)
    return models_by_stop[None]


def _cross_fit_magnitudes(
    model: ModelSpec, residual_data: Dataset
) -> tuple[np.ndarray, np.ndarray]:
    """Return row indices, and each row's magnitude as predicted by a model trained without it.

    With time-ordered folds, the rows of the first block are never predicted, and are omitted.
    """
    all_rows = Rows.from_index(np.arange(len(residual_data)))
    row_indices = []
    magnitudes = []
    for split in make_inner_folds(residual_data, all_rows, _CROSS_FITTING_FOLDS):
        fitted_model = _fit_residual_model(model, residual_data, split.train)
        row_indices.append(split.test.index)
        magnitudes.append(fitted_model.predict(residual_data.features, split.test.index))
    return np.concatenate(row_indices), np.concatenate(magnitudes)


def _compute_effective_sample_size(data: Dataset) -> float:
    """Return Kish's effective sample size for the row weights, capped at the number of groups."""
    sample_size = len(data) / float(np.mean(data.relative_weight**2))
    constraints = data.constraints
    if constraints.groups is None or constraints.has_predefined_folds:
        return sample_size
    return min(sample_size, len(np.unique(constraints.groups)))
