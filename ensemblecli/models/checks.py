"""Checks of a model's spec that need its library or the dataset. They run before any training."""

from collections.abc import Iterator, Sequence
from functools import partial

from ensemblecli.data.dataset import Dataset
from ensemblecli.errors import format_list, suggest_name
from ensemblecli.memo import Memo
from ensemblecli.models.backends import get_model_backend
from ensemblecli.registry import find_registered_name, get_model_type
from ensemblecli.spec.document import KeyPath, Problem
from ensemblecli.spec.parameters import MANAGED_PARAMETERS, get_alias_map
from ensemblecli.spec.schema import ModelSpec

QUADRATIC_NOTICE_ROWS = 50_000
"""The row count from which a model with quadratic run time gets a notice."""
MAX_SVM_ROWS = 500_000


def check_model(
    path: KeyPath, model: ModelSpec, variants: Sequence[ModelSpec], data: Dataset
) -> Iterator[Problem]:
    """Yield the problems of the model at `path` in the spec.

    `variants` are the candidates of the model's search, or the model alone, with canonical
    parameter names.
    """
    for key_path, message in _check_variants(variants, data.target.task):
        yield locate_key(path, model, key_path), message

    is_svm = find_registered_name(model.type) == "svm"
    if is_svm and len(data) >= MAX_SVM_ROWS and path[-1] != "base":
        message = (
            f"a kernel SVM would take days on {len(data):,} rows (the limit is {MAX_SVM_ROWS:,}). "
            "Use linear_svm, or bag it with `disjoint: true`."
        )
        yield (*path, "type"), message


def locate_key(path: KeyPath, model: ModelSpec, key_path: KeyPath) -> KeyPath:
    """Return the path in the spec of `key_path`, which is relative to the model at `path`.

    `key_path` has a parameter's canonical name. The spec may set that parameter under an alias,
    in `search.params`, or in the model's base.
    """
    if key_path[0] != "params" or len(key_path) == 1:
        return (*path, *key_path)

    canonical_name = key_path[1]
    alias_map = get_alias_map(model.type)
    search_params = model.search.params if model.search else {}
    for section, names in [(("search", "params"), search_params), (("params",), model.params)]:
        for name in names:
            if alias_map.get(name, name) == canonical_name:
                return (*path, *section, name)

    if model.base:
        return locate_key((*path, "base"), model.base, key_path)
    return (*path, "params")


def _check_variants(variants: Sequence[ModelSpec], task: str) -> list[Problem]:
    """Return the problems of the first invalid variant, or else any ineffective parameters."""
    for variant in variants:
        problems = list(_check_variant(variant, task))
        if problems:
            return problems
    return list(_check_parameter_conditions(variants, task))


def _check_variant(model: ModelSpec, task: str) -> Iterator[Problem]:
    backend = get_model_backend(model)
    blocking_problems = list(backend.check_class(model, task))
    if not blocking_problems:
        blocking_problems = list(_check_parameter_names(model, task))
    if blocking_problems:
        yield from blocking_problems
        return

    yield from _check_round_count(model)
    if model.early_stopping and not model.refit and backend.uses_dart(model):
        message = (
            "DART reweights earlier trees in later rounds, so it cannot be truncated to its best "
            "round. Remove `early_stopping`, or `refit: false`."
        )
        yield ("early_stopping",), message

    try:
        yield from backend.check_parameters(model, task)
    except Exception as error:  # A custom class's constructor can raise anything.
        yield ("params",), backend.format_error(error)


def _check_round_count(model: ModelSpec) -> Iterator[Problem]:
    parameter = get_model_type(model.type).rounds_parameter
    if parameter is None:
        return
    round_count = model.params.get(parameter)
    if round_count is not None and (type(round_count) is not int or round_count < 1):
        yield ("params", parameter), f"{round_count!r} is not a positive integer."


def _check_parameter_names(model: ModelSpec, task: str) -> Iterator[Problem]:
    """Check the names against the class for `task`, since classifier and regressor differ."""
    backend = get_model_backend(model)
    accepted_names = backend.list_accepted_parameters(model, task)
    if accepted_names is None:
        return

    class_name = backend.get_estimator_class(model, task).__name__
    for name in model.params:
        if name not in accepted_names:
            alternative = backend.suggest_alternative(model, task, name)
            hint = alternative or suggest_name(name, accepted_names)
            yield ("params", name), f"{class_name} has no parameter {name!r}. {hint}"


def _check_parameter_conditions(variants: Sequence[ModelSpec], task: str) -> Iterator[Problem]:
    """Yield a problem for each parameter that is set but has no effect in any variant."""
    backend = get_model_backend(variants[0])
    for name, condition in backend.conditions.items():
        unset_values = (None, backend.neutral_values.get(name))
        param_sets = [
            variant.params for variant in variants if variant.params.get(name) not in unset_values
        ]
        if param_sets and not any(condition.predicate(params, task) for params in param_sets):
            yield ("params", name), f"{name} works only with {condition.description}. Remove it."


def generate_model_notices(name: str, model: ModelSpec, data: Dataset, memo: Memo) -> Iterator[str]:
    """Yield notices about ignored parameters, unsupported row weights and long training times."""
    managed_names = [key for key in model.params if key in MANAGED_PARAMETERS]
    if managed_names and find_registered_name(model.type):
        yield (
            f"{name}: ens sets {format_list(managed_names)} itself, "
            "so the spec's value is not needed."
        )

    if data.weight is not None and not _supports_weights(model, data.target.task, memo):
        yield f"{name} ({model.type}) cannot take row weights, so it is trained without them."

    if get_model_type(model.type).is_quadratic and len(data) >= QUADRATIC_NOTICE_ROWS:
        yield (
            f"{name} ({model.type}) is quadratic in the number of rows, "
            "and may take hours on this dataset."
        )


def _supports_weights(model: ModelSpec, task: str, memo: Memo) -> bool:
    """Query the backend through `memo`, so that a cached run need not import the library."""
    query_backend = partial(get_model_backend(model).supports_weights, model, task)
    return memo.get_or_compute(query_backend, "takes weights", model, task)
