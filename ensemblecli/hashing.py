"""Content digests, which serve as cache keys and fingerprints."""

import hashlib

import numpy as np

_DIGEST_LENGTH = 32


def compute_digest(*parts: object) -> str:
    """Return a hexadecimal digest of `parts`: of arrays by content, and of the rest by repr."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).data if part.size else b"")
        else:
            hasher.update(ascii(part).encode())
        hasher.update(b"\0")
    return hasher.hexdigest()[:_DIGEST_LENGTH]
