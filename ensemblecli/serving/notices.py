"""Notices about the private data and the dependencies in a model file, for those who share it."""

import json
from collections.abc import Iterator

from ensemblecli.fitted.ensemble import iter_operators
from ensemblecli.fitted.native import NativeOperator
from ensemblecli.fitted.saved_model import SavedModel
from ensemblecli.operators.distances import InstanceBasedOperator


def list_native_operators(saved: SavedModel) -> list[NativeOperator]:
    """List the operators of `saved` that need their library to run."""
    operators = iter_operators(saved.fitted_entry)
    return [operator for operator in operators if isinstance(operator, NativeOperator)]


def list_custom_classes(saved: SavedModel) -> list[str]:
    """List the qualified names of the classes that must be trusted to load `saved`."""
    class_names: set[str] = set()
    for operator in list_native_operators(saved):
        class_names.update(operator.backend.list_untrusted_types(operator.content))
    return sorted(class_names)


def generate_sharing_notices(saved: SavedModel) -> Iterator[str]:
    """Yield notices about stored training rows, required libraries and custom classes."""
    operators = iter_operators(saved.fitted_entry)
    if any(isinstance(operator, InstanceBasedOperator) for operator in operators):
        yield (
            "This file holds training rows, in a kernel model or in nearest neighbors. If they "
            'must stay private, fit again with `settings=["keep_rows=false"]`.'
        )

    requirements = {
        (operator.backend.name, operator.reason) for operator in list_native_operators(saved)
    }
    for library, reason in sorted(requirements):
        yield f"This model needs {library} to predict, for {reason}. It may hold training rows."

    class_names = list_custom_classes(saved)
    if class_names:
        yield f"Open it with `trust={json.dumps(class_names)}`."
