"""Decision regions: the predictions on a grid of entries that are retrained on two dimensions."""

from dataclasses import dataclass, replace

import numpy as np

from ensemblecli.data.columns.column import Column, compute_feature_ranges
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.features import Features
from ensemblecli.data.splitting.splits import Rows, make_outer_folds
from ensemblecli.errors import EnsError
from ensemblecli.execution.runner import open_session
from ensemblecli.models.inputs import prepare_inputs
from ensemblecli.options import Options
from ensemblecli.parsing.names import NameIndex
from ensemblecli.planning.experiment import Experiment
from ensemblecli.planning.plan import Planner
from ensemblecli.spec.schema import ModelSpec, Spec

_GRID_SIZE = 100
_MAX_ROWS = 2000
_MARGIN_DIVISOR = 20
"""The grid extends beyond the points, on each side, by their range divided by this."""
_PRINCIPAL_COMPONENT_LABELS = ("first principal component", "second principal component")


@dataclass(frozen=True)
class Boundaries:
    """The data for a plot of each entry's decision regions."""

    axis_labels: tuple[str, ...]
    """The labels of the x and y axes."""
    points: np.ndarray
    """The coordinates of the training rows, of shape `(row_count, 2)`."""
    y_true: np.ndarray
    extent: tuple[float, ...]
    """The limits of the grid: `(x_min, x_max, y_min, y_max)`."""
    regions: dict[str, np.ndarray]
    """For each entry, a square grid of predicted class codes or regression values."""


def compute_boundaries(
    experiment: Experiment, entry_names: list[str], axes: tuple[str, str] | None, options: Options
) -> Boundaries:
    """Retrain the entries on a two-dimensional sample of the rows, and predict on a grid.

    `axes` names two numeric columns. If it is None, the first two principal components are used.
    """
    rows = np.sort(np.random.default_rng(0).permutation(len(experiment.data))[:_MAX_ROWS])
    if axes is None:
        axis_labels: tuple[str, ...] = _PRINCIPAL_COMPONENT_LABELS
        points = _compute_principal_components(experiment.data, rows)
    else:
        axis_labels = _resolve_axes(experiment.data, axes)
        points = _select_columns(experiment.data, rows, axis_labels)

    is_complete = ~np.isnan(points).any(axis=1)
    points = points[is_complete]
    data = replace(
        experiment.data.take(rows[is_complete], features=False),
        columns=tuple(Column(label, "number") for label in axis_labels),
        features=Features(points, {}),
    )
    projected_experiment = replace(
        experiment,
        spec=_remove_feature_selection(experiment.spec),
        loaded_data=replace(experiment.loaded_data, data=data),
        # The sample may have too few rows for test blocks of a fixed size.
        folds=make_outer_folds(data, experiment.spec.cv.replace(test_size=None)),
        planner=Planner(data),
    )

    grid, extent = _build_grid(points)
    regions = _predict_regions(projected_experiment, entry_names, grid, options)
    return Boundaries(
        axis_labels=axis_labels, points=points, y_true=data.y_true, extent=extent, regions=regions
    )


def _compute_principal_components(data: Dataset, rows: np.ndarray) -> np.ndarray:
    if data.features.values.shape[1] < 2:
        raise EnsError("`boundaries=` needs two features, and this run has one.")
    return prepare_inputs(ModelSpec(type="linear", pca=2), data, Rows.from_index(rows)).inputs


def _resolve_axes(data: Dataset, axes: tuple[str, str]) -> tuple[str, ...]:
    """Return the exact names of the two numeric columns that `axes` refers to."""
    numeric_names = NameIndex([column.name for column in data.columns if column.type == "number"])
    try:
        column_names = tuple(numeric_names.get(name) for name in axes)
    except EnsError as error:
        raise EnsError(f"`axes=` takes two numeric features, and {error}") from error
    if column_names[0] == column_names[1]:
        raise EnsError("`axes=` takes two different features.")
    return column_names


def _select_columns(data: Dataset, rows: np.ndarray, column_names: tuple[str, ...]) -> np.ndarray:
    feature_ranges = compute_feature_ranges(data.columns)
    feature_indices = [feature_ranges[name].start for name in column_names]
    return data.features.values[rows][:, feature_indices]


def _remove_feature_selection(spec: Spec) -> Spec:
    """Unset `features` and `pca` in every model and meta-learner: they apply to the full table."""
    models = {name: model.replace(features=None, pca=None) for name, model in spec.models.items()}
    ensembles = dict(spec.ensembles)
    for name, ensemble in spec.ensembles.items():
        if ensemble.meta:
            ensembles[name] = ensemble.replace(meta=ensemble.meta.replace(features=None, pca=None))
    return spec.replace(models=models, ensembles=ensembles)


def _build_grid(points: np.ndarray) -> tuple[Features, tuple[float, ...]]:
    """Return a square grid that covers `points`, and its `(x_min, x_max, y_min, y_max)`."""
    minimum = points.min(axis=0)
    maximum = points.max(axis=0)
    margin = (maximum - minimum) / _MARGIN_DIVISOR
    lower = minimum - margin
    upper = maximum + margin

    x_ticks, y_ticks = np.linspace(lower, upper, _GRID_SIZE).T
    x_grid, y_grid = np.meshgrid(x_ticks, y_ticks)
    grid = Features(np.column_stack([x_grid.ravel(), y_grid.ravel()]), {})
    return grid, (lower[0], upper[0], lower[1], upper[1])


def _predict_regions(
    experiment: Experiment, entry_names: list[str], grid: Features, options: Options
) -> dict[str, np.ndarray]:
    with open_session(experiment, options) as session:
        nodes = {name: experiment.plan_final_fit(name) for name in entry_names}
        session.complete([(node, grid) for node in nodes.values()])
        outputs = {name: session.predict(node, grid) for name, node in nodes.items()}

    target = experiment.data.target
    regions = {}
    for name, values in outputs.items():
        y_pred = (
            target.choose_classes(values) if target.classes else target.to_original_scale(values)
        )
        regions[name] = y_pred.reshape(_GRID_SIZE, _GRID_SIZE)
    return regions
