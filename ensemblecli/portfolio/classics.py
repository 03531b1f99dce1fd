"""The portfolio's linear, kernel, forest and neighbor models.

They have no rounds to limit, so each one is omitted from a table on which it is too expensive.
"""

import math

from ensemblecli.portfolio.shape import MAX_SMALL_TABLE_ROWS, DataShape, ModelDefinition

_MAX_LINEAR_COST = 5 * 10**8
"""The limit on rows * features * classes."""
_MIN_BINS = 3
_MAX_BINNED_FEATURES = 300
_MAX_BINNED_ELEMENTS = 10**8

_MAX_FOREST_ROWS = 200_000
_MAX_FOREST_VALUES = 1.5e8
"""The approximate limit on the values stored in the leaves of all the folds' trees."""

_MAX_KERNEL_RIDGE_ROWS = 30_000
_MAX_KERNEL_RIDGE_COST = 1000
"""The limit on features * outputs."""
_KERNEL_RIDGE_CENTERS = 1500

_MAX_SVM_COST = 10**9
"""The limit on rows ** 2 * features."""
_MAX_SVM_CLASSES = 50

_MIN_QDA_CLASS_SIZE = 30
_MAX_QDA_FEATURES = 50

_MAX_KNN_ROWS = 50_000
_MAX_KNN_FEATURES = 100


def build_additive_model(shape: DataShape) -> ModelDefinition | None:
    """Return a linear model, on binned numeric features if there is room for enough bins."""
    cost = shape.row_count * shape.encoded_feature_count * max(shape.class_count, 1)
    if cost > _MAX_LINEAR_COST:
        return None

    definition: ModelDefinition = {"type": "linear", "scale": "robust"}
    bin_count = _choose_bin_count(shape)
    if bin_count >= _MIN_BINS:
        definition["bins"] = bin_count

    params = {"C": 0.1 if shape.is_small else 0.3}
    if shape.is_classification:
        params["tol"] = 1e-3
    return definition | {"params": params}


def _choose_bin_count(shape: DataShape) -> int:
    """Return the number of bins per numeric feature that keeps the input matrix within limits."""
    if shape.has_many_classes or not shape.numeric_feature_count:
        return 0
    max_bins = 6 if shape.is_small else 12
    max_features = min(_MAX_BINNED_FEATURES, _MAX_BINNED_ELEMENTS // shape.row_count)
    return min(max_bins, max_features // shape.numeric_feature_count)


def build_extra_trees(shape: DataShape) -> ModelDefinition | None:
    """Return an extra-trees forest, whose trees are divided among the fold models."""
    if shape.row_count > _MAX_FOREST_ROWS:
        return None

    # Few trees give coarse probabilities, and on a small table more trees are cheap.
    base_tree_count = 300 if shape.is_best_preset else 150
    max_multiplier = 3 if shape.is_best_preset else 1.5
    multiplier = min(max(3000 / shape.row_count, 1), max_multiplier)
    trees_per_fold = int(base_tree_count * multiplier) // shape.fold_count

    # A leaf stores a value per class, so many classes or rows need larger leaves to fit in memory.
    values_per_leaf = shape.class_count + 8
    value_count = shape.row_count * values_per_leaf * trees_per_fold * shape.fold_count
    leaf_size_for_memory = math.ceil(value_count / _MAX_FOREST_VALUES)
    default_leaf_size = 1 if shape.is_multiclass else shape.row_count // 10_000 + 1

    max_feature_fraction = 0.5 if shape.is_classification and not shape.is_small else 1.0
    feature_fraction = min(max_feature_fraction, 5 / math.sqrt(shape.feature_count))
    params = {
        "n_estimators": max(trees_per_fold, 1),
        "max_features": round(feature_fraction, 2),
        "min_samples_leaf": max(leaf_size_for_memory, default_leaf_size),
    }
    return {"type": "extra_trees", "params": params}


def build_kernel_ridge(shape: DataShape) -> ModelDefinition | None:
    """Return a kernel ridge model, for the `best` preset."""
    # Each round of metric learning passes over all pairs of 1,500 rows, per feature and output.
    cost = shape.encoded_feature_count * max(shape.class_count - 1, 1)
    is_too_expensive = shape.row_count > _MAX_KERNEL_RIDGE_ROWS or cost > _MAX_KERNEL_RIDGE_COST
    if not shape.is_best_preset or is_too_expensive:
        return None
    # On a small table, making every row a center costs less than fitting to most of them.
    max_centers = MAX_SMALL_TABLE_ROWS if shape.is_small else _KERNEL_RIDGE_CENTERS
    return {"type": "kernel_ridge", "scale": "robust", "params": {"max_centers": max_centers}}


def build_svm(shape: DataShape) -> ModelDefinition | None:
    """Return a kernel SVM classifier, for the `best` preset on a small table."""
    if not _should_include_svms(shape):
        return None
    return {"type": "svm", "scale": "robust", "params": {"C": 10}}


def build_low_gamma_svm(shape: DataShape) -> ModelDefinition | None:
    """Return an SVM classifier whose kernel is so wide that it is nearly linear."""
    if not _should_include_svms(shape):
        return None
    gamma = float(f"{0.3 / shape.encoded_feature_count:.2g}")
    return {"type": "svm", "params": {"C": 100, "gamma": gamma}}


def _should_include_svms(shape: DataShape) -> bool:
    is_too_expensive = (
        not shape.is_small
        or shape.row_count**2 * shape.encoded_feature_count > _MAX_SVM_COST
        or shape.class_count > _MAX_SVM_CLASSES
    )
    return shape.is_best_preset and shape.is_classification and not is_too_expensive


def build_qda(shape: DataShape) -> ModelDefinition | None:
    """Return a QDA model, if each class has enough rows to estimate its covariance."""
    if shape.min_class_size < _MIN_QDA_CLASS_SIZE:
        return None
    if shape.encoded_feature_count > _MAX_QDA_FEATURES:
        return None
    if not (shape.is_best_preset or shape.is_multiclass):
        return None
    return {"type": "qda", "params": {"solver": "eigen", "shrinkage": 0.002}}


def build_knn(shape: DataShape) -> ModelDefinition | None:
    """Return a nearest-neighbors classifier, for the `best` preset on a multiclass task."""
    if not (shape.is_best_preset and shape.is_multiclass):
        return None
    if shape.row_count > _MAX_KNN_ROWS or shape.encoded_feature_count > _MAX_KNN_FEATURES:
        return None
    params = {"n_neighbors": min(5, shape.row_count // 10 + 1), "weights": "distance"}
    return {"type": "knn", "params": params}
