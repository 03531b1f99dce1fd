"""The candidates of a hyperparameter search."""

import itertools
import math
import random
from typing import Any

from ensemblecli.spec.schema import Range, Search

_MAX_DRAWS_PER_CANDIDATE = 20
"""This ends the sampling of a search space that has fewer than `search.n` distinct points."""


def generate_candidates(search: Search, seed: int) -> list[dict[str, Any]]:
    """Return the parameters of each candidate: the full grid, or up to `search.n` random draws."""
    value_lists = [space for space in search.params.values() if isinstance(space, list)]
    is_grid = len(value_lists) == len(search.params)
    grid_size = math.prod(len(values) for values in value_lists)
    if is_grid and grid_size <= (search.n or math.inf):
        grid = itertools.product(*value_lists)
        return [dict(zip(search.params, values, strict=True)) for values in grid]

    assert search.n
    rng = random.Random(seed)
    candidates = {}  # Deduplicated by repr, since a dict is not hashable.
    for _ in range(_MAX_DRAWS_PER_CANDIDATE * search.n):
        params = {name: _sample_value(space, rng) for name, space in search.params.items()}
        candidates[repr(params)] = params
        if len(candidates) == search.n:
            break
    return list(candidates.values())


def _sample_value(space: list[Any] | Range, rng: random.Random) -> Any:
    """Draw from a list or a range. A float is rounded to four significant digits."""
    if isinstance(space, list):
        return rng.choice(space)

    is_integer = isinstance(space.low, int) and isinstance(space.high, int)
    # An integer is rounded down, so the range is extended for `high` to be drawn too.
    upper_bound = space.high + 1 if is_integer else space.high
    quantile = rng.random()
    if space.log:
        value = space.low * (upper_bound / space.low) ** quantile
    else:
        value = space.low + (upper_bound - space.low) * quantile

    if is_integer:
        return min(math.floor(value), space.high)
    rounded_value = float(f"{value:.4g}")
    return min(max(rounded_value, space.low), space.high)
