"""Kernel ridge regression with a learned metric: a recursive feature machine.

After Radhakrishnan et al. (2024). Each round fits the kernel model, and then rescales the inputs
along the directions in which that fit changes most. This suppresses irrelevant features, which a
fixed kernel cannot do. Held-out rows select the best round and the ridge penalty `alpha`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import pdist
from scipy.special import log_softmax

from ensemblecli.metrics import resolve_weights
from ensemblecli.models.backends.base import TrainingData
from ensemblecli.models.learners.base import BuiltinEstimator, build_target_matrix
from ensemblecli.operators.basic import Activation, Affine, Linear, Operator, chain_operators
from ensemblecli.operators.distances import RADIAL_KERNELS, Kernel

_MIN_VALIDATION_FRACTION = 0.25

_INITIAL_ALPHA = 0.03
_MIN_ALPHA = 1e-7
_MAX_ALPHA = 100.0
_ALPHA_STEP_FACTOR = 4.0
_MAX_LOSS_RATIO = 0.998
"""A step of `alpha` is accepted only if it reduces the loss to below this fraction."""

_MIN_RELATIVE_SCALE = 1e-3
"""A direction is dropped if its scale is below this fraction of the largest."""
_MIN_GRADIENT_DISTANCE = 1e-5
"""The Laplace kernel has a cusp at distance 0, so its gradient counts as 0 within this distance."""
_MEDIAN_SAMPLE_SIZE = 300

_MAX_CENTER_VALUE = 6e4
"""The limit that keeps the centers finite when they are stored as float16."""
_NYSTROM_BLOCK_ROWS = 1000
_NYSTROM_JITTER = 1e-12
"""The ridge, relative to the mean diagonal, that keeps the Nyström system positive definite."""
_GRAM_BLOCK_SIZE = 250_000
"""The number of kernel values to compute at once, so that they fit in the CPU cache."""

_MAX_LOGIT_SCALE = 50
_LOGIT_SCALE_PENALTY = 0.3
_LOGIT_SCALE_TOLERANCE = 0.01


@dataclass(frozen=True)
class _Samples:
    """Centered inputs and targets, with their row weights."""

    x: np.ndarray
    """Inputs of shape `(row_count, input_count)`."""
    y: np.ndarray
    """Targets of shape `(row_count, output_count)`."""
    weight: np.ndarray

    def take(self, row_indices: np.ndarray) -> _Samples:
        """Return the rows at `row_indices`."""
        return _Samples(self.x[row_indices], self.y[row_indices], self.weight[row_indices])


@dataclass(frozen=True)
class _RidgeFit:
    """The solution for one value of `alpha`, and its performance on the validation rows."""

    alpha: float
    coefficients: np.ndarray
    validation_output: np.ndarray
    validation_loss: float


@dataclass(frozen=True)
class _MetricRound:
    """The metric of one round, and the best fit under it."""

    projection: np.ndarray
    """The matrix that maps inputs to the space in which distances are Euclidean."""
    fit: _RidgeFit


@dataclass(frozen=True)
class KernelRidge(BuiltinEstimator):
    """The estimator of the model type `kernel_ridge`."""

    kernel: str = "laplace"
    bandwidth: float = 2.0
    """The kernel's length scale, as a multiple of the median distance between rows."""
    alpha: float | None = None
    """The ridge penalty, or None to tune it."""
    metric_rounds: int = 3
    """The number of updates of the metric."""
    metric_rows: int = 1500
    """The maximum number of rows that train the metric, and of rows that validate it."""
    diagonal: bool = False
    """Whether the metric only rescales the inputs, without rotating them."""
    max_centers: int = 4000
    """The maximum number of training rows that the model stores."""

    def __post_init__(self) -> None:
        super().__post_init__()
        kernel_names = tuple(RADIAL_KERNELS)  # Unlike a mapping, it accepts an unhashable value.
        self.check_parameter("kernel", self.kernel in kernel_names, " or ".join(kernel_names))
        self.check_parameter("diagonal", type(self.diagonal) is bool, "true or false")
        self.check_number("bandwidth", minimum=0.01, maximum=100)
        self.check_integer("metric_rounds", minimum=0, maximum=50)
        self.check_integer("metric_rows", minimum=10, maximum=20_000)
        self.check_integer("max_centers", minimum=10, maximum=20_000)
        if self.alpha is not None:
            self.check_number("alpha", minimum=_MIN_ALPHA, maximum=_MAX_ALPHA)

    def train(self, training: TrainingData) -> Operator:
        batch = training.batch
        weight = resolve_weights(batch.weight, len(batch.y))
        y = build_target_matrix(training)
        x_mean = batch.inputs.mean(axis=0)
        y_mean = np.average(y, axis=0, weights=weight)
        samples = _Samples(x=batch.inputs - x_mean, y=y - y_mean, weight=weight / weight.mean())
        samples = samples.take(np.random.default_rng(self.random_state).permutation(len(y)))

        train, validation = self._split_samples(samples)
        metric_rounds = self._iter_metric_rounds(train, validation)
        best_round = min(metric_rounds, key=lambda metric_round: metric_round.fit.validation_loss)

        projection = best_round.projection
        kernel = self._fit_kernel(replace(samples, x=samples.x @ projection), best_round.fit.alpha)
        scores = chain_operators(Linear(projection, -x_mean @ projection), kernel)
        if not training.class_count:
            return chain_operators(scores, Affine(1.0, y_mean))

        logit_scale = _fit_logit_scale(best_round.fit.validation_output, validation, priors=y_mean)
        return chain_operators(scores, Affine(logit_scale, np.log(y_mean)), Activation("softmax"))

    def _split_samples(self, samples: _Samples) -> tuple[_Samples, _Samples]:
        """Return the training and validation rows for the metric, from shuffled `samples`."""
        row_count = len(samples.y)
        train_count = min(self.metric_rows, int(row_count * (1 - _MIN_VALIDATION_FRACTION)))
        validation_end = min(2 * train_count, row_count)
        train = samples.take(np.arange(train_count))
        validation = samples.take(np.arange(train_count, validation_end))
        return train, validation

    def _iter_metric_rounds(self, train: _Samples, validation: _Samples) -> Iterator[_MetricRound]:
        """Yield the fit under the Euclidean metric, and then after each update of the metric."""
        projection = np.eye(train.x.shape[1])
        alpha = self.alpha or _INITIAL_ALPHA
        for round_index in range(self.metric_rounds + 1):
            length_scale = self.bandwidth * _estimate_median_distance(train.x @ projection)
            projection = projection / length_scale
            points = train.x @ projection

            train_gram = self._compute_gram(points, points)
            validation_gram = self._compute_gram(validation.x @ projection, points)
            fit = self._tune_alpha(train_gram, validation_gram, train, validation, alpha)
            yield _MetricRound(projection, fit)

            if round_index < self.metric_rounds:
                alpha = fit.alpha
                projection = self._update_projection(
                    projection, points, fit.coefficients, train.weight
                )

    def _tune_alpha(
        self,
        train_gram: np.ndarray,
        validation_gram: np.ndarray,
        train: _Samples,
        validation: _Samples,
        initial_alpha: float,
    ) -> _RidgeFit:
        """Step up from `initial_alpha`, or else down, for as long as the validation loss falls."""

        def fit_ridge(alpha: float) -> _RidgeFit:
            coefficients = _solve_ridge(train_gram.copy(), alpha / train.weight, train.y)
            output = validation_gram @ coefficients
            squared_errors = ((output - validation.y) ** 2).sum(axis=1)
            return _RidgeFit(
                alpha=alpha,
                coefficients=coefficients,
                validation_output=output,
                validation_loss=float(validation.weight @ squared_errors),
            )

        best_fit = fit_ridge(initial_alpha)
        if self.alpha is not None:
            return best_fit

        for step_factor in (_ALPHA_STEP_FACTOR, 1 / _ALPHA_STEP_FACTOR):
            while _MIN_ALPHA <= best_fit.alpha * step_factor <= _MAX_ALPHA:
                next_fit = fit_ridge(best_fit.alpha * step_factor)
                if next_fit.validation_loss >= best_fit.validation_loss * _MAX_LOSS_RATIO:
                    break
                best_fit = next_fit
            if best_fit.alpha != initial_alpha:
                break
        return best_fit

    def _update_projection(
        self,
        projection: np.ndarray,
        points: np.ndarray,
        coefficients: np.ndarray,
        weight: np.ndarray,
    ) -> np.ndarray:
        """Return a square root of the fit's average gradient outer product, in input space."""
        outer_product = self._compute_gradient_outer_product(points, coefficients, weight)
        outer_product = projection @ outer_product @ projection.T
        if not outer_product.any():
            return projection
        if self.diagonal:
            outer_product = np.diag(np.diag(outer_product))

        eigenvalues, eigenvectors = np.linalg.eigh(outer_product)
        scales = np.sqrt(eigenvalues.clip(0) / eigenvalues.max())
        return (eigenvectors * scales)[:, scales > _MIN_RELATIVE_SCALE]

    def _compute_gradient_outer_product(
        self, points: np.ndarray, coefficients: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        """Return the weighted sum, over `points` and outputs, of each gradient's outer product."""
        # A kernel's gradient is `slopes` times the vector from the point to the center.
        distances = _compute_distances(points, points)
        slopes = np.exp(-distances)
        if self.kernel == "laplace":
            is_smooth = distances > _MIN_GRADIENT_DISTANCE
            slopes = np.divide(slopes, distances, out=np.zeros_like(slopes), where=is_smooth)

        coefficients_by_output = coefficients.T
        if len(coefficients_by_output) == 2:
            # The gradients of two classes differ only in sign.
            coefficients_by_output = coefficients_by_output[:1]

        dimension = points.shape[1]
        outer_product = np.zeros((dimension, dimension))
        for output_coefficients in coefficients_by_output:
            gradients = slopes @ (output_coefficients[:, None] * points)
            gradients -= (slopes @ output_coefficients)[:, None] * points
            outer_product += gradients.T @ (weight[:, None] * gradients)
        return outer_product

    def _fit_kernel(self, samples: _Samples, alpha: float) -> Kernel:
        """Fit the final model to all `samples`, with the first `max_centers` of them as centers."""
        stored_centers = (
            samples.x[: self.max_centers]
            .clip(-_MAX_CENTER_VALUE, _MAX_CENTER_VALUE)
            .astype(np.float16)
        )
        centers = stored_centers.astype(float)

        if len(centers) == len(samples.y):
            gram = self._compute_gram(centers, centers)
            coefficients = _solve_ridge(gram, alpha / samples.weight, samples.y)
        else:
            coefficients = self._solve_nystrom(samples, centers, alpha)

        return Kernel(
            rows=stored_centers.T,
            kind=self.kernel,
            gamma=1.0,
            coef0=0.0,
            degree=0,
            weights=coefficients,
            blocks=np.array([len(centers)]),
        )

    def _solve_nystrom(self, samples: _Samples, centers: np.ndarray, alpha: float) -> np.ndarray:
        """Return the coefficients of `centers`, from normal equations accumulated in row blocks."""
        normal_matrix = self._compute_gram(centers, centers)
        normal_matrix *= alpha
        right_hand_side = np.zeros((len(centers), samples.y.shape[1]))

        row_count = len(samples.y)
        block_count = row_count // _NYSTROM_BLOCK_ROWS + 1
        for row_indices in np.array_split(np.arange(row_count), block_count):
            sqrt_weight = np.sqrt(samples.weight[row_indices, None])
            block = sqrt_weight * self._compute_gram(samples.x[row_indices], centers)
            # Add `block.T @ block` to the upper triangle of `normal_matrix`, in place.
            blas.dsyrk(1.0, block.T, 1.0, normal_matrix.T, lower=True, overwrite_c=True)
            right_hand_side += block.T @ (sqrt_weight * samples.y[row_indices])

        jitter = np.diag(normal_matrix).mean() * _NYSTROM_JITTER
        return _solve_ridge(normal_matrix, jitter, right_hand_side)

    def _compute_gram(self, points: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """Return the kernel values, of shape `(len(points), len(centers))`."""
        kernel_function = RADIAL_KERNELS[self.kernel]
        gram = np.empty((len(points), len(centers)))
        rows_per_block = _GRAM_BLOCK_SIZE // len(centers) + 1
        for start in range(0, len(points), rows_per_block):
            block = slice(start, start + rows_per_block)
            gram[block] = kernel_function(_compute_distances(points[block], centers))
        return gram


def _compute_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the Euclidean distances, of shape `(len(points), len(centers))`."""
    squares = (-2 * points) @ centers.T
    squares += np.einsum("ij,ij->i", centers, centers)
    squares += np.einsum("ij,ij->i", points, points)[:, None]
    np.abs(squares, out=squares)  # Rounding can make a square slightly negative.
    return np.sqrt(squares, out=squares)


def _estimate_median_distance(points: np.ndarray) -> float:
    """Return the median nonzero distance in a sample of `points`, or 1 if they all coincide."""
    distances = pdist(points[:_MEDIAN_SAMPLE_SIZE])
    if not distances.any():
        return 1.0
    return float(np.median(distances[distances > 0]))


def _solve_ridge(gram: np.ndarray, ridge: np.ndarray | float, y: np.ndarray) -> np.ndarray:
    """Solve `(gram + diag(ridge)) @ x = y`, reading the upper triangle and overwriting `gram`."""
    gram[np.diag_indices_from(gram)] += ridge
    factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, y, check_finite=False)


def _fit_logit_scale(scores: np.ndarray, validation: _Samples, priors: np.ndarray) -> float:
    """Return the factor from `scores` to logits that minimizes the validation log loss.

    A small penalty keeps the factor finite if the classes are separable.
    """
    y_true = validation.y + priors  # Undo the centering.

    def compute_loss(scale: float) -> float:
        log_probabilities = log_softmax(scale * scores + np.log(priors), axis=1)
        log_likelihoods = (y_true * log_probabilities).sum(axis=1)
        return -float(validation.weight @ log_likelihoods) + _LOGIT_SCALE_PENALTY * scale

    result = minimize_scalar(
        compute_loss, bounds=(0, _MAX_LOGIT_SCALE), options={"xatol": _LOGIT_SCALE_TOLERANCE}
    )
    return float(result.x)
