"""Fusion of an ensemble's models into a few calls, which keeps the latency of a single row low.

The preprocessors of all models are merged into one, and their trees into one `TreePredictor`.
"""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.fitted.ensemble import EntryPredictor, FittedEntry, list_models
from ensemblecli.fitted.model import FittedModel
from ensemblecli.hashing import compute_digest
from ensemblecli.operators.arrays import Array
from ensemblecli.operators.basic import Chain
from ensemblecli.operators.trees import Trees
from ensemblecli.preprocessing.transformers import (
    CategoryEncoder,
    FusedCategoryEncoder,
    Preprocessor,
    TokenIndicator,
    Transformer,
)
lazy from ensemblecli.operators.tree_predictor import TreePredictor

_BATCH_CELLS = 1_000_000
_MIN_BATCH_SIZE = 100
_MAX_BATCH_SIZE = 20_000


class _TreeModel(NamedTuple):
    """A model whose first operator runs in the shared `TreePredictor`."""

    model: FittedModel
    output_columns: slice
    """The model's columns in the output of the shared predictor."""
    remaining_steps: Chain


class _SeparateModel(NamedTuple):
    """A model that shares only the preprocessing, and runs its estimator itself."""

    model: FittedModel
    input_columns: np.ndarray
    """The model's columns in the output of the merged preprocessor."""


class FusedModels:
    """All level-0 models of an entry, run together. It is immutable, so threads can share it."""

    def __init__(self, entry: FittedEntry) -> None:
        models = list_models(entry)
        preprocessors = [model.preprocessor for model in models]
        self._preprocessor, columns_by_model = _merge_preprocessors(preprocessors)

        self._tree_models: list[_TreeModel] = []
        self._separate_models: list[_SeparateModel] = []
        tree_sets = []
        tree_output_count = 0
        for model, input_columns in zip(models, columns_by_model, strict=True):
            estimator = model.estimator
            first_step, *other_steps = (
                estimator.steps if isinstance(estimator, Chain) else (estimator,)
            )
            # Trees that split on principal components cannot read the merged inputs.
            if isinstance(first_step, Trees) and model.preprocessor.components is None:
                output_columns = slice(tree_output_count, tree_output_count + first_step.width)
                remaining_steps = Chain(tuple(other_steps))
                self._tree_models.append(_TreeModel(model, output_columns, remaining_steps))
                tree_sets.append(first_step.remap_inputs(input_columns))
                tree_output_count += first_step.width
            else:
                self._separate_models.append(_SeparateModel(model, input_columns))
        self._tree_predictor = TreePredictor(tree_sets) if tree_sets else None

        cells_per_row = self._preprocessor.width + tree_output_count
        batch_size = _BATCH_CELLS // cells_per_row
        self.batch_size = int(np.clip(batch_size, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))

    def build_predictor(self, features: Features) -> EntryPredictor:
        """Run every level-0 model on `features`, and return a predictor that has their results."""
        inputs = self._preprocessor.transform(features)
        predictions_by_id: dict[int, Array] = {}

        if self._tree_predictor:
            leaf_sums = self._tree_predictor(inputs)
            for model, output_columns, remaining_steps in self._tree_models:
                raw_output = remaining_steps(leaf_sums[:, output_columns])
                predictions_by_id[id(model)] = model.postprocess_output(raw_output)

        for model, input_columns in self._separate_models:
            model_inputs = model.preprocessor.project(inputs.take(input_columns, axis=1))
            predictions_by_id[id(model)] = model.predict_from_inputs(model_inputs)
        return EntryPredictor(features, predictions_by_id)


def compute_content_key(transformer: Transformer) -> str:
    """Compute a digest that is equal for transformers with the same type and field values."""
    field_values = [getattr(transformer, field.name) for field in fields(transformer)]
    return compute_digest(type(transformer).__name__, *field_values)


def _merge_preprocessors(
    preprocessors: Sequence[Preprocessor],
) -> tuple[Preprocessor, list[np.ndarray]]:
    """Merge `preprocessors` into one without PCA, which runs each distinct transformer once.

    Also returns, for each of `preprocessors`, the indices of its columns in the merged output.
    """
    keys_by_preprocessor = []
    groups: dict[object, dict[str, Transformer]] = {}
    for preprocessor in preprocessors:
        keys = [compute_content_key(transformer) for transformer in preprocessor.transformers]
        keys_by_preprocessor.append(keys)
        for key, transformer in zip(keys, preprocessor.transformers, strict=True):
            group = groups.setdefault(_compute_group_key(transformer), {})
            group[key] = transformer

    columns_by_key = {}
    start = 0
    for group in groups.values():
        for key, transformer in group.items():
            stop = start + len(transformer.sources)
            columns_by_key[key] = np.arange(start, stop)
            start = stop

    transformers = tuple(_merge_transformers(list(group.values())) for group in groups.values())
    columns_by_preprocessor = [
        np.concatenate([columns_by_key[key] for key in keys]) for keys in keys_by_preprocessor
    ]
    return Preprocessor(transformers), columns_by_preprocessor


def _compute_group_key(transformer: Transformer) -> object:
    """Compute a hashable key that is equal for transformers that `_merge_transformers` can merge.

    They must have the same type and skip the same steps. A `TokenIndicator` is never merged.
    """
    if isinstance(transformer, TokenIndicator):
        return compute_content_key(transformer)
    is_disabled = tuple(value is None or value is False for value in vars(transformer).values())
    return type(transformer), is_disabled


def _merge_transformers(transformers: list[Transformer]) -> Transformer:
    """Merge a group of transformers into one, whose output is their concatenated outputs."""
    first_transformer = transformers[0]
    if isinstance(first_transformer, CategoryEncoder):
        return FusedCategoryEncoder.from_encoders(transformers)  # type: ignore[arg-type]

    # The last axis of each array field has one element per output column.
    merged_fields: dict[str, Any] = {}
    for name, value in vars(first_transformer).items():
        if isinstance(value, np.ndarray):
            arrays = [getattr(transformer, name) for transformer in transformers]
            merged_fields[name] = np.concatenate(arrays, axis=-1)
    return replace(first_transformer, **merged_fields)
