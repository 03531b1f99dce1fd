"""The table of model types, and lookup by name or class path.

Classes are given as dotted paths, so that validating a spec imports no machine learning library.
"""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

Family = Literal["booster", "tree", "scaled"]
CUSTOM_BACKEND = "custom"


@dataclass(frozen=True, kw_only=True)
class ModelType:
    """The estimator classes and capabilities of one value of a model's `type`."""

    classifier: str | None = None
    """The classifier's dotted path, or None if the type supports only regression."""
    regressor: str | None = None
    """The regressor's dotted path, or None if the type supports only classification."""
    family: Family = "scaled"
    """The model family, which selects the default scaling and category encoding."""
    cost: float = 1.0
    """The rough time of a default fit relative to a linear model, to order jobs and break ties."""
    backend: str = "scikit_learn"
    """The name of the backend's module in `models/backends`."""
    defaults: Mapping[str, Any] = frozendict()
    """Overrides of the library's defaults, limited to those needed for convergence."""
    supports_missing: bool = False
    rounds_parameter: str | None = None
    """The parameter that sets the number of trees or epochs."""
    supports_early_stopping: bool = False
    supports_base: bool = False
    supports_device: bool = False
    reweights_rows: bool = False
    """Whether the type is AdaBoost, whose row weights `ens explain` can replay."""
    is_threaded: bool = False
    """Whether training is faster with threads, and its result independent of their number."""
    is_linear: bool = False
    """Whether the model consists of a coefficient matrix and an intercept."""
    has_only_margins: bool = False
    """Whether the classifier has a decision function but no probabilities."""
    is_quadratic: bool = False
    """Whether run time is quadratic in the number of rows."""
    keeps_centers: bool = False
    """Whether the model stores a bounded number of training rows as kernel centers."""

    @property
    def can_be_base(self) -> bool:
        """Whether the type follows scikit-learn's API, as bagging and AdaBoost require."""
        return self.backend != "learners"

    @property
    def keeps_rows(self) -> bool:
        """Whether the fitted model stores training rows, to compare new rows with them."""
        return self.is_quadratic or self.keeps_centers

    def get_class_path(self, task: str) -> str | None:
        """Return the dotted path of the class for `task`, or None if `task` is unsupported."""
        return self.regressor if task == "regression" else self.classifier


MODEL_TYPES = {
    "linear": ModelType(
        classifier="sklearn.linear_model.LogisticRegression",
        regressor="sklearn.linear_model.Ridge",
        defaults=frozendict(max_iter=1000),
        is_linear=True,
    ),
    "logistic_regression": ModelType(
        classifier="sklearn.linear_model.LogisticRegression",
        defaults=frozendict(max_iter=1000),
        is_linear=True,
    ),
    "linear_regression": ModelType(
        # For classification, it is fitted to the one-hot encoded classes.
        classifier="sklearn.linear_model.LinearRegression",
        regressor="sklearn.linear_model.LinearRegression",
        is_linear=True,
    ),
    "ridge": ModelType(
        classifier="sklearn.linear_model.RidgeClassifier",
        regressor="sklearn.linear_model.Ridge",
        is_linear=True,
        has_only_margins=True,
    ),
    "lasso": ModelType(
        regressor="sklearn.linear_model.Lasso",
        cost=2,
        is_linear=True,
    ),
    "elastic_net": ModelType(
        regressor="sklearn.linear_model.ElasticNet",
        cost=2,
        is_linear=True,
    ),
    "svm": ModelType(
        classifier="sklearn.svm.SVC",
        regressor="sklearn.svm.SVR",
        cost=20,
        has_only_margins=True,
        is_quadratic=True,
    ),
    "linear_svm": ModelType(
        classifier="sklearn.svm.LinearSVC",
        regressor="sklearn.svm.LinearSVR",
        cost=3,
        is_linear=True,
        has_only_margins=True,
    ),
    "knn": ModelType(
        classifier="sklearn.neighbors.KNeighborsClassifier",
        regressor="sklearn.neighbors.KNeighborsRegressor",
        cost=2,
        is_quadratic=True,
    ),
    "naive_bayes": ModelType(
        classifier="sklearn.naive_bayes.GaussianNB",
        cost=0.5,
    ),
    "lda": ModelType(
        classifier="sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
    ),
    "qda": ModelType(
        classifier="sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis",
    ),
    "mlp": ModelType(
        classifier="sklearn.neural_network.MLPClassifier",
        regressor="sklearn.neural_network.MLPRegressor",
        cost=60,
        rounds_parameter="max_iter",
        supports_early_stopping=True,
    ),
    "kernel_ridge": ModelType(
        classifier="ensemblecli.models.learners.kernel_ridge.KernelRidge",
        regressor="ensemblecli.models.learners.kernel_ridge.KernelRidge",
        cost=40,
        backend="learners",
        keeps_centers=True,
    ),
    "periodic_net": ModelType(
        classifier="ensemblecli.models.learners.periodic_net.PeriodicNet",
        regressor="ensemblecli.models.learners.periodic_net.PeriodicNet",
        cost=60,
        backend="learners",
        rounds_parameter="max_iter",
        supports_early_stopping=True,
    ),
    "decision_tree": ModelType(
        classifier="sklearn.tree.DecisionTreeClassifier",
        regressor="sklearn.tree.DecisionTreeRegressor",
        family="tree",
        cost=4,
        supports_missing=True,
    ),
    "random_forest": ModelType(
        classifier="sklearn.ensemble.RandomForestClassifier",
        regressor="sklearn.ensemble.RandomForestRegressor",
        family="tree",
        cost=80,
        rounds_parameter="n_estimators",
        supports_missing=True,
        is_threaded=True,
    ),
    "extra_trees": ModelType(
        classifier="sklearn.ensemble.ExtraTreesClassifier",
        regressor="sklearn.ensemble.ExtraTreesRegressor",
        family="tree",
        cost=30,
        rounds_parameter="n_estimators",
        supports_missing=True,
        is_threaded=True,
    ),
    "bagging": ModelType(
        classifier="sklearn.ensemble.BaggingClassifier",
        regressor="sklearn.ensemble.BaggingRegressor",
        family="tree",
        cost=30,
        rounds_parameter="n_estimators",
        supports_base=True,
    ),
    "adaboost": ModelType(
        classifier="sklearn.ensemble.AdaBoostClassifier",
        regressor="sklearn.ensemble.AdaBoostRegressor",
        family="tree",
        cost=30,
        rounds_parameter="n_estimators",
        supports_early_stopping=True,
        supports_base=True,
        reweights_rows=True,
    ),
    "gradient_boosting": ModelType(
        classifier="sklearn.ensemble.GradientBoostingClassifier",
        regressor="sklearn.ensemble.GradientBoostingRegressor",
        family="tree",
        cost=100,
        rounds_parameter="n_estimators",
        supports_early_stopping=True,
    ),
    "hist_gradient_boosting": ModelType(
        classifier="sklearn.ensemble.HistGradientBoostingClassifier",
        regressor="sklearn.ensemble.HistGradientBoostingRegressor",
        family="booster",
        cost=12,
        rounds_parameter="max_iter",
        supports_missing=True,
        supports_early_stopping=True,
    ),
    "xgboost": ModelType(
        classifier="xgboost.XGBClassifier",
        regressor="xgboost.XGBRegressor",
        family="booster",
        cost=10,
        backend="xgboost",
        rounds_parameter="n_estimators",
        supports_missing=True,
        supports_early_stopping=True,
        supports_device=True,
        is_threaded=True,
    ),
    "lightgbm": ModelType(
        classifier="lightgbm.LGBMClassifier",
        regressor="lightgbm.LGBMRegressor",
        family="booster",
        cost=10,
        backend="lightgbm",
        rounds_parameter="n_estimators",
        supports_missing=True,
        supports_early_stopping=True,
        supports_device=True,
        is_threaded=True,
    ),
    "dummy": ModelType(
        classifier="sklearn.dummy.DummyClassifier",
        regressor="sklearn.dummy.DummyRegressor",
        family="tree",
        cost=0.1,
        supports_missing=True,
    ),
}


def find_registered_name(name: str) -> str | None:
    """Return the key in `MODEL_TYPES` for a type name or class path, or None if there is none."""
    if name in MODEL_TYPES:
        return name

    class_key = _parse_class_key(name)
    for registered_name, model_type in MODEL_TYPES.items():
        for class_path in (model_type.classifier, model_type.regressor):
            if _parse_class_key(class_path) == class_key:
                return registered_name
    return None


def _parse_class_key(class_path: str | None) -> tuple[str, str] | None:
    """Return the top-level package and the class name, which all paths to a class share."""
    if not class_path:
        return None
    components = class_path.split(".")
    return components[0], components[-1]


def get_model_type(name: str) -> ModelType:
    """Return the type for a registered name or a class path. A path is used for every task."""
    if name in MODEL_TYPES:
        return MODEL_TYPES[name]

    registered_name = find_registered_name(name)
    if registered_name is None:
        return ModelType(classifier=name, regressor=name, backend=CUSTOM_BACKEND)
    return replace(MODEL_TYPES[registered_name], classifier=name, regressor=name)


def import_class(path: str) -> Any:
    """Import and return the object at the dotted `path`."""
    module_name, _, class_name = path.rpartition(".")
    return getattr(importlib.import_module(module_name), class_name)


def import_backend(module_name: str) -> Any:
    """Return the backend that a module of `models/backends` defines."""
    return importlib.import_module(f"ensemblecli.models.backends.{module_name}").BACKEND
