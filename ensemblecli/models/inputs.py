"""Selection of the preprocessing for a model's type and backend."""

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.splitting.splits import Rows
from ensemblecli.models.backends import get_model_backend
from ensemblecli.models.backends.base import ParameterKind
from ensemblecli.preprocessing.fitting import (
    PreprocessedData,
    PreprocessingConfig,
    fit_preprocessor,
)
from ensemblecli.registry import get_model_type
from ensemblecli.spec.schema import ModelSpec

MAX_ONE_HOT_LEVELS = 100
"""A category with more levels is target-encoded, which bounds memory use."""
_ENCODING_BY_FAMILY = {"booster": "native", "tree": "codes", "scaled": "one_hot"}


def build_preprocessing_config(model: ModelSpec) -> PreprocessingConfig:
    """Resolve each option from the model's spec, else from its base, else from its family."""
    model_type = get_model_type(model.type)
    scale: bool | str | None = model.scale
    encoding: str | None = model.categories
    is_tree_model = model_type.family != "scaled"
    backend = get_model_backend(model)
    is_monotonic = any(
        value and backend.parameter_kinds.get(name) is ParameterKind.MONOTONE_CONSTRAINTS
        for name, value in model.params.items()
    )

    if model.base:
        base_config = build_preprocessing_config(model.base)
        is_tree_model = base_config.is_tree_model
        is_monotonic |= base_config.is_monotonic
        if scale is None:
            scale = base_config.scale
        if not encoding:
            # Bagging and AdaBoost do not tell their base which inputs are categorical.
            encoding = (
                "codes"
                if base_config.category_encoding == "native"
                else base_config.category_encoding
            )

    if scale is None:
        scale = model_type.family == "scaled"
    if not encoding:
        encoding = "one_hot" if model.pca else _ENCODING_BY_FAMILY[model_type.family]

    max_levels_by_encoding = {
        "one_hot": MAX_ONE_HOT_LEVELS,
        "native": backend.get_max_levels(model),
    }
    return PreprocessingConfig(
        category_encoding=encoding,
        scale=scale,
        imputes_missing=bool(scale or model.pca or not model_type.supports_missing),
        is_tree_model=is_tree_model,
        max_levels=max_levels_by_encoding.get(encoding, np.inf),
        accepts_sparse=backend.supports_sparse(model),
        is_monotonic=is_monotonic,
    )


def prepare_inputs(
    model: ModelSpec, data: Dataset, train: Rows, member_count: int = 0
) -> PreprocessedData:
    """Fit the model's preprocessor on the rows `train`, and transform those rows.

    For a meta-model, the first `member_count` columns of `data` are its members' predictions.
    """
    return fit_preprocessor(model, build_preprocessing_config(model), data, train, member_count)
