"""Array API helpers, which run on NumPy arrays and trace `ndonnx` arrays into an ONNX graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy import ndonnx
lazy from spox.opset.ai.onnx.v21 import matmul

from ensemblecli.process import is_dedicated

_MAX_UNTHREADED_PRODUCT = 2**18
"""OpenBLAS starts its threads for a matrix product with more multiplications than this."""
_MIN_BLOCK_ROWS = 2

type Array = Any
"""A NumPy array, or a traced `ndonnx` array whose row count is unknown."""

_MAX_BATCH_CELLS = 1_000_000


def get_namespace(x: Array) -> Any:
    """Return the Array API namespace of `x`: `numpy` or `ndonnx`."""
    return np if type(x) is np.ndarray else x.__array_namespace__()


def restore_width(x: Array, width: int) -> Array:
    """Declare that the matrix `x` has `width` columns. A NumPy array is returned unchanged.

    Some traced operations lose the static column count, which later operators need.
    """
    if type(x) is np.ndarray:
        return x
    return get_namespace(x).reshape(x, (-1, width))


def multiply_matrices(x: Array, matrix: Array) -> Array:
    """Return `x @ matrix`, of shape `(row_count, matrix.shape[1])`."""
    if type(x) is np.ndarray:
        is_threaded = x.size * matrix.shape[1] > _MAX_UNTHREADED_PRODUCT and not is_dedicated()
        return _multiply_in_blocks(x, matrix) if is_threaded else x @ matrix

    # ndonnx's `@` adds branches for empty matrices, which take a tenth of a second to trace.
    traced_matrix = ndonnx.asarray(matrix)
    dtype = ndonnx.result_type(x, traced_matrix)
    product = matmul(x.astype(dtype).unwrap_spox(), traced_matrix.astype(dtype).unwrap_spox())
    return restore_width(ndonnx.asarray(product), matrix.shape[1])


def _multiply_in_blocks(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `x @ matrix`, computed in blocks of rows that BLAS runs on the calling thread.

    Batches already run on one thread per core, and a host's BLAS thread limit must not be changed.
    """
    block_size = _MAX_UNTHREADED_PRODUCT // matrix.size
    if block_size < _MIN_BLOCK_ROWS:
        return x @ matrix
    product = np.empty((len(x), matrix.shape[1]), np.result_type(x, matrix))
    stop = len(x) - len(x) % block_size
    blocks = x[:stop].reshape(-1, block_size, x.shape[1])
    np.matmul(blocks, matrix, out=product[:stop].reshape(-1, block_size, matrix.shape[1]))
    np.matmul(x[stop:], matrix, out=product[stop:])
    return product


def make_zeros(x: Array, width: int = 1) -> Array:
    """Return zeros of shape `(len(x), width)`. `width` must not exceed `x.shape[1]`."""
    return restore_width(get_namespace(x).zeros_like(x[:, :width]), width)


def take_columns(x: Array, indices: np.ndarray) -> Array:
    """Return a copy of `x[:, indices]`."""
    if type(x) is np.ndarray:
        return x.take(indices, axis=1)
    xp = get_namespace(x)
    return xp.take(x, xp.asarray(indices.astype(np.int64)), axis=1)


def look_up_rows(table: np.ndarray, indices: Array) -> Array:
    """Return `table[indices]`, of shape `(*indices.shape, *table.shape[1:])`.

    `indices` is a matrix of whole numbers, and may have a floating-point dtype.
    """
    if type(indices) is np.ndarray:
        return table[indices.astype(np.intp)]
    xp = get_namespace(indices)
    flat_indices = xp.reshape(xp.astype(indices, xp.int64), (-1,))
    rows = xp.take(xp.asarray(table), flat_indices, axis=0)
    return xp.reshape(rows, (-1, indices.shape[1], *table.shape[1:]))


def fill_missing(x: Array, fill_values: Array) -> Array:
    """Replace the NaNs of `x` with `fill_values`: a scalar, or one value per column.

    A NumPy array is modified in place, to avoid a copy.
    """
    if type(x) is np.ndarray:
        np.copyto(x, fill_values, where=np.isnan(x))
        return x
    xp = get_namespace(x)
    return xp.where(xp.isnan(x), xp.asarray(fill_values), x)


def clip_values(x: Array, low: float | None, high: float | None = None) -> Array:
    """Clip `x` to `[low, high]`. A bound of None leaves that side open."""
    xp = get_namespace(x)
    if low is not None:
        x = xp.maximum(x, low)
    if high is not None:
        x = xp.minimum(x, high)
    return x


def normalize_rows(x: Array) -> Array:
    """Divide each row of the matrix `x` by its sum."""
    return x / x.sum(axis=1, keepdims=True)


def compute_softmax(scores: Array) -> Array:
    """Convert `scores` of shape `(row_count, class_count)` to probabilities of the same shape."""
    xp = get_namespace(scores)
    return normalize_rows(xp.exp(scores - scores.max(axis=1, keepdims=True)))


def encode_argmax(x: Array) -> Array:
    """One-hot encode the maximum of each row, in the shape of `x`. The first column wins a tie."""
    xp = get_namespace(x)
    is_maximum = xp.argmax(x, axis=1)[:, None] == xp.arange(x.shape[1])
    return xp.astype(is_maximum, xp.float64)


def apply_in_batches(function: Callable[[Array], Array], x: Array, cells_per_row: int) -> Array:
    """Return `function(x)`, computed on batches of rows to bound memory.

    `cells_per_row` is the number of temporary array elements that `function` needs for one row.
    A traced array is never split.
    """
    batch_size = max(1, _MAX_BATCH_CELLS // cells_per_row)
    if type(x) is not np.ndarray or len(x) <= batch_size:
        return function(x)
    starts = range(0, len(x), batch_size)
    return np.concatenate([function(x[start : start + batch_size]) for start in starts])
