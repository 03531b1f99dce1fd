"""Escaping of CSV cells that a spreadsheet would evaluate as formulas (CSV injection)."""

import re

FORMULA_PATTERN = r"^'*[\s\x00-\x1f]*[=+\-@]"
"""The start of a formula. Leading apostrophes also match, so that escaping is reversible."""
SAFE_PATTERN = r"^\s*([-+]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?%?|[-+=]+|@[A-Za-z0-9_.]*)\s*$"
"""Harmless text that starts like a formula: a signed number, a run of dashes, or a @handle."""


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it."""
    if re.search(FORMULA_PATTERN, text, re.ASCII) and not re.search(SAFE_PATTERN, text, re.ASCII):
        return f"'{text}"
    return text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `escape_formula` added to `text`, if it added one."""
    return text[1:] if escape_formula(text[1:]) == text else text
