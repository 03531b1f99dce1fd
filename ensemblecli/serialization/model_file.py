"""Reading and writing of model files: ZIP archives with a JSON manifest and a blob of arrays.

docs/formats.md describes the layout.
"""

import importlib
import json
import zipfile
from collections.abc import Callable, Sequence
from typing import BinaryIO

from ensemblecli.errors import EnsError, get_first_line
from ensemblecli.fitted.ensemble import iter_operators
from ensemblecli.fitted.native import NativeOperator
from ensemblecli.fitted.saved_model import SavedModel
from ensemblecli.serialization.codec import Migration, deserialize_value, serialize_value
from ensemblecli.serialization.migrations.format_2 import Format2Migration
from ensemblecli.serialization.stored_names import MANIFEST_ATTRIBUTES
lazy from ensemblecli.serialization.migrations.format_1 import Format1Migration

MODEL_FORMAT = 3
MANIFEST_FILE_NAME = "manifest.json"
ARRAYS_FILE_NAME = "arrays.bin"

# These limits on uncompressed sizes reject decompression bombs.
MAX_TOTAL_BYTES = 20_000_000_000
MAX_MANIFEST_BYTES = 200_000_000
MAX_COMPRESSION_RATIO = 250
_MAX_BYTES_AT_ANY_RATIO = 100_000_000

_MAX_CAUSE_LENGTH = 200


def require_zstandard() -> None:
    """Raise EnsError if this Python was built without the module that model files need."""
    try:
        importlib.import_module("compression.zstd")
    except ImportError as error:
        raise EnsError(
            "Model files need Python's module `_zstd` (compression.zstd), which this Python lacks. "
            "Use a build of Python that has Zstandard."
        ) from error


def write_model(stream: BinaryIO, model: SavedModel) -> None:
    """Write `model` to `stream` in the current format."""
    require_zstandard()
    values = tuple(getattr(model, attribute) for attribute in MANIFEST_ATTRIBUTES.values())
    descriptions, blob = serialize_value(values)
    manifest = {"format": MODEL_FORMAT, "classes": model.target.classes}
    manifest.update(zip(MANIFEST_ATTRIBUTES, descriptions, strict=True))

    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST_FILE_NAME, json.dumps(manifest))
        archive.writestr(ARRAYS_FILE_NAME, blob, zipfile.ZIP_ZSTANDARD)


def parse_model[T](
    name: str,
    stream: BinaryIO,
    trusted: Sequence[str],
    build_model: Callable[[SavedModel, Sequence[str]], T],
) -> T:
    """Read a model file, and return `build_model(saved_model, trusted)`.

    `name` identifies the file in error messages, and `trusted` lists the custom classes that it
    may contain. Some corruption is detected only on first use, so an unexpected exception from
    `build_model` is also reported as a damaged file.
    """
    try:
        with zipfile.ZipFile(stream) as archive:
            _validate_sizes(archive)
            saved = _read_archive(name, archive)
        for operator in iter_operators(saved.fitted_entry):
            if isinstance(operator, NativeOperator):
                operator.load_estimator(trusted)
        return build_model(saved, trusted)
    except EnsError:
        raise
    except ModuleNotFoundError as error:
        raise EnsError(f"{name} needs {error.name}, which is not installed. Install it.") from error
    except Exception as error:  # A damaged file can cause any exception.
        cause = get_first_line(error)[:_MAX_CAUSE_LENGTH]
        raise EnsError(f"{name} is damaged, or is not a model from `ens fit` ({cause}).") from error


def _validate_sizes(archive: zipfile.ZipFile) -> None:
    """Raise ValueError if the archive's uncompressed sizes exceed the limits."""
    uncompressed_bytes = sum(member.file_size for member in archive.infolist())
    compressed_bytes = sum(member.compress_size for member in archive.infolist())
    max_bytes_by_ratio = max(_MAX_BYTES_AT_ANY_RATIO, MAX_COMPRESSION_RATIO * compressed_bytes)
    max_bytes = min(MAX_TOTAL_BYTES, max_bytes_by_ratio)
    if uncompressed_bytes > max_bytes:
        raise ValueError(
            f"it would unpack to {uncompressed_bytes:,} bytes, and the limit is {max_bytes:,}"
        )
    if archive.getinfo(MANIFEST_FILE_NAME).file_size > MAX_MANIFEST_BYTES:
        raise ValueError(f"its manifest has over {MAX_MANIFEST_BYTES:,} bytes")


def _read_archive(name: str, archive: zipfile.ZipFile) -> SavedModel:
    """Deserialize the archive's model, migrating it if it has an earlier format."""
    manifest = json.loads(archive.read(MANIFEST_FILE_NAME))
    format_version = manifest["format"]
    if format_version > MODEL_FORMAT:
        raise EnsError(
            f"{name} has format {format_version}, and this ens reads {MODEL_FORMAT}. Upgrade ens."
        )

    migration: Migration | None
    if format_version == 1:
        migration = Format1Migration(archive, manifest["versions"])
        blob = b""  # Format 1 stores each array in a separate file.
    else:
        require_zstandard()
        migration = Format2Migration() if format_version == 2 else None
        blob = archive.read(ARRAYS_FILE_NAME)

    arguments = {
        attribute: deserialize_value(manifest[key], blob, migration)
        for key, attribute in MANIFEST_ATTRIBUTES.items()
        if key in manifest
    }
    return SavedModel(**arguments)
