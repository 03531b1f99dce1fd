"""The numeric feature matrix that is the input of every model's preprocessing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ensemblecli.hashing import compute_digest


@dataclass(frozen=True, eq=False)
class Features:
    """The numeric representation of a table's feature columns."""

    values: np.ndarray
    """Numbers, category codes, date parts and text lengths: `(row_count, feature_count)`."""
    token_matrices: dict[int, Any]
    """A sparse matrix of hashed tokens for each text column, keyed by its feature index."""

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def key(self) -> str:
        """A digest of the values and the tokens."""
        arrays = [self.values]
        for matrix in self.token_matrices.values():
            arrays += [matrix.indptr, matrix.indices]
        return compute_digest(*arrays)

    def take(self, rows: np.ndarray) -> Features:
        """Return the features at the row indices `rows`."""
        token_matrices = {index: matrix[rows] for index, matrix in self.token_matrices.items()}
        return Features(self.values.take(rows, axis=0), token_matrices)
