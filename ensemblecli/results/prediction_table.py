"""The in-memory content of a predictions file."""

from dataclasses import dataclass
from typing import Any

from ensemblecli.metrics import Predictions


@dataclass(frozen=True)
class PredictionTable:
    """The predictions of every entry for the same rows."""

    key_columns: dict[str, Any]
    """The columns that identify each row: `row`, and where they apply the id, `repeat`, `fold`."""
    entries: dict[str, Predictions]
    """The predictions, by entry name."""
    classes: tuple[str, ...]
    """The class labels, indexed by class code. Empty for regression."""
    has_weights: bool = False
