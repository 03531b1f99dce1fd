"""Translation of parameter values from the user's table to the estimator's encoded data.

A spec refers to class labels, column names and the target's units. An estimator sees class codes,
preprocessed inputs and possibly a rescaled target. Each backend declares the `ParameterKind` of
the parameters that need translation.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, assert_never

import numpy as np

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.labels import LabelEncoder
from ensemblecli.data.columns.target import Target
from ensemblecli.errors import format_list, suggest_name
from ensemblecli.fitted.model import FittedModel
from ensemblecli.models.backends import get_model_backend
from ensemblecli.models.backends.base import ParameterError, ParameterKind
from ensemblecli.parsing.names import NameIndex
from ensemblecli.preprocessing.fitting import select_model_columns
from ensemblecli.preprocessing.transformers import MissingIndicator
from ensemblecli.spec.schema import ModelSpec

_POSITIVE_CLASS_KINDS = (
    ParameterKind.POSITIVE_CLASS,
    ParameterKind.PREDICTION,
    ParameterKind.MONOTONE_CONSTRAINTS,
)
"""The kinds of parameter that a library applies to the class with code 1."""
_COLUMN_KINDS = (
    ParameterKind.MONOTONE_CONSTRAINTS,
    ParameterKind.PER_COLUMN,
    ParameterKind.COLUMN_GROUPS,
)
_COLUMN_NAME_HINT = "Specify the values by column name, such as {area: 1}."


def should_reverse_classes(model: ModelSpec, target: Target) -> bool:
    """Return whether to swap the two class codes, so that the positive class has code 1.

    The codes are swapped only if a parameter needs it, since that can change a fit's rounding.
    """
    if target.positive != 0:
        return False
    if any(kind in _POSITIVE_CLASS_KINDS for _, _, kind in _iter_translatable_parameters(model)):
        return True
    return model.base is not None and should_reverse_classes(model.base, target)


def _iter_translatable_parameters(model: ModelSpec) -> Iterator[tuple[str, Any, ParameterKind]]:
    """Yield `(name, value, kind)` for each parameter that has a kind and a non-neutral value."""
    backend = get_model_backend(model)
    for name, value in model.params.items():
        if value is None or value == backend.neutral_values.get(name):
            continue
        kind = backend.get_parameter_kind(name, model.params)
        if kind is not None:
            yield name, value, kind


class _InputSource(NamedTuple):
    """The column from which one of the estimator's inputs is derived."""

    column_name: str
    is_missing_indicator: bool


@dataclass(frozen=True)
class ParameterTranslator:
    """The translator for the parameters of one fit of `model`."""

    model: ModelSpec
    target: Target
    columns: tuple[Column, ...]
    """All columns of the dataset. For a meta-model, its members' predictions come first."""
    member_count: int
    """The number of leading `columns` that are members' predictions."""
    template: FittedModel
    """The fit's preprocessor and target encoding."""
    parameter_scale: float
    """The divisor for parameters in the target's units, if the target was implicitly rescaled."""

    def translate(self, model: ModelSpec) -> ModelSpec:
        """Return `model`, which is `self.model` or one of its bases, with translated parameters.

        Raise ParameterError if a value is invalid.
        """
        neutral_values = get_model_backend(model).neutral_values
        params = dict(model.params)
        for name, value, kind in _iter_translatable_parameters(model):
            try:
                params[name] = self._translate_value(value, kind, neutral_values.get(name, 0))
            except ValueError as error:
                raise ParameterError(name, str(error)) from None
        base = self.translate(model.base) if model.base else None
        return model.replace(params=params, base=base)

    def _translate_value(self, value: Any, kind: ParameterKind, neutral_value: Any) -> Any:
        if kind in _COLUMN_KINDS:
            self._require_traceable_inputs()

        match kind:
            case ParameterKind.POSITIVE_CLASS:
                return value  # `should_reverse_classes` gives the positive class code 1.
            case ParameterKind.CLASS_WEIGHTS:
                return self._translate_class_weights(value)
            case ParameterKind.CLASS_PRIORS:
                return self._translate_class_priors(value)
            case ParameterKind.MONOTONE_CONSTRAINTS:
                return self._translate_monotone_constraints(value)
            case ParameterKind.PER_COLUMN:
                return self._translate_column_values(value, neutral_value)
            case ParameterKind.COLUMN_GROUPS:
                return self._translate_column_groups(value)
            case ParameterKind.TARGET_VALUE:
                return self._translate_target_value(value)
            case ParameterKind.PREDICTION:
                return self._translate_prediction(value)
            case ParameterKind.TARGET_UNITS:
                return self._rescale_target_units(value, power=1)
            case ParameterKind.SQUARED_TARGET_UNITS:
                return self._rescale_target_units(value, power=2)
            case _:
                assert_never(kind)

    # Parameters that refer to classes

    @property
    def _training_labels(self) -> list[str]:
        """The labels of the training classes, indexed by the estimator's class codes."""
        return [self.target.classes[code] for code in self.template.training_classes]

    def _resolve_label(self, value: Any) -> str:
        label = LabelEncoder(self.target.classes).find_label(str(value))
        if label is None:
            hint = suggest_name(str(value), self.target.classes)
            raise ValueError(f"there is no class {value!r}. {hint}")
        return label

    def _parse_values_by_label(self, values: dict[Any, Any]) -> dict[str, float]:
        return {self._resolve_label(key): _parse_number(value) for key, value in values.items()}

    def _translate_class_weights(self, value: Any) -> Any:
        if not isinstance(value, dict):  # A library keyword, such as "balanced".
            return value
        weights = self._parse_values_by_label(value)
        return {code: weights.get(label, 1.0) for code, label in enumerate(self._training_labels)}

    def _translate_class_priors(self, value: Any) -> list[float]:
        labels = self.target.classes
        if isinstance(value, list) and len(value) == len(labels):
            value = dict(zip(labels, value, strict=True))
        priors = self._parse_values_by_label(value) if isinstance(value, dict) else {}
        if len(priors) != len(labels) or min(priors.values()) <= 0:
            raise ValueError(f"specify a prior above 0 for each class: {format_list(labels)}.")

        # Normalize over the training classes, since a fold may lack a class.
        training_priors = np.array([priors[label] for label in self._training_labels])
        return (training_priors / training_priors.sum()).tolist()

    # Parameters that refer to the target

    def _translate_target_value(self, value: Any) -> float:
        if self.target.is_regression:
            transformed_value = self.target.to_training_scale(np.array(_parse_number(value)))
            return float(self.template.encode_target(transformed_value))

        label = self._resolve_label(value)
        if label not in self._training_labels:
            raise ValueError(f"the class {label!r} is too rare to be in every training fold.")
        return self._training_labels.index(label)

    def _translate_prediction(self, value: Any) -> float:
        if self.target.is_regression:
            return self._translate_target_value(value)
        return _parse_number(value)

    def _rescale_target_units(self, value: Any, power: int) -> Any:
        if self.parameter_scale == 1:
            return value
        return _parse_number(value) / self.parameter_scale**power

    # Parameters that refer to columns

    @cached_property
    def _model_columns(self) -> dict[str, Column]:
        """The columns that the model uses, by name and in table order."""
        member_columns = self.columns[: self.member_count]
        feature_columns = select_model_columns(self.model, self.columns[self.member_count :])
        return {column.name: column for column in (*member_columns, *feature_columns)}

    @cached_property
    def _input_sources(self) -> list[_InputSource]:
        """The source of each of the estimator's inputs."""
        column_names = [column.name for column in self.columns for _ in range(column.width)]
        return [
            _InputSource(column_names[feature_index], isinstance(transformer, MissingIndicator))
            for transformer in self.template.preprocessor.transformers
            for feature_index in transformer.sources
        ]

    def _require_traceable_inputs(self) -> None:
        """Raise ValueError unless each of the estimator's inputs comes from one fixed column."""
        if self.model.pca:
            raise ValueError(
                "after `pca`, inputs do not correspond to columns. Remove `pca` or this parameter."
            )
        model = self.model
        while model.base:
            if model.params.keys() & {"max_features", "bootstrap_features"}:
                raise ValueError(
                    "bagging samples different columns for each base estimator. Bag only the rows."
                )
            model = model.base

    def _require_unambiguous_order(self) -> None:
        """Raise ValueError if `features` lists the columns in another order than the table."""
        spec_order = [self._resolve_column_name(name) for name in self.model.features or []]
        table_order = [name for name in self._model_columns if name in spec_order]
        if spec_order != table_order:
            raise ValueError(f"positions could follow `features` or the table. {_COLUMN_NAME_HINT}")

    def _resolve_column_name(self, name: str) -> str:
        column_name = NameIndex(list(self._model_columns)).find(name)
        if column_name is None:
            hint = suggest_name(name, self._model_columns)
            raise ValueError(f"this model has no feature {name!r}. {hint}")
        return column_name

    def _resolve_column_reference(self, reference: Any) -> str:
        """Return the name of the column that `reference`, a name or a position, refers to."""
        if not isinstance(reference, int):
            return self._resolve_column_name(str(reference))

        model_names = list(self._model_columns)
        if not 0 <= reference < len(model_names):
            raise ValueError(
                f"there is no feature {reference} among {len(model_names)}. Use column names."
            )
        self._require_unambiguous_order()

        column_name = model_names[reference]
        table_names = list(dict.fromkeys(column.name for column in self.columns))
        is_other_column_name = str(reference) in model_names and str(reference) != column_name
        if is_other_column_name or column_name != table_names[reference]:
            raise ValueError(
                f"{reference} could mean two columns. Use column names, and quote numeric ones."
            )
        return column_name

    def _parse_values_by_column(self, value: Any) -> dict[str, float]:
        """Parse a mapping from column names to numbers, or a list with a number for each column."""
        if isinstance(value, dict):
            return {
                self._resolve_column_name(name): _parse_number(number)
                for name, number in value.items()
            }

        numbers = _parse_list(value)
        column_names = list(self._model_columns)
        if len(numbers) != len(column_names):
            raise ValueError(
                f"there are {len(numbers)} values for {len(column_names)} features "
                f"({format_list(column_names)}). {_COLUMN_NAME_HINT}"
            )
        self._require_unambiguous_order()
        return dict(zip(column_names, map(_parse_number, numbers), strict=True))

    def _translate_column_values(self, value: Any, neutral_value: Any) -> list[float]:
        values = self._parse_values_by_column(value)
        return [values.get(source.column_name, neutral_value) for source in self._input_sources]

    def _translate_monotone_constraints(self, value: Any) -> list[int] | None:
        signs = {name: sign for name, sign in self._parse_values_by_column(value).items() if sign}
        if not signs:
            return None
        if self.target.task == "multiclass":
            raise ValueError("monotone constraints are undefined for more than two classes.")

        for name, sign in signs.items():
            if sign not in (-1, 1):
                raise ValueError(
                    f"{name!r} has the constraint {sign}. Use 1 (increasing), -1 (decreasing) or 0."
                )
            column_type = self._model_columns[name].type
            if column_type != "number":
                raise ValueError(
                    f"{name!r} is a {column_type} column, and only numeric columns can be monotone."
                )

        return [
            0 if source.is_missing_indicator else int(signs.get(source.column_name, 0))
            for source in self._input_sources
        ]

    def _translate_column_groups(self, value: Any) -> Any:
        if isinstance(value, str) and value.isidentifier():  # A keyword, such as "pairwise".
            return value
        groups = _parse_list(value)
        if not all(isinstance(group, list | tuple) for group in groups):
            raise ValueError("write a list of groups of columns, such as [[area, rooms], [age]].")
        return [self._find_input_indices(group) for group in groups]

    def _find_input_indices(self, column_references: list[Any]) -> list[int]:
        column_names = set(map(self._resolve_column_reference, column_references))
        return [
            index
            for index, source in enumerate(self._input_sources)
            if source.column_name in column_names
        ]


def _parse_number(value: Any) -> float:
    if isinstance(value, int):
        return value
    try:
        return float(value)
    except TypeError, ValueError:
        raise ValueError(f"{value!r:.60} is not a number.") from None


def _parse_list(value: Any) -> list[Any]:
    """Return `value` as a list. Like the libraries, accept a string such as "(1, 0, -1)"."""
    if isinstance(value, str):
        try:
            value = ast.literal_eval(value)
        except ValueError, SyntaxError, MemoryError, RecursionError:
            raise ValueError(f"{value!r:.60} is not a list. {_COLUMN_NAME_HINT}") from None
    return list(value) if isinstance(value, list | tuple) else [value]
