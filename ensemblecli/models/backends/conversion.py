"""The options shared by all converters from estimators to operators."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ConversionOptions:
    """Options for converting a library's estimator to operators."""

    round_count: int | None = None
    """The number of leading rounds to keep, or None to keep all."""
    is_exact: bool = False
    """Whether trees must reproduce the library's rounding, at a cost in size and speed."""
