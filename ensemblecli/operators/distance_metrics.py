"""Distance metrics for nearest neighbors, computed by broadcasting.

Each function takes `x` of shape `(row_count, input_count, 1)` and `rows` of shape
`(1, input_count, training_row_count)`, and returns shape `(row_count, training_row_count)`.
"""

from ensemblecli.operators.arrays import Array, clip_values, get_namespace

_MIN_DENOMINATOR = 1e-300


def compute_minkowski(x: Array, rows: Array, power: float) -> Array:
    """Compute the `power`-norm of the differences."""
    return (abs(x - rows) ** power).sum(axis=1) ** (1 / power)


def compute_manhattan(x: Array, rows: Array) -> Array:
    """Compute the sum of the absolute differences."""
    return abs(x - rows).sum(axis=1)


def compute_squared_euclidean(x: Array, rows: Array) -> Array:
    """Compute the sum of the squared differences."""
    return ((x - rows) ** 2.0).sum(axis=1)


def compute_chebyshev(x: Array, rows: Array) -> Array:
    """Compute the largest absolute difference."""
    return abs(x - rows).max(axis=1)


def compute_canberra(x: Array, rows: Array) -> Array:
    """Compute the sum of the absolute differences, each relative to the size of its values."""
    return _divide_safely(abs(x - rows), abs(x) + abs(rows)).sum(axis=1)


def compute_bray_curtis(x: Array, rows: Array) -> Array:
    """Compute the Manhattan distance, relative to the total size of the values."""
    return _divide_safely(compute_manhattan(x, rows), (abs(x) + abs(rows)).sum(axis=1))


def compute_hamming(x: Array, rows: Array) -> Array:
    """Count the inputs that differ."""
    return _count_true(x != rows)


def compute_cosine(x: Array, rows: Array) -> Array:
    """Compute one minus the cosine similarity."""
    norm_products = ((x * x).sum(axis=1) * (rows * rows).sum(axis=1)) ** 0.5
    return clip_values(1 - _divide_safely((x * rows).sum(axis=1), norm_products), 0.0)


def compute_correlation(x: Array, rows: Array) -> Array:
    """Compute one minus the Pearson correlation."""
    xp = get_namespace(x)
    centered_x = x - xp.mean(x, axis=1, keepdims=True)
    centered_rows = rows - xp.mean(rows, axis=1, keepdims=True)
    return compute_cosine(centered_x, centered_rows)


def compute_set_distance(x: Array, rows: Array, match_weight: float) -> Array:
    """Compute the distance between the sets of nonzero inputs.

    `match_weight` is the weight of an input that is in both sets, relative to one that is in one.
    """
    mismatch_counts = _count_true((x != 0) != (rows != 0))
    match_counts = _count_true((x != 0) & (rows != 0))
    return _divide_safely(mismatch_counts, mismatch_counts + match_weight * match_counts)


def _divide_safely(numerator: Array, denominator: Array) -> Array:
    """Divide by a non-negative `denominator`, such that 0 / 0 is 0."""
    return numerator / clip_values(denominator, _MIN_DENOMINATOR)


def _count_true(mask: Array) -> Array:
    xp = get_namespace(mask)
    return xp.astype(mask, xp.float64).sum(axis=1)
