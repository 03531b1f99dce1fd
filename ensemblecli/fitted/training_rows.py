"""Sketches of the training rows, which detect when a model is scored on its training data.

`TrainingRowSketch` keeps only the smallest row checksums. That rule selects the same rows from any
table, so the overlap among the selected rows estimates the overlap of the whole table.
`TrainingCountSketch` keeps only sums over rows, for a model that must not identify any one row.
"""

import zlib
from dataclasses import dataclass

import numpy as np

from ensemblecli.data.features import Features

_MAX_CHECKSUMS = 2048
_MIN_OVERLAP = 0.01
_MIN_STANDARD_ERRORS = 3
_POWER_STANDARD_ERRORS = 2
_ROWS_PER_COUNTER = 8
"""The mean number of rows in one sum, whose other rows mask whether any one row is included."""
_MAX_COUNTERS = 8192
_MIN_REPLICATED_FRACTION = 0.1
_MIN_FREQUENCY_RATIO = 4
_FREQUENCY_PSEUDOCOUNT = 2
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2**64 divided by the golden ratio, as in Fibonacci hashing."""


@dataclass(frozen=True)
class TrainingRowSketch:
    """A bottom-k sketch of the checksums of the training rows."""

    checksums: np.ndarray
    """The smallest distinct checksums, sorted. Fewer than `_MAX_CHECKSUMS` cover every row."""
    duplicate_fraction: float
    """The fraction of training rows that recur by chance, which is the chance rate of a match."""

    @staticmethod
    def from_checksums(row_checksums: np.ndarray) -> TrainingRowSketch:
        """Build the sketch from the checksum of every training row."""
        distinct_checksums, counts = np.unique_counts(row_checksums)
        return TrainingRowSketch(
            checksums=np.sort(distinct_checksums)[:_MAX_CHECKSUMS],
            duplicate_fraction=_estimate_chance_rate(counts),
        )

    def estimate_overlap(self, row_checksums: np.ndarray) -> float | None:
        """Estimate the fraction of a table's rows that were training rows.

        Returns None if chance explains the matches.
        """
        sample = row_checksums
        if len(self.checksums) >= _MAX_CHECKSUMS:
            sample = row_checksums[row_checksums <= self.checksums[-1]]
        if not len(sample):
            return None

        match_rate = float(np.isin(sample, self.checksums).mean())
        chance_rate = self.duplicate_fraction
        variance = chance_rate * (1 - chance_rate) / len(np.unique(sample))
        return _correct_for_chance(match_rate, chance_rate, variance)


@dataclass(frozen=True)
class TrainingCountSketch:
    """A count sketch (Charikar et al., 2002) of the distinct checksums of the training rows."""

    counters: np.ndarray
    """Each row adds 1 or -1 to one counter, both as determined by its checksum."""
    duplicate_fraction: float
    """As in `TrainingRowSketch`."""

    @staticmethod
    def from_checksums(row_checksums: np.ndarray) -> TrainingCountSketch:
        """Build the sketch from the checksum of every training row."""
        distinct_checksums, counts = np.unique_counts(row_checksums)
        counter_count = min(len(distinct_checksums) // _ROWS_PER_COUNTER + 1, _MAX_COUNTERS)
        indices, signs = _assign_counters(distinct_checksums, counter_count)
        counters = np.bincount(indices, weights=signs, minlength=counter_count)
        return TrainingCountSketch(counters.astype(np.int32), _estimate_chance_rate(counts))

    def estimate_overlap(self, row_checksums: np.ndarray) -> float | None:
        """Estimate the fraction of a table's rows that were training rows.

        Returns None if chance explains the matches.
        """
        indices, signs = _assign_counters(np.unique(row_checksums), len(self.counters))
        # The product has an expectation of 1 for a training row, and of 0 for any other row.
        match_rate = min(float(np.mean(signs * self.counters[indices])), 1.0)
        variance = self._row_variance / len(indices)
        return _correct_for_chance(match_rate, self.duplicate_fraction, variance)

    @property
    def min_row_count(self) -> int:
        """The number of scored rows from which a complete overlap is reliably detected."""
        return round((_MIN_STANDARD_ERRORS + _POWER_STANDARD_ERRORS) ** 2 * self._row_variance)

    @property
    def _row_variance(self) -> float:
        return float(np.mean(self.counters.astype(float) ** 2))


def _assign_counters(checksums: np.ndarray, counter_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the counter index and the sign of each checksum."""
    quotients, parities = np.divmod(checksums.astype(np.int64), 2)
    return quotients % counter_count, 2 * parities - 1


def _estimate_chance_rate(counts: np.ndarray) -> float:
    """Estimate the probability that a new row equals a training row, by Good-Turing.

    `counts` has the multiplicity of each distinct row. Sampling spreads multiplicities smoothly,
    so one that is common, and far more so than the next lower one, comes from replicated rows.
    Rows of up to that multiplicity count as single observations.
    """
    frequencies = np.bincount(counts)
    is_common = frequencies[1:] >= _MIN_REPLICATED_FRACTION * len(counts)
    is_jump = frequencies[1:] > _MIN_FREQUENCY_RATIO * (frequencies[:-1] + _FREQUENCY_PSEUDOCOUNT)
    replication_factors = np.flatnonzero(is_common & is_jump) + 1
    replication_factor = replication_factors.max(initial=1)
    return float(counts[counts > replication_factor].sum() / counts.sum())


def _correct_for_chance(match_rate: float, chance_rate: float, variance: float) -> float | None:
    """Return the overlap that `match_rate` implies, or None if chance explains it."""
    margin = max(_MIN_STANDARD_ERRORS * variance**0.5, _MIN_OVERLAP * (1 - chance_rate))
    if match_rate <= chance_rate + margin:
        return None
    return (match_rate - chance_rate) / (1 - chance_rate)


def compute_table_checksum(row_checksums: np.ndarray) -> int:
    """Compute a checksum of all rows in order, which identifies no single row."""
    return zlib.crc32(row_checksums.astype("<u4").tobytes())


def compute_row_checksums(
    features: Features, feature_indices: list[int], y_true: np.ndarray
) -> np.ndarray:
    """Compute a uint32 checksum of each row's features at `feature_indices` and its target.

    Values are hashed in float32, a precision that every table format preserves.
    """
    columns = [features.values[:, index] for index in feature_indices]
    hashes = np.zeros(len(y_true), np.uint64)
    for values in (*columns, y_true):
        # Equal values need equal bits, so NaN becomes infinity, and `+ 0.0` turns -0.0 into 0.0.
        with np.errstate(over="ignore"):
            canonical_values = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float32)
        hashes = (hashes ^ canonical_values.view(np.uint32)) * _HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
    return (hashes >> np.uint64(32)).astype(np.uint32)
