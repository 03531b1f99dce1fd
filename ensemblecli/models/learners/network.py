"""The network of `periodic_net`: its forward pass, gradients and conversion to operators."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemblecli.models.learners.optimizer import ParameterGroup
from ensemblecli.operators.arrays import compute_softmax
from ensemblecli.operators.basic import (
    Activation,
    Linear,
    Operator,
    PeriodicEmbedding,
    chain_operators,
)

_GATE_LEARNING_RATE_MULTIPLIER = 2.0
_INITIAL_BIAS_STD = 0.3
_INITIAL_OUTPUT_SCALE = 0.1
_MIN_PREACTIVATION = -30.0
"""The sigmoid is practically 0 at this value, and much lower ones would overflow `exp`."""


@dataclass(frozen=True)
class Network:
    """A multilayer perceptron with SiLU units, on a gated periodic embedding of its inputs.

    The embedding consists of the inputs, followed by periodic features of the form
    `cos(frequency * input + phase)`. Each is multiplied by the learned gate of its input.
    """

    periodic_inputs: np.ndarray
    """The index of the input of each periodic feature."""
    gates: np.ndarray
    """A factor for each input."""
    frequencies: np.ndarray
    phases: np.ndarray
    biases: list[np.ndarray]
    matrices: list[np.ndarray]
    """The weights of each layer, of shape `(fan_in, fan_out)`. The output layer is last."""

    @staticmethod
    def initialize(
        input_count: int,
        periodic_inputs: np.ndarray,
        frequency_std: float,
        hidden_layer_sizes: Sequence[int],
        output_bias: np.ndarray,
        rng: np.random.Generator,
    ) -> Network:
        """Return a network with random float32 parameters, whose scores are near `output_bias`."""
        periodic_count = len(periodic_inputs)
        embedding_width = input_count + periodic_count
        layer_sizes = [embedding_width, *hidden_layer_sizes, len(output_bias)]

        matrices = [
            rng.normal(0, fan_in**-0.5, (fan_in, fan_out))
            for fan_in, fan_out in itertools.pairwise(layer_sizes)
        ]
        # Scale up the weights of the raw inputs, or the many periodic features would dominate.
        matrices[0][:input_count] *= (embedding_width / input_count) ** 0.5
        matrices[-1] *= _INITIAL_OUTPUT_SCALE

        hidden_biases = [rng.normal(0, _INITIAL_BIAS_STD, size) for size in hidden_layer_sizes]
        frequencies = rng.normal(0, frequency_std, periodic_count)
        phases = rng.uniform(-np.pi, np.pi, periodic_count)
        gates = np.ones(input_count)

        parameters = [gates, frequencies, phases, *hidden_biases, output_bias, *matrices]
        return Network.from_parameters(
            periodic_inputs, [parameter.astype(np.float32) for parameter in parameters]
        )

    @staticmethod
    def from_parameters(periodic_inputs: np.ndarray, parameters: list[np.ndarray]) -> Network:
        """Return a network that uses the arrays `parameters`, ordered as in that property."""
        gates, frequencies, phases, *layer_parameters = parameters
        layer_count = len(layer_parameters) // 2
        return Network(
            periodic_inputs=periodic_inputs,
            gates=gates,
            frequencies=frequencies,
            phases=phases,
            biases=layer_parameters[:layer_count],
            matrices=layer_parameters[layer_count:],
        )

    @property
    def parameters(self) -> list[np.ndarray]:
        """The trainable arrays, which the optimizer updates in place."""
        return [self.gates, self.frequencies, self.phases, *self.biases, *self.matrices]

    @property
    def parameter_groups(self) -> list[ParameterGroup]:
        """The optimizer settings for each array of `parameters`."""
        gate_group = ParameterGroup(
            has_weight_decay=True, learning_rate_multiplier=_GATE_LEARNING_RATE_MULTIPLIER
        )
        default_group = ParameterGroup()
        hidden_group = ParameterGroup(is_hidden_layer=True, has_weight_decay=True)
        output_group = ParameterGroup(has_weight_decay=True)
        return [
            gate_group,
            default_group,  # Frequencies.
            default_group,  # Phases.
            *[default_group] * len(self.biases),
            *[hidden_group] * (len(self.matrices) - 1),
            output_group,
        ]

    @property
    def embedding_width(self) -> int:
        """The number of inputs plus the number of periodic features."""
        return len(self.matrices[0])

    @property
    def _is_classifier(self) -> bool:
        return len(self.biases[-1]) > 1

    @property
    def _embedding_gates(self) -> np.ndarray:
        """The gate for each column of the embedding."""
        return np.concatenate([self.gates, self.gates[self.periodic_inputs]])

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return outputs of shape `(row_count, output_count)`.

        This matches `to_operator()`, but runs in float32, which is several times faster.
        """
        angles = x.take(self.periodic_inputs, axis=1) * self.frequencies + self.phases
        activations = np.concatenate([x, np.cos(angles)], axis=1) * self._embedding_gates
        for matrix, bias in zip(self.matrices[:-1], self.biases[:-1], strict=True):
            preactivations = activations @ matrix + bias
            activations = preactivations * _compute_sigmoid(preactivations)
        return self._compute_outputs(activations)

    def _compute_outputs(self, last_activations: np.ndarray) -> np.ndarray:
        scores = last_activations @ self.matrices[-1] + self.biases[-1]
        return compute_softmax(scores) if self._is_classifier else scores

    def compute_gradients(
        self, x: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> list[np.ndarray]:
        """Return the gradient of the loss for each array of `parameters`.

        The loss is the weighted sum of the log loss, or of half the squared error. `y` has shape
        `(row_count, output_count)`.
        """
        input_count = x.shape[1]
        embedding_gates = self._embedding_gates
        periodic_x = x.take(self.periodic_inputs, axis=1)
        angles = periodic_x * self.frequencies + self.phases
        embedding = np.concatenate([x, np.cos(angles)], axis=1)
        embedding_gradient, layer_gradients = self._backpropagate_layers(
            embedding * embedding_gates, y, weight
        )

        # A gate scales its input and all periodic features of that input.
        ones = np.ones_like(weight)  # `ones @ matrix` is the fastest sum over rows.
        column_gradient = ones @ (embedding_gradient * embedding)
        gate_gradient = column_gradient[:input_count] + np.bincount(
            self.periodic_inputs, weights=column_gradient[input_count:], minlength=input_count
        )

        # The derivative of `gate * cos(angle)` is `-gate * sin(angle)`.
        sine_terms = embedding_gradient[:, input_count:] * np.sin(angles)
        negative_gates = -embedding_gates[input_count:]
        frequency_gradient = negative_gates * (ones @ (sine_terms * periodic_x))
        phase_gradient = negative_gates * (ones @ sine_terms)
        return [gate_gradient, frequency_gradient, phase_gradient, *layer_gradients]

    def _backpropagate_layers(
        self, gated_embedding: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the gradient for `gated_embedding`, and those for the biases and the matrices."""
        layer_inputs = [gated_embedding]
        silu_derivatives = []
        for matrix, bias in zip(self.matrices[:-1], self.biases[:-1], strict=True):
            preactivations = layer_inputs[-1] @ matrix + bias
            sigmoid = _compute_sigmoid(preactivations)
            activations = preactivations * sigmoid
            layer_inputs.append(activations)
            silu_derivatives.append(sigmoid + activations * (1 - sigmoid))

        # For both losses, the gradient for the output scores is the weighted residual.
        gradient = (self._compute_outputs(layer_inputs[-1]) - y) * weight[:, None]
        ones = np.ones_like(weight)
        bias_gradients: list[np.ndarray] = []
        matrix_gradients: list[np.ndarray] = []
        for layer_index in reversed(range(len(self.matrices))):
            bias_gradients.insert(0, ones @ gradient)
            matrix_gradients.insert(0, layer_inputs[layer_index].T @ gradient)
            gradient = gradient @ self.matrices[layer_index].T
            if layer_index > 0:
                gradient *= silu_derivatives[layer_index - 1]
        return gradient, bias_gradients + matrix_gradients

    def to_operator(self, matrix_dtype: type = np.float16) -> Operator:
        """Return a copy of the network as an operator, which further training does not affect.

        The matrices are much of a model file's size, and the error of rounding them to float16 is
        small compared with the noise of training.
        """
        steps: list[Operator] = []
        if len(self.periodic_inputs):
            frequencies = self.frequencies.astype(float)
            phases = self.phases.astype(float)
            steps.append(PeriodicEmbedding(self.periodic_inputs, frequencies, phases))

        gated_first_matrix = self.matrices[0] * self._embedding_gates[:, None]
        matrices = [gated_first_matrix, *self.matrices[1:]]
        *hidden_layers, output_layer = (
            Linear(matrix.astype(matrix_dtype), bias.astype(float))
            for matrix, bias in zip(matrices, self.biases, strict=True)
        )
        for layer in hidden_layers:
            steps += [layer, Activation("silu")]
        steps.append(output_layer)

        if self._is_classifier:
            steps.append(Activation("softmax"))
        return chain_operators(*steps)


def _compute_sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x.clip(_MIN_PREACTIVATION)))
