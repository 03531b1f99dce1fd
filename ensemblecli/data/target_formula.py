"""Search for the columns from which a numeric target was computed, up to rounding."""

from collections.abc import Mapping

import numpy as np

_MAX_ROWS = 2000
_MIN_ROWS = 20
_MIN_ROWS_PER_TERM = 4
_MAX_TERMS = 64
"""The number of columns in one least-squares fit. A wider table is screened down to these."""
_SCREENING_STEPS = 8
_MAX_UNEXPLAINED_VARIANCE = 1e-4
_OUTLIER_FRACTION = 0.02
"""The fraction of the rows that may break the formula, and that of extreme targets to ignore."""
_RIDGE_PENALTY = 1e-10
"""A penalty on unit-norm columns that keeps the fit solvable if some of them are collinear."""


def find_formula_terms(
    values_by_name: Mapping[str, np.ndarray], y_true: np.ndarray, *, is_multiplicative: bool = False
) -> list[str]:
    """Return the names of columns of which `y_true` is a linear function, or none if there is none.

    With `is_multiplicative`, the function is linear in the logarithms. NaN is a missing value. The
    rows must be in random order.
    """
    if not values_by_name:
        return []
    names = np.array(list(values_by_name), object)
    columns = np.array([values[:_MAX_ROWS] for values in values_by_name.values()])
    target = y_true[:_MAX_ROWS]
    if is_multiplicative:
        columns = _compute_logarithms(columns)
        target = _compute_logarithms(target)

    is_usable = np.isfinite(target)
    if is_usable.sum() < _MIN_ROWS:
        return []
    # A few huge targets would hold nearly all of the variance, and any fit could explain them.
    low, high = np.quantile(target[is_usable], [_OUTLIER_FRACTION / 2, 1 - _OUTLIER_FRACTION / 2])
    is_usable &= (target >= low) & (target <= high)
    column_indices, rows = _select_complete_block(np.isnan(columns), is_usable)
    if len(rows) < _MIN_ROWS or not len(column_indices):
        return []

    term_indices = _find_linear_terms(columns[np.ix_(column_indices, rows)], target[rows])
    return list(names[np.sort(column_indices[term_indices])])


def _compute_logarithms(values: np.ndarray) -> np.ndarray:
    """Return the logarithms of the absolute values, with NaN for 0."""
    return np.log(abs(values), out=np.full(values.shape, np.nan), where=values != 0)


def _select_complete_block(
    is_missing: np.ndarray, is_usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of columns, and of at least half of the usable rows, with no NaN.

    `is_missing` has the shape `(column_count, row_count)`. Fuller columns take priority.
    """
    missing_counts = is_missing.sum(axis=1)
    column_indices = list(np.flatnonzero(missing_counts == 0))
    is_complete = is_usable
    min_row_count = is_usable.sum() / 2
    for index in np.argsort(missing_counts, kind="stable")[len(column_indices) :]:
        is_still_complete = is_complete & ~is_missing[index]
        if is_still_complete.sum() >= min_row_count:
            column_indices.append(index)
            is_complete = is_still_complete
    return np.array(column_indices, np.intp), np.flatnonzero(is_complete)


def _find_linear_terms(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the indices of the rows of `columns` that `target` is a linear function of, if any."""
    no_terms = np.empty(0, np.intp)
    columns = _standardize(columns)
    target = _standardize(target)
    indices = _screen_columns(columns, target)

    # A few rows with a typing error must not hide the formula.
    errors = abs(_compute_residuals(columns[indices], target))
    is_inlier = errors <= np.quantile(errors, 1 - _OUTLIER_FRACTION, method="higher")
    columns = _standardize(columns[indices][:, is_inlier])
    target = _standardize(target[is_inlier])
    if not target.any():
        return no_terms

    terms = np.arange(len(indices))
    if not _is_exact_fit(columns, target):
        return no_terms
    while len(terms) > 1:
        remaining_terms = np.delete(terms, _find_weakest_term(columns[terms], target))
        if not _is_exact_fit(columns[remaining_terms], target):
            break
        terms = remaining_terms
    return indices[terms]


def _standardize(values: np.ndarray) -> np.ndarray:
    """Scale the last axis to a mean of 0 and a norm of 1. Constant values become 0."""
    centered = values - values[..., :1]  # Exactly 0 for a constant, unlike subtracting the mean.
    centered -= centered.mean(axis=-1, keepdims=True)
    norms = np.sqrt(np.einsum("...i,...i->...", centered, centered))[..., None]
    centered /= np.where(norms > 0, norms, 1)
    return centered


def _screen_columns(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the indices of the columns to fit: all, or those that matching pursuit selects."""
    max_term_count = min(_MAX_TERMS, len(target) // _MIN_ROWS_PER_TERM)
    if len(columns) <= max_term_count:
        return np.arange(len(columns))

    batch_size = max(1, max_term_count // _SCREENING_STEPS)
    indices = np.empty(0, np.intp)
    residuals = target
    while len(indices) + batch_size <= max_term_count:
        correlations = abs(columns @ residuals)
        correlations[indices] = -1
        indices = np.append(indices, np.argsort(-correlations, kind="stable")[:batch_size])
        residuals = _compute_residuals(columns[indices], target)
    return indices


def _compute_gram_matrix(columns: np.ndarray) -> np.ndarray:
    return columns @ columns.T + _RIDGE_PENALTY * np.eye(len(columns))


def _compute_residuals(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    coefficients = np.linalg.solve(_compute_gram_matrix(columns), columns @ target)
    return target - coefficients @ columns


def _is_exact_fit(columns: np.ndarray, target: np.ndarray) -> bool:
    residuals = _compute_residuals(columns, target)
    return bool(residuals @ residuals < _MAX_UNEXPLAINED_VARIANCE)


def _find_weakest_term(columns: np.ndarray, target: np.ndarray) -> int:
    """Return the index of the column whose removal adds the least squared error."""
    inverse_gram = np.linalg.inv(_compute_gram_matrix(columns))
    coefficients = inverse_gram @ (columns @ target)
    return int(np.argmin(coefficients**2 / inverse_gram.diagonal()))
