"""The rule of a stack or blend that has a model as its meta.

Stacking and blending differ only in the rows that the meta learns from, which the planner selects.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemblecli.data.columns.column import Column
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.splitting.splits import Rows
from ensemblecli.ensembles.rule import Rule
from ensemblecli.fitted.combiner import MemberPredictions
from ensemblecli.fitted.stacking import Stack, build_meta_features
from ensemblecli.operators.basic import Linear, Operator
from ensemblecli.registry import get_model_type
from ensemblecli.spec.schema import ModelSpec
lazy from ensemblecli.models.backends import get_estimator_backend
lazy from ensemblecli.models.conversion import convert_model
lazy from ensemblecli.models.fit import fit_model
lazy from ensemblecli.models.translate import should_reverse_classes

_CONVERSION_CHECK_ROWS = 20
"""The number of rows on which a converted meta is compared with the original."""


@dataclass(frozen=True)
class StackingRule(Rule):
    """A rule that trains the model `meta` on the members' predictions."""

    meta: ModelSpec
    inputs: str
    """The form in which the meta gets the predictions, as in the ensemble's `inputs` key."""
    passthrough: bool
    """Whether the meta also gets the original features."""
    member_names: tuple[str, ...]
    """The names by which the meta's constraints can refer to the members' columns."""

    @property
    def has_few_parameters(self) -> bool:
        return False

    @property
    def reads_features(self) -> bool:
        return self.passthrough

    def build_meta_dataset(
        self, member_predictions: MemberPredictions, data: Dataset
    ) -> tuple[Dataset, int]:
        """Return the meta's training data, and how many of its leading columns are predictions."""
        reverse_classes = should_reverse_classes(self.meta, data.target)
        features = build_meta_features(
            member_predictions, self.inputs, data.features, reverse_classes
        )
        member_column_count = features.values.shape[1] - data.features.values.shape[1]

        names = ("mean",) if self.inputs == "mean_probabilities" else self.member_names
        columns_per_name = member_column_count // len(names)
        member_columns = [Column(name, "number") for name in names for _ in range(columns_per_name)]
        meta_data = replace(data, columns=(*member_columns, *data.columns), features=features)
        return meta_data, member_column_count

    def learn(self, member_predictions: MemberPredictions, data: Dataset) -> Stack:
        meta_data, member_column_count = self.build_meta_dataset(member_predictions, data)
        all_rows = Rows.from_index(np.arange(len(data)))
        models_by_stop = fit_model(self.meta, meta_data, all_rows, member_count=member_column_count)
        fitted_meta = models_by_stop[None]

        # Converted to operators, a linear meta can be cached, and predicts without its library.
        if get_model_type(self.meta.type).is_linear:
            check_rows = np.arange(min(len(meta_data), _CONVERSION_CHECK_ROWS))
            check_inputs = fitted_meta.preprocessor.transform(meta_data.features, check_rows)
            fitted_meta = convert_model(fitted_meta, check_inputs)
        return Stack(fitted_meta, self.inputs, self.passthrough)


def extract_member_coefficients(stack: Stack, member_count: int) -> np.ndarray | None:
    """Return a linear meta's coefficient for each member, or None if it has no such coefficients.

    With more than two classes, this is the mean over the classes of the coefficient from the
    member's column for a class to the meta's output for the same class.
    """
    meta = stack.meta
    coefficients = _get_coefficient_matrix(meta.estimator)
    if coefficients is None:
        return None
    # Averaging or PCA mixes the members' columns.
    if stack.inputs == "mean_probabilities" or meta.preprocessor.components is not None:
        return None
    if meta.class_count <= 2:
        return coefficients[-1, :member_count]

    output_count = len(coefficients)
    if output_count != len(meta.training_classes):
        return None
    member_coefficients = coefficients[:, : member_count * meta.class_count]
    member_coefficients = member_coefficients.reshape(output_count, member_count, meta.class_count)
    same_class_coefficients = member_coefficients[np.arange(output_count), :, meta.training_classes]
    return same_class_coefficients.mean(axis=0)


def _get_coefficient_matrix(estimator: Any) -> np.ndarray | None:
    """Return the coefficients, of shape `(output_count, input_count)`, or None if not linear."""
    if not isinstance(estimator, Operator):
        return get_estimator_backend(estimator).get_coefficients(estimator)
    for operator in estimator.walk():
        if isinstance(operator, Linear):
            return operator.weights.T
    return None
