"""Simulated tables with a date column, each with the later rows that deployment would see.

A scenario maps `(rng, row_count)` to a training table of about `row_count` rows and a deployment
table, which continues it. The target is `y`, and the other columns have arbitrary names. A strength
is the standard deviation of the effect of time, in units of the noise's.
"""

import string
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

type Tables = tuple[pd.DataFrame, pd.DataFrame]
type Scenario = Callable[[np.random.Generator, int], Tables]
type Effect = Callable[[np.random.Generator, pd.DatetimeIndex], np.ndarray]
"""A function that returns the effect of time on each date, in any scale."""

_TRAINING_FRACTION = 0.85
_STRENGTHS = frozendict(weak=0.5, medium=1.5, strong=4.0)
_MIN_DATES_PER_SERIES = 25
_MAX_SERIES = 12
_MAX_DAILY_DATES = 20_000


def simulate_no_effect(rng: np.random.Generator, dates: pd.DatetimeIndex) -> np.ndarray:
    """Return zeros."""
    return np.zeros(len(dates))


def simulate_trend(rng: np.random.Generator, dates: pd.DatetimeIndex) -> np.ndarray:
    """Return a line that rises or falls."""
    return rng.choice([-1.0, 1.0]) * np.arange(len(dates))


def simulate_random_walk(rng: np.random.Generator, dates: pd.DatetimeIndex) -> np.ndarray:
    """Return the cumulative sum of Gaussian steps."""
    return rng.normal(size=len(dates)).cumsum()


def simulate_autoregression(rng: np.random.Generator, dates: pd.DatetimeIndex) -> np.ndarray:
    """Return an AR(1) process with a coefficient between 0.7 and 0.95."""
    coefficient = rng.uniform(0.7, 0.95)
    values = rng.normal(size=len(dates))
    for index in range(1, len(values)):
        values[index] += coefficient * values[index - 1]
    return values


def simulate_weekday_effect(rng: np.random.Generator, dates: pd.DatetimeIndex) -> np.ndarray:
    """Return a random level for each day of the week."""
    return rng.normal(size=7)[dates.day_of_week]


def simulate_yearly_season(rng: np.random.Generator, dates: pd.DatetimeIndex) -> np.ndarray:
    """Return a sine wave with a period of a year."""
    return np.sin(2 * np.pi * (dates.day_of_year.to_numpy() / 365.25 + rng.random()))


def simulate_tables(
    rng: np.random.Generator,
    row_count: int,
    *,
    effect: Effect = simulate_no_effect,
    strength: float = 0.0,
    layout: str = "single",
    min_years: int = 0,
) -> Tables:
    """Return the training and deployment tables of one process.

    `layout` is `single` for one row on each date, `events` for five, and `by_series` or `by_date`
    for a panel that is sorted by that key. Each series of a panel has its own effect.
    """
    is_panel = layout in ("by_series", "by_date")
    series_count = int(np.clip(row_count // _MIN_DATES_PER_SERIES, 2, _MAX_SERIES))
    rows_per_date = series_count if is_panel else 5 if layout == "events" else 1
    training_date_count = row_count // rows_per_date
    date_count = round(training_date_count / _TRAINING_FRACTION)
    step_days = max(int(np.ceil(365 * min_years / training_date_count)), 1)
    frequency = f"{step_days}D" if date_count <= _MAX_DAILY_DATES else "h"
    start = pd.Timestamp("1990-01-01") + pd.Timedelta(days=int(rng.integers(3650)))
    dates = pd.date_range(start, periods=date_count, freq=frequency)

    def simulate_scaled_effect() -> np.ndarray:
        values = effect(rng, dates)
        return strength * (values - values.mean()) / (values.std() or 1)

    date_indices = np.repeat(np.arange(date_count), rows_per_date)
    series = np.tile(np.arange(rows_per_date), date_count)
    features = rng.normal(size=(len(series), 3))
    y = features[:, 0] + np.sin(2 * features[:, 1]) + rng.normal(size=len(series))
    date_name, series_name, *feature_names = _generate_names(rng, 5)
    table = pd.DataFrame(features.round(4), columns=feature_names)
    table.insert(0, date_name, dates[date_indices])
    if is_panel:
        effects = np.array([simulate_scaled_effect() for _ in range(series_count)])
        y += effects[series, date_indices] + rng.normal(size=series_count)[series]
        table.insert(0, series_name, np.array(_generate_names(rng, series_count))[series])
    else:
        y += simulate_scaled_effect()[date_indices]
    table["y"] = y.round(4)

    is_training = date_indices < training_date_count
    training_table = table[is_training]
    if layout == "by_series":
        training_table = training_table.sort_values(series_name, kind="stable")
    return training_table.reset_index(drop=True), table[~is_training].reset_index(drop=True)


def _generate_names(rng: np.random.Generator, count: int) -> list[str]:
    letters = rng.choice(list(string.ascii_lowercase), size=(count, 7))
    return ["".join(name) for name in letters]


_INDEPENDENT: dict[str, Scenario] = {
    "sorted_dates": simulate_tables,
    "sorted_events": partial(simulate_tables, layout="events"),
    "independent_panel_by_series": partial(simulate_tables, layout="by_series"),
    "independent_panel_by_date": partial(simulate_tables, layout="by_date"),
    "weekday_effect": partial(simulate_tables, effect=simulate_weekday_effect, strength=2.0),
    "yearly_season": partial(
        simulate_tables, effect=simulate_yearly_season, strength=2.0, min_years=3
    ),
}
_DEPENDENT: dict[str, tuple[Effect, str]] = {
    "trend": (simulate_trend, "single"),
    "random_walk": (simulate_random_walk, "single"),
    "autocorrelation": (simulate_autoregression, "single"),
    "random_walk_events": (simulate_random_walk, "events"),
    "trend_panel_by_series": (simulate_trend, "by_series"),
    "random_walk_panel_by_date": (simulate_random_walk, "by_date"),
}

INDEPENDENT_SCENARIOS = frozenset(_INDEPENDENT)
"""The names of the scenarios whose tables should keep shuffled folds."""
SCENARIOS: dict[str, Scenario] = _INDEPENDENT | {
    f"{name}_{strength_name}": partial(
        simulate_tables, effect=effect, strength=strength, layout=layout
    )
    for name, (effect, layout) in _DEPENDENT.items()
    for strength_name, strength in _STRENGTHS.items()
}
