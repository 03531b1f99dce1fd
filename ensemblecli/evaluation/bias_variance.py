"""Bootstrap estimates of the bias and variance in an entry's loss."""

import numpy as np

from ensemblecli.data.splitting.splits import Rows
from ensemblecli.evaluation.scoring import Scorer
from ensemblecli.metrics import Predictions
from ensemblecli.results.result import Record

_BOOTSTRAP_COUNT = 30


class Decomposition(Record):
    """One loss of one entry, with its bias and variance. They sum to a squared loss only."""

    entry: str
    loss_name: str
    """`squared` or `0-1`."""
    loss: float
    bias: float
    """The loss of the mean prediction (the squared bias), or for 0-1 loss of the modal one."""
    variance: float


def decompose_losses(scorer: Scorer, entry_names: list[str]) -> list[Decomposition]:
    """Train each entry on bootstrap samples of the first split, and decompose its test loss."""
    experiment = scorer.experiment
    split = experiment.folds.splits[0]
    rng = np.random.default_rng(experiment.spec.seed)
    bootstrap_samples = [_draw_bootstrap_sample(split.train, rng) for _ in range(_BOOTSTRAP_COUNT)]

    nodes_by_entry = {}
    for name in entry_names:
        recipe = experiment.recipes[name]
        nodes_by_entry[name] = [experiment.planner.plan(recipe, rows) for rows in bootstrap_samples]
    scorer.session.complete(
        [(node, split.test) for nodes in nodes_by_entry.values() for node in nodes]
    )

    decompositions = []
    for name, nodes in nodes_by_entry.items():
        replicates = [scorer.predict_rows(name, node, split.test) for node in nodes]
        if not experiment.data.target.is_regression:
            decompositions.append(_decompose_zero_one_loss(name, replicates))
        decompositions.append(_decompose_squared_loss(name, replicates))
    return decompositions


def _draw_bootstrap_sample(rows: Rows, rng: np.random.Generator) -> Rows:
    """Resample within each fold, so that no row is on both sides of an inner split."""
    if not rows.folds:
        return Rows.from_index(rng.choice(rows.index, len(rows)))
    fold_samples = [Rows.from_index(rng.choice(fold.index, len(fold))) for fold in rows.folds]
    return Rows.concatenate(fold_samples)


def _decompose_squared_loss(name: str, replicates: list[Predictions]) -> Decomposition:
    """Decompose the mean squared error, or for classification the Brier score."""
    reference = replicates[0]  # All replicates have the same targets and weights.
    values = np.array([replicate.values for replicate in replicates])
    if reference.is_regression:
        residuals = values - reference.y_true
    else:
        residuals = values - np.eye(values.shape[2])[reference.y_true]
    return Decomposition(
        entry=name,
        loss_name="squared",
        loss=_compute_mean_error(reference, (residuals**2).mean(axis=0)),
        bias=_compute_mean_error(reference, residuals.mean(axis=0) ** 2),
        variance=_compute_mean_error(reference, residuals.var(axis=0)),
    )


def _compute_mean_error(predictions: Predictions, errors: np.ndarray) -> float:
    """Return the weighted mean of squared `errors`, shaped like `predictions.values`."""
    if predictions.is_regression:
        return predictions.average(errors)
    class_count = errors.shape[1]
    divisor = 2 if class_count == 2 else 1  # The binary Brier score counts only one class.
    return predictions.average(errors.sum(axis=1) / divisor)


def _decompose_zero_one_loss(name: str, replicates: list[Predictions]) -> Decomposition:
    """Decompose the error rate, following Domingos (2000).

    The bias is the error rate of the modal prediction, and the variance is the rate at which the
    replicates disagree with that prediction.
    """
    reference = replicates[0]
    y_pred = np.array([replicate.predicted_classes for replicate in replicates])
    # The codes are shifted because `bincount` rejects the -1 of an abstention.
    modal_classes = np.array([np.bincount(codes + 1).argmax() - 1 for codes in y_pred.T])
    return Decomposition(
        entry=name,
        loss_name="0-1",
        loss=reference.average((y_pred != reference.y_true).mean(axis=0)),
        bias=reference.average(modal_classes != reference.y_true),
        variance=reference.average((y_pred != modal_classes).mean(axis=0)),
    )
