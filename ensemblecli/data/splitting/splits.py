"""Outer folds, inner folds and holdout splits that respect a dataset's groups or time order."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone

import numpy as np
lazy from sklearn import model_selection

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.split_constraints import SplitConstraints
from ensemblecli.data.splitting.time_spans import TimeSpan, parse_time_span
from ensemblecli.errors import EnsError, format_count
from ensemblecli.hashing import compute_digest
from ensemblecli.memo import NULL_MEMO, Memo
from ensemblecli.spec.schema import CvSpec

DEFAULT_INNER_FOLDS = 5
_MIN_REUSED_FOLDS = 3
_MAX_REUSED_FOLDS = 10
"""The range of fold counts in which outer folds are reused as inner folds."""
_MAX_PREDEFINED_FOLDS = 1000
_MAX_STRATIFIED_GROUPS = 1000
"""`StratifiedGroupKFold` is slow on more groups, whose folds are nearly balanced without it."""
DETECTED_TIME_TEST_FRACTION = 0.5
"""The fraction of the rows that the test blocks cover if the time column was detected.

Earlier blocks would train on so few rows that their scores would be pessimistic.
"""
_GAP_TOO_LONG_MESSAGE = "cv.gap leaves a fold no rows to train on. Shorten it, or lower cv.folds."


class TooFewRowsError(EnsError):
    """A set of rows is too small to split under the dataset's constraints."""


@dataclass(frozen=True)
class Rows:
    """A sorted set of row indices that is compared and hashed by content."""

    index: np.ndarray = field(compare=False, repr=False)
    key: str
    """A digest of `index`."""
    folds: tuple[Rows, ...] = field(default=(), compare=False, repr=False)
    """The folds that partition these rows. Inner splits reuse them, so that fits are shared."""

    def __len__(self) -> int:
        return len(self.index)

    def filter(self, mask: np.ndarray) -> Rows:
        """Return the rows for which `mask`, a boolean array over the whole dataset, is true."""
        filtered_folds = [fold.filter(mask) for fold in self.folds]
        nonempty_folds = [fold for fold in filtered_folds if len(fold)]
        return Rows.from_index(self.index[mask[self.index]], nonempty_folds)

    @staticmethod
    def from_index(index: np.ndarray, folds: Sequence[Rows] = ()) -> Rows:
        """Create a row set from indices in any order."""
        index = np.sort(index).astype(np.int32)
        return Rows(index, compute_digest(index), tuple(folds))

    @staticmethod
    def concatenate(folds: Sequence[Rows]) -> Rows:
        """Return the union of the disjoint `folds`, which become its folds."""
        return Rows.from_index(np.concatenate([fold.index for fold in folds]), folds)


@dataclass(frozen=True)
class Split:
    """A training set and its test set."""

    train: Rows
    test: Rows


@dataclass(frozen=True)
class Folds:
    """The outer cross-validation splits of an experiment."""

    splits: tuple[Split, ...]
    """The splits of all repeats, ordered by repeat and then by fold."""
    repeat_count: int
    all_rows: Rows

    @property
    def fold_count(self) -> int:
        """The number of folds in one repeat."""
        return len(self.splits) // self.repeat_count

    @property
    def fingerprint(self) -> str:
        """A digest of the rows of every split."""
        keys = [rows.key for split in self.splits for rows in (split.train, split.test)]
        return compute_digest(*keys)

    @property
    def test_to_train_ratio(self) -> float:
        """The ratio of test rows to training rows, over all splits."""
        test_row_count = sum(len(split.test) for split in self.splits)
        train_row_count = sum(len(split.train) for split in self.splits)
        return test_row_count / train_row_count

    def describe_split(self, index: int) -> str:
        """Return the name of `splits[index]` for a message, such as `fold 2 of repeat 1`."""
        repeat, fold = divmod(index, self.fold_count)
        return f"fold {fold} of repeat {repeat}" if self.repeat_count > 1 else f"fold {fold}"


def make_outer_folds(data: Dataset, cv: CvSpec, memo: Memo = NULL_MEMO) -> Folds:
    """Split all rows of `data` as `cv` specifies."""
    index = np.arange(len(data))
    if cv.holdout:
        all_rows = Rows.from_index(index)
        if isinstance(cv.holdout, str):
            split = _split_at_date(data.constraints, cv.holdout)
        else:
            split = make_holdout(data, all_rows, cv.holdout, memo)
        return Folds((split,), repeat_count=1, all_rows=all_rows)

    constraints = data.constraints
    if constraints.has_predefined_folds:
        partitions = [_partition_by_label(index, np.asarray(constraints.groups))]
        _validate_predefined_fold_count(len(partitions[0]), cv)
    else:
        unit_count, unit_name = _count_units(data, index)
        if cv.folds > _compute_max_folds(constraints, unit_count):
            count_text = format_count(unit_count, unit_name)
            raise EnsError(f"{count_text} cannot fill {cv.folds} folds. Lower cv.folds.")
        if cv.test_size or constraints.time_column:
            partitions = [_partition_latest_rows(np.asarray(constraints.times), cv)]
        else:
            partitions = partition_rows(data, index, cv.folds, cv.repeats, memo)

    splits = [split for partition in partitions for split in _make_splits(data, partition)]
    if constraints.times is not None and len(splits) < cv.folds:
        raise EnsError(_GAP_TOO_LONG_MESSAGE)

    # A training set consists of `cv.folds - 1` folds, and `all_rows` of `cv.folds`.
    is_reusable_count = _MIN_REUSED_FOLDS < cv.folds <= _MAX_REUSED_FOLDS
    if is_reusable_count or constraints.times is not None or constraints.has_predefined_folds:
        return Folds(tuple(splits), cv.repeats, Rows.concatenate(partitions[0]))
    splits = [Split(replace(split.train, folds=()), split.test) for split in splits]
    return Folds(tuple(splits), cv.repeats, Rows.from_index(index))


def make_inner_folds(
    data: Dataset, rows: Rows, fold_count: int | None = None, memo: Memo = NULL_MEMO
) -> list[Split]:
    """Split `rows` into at most `fold_count` folds. None reuses `rows.folds` where possible."""
    if fold_count is None and _can_reuse_folds(data.constraints, len(rows.folds)):
        return _make_splits(data, rows.folds)

    unit_count, unit_name = _count_units(data, rows.index)
    _require_two_units(unit_count, unit_name)
    max_folds = _compute_max_folds(data.constraints, unit_count)
    fold_count = min(fold_count or DEFAULT_INNER_FOLDS, max_folds)
    partitions = partition_rows(data, rows.index, fold_count, repeat_count=1, memo=memo)
    return _make_splits(data, partitions[0])


def make_holdout(data: Dataset, rows: Rows, test_fraction: float, memo: Memo = NULL_MEMO) -> Split:
    """Split `rows` once, with about `test_fraction` of them in the test set."""
    index = rows.index
    constraints = data.constraints
    unit_count, unit_name = _count_units(data, index)
    _require_two_units(unit_count, unit_name)

    if constraints.times is not None:
        train_size = round(len(index) * (1 - test_fraction))
        blocks = _partition_by_time(constraints.times, index, [train_size])
        return _make_splits(data, blocks)[0]

    test_size = int(np.clip(np.ceil(test_fraction * unit_count), 1, unit_count - 1))
    if unit_name == "group":
        groups = np.asarray(constraints.groups)[index]
        shuffled_groups = np.random.RandomState(constraints.seed).permutation(np.unique(groups))
        is_test = np.isin(groups, shuffled_groups[:test_size])
        return Split(Rows.from_index(index[~is_test]), Rows.from_index(index[is_test]))

    strata = _compute_holdout_strata(data, index, test_size)

    def split_index() -> tuple[np.ndarray, ...]:
        train_and_test = model_selection.train_test_split(
            index, test_size=test_size, random_state=constraints.seed, stratify=strata
        )
        return tuple(train_and_test)

    memo_key = ("holdout", index, test_size, constraints.seed, strata)
    train_index, test_index = memo.get_or_compute(split_index, *memo_key)
    return Split(Rows.from_index(train_index), Rows.from_index(test_index))


def partition_rows(
    data: Dataset, index: np.ndarray, fold_count: int, repeat_count: int, memo: Memo
) -> list[list[Rows]]:
    """Return a partition of `index` into `fold_count` folds for each repeat.

    With times, it has `fold_count + 1` consecutive blocks, since the first is never a test set.
    """
    times = data.constraints.times
    if times is not None:
        block_size = len(index) // (fold_count + 1)
        cut_points = len(index) - block_size * np.arange(fold_count, 0, -1)
        return [_partition_by_time(times, index, cut_points)] * repeat_count
    assignments = _assign_folds(data, index, fold_count, repeat_count, memo)
    return [_partition_by_label(index, fold_numbers) for fold_numbers in assignments]


def assign_slices(constraints: SplitConstraints, rows: Rows, slice_count: int) -> np.ndarray:
    """Assign each row to one of up to `slice_count` slices that can be treated as independent."""
    if constraints.times is not None:
        times = constraints.times[rows.index]
        time_ranks = np.searchsorted(np.sort(times), times)
        return time_ranks * slice_count // len(rows)
    if constraints.groups is not None and not constraints.has_predefined_folds:
        _, group_codes = np.unique(constraints.groups[rows.index], return_inverse=True)
        return group_codes % slice_count
    return np.random.default_rng(constraints.seed).permutation(len(rows)) % slice_count


def _validate_predefined_fold_count(fold_count: int, cv: CvSpec) -> None:
    contradicts_spec = "folds" in cv.model_fields_set and fold_count != cv.folds
    if contradicts_spec or not 2 <= fold_count <= _MAX_PREDEFINED_FOLDS:
        raise EnsError(
            f"cv.column {cv.column!r} holds {format_count(fold_count, 'fold')}. It needs 2 to "
            f"{_MAX_PREDEFINED_FOLDS:,}, and cv.folds, if it is given, must agree."
        )


def _can_reuse_folds(constraints: SplitConstraints, fold_count: int) -> bool:
    """Return whether `fold_count` outer folds can serve as inner folds."""
    if constraints.times is not None:
        return fold_count >= 2
    min_folds = 2 if constraints.has_predefined_folds else _MIN_REUSED_FOLDS
    return min_folds <= fold_count <= _MAX_REUSED_FOLDS


def _count_units(data: Dataset, index: np.ndarray) -> tuple[int, str]:
    """Return the number and the name of the units in `index` that a split cannot divide."""
    constraints = data.constraints
    if constraints.times is not None:
        return len(np.unique(constraints.times[index])), "distinct time"
    if constraints.groups is not None:
        group_count = np.count_nonzero(np.bincount(constraints.groups[index]))
        # A single predefined fold is split by row.
        if group_count > 1 or not constraints.has_predefined_folds:
            return int(group_count), "group"
    return len(index), "row"


def _compute_max_folds(constraints: SplitConstraints, unit_count: int) -> int:
    # The earliest time can only be trained on.
    return unit_count if constraints.times is None else unit_count - 1


def _require_two_units(unit_count: int, unit_name: str) -> None:
    if unit_count < 2:
        raise TooFewRowsError(
            f"A training set has only {format_count(unit_count, unit_name)}, too few for the inner "
            "split that stacking, weight search, parameter search, calibration and early stopping "
            "need. Change cv.folds, or add data."
        )


def _compute_strata(data: Dataset, index: np.ndarray) -> np.ndarray:
    """Return the labels to stratify `index` by. Inner splits ignore the class of weight-0 rows."""
    if data.weight is None or len(index) == len(data) or data.target.is_regression:
        return data.y[index]
    return np.where(data.weight[index] > 0, data.y[index], 0)


def _compute_holdout_strata(data: Dataset, index: np.ndarray, test_size: int) -> np.ndarray | None:
    """Return the `stratify` argument of `train_test_split`, or None if it cannot stratify."""
    if not data.target.classes:
        return None
    # `train_test_split` rejects a stratum of one row, and a set with fewer rows than strata.
    strata = _compute_strata(data, index)
    stratum_sizes = np.bincount(strata)
    strata = np.where(stratum_sizes[strata] < 2, stratum_sizes.argmax(), strata)
    if min(test_size, len(index) - test_size) < len(np.unique(strata)):
        return None
    return strata


def _assign_folds(
    data: Dataset, index: np.ndarray, fold_count: int, repeat_count: int, memo: Memo
) -> np.ndarray:
    """Return the fold number of each row, of shape `(repeat_count, len(index))`."""
    constraints = data.constraints
    strata = _compute_strata(data, index) if data.target.classes else None
    can_stratify = strata is not None and np.bincount(strata).max() >= fold_count
    unit_count, unit_name = _count_units(data, index)
    groups = np.asarray(constraints.groups)[index] if unit_name == "group" else None
    has_many_entities = constraints.entity and unit_count > _MAX_STRATIFIED_GROUPS

    if groups is None:
        splitter_name = "StratifiedKFold" if can_stratify else "KFold"
    elif can_stratify and (constraints.groups_duplicates or has_many_entities):
        # The groups are many and small, so each is represented by its first row.
        unique_groups = np.unique_all(groups)
        first_rows = index[unique_groups.indices]
        ungrouped_data = replace(data, constraints=SplitConstraints(constraints.seed))
        group_folds = _assign_folds(ungrouped_data, first_rows, fold_count, repeat_count, memo)
        return group_folds[:, unique_groups.inverse_indices]
    elif can_stratify and 2 * fold_count <= unit_count <= _MAX_STRATIFIED_GROUPS:
        splitter_name = "StratifiedGroupKFold"
    else:
        splitter_name = "GroupKFold"

    def run_splitter() -> np.ndarray:
        assignments = np.empty((repeat_count, len(index)), np.min_scalar_type(fold_count))
        random_state = np.random.RandomState(constraints.seed)
        splitter_class = getattr(model_selection, splitter_name)
        splitter = splitter_class(fold_count, shuffle=True, random_state=random_state)
        # scikit-learn warns about rare classes, which `ens` reports in a notice.
        with warnings.catch_warnings(action="ignore"):
            for fold_numbers in assignments:
                for fold, (_, test_positions) in enumerate(splitter.split(index, strata, groups)):
                    fold_numbers[test_positions] = fold
        return assignments

    splitter_key = (splitter_name, fold_count, repeat_count, constraints.seed)
    return memo.get_or_compute(run_splitter, *splitter_key, len(index), strata, groups)


def _partition_by_label(index: np.ndarray, labels: np.ndarray) -> list[Rows]:
    """Return the rows of each distinct label, in ascending order of the labels."""
    order = np.argsort(labels, kind="stable")
    boundaries = np.flatnonzero(np.diff(labels[order])) + 1
    return [Rows.from_index(rows) for rows in np.split(index[order], boundaries)]


def _partition_by_time(
    times: np.ndarray, index: np.ndarray, cut_points: Sequence[int] | np.ndarray
) -> list[Rows]:
    """Cut `index` into consecutive blocks near `cut_points`, which are positions in time order.

    Each cut moves to the nearest unused boundary between two distinct times.
    """
    sorted_times = np.sort(times[index])
    boundaries = np.flatnonzero(np.diff(sorted_times)) + 1
    start_times = []
    first_unused = 0
    for cut_number, cut_point in enumerate(cut_points, start=1):
        # Reserve one boundary for each later cut.
        later_cut_count = len(cut_points) - cut_number
        candidates = boundaries[first_unused : len(boundaries) - later_cut_count]
        nearest_index = first_unused + int(abs(candidates - cut_point).argmin())
        start_times.append(sorted_times[boundaries[nearest_index]])
        first_unused = nearest_index + 1
    block_numbers = np.searchsorted(start_times, times[index], side="right")
    return _partition_by_label(index, block_numbers)


def _partition_latest_rows(times: np.ndarray, cv: CvSpec) -> list[Rows]:
    """Return a block of early rows, then `cv.folds` test blocks that end at the last time."""
    index = np.arange(len(times))
    remaining_block_counts = np.arange(cv.folds, 0, -1)
    too_long_message = (
        f"{cv.folds} test blocks of cv.test_size {cv.test_size} leave no rows to train on. "
        "Lower cv.test_size or cv.folds."
    )
    if not isinstance(cv.test_size, str):
        block_size = cv.test_size or DETECTED_TIME_TEST_FRACTION * len(times) / cv.folds
        if block_size * cv.folds >= len(times):
            raise EnsError(too_long_message)
        return _partition_by_time(times, index, len(times) - block_size * remaining_block_counts)

    span = parse_time_span(cv.test_size)
    last_time = times.max()
    end_times = [span.subtract_from(last_time, int(count)) for count in remaining_block_counts]
    block_numbers = np.searchsorted(end_times, times, side="left")
    block_sizes = np.bincount(block_numbers)
    if not block_sizes[0]:
        raise EnsError(too_long_message)
    if not block_sizes.all():
        raise EnsError(
            f"With cv.test_size {cv.test_size}, fold {block_sizes.argmin() - 1} has no rows to "
            "test on. Lengthen cv.test_size, or give it as a number of rows."
        )
    return _partition_by_label(index, block_numbers)


def _split_at_date(constraints: SplitConstraints, date_text: str) -> Split:
    """Return the split that tests on the rows from the ISO date `date_text` onward."""
    times = np.asarray(constraints.times)
    zone = timezone(timedelta(seconds=constraints.utc_offset))
    start = datetime.fromisoformat(date_text)
    is_test = times >= start.replace(tzinfo=start.tzinfo or zone).timestamp()
    if is_test.all() or not is_test.any():
        epoch = datetime.fromtimestamp(0, zone)
        first_date = (epoch + timedelta(seconds=times.min())).date()
        last_date = (epoch + timedelta(seconds=times.max())).date()
        raise EnsError(
            f"cv.holdout {date_text} leaves no rows to {'train' if is_test.all() else 'test'} on. "
            f"Choose a date after {first_date}, and no later than {last_date}."
        )
    blocks = _partition_by_label(np.arange(len(times)), is_test.astype(np.intp))
    return _make_time_splits(constraints, blocks)[0]


def _make_splits(data: Dataset, folds: Sequence[Rows]) -> list[Split]:
    """Return splits that test on each fold and train on the others, or on earlier ones."""
    if data.constraints.times is not None:
        return _make_time_splits(data.constraints, folds)
    splits = []
    for fold_number, test in enumerate(folds):
        other_folds = [*folds[:fold_number], *folds[fold_number + 1 :]]
        splits.append(Split(Rows.concatenate(other_folds), test))
    return splits


def _make_time_splits(constraints: SplitConstraints, blocks: Sequence[Rows]) -> list[Split]:
    """Return expanding-window splits, omitting those in which the gap leaves no training rows."""
    times = np.asarray(constraints.times)
    splits = []
    for block_number, test in enumerate(blocks[1:], start=1):
        past_indices = [block.index for block in blocks[:block_number]]
        if constraints.gap_rows:
            past_times = np.sort(times[np.concatenate(past_indices)])
            cutoff_time = past_times[max(len(past_times) - constraints.gap_rows, 0)]
        else:
            gap = TimeSpan(constraints.gap_seconds, constraints.gap_months)
            cutoff_time = gap.subtract_from(times[test.index].min())

        train_indices = [index[times[index] < cutoff_time] for index in past_indices]
        train_blocks = [Rows.from_index(index) for index in train_indices if len(index)]
        if train_blocks:
            splits.append(Split(Rows.concatenate(train_blocks), test))
    if not splits:
        raise TooFewRowsError(_GAP_TOO_LONG_MESSAGE)
    return splits
