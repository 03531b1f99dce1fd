"""The text by which a column enters a table's fingerprint.

Stored runs hold digests of this text, so it must not change while a column is parsed the same.
"""

from ensemblecli.data.columns.column import Column

_REQUIRED_ATTRIBUTES = {
    "name": "name",
    "type": "type",
    "decimal": "decimal",
    "date_format": "date_format",
    "parts": "parts",
    "levels": "levels",
    "shared": "is_shared",
}
_OPTIONAL_ATTRIBUTES = {"notation": "notation", "unit": "unit"}
"""These enter only where they are set. Both tables map a name in the text to an attribute."""


class ColumnIdentity:
    """Input to `compute_digest`, whose repr is the column's identifying text."""

    def __init__(self, column: Column) -> None:
        self._column = column

    def __repr__(self) -> str:
        assignments = []
        for key, attribute in (_REQUIRED_ATTRIBUTES | _OPTIONAL_ATTRIBUTES).items():
            value = getattr(self._column, attribute)
            if value or key in _REQUIRED_ATTRIBUTES:
                assignments.append(f"{key}={value!r}")
        return f"Column({', '.join(assignments)})"
