"""Detection of a column that identifies the entity of each row, such as a patient or a customer.

A model that is trained on some rows of an entity can recognize its other rows, so they must all be
in one fold. An ordinary category, such as a city, is a feature and must not affect the folds.

The evidence is how alike the rows of one value are, in the target and in the other columns, against
chance, and whether the groups are many and small. Each statistic is a mean over rows, so no single
row decides.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblecli.data.columns.labels import is_null_label
from ensemblecli.data.splitting.clustering import (
    MAX_SMALL_GROUP_SIZE,
    MIN_Z_SCORE,
    Clustering,
    GroupSample,
    measure_clustering,
)
from ensemblecli.data.splitting.entity_names import NameKind, classify_name
from ensemblecli.data.splitting.explained_variance import compute_explained_variance
from ensemblecli.parsing.raw_table import RawColumn, RawTable

_MIN_NAMED_ENTITIES = 10
_MIN_UNNAMED_ENTITIES = 20
_MIN_NAMED_REPEATED_FRACTION = 0.05
_MIN_UNNAMED_REPEATED_FRACTION = 0.7
"""If more rows are the only one of their value, the rows were sampled one by one."""
_MAX_SIZE_SKEW = 2.5
"""The largest ratio of a row's mean group size to a group's. Popularity is more skewed."""
_MAX_SIZE_DISPERSION = 1.4
"""The largest ratio of the variance of group sizes to their mean. A Poisson's is 1."""
_MIN_ADJACENT_FRACTION = 0.3
_MAX_GROUP_SIZE = 25
"""A value with more rows is a level that a model can learn, unless its name says otherwise."""
_MIN_TARGET_VARIANCE_FRACTION = 0.1
"""A grouping that explains less of the target's variance hardly inflates a score."""
_MAX_NULL_LABEL_LENGTH = 5
_SCREENING_ROWS = 2000
_MAX_SAMPLE_ROWS = 10_000
_MIN_SAMPLE_VALUES = 100


@dataclass(frozen=True)
class EntityColumn:
    """A column whose repeated values may identify entities."""

    column: str
    codes: np.ndarray
    """The entity code of each row."""
    predicts_target: bool
    """Whether an entity's rows are similar enough that splitting them would inflate scores."""
    may_be_measurement: bool = False
    """Whether it may be a number that is constant for each entity, and so should stay a feature."""


def encode_entities(raw_column: RawColumn) -> np.ndarray:
    """Return the entity code of each row. Each row with a missing id gets a unique code."""
    texts, codes = raw_column.dictionary_encoding

    # `is_null_label` runs in Python, so it is applied only to short texts that are not digits.
    lengths = pc.utf8_length(texts)
    is_short = pc.less_equal(lengths, _MAX_NULL_LABEL_LENGTH).to_numpy(zero_copy_only=False)
    is_decimal = pc.ascii_is_decimal(texts).to_numpy(zero_copy_only=False)
    candidate_codes = np.flatnonzero(is_short & ~is_decimal)
    candidates = zip(candidate_codes, texts.take(candidate_codes).to_pylist(), strict=True)
    null_codes = [code for code, text in candidates if is_null_label(text)]

    unique_codes = len(texts) + np.arange(len(codes))
    return np.where(np.isin(codes, null_codes), unique_codes, codes)


def find_entities(
    table: RawTable, names: Sequence[str], y_true: np.ndarray, class_count: int
) -> Iterator[EntityColumn]:
    """Yield the columns among `names` that hold repeated ids. `class_count` is 0 for regression."""
    for name in names:
        raw_column = table[name]
        name_kind = classify_name(name)
        if _has_fractional_values(raw_column):
            continue
        if name_kind is not NameKind.ENTITY and _has_large_groups(raw_column):
            continue

        sizes, sample = _sample_repeated_values(raw_column)
        if not _has_entity_sizes(sizes, name_kind):
            continue
        fraction, z_score = compute_explained_variance(
            sample.codes, y_true[sample.rows], class_count
        )
        predicts_target = z_score > MIN_Z_SCORE and fraction >= _MIN_TARGET_VARIANCE_FRACTION

        has_small_groups = _compute_row_mean_size(sizes) <= MAX_SMALL_GROUP_SIZE
        if name_kind is NameKind.ENTITY or (name_kind is NameKind.ID and has_small_groups):
            yield EntityColumn(name, encode_entities(raw_column), predicts_target)
        elif predicts_target and _has_unnamed_entity_sizes(sizes):
            other_columns = [table[other_name] for other_name in names if other_name != name]
            clustering = measure_clustering(raw_column, other_columns, sample, y_true)
            if clustering is Clustering.NONE:
                continue
            codes = encode_entities(raw_column)
            is_entity = clustering is Clustering.STRONG or _is_sampled_by_group(codes, sizes)
            may_be_measurement = not raw_column.is_text and name_kind is not NameKind.ID
            yield EntityColumn(name, codes, is_entity, may_be_measurement)


def _has_fractional_values(raw_column: RawColumn) -> bool:
    if not pa.types.is_floating(raw_column.values.type):
        return False
    values = raw_column.values[:_SCREENING_ROWS].to_numpy()
    return bool((values > np.floor(values)).any())


def _has_large_groups(raw_column: RawColumn) -> bool:
    """Rule out most categories from a few rows, which have few values or many equal pairs."""
    row_count = len(raw_column)
    step = row_count // _SCREENING_ROWS + 1
    values = raw_column.values.take(np.arange(0, row_count, step)).drop_null()
    sizes = values.value_counts().field("counts").to_numpy()
    if len(sizes) < _MIN_NAMED_ENTITIES:
        return True
    # The median ignores a missing token, which may be the one frequent value.
    return bool((np.median(sizes) - 1) * step > 2 * _MAX_GROUP_SIZE)


def _sample_repeated_values(raw_column: RawColumn) -> tuple[np.ndarray, GroupSample]:
    """Return the number of rows of every value, and a sample of those that repeat."""
    if raw_column.is_text:
        codes = encode_entities(raw_column)
    else:  # Casting numbers to text would take most of the time.
        indices = raw_column.values.combine_chunks().dictionary_encode().indices
        codes = indices.fill_null(-1).to_numpy()
        codes = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)

    sizes = np.bincount(codes)
    is_sampled = sizes > 1
    repeated_codes = np.flatnonzero(is_sampled)
    repeated_row_count = int(sizes[is_sampled].sum())
    max_step = len(repeated_codes) // _MIN_SAMPLE_VALUES
    step = min(repeated_row_count // _MAX_SAMPLE_ROWS, max_step) + 1
    is_sampled[:] = False
    is_sampled[repeated_codes[::step]] = True
    rows = np.flatnonzero(is_sampled[codes])
    return sizes[sizes > 0], GroupSample.from_codes(codes[rows], rows)


def _compute_row_mean_size(sizes: np.ndarray) -> float:
    """Return the mean over the rows of the size of their group."""
    return float((sizes**2).sum() / sizes.sum())


def _has_entity_sizes(sizes: np.ndarray, name_kind: NameKind) -> bool:
    """Return whether enough values repeat, and are not so frequent that they are levels."""
    repeated_sizes = sizes[sizes > 1]
    if len(repeated_sizes) < _MIN_NAMED_ENTITIES:
        return False
    if repeated_sizes.sum() < _MIN_NAMED_REPEATED_FRACTION * sizes.sum():
        return False
    if name_kind is NameKind.ENTITY:
        return True
    max_size = MAX_SMALL_GROUP_SIZE if name_kind is NameKind.CATEGORY else _MAX_GROUP_SIZE
    return _compute_row_mean_size(sizes) <= max_size


def _has_unnamed_entity_sizes(sizes: np.ndarray) -> bool:
    """Return whether the rows look sampled by entity: many groups, of similar small sizes."""
    repeated_sizes = sizes[sizes > 1]
    row_mean_size = _compute_row_mean_size(sizes)
    return bool(
        len(repeated_sizes) >= max(_MIN_UNNAMED_ENTITIES, 1.5 * row_mean_size)
        and repeated_sizes.sum() >= _MIN_UNNAMED_REPEATED_FRACTION * sizes.sum()
        and row_mean_size <= _MAX_SIZE_SKEW * sizes.mean()
    )


def _is_sampled_by_group(codes: np.ndarray, sizes: np.ndarray) -> bool:
    """Return False for scattered rows of unequally popular values, such as neighborhoods."""
    are_adjacent = np.mean(codes[1:] == codes[:-1]) > _MIN_ADJACENT_FRACTION
    return bool(are_adjacent or sizes.var() <= _MAX_SIZE_DISPERSION * sizes.mean())
