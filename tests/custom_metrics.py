"""Metric functions as users write them, for specs to name by their dotted path."""

import os
from pathlib import Path

import numpy as np

# Lets a test detect that another process imported this module.
if "IMPORT_MARKER_PATH" in os.environ:
    Path(os.environ["IMPORT_MARKER_PATH"]).touch()


def compute_overprediction(y_true, y_pred, sample_weight=None):
    return np.average(np.maximum(y_pred - y_true, 0), weights=sample_weight)


def compute_profit(y_true, y_pred):
    """Return the mean payoff, with 75 for a true positive and -25 for a false positive."""
    return np.mean(y_pred * np.where(y_true == 1, 75, -25))


def compute_recall_of_high(y_true, y_pred):
    """Return the recall of the class "high", which needs labels and not class indices."""
    return np.mean(y_pred[y_true == "high"] == "high")


def raise_key_error(y_true, y_pred):
    raise KeyError("price")
