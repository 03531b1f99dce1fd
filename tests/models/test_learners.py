"""The models that ens implements itself. test_common.py has the checks that all models share."""

import numpy as np
import pandas as pd
import pytest
from support import (
    fit_and_predict,
    fit_single_model,
    get_check_error,
    load_dataset,
    make_table,
    override_params,
)

from ensemblecli.models.learners.network import Network
from ensemblecli.models.learners.optimizer import Optimizer, ParameterGroup


def make_smooth_dataset(noise_column_count):
    """Return 900 rows with y = sin(x0) * x1, and columns on which y does not depend."""
    values = np.random.default_rng(0).normal(size=(900, 2 + noise_column_count))
    frame = pd.DataFrame(values).add_prefix("x")
    return load_dataset(frame.assign(y=np.sin(frame.x0) * frame.x1))


def compute_unexplained_variance(model, data, train_row_count=600):
    """Fit on the first rows, and return the fraction of variance unexplained in the others."""
    residuals = fit_and_predict(model, data, slice(train_row_count)) - data.y
    return residuals[train_row_count:].var() / data.y[train_row_count:].var()


@pytest.mark.parametrize("diagonal", [False, True], ids=["full", "diagonal"])
@pytest.mark.parametrize("kernel", ["laplace", "matern"])
def test_metric_learning_ignores_noise_columns(kernel, diagonal):
    data = make_smooth_dataset(noise_column_count=20)
    model = override_params("kernel_ridge", kernel=kernel, diagonal=diagonal)

    learned_error = compute_unexplained_variance(model, data)
    euclidean_error = compute_unexplained_variance(override_params(model, metric_rounds=0), data)

    assert learned_error < euclidean_error / 4


def test_kernel_ridge_with_few_centers_learns_from_all_rows():
    data = make_smooth_dataset(noise_column_count=0)
    model = override_params("kernel_ridge", kernel="matern", max_centers=60)

    operators = fit_single_model(model, data).estimator.walk()
    kernel = next(operator for operator in operators if hasattr(operator, "rows"))
    assert kernel.rows.shape[1] == 60

    centers_only_error = compute_unexplained_variance(model, data, train_row_count=60)
    assert compute_unexplained_variance(model, data) < centers_only_error / 2


def test_kernel_ridge_does_not_overfit_noise():
    frame = make_table("regression", 900).assign(y=np.random.default_rng(1).normal(size=900))

    assert compute_unexplained_variance({"type": "kernel_ridge"}, load_dataset(frame)) < 1.05


@pytest.mark.parametrize("type_name", ["kernel_ridge", "periodic_net"])
@pytest.mark.parametrize("row_count", [2, 3, 40])
def test_few_identical_rows_give_finite_predictions(type_name, row_count):
    data = load_dataset(pd.DataFrame({"x": np.arange(60) // 40, "y": np.arange(60) % 2}))

    predictions = fit_and_predict({"type": type_name}, data, slice(row_count))

    assert np.isfinite(predictions).all()


def test_periodic_embedding_fits_a_high_frequency_target():
    x = np.random.default_rng(0).uniform(-1, 1, 900)
    data = load_dataset(pd.DataFrame({"x": x, "y": np.sin(25 * x)}))
    model = override_params("periodic_net", max_iter=6, frequency=8)

    assert compute_unexplained_variance(model, data) < 0.05
    assert compute_unexplained_variance(override_params(model, waves=0), data) > 0.05


@pytest.mark.parametrize("output_count", [1, 3], ids=["regression", "multiclass"])
def test_gradients_match_finite_differences_of_the_saved_network(output_count):
    rng = np.random.default_rng(0)
    input_count = 3
    periodic_inputs = np.array([0, 2, 0])
    frequency = 1.0
    layer_sizes = [4, 5]
    template = Network.initialize(
        input_count, periodic_inputs, frequency, layer_sizes, np.zeros(output_count), rng
    )
    parameters = [rng.normal(size=parameter.shape) for parameter in template.parameters]
    network = Network.from_parameters(template.periodic_inputs, parameters)

    x = rng.normal(size=(7, input_count))
    weights = rng.random(7)
    is_regression = output_count == 1
    y = rng.normal(size=(7, 1)) if is_regression else np.eye(3)[rng.integers(3, size=7)]
    np.testing.assert_allclose(network.predict(x), network.to_operator(float)(x), atol=1e-4)

    def compute_loss():
        outputs = network.to_operator(float)(x)
        losses = (outputs - y) ** 2 / 2 if is_regression else -y * np.log(outputs)
        return weights @ losses.sum(axis=1)

    gradients = network.compute_gradients(x, y, weights)

    for parameter, gradient in zip(network.parameters, gradients, strict=True):
        step = 1e-3 * rng.normal(size=parameter.shape)
        parameter += step
        forward_loss = compute_loss()
        parameter -= 2 * step
        backward_loss = compute_loss()
        parameter += step
        central_difference = (forward_loss - backward_loss) / 2
        assert central_difference == pytest.approx((gradient * step).sum(), rel=0.01)


def build_optimizer(vector, hidden_layer):
    groups = [ParameterGroup(), ParameterGroup(is_hidden_layer=True)]
    return Optimizer([vector, hidden_layer], groups, learning_rate=0.1, weight_decay=0)


@pytest.mark.parametrize("shape", [(12, 40), (12, 300)], ids=["both sides", "shorter side"])
def test_preconditioner_equalizes_steps_across_directions(shape):
    """The gradient is 50 times larger along the first direction than along the last."""
    rng = np.random.default_rng(0)
    directions, _ = np.linalg.qr(rng.normal(size=(12, 12)))
    scaled_directions = directions * np.geomspace(1, 0.02, 12)
    hidden_layer = np.zeros(shape, np.float32)
    optimizer = build_optimizer(np.zeros(1), hidden_layer)

    for _ in range(200):
        gradient = scaled_directions @ rng.normal(size=shape)
        optimizer.step([np.zeros(1), gradient.astype(np.float32)])

    displacements = (directions.T @ hidden_layer).std(axis=1)
    assert displacements.min() > displacements.max() / 3


@pytest.mark.parametrize("gradient_value", [0, 1e-26])
def test_vanishing_gradient_leaves_parameters_unchanged(gradient_value):
    parameters = [np.ones(2, np.float32), np.ones((3, 2), np.float32)]
    optimizer = build_optimizer(*parameters)

    for _ in range(30):
        optimizer.step([np.full_like(parameter, gradient_value) for parameter in parameters])

    assert all(np.allclose(parameter, 1) for parameter in parameters)


@pytest.mark.parametrize(
    ("model", "key"),
    [
        pytest.param(override_params("kernel_ridge", kernel="rbf"), "params.kernel", id="choice"),
        pytest.param(override_params("kernel_ridge", alpha=-1), "params.alpha", id="range"),
        pytest.param(
            override_params("periodic_net", hidden_layer_sizes=64),
            "params.hidden_layer_sizes",
            id="type",
        ),
        pytest.param(override_params("periodic_net", wave=3), "params.wave", id="typo"),
        pytest.param({"type": "bagging", "base": "kernel_ridge"}, "base", id="learner as a base"),
    ],
)
def test_check_rejects_invalid_learner_options(model, key, snapshot):
    message = get_check_error(make_table(), models={"m": model})

    assert f"models.m.{key}:" in message
    assert message == snapshot
