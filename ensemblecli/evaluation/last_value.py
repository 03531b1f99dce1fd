"""The naive forecast for forward folds, which repeats the last known target of each series."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.splitting.splits import Split
from ensemblecli.evaluation.dummy_baseline import compute_mean_score
from ensemblecli.metrics import Predictions
from ensemblecli.results.result import LastValueBaseline

_MAX_SEARCH_ROWS = 50_000
"""The number of latest training rows on which the columns that identify a series are chosen."""
_MAX_CANDIDATE_COLUMNS = 20
_MAX_SEARCH_ROUNDS = 3
_MAX_KEY_DISPERSION = 0.6
"""A panel's key has about this dispersion if this fraction of its rows is missing at random."""
_MAX_ERROR_RATIO = 0.9
"""A column joins the series key only if it reduces the forecast's error to this fraction."""


@dataclass(frozen=True)
class _History:
    """The mean target of each series at each time step at which it has rows."""

    keys: np.ndarray
    """`series_code * step_count + time_step`, sorted."""
    means: np.ndarray
    """Shape `(key_count, output_count)`."""
    step_count: int

    @staticmethod
    def from_rows(series_codes: np.ndarray, steps: np.ndarray, targets: np.ndarray) -> _History:
        """Average `targets`, of shape `(row_count, output_count)`, by series and time step."""
        step_count = int(steps.max()) + 1
        keys, key_indices = np.unique_inverse(series_codes * step_count + steps)
        sums = np.column_stack([np.bincount(key_indices, output) for output in targets.T])
        return _History(keys, sums / np.bincount(key_indices)[:, None], step_count)

    def find_last_values(
        self, series_codes: np.ndarray, last_steps: np.ndarray, fallback: np.ndarray
    ) -> np.ndarray:
        """Return each series' latest mean up to its `last_steps`, or `fallback` if it has none."""
        first_keys = series_codes * self.step_count
        indices = np.searchsorted(self.keys, first_keys + last_steps, side="right") - 1
        is_known = (indices >= 0) & (self.keys[indices] >= first_keys)
        return np.where(is_known[:, None], self.means[indices], fallback)


def evaluate_last_value(
    data: Dataset, splits: Sequence[Split], metric_name: str
) -> LastValueBaseline | None:
    """Score the last known value of each series on `splits`. Return None unless they go forward."""
    if data.constraints.times is None:
        return None
    steps = np.unique_inverse(data.constraints.times).inverse_indices
    targets = _encode_targets(data)
    series_columns = _select_series_columns(data, steps, targets, splits[-1].train.index)

    series_codes = _encode_series(list(series_columns.values()), len(data))
    history = _History.from_rows(series_codes, steps, targets)

    fixed_predictions: list[Predictions] = []
    rolling_predictions: list[Predictions] = []
    for split in splits:
        test_rows = split.test.index
        test_steps = steps[test_rows]
        last_training_step = steps[split.train.index].max()
        # The lag is one step, plus those that `cv.gap` hides.
        lag = max(test_steps.min() - last_training_step, 1)
        training_mean = targets[split.train.index].mean(axis=0)
        for predictions, last_steps in (
            (fixed_predictions, last_training_step),
            (rolling_predictions, test_steps - lag),
        ):
            values = history.find_last_values(series_codes[test_rows], last_steps, training_mean)
            if data.target.is_regression:
                values = values[:, 0]
            predictions.append(data.build_predictions(values, test_rows))

    metric = data.metrics[metric_name]
    return LastValueBaseline(
        series=list(series_columns),
        score=compute_mean_score(metric, fixed_predictions),
        rolling_score=compute_mean_score(metric, rolling_predictions),
    )


def _encode_targets(data: Dataset) -> np.ndarray:
    """Return the target as one column of numbers, or as one indicator column per class."""
    if data.target.is_regression:
        return data.y[:, None]
    return data.y_true[:, None] == np.arange(len(data.target.classes))


def _encode_series(columns: list[np.ndarray], row_count: int) -> np.ndarray:
    """Return a code for each distinct combination of the values of `columns`."""
    series_codes = np.zeros(row_count, np.intp)
    for values in columns:
        series_codes = _subdivide_series(series_codes, values)
    return series_codes


def _subdivide_series(series_codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a code for each distinct pair of a series and a value. NaN is one value."""
    distinct_values, value_codes = np.unique(values, return_inverse=True)
    return np.unique_inverse(series_codes * len(distinct_values) + value_codes).inverse_indices


def _select_series_columns(
    data: Dataset, steps: np.ndarray, targets: np.ndarray, training_rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the columns that identify a series, such as a store and an item, by name.

    They are added greedily, for as long as that makes the previous value a better forecast. The
    keys of a panel are also tried together, because each may be useless without the others.
    """
    rows = training_rows[np.argsort(steps[training_rows], kind="stable")[-_MAX_SEARCH_ROWS:]]
    steps = steps[rows]
    targets = targets[rows]
    candidates = _find_candidate_columns(data, rows, steps)
    codes_by_name = {
        name: np.unique(values[rows], return_inverse=True)[1] for name, values in candidates.items()
    }

    def compute_error(names: list[str]) -> float:
        series_codes = _encode_series([codes_by_name[name] for name in names], len(rows))
        return _compute_forecast_error(series_codes, steps, targets)

    selected_names: list[str] = []
    error = compute_error(selected_names)
    keys = [_find_panel_key(codes_by_name, steps)]
    for _ in range(_MAX_SEARCH_ROUNDS):
        keys += [[*selected_names, name] for name in candidates if name not in selected_names]
        errors = [compute_error(key) for key in keys]
        if not keys or min(errors) >= _MAX_ERROR_RATIO * error:
            break
        error = min(errors)
        selected_names = keys[errors.index(error)]
        keys = []
    return {name: values for name, values in candidates.items() if name in selected_names}


def _find_panel_key(codes_by_name: dict[str, np.ndarray], steps: np.ndarray) -> list[str]:
    """Return the columns whose values recur at each time step, except those that add no series."""
    step_codes = np.unique_inverse(steps).inverse_indices
    key_names = []
    series_codes = np.zeros(len(steps), np.intp)
    for name in sorted(codes_by_name, key=lambda name: -codes_by_name[name].max()):
        if _compute_dispersion(codes_by_name[name], step_codes) > _MAX_KEY_DISPERSION:
            continue
        subdivided_codes = _subdivide_series(series_codes, codes_by_name[name])
        if subdivided_codes.max() > series_codes.max():
            key_names.append(name)
            series_codes = subdivided_codes
    return key_names


def _compute_dispersion(value_codes: np.ndarray, step_codes: np.ndarray) -> float:
    """Return χ² per degree of freedom of the table of row counts by value and time step.

    It is about 1 for random values, and 0 for a key of a panel without missing rows.
    """
    value_sizes = np.bincount(value_codes)
    step_sizes = np.bincount(step_codes)
    degrees_of_freedom = (len(value_sizes) - 1) * (len(step_sizes) - 1)
    if degrees_of_freedom == 0:
        return np.inf
    cells, cell_sizes = np.unique_counts(value_codes * len(step_sizes) + step_codes)
    cell_values, cell_steps = np.divmod(cells, len(step_sizes))
    ratios = cell_sizes**2 / (value_sizes[cell_values] * step_sizes[cell_steps])
    return float(len(value_codes) * (ratios.sum() - 1) / degrees_of_freedom)


def _find_candidate_columns(
    data: Dataset, rows: np.ndarray, steps: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the categories, and the integer columns that vary among `rows` of one time step.

    `rows` are in time order, and `steps` are theirs.
    """
    is_same_step = np.diff(steps) == 0
    candidates = {}
    for column, feature_range in data.iter_column_ranges():
        values = data.features.values[:, feature_range.start]
        if column.type == "number":
            numbers = np.nan_to_num(values[rows])
            is_integer = np.array_equal(numbers, numbers.round())
            is_candidate = is_integer and np.diff(numbers)[is_same_step].any()
        else:
            is_candidate = column.type == "category"
        if is_candidate:
            candidates[column.name] = values
        if len(candidates) == _MAX_CANDIDATE_COLUMNS:
            break
    return candidates


def _compute_forecast_error(
    series_codes: np.ndarray, steps: np.ndarray, targets: np.ndarray
) -> float:
    """Return the mean absolute error of predicting each row by its series' previous value."""
    history = _History.from_rows(series_codes, steps, targets)
    forecasts = history.find_last_values(series_codes, steps - 1, targets.mean(axis=0))
    return float(np.abs(forecasts - targets).mean())
