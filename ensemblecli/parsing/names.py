"""Matching of column names and labels regardless of letter case and whitespace."""

import unicodedata
from collections.abc import Sequence

from ensemblecli.errors import EnsError, suggest_name


def normalize_whitespace(text: str) -> str:
    """Return `text` in Unicode form NFC, stripped, and with single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def normalize_name(text: str) -> str:
    """Return the key under which names that differ only in case, width or whitespace are equal."""
    return unicodedata.normalize("NFKC", normalize_whitespace(text)).casefold()


class NameIndex:
    """Lookup of names that prefers an exact match to a normalized one."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        # In reverse, so that the first of several names with the same key wins.
        self._name_by_key = {normalize_name(name): name for name in reversed(names)}
        self._name_by_key.update({name: name for name in names})

    def find(self, name: str) -> str | None:
        """Return the indexed name that matches `name`, or None."""
        return (
            self._name_by_key.get(name)
            or self._name_by_key.get(normalize_whitespace(name))
            or self._name_by_key.get(normalize_name(name))
        )

    def get(self, name: str) -> str:
        """Return the indexed name that matches `name`, or raise `EnsError` with a suggestion."""
        match = self.find(name)
        if match is None:
            raise EnsError(f"there is no column {name!r}. {suggest_name(name, self.names)}")
        return match
