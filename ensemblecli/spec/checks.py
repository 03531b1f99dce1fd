"""Validation rules that span several keys of a spec.

They need neither the data nor the model libraries. Each `check_` function yields its problems.
"""

import graphlib
import math
import re
from collections.abc import Iterator
from datetime import datetime

from ensemblecli.errors import format_list, suggest_name
from ensemblecli.registry import MODEL_TYPES, find_registered_name, get_model_type
from ensemblecli.spec import metric_checks
from ensemblecli.spec.document import KeyPath, Problem
from ensemblecli.spec.parameters import check_parameter_names
from ensemblecli.spec.schema import (
    DOTTED_PATH_PATTERN,
    METHOD_KEYS,
    NAME_PATTERN,
    NAME_RULE,
    CvSpec,
    DataSpec,
    ModelSpec,
    Range,
    Search,
    Spec,
    Tune,
)

MAX_GRID_SIZE = 1000
MAX_ENSEMBLE_DEPTH = 6
RESERVED_NAMES = ("row", "repeat", "fold", "truth", "prediction", "weight")
"""The fixed columns of predictions.csv, which entries and the id column must not collide with."""

_COLUMN_TYPE_BY_KEY = frozendict(unit="number", decimal="number", date_format="date")
_CONFLICTING_CV_KEYS = frozendict(
    group=("time", "column"),
    time=("column", "repeats"),
    column=("repeats", "holdout"),
    holdout=("folds", "repeats", "test_size"),
)
_ALLOWED_BASE_KEYS = {"type", "params", "scale", "categories", "base"}
_BASE_KEY_HINTS = frozendict(
    early_stopping="Give the base a number of rounds instead. To average models that stop early, "
    "use the base as a model of its own, with `refit: false`.",
    search="Search the base as a model of its own, then write the parameters that it chose here.",
    device="Remove it: a base trains on the CPU.",
    disjoint="Remove it.",
)
_DEFAULT_BASE_KEY_HINT = "Move it to the enclosing model."


def iter_models(spec: Spec) -> Iterator[tuple[KeyPath, ModelSpec]]:
    """Yield the path and the spec of every model, meta-model and nested base model."""
    for name, model in spec.models.items():
        yield from _iter_with_bases(("models", name), model)
    for name, ensemble in spec.ensembles.items():
        yield from _iter_with_bases(("ensembles", name, "meta"), ensemble.meta)


def check_spec(spec: Spec, entry_names: list[str]) -> Iterator[Problem]:
    """Check everything that does not depend on the data.

    `entry_names` lists every declared entry, including invalid ones that are not in `spec`.
    """
    yield from _check_data(spec.data)
    yield from _check_cv(spec.cv)
    yield from metric_checks.check_metrics(spec, _iter_metric_references(spec))
    if spec.data.task:
        yield from check_task(spec, spec.data.task)
    for path, model in iter_models(spec):
        yield from _check_model(path, model)
        if get_model_type(model.type).keeps_rows and not spec.keep_rows:
            yield path, f"{model.type} keeps training rows, which `keep_rows: false` forbids."
    yield from _check_entry_names(spec)
    yield from _check_ensemble_keys(spec)
    if spec.models:  # Otherwise the names of the portfolio's entries are not known yet.
        yield from _check_entry_references(spec, entry_names)
        yield from _check_ensemble_graph(spec)


def check_task(spec: Spec, task: str) -> Iterator[Problem]:
    """Check that the metrics, models and ensembles support `task`.

    `task` is "binary", "multiclass", "regression", or "classification" before the data is read.
    """
    yield from metric_checks.check_metrics_for_task(spec, _iter_metric_references(spec), task)
    for path, model in iter_models(spec):
        if get_model_type(model.type).get_class_path(task) is None:
            yield (*path, "type"), f"{model.type} does not support a {task} task. Try `linear`."
        if model.nonnegative and task != "regression":
            yield (*path, "nonnegative"), "this is for a numeric target. Remove it."
        if model.calibrate and task == "regression":
            yield (*path, "calibrate"), "only probabilities are calibrated; this is regression."
    if spec.threshold and task in ("multiclass", "regression"):
        yield ("threshold",), f"a threshold needs two classes, and this task is {task}."

    if task == "regression":
        for name, ensemble in spec.ensembles.items():
            for key in ("calibrate", "inputs", "vote"):
                value = getattr(ensemble, key)
                if value not in (None, "probabilities", "soft", "median"):
                    yield ("ensembles", name, key), f"{value} needs classes; this is regression."


def _iter_with_bases(path: KeyPath, model: ModelSpec | None) -> Iterator[tuple[KeyPath, ModelSpec]]:
    while model:
        yield path, model
        path = (*path, "base")
        model = model.base


def _iter_metric_references(spec: Spec) -> Iterator[tuple[KeyPath, str]]:
    """Yield the path and the value of every key that names a metric."""
    for index, metric in enumerate(spec.metrics):
        yield ("metrics", index), metric if isinstance(metric, str) else metric.name
    if isinstance(spec.threshold, Tune):
        yield ("threshold", "tune"), spec.threshold.tune
    for name, ensemble in spec.ensembles.items():
        if ensemble.metric:
            yield ("ensembles", name, "metric"), ensemble.metric
    for path, model in iter_models(spec):
        if model.early_stopping and model.early_stopping.metric:
            yield (*path, "early_stopping", "metric"), model.early_stopping.metric
        if model.search and model.search.metric:
            yield (*path, "search", "metric"), model.search.metric


def _check_data(data_spec: DataSpec) -> Iterator[Problem]:
    if data_spec.features and data_spec.drop:
        yield ("data", "drop"), "give `features` or `drop`, not both."
    for name, column in data_spec.declared_types.items():
        for key, required_type in _COLUMN_TYPE_BY_KEY.items():
            if getattr(column, key) and column.type != required_type:
                yield ("data", "types", name, key), f"`{key}` requires `type: {required_type}`."


def _check_cv(cv: CvSpec) -> Iterator[Problem]:
    active_keys = {key for key in cv.model_fields_set if getattr(cv, key)}
    if not cv.named_group:
        active_keys.discard("group")
    if not cv.named_time:
        active_keys.discard("time")
    if cv.repeats == 1:
        active_keys.discard("repeats")
    for key, conflicting_keys in _CONFLICTING_CV_KEYS.items():
        for other_key in conflicting_keys:
            if key in active_keys and other_key in active_keys:
                message = f"`{other_key}` cannot be combined with `{key}`. Remove one."
                yield ("cv", other_key), message
    if cv.gap and not cv.named_time:
        yield ("cv", "gap"), "a gap needs `time`, the column that orders the rows."
    if cv.test_size and not cv.named_time:
        yield ("cv", "test_size"), "`test_size` needs `time`, the column that orders the rows."
    if isinstance(cv.holdout, str):
        if not cv.named_time:
            yield ("cv", "holdout"), "a date needs `time`, the column that orders the rows."
        try:
            datetime.fromisoformat(cv.holdout)
        except ValueError:
            yield ("cv", "holdout"), f"{cv.holdout!r} is not a valid date, such as 2024-04-01."


def _check_model(path: KeyPath, model: ModelSpec) -> Iterator[Problem]:
    if model.type not in MODEL_TYPES and not re.fullmatch(DOTTED_PATH_PATTERN, model.type):
        hint = suggest_name(model.type, MODEL_TYPES)
        yield (*path, "type"), f"there is no model type {model.type!r}. {hint}"
        return

    for key, message in check_parameter_names(model.type, model.params):
        yield (*path, "params", key), message
    if model.search:
        yield from _check_search((*path, "search"), model.type, model.search)
    yield from _check_model_keys(path, model)

    if model.base and not model.disjoint and not get_model_type(model.base.type).can_be_base:
        hint = "Use it as a model of its own, with `refit: false` to average its fold models."
        yield (*path, "base"), f"{model.base.type} cannot be a base. {hint}"
    is_booster = get_model_type(model.type).family == "booster"
    if model.categories == "native" and (not is_booster or model.pca):
        yield (*path, "categories"), "only boosters without `pca` take categories natively."
    if model.disjoint:
        yield from _check_disjoint_bagging(path, model)


def _check_model_keys(path: KeyPath, model: ModelSpec) -> Iterator[Problem]:
    """Check that each key suits the model's type, and its use as a base or a meta-model."""
    unsupported_keys = _find_unsupported_keys(model.type)
    is_base = len(path) > 2 and path[-1] == "base"
    is_meta = len(path) == 3 and path[0] == "ensembles"
    for key in model.model_dump(exclude_defaults=True):
        if key in unsupported_keys:
            message = f"{model.type} does not take `{key}`; it is for {unsupported_keys[key]}."
        elif is_base and key not in _ALLOWED_BASE_KEYS:
            hint = _BASE_KEY_HINTS.get(key, _DEFAULT_BASE_KEY_HINT)
            message = f"a base cannot have `{key}`. {hint}"
        elif is_meta and key in ("refit", "disjoint"):
            message = f"a meta-model is fitted once, on all its rows. Remove `{key}`."
        else:
            continue
        yield (*path, key), message


def _find_unsupported_keys(type_name: str) -> dict[str, str]:
    """Return each key that a model type does not support, with the types that do support it."""
    model_type = get_model_type(type_name)
    unsupported_keys = {}
    if not model_type.supports_base:
        unsupported_keys["base"] = "bagging and adaboost"
    if find_registered_name(type_name) != "bagging":
        unsupported_keys["disjoint"] = "bagging"
    if not model_type.supports_early_stopping:
        unsupported_keys["early_stopping"] = "boosters and networks"
    if not model_type.supports_device:
        names = [name for name in MODEL_TYPES if MODEL_TYPES[name].supports_device]
        unsupported_keys["device"] = format_list(names)
    return unsupported_keys


def _check_disjoint_bagging(path: KeyPath, model: ModelSpec) -> Iterator[Problem]:
    unused_names = model.params.keys() - {"n_estimators", "random_state"}
    if unused_names:
        message = f"disjoint bagging does not sample. Remove {format_list(unused_names)}."
        yield (*path, "disjoint"), message
    if model.search:
        yield (*path, "search"), "disjoint bagging has no search. Write a model for each value."
    if not model.refit:
        yield (*path, "refit"), "disjoint bagging has no fold models. Remove `refit`."


def _check_search(path: KeyPath, type_name: str, search: Search) -> Iterator[Problem]:
    for key, message in check_parameter_names(type_name, search.params):
        yield (*path, "params", key), message

    grid_size = 1
    for key, values in search.params.items():
        if not isinstance(values, Range):
            grid_size *= len(values)
        elif search.n is None:
            yield (*path, "params", key), "a range has no grid. Set `n`, the number of draws."
        elif not _is_valid_range(values):
            yield (*path, "params", key), "a range needs low <= high, and low > 0 with `log`."
    if search.n is None and grid_size > MAX_GRID_SIZE:
        message = f"this grid has {grid_size:,} points, and the limit is {MAX_GRID_SIZE:,}."
        yield path, f"{message} Set `n` to draw that many at random, such as `n: 30`."


def _is_valid_range(search_range: Range) -> bool:
    lower_limit = 0 if search_range.log else -math.inf
    return lower_limit < search_range.low <= search_range.high < math.inf


def _check_entry_names(spec: Spec) -> Iterator[Problem]:
    for section in ("models", "ensembles"):
        for name in getattr(spec, section):
            if not re.fullmatch(NAME_PATTERN, name):
                yield (section, name), NAME_RULE
            elif name in (*RESERVED_NAMES, spec.data.id):
                yield (section, name), f"{name!r} is a column of predictions.csv. Rename the entry."
    if spec.data.id in RESERVED_NAMES:
        yield ("data", "id"), f"{spec.data.id!r} is a column of predictions.csv. Rename the column."
    for name in sorted(spec.ensembles.keys() & spec.models):
        yield ("ensembles", name), "a model has this name already. Rename one."


def _check_ensemble_keys(spec: Spec) -> Iterator[Problem]:
    all_method_keys = set().union(*METHOD_KEYS.values())
    for name, ensemble in spec.ensembles.items():
        path = ("ensembles", name)
        if ensemble.meta and not ensemble.passthrough:
            for key in ("features", "bins", "categories"):
                if getattr(ensemble.meta, key):
                    hint = "Add `passthrough: true`, or remove it."
                    yield (*path, "meta", key), f"this meta-model receives no features. {hint}"
        if ensemble.vote == "majority" and spec.threshold:
            hint = "Use `vote: hard`, or remove `threshold`."
            yield (*path, "vote"), f"a majority's threshold is always one half. {hint}"
        unsupported_keys = all_method_keys - METHOD_KEYS[ensemble.method]
        for key in sorted(unsupported_keys & ensemble.model_fields_set):
            yield (*path, key), f"{ensemble.method} does not take `{key}`. Remove it."


def _check_entry_references(spec: Spec, entry_names: list[str]) -> Iterator[Problem]:
    """Check that `pick`, and each ensemble's `members` and `weights`, name declared entries."""
    if spec.pick and spec.pick not in entry_names:
        yield ("pick",), f"there is no entry {spec.pick!r}. {suggest_name(spec.pick, entry_names)}"
    for name, ensemble in spec.ensembles.items():
        yield from _check_members(name, ensemble.members or [], entry_names)
        yield from _check_weights(spec, name)


def _check_members(
    ensemble_name: str, members: list[str], entry_names: list[str]
) -> Iterator[Problem]:
    for index, member in enumerate(members):
        path = ("ensembles", ensemble_name, "members", index)
        if member not in entry_names:
            if "," in member:
                hint = f"Write a list: [{member}]."
            else:
                hint = suggest_name(member, entry_names)
            yield path, f"there is no entry {member!r}. {hint}"
        elif member in members[:index]:
            yield path, f"{member!r} is listed twice. Give it more weight instead."


def _check_weights(spec: Spec, ensemble_name: str) -> Iterator[Problem]:
    ensemble = spec.ensembles[ensemble_name]
    members = spec.get_members(ensemble_name)
    weights = ensemble.weights
    path = ("ensembles", ensemble_name, "weights")

    if ensemble.metric and not isinstance(weights, str):
        message = "only `weights: grid` or `greedy` uses a metric."
        yield ("ensembles", ensemble_name, "metric"), message
    if weights is not None and ensemble.vote == "median":
        yield path, "a median takes no weights. Remove them, or use `vote: soft`."
    if isinstance(weights, dict):
        for name in weights.keys() - members:
            yield (*path, name), f"{name!r} is not a member. {suggest_name(name, members)}"
        weights = list(weights.values())
    if isinstance(weights, list):
        if len(weights) != len(members):
            member_list = format_list(members)
            yield path, f"{len(weights)} weights for {len(members)} members ({member_list})."
        elif not any(weights):
            yield path, "every weight is 0. At least one must be positive."


def _check_ensemble_graph(spec: Spec) -> Iterator[Problem]:
    """Check that ensembles of ensembles form no cycle, and are not nested too deeply."""
    graph = {name: spec.get_members(name) for name in spec.ensembles}
    depths: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(graph).static_order():
            depths[name] = max((depths[member] + 1 for member in graph.get(name, ())), default=0)
            if depths[name] == MAX_ENSEMBLE_DEPTH + 1:
                message = f"ensembles may be nested at most {MAX_ENSEMBLE_DEPTH} deep."
                yield ("ensembles", name), message
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]  # graphlib lists each member before its ensemble.
        yield ("ensembles", cycle[0], "members"), f"members form a cycle: {' → '.join(cycle)}."
