"""Specs that are built in Python may hold NumPy values."""

import numpy as np
from support import make_table, override_params

from ensemblecli.spec.load import load_request


def test_numpy_values_are_converted_to_builtin_types():
    search = {"params": {"max_depth": np.arange(1, 3)}}
    model = override_params("xgboost", n_estimators=np.int64(3)) | {"search": search}

    request = load_request({"data": {"target": "y"}, "models": {"m": model}}, data=make_table())

    # NumPy scalars compare equal to Python's, and differ only in their repr.
    loaded_model = request.spec.to_dict()["models"]["m"]
    assert repr(loaded_model["params"]) == "{'n_estimators': 3}"
    assert repr(loaded_model["search"]) == "{'params': {'max_depth': [1, 2]}}"
