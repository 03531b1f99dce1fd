"""The portfolio's gradient boosters, which differ in how they split and in their encodings."""

import numpy as np

from ensemblecli.portfolio.shape import DataShape, ModelDefinition

_POISSON_PARAMS: ModelDefinition = {"objective": "poisson", "poisson_max_delta_step": 0.1}
_MAX_ONE_HOT_FEATURES = 200
_MAX_FEATURES_FOR_FINE_BINS = 100
_WIDE_TABLE_FEATURES = 200
"""With more features than this, each tree samples a smaller fraction of them."""

_MIN_ROUNDS = 60
_MAX_ROUNDS = 3000
_TARGET_RATE_TIMES_ROUNDS = 25
"""The product of learning rate and rounds that a booster is assumed to need to converge."""
_MAX_LEARNING_RATE = 0.25
_HIGH_LEARNING_RATE = 0.15


def build_default_booster(shape: DataShape) -> ModelDefinition:
    """Return the LightGBM model that every portfolio has."""
    params = _choose_default_tree_params(shape) | {"cat_smooth": 20, "min_data_per_group": 20}
    return _build_booster(shape, "lightgbm", params)


def build_target_encoded_booster(shape: DataShape) -> ModelDefinition | None:
    """Return a LightGBM model with smaller, more regularized trees on target-encoded categories."""
    if shape.has_many_classes or shape.is_small:
        return None
    params = {
        "reg_lambda": 3,
        "num_leaves": 24,
        "min_child_samples": 5,
        **_choose_binning_params(shape),
    }
    return _build_booster(shape, "lightgbm", params, categories="target", column_fraction=0.4)


def build_unsampled_booster(shape: DataShape) -> ModelDefinition | None:
    """Return a LightGBM model with no column subsampling and little regularization.

    Both only add bias when a few features determine the target and the noise is low.
    """
    if shape.has_many_classes:
        return None
    params = {
        "reg_lambda": 0.1,
        "num_leaves": 16 if shape.is_small else 48,
        "min_child_samples": 2 if shape.is_small else 3,
        **_choose_binning_params(shape),
    }
    return _build_booster(shape, "lightgbm", params, categories="target", column_fraction=1)


def build_poisson_booster(shape: DataShape) -> ModelDefinition | None:
    """Return a LightGBM model with a log link, if the target is skewed."""
    if not shape.is_skewed:
        return None
    params = _choose_default_tree_params(shape) | _POISSON_PARAMS
    return _build_booster(shape, "lightgbm", params, categories="target")


def build_extra_trees_booster(shape: DataShape) -> ModelDefinition | None:
    """Return a LightGBM model with random split thresholds."""
    if shape.has_many_classes or not (shape.is_small or shape.is_best_preset):
        return None
    params: ModelDefinition = {
        "extra_trees": True,
        "num_leaves": 16 if shape.is_small else 48,
        "min_child_samples": 4 if shape.is_small else 10,
        "min_data_per_group": 10,
    }
    if shape.is_skewed and shape.is_small:
        params |= _POISSON_PARAMS
    return _build_booster(shape, "lightgbm", params, column_fraction=0.7)


def build_shallow_booster(shape: DataShape) -> ModelDefinition | None:
    """Return an XGBoost model of shallow trees, which only adds accuracy on a small table."""
    if shape.has_many_classes or not (shape.is_best_preset and shape.is_small):
        return None
    categories = "one_hot" if shape.encoded_feature_count <= _MAX_ONE_HOT_FEATURES else "target"
    params = {"max_depth": 3, "subsample": 0.8}
    return _build_booster(shape, "xgboost", params, categories=categories, column_fraction=0.4)


def _choose_default_tree_params(shape: DataShape) -> ModelDefinition:
    min_leaf_size = 10 if shape.is_small else 20
    return {
        "num_leaves": 8 if shape.is_small else 31,
        "min_child_samples": min(min_leaf_size, shape.row_count // 20 + 1),
        "subsample": 0.8,
    }


def _choose_binning_params(shape: DataShape) -> ModelDefinition:
    if shape.is_small or shape.feature_count > _MAX_FEATURES_FOR_FINE_BINS:
        return {}
    return {"max_bin": 1023}


def _build_booster(
    shape: DataShape,
    model_type: str,
    tree_params: ModelDefinition,
    *,
    categories: str | None = None,
    column_fraction: float = 0.5,
) -> ModelDefinition:
    """Return a booster with the rounds of its time budget, and a rate that converges in them."""
    round_count = _compute_round_count(shape, column_fraction)
    learning_rate = _choose_learning_rate(shape, round_count)
    wide_table_factor = min(1, _WIDE_TABLE_FEATURES / shape.feature_count) ** 0.5
    column_fraction = round(column_fraction * wide_table_factor, 2)

    params = {
        "n_estimators": round_count,
        "learning_rate": learning_rate,
        "reg_lambda": 1,
        **tree_params,
        "colsample_bytree": column_fraction,
    }
    if learning_rate > _HIGH_LEARNING_RATE:
        # A few large steps need little L2 shrinkage, but on a log scale they overshoot unless
        # they are capped.
        params["reg_lambda"] = 0.1
        if shape.is_classification or "objective" in tree_params:
            params["max_delta_step"] = 2

    definition: ModelDefinition = {"type": model_type}
    if categories:
        definition["categories"] = categories
    patience = _choose_patience(shape, learning_rate, column_fraction)
    return definition | {"early_stopping": {"patience": patience}, "params": params}


def _compute_round_count(shape: DataShape, column_fraction: float) -> int:
    # A tree's time is modeled as a constant, a term per feature and a term per row.
    nanoseconds_per_row = 30 + 1.5 * shape.feature_count
    seconds_per_tree = (
        1e-4 + shape.feature_count * 4e-6 + shape.row_count * nanoseconds_per_row * 1e-9
    )
    seconds_per_tree *= max(1, 0.5 + column_fraction)
    trees_per_round = shape.class_count if shape.is_multiclass else 1
    return shape.compute_round_budget(
        total_seconds=12 if shape.is_best_preset else 6,
        seconds_per_round=trees_per_round * seconds_per_tree,
        min_rounds=_MIN_ROUNDS,
        max_rounds=_MAX_ROUNDS,
    )


def _choose_learning_rate(shape: DataShape, round_count: int) -> float:
    base_learning_rate = 0.04 if shape.is_small else 0.08
    if shape.is_best_preset:
        base_learning_rate *= 0.7
    learning_rate = max(base_learning_rate, _TARGET_RATE_TIMES_ROUNDS / round_count)
    return round(min(learning_rate, _MAX_LEARNING_RATE), 3)


def _choose_patience(shape: DataShape, learning_rate: float, column_fraction: float) -> int:
    """Return `early_stopping.patience`: the rounds without improvement that end the training."""
    # A small validation fold is noisy, and unsampled trees can keep improving for many rounds.
    if shape.is_best_preset and shape.is_small and column_fraction == 1:
        return 120
    return int(np.clip(2 / learning_rate, min=10, max=50))
