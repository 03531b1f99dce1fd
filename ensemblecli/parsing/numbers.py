"""Parsing of formatted numbers, such as `1.234,5`, `$1,200`, `(30)` and `12%`."""

import contextlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblecli.parsing.raw_table import RawColumn
from ensemblecli.parsing.units import normalize_unit

SAMPLE_ROWS = 2000
MAX_EXACT_INTEGER = 2**53
"""Above this, a float64 cannot hold every integer."""
MISSING_TOKENS = frozenset(
    {"", "?", "-", "--", "–", "—", "."}
    | {"na", "n/a", "n.a.", "nan", "null", "none", "nat", "<na>", "\\n"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
"""In lower case, the texts that mean a missing value among numbers or dates."""
_MISSING_TOKEN_VARIANTS = [
    *MISSING_TOKENS,
    *map(str.upper, MISSING_TOKENS),
    *map(str.title, MISSING_TOKENS),
    "NaN",
]
"""The common letter cases of those, since Arrow's membership test is case-sensitive."""
_UNFORMATTED_NUMBER = r"^[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$"
_POSSIBLE_THOUSANDS = r"^-?[1-9]\d{0,2}\.\d{3}$"
_NEGATIVE = re.compile(r"-(.*)|(.*)-|\((.*)\)")
_CURRENCY = re.compile(r"R\$|US\$|[$€£¥₹₩₽₺₪]|\b(USD|EUR|GBP|CHF|JPY|CNY)\b")
_ASCII_SIGNS = str.maketrans("\u2212\u066b\u066c\u066a", "-.,%")
"""The minus sign, and the Arabic decimal separator, thousands separator and percent sign."""
_MAX_EVIDENCE_ROWS = 20_000
_MAX_EVIDENCE_TEXTS = 500


@cache
def _compile_number_pattern(decimal: str) -> re.Pattern[str]:
    group_separator = "[, '’]" if decimal == "." else "[. '’]"
    thousands = rf"[1-9]\d{{0,2}}(?:{group_separator}\d{{3}})+"
    lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}"
    return re.compile(
        rf"(?P<integer>\d+|{thousands}|{lakhs})?"
        rf"(?:[{decimal}](?P<fraction>\d*))?"
        r"(?P<exponent>[eE][-+]?\d+)?",
        re.ASCII,
    )


def is_missing_token(text: str, missing: Sequence[str] = ()) -> bool:
    """Return whether `text` is one of `MISSING_TOKENS`, or of the spec's `missing` tokens."""
    text = text.strip()
    return text.lower() in MISSING_TOKENS or text in missing


def normalize_numerals(text: str) -> str:
    """Return `text` with the digits, separators and minus sign of any script in ASCII."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text).translate(_ASCII_SIGNS)
    return re.sub(r"\d", lambda digit: str(int(digit[0])), text)


def extract_symbol(text: str) -> str:
    """Return the `%` or the currency in `text`, or '' if it has neither."""
    text = normalize_numerals(text)
    if "%" in text:
        return "%"
    currency = _CURRENCY.search(text)
    return normalize_unit(currency[0]) if currency else ""


def parse_number(text: str, decimal: str) -> float | None:
    """Return the number in `text`, NaN if it is a missing token, or None if it is neither.

    `decimal` is the decimal separator. A percentage is divided by 100.
    """
    text = normalize_numerals(text).strip()
    if text.lower() in MISSING_TOKENS:
        return np.nan

    sign, text = _split_sign(_CURRENCY.sub("", text).strip())
    is_percentage = text.endswith("%")
    text = text.removesuffix("%").strip()
    if text.lower() in ("inf", "infinity"):
        return np.inf

    match = _compile_number_pattern(decimal).fullmatch(text)
    if not match or not (match["integer"] or match["fraction"]):
        return None
    integer_digits = re.sub(r"\D", "", match["integer"] or "0")
    value = float(f"{sign}{integer_digits}.{match['fraction'] or 0}{match['exponent'] or ''}")
    return value / 100 if is_percentage else value


def _split_sign(text: str) -> tuple[str, str]:
    """Return `-` or '', and the unsigned text. Accounting writes -12 as `12-` or `(12)`."""
    match = _NEGATIVE.fullmatch(text)
    if match:
        return "-", "".join(match.groups(default="")).strip()
    return "", text.removeprefix("+").strip()


def detect_numeric_type(column: RawColumn) -> pa.DataType | None:
    """Return a numeric type if the first rows are unambiguous numbers without leading zeros."""
    sample = column.values.slice(0, SAMPLE_ROWS).drop_null()
    if not pc.all(pc.match_substring_regex(sample, _UNFORMATTED_NUMBER)).as_py():
        return None
    fractions = sample.filter(pc.match_substring_regex(sample, "[.eE]"))
    if not len(fractions):
        # Not float64: no decimal separator has been seen, so a later 1.234 may mean 1234.
        return pa.int64()
    if pc.all(pc.match_substring_regex(fractions, _POSSIBLE_THOUSANDS)).as_py():
        return None
    return None if _has_significant_trailing_zeros(column.values) else pa.float64()


def _has_significant_trailing_zeros(texts: pa.ChunkedArray) -> bool:
    """Return whether two texts differ only in trailing zeros, as the versions 3.1 and 3.10 do."""
    candidates = texts.filter(pc.ends_with(texts, "0"))
    padded = candidates.filter(pc.match_substring_regex(candidates, r"\.\d\d+$"))
    if not len(padded):
        return False
    shortened = pc.utf8_slice_codeunits(padded.unique(), 0, -1)
    return pc.any(pc.is_in(texts, shortened)).as_py()


def read_numbers(
    column: RawColumn, decimal: str, missing: Sequence[str] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values, with NaN for missing or invalid text, and the mask of invalid rows."""
    cache = column.parse_cache if column.is_text else {}
    cache_key = (decimal, *missing)
    if cache_key not in cache:
        untyped_column = replace(column, values=column.untyped_values)
        values, is_invalid = _parse_column(untyped_column, decimal, missing)
        if column.typed is not None:
            typed_numbers = column.typed["number"]
            values = np.where(np.isnan(typed_numbers), values, typed_numbers)
        cache[cache_key] = values, is_invalid

    values, is_invalid = cache[cache_key]
    return mask_missing_codes(values, missing), is_invalid


def mask_missing_codes(values: np.ndarray, missing: Sequence[str]) -> np.ndarray:
    """Return `values` with NaN for each number in `missing`, such as -999."""
    numbers = [parse_number(token, ".") for token in missing]
    codes = [number for number in numbers if number is not None]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _parse_column(
    column: RawColumn, decimal: str, missing: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    array = column.values
    is_invalid = np.zeros(len(array), bool)
    if column.is_text:
        array = pc.utf8_trim_whitespace(array)
        is_missing = pc.is_in(array, pa.array([*_MISSING_TOKEN_VARIANTS, *missing]))
        array = pc.if_else(is_missing, None, array)
    if decimal == "." or not column.is_text:
        with contextlib.suppress(pa.ArrowInvalid):
            return array.cast(pa.float64(), safe=False).to_numpy(), is_invalid

    # Arrow converts the texts that have only digits and separators.
    group_separator = "," if decimal == "." else "."
    simple_pattern = rf"^-?(\d+|[1-9]\d{{0,2}}([{group_separator}]\d{{3}})+)([{decimal}]\d+)?$"
    is_simple = pc.match_substring_regex(array, simple_pattern)
    ungrouped = pc.replace_substring(pc.if_else(is_simple, array, None), group_separator, "")
    values = pc.replace_substring(ungrouped, decimal, ".").cast(pa.float64()).to_numpy().copy()

    # Python parses each distinct remaining text.
    is_unparsed = ~is_simple.fill_null(True).to_numpy()
    texts, text_codes = replace(column, values=array.filter(is_unparsed)).unique_texts
    numbers = [parse_number(text, decimal) for text in texts]
    values[is_unparsed] = np.array(numbers, float)[text_codes]
    is_invalid[is_unparsed] = np.array([number is None for number in numbers], bool)[text_codes]
    return values, is_invalid


def detect_decimal_evidence(column: RawColumn) -> set[str]:
    """Return the decimal separators that the values of `column` prove.

    If they prove none, return `?.` for an ambiguous value such as 1.234, and `?,` for 1,234.
    """
    if not column.is_text:
        fractions, _ = np.modf(column.values[:SAMPLE_ROWS].drop_null().to_numpy())
        return {"."} if fractions.any() else set()

    texts = column.untyped_values
    if pc.all(pc.ascii_is_decimal(texts)).as_py():  # Much faster than the search below.
        return set()

    separated_texts = texts.filter(pc.match_substring_regex(texts, r"\p{Nd}[.,]|[.,]\p{Nd}"))
    sample = separated_texts.slice(0, _MAX_EVIDENCE_ROWS).unique().to_pylist()
    proven = set()
    ambiguous = set()
    for text in sample[:_MAX_EVIDENCE_TEXTS]:
        separators = [separator for separator in ".," if parse_number(text, separator) is not None]
        if len(separators) == 2:
            ambiguous.add("?," if "," in text else "?.")
        else:
            proven.update(separators)
    return proven or ambiguous
