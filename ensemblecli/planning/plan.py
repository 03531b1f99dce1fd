"""Plans: recipes applied to sets of training rows.

A *recipe* (see `recipes.py`) says what to train, but not on which rows. `Planner.plan` applies it
to a set of rows and returns a *plan*, which is a graph of two kinds of node:

- A `PlannedFit` is one model trained on one set of rows.
- A `PlannedEnsemble` has member nodes, and a `RuleFit` that says how their combiner is learned.
  The rule fit holds the same members planned on inner folds, whose held-out predictions the rule
  learns from.

For example, a stack of the models `a` and `b` on the rows R has this plan:

    PlannedEnsemble
        members: a on R, b on R
        rule_fit: for each inner fold F of R, the predictions for F of a on R - F and b on R - F

A *goal* pairs a node with what is needed from it: predictions, or the fitted model. Planning trains
nothing. `execution/session.py` computes the goals.

Every node has a *key*, a digest of its content: the model or rule, the rows, and the keys of the
nodes below it. The node's name is not part of it, so equal work has equal keys in any entry or
outer fold, and is computed once.

A plan is built only from the rows that it is given and from subsets of them, so no fit or rule can
see a row that it will be scored on. Within those rows, three things do see the test rows of an
inner split: a fold model's early stopping, a rule with few parameters, and the members under a meta
that is being tuned. That can cost a meta some accuracy, but it never leaks into a score.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.features import Features
from ensemblecli.data.split_constraints import SplitConstraints
from ensemblecli.data.splitting import splits
from ensemblecli.data.splitting.splits import Rows, Split
from ensemblecli.ensembles.rule import Rule
from ensemblecli.ensembles.voting import FixedWeightsRule
from ensemblecli.errors import EnsError
from ensemblecli.hashing import compute_digest
from ensemblecli.memo import NULL_MEMO, Memo
from ensemblecli.models.fit import Stop
from ensemblecli.planning.recipes import ModelRecipe, Recipe, RuleRecipe
from ensemblecli.registry import get_model_type
from ensemblecli.spec.schema import ModelSpec

MAX_FITS = 20_000
MAX_STEPS = 200_000
"""The limit on planning steps. Nested ensembles can create many nodes from few distinct fits."""

# Constants of the cost estimate.
_REFERENCE_ROUNDS = 100
_EARLY_STOPPING_ROUND_FACTOR = 5
_QUADRATIC_COST_MIN_ROWS = 5000


@dataclass(frozen=True, eq=False)
class PlannedFit:
    """A plan node that is one model, trained on one set of rows."""

    model: ModelSpec
    train_rows: Rows
    stop: Stop
    """The validation rows for early stopping, a number of rounds, or None to train in full."""
    name: str
    """The name of the entry that the fit belongs to."""

    @cached_property
    def training_key(self) -> str:
        """The key without `stop`. Fits that share it are served by a single training."""
        # The folds matter because target encoding is cross-fitted along them.
        return compute_digest(self.model, self.train_rows, self.train_rows.folds)

    @cached_property
    def key(self) -> str:
        """A digest of the model, the training rows and the stop."""
        return compute_digest(self.training_key, self.stop)

    @property
    def cost(self) -> float:
        """An estimate of the training time, in arbitrary units."""
        model_type = get_model_type(self.model.type)
        row_count = len(self.train_rows)
        round_count = self.model.params.get("n_estimators")

        round_factor: float = 1
        if self.model.early_stopping:
            round_factor = _EARLY_STOPPING_ROUND_FACTOR
        elif isinstance(round_count, int):
            round_factor = max(round_count, 1) / _REFERENCE_ROUNDS

        cost = model_type.cost * round_factor * row_count
        if model_type.is_quadratic:
            cost *= max(1, row_count / _QUADRATIC_COST_MIN_ROWS)
        return cost


@dataclass(frozen=True, eq=False)
class InnerFold:
    """A set of held-out rows, and an ensemble's members as trained without them."""

    rows: Rows
    members: tuple[PlanNode, ...]
    subset: Rows | None = None
    """The rows that the rule learns from, or None for all of `rows`.

    The members still predict all of `rows`, since that is how their predictions are cached.
    """

    @property
    def used_rows(self) -> Rows:
        """The rows that the rule learns from."""
        return self.rows if self.subset is None else self.subset


@dataclass(frozen=True, eq=False)
class RuleFit:
    """A rule, and the inner folds whose held-out predictions it learns a combiner from."""

    rule: Rule
    inner_folds: tuple[InnerFold, ...]
    """Empty if the rule needs no predictions."""
    name: str
    """The name of the entry that the rule belongs to."""
    member_labels: tuple[str, ...] = ()
    """The display names of the members, if their weights are reported."""

    @cached_property
    def rows(self) -> Rows:
        """The rows that the rule learns from, over all inner folds."""
        return Rows.concatenate([fold.used_rows for fold in self.inner_folds])

    @cached_property
    def key(self) -> str:
        """A digest of the rule, and of each inner fold's rows and members."""
        fold_contents = [
            (fold.rows, fold.subset, [member.key for member in fold.members])
            for fold in self.inner_folds
        ]
        return compute_digest(self.rule, *fold_contents)

    def restrict_to_rows(self, rows: Rows) -> RuleFit:
        """Return a copy that learns only from those of its rows that are in `rows`."""
        inner_folds = []
        for fold in self.inner_folds:
            row_indices = np.intersect1d(fold.used_rows.index, rows.index)
            if len(row_indices):
                inner_folds.append(replace(fold, subset=Rows.from_index(row_indices)))
        return replace(self, inner_folds=tuple(inner_folds))


@dataclass(frozen=True, eq=False)
class PlannedEnsemble:
    """A plan node that combines the predictions of `members` with the combiner from `rule_fit`."""

    rule_fit: RuleFit
    members: tuple[PlanNode, ...]

    @property
    def name(self) -> str:
        """The name of the entry that the ensemble belongs to."""
        return self.rule_fit.name

    @cached_property
    def key(self) -> str:
        """A digest of the keys of the rule fit and the members."""
        return compute_digest(self.rule_fit.key, [member.key for member in self.members])


PlanNode = PlannedFit | PlannedEnsemble
GoalInput = Rows | Features | None
"""What a node is to predict: rows of the dataset, or another table. None requests the model."""
Goal = tuple[PlanNode, GoalInput]


def iter_plan_nodes(
    roots: Iterable[PlanNode], *, include_inner_folds: bool = True
) -> Iterator[PlanNode]:
    """Yield `roots` and their descendants once each, breadth first.

    With `include_inner_folds=False`, skip the inner folds, which leaves the nodes that `roots`
    predict with.
    """
    queue = list(roots)
    visited_ids = set()
    for node in queue:  # The queue grows during the loop.
        if id(node) in visited_ids:
            continue
        visited_ids.add(id(node))
        yield node
        if isinstance(node, PlannedFit):
            continue

        queue += node.members
        if include_inner_folds and id(node.rule_fit) not in visited_ids:
            visited_ids.add(id(node.rule_fit))
            for fold in node.rule_fit.inner_folds:
                queue += fold.members


def iter_fits(
    roots: Iterable[PlanNode], *, include_inner_folds: bool = True
) -> Iterator[PlannedFit]:
    """Yield the fits among `iter_plan_nodes(roots, inner=inner)`."""
    return (
        node
        for node in iter_plan_nodes(roots, include_inner_folds=include_inner_folds)
        if isinstance(node, PlannedFit)
    )


class Planner:
    """A builder of plans for one dataset. Its entry point is `plan(recipe, rows)`."""

    def __init__(self, data: Dataset, memo: Memo = NULL_MEMO) -> None:
        self.data = data
        self.memo = memo
        self._training_keys: set[str] = set()
        self._step_count = 0
        # Memoized per instance, so that a subplan is built once however many ensembles use it.
        self.plan = cache(self._build_plan)
        self._plan_held_out = cache(self._build_held_out_plan)
        self._plan_rule_fit = cache(self._build_rule_fit)
        self._get_inner_splits = cache(self._make_inner_splits)

    def _build_plan(self, recipe: Recipe, rows: Rows) -> PlanNode:
        """Return the node for `recipe` trained on `rows`."""
        self._count_step()
        if isinstance(recipe, ModelRecipe):
            return self._plan_model(recipe, rows)

        rule_fit = self._plan_rule_fit(recipe, rows)
        if recipe.holdout_fraction:
            # A blend does not refit: it predicts with the members that its meta learned from.
            return PlannedEnsemble(rule_fit, rule_fit.inner_folds[0].members)
        members = tuple(self.plan(member, rows) for member in recipe.members)
        return PlannedEnsemble(rule_fit, members)

    def _build_held_out_plan(self, recipe: Recipe, rows: Rows, split: Split) -> PlanNode:
        """Return the node that predicts `split.test`, where `split` is an inner split of `rows`."""
        self._count_step()
        if isinstance(recipe, ModelRecipe):
            if recipe.refit:
                return self.plan(recipe, split.train)
            # Reuse the fold model that `_plan_model` averages, instead of nesting more folds.
            return self._plan_fit(recipe, split.train, split.test)

        if recipe.holdout_fraction or not recipe.rule.has_few_parameters:
            return self.plan(recipe, split.train)
        # A rule with few parameters barely overfits, so all splits share its fit on `rows`.
        members = tuple(self._plan_held_out(member, rows, split) for member in recipe.members)
        return PlannedEnsemble(self._plan_rule_fit(recipe, rows), members)

    def _plan_model(self, recipe: ModelRecipe, rows: Rows) -> PlanNode:
        """Return a single fit, or an average over disjoint partitions or over fold models."""
        if recipe.partition_count:
            partitions = self._partition_rows(recipe, rows)
            fits = [self._plan_fit(recipe, partition) for partition in partitions]
            return _plan_average(recipe.name, fits)
        if recipe.refit:
            return self._plan_fit(recipe, rows)
        inner_splits = self._get_inner_splits(rows)
        fits = [self._plan_fit(recipe, split.train, split.test) for split in inner_splits]
        return _plan_average(recipe.name, fits)

    def _plan_fit(
        self, recipe: ModelRecipe, train_rows: Rows, validation_rows: Rows | None = None
    ) -> PlannedFit:
        stop = validation_rows if recipe.model.early_stopping else recipe.round_count
        fit = PlannedFit(recipe.model, train_rows, stop, recipe.name)
        self._training_keys.add(fit.training_key)
        return fit

    def _build_rule_fit(self, recipe: RuleRecipe, rows: Rows) -> RuleFit:
        inner_folds: list[InnerFold] = []
        if recipe.tuned_stack:
            stack_fit = self._plan_rule_fit(recipe.tuned_stack, rows)
            inner_folds = self._plan_meta_folds(recipe, stack_fit, rows)
        elif recipe.holdout_fraction:
            split = splits.make_holdout(self.data, rows, recipe.holdout_fraction, self.memo)
            members = tuple(self.plan(member, split.train) for member in recipe.members)
            inner_folds.append(InnerFold(split.test, members))
        elif recipe.rule.needs_predictions:
            for split in self._get_inner_splits(rows, recipe.fold_count):
                members = tuple(
                    self._plan_held_out(member, rows, split) for member in recipe.members
                )
                inner_folds.append(InnerFold(split.test, members))
        return RuleFit(recipe.rule, tuple(inner_folds), recipe.name, recipe.labels)

    def _plan_meta_folds(
        self, recipe: RuleRecipe, stack_fit: RuleFit, rows: Rows
    ) -> list[InnerFold]:
        """Return the inner folds of a rule that tunes a stack's meta.

        The meta is cross-validated on the held-out predictions that `stack_fit` already has, so
        no member is trained again. A test set of that cross-validation can span several inner
        folds of the stack, and gives one inner fold for each of them.
        """
        inner_folds = []
        for split in splits.make_inner_folds(self.data, stack_fit.rows, memo=self.memo):
            for fold in stack_fit.restrict_to_rows(split.test).inner_folds:
                members = tuple(
                    self._plan_held_out_meta(member, rows, split, fold) for member in recipe.members
                )
                inner_folds.append(replace(fold, members=members))
        return inner_folds

    def _plan_held_out_meta(
        self, recipe: Recipe, rows: Rows, split: Split, fold: InnerFold
    ) -> PlannedEnsemble:
        """Return the node for a stack over `fold.members`, whose meta learns from `split.train`.

        `recipe` is that stack, or a rule that tunes it.
        """
        assert isinstance(recipe, RuleRecipe)
        self._count_step()
        rule_fit = self._plan_rule_fit(recipe, rows)
        if not recipe.tuned_stack:
            return PlannedEnsemble(rule_fit.restrict_to_rows(split.train), fold.members)
        members = tuple(
            self._plan_held_out_meta(member, rows, split, fold) for member in recipe.members
        )
        return PlannedEnsemble(rule_fit, members)

    def _make_inner_splits(self, rows: Rows, fold_count: int | None = None) -> list[Split]:
        return splits.make_inner_folds(self.data, rows, fold_count, self.memo)

    def _partition_rows(self, recipe: ModelRecipe, rows: Rows) -> list[Rows]:
        """Split `rows` into disjoint random partitions, regardless of groups and time order."""
        count = recipe.partition_count
        if not isinstance(count, int) or not 2 <= count <= len(rows) // 2:
            raise EnsError(
                f"{len(rows):,} training rows cannot be split into {count} disjoint partitions."
            )

        seed = recipe.partition_seed
        if not isinstance(seed, int):
            seed = self.data.constraints.seed
        unconstrained_data = replace(self.data, constraints=SplitConstraints(seed))
        repeat_count = 1
        partitions_by_repeat = splits.partition_rows(
            unconstrained_data, rows.index, count, repeat_count, self.memo
        )
        return partitions_by_repeat[0]

    def _count_step(self) -> None:
        """Count one planning step, and raise EnsError if the plan has grown too large."""
        self._step_count += 1
        if len(self._training_keys) > MAX_FITS or self._step_count > MAX_STEPS:
            raise EnsError(
                f"This spec needs more than the limit of {MAX_FITS:,} fits (or {MAX_STEPS:,} "
                "steps). Lower cv.repeats, search.n, or the depth of its ensembles."
            )


def _plan_average(name: str, fits: list[PlannedFit]) -> PlannedEnsemble:
    rule = FixedWeightsRule("soft", weights=(1.0,) * len(fits))
    return PlannedEnsemble(RuleFit(rule, inner_folds=(), name=name), tuple(fits))
