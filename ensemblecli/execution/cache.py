"""The disk cache of job outcomes, keyed by a digest of everything that they depend on.

A cache error never fails a run: an entry that cannot be read or written is computed again.
"""

import contextlib
import json
import os
import sys
import time
from collections.abc import Collection, Mapping
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from ensemblecli.errors import EnsError
from ensemblecli.execution.jobs import Outcome
from ensemblecli.files import write_atomically
from ensemblecli.hashing import compute_digest
from ensemblecli.models.backends import get_library_versions
from ensemblecli.operators.basic import UnsupportedModelError
from ensemblecli.registry import MODEL_TYPES, import_class
from ensemblecli.serialization.codec import deserialize_value, serialize_value
lazy from ensemblecli.definitions import compute_definition_digest

_DEFAULT_LIMIT_MEGABYTES = 2000
_MIN_ENTRY_BYTES = 32_000
"""A smaller entry counts as this size, so the size limit also bounds the number of entries."""
_STALE_TEMPORARY_FILE_SECONDS = 3600
"""A temporary file that is older than this was left behind by a killed process."""

_ENTRY_PATTERN = "[0-9a-f]" * 32 + ".npz"
_TEMPORARY_FILE_PATTERN = ".*.draft"

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_BACKEND_PACKAGES = {
    str(model_type.classifier or model_type.regressor).partition(".")[0]
    for model_type in MODEL_TYPES.values()
}
"""The packages of the registered model types. Every cache key already includes their versions."""


def get_cache_directory() -> Path:
    """Return the directory of the cache entries, which ENS_CACHE_DIR can move."""
    base_directory = os.environ.get("ENS_CACHE_DIR") or platformdirs.user_cache_dir("ens")
    return Path(base_directory) / "fits"


def get_size_limit() -> int:
    """Return the maximum size of the cache in bytes, which ENS_CACHE_MB can set."""
    megabytes = os.environ.get("ENS_CACHE_MB") or str(_DEFAULT_LIMIT_MEGABYTES)
    if not megabytes.isdecimal():
        raise EnsError(f"ENS_CACHE_MB is {megabytes!r}. It must be a whole number of megabytes.")
    return int(megabytes) * 1_000_000


def compute_code_digest(custom_paths: Collection[str] = ()) -> str:
    """Return a digest of the source of ensemblecli and of the user's custom code.

    `custom_paths` are the import paths of custom classes and functions. The digest covers the
    source and version of each package that defines one of them or one of their base classes.
    """
    source_files = sorted([*_PACKAGE_DIRECTORY.rglob("*.py"), *_PACKAGE_DIRECTORY.rglob("*.json")])
    digest_inputs: list[object] = []

    module_names = set(custom_paths)
    for path in custom_paths:
        definition = import_class(path)
        for base in getattr(definition, "__mro__", [definition]):
            module_names.add(getattr(base, "__module__", ""))
        # The file of `__main__`, if it has one, may define the same name more than once.
        if path.startswith("__main__."):
            digest_inputs.append(compute_definition_digest(definition))

    packages = {name.partition(".")[0] for name in module_names}
    for package in sorted(packages - _BACKEND_PACKAGES - {"__main__"}):
        distributions = _map_packages_to_distributions().get(package, [])
        digest_inputs += [version(distribution) for distribution in distributions]
        source_files += _list_source_files(sys.modules.get(package))

    digest_inputs += [file.read_bytes().replace(b"\r\n", b"\n") for file in source_files]
    return compute_digest(*digest_inputs)


@cache
def _map_packages_to_distributions() -> Mapping[str, list[str]]:
    return packages_distributions()  # Slow: it reads the metadata of every installed package.


def _list_source_files(module: Any) -> list[Path]:
    if hasattr(module, "__path__"):
        return sorted(*Path(directory).rglob("*.py") for directory in module.__path__)
    if getattr(module, "__file__", None):
        return [Path(module.__file__)]
    return []


def list_entries() -> list[tuple[Path, os.stat_result]]:
    """Return the cache's entries and temporary files, least recently used first."""
    entries = []
    for pattern in (_ENTRY_PATTERN, _TEMPORARY_FILE_PATTERN):
        for path in get_cache_directory().glob(pattern):
            with contextlib.suppress(OSError):  # A concurrent run may have evicted it.
                entries.append((path, path.stat()))
    return sorted(entries, key=lambda entry: entry[1].st_mtime)


def evict_entries(max_bytes: int) -> None:
    """Delete the least recently used entries down to `max_bytes`, and stale temporary files."""
    entries = list_entries()
    total_bytes = sum(max(stat.st_size, _MIN_ENTRY_BYTES) for _, stat in entries)
    for path, stat in entries:
        age_seconds = time.time() - stat.st_mtime
        is_stale = path.suffix == ".draft" and age_seconds > _STALE_TEMPORARY_FILE_SECONDS
        if total_bytes > max_bytes or is_stale:
            total_bytes -= max(stat.st_size, _MIN_ENTRY_BYTES)
            with contextlib.suppress(OSError):
                path.unlink()


def _create_private_directory(directory: Path) -> str | None:
    """Create `directory` with access for this user only. Return an error message on failure."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.name == "posix" and directory.stat().st_uid != os.getuid():
            return f"{directory} belongs to another user."
        if directory.stat().st_mode & 0o077:
            directory.chmod(0o700)
    except OSError as error:
        return f"Cannot write {directory}: {error.strerror}."
    return None


class Cache:
    """A store of outcomes on disk, with one `.npz` file per key.

    `context` is everything besides the key that the outcomes depend on, such as the data's
    fingerprint and the code digest. The library versions are always included.
    """

    def __init__(self, *context: object) -> None:
        self._salt = compute_digest(*context, get_library_versions())
        self._directory = get_cache_directory()
        self._size_limit = get_size_limit()
        self._bytes_since_eviction = 0
        self.error_message = _create_private_directory(self._directory)
        """The reason that writing is disabled, or None."""
        self._is_readable = self.error_message is None

    def get(self, key: str) -> Outcome | None:
        """Return the outcome stored under `key`, or None if it is missing or corrupt."""
        if not self._is_readable:
            return None

        path = self._get_entry_path(key)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                metadata = json.loads(archive["metadata"].tobytes())
                if metadata.pop("entry") != path.stem:  # A valid file under the wrong name.
                    return None
                value = deserialize_value(metadata.pop("value"), archive["arrays"].tobytes())
        except Exception:  # The archive's checksum turns any corruption into an exception.
            return None

        with contextlib.suppress(OSError):
            os.utime(path)  # Eviction reads the modification time as the time of last use.
        return Outcome(value, metadata)

    def put(self, key: str, outcome: Outcome) -> None:
        """Store `outcome` under `key`. A write error sets `error_message` instead of raising."""
        if self.error_message:
            return
        try:
            description, array_bytes = serialize_value(outcome.value)
        except UnsupportedModelError:  # A library's native estimator would need a pickle.
            return

        path = self._get_entry_path(key)
        metadata = outcome.metadata | {"entry": path.stem, "value": description}
        metadata_bytes = json.dumps(metadata).encode()
        try:
            with write_atomically(path) as file:
                np.savez(
                    file,
                    arrays=np.frombuffer(array_bytes, np.uint8),
                    metadata=np.frombuffer(metadata_bytes, np.uint8),
                )
        except EnsError as error:
            self.error_message = str(error)

        # Evict periodically, so that a long run cannot grow the cache far beyond its limit.
        self._bytes_since_eviction += len(array_bytes)
        if self._bytes_since_eviction > self._size_limit / 4:
            self._enforce_size_limit()

    def load(self, key: str) -> Any:
        """Return the value stored under `key`, or None. This implements `MemoStore`."""
        outcome = self.get(key)
        return None if outcome is None else outcome.value

    def store(self, key: str, value: Any) -> None:
        """Store `value` under `key`. This implements `MemoStore`."""
        self.put(key, Outcome(value))

    def close(self) -> None:
        """Enforce the size limit, if anything was written."""
        if self._bytes_since_eviction:
            self._enforce_size_limit()

    def _enforce_size_limit(self) -> None:
        self._bytes_since_eviction = 0
        evict_entries(self._size_limit)

    def _get_entry_path(self, key: str) -> Path:
        return self._directory / f"{compute_digest(self._salt, key)}.npz"
