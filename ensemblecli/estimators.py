"""scikit-learn estimators that train and predict with `ens`."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ensemblecli import api
from ensemblecli.data.columns.labels import LabelEncoder
from ensemblecli.errors import EnsError
from ensemblecli.options import Options
from ensemblecli.spec.load import load_request
from ensemblecli.spec.schema import Preset

_TARGET_NAME = "__target__"


class TrainingWarning(UserWarning):
    """A notice from the `fit` of an estimator, such as one about possible target leakage."""


class _BaseEnsEstimator(BaseEstimator):
    """The base class of the estimators, which converts `X` and `y` to a table for `api.fit`."""

    def __init__(self, spec: Any = None, preset: Preset | None = None) -> None:
        self.spec = spec
        self.preset = preset

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Return `X` as a DataFrame. If it is one already, its text and date columns are kept."""
        is_frame = isinstance(X, pd.DataFrame)
        X = validate_data(
            self, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan"
        )
        default_names = [f"x{index}" for index in range(self.n_features_in_)]
        names = getattr(self, "feature_names_in_", default_names)
        return pd.DataFrame(X).set_axis(list(names), axis=1)

    def _validate_target(self, y: Any, dtype: Any) -> np.ndarray:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        return column_or_1d(y, warn=True)

    def _fit_model(self, table: pd.DataFrame, y: np.ndarray, settings: list[str]) -> None:
        check_consistent_length(table, y)
        if len(table) < 2:
            raise ValueError(f"{len(table)} sample is too few to learn from.")
        notices: list[str] = []
        try:
            request = load_request(
                self.spec or {},
                data=table.assign(**{_TARGET_NAME: y}),
                target=_TARGET_NAME,
                settings=settings,
                preset=self.preset,
            )
            # In scikit-learn the caller selects the features, so `X` holds no identifiers.
            request = replace(request, keeps_identifiers=True)
            result = api.fit(request, options=Options(notify=notices.append))
        except EnsError as error:
            raise ValueError(str(error)) from error
        for notice in notices:
            warnings.warn(notice, TrainingWarning, stacklevel=3)
        self.model_ = result.model

    def _validate_prediction_input(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self._validate_features(X, reset=False)


class EnsClassifier(ClassifierMixin, _BaseEnsEstimator):
    """A scikit-learn classifier that trains the pick of a spec.

    Args:
        spec: A spec's path or a dict. Its `data.path` and `data.target` are not used. With no spec,
            the default portfolio is trained.
        preset: The size of the default portfolio, `"fast"` or `"best"`.

    Attributes:
        classes_: The class labels, in the order of the columns of `predict_proba`.
        model_: The trained model, of the type that `ensemblecli.load` returns.

    Example:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> ensemblecli.EnsClassifier({"models": {"lr": "linear"}}).fit(X, y).predict(X[:2])
        array([0, 0])
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the features `X` and the class labels `y`, and return the estimator."""
        table = self._validate_features(X, reset=True)
        y = self._validate_target(y, dtype=None)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has one class, and a classifier needs two.")

        label_texts = np.array([str(label) for label in self.classes_], object)
        settings = ["data.task=classification", f"data.types.{_TARGET_NAME}=category"]
        self._fit_model(table, label_texts[codes], settings)

        # The model's class code for each of `classes_`, whose order may differ.
        encoder = LabelEncoder(self.model_.saved.target.classes)
        self._order = [encoder.encode(text) for text in label_texts]
        if None in self._order or len(set(self._order)) < len(label_texts):
            raise ValueError(
                f"Some of the labels {list(label_texts)} are blank, or differ only in spacing."
            )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's label. If a majority vote abstains, it is the most probable class."""
        table = self._validate_prediction_input(X)
        predictions = self.model_.compute_predictions(table)
        is_abstention = predictions.predicted_classes < 0
        most_probable_codes = predictions.values.argmax(axis=1)
        codes = np.where(is_abstention, most_probable_codes, predictions.predicted_classes)
        class_index_by_code = np.argsort(np.array(self._order))
        return self.classes_[class_index_by_code[codes]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape `(row_count, class_count)`, in `classes_` order."""
        table = self._validate_prediction_input(X)
        return self.model_.predict_proba(table)[:, self._order]


class EnsRegressor(RegressorMixin, _BaseEnsEstimator):
    """A scikit-learn regressor that trains the pick of a spec.

    Args:
        spec: A spec's path or a dict. Its `data.path` and `data.target` are not used. With no spec,
            the default portfolio is trained.
        preset: The size of the default portfolio, `"fast"` or `"best"`.

    Attributes:
        model_: The trained model, of the type that `ensemblecli.load` returns.

    Example:
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True)
        >>> spec = {"models": {"ridge": "linear"}, "interval": 0.8}
        >>> ensemblecli.EnsRegressor(spec).fit(X, y).predict_interval(X[:3]).shape
        (3, 2)
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the features `X` and the numeric targets `y`, and return the estimator."""
        table = self._validate_features(X, reset=True)
        y = self._validate_target(y, dtype=float)
        self._fit_model(table, y, ["data.task=regression"])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted target of each row."""
        table = self._validate_prediction_input(X)
        return self.model_.compute_predictions(table).values

    def predict_interval(self, X: Any) -> np.ndarray:
        """Return lower and upper bounds of shape `(row_count, 2)`. The spec needs an `interval`."""
        table = self._validate_prediction_input(X)
        return self.model_.predict_interval(table)
