"""Memoization of results that need a slow library import, so that a rerun can skip it."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from ensemblecli.hashing import compute_digest


class MemoStore(Protocol):
    """Persistent key-value storage for a `Memo`."""

    def load(self, key: str) -> Any:
        """Return the value stored under `key`, or None if there is none."""

    def store(self, key: str, value: Any) -> None:
        """Store `value` under `key`."""


class Memo:
    """A cache of computed results. Each method's `key` must hold all that the result depends on."""

    def __init__(self, store: MemoStore | None = None) -> None:
        self._store = store

    def get_or_compute[T](self, compute: Callable[[], T], *key: object) -> T:
        """Return the value stored under `key`, or else compute it and store it."""
        if self._store is None:
            return compute()
        digest = compute_digest(*key)
        value = self._store.load(digest)
        if value is None:
            value = compute()
            self._store.store(digest, value)
        return value

    def run_check[T](self, check: Callable[[], Iterable[T]], *key: object) -> list[T]:
        """Return the problems that `check` yields, skipping it if it has passed before.

        A failure is not stored, because it may be transient.
        """
        if self._store is None:
            return list(check())
        digest = compute_digest(*key)
        has_passed = self._store.load(digest)
        if has_passed:
            return []
        problems = list(check())
        if not problems:
            self._store.store(digest, True)
        return problems


NULL_MEMO = Memo()
"""A memo with no store, which computes every result."""
