"""The `Operator` base class, and operators for composition, linear maps and activations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ensemblecli.operators.arrays import (
    Array,
    apply_in_batches,
    clip_values,
    compute_softmax,
    encode_argmax,
    get_namespace,
    look_up_rows,
    make_zeros,
    multiply_matrices,
    restore_width,
    take_columns,
)

# `exp` overflows a little above these arguments.
_MAX_EXPONENT = 700.0
_MAX_EXPONENT_FLOAT32 = 88.7


class UnsupportedModelError(Exception):
    """A model cannot be converted to operators. The message names the unsupported feature."""


@dataclass(frozen=True, eq=False)
class Operator:
    """A step of a trained model, which maps a matrix to a matrix with the same rows."""

    def __call__(self, x: Array) -> Array:
        """Map `x` of shape `(row_count, input_count)` to shape `(row_count, output_count)`."""
        raise NotImplementedError

    def walk(self) -> Iterator[Operator]:
        """Yield this operator and then all nested operators, depth first."""
        yield self
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, tuple):
                for child in value:
                    yield from child.walk()


@dataclass(frozen=True, eq=False)
class Chain(Operator):
    """Passes the output of each step to the next. With no steps, it is the identity."""

    steps: tuple[Operator, ...]

    def __call__(self, x: Array) -> Array:
        for step in self.steps:
            x = step(x)
        return x


def chain_operators(*operators: Operator) -> Chain:
    """Compose `operators` in order, inlining the steps of any that is a `Chain`."""
    steps: list[Operator] = []
    for operator in operators:
        if isinstance(operator, Chain):
            steps.extend(operator.steps)
        else:
            steps.append(operator)
    return Chain(tuple(steps))


@dataclass(frozen=True, eq=False)
class Concatenate(Operator):
    """Applies each operator to the same input, and concatenates their output columns."""

    operators: tuple[Operator, ...]

    def __call__(self, x: Array) -> Array:
        return get_namespace(x).concat([operator(x) for operator in self.operators], axis=1)


@dataclass(frozen=True, eq=False)
class Sum(Operator):
    """The weighted sum of operators that share one input and one output shape."""

    operators: tuple[Operator, ...]
    weights: np.ndarray
    """One weight per operator."""

    def __call__(self, x: Array) -> Array:
        terms = zip(self.weights.tolist(), self.operators, strict=True)
        return sum(weight * operator(x) for weight, operator in terms)


@dataclass(frozen=True, eq=False)
class SelectColumns(Operator):
    """Selects the input columns at `index`. The output has shape `(row_count, len(index))`."""

    index: np.ndarray

    def __call__(self, x: Array) -> Array:
        return take_columns(x, self.index)


@dataclass(frozen=True, eq=False)
class Linear(Operator):
    """Computes `x @ weights + bias`, of shape `(row_count, output_count)`."""

    weights: np.ndarray
    """Shape `(input_count, output_count)`. A neural network stores it in a smaller dtype."""
    bias: np.ndarray

    @cached_property
    def _float64_weights(self) -> np.ndarray:
        return self.weights.astype(float)

    def __call__(self, x: Array) -> Array:
        xp = get_namespace(x)
        return multiply_matrices(x, self._float64_weights) + xp.asarray(self.bias)


@dataclass(frozen=True, eq=False)
class Affine(Operator):
    """Computes `x * factor / divisor + bias` elementwise, keeping the shape of `x`."""

    factor: float
    bias: np.ndarray
    divisor: float = 1.0
    """The count in a mean. Multiplying by its reciprocal instead can round differently."""

    def __call__(self, x: Array) -> Array:
        scaled = x * self.factor if self.divisor == 1 else x * self.factor / self.divisor
        return scaled + get_namespace(scaled).asarray(self.bias)


@dataclass(frozen=True, eq=False)
class PeriodicEmbedding(Operator):
    """Appends the columns `cos(x[:, index] * frequencies + phases)` to the input.

    The output has shape `(row_count, input_count + len(index))`.
    """

    index: np.ndarray
    frequencies: np.ndarray
    phases: np.ndarray

    def __call__(self, x: Array) -> Array:
        xp = get_namespace(x)
        frequencies = xp.asarray(self.frequencies)
        phases = xp.asarray(self.phases)
        angles = take_columns(x, self.index) * frequencies + phases
        # ONNX has a cosine only in float32, which is also several times faster.
        cosines = xp.astype(xp.cos(xp.astype(angles, xp.float32)), xp.float64)
        return xp.concat([x, cosines], axis=1)


def _compute_logistic(x: Array) -> Array:
    return 1 / (1 + get_namespace(x).exp(-clip_values(x, -_MAX_EXPONENT)))


def _round_to_float32(x: Array) -> Array:
    """Round `x` to float32 precision, and return it as float64."""
    xp = get_namespace(x)
    return xp.astype(xp.astype(x, xp.float32), xp.float64)


def _compute_exp_float32(x: Array) -> Array:
    return _round_to_float32(get_namespace(x).exp(clip_values(x, None, _MAX_EXPONENT_FLOAT32)))


def _compute_logistic_float32(x: Array) -> Array:
    return _round_to_float32(1 / _round_to_float32(1 + _compute_exp_float32(-x)))


def _compute_softmax_float32(x: Array) -> Array:
    exponentials = _compute_exp_float32(_round_to_float32(x - x.max(axis=1, keepdims=True)))
    totals = _round_to_float32(exponentials.sum(axis=1, keepdims=True))
    return _round_to_float32(exponentials / totals)


ACTIVATIONS: frozendict[str, Callable[[Array], Array]] = frozendict(
    identity=lambda x: x,
    zero=lambda x: make_zeros(x, x.shape[1]),
    relu=lambda x: clip_values(x, 0.0),
    tanh=lambda x: get_namespace(x).tanh(x),
    logistic=_compute_logistic,
    silu=lambda x: x * _compute_logistic(x),
    exp=lambda x: get_namespace(x).exp(clip_values(x, None, _MAX_EXPONENT)),
    signed_square=lambda x: x * get_namespace(x).abs(x),
    softmax=compute_softmax,
    exp_float32=_compute_exp_float32,
    logistic_float32=_compute_logistic_float32,
    softmax_float32=_compute_softmax_float32,
    largest=encode_argmax,
    with_complement=lambda x: get_namespace(x).concat([1 - x, x], axis=1),
)
"""Activation functions, by the name that model files store.

The `_float32` variants round after each step, to reproduce a library that computes in float32.
"""


@dataclass(frozen=True, eq=False)
class Activation(Operator):
    """Applies `ACTIVATIONS[name]`.

    The output has the shape of the input, except that `with_complement` doubles the columns.
    """

    name: str

    def __call__(self, x: Array) -> Array:
        return ACTIVATIONS[self.name](x)


def build_probability_link(class_count: int) -> Operator:
    """Build the operator that maps scores to probabilities of shape `(row_count, class_count)`.

    Its input is one column of log-odds for two classes, and otherwise one score per class.
    """
    if class_count == 2:
        return chain_operators(Activation("logistic"), Activation("with_complement"))
    return Activation("softmax")


@dataclass(frozen=True, eq=False)
class TableSum(Operator):
    """Treats each input as a row index into `table`, and sums those rows.

    The output has shape `(row_count, table.shape[1])`.
    """

    table: np.ndarray

    def __call__(self, x: Array) -> Array:
        cells_per_row = x.shape[1] * self.table.shape[1]
        return apply_in_batches(self._sum_rows, x, cells_per_row)

    def _sum_rows(self, indices: Array) -> Array:
        return look_up_rows(self.table, indices).sum(axis=1)


@dataclass(frozen=True, eq=False)
class LeafSum(Operator):
    """Sums leaf values one tree at a time in the dtype of `values`, as the libraries do.

    The input holds one index into `values` per tree. Its columns form `width` consecutive groups
    of equal size, one per output. The output has shape `(row_count, width)`.
    """

    values: np.ndarray
    width: int

    def __call__(self, x: Array) -> Array:
        xp = get_namespace(x)
        trees_per_output = x.shape[1] // self.width
        leaf_values = xp.reshape(look_up_rows(self.values, x), (-1, self.width, trees_per_output))
        # Unlike `sum`, a cumulative sum fixes the order of the additions.
        totals = xp.cumulative_sum(leaf_values, axis=2, dtype=leaf_values.dtype)[:, :, -1]
        return restore_width(xp.astype(totals, xp.float64), self.width)


@dataclass(frozen=True, eq=False)
class WeightedMedian(Operator):
    """Selects the smallest input of each row that has half of the total weight at or below it.

    The output has shape `(row_count, 1)`.
    """

    weights: np.ndarray
    """One weight per input."""

    def __call__(self, x: Array) -> Array:
        xp = get_namespace(x)
        order = restore_width(xp.argsort(x, axis=1), x.shape[1])
        cumulative_weights = xp.cumulative_sum(look_up_rows(self.weights, order), axis=1)
        is_below_median = cumulative_weights < 0.5 * cumulative_weights[:, -1:]
        median_rank = xp.astype(is_below_median, xp.int64).sum(axis=1, keepdims=True)
        median_index = xp.take_along_axis(order, median_rank, axis=1)
        return xp.take_along_axis(x, median_index, axis=1)


@dataclass(frozen=True, eq=False)
class Gaussian(Operator):
    """The Gaussian log-density of one class, up to a constant that all classes share.

    The output has shape `(row_count, 1)`.
    """

    mean: np.ndarray
    whitening: np.ndarray
    """A matrix with one row per input, or a vector of factors if the inputs are independent."""
    offset: float

    def __call__(self, x: Array) -> Array:
        xp = get_namespace(x)
        centered = x - xp.asarray(self.mean)
        whitening = xp.asarray(self.whitening)
        if self.whitening.ndim == 1:
            whitened = centered * whitening
        else:
            whitened = multiply_matrices(centered, whitening)
        return self.offset - 0.5 * (whitened * whitened).sum(axis=1, keepdims=True)
