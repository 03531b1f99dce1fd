"""Detection of free text and lists of tags, as distinct from categories."""

import re

import numpy as np

from ensemblecli.data.columns.tokens import UNSPACED_LETTER
from ensemblecli.parsing.raw_table import RawColumn

_SAMPLE_SIZE = 300
_MIN_UNIQUE_TEXTS = 31
_MAX_NATIVE_LEVELS = 255
"""The most levels that tree models can split on directly."""
_CJK_CHARACTER = re.compile(r"[\u3040-\u9fff]")
_WORD = re.compile(rf"[\u3040-\u9fff]{{1,4}}|{UNSPACED_LETTER}{{1,6}}|\S+")
_TAG_SEPARATOR = re.compile(r"[|;,，、]")


def is_text_column(raw_column: RawColumn) -> bool:
    """Return whether the values are phrases or lists of tags, too varied to be categories."""
    unique_texts, _ = raw_column.dictionary_encoding
    unique_count = len(unique_texts)
    if unique_count < _MIN_UNIQUE_TEXTS:
        return False

    row_count = len(raw_column)
    sample = raw_column.sample(_SAMPLE_SIZE)
    mean_word_count = _count_matches_per_text(_WORD, sample)
    has_many_levels = unique_count > _MAX_NATIVE_LEVELS
    if unique_count > 0.5 * row_count and mean_word_count >= 2.5:
        return True
    if unique_count > 0.8 * row_count and _count_matches_per_text(_CJK_CHARACTER, sample) >= 4:
        return True
    if has_many_levels and mean_word_count > 6:
        return True
    return (has_many_levels or unique_count > row_count / 20) and _are_tag_lists(set(sample))


def is_tag_column(raw_column: RawColumn) -> bool:
    """Return whether a text column holds lists of tags, or else names such as `Salem, OR`."""
    return _are_tag_lists(set(raw_column.sample(_SAMPLE_SIZE)))


def has_unspaced_script(raw_column: RawColumn) -> bool:
    """Return whether a text column is partly in an alphabet that has no spaces between words."""
    return any(re.search(UNSPACED_LETTER, text) for text in raw_column.sample(_SAMPLE_SIZE))


def _count_matches_per_text(pattern: re.Pattern[str], texts: list[str]) -> float:
    return float(np.mean([len(pattern.findall(text)) for text in texts]))


def _are_tag_lists(texts: set[str]) -> bool:
    """Return whether `texts` are lists of words from a small vocabulary."""
    tags = [tag.strip() for text in texts for tag in _TAG_SEPARATOR.split(text)]
    vocabulary = set(tags)
    word_count = sum(any(map(str.isalpha, tag)) for tag in vocabulary)
    are_words = word_count > 0.8 * len(vocabulary)
    are_lists = len(tags) >= 1.5 * len(texts)
    are_reused = len(tags) >= 3 * len(vocabulary)
    return are_words and are_lists and are_reused
