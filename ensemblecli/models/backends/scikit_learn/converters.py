"""Conversion of trained scikit-learn estimators to operators.

The converters read stored attributes and call no estimator methods. They therefore also work on
the bare attributes of an older scikit-learn's estimators in a model file of format 1.

Throughout, `class_count` is the number of training classes, or 0 for regression.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ensemblecli.models.backends import get_estimator_backend
from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.models.backends.scikit_learn import tree_converters
from ensemblecli.operators.basic import (
    Activation,
    Affine,
    Concatenate,
    Gaussian,
    Linear,
    Operator,
    SelectColumns,
    Sum,
    UnsupportedModelError,
    WeightedMedian,
    build_probability_link,
    chain_operators,
)
from ensemblecli.operators.distances import (
    DISTANCES,
    Kernel,
    NearestNeighbors,
    PairwiseCoupling,
    PairwiseMargins,
)

_METRIC_ALIASES = frozendict(
    l2="euclidean",
    nan_euclidean="euclidean",
    l1="manhattan",
    cityblock="manhattan",
    p="minkowski",
    infinity="chebyshev",
)
_HARD_VOTING_CLASSES = ("SVC", "LinearSVC", "RidgeClassifier")
"""The base estimators without `predict_proba`, for which bagging counts predicted classes."""


def convert_estimator(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    """Convert a trained estimator to operators, or raise UnsupportedModelError."""
    module_name = type(estimator).__module__
    class_name = type(estimator).__name__

    if not module_name.startswith("sklearn."):
        # The base of bagging or AdaBoost may be an XGBoost or LightGBM estimator.
        if not hasattr(estimator, "_Booster"):
            raise UnsupportedModelError(f"the class {module_name}.{class_name}")
        booster = estimator._Booster
        return get_estimator_backend(booster).convert_to_operators(booster, class_count, options)

    converter = _CONVERTERS.get(class_name.removesuffix("Classifier").removesuffix("Regressor"))
    if converter is None:
        raise UnsupportedModelError(f"the class {class_name}")
    return converter(estimator, class_count, options)


def _convert_linear_model(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    weights = np.atleast_2d(estimator.coef_).T
    bias = np.zeros(weights.shape[1]) + estimator.intercept_
    scores = Linear(weights, bias)
    # Linear regression on class indicators has a `class_count`, but needs no link.
    if hasattr(estimator, "classes_"):
        return chain_operators(scores, build_probability_link(class_count))
    return scores


def _convert_svm(
    estimator: Any,
    class_count: int,
    options: ConversionOptions,
    coupling_method: str | None = None,
) -> Operator:
    """Convert an SVC or SVR. `coupling_method` overrides `decision_function_shape`."""
    support_vectors = estimator.support_vectors_
    intercepts = estimator._intercept_
    if not len(support_vectors):
        return _build_constant(intercepts)

    block_sizes = estimator._n_support if class_count else [len(support_vectors)]
    kernel = Kernel(
        rows=support_vectors.T,
        kind=estimator.kernel,
        gamma=float(estimator._gamma),
        coef0=float(estimator.coef0),
        degree=estimator.degree,
        weights=estimator._dual_coef_.T,
        blocks=np.array(block_sizes),
    )
    if not class_count:
        return chain_operators(kernel, Affine(1.0, intercepts))

    # The kernel outputs a block for each class, with one sum against each of the other classes.
    block_width = class_count - 1
    first_classes, second_classes = np.triu_indices(class_count, 1)
    margins = PairwiseMargins(
        first=first_classes * block_width + second_classes - 1,
        second=second_classes * block_width + first_classes,
        bias=intercepts,
    )
    if class_count == 2:
        # A positive margin favors class 0, but the link expects the log-odds of class 1.
        negation = Affine(-1.0, np.zeros(1))
        return chain_operators(kernel, margins, negation, build_probability_link(class_count))

    if coupling_method is None:
        coupling_method = "coupling" if estimator.decision_function_shape == "ovo" else "ranked"
    coupling = PairwiseCoupling(class_count, coupling_method)
    return chain_operators(kernel, margins, coupling, Activation("softmax"))


def _convert_neighbors(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    metric = _METRIC_ALIASES.get(estimator.effective_metric_, estimator.effective_metric_)
    metric_params = estimator.effective_metric_params_
    if metric not in ("euclidean", *DISTANCES) or metric_params.get("w") is not None:
        raise UnsupportedModelError(f"metric: {metric}")

    y = estimator._y
    targets = np.eye(class_count)[y] if class_count else y[:, None].astype(float)
    return NearestNeighbors(
        rows=estimator._fit_X.T,
        targets=targets,
        neighbor_count=estimator.n_neighbors,
        metric=metric,
        power=float(metric_params.get("p", 2)),
        is_distance_weighted=estimator.weights == "distance",
    )


def _convert_naive_bayes(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    return _build_gaussian_classifier(
        means=estimator.theta_,
        whitenings=estimator.var_**-0.5,
        variances=estimator.var_,
        priors=estimator.class_prior_,
    )


def _convert_qda(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    whitenings = [
        rotation * scaling**-0.5
        for rotation, scaling in zip(estimator.rotations_, estimator.scalings_, strict=True)
    ]
    return _build_gaussian_classifier(
        means=estimator.means_,
        whitenings=whitenings,
        variances=estimator.scalings_,
        priors=estimator.priors_,
    )


def _build_gaussian_classifier(
    means: Any, whitenings: Any, variances: Any, priors: Any
) -> Operator:
    """Return the posterior of Gaussian classes. Each argument has an element for each class."""
    log_densities = []
    for mean, whitening, variance, prior in zip(means, whitenings, variances, priors, strict=True):
        offset = np.log(prior) - 0.5 * np.log(variance).sum()
        log_densities.append(Gaussian(mean, whitening, float(offset)))
    return chain_operators(Concatenate(tuple(log_densities)), Activation("softmax"))


def _convert_mlp(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    *hidden_layers, output_layer = (
        Linear(weights, bias.astype(float))
        for weights, bias in zip(estimator.coefs_, estimator.intercepts_, strict=True)
    )
    steps: list[Operator] = []
    for layer in hidden_layers:
        steps += [layer, Activation(estimator.activation)]

    if class_count:
        return chain_operators(*steps, output_layer, build_probability_link(class_count))
    return chain_operators(*steps, output_layer, Activation(estimator.out_activation_))


def _convert_dummy(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    if not class_count:
        return _build_constant(estimator.constant_)

    match estimator.strategy:
        case "stratified":
            raise UnsupportedModelError("strategy: stratified")
        case "prior":
            probabilities = estimator.class_prior_
        case "uniform":
            probabilities = np.full(class_count, 1 / class_count)
        case "constant":
            probabilities = np.eye(class_count)[estimator.constant]
        case _:  # "most_frequent"
            probabilities = np.eye(class_count)[estimator.class_prior_.argmax()]
    return _build_constant(probabilities)


def _build_constant(values: Any) -> Operator:
    """Return an operator that outputs `values` for every row."""
    # Repeating input 0 sets the output's shape. Its values are then replaced with zeros.
    repeat_first_input = SelectColumns(np.zeros(np.size(values), int))
    add_values = Affine(1.0, np.ravel(values).astype(float))
    return chain_operators(repeat_first_input, Activation("zero"), add_values)


def _convert_base_estimator(
    estimator: Any, class_count: int, options: ConversionOptions, *, is_hard_vote: bool = False
) -> Operator:
    """Convert one base estimator of a bagging or AdaBoost model.

    With `is_hard_vote`, a classifier outputs its predicted class, one-hot encoded.
    """
    options = replace(options, round_count=None)  # The limit applies to the outer ensemble.
    if not class_count:
        return convert_estimator(estimator, class_count, options)

    base_classes = getattr(estimator, "classes_", np.arange(class_count))
    if type(estimator).__name__ == "SVC":
        coupling_method = "ranked" if estimator.break_ties else "votes"
        steps = [_convert_svm(estimator, len(base_classes), options, coupling_method)]
    else:
        steps = [convert_estimator(estimator, len(base_classes), options)]
    if is_hard_vote:
        steps.append(Activation("largest"))

    # The base estimator's sample may have lacked some of the classes.
    expand_classes = Linear(np.eye(class_count)[base_classes], np.zeros(class_count))
    return chain_operators(*steps, expand_classes)


def _convert_bagging(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    bases = estimator.estimators_[: options.round_count]
    feature_subsets = estimator.estimators_features_[: len(bases)]
    if tree_converters.is_tree(bases[0]):
        return tree_converters.average_trees(bases, class_count, options, feature_subsets)

    is_hard_vote = type(bases[0]).__name__ in _HARD_VOTING_CLASSES
    members = []
    for base, feature_indices in zip(bases, feature_subsets, strict=True):
        operator = _convert_base_estimator(base, class_count, options, is_hard_vote=is_hard_vote)
        members.append(chain_operators(SelectColumns(feature_indices), operator))
    return Sum(tuple(members), np.full(len(bases), 1 / len(bases)))


def _convert_adaboost(estimator: Any, class_count: int, options: ConversionOptions) -> Operator:
    bases = estimator.estimators_[: options.round_count]
    weights = estimator.estimator_weights_[: len(bases)]
    if class_count:
        return _build_adaboost_classifier(bases, weights, class_count, options)
    return _build_adaboost_regressor(bases, weights, options)


def _build_adaboost_classifier(
    bases: list[Any], weights: np.ndarray, class_count: int, options: ConversionOptions
) -> Operator:
    # With this scale, the softmax of the votes equals SAMME's probabilities.
    weights = weights / weights.sum() * class_count / (class_count - 1) ** 2
    if tree_converters.is_tree(bases[0]):
        votes = tree_converters.sum_tree_votes(bases, class_count, weights)
    else:
        members = [
            _convert_base_estimator(base, class_count, options, is_hard_vote=True) for base in bases
        ]
        votes = Sum(tuple(members), weights)
    return chain_operators(votes, Activation("softmax"))


def _build_adaboost_regressor(
    bases: list[Any], weights: np.ndarray, options: ConversionOptions
) -> Operator:
    if tree_converters.is_tree(bases[0]):
        predictions = tree_converters.concatenate_trees(bases, options)
    else:
        members = [_convert_base_estimator(base, class_count=0, options=options) for base in bases]
        predictions = Concatenate(tuple(members))
    return chain_operators(predictions, WeightedMedian(weights))


_CONVERTERS: frozendict[str, Callable[[Any, int, ConversionOptions], Operator]] = frozendict(
    LogisticRegression=_convert_linear_model,
    LinearRegression=_convert_linear_model,
    Ridge=_convert_linear_model,
    Lasso=_convert_linear_model,
    ElasticNet=_convert_linear_model,
    LinearSVC=_convert_linear_model,
    LinearSVR=_convert_linear_model,
    LinearDiscriminantAnalysis=_convert_linear_model,
    SVC=_convert_svm,
    SVR=_convert_svm,
    KNeighbors=_convert_neighbors,
    GaussianNB=_convert_naive_bayes,
    QuadraticDiscriminantAnalysis=_convert_qda,
    MLP=_convert_mlp,
    Dummy=_convert_dummy,
    Bagging=_convert_bagging,
    AdaBoost=_convert_adaboost,
    DecisionTree=tree_converters.convert_tree,
    ExtraTree=tree_converters.convert_tree,
    RandomForest=tree_converters.convert_forest,
    ExtraTrees=tree_converters.convert_forest,
    GradientBoosting=tree_converters.convert_gradient_boosting,
    HistGradientBoosting=tree_converters.convert_histogram_boosting,
)
"""The converter for each class name, without its suffix `Classifier` or `Regressor`."""
