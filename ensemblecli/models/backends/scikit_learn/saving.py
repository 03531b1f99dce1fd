"""Serialization of estimators with skops, which unlike pickle loads only trusted types."""

import json
from collections.abc import Sequence
from typing import Any

lazy import skops.io

from ensemblecli.errors import EnsError, format_list, get_first_line
from ensemblecli.registry import import_class

_DISTANCE_NAMES = """
    BrayCurtis Canberra Chebyshev Dice Euclidean Hamming Haversine Jaccard Mahalanobis Manhattan
    Minkowski RogersTanimoto RussellRao SEuclidean SokalSneath
""".split()

# Trusted in addition to skops's defaults. This list must never be read from a model file.
_TRUSTED_TYPES = [
    "builtins.bytearray",
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    *(f"sklearn.metrics._dist_metrics.{name}Distance64" for name in _DISTANCE_NAMES),
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
    "xgboost.sklearn.XGBRFClassifier",
    "xgboost.sklearn.XGBRFRegressor",
]


def serialize_estimator(estimator: Any) -> bytes:
    """Serialize `estimator`, or raise EnsError if skops does not support it."""
    try:
        return skops.io.dumps(estimator)
    except Exception as error:  # skops raises various exception types for unsupported objects.
        raise EnsError(
            f"{type(estimator).__name__} cannot be saved without pickle ({get_first_line(error)}). "
            "Use a type from `ens models`; `ens run` accepts any type."
        ) from error


def deserialize_estimator(content: bytes, trusted_paths: Sequence[str]) -> Any:
    """Deserialize an estimator, or raise EnsError if it contains a type that is not trusted.

    `trusted_paths` are the classes that the user trusts, each by any path that imports it.
    """
    custom_types = list_untrusted_types(content)
    rejected_types = [
        type_name
        for type_name in custom_types
        if not any(_is_path_of_type(path, type_name) for path in trusted_paths)
    ]
    if rejected_types:
        raise EnsError(
            f"This model contains {format_list(rejected_types)}, and loading it runs that code. "
            f"If you trust the file, pass `trust={json.dumps(rejected_types)}`."
        )
    return skops.io.loads(content, trusted=[*_TRUSTED_TYPES, *custom_types])


def list_untrusted_types(content: bytes) -> list[str]:
    """Return the qualified names of the types in `content` that are not trusted by default."""
    return sorted(set(skops.io.get_untrusted_types(data=content)) - set(_TRUSTED_TYPES))


def _is_path_of_type(path: str, type_name: str) -> bool:
    """Return whether `path` imports the class that is defined at `type_name`.

    Only `path` is imported, since `type_name` comes from the untrusted file.
    """
    if path == type_name:
        return True
    class_name = type_name.rpartition(".")[2]
    if path.rpartition(".")[2] != class_name:
        return False
    return f"{import_class(path).__module__}.{class_name}" == type_name
