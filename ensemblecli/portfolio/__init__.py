"""The default portfolio: the models for a spec that names none, sized from the shape of the data.

The numbers of rounds come from formulas, never from measured times, so the same table always gets
the same models.
"""

from collections.abc import Callable
from typing import NamedTuple

from ensemblecli.data.dataset import Dataset
from ensemblecli.portfolio import boosters, classics, networks
from ensemblecli.portfolio.shape import MAX_SMALL_TABLE_ROWS, DataShape, ModelDefinition
from ensemblecli.registry import MODEL_TYPES
from ensemblecli.spec.schema import EnsembleSpec, ModelSpec, Preset, Spec

_ENSEMBLE_NAME = "ensemble"

# The range of table sizes on which the `best` preset raises the number of folds.
_MIN_ROWS_FOR_MORE_FOLDS = 100
_MAX_ROWS_FOR_MORE_FOLDS = 50_000


class PortfolioMember(NamedTuple):
    """A candidate model of the portfolio."""

    build: Callable[[DataShape], ModelDefinition | None]
    """A function that sizes the model, or returns None if its gain would not justify its cost."""
    description: str
    """The comment that `ens init` writes above the model."""


MEMBERS = {
    "lgbm": PortfolioMember(boosters.build_default_booster, "Gradient-boosted trees."),
    "lgbm_target": PortfolioMember(
        boosters.build_target_encoded_booster, "Smaller trees, on target-encoded categories."
    ),
    "lgbm_full": PortfolioMember(
        boosters.build_unsampled_booster, "Trees without column subsampling, for low noise."
    ),
    "lgbm_poisson": PortfolioMember(
        boosters.build_poisson_booster, "A Poisson objective, for a skewed target."
    ),
    "lgbm_random": PortfolioMember(
        boosters.build_extra_trees_booster, "Random splits, for smoother fits."
    ),
    "xgb": PortfolioMember(boosters.build_shallow_booster, "Shallow trees, grown depth-wise."),
    "net": PortfolioMember(
        networks.build_periodic_network, "A neural network with periodic embeddings."
    ),
    "net_fine": PortfolioMember(
        networks.build_high_frequency_network,
        "A network with higher-frequency embeddings, on target-encoded categories.",
    ),
    "net_plain": PortfolioMember(
        networks.build_non_periodic_network, "A network without embeddings, for smooth effects."
    ),
    "net_wide": PortfolioMember(
        networks.build_wide_network, "A wider network that trains for longer."
    ),
    "mlp_smooth": PortfolioMember(networks.build_tanh_network, "A network of tanh units."),
    "kernel": PortfolioMember(
        classics.build_kernel_ridge, "Kernel ridge regression with a learned distance metric."
    ),
    "linear": PortfolioMember(classics.build_additive_model, "An additive model."),
    "trees": PortfolioMember(classics.build_extra_trees, "Extremely randomized trees."),
    "svm": PortfolioMember(classics.build_svm, "A support vector machine."),
    "svm_broad": PortfolioMember(
        classics.build_low_gamma_svm, "A nearly linear support vector machine."
    ),
    "qda": PortfolioMember(classics.build_qda, "Quadratic discriminant analysis."),
    "knn": PortfolioMember(classics.build_knn, "Nearest neighbors."),
}


def add_portfolio(spec: Spec, data: Dataset, preset: Preset) -> Spec:
    """Return `spec` with the portfolio's models, and with an ensemble of them if it has none."""
    # `cv.time: none` selects the default shuffled folds, and a detected time column forward ones.
    has_default_cv = not spec.cv.model_fields_set - {"time"} and data.constraints.times is None
    suits_more_folds = _MIN_ROWS_FOR_MORE_FOLDS <= len(data) <= _MAX_ROWS_FOR_MORE_FOLDS
    if preset == "best" and has_default_cv and suits_more_folds:
        # With more folds, each fold model trains on more of the rows.
        fold_count = 10 if len(data) <= MAX_SMALL_TABLE_ROWS else 8
        spec = spec.replace(cv=spec.cv.replace(folds=fold_count))

    shape = DataShape.from_dataset(data, spec.cv.folds, preset)
    spec = spec.replace(models=_build_models(spec, data, shape))

    if spec.ensembles:
        return _make_metas_nonnegative(spec) if shape.is_nonnegative else spec
    ensembles = {_ENSEMBLE_NAME: _choose_ensemble(spec, data)}
    return spec.replace(ensembles=ensembles, pick=spec.pick or _ENSEMBLE_NAME)


def _build_models(spec: Spec, data: Dataset, shape: DataShape) -> dict[str, ModelSpec]:
    common_settings: ModelDefinition = {}
    # With time-ordered folds, the early fold models have too few and too old rows to average.
    if data.constraints.times is None:
        common_settings["refit"] = False
    if shape.is_nonnegative:
        common_settings["nonnegative"] = True

    models = {}
    for name, member in MEMBERS.items():
        definition = member.build(shape)
        if definition is None:
            continue
        if spec.keep_rows or not MODEL_TYPES[definition["type"]].keeps_rows:
            models[name] = ModelSpec(**definition, **common_settings)
    return models


def _make_metas_nonnegative(spec: Spec) -> Spec:
    ensembles = dict(spec.ensembles)
    for name, ensemble in spec.ensembles.items():
        if ensemble.meta:
            ensembles[name] = ensemble.replace(meta=ensemble.meta.replace(nonnegative=True))
    return spec.replace(ensembles=ensembles)


def _choose_ensemble(spec: Spec, data: Dataset) -> EnsembleSpec:
    """Return a stack, or a greedy vote if the regression metric is not what a stack minimizes."""
    squared_error_metrics = {"rmse", "r2"}
    if data.target.transform:  # On the log scale, the squared error corresponds to rmsle.
        squared_error_metrics.add("rmsle")
    if data.target.classes or spec.metric_names[0] in squared_error_metrics:
        return EnsembleSpec(method="stacking")
    return EnsembleSpec(method="voting", weights="greedy")
