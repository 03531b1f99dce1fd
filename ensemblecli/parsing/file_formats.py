"""Recognition of file formats by their first bytes, and the formats that one library call reads."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any
lazy from compression import zstd

import pyarrow as pa
lazy import pandas as pd

from ensemblecli.errors import EnsError, format_list, get_first_line

MAX_UNZIPPED_BYTES = 2_000_000_000
_SIGNATURES = frozendict(
    {
        "gzip": rb"\x1f\x8b",
        "bzip2": rb"BZh[1-9]1AY&SY",
        "xz": rb"\xfd7zXZ\0",
        "Zstandard": rb"\x28\xb5\x2f\xfd",
        "zip": rb"PK\x03\x04",
        "XLS": rb"\xd0\xcf\x11\xe0",
        "Parquet": rb"PAR1(?![\w\s,;|.-])",
        "Feather": rb"ARROW1\0",
        "JSON Lines": rb'(\xef\xbb\xbf)?\s*\{\s*"[^\n]*"\s*:',
        "JSON": rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"',
        "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
        "SAS": rb"\0{12}\xc2\xea\x81\x60",
        "SAS XPORT": rb"HEADER RECORD\*{7}LIBRARY",
        "SAS XPORT version 8": rb"HEADER RECORD\*{7}LIBV8",
        "SPSS": rb"\$FL[23]",
        "ARFF": rb"(\s*+%[^\n]*+)*+\s*+(?i:@relation)\s",
        "SQLite": rb"SQLite format 3\0",
        "DuckDB": rb".{8}DUCK[\0-\x7f]\0\0\0",
        "Microsoft Access": rb"\0\x01\0\0Standard (Jet|ACE)",
        "HDF5": rb"\x89HDF",
        "Avro": rb"Obj\x01",
        "ORC": rb"ORC[\0-\x08\x0b\x0c\x0e-\x1f]|ORC\n[\0-\x1f]",
        "R data": rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]",
        "pickle": rb"\x80[\x02-\x05]",
        "NumPy": rb"\x93NUMPY",
        "MATLAB": rb"MATLAB \d\.\d MAT-file",
        "PDF": rb"%PDF-",
        "XML or HTML": rb"(\xef\xbb\xbf)?\s*<(\?xml|(?i:!doctype html|html|table))\b",
        "7z": rb"7z\xbc\xaf",
        "RAR": rb"Rar!\x1a",
        "tar": rb".{257}ustar[\0 ]",
    }
)
_SIGNATURE_BYTES = 100_000
_WORKBOOK_MEMBERS = frozenset({"[Content_Types].xml", "mimetype"})

DECOMPRESSORS: frozendict[str, Callable[[Any], Any]] = frozendict(
    gzip=gzip.open, bzip2=bz2.open, xz=lzma.open, Zstandard=lambda stream: zstd.open(stream)
)


def _read_json(content: io.BytesIO, *, lines: bool) -> Any:
    # Types are inferred later, as for any other table.
    return pd.read_json(
        content,
        lines=lines,
        dtype=False,
        convert_axes=False,
        precise_float=True,
        encoding="utf-8-sig",
    )


_FRAME_READERS: frozendict[str, Callable[[io.BytesIO], Any]] = frozendict(
    {
        "Feather": lambda content: pa.ipc.open_file(content).read_all(),
        "JSON Lines": lambda content: _read_json(content, lines=True),
        "JSON": lambda content: _read_json(content, lines=False),
        "Stata": lambda content: pd.read_stata(content),
        "SAS": lambda content: pd.read_sas(content, format="sas7bdat", encoding="infer"),
        "SAS XPORT": lambda content: pd.read_sas(content, format="xport", encoding="latin-1"),
    }
)


def detect_file_format(head: bytes) -> str | None:
    """Return the name of the format of a file that starts with `head`, or None for other text."""
    head = head[:_SIGNATURE_BYTES]
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return name
    return None


def load_frame(file: str, file_format: str, stream: io.RawIOBase) -> Any:
    """Read a whole file as a DataFrame or an Arrow table, or reject its format by name."""
    if file_format not in _FRAME_READERS:
        raise EnsError(
            f"{file} is in the {file_format} format, which ens does not read. "
            "Save the table as CSV or Parquet."
        )
    content = io.BytesIO(stream.readall())
    try:
        return _FRAME_READERS[file_format](content)
    except ImportError, MemoryError:
        raise
    except Exception as error:  # pandas raises many types for a damaged file.
        cause = get_first_line(error).rstrip(".")
        raise EnsError(f"Cannot read {file} as {file_format}: {cause}.") from error


def open_zipped_table(file: str, content: io.BytesIO) -> Any | None:
    """Open the one file in a zip archive. Return None if the archive is a workbook."""
    archive = zipfile.ZipFile(content)
    if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
        raise EnsError(
            f"{file} unpacks to over {MAX_UNZIPPED_BYTES:,} bytes. Save it as CSV, or gzipped CSV."
        )
    if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
        content.seek(0)
        return None

    # macOS adds hidden files to an archive.
    names = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(names) != 1:
        raise EnsError(
            f"{file} is a zip archive of {len(names)} files ({format_list(names)}), and ens reads "
            "only an archive of one table. Extract the one that you need."
        )
    try:
        return archive.open(names[0])
    except (RuntimeError, NotImplementedError) as error:  # A password, or an unknown compression.
        raise EnsError(f"Cannot read {file}: {error}. Extract it first.") from error
