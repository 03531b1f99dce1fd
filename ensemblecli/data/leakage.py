"""Detection of features that reveal the target, on a sample of the rows."""

import math
from collections.abc import Iterator

import numpy as np

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.drift import get_primary_values
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.target_formula import find_formula_terms
from ensemblecli.errors import format_list

_MAX_SAMPLE_ROWS = 5000
_MAX_POOL_ROWS = 200_000
"""The number of random rows from which a sample with balanced classes is drawn."""
_MIN_ROWS = 20
_SCREENING_ROWS = 200
"""The number of rows on which most columns are ruled out, before the whole sample is sorted."""
_MIN_SCREENING_CORRELATION = 0.9
_MIN_RANK_CORRELATION = 0.9999
_MIN_REPEATED_LEVEL_FRACTION = 0.75

_MAX_P_VALUE = 1e-6
_MIN_CLASS_FRACTION = 0.05
"""The fraction of a class that a column's presence or absence must reveal."""
_MAX_EXCEPTION_FRACTION = 0.02
_MIN_RATE_RATIO = 50
"""The factor by which that fraction must exceed the same fraction of the other rows."""

_HINT = "If it is not known at prediction time, add it to data.drop."


def detect_target_leakage(data: Dataset) -> Iterator[str]:
    """Yield a notice for each column, and for one formula of columns, that reveals the target."""
    rows = _sample_rows(data)
    values = data.features.values[rows]
    y_true = data.y_true[rows]
    is_regression = data.target.is_regression
    min_row_count = max(_MIN_ROWS, len(rows) / 2)
    # A column such as the date of a claim may be filled only where the amount is not 0.
    class_codes = (y_true != 0).astype(np.intp) if is_regression else y_true

    formula_candidates = {}
    for column, feature_range in data.iter_readings():
        column_values = values[:, feature_range.start : feature_range.stop]
        primary_values = np.ascontiguousarray(get_primary_values(column, column_values))
        is_present = ~np.isnan(primary_values)
        notice = _check_missingness(column, is_present, class_codes, data.target.classes)
        if notice:
            yield notice
        elif is_present.sum() >= min_row_count:
            feature = column_values[is_present, 0] if column.parts else primary_values[is_present]
            if _is_leaked_by_values(column, feature, y_true[is_present], is_regression):
                yield f"Possible target leakage: {column.name!r} determines the target. {_HINT}"
            elif is_regression and column.type in ("number", "date"):
                formula_candidates[column.name] = primary_values

    yield from _detect_formula(formula_candidates, y_true)


def _sample_rows(data: Dataset) -> np.ndarray:
    """Return row indices in random order, with as many of a rare class as of a frequent one."""
    is_balanced = bool(data.target.classes) and len(data) > _MAX_SAMPLE_ROWS
    pool_size = min(len(data), _MAX_POOL_ROWS if is_balanced else _MAX_SAMPLE_ROWS)
    rng = np.random.default_rng(0)
    pool = rng.choice(len(data), pool_size, replace=False)
    if not is_balanced:
        return pool

    class_codes = data.y_true[pool]
    class_sizes = np.bincount(class_codes)
    # Each class gets an equal quota, and the frequent ones share what the rare ones leave unused.
    quotas = np.arange(1, _MAX_SAMPLE_ROWS + 1)
    size_counts = np.bincount(class_sizes, minlength=_MAX_SAMPLE_ROWS + 1)
    classes_with_quota = size_counts[::-1].cumsum()[::-1][quotas]
    quota = max(1, np.searchsorted(classes_with_quota.cumsum(), _MAX_SAMPLE_ROWS, side="right"))
    return pool[rng.random(pool_size) * class_sizes[class_codes] < quota]


def _check_missingness(
    column: Column, is_present: np.ndarray, class_codes: np.ndarray, classes: tuple[str, ...]
) -> str | None:
    """Return a notice if the rows with a value, or those without, are nearly all of one class.

    For regression, `classes` is empty, and `class_codes` is 0 where the target is 0 and else 1.
    """
    if is_present.all():
        return None
    class_sizes = np.bincount(class_codes)
    for state, is_selected in (("filled", is_present), ("missing", ~is_present)):
        counts = np.bincount(class_codes[is_selected], minlength=len(class_sizes))
        if not _is_concentrated(counts, class_sizes):
            continue
        code = counts.argmax()
        label = repr(classes[code]) if classes else ("0", "not 0")[code]
        qualifier = "only" if counts[code] == counts.sum() else "almost only"
        return (
            f"Possible target leakage: {column.name!r} is {state} {qualifier} where the target "
            f"is {label}, in {counts[code] / class_sizes[code]:.0%} of those rows. {_HINT}"
        )
    return None


def _is_concentrated(counts: np.ndarray, class_sizes: np.ndarray) -> bool:
    """Return whether a subset with `counts` rows of each class is one class, beyond chance."""
    code = counts.argmax()
    class_count = int(counts[code])
    class_size = int(class_sizes[code])
    exception_count = int(counts.sum()) - class_count
    other_size = int(class_sizes.sum()) - class_size
    if not class_count or not other_size:
        return False

    class_fraction = class_count / class_size
    if (
        class_fraction < max(_MIN_CLASS_FRACTION, _MIN_RATE_RATIO * exception_count / other_size)
        or exception_count > _MAX_EXCEPTION_FRACTION * class_count
    ):
        return False

    # This far into the hypergeometric tail, its first term is nearly all of it.
    log_p_value = (
        _compute_log_binomial(class_size, class_count)
        + _compute_log_binomial(other_size, exception_count)
        - _compute_log_binomial(class_size + other_size, class_count + exception_count)
    )
    return log_p_value < math.log(_MAX_P_VALUE)


def _compute_log_binomial(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def _is_leaked_by_values(
    column: Column, feature: np.ndarray, y_true: np.ndarray, is_regression: bool
) -> bool:
    """Return whether `y_true` is a simple function of `feature`. The rows are in random order."""
    if np.isnan(feature).any() or np.ptp(y_true) == 0 or np.ptp(feature) == 0:
        return False

    first_rows = slice(_SCREENING_ROWS)
    if is_regression and not column.levels:
        if _compute_rank_correlation(feature[first_rows], y_true[first_rows]) < (
            _MIN_SCREENING_CORRELATION
        ):
            return False
        return _compute_rank_correlation(feature, y_true) > _MIN_RANK_CORRELATION

    # Any target is a function of a feature with unique values. So the levels of a category must
    # repeat, and a number must separate the classes with few thresholds.
    max_change_count = math.inf if column.levels else 2 * np.ptp(y_true) - 1
    for rows in (first_rows, slice(None)):
        order = np.argsort(feature[rows], kind="stable")
        is_target_change = np.diff(y_true[order]) != 0
        is_feature_tie = np.diff(feature[order]) == 0
        if (is_target_change & is_feature_tie).any() or is_target_change.sum() > max_change_count:
            return False
    return not column.levels or bool(is_feature_tie.mean() > _MIN_REPEATED_LEVEL_FRACTION)


def _compute_rank_correlation(feature: np.ndarray, y_true: np.ndarray) -> float:
    """Return the absolute correlation of the dense ranks, or NaN if either input is constant."""
    ranks = [np.unique(values, return_inverse=True)[1] for values in (feature, y_true)]
    feature_ranks, target_ranks = (values - values.mean() for values in ranks)
    scale = np.linalg.norm(feature_ranks) * np.linalg.norm(target_ranks)
    return float(abs(feature_ranks @ target_ranks) / scale) if scale else math.nan


def _detect_formula(values_by_name: dict[str, np.ndarray], y_true: np.ndarray) -> Iterator[str]:
    """Yield a notice if the target is a weighted sum, or a product or ratio, of some columns."""
    description = "a weighted sum"
    names = find_formula_terms(values_by_name, y_true)
    if not names:
        description = "a product or ratio"
        names = find_formula_terms(values_by_name, y_true, is_multiplicative=True)

    if len(names) == 1:
        yield f"Possible target leakage: {names[0]!r} determines the target. {_HINT}"
    elif names:
        yield (
            f"Possible target leakage: the target is {description} of "
            f"{format_list(map(repr, names))}. Add to data.drop those that are not known at "
            "prediction time."
        )
