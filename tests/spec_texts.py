"""Spec texts, and functions that load them, for the tests of spec loading and of the CLI."""

from pathlib import Path

import pytest

import ensemblecli
from ensemblecli.spec.load import load_request

DATA_SECTION = "data: {path: t.csv, target: y}\n"
SPEC_WITH_MANY_ERRORS = """\
data: {path: t.csv, target: y, task: regression}
cv:
  fold: 3
metrics: [rmse, roc_auc, rmes]
seed: 1
seed: 2
models:
  a: random_forrest
  b: {type: xgboost, params: {max_dept: 3}}
  c: {type: lightgbm, params: {num_leafs: 3}, refit: maybe}
ensembles:
  x: {method: stacking, members: [a, y, bb]}
  y: {method: voting, members: [x], vote: sofft, meta: linear}
"""


def load_spec(content, **overrides):
    """Write `content`, which is text or bytes, to s.yaml and load it."""
    Path("s.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_request("s.yaml", **overrides).spec


def get_spec_error(content, **overrides):
    with pytest.raises(ensemblecli.EnsError) as error:
        load_spec(content, **overrides)
    return str(error.value)
