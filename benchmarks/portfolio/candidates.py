"""The models that train_candidates.py trains: the members of both presets, and alternatives."""

from ensemblecli.portfolio import MEMBERS
from ensemblecli.portfolio.shape import DataShape

KERNEL_RIDGE = {"type": "kernel_ridge", "scale": "robust"}
MLP = {
    "type": "mlp",
    "scale": "robust",
    "early_stopping": {"patience": 12},
    "params": {"hidden_layer_sizes": [128, 128], "batch_size": 128, "max_iter": 100, "alpha": 0.01},
}
DEEP_XGBOOST = {
    "type": "xgboost",
    "categories": "target",
    "early_stopping": True,
    "params": {"max_depth": 7, "colsample_bynode": 0.4, "subsample": 0.9, "learning_rate": 0.05},
}
OTHER_MODELS = {
    "kernel_diagonal": KERNEL_RIDGE | {"params": {"diagonal": True}},
    "kernel_matern": KERNEL_RIDGE | {"params": {"kernel": "matern", "bandwidth": 1.0}},
    "mlp": MLP,
    "mlp_binned": MLP | {"bins": 12},
    "xgb_deep": DEEP_XGBOOST,
}


def build_candidates(dataset, fold_count):
    """Return the model specs for `dataset`, named `fast.MEMBER`, `best.MEMBER` or `other.NAME`."""
    candidates = {}
    for preset in ("fast", "best"):
        shape = DataShape.from_dataset(dataset, fold_count, preset)
        for name, member in MEMBERS.items():
            model = member.build(shape)
            if model:  # A member can opt out of a preset or of data of this shape.
                candidates[f"{preset}.{name}"] = model
    return candidates | {f"other.{name}": model for name, model in OTHER_MODELS.items()}
