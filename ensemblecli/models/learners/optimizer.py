"""The optimizer of `periodic_net`: Shampoo (Gupta et al., 2018) for hidden layers, else Adam.

Shampoo whitens a layer's update on both sides, so that directions with small gradients progress
too. It converges further than Adam in the few hundred steps that a small table allows.
"""

from dataclasses import dataclass

import numpy as np

# The fraction of each running statistic that an update retains.
_MOMENTUM_DECAY = 0.9
_SECOND_MOMENT_DECAY = 0.95
_COVARIANCE_DECAY = 0.97

_WARMUP_STEPS = 20
_ADAM_EPSILON = 1e-8
_ADAM_UPDATE_RMS = 0.16
"""The typical RMS of an Adam update. Shampoo's is scaled to it, so they share a learning rate."""
_COVARIANCE_UPDATE_INTERVAL = 4
_PRECONDITIONER_UPDATE_INTERVAL = 25
_RELATIVE_DAMPING = 1e-4
"""The term added to each eigenvalue of a covariance, as a fraction of the largest."""
_MAX_LONG_SIDE = 160
"""A matrix's longer side is whitened only up to this size, since the cost is cubic."""
_MIN_NORM = 1e-15
"""The floor of a norm that is used as a divisor, since float32 loses the squares of tiny values."""


@dataclass(frozen=True)
class ParameterGroup:
    """The optimizer settings for one parameter array."""

    is_hidden_layer: bool = False
    """Whether the array is the matrix of a hidden layer, which Shampoo updates."""
    has_weight_decay: bool = False
    learning_rate_multiplier: float = 1.0


class Optimizer:
    """An optimizer with linear warmup and decoupled weight decay.

    `groups` has the settings for each array of `parameters`.
    """

    def __init__(
        self,
        parameters: list[np.ndarray],
        groups: list[ParameterGroup],
        learning_rate: float,
        weight_decay: float,
    ) -> None:
        self.step_count = 0
        self._parameters = parameters
        self._groups = groups
        self._learning_rate = learning_rate
        self._weight_decay = weight_decay

        self._shampoo_by_index: dict[int, _Shampoo] = {}
        self._adam_indices: list[int] = []
        for index, group in enumerate(groups):
            if group.is_hidden_layer:
                self._shampoo_by_index[index] = _Shampoo(parameters[index].shape)
            else:
                self._adam_indices.append(index)
        self._adam = _Adam([parameters[index] for index in self._adam_indices])

    def step(self, gradients: list[np.ndarray]) -> None:
        """Update the parameters in place, given a gradient for each of them."""
        self.step_count += 1
        learning_rate = self._learning_rate * min(1, self.step_count / _WARMUP_STEPS)

        for index, direction in self._compute_directions(gradients).items():
            parameter = self._parameters[index]
            group = self._groups[index]
            if group.has_weight_decay:
                parameter *= 1 - learning_rate * self._weight_decay
            parameter -= learning_rate * group.learning_rate_multiplier * direction

    def _compute_directions(self, gradients: list[np.ndarray]) -> dict[int, np.ndarray]:
        """Return the update direction for each parameter index."""
        adam_gradients = [gradients[index] for index in self._adam_indices]
        adam_directions = self._adam.compute_directions(adam_gradients, self.step_count)
        directions = dict(zip(self._adam_indices, adam_directions, strict=True))
        for index, shampoo in self._shampoo_by_index.items():
            directions[index] = shampoo.compute_direction(gradients[index], self.step_count)
        return directions


class _Adam:
    """The Adam state of many small arrays, concatenated into one vector for speed."""

    def __init__(self, parameters: list[np.ndarray]) -> None:
        end_offsets = np.cumsum([parameter.size for parameter in parameters])
        total_size = end_offsets[-1]
        self._momentum = np.zeros(total_size, np.float32)
        self._second_moment = np.zeros(total_size, np.float32)
        self._direction = np.zeros(total_size, np.float32)

        flat_views = np.split(self._direction, end_offsets[:-1])
        self._direction_views = [
            view.reshape(parameter.shape)
            for view, parameter in zip(flat_views, parameters, strict=True)
        ]

    def compute_directions(self, gradients: list[np.ndarray], step: int) -> list[np.ndarray]:
        """Update the moments, and return the directions as views that the next call overwrites."""
        gradient = np.concatenate(gradients, axis=None, dtype=np.float32)
        self._momentum += (1 - _MOMENTUM_DECAY) * (gradient - self._momentum)
        self._second_moment += (1 - _SECOND_MOMENT_DECAY) * (
            gradient * gradient - self._second_moment
        )

        bias_correction = (1 - _SECOND_MOMENT_DECAY**step) ** 0.5 / (1 - _MOMENTUM_DECAY**step)
        denominator = np.sqrt(self._second_moment) + _ADAM_EPSILON
        self._direction[:] = bias_correction * self._momentum / denominator
        return self._direction_views


class _Shampoo:
    """The Shampoo state of one matrix."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        fan_in, fan_out = shape
        max_side = max(min(shape), _MAX_LONG_SIDE)  # The shorter side is always whitened.
        self._momentum = np.zeros(shape, np.float32)
        self._left_preconditioner = _Preconditioner(fan_in) if fan_in <= max_side else None
        self._right_preconditioner = _Preconditioner(fan_out) if fan_out <= max_side else None
        self._target_norm = _ADAM_UPDATE_RMS * (fan_in * fan_out) ** 0.5

    def compute_direction(self, gradient: np.ndarray, step: int) -> np.ndarray:
        """Update the state, and return the whitened and normalized Nesterov momentum."""
        self._momentum += gradient
        self._momentum *= _MOMENTUM_DECAY
        direction = self._momentum + gradient

        if self._left_preconditioner is not None:
            self._left_preconditioner.update(gradient, step)
            direction = self._left_preconditioner.matrix @ direction
        if self._right_preconditioner is not None:
            self._right_preconditioner.update(gradient.T, step)
            direction = direction @ self._right_preconditioner.matrix

        direction *= self._target_norm / max(float(np.linalg.norm(direction)), _MIN_NORM)
        return direction


class _Preconditioner:
    """The inverse square root, `matrix`, of the running covariance between a gradient's rows."""

    def __init__(self, size: int) -> None:
        self.matrix = np.eye(size, dtype=np.float32)
        self._covariance = np.zeros((size, size), np.float32)

    def update(self, gradient: np.ndarray, step: int) -> None:
        """Update the covariance and `matrix`, each only if it is due at `step`."""
        # The eigendecomposition is expensive, so it is frequent only while gradients change fast.
        if step < _PRECONDITIONER_UPDATE_INTERVAL:
            is_matrix_due = step.bit_count() == 1  # A power of two.
        else:
            is_matrix_due = step % _PRECONDITIONER_UPDATE_INTERVAL == 0

        if is_matrix_due or step % _COVARIANCE_UPDATE_INTERVAL == 0:
            self._covariance *= _COVARIANCE_DECAY
            self._covariance += gradient @ gradient.T

        if is_matrix_due:
            eigenvalues, eigenvectors = np.linalg.eigh(self._covariance)
            max_eigenvalue = max(float(eigenvalues[-1]), _MIN_NORM**2)
            damped_eigenvalues = eigenvalues.clip(0) / max_eigenvalue + _RELATIVE_DAMPING
            self.matrix = (eigenvectors / np.sqrt(damped_eigenvalues)) @ eigenvectors.T
