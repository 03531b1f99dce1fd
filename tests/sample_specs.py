"""Specs that cover every model type or every kind of entry, for tests that must miss none."""

from support import FOREST, LGBM, STACK, VOTE, XGB, override_params

from ensemblecli.registry import MODEL_TYPES

EARLY_STOPPING = {"early_stopping": {"patience": 3}}

SMALL_PARAMS_BY_TYPE = {
    "adaboost": {"n_estimators": 5},
    "bagging": {"n_estimators": 5},
    "extra_trees": {"n_estimators": 5},
    "gradient_boosting": {"n_estimators": 5},
    "hist_gradient_boosting": {"max_iter": 5},
    "lightgbm": {"n_estimators": 5},
    "mlp": {"max_iter": 5},
    "periodic_net": {"max_iter": 2},
    "qda": {"reg_param": 0.1},
    "random_forest": {"n_estimators": 5},
    "xgboost": {"n_estimators": 5},
}

UNAVERAGED_VOTES_BY_TASK = {
    "binary": ["median", "hard"],
    "multiclass": ["median", "hard", "majority"],
    "regression": ["median"],
}


def build_models_of_every_type(task):
    """Return a spec's `models`, with one small model of each type that supports `task`."""
    return {
        f"m_{type_name}": override_params(type_name, **SMALL_PARAMS_BY_TYPE.get(type_name, {}))
        for type_name, model_type in MODEL_TYPES.items()
        if model_type.get_class_path(task)
    }


def build_full_spec(task):
    """Return a spec, without `data`, of 15 entries that cover the model and ensemble options."""
    models = {
        "lr": {"type": "linear", "categories": "target", "bins": 3},
        "svm": "svm",
        "rf": FOREST,
        "stopped": LGBM | EARLY_STOPPING,
        "folded": XGB | EARLY_STOPPING | {"refit": False},
        "net": {"type": "mlp", "params": {"max_iter": 3}, "refit": False} | EARLY_STOPPING,
        "tuned": {"type": "knn", "search": {"params": {"n_neighbors": [1, 3]}}},
        "parts": {"type": "bagging", "disjoint": True, "params": {"n_estimators": 2}},
    }
    ensembles = {
        "vote": VOTE | {"weights": "greedy"},
        "grid": VOTE | {"weights": "grid", "members": ["lr", "folded"]},
        "pool": STACK,
        "stack": STACK | {"meta": "linear", "members": ["lr", "folded"], "passthrough": True},
        "own": STACK | {"folds": 2, "members": ["lr", "tuned"]},
        "blend": {"method": "blending", "members": ["lr", "stopped"]},
        "deep": STACK | {"meta": "linear", "members": ["stack", "grid"]},
    }
    spec = {"models": models, "ensembles": ensembles}

    if task != "regression":
        models["rf"] = FOREST | {"calibrate": "isotonic"}
        ensembles["vote"]["calibrate"] = "temperature"
    if task == "binary":
        spec["threshold"] = {"tune": "f1"}
    return spec


def build_unaveraged_votes(task, members):
    """Return ensembles of `members`, each named for its `vote`, for the votes other than `soft`."""
    return {
        vote: VOTE | {"vote": vote, "members": list(members)}
        for vote in UNAVERAGED_VOTES_BY_TASK[task]
    }
