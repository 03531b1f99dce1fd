"""Detection of a text file's encoding."""

import io
import re

import chardet
import numpy as np

from ensemblecli.errors import EnsError

_CANDIDATE_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 cp1252 gb18030 cp1251 cp932 cp949".split()
_SAMPLE_BYTES = 200_000
_CONTEXT_BYTES = 100


def detect_encoding(file: str, head: bytes, training_encoding: str | None) -> str:
    """Return the encoding of a file that starts with `head`.

    Unicode is detected reliably. Among legacy encodings, `training_encoding` is better evidence.
    """
    encoding = chardet.detect(_sample_text(head), include_encodings=_CANDIDATE_ENCODINGS)[
        "encoding"
    ]
    if encoding is None:
        if training_encoding:
            return training_encoding
        raise EnsError(
            f"{file} has control characters, so it is neither text nor a format that ens knows. "
            "If it is text, name its encoding with data.encoding."
        )
    if training_encoding and not _is_unicode(encoding) and not _is_unicode(training_encoding):
        return training_encoding
    return encoding


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith(("ascii", "utf"))


def _sample_text(head: bytes) -> bytes:
    """Return the first line and each distinct non-ASCII field. The rest misleads chardet."""
    if head.isascii() or b"\0" in head:
        return head[:_SAMPLE_BYTES]

    first_non_ascii = int((np.frombuffer(head, np.uint8) > 127).argmax())
    start = max(first_non_ascii - _CONTEXT_BYTES, 0)
    stop = start + _SAMPLE_BYTES
    fields = re.split(rb'[,;\t"\r\n]', head[start:stop])
    if len(head) > stop:
        fields.pop()  # It may end inside a character.

    first_line = re.split(rb"[\r\n]", head[:_SAMPLE_BYTES], maxsplit=1)[0]
    non_ascii_fields = dict.fromkeys(field for field in fields if not field.isascii())
    return b"\n".join([first_line, *non_ascii_fields])


def decode_stream(stream: io.RawIOBase, encoding: str) -> io.TextIOWrapper:
    """Return `stream` as text, without a UTF-8 byte-order mark."""
    # A file that starts with ASCII may have UTF-8 further on.
    is_utf8 = encoding.lower() in ("ascii", "utf-8", "utf8")
    try:
        return io.TextIOWrapper(io.BufferedReader(stream), "utf-8-sig" if is_utf8 else encoding)
    except LookupError as error:
        raise EnsError(f"data.encoding: {encoding!r} is not a text encoding. Try utf-8.") from error
