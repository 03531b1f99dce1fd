"""Resolution of the parameter names in a spec to the canonical names that backends read.

`checks.locate_key` maps a canonical name back to the key in the spec.
"""

from collections.abc import Mapping
from typing import Any

from ensemblecli.models.backends import get_model_backend
from ensemblecli.spec.parameters import canonicalize_params
from ensemblecli.spec.schema import ModelSpec


def resolve_parameters(model: ModelSpec, overrides: Mapping[str, Any] = frozendict()) -> ModelSpec:
    """Return `model` with canonical parameter names, also in its base.

    `overrides` are the values of one search candidate. Every model that is planned or fitted has
    passed through this function.
    """
    spec_params = canonicalize_params(model.type, model.params)
    override_params = canonicalize_params(model.type, dict(overrides))
    params = get_model_backend(model).add_implied_parameters(model, spec_params | override_params)
    base = resolve_parameters(model.base) if model.base else None
    return model.replace(params=params, base=base)
