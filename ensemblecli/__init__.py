"""The Python API of `ens`: train, evaluate and serve ensembles on tabular data."""

from ensemblecli.errors import EnsError, FitError
lazy from ensemblecli.api import (
    Options,
    Overrides,
    check,
    compare,
    explain,
    export,
    fit,
    init,
    load,
    predict,
    report,
    run,
    runs,
    score,
)
lazy from ensemblecli.estimators import EnsClassifier, EnsRegressor, TrainingWarning
lazy from ensemblecli.serving.model import DriftWarning

__all__ = [
    "DriftWarning",
    "EnsClassifier",
    "EnsError",
    "EnsRegressor",
    "FitError",
    "Options",
    "Overrides",
    "TrainingWarning",
    "check",
    "compare",
    "explain",
    "export",
    "fit",
    "init",
    "load",
    "predict",
    "report",
    "run",
    "runs",
    "score",
]
