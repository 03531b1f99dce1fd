"""Edits to the entries of a spec: adding base models, and removing ensemble members."""

from ensemblecli.spec.schema import EnsembleSpec, ModelSpec, Spec


def get_member_weights(spec: Spec, name: str) -> dict[str, float]:
    """Return the nonzero weights of the ensemble `name`, by member.

    Each member has weight 1 unless the spec gives fixed weights.
    """
    members = spec.get_members(name)
    weights = spec.ensembles[name].weights
    if isinstance(weights, list):
        weights = dict(zip(members, weights, strict=True))
    elif not isinstance(weights, dict):
        weights = dict.fromkeys(members, 1.0)
    return {member: weights[member] for member in members if weights[member]}


def filter_members(spec: Spec, name: str, allowed_members: set[str]) -> EnsembleSpec:
    """Return the ensemble `name` with only the members in `allowed_members` of nonzero weight."""
    weights = {
        member: weight
        for member, weight in get_member_weights(spec, name).items()
        if member in allowed_members
    }
    ensemble = spec.ensembles[name].replace(members=list(weights))
    if isinstance(ensemble.weights, list | dict):
        return ensemble.replace(weights=weights)
    return ensemble


def find_base_entry(spec: Spec, name: str) -> str | None:
    """Return the entry that equals the `base` of the bagging or boosting model `name`, if any."""
    model = spec.models.get(name)
    if model is None or model.base is None:
        return None
    base_description = _describe_without_seed(model.extract_base())
    for other_name, other_model in spec.models.items():
        if _describe_without_seed(other_model) == base_description:
            return other_name
    return None


def _describe_without_seed(model: ModelSpec) -> str:
    params = {name: value for name, value in model.params.items() if name != "random_state"}
    return repr(model.replace(params=params))


def add_base_entries(spec: Spec) -> Spec:
    """Return `spec` with an entry for each `base` model that is not an entry yet."""
    # An ensemble's members default to all the models, which must not include the new entries.
    ensembles = {
        name: ensemble.replace(members=spec.get_members(name))
        for name, ensemble in spec.ensembles.items()
    }
    spec = spec.replace(ensembles=ensembles)

    for name, model in spec.models.items():
        if model.base and find_base_entry(spec, name) is None:
            base_name = _make_base_name(spec, name)
            spec = spec.replace(models={**spec.models, base_name: model.extract_base()})
    return spec


def _make_base_name(spec: Spec, name: str) -> str:
    """Append `_base` to `name` as often as it takes to get an unused entry name."""
    base_name = f"{name}_base"
    while base_name in spec.models or base_name in spec.ensembles:
        base_name += "_base"
    return base_name
