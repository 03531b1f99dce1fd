"""Atomic file writes, in which a reader sees either the old content or all of the new."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ensemblecli.errors import EnsError


@contextmanager
def translate_write_errors(path: Path | str) -> Iterator[None]:
    """Convert an `OSError`, such as from a full disk, to an `EnsError` that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise EnsError(f"Cannot write {path}: {error.strerror or error}.") from error


def make_temporary_path(path: Path) -> Path:
    """Return a random hidden path in the directory of `path`."""
    return path.with_name(f".{secrets.token_hex(8)}.draft")


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block exits without an exception."""
    with translate_write_errors(path):
        if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
            with path.open("wb") as stream:
                yield stream
            return

        destination = path.resolve()
        destination.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = make_temporary_path(destination)
        try:
            with temporary_path.open("xb") as stream:
                if destination.exists():
                    shutil.copymode(destination, temporary_path)
                yield stream
            os.replace(temporary_path, destination)
        finally:
            temporary_path.unlink(missing_ok=True)
