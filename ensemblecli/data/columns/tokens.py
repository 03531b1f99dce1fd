"""Tokenization of text columns into hashed bags of words."""

import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from ensemblecli.parsing.names import normalize_name

TOKEN_BUCKETS = 2**18
TRIGRAMS = "trigrams"
"""The notation of a text column in which `UNSPACED_LETTER`s are tokenized as trigrams."""
UNSPACED_LETTER = r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"
"""Thai, Lao, Burmese and Khmer have no spaces between words."""
_UNSPACED_RUN = re.compile(f"{UNSPACED_LETTER}+")
_TOKEN = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
"""A word, or one character of Chinese or Japanese."""


def _split_tokens(text: str, notation: str) -> list[str]:
    text = normalize_name(text)
    if notation != TRIGRAMS:
        return _TOKEN.findall(text)
    tokens = _TOKEN.findall(_UNSPACED_RUN.sub(" ", text))
    for run in _UNSPACED_RUN.findall(text):
        tokens += [run[start : start + 3] for start in range(max(len(run) - 2, 1))]
    return tokens


def tokenize_texts(texts: Sequence[str], notation: str = "") -> tuple[np.ndarray, Any]:
    """Return the token counts, and a sparse 0/1 matrix of shape `(len(texts), TOKEN_BUCKETS)`.

    Hashing needs no vocabulary, so nothing is learned from the rows.
    """
    token_counts = []
    buckets: list[int] = []
    row_pointers = [0]
    for text in texts:
        tokens = _split_tokens(text, notation)
        token_counts.append(len(tokens))
        buckets += sorted({zlib.crc32(token.encode()) % TOKEN_BUCKETS for token in set(tokens)})
        row_pointers.append(len(buckets))

    ones = np.ones(len(buckets), np.float32)
    token_matrix = csr_array((ones, buckets, row_pointers), shape=(len(texts), TOKEN_BUCKETS))
    return np.array(token_counts, float), token_matrix
