"""The combiner that passes its members' predictions to a meta model."""

from dataclasses import dataclass

import numpy as np

from ensemblecli.data.features import Features
from ensemblecli.fitted.combiner import MemberPredictions
from ensemblecli.fitted.model import FittedModel
from ensemblecli.operators.arrays import Array, clip_values, encode_argmax, get_namespace
from ensemblecli.operators.basic import Activation, Chain, Linear, Operator

_LOGIT_EPSILON = 1e-4
"""The minimum distance of a probability from 0 and 1, which keeps its logit finite."""


def _drop_redundant_column(probabilities: Array) -> Array:
    """Drop the first column in binary classification, where the two columns are collinear."""
    if probabilities.shape[1] == 2:
        return probabilities[:, 1:]
    return probabilities


def _build_probability_inputs(members: MemberPredictions) -> list[Array]:
    return [_drop_redundant_column(probabilities) for probabilities in members]


def _build_logit_inputs(members: MemberPredictions) -> list[Array]:
    return [_compute_logits(_drop_redundant_column(probabilities)) for probabilities in members]


def _build_label_inputs(members: MemberPredictions) -> list[Array]:
    return [_drop_redundant_column(encode_argmax(probabilities)) for probabilities in members]


def _build_mean_probability_inputs(members: MemberPredictions) -> list[Array]:
    return [_drop_redundant_column(sum(members) / len(members))]


def _compute_logits(probabilities: Array) -> Array:
    probabilities = clip_values(probabilities, _LOGIT_EPSILON, 1 - _LOGIT_EPSILON)
    return get_namespace(probabilities).log(probabilities / (1 - probabilities))


META_INPUT_BUILDERS = {
    "probabilities": _build_probability_inputs,
    "logits": _build_logit_inputs,
    "labels": _build_label_inputs,
    "mean_probabilities": _build_mean_probability_inputs,
}
"""For each value of the spec's `inputs`, the function from probabilities to blocks of columns."""


def build_meta_features(
    members: MemberPredictions,
    inputs: str,
    passthrough_features: Features | None,
    reverse_classes: bool,
) -> Features:
    """Build a meta model's features: the members' predictions, then any `passthrough_features`.

    `inputs` is a key of META_INPUT_BUILDERS, and is ignored for regression. `reverse_classes` swaps
    the two classes of a binary task, to match a meta model whose target has them swapped.
    """
    if reverse_classes:
        members = [probabilities[:, ::-1] for probabilities in members]

    xp = get_namespace(members[0])
    if members[0].ndim == 1:
        member_columns = xp.stack(list(members), axis=1)
    else:
        member_columns = xp.concat(META_INPUT_BUILDERS[inputs](members), axis=1)
    if passthrough_features is None:
        return Features(member_columns, token_matrices={})

    offset = member_columns.shape[1]
    token_matrices = {
        feature_index + offset: matrix
        for feature_index, matrix in passthrough_features.token_matrices.items()
    }
    values = xp.concat([member_columns, passthrough_features.values], axis=1)
    return Features(values, token_matrices)


def _is_linear(operator: Operator) -> bool:
    """Return whether `operator` is one linear map, followed by at most a link function."""
    steps = [step for step in operator.walk() if not isinstance(step, Chain | Activation)]
    return len(steps) == 1 and isinstance(steps[0], Linear)


@dataclass(frozen=True)
class Stack:
    """Combines members with a meta model that was trained on their predictions."""

    meta: FittedModel
    inputs: str
    """The form in which the meta model receives probabilities: a key of META_INPUT_BUILDERS."""
    passthrough: bool
    """Whether the meta model also receives the original features."""
    weights = None

    @property
    def has_linear_meta(self) -> bool:
        """Whether the meta model is linear, in which case it was converted when it was fitted."""
        estimator = self.meta.estimator
        return isinstance(estimator, Operator) and _is_linear(estimator)

    def combine(
        self, members: MemberPredictions, features: Features, rows: np.ndarray | None
    ) -> Array:
        """Return the meta model's predictions."""
        if rows is None:
            return self.meta.predict(self.build_meta_features(members, features))

        if self.passthrough:
            features = features.take(rows)
        # Explicit row indices make the meta model predict in batches.
        return self.meta.predict(self.build_meta_features(members, features), np.arange(len(rows)))

    def build_meta_features(self, members: MemberPredictions, features: Features) -> Features:
        """Build the meta model's features. `features` must have the same rows as `members`."""
        passthrough_features = features if self.passthrough else None
        reverse = self.meta.training_classes.tolist() == [1, 0]
        return build_meta_features(members, self.inputs, passthrough_features, reverse)
