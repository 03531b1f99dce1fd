"""Recipes: the entries of a spec as trees of models and rules, independent of any rows.

An *entry* is a named model or ensemble in the spec, and its *recipe* says what has to be trained
for it. The leaves of a recipe are models (`ModelRecipe`). Every other node (`RuleRecipe`) has a
*rule*, which learns how to combine or adjust the predictions of the node's members.

Votes, stacks, parameter searches, calibration, thresholds and intervals are all rules, so planning
and execution do not need to tell them apart. For example, a model with `search` and `calibrate` is:

    RuleRecipe(CalibrationRule)
        RuleRecipe(WeightSearchRule)
            ModelRecipe for the first candidate
            ModelRecipe for the second candidate

All four nodes carry the entry's name. `plan.py` applies a recipe to a set of rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ensemblecli.ensembles.calibration import CalibrationRule, ThresholdRule
from ensemblecli.ensembles.default_meta import DefaultMetaRule
from ensemblecli.ensembles.intervals import ConformalRule
from ensemblecli.ensembles.rule import Rule
from ensemblecli.ensembles.stacking import StackingRule
from ensemblecli.ensembles.voting import FixedWeightsRule, WeightSearchRule
from ensemblecli.models.backends import get_model_backend
from ensemblecli.models.parameters import resolve_parameters
from ensemblecli.planning.search import generate_candidates
from ensemblecli.spec.schema import METHOD_KEYS, ModelSpec, Spec, Tune

_DEFAULT_PARTITION_COUNT = 10


@dataclass(frozen=True)
class ModelRecipe:
    """A leaf of a recipe: one model with fixed parameters."""

    model: ModelSpec
    name: str
    """The name of the entry that the model belongs to."""
    refit: bool = True
    """Whether to train on all the rows, instead of averaging the models of the inner folds."""
    round_count: int | None = None
    """The number of rounds to use, if the training is shared with longer search candidates."""
    partition_count: int = 0
    """If nonzero, the number of models to average, each trained on a disjoint partition."""
    partition_seed: int | None = None
    """The seed that draws the partitions, or None for the spec's seed."""


@dataclass(frozen=True, eq=False)
class RuleRecipe:
    """An internal node of a recipe: a rule over the predictions of `members`."""

    rule: Rule
    members: tuple[Recipe, ...]
    name: str
    """The name of the entry that the rule belongs to."""
    labels: tuple[str, ...] = ()
    """The display names of the members, if their weights are reported."""
    fold_count: int | None = None
    """The number of inner folds, or None for the default."""
    holdout_fraction: float | None = None
    """For a blend, the fraction of the rows that is held out instead of using inner folds."""

    @property
    def tuned_stack(self) -> RuleRecipe | None:
        """The stack or blend whose meta this node searches, calibrates or thresholds, if any."""
        first_member = self.members[0]
        if isinstance(first_member, ModelRecipe) or first_member.name != self.name:
            return None
        if isinstance(first_member.rule, StackingRule):
            return first_member
        return first_member.tuned_stack


Recipe = ModelRecipe | RuleRecipe
RuleApplier = Callable[[Rule], RuleRecipe]
"""A function that returns the recipe of a rule over the members of one ensemble."""


def build_recipes(spec: Spec, task: str) -> dict[str, Recipe]:
    """Return the recipe of each entry by name. `spec` must have its metrics and models set."""
    # Ensembles with a common member must share its recipe object, since the planner memoizes a
    # RuleRecipe by identity.
    recipes: dict[str, Recipe] = {}

    def get_or_build_recipe(name: str) -> Recipe:
        if name in recipes:
            return recipes[name]
        if name in spec.models:
            build_recipe = partial(_build_model_recipe, name)
            recipes[name] = _build_tuned_recipe(spec, task, name, spec.models[name], build_recipe)
        else:
            members = tuple(get_or_build_recipe(member) for member in spec.get_members(name))
            recipes[name] = _build_ensemble_recipe(spec, task, name, members)
        return recipes[name]

    return {
        name: _add_output_rule(spec, get_or_build_recipe(name))
        for name in (*spec.models, *spec.ensembles)
    }


def _add_output_rule(spec: Spec, recipe: Recipe) -> Recipe:
    """Wrap an entry in the spec's tuned threshold or prediction interval, if it has either."""
    if isinstance(spec.threshold, Tune):
        return RuleRecipe(ThresholdRule(spec.threshold.tune), (recipe,), recipe.name)
    if spec.interval:
        rule = ConformalRule(spec.interval, _list_feature_columns(spec, recipe.name))
        return RuleRecipe(rule, (recipe,), recipe.name)
    return recipe


def _add_calibration(recipe: Recipe, method: str | None) -> Recipe:
    if not method:
        return recipe
    return RuleRecipe(CalibrationRule(method), (recipe,), recipe.name)


def _list_feature_columns(spec: Spec, name: str) -> tuple[str, ...] | None:
    """Return the `features` of all models in the entry `name`, or None if any uses all columns."""
    if name in spec.models:
        features = spec.models[name].features
        return tuple(features) if features else None

    columns: list[str] = []
    for member in spec.get_members(name):
        member_columns = _list_feature_columns(spec, member)
        if member_columns is None:
            return None
        columns += member_columns
    return tuple(dict.fromkeys(columns))


def _build_model_recipe(name: str, model: ModelSpec) -> ModelRecipe:
    if model.disjoint:
        return ModelRecipe(
            model.extract_base(),
            name,
            partition_count=model.params.get("n_estimators", _DEFAULT_PARTITION_COUNT),
            partition_seed=model.params.get("random_state"),
        )
    # `refit` only selects the rows to train on, so it is kept out of the model and its key.
    return ModelRecipe(model.replace(refit=True), name, refit=model.refit)


def _build_tuned_recipe(
    spec: Spec, task: str, name: str, model: ModelSpec, build_recipe: Callable[[ModelSpec], Recipe]
) -> Recipe:
    """Return the recipe of a model or a meta, wrapped in its `search` and `calibrate` rules.

    `build_recipe` builds the recipe for one set of parameters.
    """
    untuned_model = model.replace(search=None, calibrate=None)
    resolved_model = resolve_parameters(untuned_model)

    # A classifier that only has margins must be calibrated to return probabilities.
    margin_calibration = None
    if _has_only_margins(resolved_model, task) and not model.calibrate:
        margin_calibration = "sigmoid"

    if model.search is None:
        return _add_calibration(build_recipe(resolved_model), model.calibrate or margin_calibration)

    candidates = generate_candidates(model.search, spec.seed)
    members = []
    for params in candidates:
        member = build_recipe(resolve_parameters(untuned_model, params))
        member = _extract_round_count(member)
        members.append(_add_calibration(member, margin_calibration))

    method = "best" if model.search.keep == "best" else "greedy"
    rule = WeightSearchRule("soft", method, model.search.metric or spec.metric_names[0])
    labels = tuple(_format_params(params) for params in candidates)
    return _add_calibration(RuleRecipe(rule, tuple(members), name, labels), model.calibrate)


def _has_only_margins(model: ModelSpec, task: str) -> bool:
    trained_model = model.base if model.disjoint and model.base else model
    return get_model_backend(trained_model).has_only_margins(trained_model, task)


def _format_params(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())


def _extract_round_count(recipe: Recipe) -> Recipe:
    """Move `n_estimators` from the model to the recipe, if the model can be truncated.

    Search candidates that differ only in `n_estimators` then share one training.
    """
    if isinstance(recipe, RuleRecipe) or recipe.partition_count or recipe.model.early_stopping:
        return recipe
    if not get_model_backend(recipe.model).can_truncate(recipe.model):
        return recipe

    params = dict(recipe.model.params)
    round_count = params.pop("n_estimators", None)
    if not isinstance(round_count, int):
        return recipe
    return replace(recipe, model=recipe.model.replace(params=params), round_count=round_count)


def _build_ensemble_recipe(spec: Spec, task: str, name: str, members: tuple[Recipe, ...]) -> Recipe:
    ensemble = spec.ensembles[name]
    has_holdout = "holdout" in METHOD_KEYS[ensemble.method]

    def apply_rule(rule: Rule) -> RuleRecipe:
        return RuleRecipe(
            rule,
            members,
            name,
            labels=tuple(spec.get_members(name)),
            fold_count=ensemble.folds,
            holdout_fraction=ensemble.holdout if has_holdout else None,
        )

    recipe = METHODS[ensemble.method](spec, task, name, apply_rule)
    return _add_calibration(recipe, ensemble.calibrate)


def _build_vote_recipe(spec: Spec, task: str, name: str, apply_rule: RuleApplier) -> Recipe:
    ensemble = spec.ensembles[name]
    if isinstance(ensemble.weights, str):
        metric = ensemble.metric or spec.metric_names[0]
        return apply_rule(WeightSearchRule(ensemble.vote, ensemble.weights, metric))

    member_names = spec.get_members(name)
    if isinstance(ensemble.weights, dict):
        weights = [ensemble.weights[member] for member in member_names]
    else:
        weights = ensemble.weights or [1.0] * len(member_names)
    return apply_rule(FixedWeightsRule(ensemble.vote, tuple(weights)))


def _build_stack_recipe(spec: Spec, task: str, name: str, apply_rule: RuleApplier) -> Recipe:
    ensemble = spec.ensembles[name]
    has_default_inputs = ensemble.inputs == "probabilities" and not ensemble.passthrough
    if ensemble.meta is None and has_default_inputs:
        return apply_rule(DefaultMetaRule())

    member_names = tuple(spec.get_members(name))

    def apply_meta(meta: ModelSpec) -> RuleRecipe:
        return apply_rule(StackingRule(meta, ensemble.inputs, ensemble.passthrough, member_names))

    meta = ensemble.meta or ModelSpec(type="linear")
    return _build_tuned_recipe(spec, task, name, meta, apply_meta)


METHODS = frozendict(
    voting=_build_vote_recipe, stacking=_build_stack_recipe, blending=_build_stack_recipe
)
"""The function that builds an ensemble's recipe, by the ensemble's `method`."""
