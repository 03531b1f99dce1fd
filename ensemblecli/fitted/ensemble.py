"""A fitted ensemble, and functions that traverse and predict a tree of ensembles and models."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemblecli.data.columns.target import Target
from ensemblecli.data.features import Features
from ensemblecli.fitted.calibration import Threshold
from ensemblecli.fitted.combiner import Combiner
from ensemblecli.fitted.intervals import Interval
from ensemblecli.fitted.model import FittedModel
from ensemblecli.fitted.stacking import Stack
from ensemblecli.metrics import Predictions
from ensemblecli.operators.arrays import Array
from ensemblecli.operators.basic import Operator


@dataclass(frozen=True)
class FittedEnsemble:
    """A combiner with its fitted members, which may be ensembles themselves."""

    combiner: Combiner
    members: tuple[FittedEntry, ...]
    """The members that the combiner uses. Members of weight 0 are omitted."""
    member_names: tuple[str, ...] = ()
    """The names of `members` if they are entries, and otherwise empty."""


FittedEntry = FittedModel | FittedEnsemble


def list_models(entry: FittedEntry, *, include_meta_models: bool = False) -> list[FittedModel]:
    """List the distinct level-0 models of `entry`, and optionally its meta and residual models."""
    if isinstance(entry, FittedModel):
        return [entry]

    models = [
        model
        for member in entry.members
        for model in list_models(member, include_meta_models=include_meta_models)
    ]
    if include_meta_models:
        combiner = entry.combiner
        stack = combiner.residual_model if isinstance(combiner, Interval) else combiner
        if isinstance(stack, Stack):
            models.append(stack.meta)
    return list(dict.fromkeys(models))


def iter_operators(entry: FittedEntry) -> Iterator[Operator]:
    """Yield every operator of every model in `entry`, including the meta models."""
    for model in list_models(entry, include_meta_models=True):
        if model.estimator:
            yield from model.estimator.walk()


def find_used_features(entry: FittedEntry, feature_count: int) -> set[int]:
    """Return the indices of the features that the predictions of `entry` depend on."""
    if isinstance(entry, FittedModel):
        transformers = entry.preprocessor.transformers
        return {int(index) for transformer in transformers for index in transformer.sources}

    combiner = entry.combiner
    if isinstance(combiner, Stack) and combiner.passthrough:
        return set(range(feature_count))

    feature_indices: set[int] = set()
    for member in entry.members:
        feature_indices |= find_used_features(member, feature_count)
    if isinstance(combiner, Interval) and combiner.residual_model:
        # The residual model's input 0 is the prediction, and the features follow it.
        input_indices = find_used_features(combiner.residual_model.meta, feature_count)
        feature_indices |= {index - 1 for index in input_indices if index > 0}
    return feature_indices


def compute_entry_bounds(
    combiner: Combiner | None, values: Array, target: Target, features: Features, rows: Any = None
) -> Array | None:
    """Compute prediction intervals of shape `(row_count, 2)`, in the target's units.

    `combiner` is the entry's outermost combiner. Returns None unless it is an `Interval`.
    """
    if not isinstance(combiner, Interval):
        return None
    return target.to_original_scale(combiner.predict_bounds(values, features, rows))


def assign_labels(
    predictions: Predictions, target: Target, combiner: Combiner | None, abstains: bool
) -> Predictions:
    """Return `predictions` with class labels. Regression predictions are returned unchanged.

    `combiner` is the entry's outermost combiner, which may set the decision threshold. With
    `abstains`, a row without a majority gets no label.
    """
    if target.is_regression:
        return predictions
    threshold = combiner.threshold if isinstance(combiner, Threshold) else None
    predictions = replace(predictions, labels=target.choose_classes(predictions.values, threshold))
    return predictions.abstain_without_majority() if abstains else predictions


def build_entry_predictions(
    entry: FittedEntry, values: Array, target: Target, features: Features, abstains: bool
) -> Predictions:
    """Return an entry's predictions in the target's units, with their labels and intervals."""
    combiner = entry.combiner if isinstance(entry, FittedEnsemble) else None
    placeholder_y = np.zeros(len(values), int)
    predictions = target.build_predictions(placeholder_y, values, None)
    if isinstance(combiner, Interval):
        if len(values):
            bounds = compute_entry_bounds(combiner, values, target, features)
        else:
            bounds = np.empty((0, 2))
        predictions = replace(predictions, bounds=bounds)
    return assign_labels(predictions, target, combiner, abstains)


class EntryPredictor:
    """Predicts entries on one table, running a model that several ensembles share only once."""

    def __init__(self, features: Features, precomputed: dict[int, Array] | None = None) -> None:
        """`precomputed` maps the `id` of a model to its predictions for `features`."""
        self._features = features
        self._cache = precomputed or {}

    def __call__(self, entry: FittedEntry) -> Array:
        """Return values of shape `(row_count,)` on the training scale, or class probabilities."""
        key = id(entry)
        if key not in self._cache:
            if isinstance(entry, FittedModel):
                self._cache[key] = entry.predict(self._features)
            else:
                member_predictions = [self(member) for member in entry.members]
                self._cache[key] = entry.combiner.combine(member_predictions, self._features, None)
        return self._cache[key]
