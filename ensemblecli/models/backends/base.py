"""The `Backend` interface between `ens` and a machine learning library, and its data types."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from ensemblecli.errors import EnsError, get_first_line
from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.models.backends.gpu import run_gpu_probe
from ensemblecli.models.stopping import Batch, ValidationSet
from ensemblecli.operators.basic import Operator, UnsupportedModelError
from ensemblecli.registry import get_model_type, import_class
from ensemblecli.spec.document import Problem
from ensemblecli.spec.schema import ModelSpec

MAX_EARLY_STOPPING_ROUNDS = 2000
"""The default round limit under early stopping. A library's default of 100 would end too soon."""
_DEFAULT_MAX_LEVELS = 255

Params = dict[str, Any]
TargetDomain = Literal["any", "positive", "fixed"]
"""The target transforms that a loss allows: shifting and scaling, only scaling, or neither."""


class ParameterError(EnsError):
    """The estimator parameter `name` has an invalid value."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class ParameterKind(Enum):
    """The part of the dataset that a parameter refers to, for `models/translate.py`."""

    POSITIVE_CLASS = auto()
    """A value that the library applies to the class with code 1."""
    CLASS_WEIGHTS = auto()
    """A weight for each class."""
    CLASS_PRIORS = auto()
    """A probability for each class."""
    MONOTONE_CONSTRAINTS = auto()
    """For each column, whether predictions must be increasing (1) or decreasing (-1) in it."""
    PER_COLUMN = auto()
    """A number for each column."""
    COLUMN_GROUPS = auto()
    """A list of lists of columns."""
    TARGET_VALUE = auto()
    """A class label, or a value of a numeric target."""
    PREDICTION = auto()
    """The probability of the positive class, or a value of a numeric target."""
    TARGET_UNITS = auto()
    """A magnitude in the target's units."""
    SQUARED_TARGET_UNITS = auto()
    """A magnitude in the square of the target's units."""


class Condition(NamedTuple):
    """The condition under which a parameter has an effect. Otherwise the library ignores it."""

    predicate: Callable[[Params, str], bool]
    """A function of the parameters and the task."""
    description: str
    """A noun phrase that completes the message "PARAMETER works only with ..."."""


BINARY_ONLY = Condition(lambda _, task: task == "binary", "a target of two classes")
REGRESSION_ONLY = Condition(lambda _, task: task == "regression", "a numeric target")


def make_condition(name: str, *values: object) -> Condition:
    """Return the condition that the parameter `name` has one of `values`."""
    description = " or ".join(f"`{name}: {str(value).lower()}`" for value in values)
    return Condition(lambda params, _: params.get(name) in values, description)


@dataclass(frozen=True)
class TrainingData:
    """The training rows and validation sets of one estimator."""

    batch: Batch
    validation_sets: list[ValidationSet]
    categorical_indices: list[int]
    """The indices of the inputs that the library should treat as native categories."""
    class_count: int
    """The number of classes in `batch`, or 0 for regression."""

    @property
    def is_stopped(self) -> bool:
        """Whether there are validation sets and all of them have stopped."""
        if not self.validation_sets:
            return False
        return all(validation.is_stopped for validation in self.validation_sets)


class Backend:
    """The adapter that validates, trains, runs and serializes one library's estimators.

    The default implementations suit a library that follows scikit-learn's conventions.
    """

    name: ClassVar[str]
    """The library's distribution name on PyPI."""
    alternative_distributions: ClassVar[tuple[str, ...]] = ()
    """Other distributions that install the same package."""
    extension: ClassVar[str]
    """The identifier of the library's native format in a model file."""
    native_module: ClassVar[str] = ""
    """The module that defines the class of the models that `train` returns."""
    forbidden_parameters: ClassVar[frozenset[str]] = frozenset()
    """Parameters that a spec must not set, because they access files, the network or devices,
    serve tasks that `ens` does not support, or are set through other spec keys."""
    parameter_kinds: ClassVar[Mapping[str, ParameterKind]] = frozendict()
    """The kind of each parameter that refers to classes, columns or the target."""
    conditions: ClassVar[Mapping[str, Condition]] = frozendict()
    """The condition of each parameter that the library may silently ignore."""
    neutral_values: ClassVar[Mapping[str, Any]] = frozendict()
    """The value at which a parameter has no effect. For a per-column parameter, one element."""
    gpu_probe: ClassVar[str] = ""
    """A Python program that exits with status 0 only if the library can train on a CUDA GPU."""

    def get_version(self) -> str:
        """Return the installed version of the library, without importing it."""
        # An alternative distribution overwrites the files of the main one, so it takes precedence.
        for distribution in self.alternative_distributions:
            try:
                return version(distribution)
            except PackageNotFoundError:
                continue
        return version(self.name)

    def has_gpu(self) -> bool:
        """Return whether the library can train on a CUDA GPU on this machine."""
        return run_gpu_probe(self.gpu_probe)

    # Parameters

    def list_parameters(self, type_name: str) -> dict[str, list[str]]:
        """Map each parameter of a type to its aliases, to generate `spec/parameters.json`."""
        model_type = get_model_type(type_name)
        aliases: dict[str, list[str]] = {}
        for class_path in (model_type.classifier, model_type.regressor):
            if class_path:
                aliases |= {name: [] for name in _get_default_params(import_class(class_path))}
        return aliases

    def list_accepted_parameters(self, model: ModelSpec, task: str) -> list[str] | None:
        """Return the parameter names of the class for `task`, or None if it accepts any keyword."""
        parameters = inspect.signature(self.get_estimator_class(model, task)).parameters
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            return None
        return list(parameters)

    def suggest_alternative(self, model: ModelSpec, task: str, name: str) -> str | None:
        """Return how to get the effect of a parameter that the class for `task` lacks, if known."""
        return None

    def add_implied_parameters(self, model: ModelSpec, params: Params) -> Params:
        """Return `params` with any values that follow from the others."""
        return params

    def get_parameter_kind(self, name: str, params: Params) -> ParameterKind | None:
        """Return the kind of the parameter `name`, or None if it needs no translation."""
        return self.parameter_kinds.get(name)

    def check_class(self, model: ModelSpec, task: str) -> Iterator[Problem]:
        """Yield the problems that make the estimator class unusable."""
        return iter(())

    def check_parameters(self, model: ModelSpec, task: str) -> Iterator[Problem]:
        """Yield a problem for each value that the library would ignore, misuse or report unclearly.

        The key paths are relative to the model.
        """
        return iter(())

    def format_error(self, error: Exception) -> str:
        """Format an exception from the library as a one-line message."""
        return get_first_line(error)

    # Capabilities

    def supports_weights(self, model: ModelSpec, task: str) -> bool:
        """Return whether the estimator can train with row weights."""
        fit_method = self.get_estimator_class(model, task).fit
        return "sample_weight" in inspect.signature(fit_method).parameters

    def supports_sparse(self, model: ModelSpec) -> bool:
        """Return whether the estimator can train on a sparse matrix."""
        return False

    def has_only_margins(self, model: ModelSpec, task: str) -> bool:
        """Return whether the estimator is a classifier with margins but no probabilities."""
        return task != "regression" and get_model_type(model.type).has_only_margins

    def get_max_levels(self, model: ModelSpec) -> int:
        """Return the maximum number of levels of a native category."""
        return _DEFAULT_MAX_LEVELS

    def get_target_domain(self, model: ModelSpec) -> TargetDomain:
        """Return which transforms of a numeric target the model's loss allows."""
        return "any"

    def needs_standardized_target(self, model: ModelSpec) -> bool:
        """Return whether a numeric target must be standardized for training."""
        return False

    def uses_dart(self, model: ModelSpec) -> bool:
        """Return whether later rounds reweight earlier trees, as in DART."""
        return False

    def can_truncate(self, model: ModelSpec) -> bool:
        """Return whether the first n rounds of a longer fit equal a fit of n rounds."""
        has_rounds = get_model_type(model.type).rounds_parameter is not None
        return has_rounds and not self.uses_dart(model)

    def get_max_rounds(self, model: ModelSpec, task: str) -> int:
        """Return the maximum number of trees or epochs that the model trains."""
        rounds_parameter = get_model_type(model.type).rounds_parameter
        return self.build(model, task).get_params()[rounds_parameter]

    # Training and prediction

    def get_estimator_class(self, model: ModelSpec, task: str) -> Any:
        """Import and return the model's estimator class for `task`."""
        return import_class(get_model_type(model.type).get_class_path(task) or "")

    def build(self, model: ModelSpec, task: str, seed: int = 0, thread_count: int = 1) -> Any:
        """Return an untrained estimator. The spec's parameters override those set here."""
        model_type = get_model_type(model.type)
        estimator_class = self.get_estimator_class(model, task)

        params = dict(model_type.defaults)
        if "random_state" in _get_default_params(estimator_class):
            params["random_state"] = seed
        if model.early_stopping:
            params[str(model_type.rounds_parameter)] = MAX_EARLY_STOPPING_ROUNDS
        if model_type.is_threaded:
            params["n_jobs"] = thread_count
        params |= model.params

        return estimator_class(**self.build_constructor_arguments(model, task, seed, params))

    def build_constructor_arguments(
        self, model: ModelSpec, task: str, seed: int, params: Params
    ) -> Params:
        """Convert `params` to the constructor's keyword arguments. This may modify `params`."""
        return params

    def validate(self, estimator: Any) -> None:
        """Run the library's parameter validation on an untrained estimator, if it has any."""
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()

    def train(self, model: ModelSpec, estimator: Any, training: TrainingData) -> Any:
        """Train `estimator`, and return it or the native model that it wraps."""
        batch = training.batch
        estimator.fit(batch.inputs, batch.y, **batch.weight_arguments)
        return estimator

    def is_native_estimator(self, estimator: Any) -> bool:
        """Return whether `estimator` is of a class that this backend's `train` returns."""
        return type(estimator).__module__ == self.native_module

    def predict(
        self,
        estimator: Any,
        inputs: np.ndarray,
        class_count: int,
        round_count: int | None,
        thread_count: int,
    ) -> Any:
        """Return class probabilities, or predicted values if `class_count` is 0.

        Only the first `round_count` rounds are used, or all of them if it is None.
        """
        raise NotImplementedError

    def get_coefficients(self, estimator: Any) -> np.ndarray | None:
        """Return coefficients of shape `(output_count, input_count)`, or None if not linear."""
        coefficients = getattr(estimator, "coef_", None)
        return None if coefficients is None else np.atleast_2d(coefficients)

    def get_out_of_bag_score(self, model: ModelSpec, estimator: Any) -> float | None:
        """Return the estimator's out-of-bag score, or None unless the spec sets `oob_score`."""
        if not model.params.get("oob_score"):
            return None
        return getattr(estimator, "oob_score_", None)

    # Serialization

    def convert_to_operators(
        self, estimator: Any, class_count: int, options: ConversionOptions
    ) -> Operator:
        """Convert a trained estimator to operators, or raise UnsupportedModelError."""
        estimator_class = type(estimator)
        raise UnsupportedModelError(
            f"the class {estimator_class.__module__}.{estimator_class.__name__}"
        )

    def list_untrusted_types(self, content: bytes) -> list[str]:
        """Return the classes in a serialized estimator that the user must explicitly trust."""
        return []

    def to_bytes(self, estimator: Any) -> bytes:
        """Serialize a trained estimator in the library's native format."""
        raise NotImplementedError

    def from_bytes(self, content: bytes, trusted_types: Sequence[str] = ()) -> Any:
        """Deserialize an estimator. `trusted_types` are the class paths that the user trusts."""
        raise NotImplementedError

    def can_load_version(self, saved_version: str) -> bool:
        """Return whether the installed library can load a model saved by `saved_version`.

        Native formats are backward compatible, but an older library may misread a newer file.
        """
        return parse_minor_version(saved_version) <= parse_minor_version(self.get_version())


def parse_minor_version(version_text: str) -> tuple[int, ...]:
    """Return the major and minor numbers of a version string."""
    return tuple(int(number) for number in version_text.split(".")[:2])


@cache
def _get_default_params(estimator_class: Any) -> Params:
    return estimator_class().get_params(deep=False)
