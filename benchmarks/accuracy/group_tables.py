"""Simulated tables with and without entities and duplicate rows, for default_folds.py.

A scenario maps a random generator and a row count to a training table, and to a table from the
deployment that it implies: new entities, but the same levels of a category.
"""

import string
from functools import partial

import numpy as np
import pandas as pd

FEATURE_COUNT = 4
DEPLOYMENT_ROW_COUNT = 3000


def make_name(rng):
    return "".join(rng.choice(list(string.ascii_lowercase), 7))


def build_table(names, features, keys, y):
    table = pd.DataFrame(features.round(3), columns=names[:-1])
    if keys is not None:
        table[names[-1]] = keys
    return table.assign(y=y.round(3))


def simulate_entities(rng, row_count, *, strength, feature_noise, sizes, key_type="text"):
    """Draw entities with an effect of `strength`, and with `sizes` rows: a range, or a mean."""
    names = [make_name(rng) for _ in range(FEATURE_COUNT + 1)]
    is_shuffled = rng.random() < 0.5

    def draw_table(row_count):
        if isinstance(sizes, tuple):
            entity_sizes = rng.integers(*sizes, endpoint=True, size=row_count)
        else:
            entity_sizes = rng.geometric(1 / sizes, row_count)
        entities = np.repeat(np.arange(row_count), entity_sizes)[:row_count]
        features = rng.normal(size=(row_count, FEATURE_COUNT))[entities]
        features += feature_noise * rng.normal(size=features.shape)
        effects = strength * rng.normal(size=row_count)[entities]
        y = features[:, 0] + effects + rng.normal(size=row_count)

        keys = rng.choice(10**8, row_count, replace=False)[entities]
        if key_type == "text":
            keys = [f"k{key}" for key in keys]
        table = build_table(names, features, keys, y)
        return table.sample(frac=1, random_state=rng) if is_shuffled else table

    return draw_table(row_count), draw_table(DEPLOYMENT_ROW_COUNT)


def simulate_category(rng, row_count, *, rows_per_level, is_skewed=False, attribute_count=0):
    """Draw independent rows, in which `attribute_count` features are constant for each level."""
    names = [make_name(rng) for _ in range(FEATURE_COUNT + 1)]
    level_count = max(row_count // rows_per_level, 2)
    popularity = 1 / np.arange(1, level_count + 1) if is_skewed else np.ones(level_count)
    effects = 2 * rng.normal(size=level_count)
    attributes = rng.normal(size=(level_count, attribute_count))

    def draw_table(row_count):
        levels = rng.choice(level_count, row_count, p=popularity / popularity.sum())
        features = rng.normal(size=(row_count, FEATURE_COUNT))
        features[:, :attribute_count] = attributes[levels]
        y = features[:, -1] + effects[levels] + rng.normal(size=row_count)
        return build_table(names, features, [f"c{level}" for level in levels], y)

    return draw_table(row_count), draw_table(DEPLOYMENT_ROW_COUNT)


def simulate_measurements(rng, row_count, *, resolution):
    """Draw independent rows, whose features are correlated and rounded to integers."""
    names = [make_name(rng) for _ in range(FEATURE_COUNT + 1)]

    def draw_table(row_count):
        factor = rng.normal(size=(row_count, 1))
        features = factor + 0.3 * rng.normal(size=(row_count, FEATURE_COUNT))
        y = 2 * factor[:, 0] + rng.normal(size=row_count)
        return build_table(names, (resolution * features).round().astype(int), None, y)

    return draw_table(row_count), draw_table(DEPLOYMENT_ROW_COUNT)


def simulate_correlated_categories(rng, row_count):
    """Draw independent rows, most of which are equal to others by chance."""
    names = [make_name(rng) for _ in range(2)]
    targets = rng.integers(20, size=25) + 0.5

    def draw_table(row_count):
        first = rng.integers(25, size=row_count)
        second = np.where(rng.random(row_count) < 0.97, first, rng.integers(25, size=row_count))
        y = targets[first] + 5 * (rng.random(row_count) < 0.2)
        table = pd.DataFrame(dict(zip(names, (first, second), strict=True))).map("c{}".format)
        return table.assign(y=y)

    return draw_table(row_count), draw_table(DEPLOYMENT_ROW_COUNT)


def simulate_duplicates(rng, row_count, *, fraction):
    """Make a `fraction` of the rows duplicates of others."""
    unique_count = round(row_count * (1 - fraction))
    table, deployment = simulate_measurements(rng, unique_count, resolution=1000)
    duplicates = table.sample(row_count - unique_count, replace=True, random_state=rng)
    return pd.concat([table, duplicates]).sample(frac=1, random_state=rng), deployment


INDEPENDENT_SCENARIOS = {
    "category_40_rows": partial(simulate_category, rows_per_level=40),
    "category_10_rows": partial(simulate_category, rows_per_level=10),
    "category_4_rows": partial(simulate_category, rows_per_level=4),
    "category_with_attributes": partial(simulate_category, rows_per_level=40, attribute_count=2),
    "skewed_category_with_attributes": partial(
        simulate_category, rows_per_level=8, is_skewed=True, attribute_count=2
    ),
    "coarse_integers": partial(simulate_measurements, resolution=2),
    "fine_integers": partial(simulate_measurements, resolution=40),
    "correlated_categories": simulate_correlated_categories,
}
SCENARIOS = INDEPENDENT_SCENARIOS | {
    "strong_entities": partial(simulate_entities, strength=3, feature_noise=0.05, sizes=(4, 8)),
    "weak_entities": partial(simulate_entities, strength=0.7, feature_noise=0.3, sizes=(2, 10)),
    "large_entities": partial(simulate_entities, strength=2, feature_noise=0.3, sizes=(8, 14)),
    "numbered_entities": partial(
        simulate_entities, strength=2, feature_noise=0.1, sizes=(3, 6), key_type="number"
    ),
    "entities_with_unlike_rows": partial(
        simulate_entities, strength=3, feature_noise=3, sizes=(4, 5)
    ),
    "entities_of_skewed_sizes": partial(simulate_entities, strength=2, feature_noise=0.1, sizes=4),
    "duplicates_20": partial(simulate_duplicates, fraction=0.2),
    "duplicates_60": partial(simulate_duplicates, fraction=0.6),
}
