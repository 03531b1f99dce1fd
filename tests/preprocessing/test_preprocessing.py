"""The inputs that a model receives, on examples whose expected values are easy to derive."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import fit_single_model, load_dataset, make_table

from ensemblecli.data.splitting.splits import Rows
from ensemblecli.models.inputs import prepare_inputs
from ensemblecli.preprocessing.scaling import compute_feature_scaling, compute_target_scaling
from ensemblecli.spec.schema import ModelSpec


def preprocess_table(frame, member_count=0, **model):
    """Fit the preprocessing of `model` on all of `frame`, and return the PreprocessedData."""
    data = load_dataset(frame)
    all_rows = Rows.from_index(np.arange(len(data)))
    return prepare_inputs(ModelSpec(**model), data, all_rows, member_count)


def make_one_feature_table(values):
    return pd.DataFrame({"x": values, "y": np.arange(len(values)) % 2})


def compute_bin_edges(values, bin_count):
    preprocessed = preprocess_table(make_one_feature_table(values), type="linear", bins=bin_count)
    encoder = preprocessed.preprocessor.transformers[-1]
    return [*encoder.low, encoder.high[-1]]


def test_robust_scaling_uses_the_median_and_the_interquartile_range():
    values = np.array([1.5, 2.5, 4.5, 8.5, 100.5] * 5)
    scaled_values = (values - 4.5) / (8.5 - 2.5)
    soft_clipped_values = scaled_values / np.sqrt(1 + (scaled_values / 3) ** 2)

    inputs = preprocess_table(make_one_feature_table(values), type="linear", scale="robust").inputs

    np.testing.assert_allclose(inputs[:, 0], soft_clipped_values)


def test_bins_hold_equal_numbers_of_rows():
    assert compute_bin_edges(np.arange(100) + 1.5, bin_count=4) == [1.5, 25.5, 50.5, 75.5, 100.5]


def test_bins_of_a_long_table_come_from_a_sample_of_all_rows():
    increasing_values = np.random.default_rng(0).random(30_000) + np.arange(30_000)

    edges = compute_bin_edges(increasing_values, bin_count=3)

    assert edges == pytest.approx([0, 10_000, 20_000, 30_000], abs=5)


def test_frequent_value_does_not_take_all_the_bins():
    """The 300 zeros count as 25 rows, a quarter of a bin, so the edges divide 125 rows."""
    values = np.concatenate([np.zeros(300), np.arange(100) + 1.5])

    assert compute_bin_edges(values, bin_count=4) == [0, 7.5, 38.5, 69.5, 100.5]


def test_column_with_one_value_or_missing_becomes_an_indicator():
    frame = make_one_feature_table([1, np.nan] * 40).assign(z=0.5 + np.arange(80) % 7)

    inputs = preprocess_table(frame, type="linear", scale=False).inputs

    assert inputs[:2, 0].tolist() == [1, 0]


def test_booster_receives_the_indices_of_categorical_inputs():
    frame = make_table(mixed=True)
    frame["shape"] = np.where(frame.a > 0, "round", "flat")

    assert preprocess_table(frame, type="lightgbm").categorical_indices == [4, 5]


@pytest.mark.parametrize(("scale", "expected_std"), [(None, 10), (True, 1)])
def test_member_predictions_are_scaled_only_on_request(scale, expected_std):
    frame = make_one_feature_table([0.5, 20.5] * 20)

    inputs = preprocess_table(frame, member_count=1, type="linear", scale=scale).inputs

    assert inputs.std() == pytest.approx(expected_std)


def test_only_offset_and_tiny_columns_are_rescaled_for_trees():
    steps = np.arange(101.0)

    offsets, scales = compute_feature_scaling(np.column_stack([steps, 1e9 + steps, steps * 1e-9]))

    np.testing.assert_allclose(offsets, [0, 1e9 + 50, 50e-9])
    np.testing.assert_allclose(scales, [1, 1, 50e-9])


def test_forest_receives_an_offset_column_centered():
    frame = make_one_feature_table(1e9 + 0.5 + np.arange(101.0) % 51)

    assert abs(preprocess_table(frame, type="random_forest").inputs).max() < 51


def test_target_is_centered_only_if_its_offset_dwarfs_its_spread():
    assert compute_target_scaling(5000.0, 100.0) == (0, 1)
    assert compute_target_scaling(5000.0, 0.01) == (5000, 1)


def test_extreme_value_is_treated_as_missing_only_under_a_log_transform():
    frame = make_table("regression")
    all_rows = Rows.from_index(np.arange(len(frame)))
    extreme_row = load_dataset(frame).features.take(np.array([0]))
    extreme_row.values[0, 0] = 9999

    def transform_extreme_value(**data_options):
        data = load_dataset(frame, **data_options)
        preprocessor = prepare_inputs(ModelSpec(type="linear"), data, all_rows).preprocessor
        return preprocessor.transform(extreme_row)[0, 0]

    assert transform_extreme_value() > 9000
    assert transform_extreme_value(transform="log") == 0


def test_wide_one_hot_encoding_stays_sparse():
    row_count = 4000
    column_count = 40
    level_count = 90
    codes = np.random.default_rng(0).integers(0, level_count, (row_count, column_count))
    frame = pd.DataFrame(codes).map("c{}".format).rename(columns=str)
    data = load_dataset(frame.assign(y=codes[:, 0] % 2))
    fit_single_model({"type": "linear"}, data, slice(50))  # Keeps imports out of the measurement.

    tracemalloc.start()
    fitted_model = fit_single_model({"type": "linear"}, data)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    dense_bytes = row_count * column_count * level_count * 8
    assert peak_bytes < dense_bytes / 4
    probabilities = fitted_model.predict(data.features, np.arange(row_count))
    assert (probabilities.argmax(axis=1) == data.y).all()
