"""The labels of categories and classes: collecting them in training, and matching new values."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property

import numpy as np

from ensemblecli.parsing.names import normalize_name, normalize_whitespace
from ensemblecli.parsing.numbers import parse_number
from ensemblecli.parsing.raw_table import RawColumn

BLANK_LABELS = ("", "?")
BOOLEAN_CODES = frozendict({"true": "1", "yes": "1", "false": "0", "no": "0"})
NULL_WORDS = ("nan", "na", "n/a", "#n/a", "<na>", "null", "none")
_NUMERAL = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]{1,2})?")
_WHOLE_DECIMAL = re.compile(r"^(-?\d+)\.0+$")
_PADDED_INTEGER = re.compile(r"-?\d+\.00+")
_CASE_SENSITIVE_UNIT = re.compile(r"[0-9] ?([KMGT][Bb]|[Mm][A-Z]?)\b")
"""`Mb` is not `MB`, `5M` is not `5m`, and `mW` is not `MW`."""
_MAX_CASE_SENSITIVE_LENGTH = 2
"""Short codes, such as the genotypes `Aa` and `aa`, may differ only in letter case."""
_MAX_BINARY_VARIANTS = 9


def normalize_label(text: str) -> str:
    """Return `text` with normalized whitespace, and with `1.0` written as `1`."""
    return _WHOLE_DECIMAL.sub(r"\1", normalize_whitespace(text))


def find_levels(
    raw_column: RawColumn, missing: Sequence[str], *, exact: bool = False, is_target: bool = False
) -> tuple[str, ...]:
    """Return the sorted labels of `raw_column`.

    Unless `exact`, labels that differ only in letter case are merged into the most frequent one.
    """
    texts, text_codes = raw_column.unique_texts
    normalize = (
        normalize_whitespace if _are_zeros_significant(texts, is_target) else normalize_label
    )
    label_counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(text_codes).tolist(), strict=True):
        label_counts[normalize(text)] += count
    missing_labels = {*BLANK_LABELS, *missing}
    labels = [label for label, _ in label_counts.most_common() if label not in missing_labels]

    is_binary = len(labels) <= _MAX_BINARY_VARIANTS and len(set(map(normalize_name, labels))) == 2
    level_by_key: dict[str, str] = {}
    for label in labels:
        ignores_case = not exact and (is_binary or len(label) > _MAX_CASE_SENSITIVE_LENGTH)
        key = label
        if ignores_case:
            key = normalize_name(label) + "".join(_CASE_SENSITIVE_UNIT.findall(label))
        level_by_key.setdefault(key, label)

    levels = sorted(level_by_key.values())
    if all(re.fullmatch(r"-?\d+(\.\d+)?", level) for level in levels):
        levels.sort(key=lambda level: parse_number(level, ".") or 0)
    return tuple(levels)


def _are_zeros_significant(texts: Sequence[str], is_target: bool) -> bool:
    """Return whether one integer occurs with several paddings, like the codes 250.0 and 250.00.

    Programs write an integer as `1` or `1.0`. Classes may also be `1` and `1.00` in stacked files.
    """
    padded = {text.strip() for text in texts if _PADDED_INTEGER.fullmatch(text.strip())}
    if not padded:
        return False
    shorter_forms = {numeral[:-1] for numeral in padded}
    shorter_forms.update(f"{numeral.partition('.')[0]}.0" for numeral in padded)
    if not is_target:
        shorter_forms.update(numeral.partition(".")[0] for numeral in padded)
    return not shorter_forms.isdisjoint(map(str.strip, texts))


def _compute_canonical_value(label: str) -> Decimal | str | None:
    """Return what survives a round trip through another program: `01234` is 1234, `True` is 1."""
    text = normalize_name(label)
    if text in NULL_WORDS or text in BLANK_LABELS:
        return None
    text = BOOLEAN_CODES.get(text, text)
    return Decimal(text) if _NUMERAL.fullmatch(text) else text


def is_null_label(text: str) -> bool:
    """Return whether `text` is blank, or a word that programs write for a missing value."""
    return _compute_canonical_value(text) is None


class LabelEncoder:
    """Lookup of a label among `levels`: exactly, in any letter case, or by its canonical value."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._levels = levels
        self._codes = {normalize_name(level): code for code, level in enumerate(levels)}
        self._codes.update({level: code for code, level in enumerate(levels)})

    @cached_property
    def _codes_by_canonical_value(self) -> dict[Decimal | str | None, list[int]]:
        codes: dict[Decimal | str | None, list[int]] = {}
        for code, level in enumerate(self._levels):
            codes.setdefault(_compute_canonical_value(level), []).append(code)
        return codes

    def encode(self, text: str) -> int | None:
        """Return the index of the level that `text` matches, or None unless exactly one does."""
        code = self._codes.get(text.strip())
        if code is not None:
            return code
        label = normalize_label(text)
        code = self._codes.get(label, self._codes.get(normalize_name(label)))
        if code is not None:
            return code

        candidates = self._codes_by_canonical_value.get(_compute_canonical_value(label), [])
        if len(candidates) != 1:
            return None
        [code] = candidates
        # Among country codes, `NA` is Namibia and not a missing value.
        if self._levels[code] == "NA" and all(len(level) == 2 for level in self._levels):
            return None
        return code

    def find_label(self, text: str) -> str | None:
        """Return the level that `text` matches, or None."""
        code = self.encode(text)
        return None if code is None else self._levels[code]


def cast_labels(classes: Sequence[str], label_type: str | None) -> np.ndarray:
    """Return `classes` as an array of `label_type`, or by default of the type they all fit."""
    if label_type == "string":
        return np.array(classes, object)
    if {label.lower() for label in classes} == {"true", "false"}:
        return np.array([label.lower() == "true" for label in classes])

    number_types = (float,) if label_type == "floating" else (int, float)
    for number_type in number_types:
        with contextlib.suppress(ValueError):
            numbers = [number_type(label) for label in classes]
            round_trips = [normalize_label(str(number)) for number in numbers] == list(classes)
            if label_type or round_trips:
                return np.array(numbers)
    return np.array(classes, object)


def decode_labels(labels: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the label of each code, with None for an abstention, whose code is negative."""
    is_abstention = codes < 0
    if is_abstention.any():
        return np.where(is_abstention, np.array(None), labels[codes])
    return labels[codes]
