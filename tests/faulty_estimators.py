"""Estimators that inject faults into a fit. Specs name them by their dotted path."""

import os
import signal
import time
import warnings
from pathlib import Path

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_info


class FaultyEstimator(ClassifierMixin, BaseEstimator):
    """A naive Bayes classifier whose `fit` first sleeps for `seconds` and injects the fault `act`.

    If `marker` names a directory, each fit starts by creating a file PID-TIME in it.
    """

    def __init__(self, act="nothing", seconds=0.0, marker=None):
        self.act = act
        self.seconds = seconds
        self.marker = marker

    def fit(self, X, y):
        if self.marker:
            Path(self.marker, f"{os.getpid()}-{time.time_ns()}").touch()
        time.sleep(self.seconds)
        self._inject_fault(X)
        self.inner_ = GaussianNB().fit(X, y)
        return self

    def _inject_fault(self, X):
        match self.act:
            case "raise without the outlier":
                if X[:, 0].max() < 5:
                    raise ValueError("no outlier here")
            case "SIGKILL" | "SIGABRT":
                signal.raise_signal(getattr(signal, self.act))
            case "count threads":
                if max(pool["num_threads"] for pool in threadpool_info()) > 1:
                    raise ValueError("more than one thread")
            case "print":
                print("chatter")
                os.write(1, b"chatter from C\n")

    def predict(self, X):
        return self.inner_.predict(X)

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)


class DeprecatedEstimator(GaussianNB):
    """A naive Bayes classifier whose `fit` emits a DeprecationWarning."""

    def fit(self, X, y):
        warnings.warn("fit is deprecated", DeprecationWarning, stacklevel=1)
        return super().fit(X, y)


def model(**params):
    """Return the model spec of a FaultyEstimator with `params`."""
    return {"type": "faulty_estimators.FaultyEstimator", "params": params}
