"""The array helpers agree with NumPy."""

import numpy as np
import pytest

from ensemblecli.operators.arrays import multiply_matrices


@pytest.mark.parametrize("order", ["C", "F"])
def test_product_in_blocks_equals_the_whole_product(host_process, order):
    """1,000 rows are 15 blocks of 64, and a remainder."""
    rng = np.random.default_rng(0)
    x = np.asarray(rng.normal(size=(1000, 64)), order=order)
    matrix = rng.normal(size=(64, 64)).astype(np.float32)

    np.testing.assert_allclose(multiply_matrices(x, matrix), x @ matrix, atol=1e-12)
