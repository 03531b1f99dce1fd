"""Parsing of the UTC offset that follows the time of day in a date."""

import re

import numpy as np
import pyarrow.compute as pc

from ensemblecli.parsing.raw_table import RawColumn

_OFFSET = (
    r"(?i)(?::|T[0-9]{2,4})[0-9]{2}(?:[.,][0-9]+)? ?(?:[AP]M ?)?"
    r"(?P<offset>(?:UTC|GMT)? ?[-+][0-9]{2}:?(?:[0-9]{2})?|(?:Z|UTC|GMT)\b)"
)
_COMPILED_OFFSET = re.compile(_OFFSET)
_SIGNED_OFFSET = re.compile(r"(?P<sign>[-+])(?P<hours>[0-9]{2}):?(?P<minutes>[0-9]{2})?")


def parse_utc_offset(text: str) -> float:
    """Return the offset of the date `text` in seconds, or NaN if it has none."""
    match = _COMPILED_OFFSET.search(text)
    return _convert_to_seconds(match["offset"]) if match else np.nan


def read_utc_offsets(column: RawColumn) -> np.ndarray:
    """Apply `parse_utc_offset` to each row. The text of a typed timestamp has its offset too."""
    cache_key = ("utc offsets",)
    if cache_key not in column.parse_cache:
        offsets = np.full(len(column), np.nan)
        # Matching is several times faster than extracting, and most columns have no offsets.
        if pc.any(pc.match_substring_regex(column.text, _OFFSET)).as_py():
            suffixes = pc.struct_field(pc.extract_regex(column.text, _OFFSET), "offset")
            texts, text_codes = RawColumn.from_array(suffixes).unique_texts
            offsets = np.array([_convert_to_seconds(text) for text in texts])[text_codes]
        column.parse_cache[cache_key] = offsets
    return column.parse_cache[cache_key]


def _convert_to_seconds(offset: str) -> float:
    match = _SIGNED_OFFSET.search(offset)
    if not match:
        return 0.0 if offset else np.nan
    seconds = 3600.0 * int(match["hours"]) + 60 * int(match["minutes"] or 0)
    return -seconds if match["sign"] == "-" else seconds
