"""The parameters that each rule learns from member predictions, on cases with a known answer."""

import numpy as np
import pandas as pd
import pytest
from support import load_dataset, make_table

from ensemblecli.ensembles.calibration import CalibrationRule
from ensemblecli.ensembles.default_meta import DefaultMetaRule
from ensemblecli.ensembles.intervals import ConformalRule
from ensemblecli.ensembles.voting import WeightSearchRule
from ensemblecli.fitted.calibration import IsotonicCalibrator
from ensemblecli.fitted.stacking import META_INPUT_BUILDERS
from ensemblecli.fitted.voting import Vote


def make_dataset(y):
    """Return a dataset with the target `y` and one uninformative feature."""
    return load_dataset(pd.DataFrame({"x": np.sin(np.arange(len(y))), "y": y}))


def make_binary_probabilities(second_class_probabilities):
    """Return probabilities of shape `(row_count, 2)`."""
    second_column = np.array(second_class_probabilities)
    return np.column_stack([1 - second_column, second_column])


def combine_predictions(combiner, member_predictions):
    """Apply a combiner that reads neither features nor row indices."""
    return combiner.combine(member_predictions, None, None)


def test_median_vote_of_regressors():
    member_predictions = [np.array([-1.0, 5]), np.array([-2.0, 7]), np.array([9.0, 6])]

    assert combine_predictions(Vote("median", np.ones(3)), member_predictions).tolist() == [-1, 6]


def test_median_vote_of_classifiers_is_normalized():
    member_predictions = [
        np.array([[0.6, 0.3, 0.1]]),
        np.array([[0.1, 0.6, 0.3]]),
        np.array([[0.0, 0.0, 1.0]]),
    ]

    probabilities = combine_predictions(Vote("median", np.ones(3)), member_predictions)

    np.testing.assert_allclose(probabilities, [[1 / 7, 3 / 7, 3 / 7]])


def test_grid_search_weights_are_tenths():
    data = load_dataset(make_table("regression"))
    rule = WeightSearchRule("soft", "grid", "rmse")

    assert list(rule.learn([data.y + 7, data.y - 3], data).weights) == [3, 7]
    assert rule.learn([data.y + 7, data.y - 4], data).weights.sum() == 10  # The optimum is 4:7.


def test_logits_of_probabilities_0_and_1_are_finite():
    (logits,) = META_INPUT_BUILDERS["logits"]([make_binary_probabilities([0, 0.5, 1])])

    np.testing.assert_allclose(logits[:, 0], [-np.log(9999), 0, np.log(9999)])


def test_only_sigmoid_calibration_learns_an_offset():
    data = load_dataset(make_table(row_count=400))
    biased_probabilities = np.where(data.y_true[:, None] == 1, [0.1, 0.9], [0.4, 0.6])

    assert not CalibrationRule("temperature").learn([biased_probabilities], data).offset.any()
    assert CalibrationRule("sigmoid").learn([biased_probabilities], data).offset[0] > 0.5


def test_isotonic_curve_interpolates_between_knots_and_is_constant_outside():
    second_class_knots = np.array([[0.2, 0.4, 0.8], [0.1, 0.5, 0.7]])  # Inputs, then outputs.
    first_class_knots = 1 - second_class_knots[:, ::-1]
    calibrator = IsotonicCalibrator((first_class_knots, second_class_knots))

    probabilities = combine_predictions(calibrator, [make_binary_probabilities([0, 0.3, 0.6, 1])])

    np.testing.assert_allclose(probabilities, make_binary_probabilities([0.1, 0.3, 0.6, 0.7]))


def test_isotonic_calibration_is_clipped_by_half_a_row():
    data = make_dataset([0] * 100 + [1] * 100)
    member_predictions = [make_binary_probabilities(np.linspace(0.3, 0.7, 200))]

    calibrator = CalibrationRule("isotonic").learn(member_predictions, data)

    probabilities = combine_predictions(calibrator, member_predictions)
    np.testing.assert_allclose(probabilities[[0, -1], 1], [0.5 / 200, 1 - 0.5 / 200])


def test_default_meta_drops_a_member_with_under_1_percent_of_the_weight():
    """Independent errors get weights in inverse proportion to their variance: 1 to 1/225."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=20_000)
    member_predictions = [y + rng.normal(size=len(y)) * noise_std for noise_std in (1, 1, 15)]

    weights = DefaultMetaRule().learn(member_predictions, make_dataset(y)).weights

    assert weights == pytest.approx([0.5, 0.5, 0], abs=0.02)
    assert weights[2] == 0


def test_interval_bounds_are_order_statistics_of_few_residuals():
    """For 79% of 49 rows, each bound is the 45th residual, since 0.895 of 50 is 44.75."""
    data = make_dataset(np.arange(49) - 24.5)

    interval = ConformalRule(coverage=0.79, features=None).learn([np.zeros(49)], data)

    assert interval.predict_bounds(np.array([100.0]), None, None).tolist() == [[79.5, 119.5]]


def test_interval_score_is_the_width_plus_a_penalty_for_misses():
    """Each of 20 intervals is 18 wide, and two miss by 0.5. At 80% the penalty is 2 / 0.2."""
    data = make_dataset(np.arange(20) + 0.5)
    bounds = np.tile([1.0, 19.0], (20, 1))

    score = ConformalRule(coverage=0.8, features=None)._compute_interval_score(bounds, data)

    assert score == pytest.approx(20 * 18 + 10 * (0.5 + 0.5))
