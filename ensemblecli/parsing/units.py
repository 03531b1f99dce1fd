"""Normalization of unit names, and conversion between units of the same dimension."""

import re
from collections.abc import Collection
from functools import lru_cache


def _build_scales(scale_by_names: dict[str, float]) -> dict[str, float]:
    """Expand keys that list the names of one unit, separated by spaces."""
    return {name: scale for names, scale in scale_by_names.items() for name in names.split()}


_MULTIPLIERS = {"": 1.0} | _build_scales(
    {
        "%": 0.01,
        "k thousand 千": 1e3,
        "万 萬": 1e4,
        "l lac lakh": 1e5,
        "m mn mil mio million": 1e6,
        "cr crore": 1e7,
        "亿 億": 1e8,
        "b bn billion": 1e9,
    }
)
_TIME = _build_scales(
    {
        "ms": 0.001,
        "s sec second 秒": 1,
        "m min minute 分 分钟": 60,
        "h hr hrs hour 时 小时": 3600,
        "d day 天": 86_400,
        "w wk wks week 周": 604_800,
        "mo mos month 个月": 2_629_800,
        "y yr yrs year 年": 31_557_600,
    }
)
_MASS = _build_scales(
    {
        "mg": 1e-3,
        "g gm gram 克": 1,
        "kg kgs kilogram 公斤 千克": 1e3,
        "t tonne 吨": 1e6,
        "oz ounce": 28.349523125,
        "lb lbs pound": 453.59237,
    }
)
_LENGTH = _build_scales(
    {
        "mm": 1e-3,
        "cm 厘米": 1e-2,
        "m meter metre 米": 1,
        "km kms 公里 千米": 1e3,
        "in inch inche \" ''": 0.0254,  # `normalize_unit` turns `inches` into `inche`.
        "ft foot feet '": 0.3048,
        "yd yard": 0.9144,
        "mi mile": 1609.344,
    }
)
_VOLUME = _build_scales({"ml cc": 1e-3, "cl": 1e-2, "dl": 0.1, "l liter litre": 1})
_AREA = _build_scales(
    {"m² sqm 平米 平方米": 1, "ft² sqft": 0.09290304, "acre": 4046.8564224, "ha": 1e4, "km²": 1e6}
)
_DATA_SIZE = _build_scales({"b byte": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30, "tb": 2**40})
_BIT_COUNT = _build_scales({"Kb": 2**10, "Mb": 2**20, "Gb": 2**30, "Tb": 2**40})
_FREQUENCY = _build_scales({"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9})
_POWER = _build_scales({"w": 1, "kw": 1e3, "hp bhp": 745.7, "ps": 735.49875})
_SPEED = _build_scales({"km/h kph kmh kmph": 1, "m/s": 3.6, "mph": 1.609344})
_DIMENSIONS = (
    _MULTIPLIERS,
    _TIME,
    _MASS,
    _LENGTH,
    _VOLUME,
    _AREA,
    _DATA_SIZE,
    _BIT_COUNT,
    _FREQUENCY,
    _POWER,
    _SPEED,
)
KNOWN_UNITS = frozenset().union(*_DIMENSIONS)
AMBIGUOUS_UNITS = frozenset({"m", "l", "b", "cr"})
"""Million, meter, minute or month; lakh or liter; billion or byte; crore or credit."""
_CURRENCY_WORDS = frozenset(
    "rs inr rp idr rm myr php kr sek nok dkk zł pln kč czk huf brl aud cad nzd sgd hkd aed sar "
    "zar ngn kes pkr bdt rub try rmb jpy cny chf".split()
)
_CURRENCY_SYMBOLS = frozendict({"usd": "$", "us$": "$", "eur": "€", "gbp": "£"})
_CASE_SENSITIVE_UNITS = ("mw", "mwh", "mj", "mpa", "mv")
"""Units in which `m` is milli and `M` is mega."""


@lru_cache(maxsize=4096)
def normalize_unit(affix: str) -> str:
    """Return the canonical name of a unit, which is the same for `Years`, `year` and `year.`."""
    affix = re.sub(r"(?i)\bsq\.? ?(?=ft|m)", "sq", affix)
    affix = re.sub(r"^([万萬亿億])", r"\1 ", affix.strip())
    words = [word.rstrip(".") for word in affix.split()]
    return " ".join(_normalize_word(word) for word in words if word)


def _normalize_word(word: str) -> str:
    if word in _BIT_COUNT:
        return word
    is_case_sensitive = word.lower() in _CASE_SENSITIVE_UNITS
    word = word[0] + word[1:].lower() if is_case_sensitive else word.lower()
    if len(word) > 3 and "/" not in word:
        word = word.removesuffix("s")
    return _CURRENCY_SYMBOLS.get(word, word)


@lru_cache(maxsize=4096)
def get_conversion_factor(source_unit: str, target_unit: str) -> float | None:
    """Return how many `target_unit` make one `source_unit`, or None if dimensions differ."""
    if source_unit == target_unit:
        return 1.0

    # Common words cancel, as in `$ k` and `$ m`, or `gb ssd` and `tb ssd`.
    source_words = source_unit.split()
    target_words = target_unit.split()
    source = " ".join(word for word in source_words if word not in target_words)
    target = " ".join(word for word in target_words if word not in source_words)
    for scales in _DIMENSIONS:
        if source in scales and target in scales:
            return scales[source] / scales[target]
    return None


def resolve_months(unit: str, column_units: Collection[str]) -> str:
    """Return `mo` for `m` in a column of years or months, and otherwise `unit`."""
    if unit != "m":
        return unit
    scales = [_TIME[other] for other in column_units if other in _TIME and other != "m"]
    is_calendar = scales and max(scales) >= _TIME["mo"] and min(scales) >= _TIME["d"]
    return "mo" if is_calendar else unit


def is_data_size(unit: str) -> bool:
    """Return whether `unit` counts bytes or bits. People write `Gb` for either."""
    return any(word.lower() in _DATA_SIZE for word in unit.split())


def is_currency(word: str) -> bool:
    """Return whether a normalized word is a currency, such as `$`, `hk$` or `inr`."""
    return word in _CURRENCY_WORDS or bool(re.fullmatch(r"[a-z]{0,2}[$€£¥₹₩₽₺₪]", word))


def is_multiplier(unit: str) -> bool:
    """Return whether `unit` scales a number, like `%` and `k`. Alone, `m` and `l` are measures."""
    return unit not in ("m", "l") and any(word in _MULTIPLIERS for word in unit.split())
