"""The backends, each of which holds all the code that is specific to one library.

Importing a backend is fast, because it imports its library only on first use.
"""

from functools import cache
from importlib.metadata import version
from typing import Any

from ensemblecli.models.backends.base import Backend
from ensemblecli.registry import CUSTOM_BACKEND, MODEL_TYPES, get_model_type, import_backend
from ensemblecli.spec.schema import ModelSpec


def get_model_backend(model: ModelSpec) -> Backend:
    """Return the backend that builds and trains `model`."""
    return import_backend(get_model_type(model.type).backend)


@cache
def list_backends() -> tuple[Backend, ...]:
    """Return the backends of the registered model types, in registry order."""
    module_names = dict.fromkeys(model_type.backend for model_type in MODEL_TYPES.values())
    return tuple(map(import_backend, module_names))


def get_estimator_backend(estimator: Any) -> Backend:
    """Return the backend that predicts with the trained `estimator` and serializes it."""
    for backend in list_backends():
        if backend.is_native_estimator(estimator):
            return backend
    return import_backend(CUSTOM_BACKEND)


@cache
def get_library_versions() -> dict[str, str]:
    """Return the version of each distribution that can affect the result of a fit."""
    return {
        "ensemblecli": version("ensemblecli"),
        **{backend.name: backend.get_version() for backend in list_backends()},
        "numpy": version("numpy"),
        "scipy": version("scipy"),
    }
