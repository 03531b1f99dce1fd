"""Inference with a saved model on parsed features: predictions, intervals and effects."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.errors import EnsError
from ensemblecli.fitted.ensemble import FittedEntry, build_entry_predictions
from ensemblecli.fitted.saved_model import SavedModel
from ensemblecli.metrics import Predictions
from ensemblecli.parallel import map_on_all_cores
from ensemblecli.serving.batches import split_indices
from ensemblecli.serving.fusion import FusedModels
from ensemblecli.serving.reasons import ShapleyExplainer


class InferenceEngine:
    """Runs a saved model on features. Callers should pass at most `batch_size` rows at a time."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved = saved
        self._fused_models = FusedModels(saved.fitted_entry)
        self.batch_size = self._fused_models.batch_size

    def predict(self, features: Features) -> Predictions:
        """Predict one batch, with labels and intervals."""
        return self.predict_entries(features, [self.saved.fitted_entry])[0]

    def predict_in_batches(self, features: Features) -> Predictions:
        """Predict any number of rows, in parallel batches."""
        batch_rows = split_indices(len(features), self.batch_size)
        arguments = ((features.take(rows),) for rows in batch_rows)
        return Predictions.concatenate(list(map_on_all_cores(self.predict, arguments)))

    def predict_entries(
        self, features: Features, entries: Sequence[FittedEntry]
    ) -> list[Predictions]:
        """Predict one batch with each of `entries`: the saved entry, or members within it."""
        saved = self.saved
        predictor = self._fused_models.build_predictor(features) if len(features) else None

        predictions = []
        for entry in entries:
            values = predictor(entry) if predictor else self._make_empty_values()
            abstains = saved.abstains and entry is saved.fitted_entry
            predictions.append(
                build_entry_predictions(entry, values, saved.target, features, abstains)
            )
        return predictions

    def _make_empty_values(self) -> np.ndarray:
        class_count = len(self.saved.target.classes)
        return np.empty((0, class_count) if class_count else 0)

    def compute_effects(self, features: Features) -> np.ndarray:
        """Compute Shapley values of shape `(row_count, len(saved.required_names))`.

        They explain the predicted value for regression, the probability of the positive class for
        a binary task, and the probability of the most likely class for a multiclass task.
        """
        target = self.saved.target
        if target.task == "multiclass":
            output_indices = self.predict(features).values.argmax(axis=1)
        else:
            output_indices = np.full(len(features), target.positive or 0)
        return self._explainer.compute_effects(self._predict_outputs, features, output_indices)

    def _predict_outputs(self, features: Features) -> np.ndarray:
        """Predict in the target's units, with one column for regression or one per class."""
        predictor = self._fused_models.build_predictor(features)
        values = self.saved.target.to_original_scale(predictor(self.saved.fitted_entry))
        return values.reshape(len(features), -1)

    @property
    def explanation_batch_size(self) -> int:
        """The number of rows to pass to `compute_effects` at a time."""
        return max(1, self.batch_size // self._explainer.coalition_count)

    @cached_property
    def _explainer(self) -> ShapleyExplainer:
        saved = self.saved
        if saved.background is None:
            raise EnsError(
                "This model file has no background rows, which are needed to compute reasons. "
                "Refit the model with `ens fit`."
            )
        return ShapleyExplainer(
            saved.columns, saved.required_names, saved.background, self.batch_size
        )
