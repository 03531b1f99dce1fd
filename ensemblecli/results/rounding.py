"""Rounding to significant digits, for stored scores and for messages."""

_SCORE_DIGIT_COUNT = 4


def round_significant(value: float, digit_count: int) -> float:
    """Round `value` to `digit_count` significant digits."""
    return float(f"{value:.{digit_count}g}")


def format_significant(value: float, digit_count: int, *, signed: bool = False) -> str:
    """Format `value` to `digit_count` significant digits, as `12340` rather than `1.234e+04`."""
    return format(round_significant(value, digit_count), "+z.12g" if signed else "z.12g")


def format_score(score: float) -> str:
    """Format a score for a sentence, to as many significant digits as the tables show."""
    return format_significant(score, _SCORE_DIGIT_COUNT)
