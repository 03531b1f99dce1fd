"""Operators for models that store training rows: kernel machines and nearest neighbors."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ensemblecli.operators import distance_metrics
from ensemblecli.operators.arrays import (
    Array,
    apply_in_batches,
    clip_values,
    get_namespace,
    multiply_matrices,
    restore_width,
    take_columns,
)
from ensemblecli.operators.basic import Operator

MARGIN_SCALE = 3
"""The log-odds per unit of margin, so a margin of 1 is odds of 20 to 1. Calibration refines it."""
_MAX_LOG_ODDS = 50.0
_PRODUCT_ROUNDING_ERROR = 1e-13
"""The error of a squared distance from a matrix product, relative to the rows' squared norms."""
_RELATIVE_TIE_TOLERANCE = 1e-11
_MAX_NORM_TO_SPREAD_RATIO = 1000
_SPREAD_SAMPLE_SIZE = 2000
_MIN_DISTANCE = 1e-100

RADIAL_KERNELS: frozendict[str, Callable[[Array], Array]] = frozendict(
    laplace=lambda distance: get_namespace(distance).exp(-distance),
    matern=lambda distance: (1 + distance) * get_namespace(distance).exp(-distance),
)
"""Kernels that are functions of the unsquared distance. The Matérn kernel is the smoother one."""

DISTANCES: frozendict[str, Callable[..., Array]] = frozendict(
    minkowski=distance_metrics.compute_minkowski,
    manhattan=distance_metrics.compute_manhattan,
    sqeuclidean=distance_metrics.compute_squared_euclidean,
    chebyshev=distance_metrics.compute_chebyshev,
    canberra=distance_metrics.compute_canberra,
    braycurtis=distance_metrics.compute_bray_curtis,
    hamming=distance_metrics.compute_hamming,
    cosine=distance_metrics.compute_cosine,
    correlation=distance_metrics.compute_correlation,
    jaccard=partial(distance_metrics.compute_set_distance, match_weight=1),
    dice=partial(distance_metrics.compute_set_distance, match_weight=2),
    sokalsneath=partial(distance_metrics.compute_set_distance, match_weight=0.5),
)
"""Distance functions, by scikit-learn's metric name. Only `minkowski` takes a `power`."""


class _DistanceTerms(NamedTuple):
    """The terms of `|x - r|² = |x|² - 2 x·r + |r|²` that depend only on the training rows `r`."""

    center: np.ndarray
    """The mean training row, which is subtracted from both `x` and `r`."""
    cross_factors: np.ndarray
    """`-2 r`, of shape `(input_count, training_row_count)`."""
    squared_norms: np.ndarray


@dataclass(frozen=True, eq=False)
class InstanceBasedOperator(Operator):
    """Base class of the operators that store training rows."""

    rows: np.ndarray
    """Shape `(input_count, training_row_count)`, which compresses better than its transpose."""

    @cached_property
    def _distance_terms(self) -> _DistanceTerms:
        center = self.rows.mean(axis=1, dtype=float)
        centered = self.rows - center[:, None]
        return _DistanceTerms(center, -2 * centered, (centered * centered).sum(axis=0))

    def compute_squared_distances(self, x: Array) -> Array:
        """Compute squared Euclidean distances, of shape `(row_count, training_row_count)`.

        They come from one matrix product, whose rounding error is kept small by centering.
        """
        xp = get_namespace(x)
        center, cross_factors, squared_norms = map(xp.asarray, self._distance_terms)
        centered = x - center
        distances = multiply_matrices(centered, cross_factors)
        distances += squared_norms
        distances += (centered * centered).sum(axis=1, keepdims=True)
        return distances


@dataclass(frozen=True, eq=False)
class Kernel(InstanceBasedOperator):
    """Computes weighted sums of kernel values, separately for each block of training rows.

    The output has shape `(row_count, len(blocks) * weights.shape[1])`, ordered by block.
    """

    kind: str
    """`rbf`, `linear`, `poly`, `sigmoid`, or a key of RADIAL_KERNELS."""
    gamma: float
    coef0: float
    degree: int
    weights: np.ndarray
    """Shape `(training_row_count, sums_per_block)`."""
    blocks: np.ndarray
    """The number of training rows in each block. A classifier has one block per class."""

    def __call__(self, x: Array) -> Array:
        return apply_in_batches(self._compute_block_sums, x, cells_per_row=self.rows.shape[1])

    def _compute_block_sums(self, x: Array) -> Array:
        kernel_matrix = self._compute_kernel_matrix(x)
        boundaries = [0, *np.cumsum(self.blocks).tolist()]
        block_sums = [
            multiply_matrices(kernel_matrix[:, start:stop], self.weights[start:stop])
            for start, stop in itertools.pairwise(boundaries)
        ]
        return get_namespace(x).concat(block_sums, axis=1)

    def _compute_kernel_matrix(self, x: Array) -> Array:
        """Compute the kernel values, of shape `(row_count, training_row_count)`."""
        xp = get_namespace(x)
        if self.kind == "rbf":
            return xp.exp(-self.gamma * self.compute_squared_distances(x))
        if self.kind in RADIAL_KERNELS:
            # Rounding can make a squared distance slightly negative.
            distances = xp.sqrt(xp.abs(self.compute_squared_distances(x)))
            return RADIAL_KERNELS[self.kind](distances)
        if self.kind == "linear":
            return multiply_matrices(x, self.rows)

        scaled_products = self.gamma * multiply_matrices(x, self.rows) + self.coef0
        if self.kind == "sigmoid":
            return xp.tanh(scaled_products)
        return scaled_products ** float(self.degree)


@dataclass(frozen=True, eq=False)
class PairwiseMargins(Operator):
    """Computes the one-vs-one margins of a kernel classifier from the output of `Kernel`.

    The margin of a pair of classes is the sum of the input columns at `first` and `second`, plus
    `bias`. The output has shape `(row_count, pair_count)`.
    """

    first: np.ndarray
    second: np.ndarray
    bias: np.ndarray

    def __call__(self, x: Array) -> Array:
        bias = get_namespace(x).asarray(self.bias)
        return take_columns(x, self.first) + take_columns(x, self.second) + bias


@dataclass(frozen=True, eq=False)
class PairwiseCoupling(Operator):
    """Converts one-vs-one margins to class scores.

    The input has shape `(row_count, pair_count)`, and a positive margin favors the first class of
    its pair. The output has shape `(row_count, class_count)`.
    """

    class_count: int
    method: str
    """`coupling` returns log-probabilities, `votes` counts wins, and `ranked` also breaks ties."""

    @cached_property
    def _pair_indicators(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and second class of each pair, one-hot in shape `(pair_count, class_count)`."""
        first_indices, second_indices = np.triu_indices(self.class_count, 1)
        identity = np.eye(self.class_count)
        return identity[first_indices], identity[second_indices]

    def __call__(self, margins: Array) -> Array:
        xp = get_namespace(margins)
        first_class, second_class = map(xp.asarray, self._pair_indicators)
        if self.method == "coupling":
            # Price et al. (1994): 1 / p = 1 + the sum of the pairwise odds against the class.
            log_odds = clip_values(MARGIN_SCALE * margins, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
            odds_against_first = multiply_matrices(xp.exp(-log_odds), first_class)
            odds_against_second = multiply_matrices(xp.exp(log_odds), second_class)
            return -xp.log(1 + odds_against_first + odds_against_second)

        wins = xp.astype(margins > 0, xp.float64)
        votes = multiply_matrices(wins, first_class) + multiply_matrices(1 - wins, second_class)
        if self.method == "votes":
            return votes

        # The added term lies in (-1/3, 1/3), so it breaks ties but never outweighs a vote.
        margin_sums = multiply_matrices(margins, first_class - second_class)
        return votes + margin_sums / (3 * (xp.abs(margin_sums) + 1))


@dataclass(frozen=True, eq=False)
class NearestNeighbors(InstanceBasedOperator):
    """Averages the targets of the nearest training rows, to shape `(row_count, output_count)`."""

    targets: np.ndarray
    """Shape `(training_row_count, output_count)`."""
    neighbor_count: int
    metric: str
    """`euclidean`, or a key of DISTANCES."""
    power: float
    """The exponent of the `minkowski` metric."""
    is_distance_weighted: bool
    ties: str = "shared"
    """The rule for training rows that tie with the last neighbor: `shared` divides the remaining
    weight equally, and `first` takes rows in training order, as model files of format 2 do."""

    def __call__(self, x: Array) -> Array:
        cells_per_row = self.rows.shape[1] if self._uses_matrix_product else self.rows.size
        return apply_in_batches(self._average_targets, x, cells_per_row)

    @cached_property
    def absolute_tolerance(self) -> float:
        """The rounding error of `_compute_distances` that does not shrink with the distance."""
        if self._uses_matrix_product:
            return _PRODUCT_ROUNDING_ERROR * float(self._distance_terms.squared_norms.max())
        if self.metric in ("cosine", "correlation"):
            return _PRODUCT_ROUNDING_ERROR
        return 0.0

    @cached_property
    def _uses_matrix_product(self) -> bool:
        """Whether distances come from `compute_squared_distances`.

        Its rounding error grows with the largest norm, so one far outlier can hide the differences
        in an input that has a small spread.
        """
        if self.metric != "euclidean":
            return False

        stride = self.rows.shape[1] // _SPREAD_SAMPLE_SIZE + 1
        spreads = []
        for input_values in self.rows[:, ::stride]:
            distinct_values = np.unique(input_values)
            if len(distinct_values) > 1:
                quartile = (len(distinct_values) - 1) // 4
                spreads.append(distinct_values[-1 - quartile] - distinct_values[quartile])

        max_norm = np.sqrt(self._distance_terms.squared_norms.max())
        return bool(max_norm <= _MAX_NORM_TO_SPREAD_RATIO * min(spreads, default=0.0))

    def _average_targets(self, x: Array) -> Array:
        distances = self._compute_distances(x)
        weights = self._select_neighbors(distances)
        if self.is_distance_weighted:
            if self.metric == "euclidean":
                distances = get_namespace(x).sqrt(distances)
            # A training row at distance 0 takes all the weight.
            weights = weights / clip_values(distances, _MIN_DISTANCE)
        return multiply_matrices(weights, self.targets) / weights.sum(axis=1, keepdims=True)

    def _compute_distances(self, x: Array) -> Array:
        """Compute distances of shape `(row_count, training_row_count)`, squared for `euclidean`."""
        xp = get_namespace(x)
        if self._uses_matrix_product:
            squared_distances = self.compute_squared_distances(x)
            return xp.where(squared_distances < self.absolute_tolerance, 0.0, squared_distances)

        query_rows = x[:, :, None]
        training_rows = xp.asarray(self.rows[None])
        metric = "sqeuclidean" if self.metric == "euclidean" else self.metric
        if metric == "minkowski":
            return DISTANCES[metric](query_rows, training_rows, self.power)
        return DISTANCES[metric](query_rows, training_rows)

    def _select_neighbors(self, distances: Array) -> Array:
        """Return weights in the shape of `distances`: 1 for a neighbor, a fraction in a tie."""
        xp = get_namespace(distances)
        last_rank = self.neighbor_count - 1
        if xp is np:
            ordered = np.partition(distances, last_rank, axis=1)
        else:
            ordered = xp.sort(distances, axis=1)
        radius = restore_width(ordered[:, last_rank : self.neighbor_count], 1)

        tolerance = self.absolute_tolerance + _RELATIVE_TIE_TOLERANCE * radius
        is_nearer = xp.astype(distances < radius - tolerance, xp.float64)
        is_tied = xp.astype(distances <= radius + tolerance, xp.float64) - is_nearer
        remaining_count = self.neighbor_count - is_nearer.sum(axis=1, keepdims=True)
        if self.ties == "shared":
            return is_nearer + is_tied * (remaining_count / is_tied.sum(axis=1, keepdims=True))
        is_selected = xp.cumulative_sum(is_tied, axis=1) <= remaining_count
        return is_nearer + xp.where(is_selected, is_tied, 0.0)
