"""The migration of model files of format 2."""

from dataclasses import replace
from typing import Any

from ensemblecli.operators.distances import NearestNeighbors


class Format2Migration:
    """Preserves the tie-breaking rule that nearest neighbors have in format 2."""

    def read_file(self, name: str) -> Any:
        """Raise ValueError, since format 2 has no references to other files."""
        raise ValueError(f"it refers to the file {name!r}, which format 2 does not allow")

    def migrate(self, value: Any) -> Any:
        """Make a `NearestNeighbors` operator break ties by training order."""
        if isinstance(value, NearestNeighbors):
            return replace(value, ties="first")
        return value
