"""The experiment: a spec that is validated against its data, with its folds and its planner."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ensemblecli.data.dataset import Dataset
from ensemblecli.data.load import LoadedData, TestTable, load_data, load_test_table
from ensemblecli.data.splitting.splits import Folds, make_outer_folds
from ensemblecli.errors import format_list
from ensemblecli.memo import NULL_MEMO, Memo
from ensemblecli.metrics import DEFAULT_METRICS
from ensemblecli.models import checks as model_checks
from ensemblecli.models.parameters import resolve_parameters
from ensemblecli.planning.entries import add_base_entries, filter_members, get_member_weights
from ensemblecli.planning.plan import Goal, Planner, PlanNode
from ensemblecli.planning.recipes import Recipe, build_recipes
from ensemblecli.planning.search import generate_candidates
from ensemblecli.portfolio import add_portfolio
from ensemblecli.spec import checks
from ensemblecli.spec.document import Document, Problem
from ensemblecli.spec.load import Request
from ensemblecli.spec.schema import Spec


@dataclass(frozen=True)
class Experiment:
    """A validated spec with its data, from which commands plan their goals."""

    spec: Spec
    """The spec with its defaults filled in: the metrics, the portfolio and the base entries."""
    document: Document
    """The source of the spec, which locates error messages."""
    loaded_data: LoadedData
    test_table: TestTable | None
    """The table of `data.test`, if the spec has one."""
    folds: Folds
    """The outer folds."""
    planner: Planner
    notices: list[str]
    timed_out_models: tuple[str, ...] = ()
    """The models that were dropped at the time limit."""
    is_portfolio: bool = False
    """Whether the models come from the default portfolio."""
    has_portfolio_pick: bool = False
    """Whether the portfolio set `spec.pick`."""
    has_default_metrics: bool = False
    """Whether the user's spec has neither `metrics` nor `payoff`."""

    @property
    def data(self) -> Dataset:
        """The training data."""
        return self.loaded_data.data

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        """The recipe of each entry, by name."""
        return build_recipes(self.spec, self.data.target.task)

    def plan_folds(self, recipe: Recipe) -> list[Goal]:
        """Return a goal per outer fold: train `recipe` on its training rows, predict the rest."""
        return [(self.planner.plan(recipe, split.train), split.test) for split in self.folds.splits]

    def plan_final_fit(self, name: str) -> PlanNode:
        """Return the plan of the entry `name`, trained on all the rows."""
        return self.planner.plan(self.recipes[name], self.folds.all_rows)

    def list_goals(self) -> list[Goal]:
        """Return the goals of a run: every entry on the outer folds, and on the test table."""
        goals = []
        for recipe in self.recipes.values():
            goals += self.plan_folds(recipe)
        if self.test_table:
            goals += [
                (self.plan_final_fit(name), self.test_table.features) for name in self.recipes
            ]
        return goals

    def build_subset_recipe(self, name: str, members: list[str]) -> Recipe | None:
        """Return the recipe of the ensemble `name` over `members`, or None if all have weight 0."""
        if get_member_weights(self.spec, name).keys().isdisjoint(members):
            return None
        ensemble = filter_members(self.spec, name, set(members))
        spec = self.spec.replace(ensembles=self.spec.ensembles | {name: ensemble})
        return build_recipes(spec, self.data.target.task)[name]

    def drop_models(self, model_names: set[str]) -> Experiment:
        """Return a copy without `model_names`, and without the ensembles left with no members."""
        spec = self.spec
        dropped_entries = set(model_names)
        for _ in spec.ensembles:  # Enough passes for any depth of nested ensembles.
            for name in spec.ensembles:
                if get_member_weights(spec, name).keys() <= dropped_entries:
                    dropped_entries.add(name)

        remaining_entries = self.recipes.keys() - dropped_entries
        models = {name: model for name, model in spec.models.items() if name in remaining_entries}
        ensembles = {
            name: filter_members(spec, name, remaining_entries)
            for name in spec.ensembles
            if name in remaining_entries
        }
        pick = None if spec.pick in dropped_entries else spec.pick
        return replace(self, spec=spec.replace(models=models, ensembles=ensembles, pick=pick))


def open_experiment(request: Request, memo: Memo = NULL_MEMO) -> Experiment:
    """Load the data, fill in the spec's defaults, and validate it. Raise EnsError if invalid."""
    loaded = load_data(request)
    data = loaded.data
    document = request.document

    spec = _add_default_metrics(request.spec, data).add_metric(request.extra_metric)
    if not spec.models:
        spec = add_portfolio(spec, data, request.preset or "fast")
        document.raise_problems(checks.check_spec(spec, [*spec.models, *spec.ensembles]))
    document.raise_problems(_check_spec_against_data(spec, data, memo))
    spec = add_base_entries(spec)

    folds = make_outer_folds(data, spec.cv, memo)
    notices = [
        *loaded.notices,
        *_generate_rare_class_notices(data, folds),
        *_generate_payoff_notices(spec),
        *_generate_model_notices(spec, data, memo),
    ]

    test_table = None
    if spec.data.test:
        test_table = loaded.test_table or load_test_table(spec, loaded)
        notices += test_table.notices
        if test_table.features.key == data.features.key:
            notices.append(
                "data.test has the same rows as the training data, so its scores are not valid."
            )

    return Experiment(
        spec=spec,
        document=document,
        loaded_data=loaded,
        test_table=test_table,
        folds=folds,
        planner=Planner(data, memo),
        notices=notices,
        is_portfolio=not request.spec.models,
        has_portfolio_pick=spec.pick != request.spec.pick,
        has_default_metrics=not (request.spec.metrics or request.spec.payoff),
    )


def _add_default_metrics(spec: Spec, data: Dataset) -> Spec:
    default_metrics = list(DEFAULT_METRICS[data.target.task])
    if spec.payoff:
        default_metrics.insert(0, "profit")
    return spec.replace(metrics=spec.metrics or default_metrics)


def _check_spec_against_data(spec: Spec, data: Dataset, memo: Memo) -> Iterator[Problem]:
    """Check that the spec suits the task, then check the parameters of each model."""
    task = data.target.task
    task_problems = list(checks.check_task(spec, task))
    yield from task_problems

    invalid_type_paths = [path for path, _ in task_problems if path[-1] == "type"]
    for path, model in checks.iter_models(spec):
        # Skip a model if its type, or the type of its base, does not support the task.
        if any(type_path[: len(path)] == path for type_path in invalid_type_paths):
            continue
        candidates = generate_candidates(model.search, spec.seed) if model.search else [{}]
        variants = [resolve_parameters(model, params) for params in candidates]
        check = partial(model_checks.check_model, path, model, variants, data)
        yield from memo.run_check(check, "parameters", path, variants, task, len(data))


def _generate_rare_class_notices(data: Dataset, folds: Folds) -> Iterator[str]:
    if not data.target.classes:
        return
    min_class_size = max(folds.fold_count, 2)
    class_sizes = np.bincount(data.y_true)
    rare_classes = [
        f"{label!r} ({size})"
        for label, size in zip(data.target.classes, class_sizes, strict=True)
        if size < min_class_size
    ]
    if rare_classes:
        yield (
            f"Rare classes, with fewer than {min_class_size} rows: {format_list(rare_classes)}. "
            "Some folds lack them, and a model that never saw a class gives it probability 0."
        )


def _generate_payoff_notices(spec: Spec) -> Iterator[str]:
    """Yield a notice if the default threshold is not the break-even probability of the payoff."""
    payoff = spec.payoff
    if not payoff or spec.threshold is not None:
        return
    false_positive_cost = payoff.tn - payoff.fp
    false_negative_cost = payoff.tp - payoff.fn
    break_even_probability = false_positive_cost / (false_positive_cost + false_negative_cost)
    if break_even_probability != 0.5:
        yield (
            f"This payoff breaks even at a probability of {break_even_probability:.3g}, but the "
            "spec leaves the threshold at 0.5. Add `threshold: {tune: profit}` to decide by profit."
        )


def _generate_model_notices(spec: Spec, data: Dataset, memo: Memo) -> Iterator[str]:
    for path, model in checks.iter_models(spec):
        is_base = path[-1] == "base" and len(path) > 2  # ("models", "base") is an entry's name.
        if not is_base:
            entry_name = str(path[1])
            yield from model_checks.generate_model_notices(entry_name, model, data, memo)
