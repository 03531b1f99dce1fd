"""The names that model files and the cache use for classes and their attributes.

The keys are part of the file format and must never change. To rename a class or an attribute, edit
only its value.

A new attribute needs a default, and a new format number if older releases must not ignore it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ensemblecli.data.columns.column import Column, ColumnProfile
from ensemblecli.data.columns.target import Target
from ensemblecli.fitted.calibration import IsotonicCalibrator, Threshold
from ensemblecli.fitted.ensemble import FittedEnsemble
from ensemblecli.fitted.intervals import Interval
from ensemblecli.fitted.model import FittedModel
from ensemblecli.fitted.native import NativeOperator
from ensemblecli.fitted.probes import Probes
from ensemblecli.fitted.stacking import Stack
from ensemblecli.fitted.training_rows import TrainingCountSketch, TrainingRowSketch
from ensemblecli.fitted.voting import Vote, WeightedSum
from ensemblecli.operators.basic import (
    Activation,
    Affine,
    Chain,
    Concatenate,
    Gaussian,
    LeafSum,
    Linear,
    PeriodicEmbedding,
    SelectColumns,
    Sum,
    TableSum,
    WeightedMedian,
)
from ensemblecli.operators.distances import (
    Kernel,
    NearestNeighbors,
    PairwiseCoupling,
    PairwiseMargins,
)
from ensemblecli.operators.trees import Trees
from ensemblecli.preprocessing.transformers import (
    CategoryEncoder,
    MissingIndicator,
    NumericScaler,
    PiecewiseLinearEncoder,
    Preprocessor,
    TokenIndicator,
)


class StoredType(NamedTuple):
    """A serializable dataclass, and the mapping from its stored keys to its attribute names."""

    cls: type
    attributes: Mapping[str, str]


STORED_TYPES = {
    "column": StoredType(
        Column,
        {
            "name": "name",
            "type": "type",
            "decimal": "decimal",
            "date_format": "date_format",
            "parts": "parts",
            "levels": "levels",
            "shared": "is_shared",
            "notation": "notation",
            "unit": "unit",
            "spellings": "training_units",
            "absent": "missing_words",
            "profile": "profile",
            "aliases": "aliases",
            "detects_format": "detects_format",
            "converts_units": "converts_units",
            "utc_offsets": "utc_offsets",
        },
    ),
    "profile": StoredType(
        ColumnProfile, {"gaps": "missing_fraction", "low": "low", "high": "high"}
    ),
    "target": StoredType(
        Target,
        {
            "name": "name",
            "classes": "classes",
            "positive": "positive",
            "transform": "transform",
            "threshold": "threshold",
            "column": "column",
            "label_type": "label_type",
        },
    ),
    "assembly": StoredType(
        FittedEnsemble, {"combiner": "combiner", "members": "members", "names": "member_names"}
    ),
    "model": StoredType(
        FittedModel,
        {
            "preparation": "preprocessor",
            "estimator": "estimator",
            "seen": "training_classes",
            "classes": "class_count",
            "rounds": "rounds",
            "shift": "target_offset",
            "stretch": "target_scale",
            "low": "min_prediction",
            "high": "max_prediction",
        },
    ),
    "preparation": StoredType(
        Preprocessor, {"blocks": "transformers", "mean": "mean", "components": "components"}
    ),
    "numbers": StoredType(
        NumericScaler,
        {
            "slots": "feature_indices",
            "center": "center",
            "spread": "scale",
            "clip": "clip",
            "origin": "origin",
            "unit": "unit",
            "limits": "limits",
        },
    ),
    "lookup": StoredType(CategoryEncoder, {"slot": "feature_index", "table": "table"}),
    "words": StoredType(TokenIndicator, {"slot": "feature_index", "buckets": "buckets"}),
    "ramps": StoredType(
        PiecewiseLinearEncoder, {"slots": "feature_indices", "low": "low", "high": "high"}
    ),
    "gaps": StoredType(MissingIndicator, {"slots": "feature_indices"}),
    "vote": StoredType(Vote, {"kind": "kind", "weights": "weights"}),
    "pool": StoredType(
        WeightedSum, {"weights": "weights", "offset": "offset", "floors": "probability_floors"}
    ),
    "stack": StoredType(Stack, {"meta": "meta", "inputs": "inputs", "passthrough": "passthrough"}),
    "isotonic": StoredType(IsotonicCalibrator, {"curves": "curves"}),
    "cut": StoredType(Threshold, {"threshold": "threshold"}),
    "interval": StoredType(
        Interval,
        {
            "below": "lower_margin",
            "above": "upper_margin",
            "least": "lower_limit",
            "sizes": "residual_model",
            "trust": "adaptivity",
            "clips_predictions": "clips_predictions",
        },
    ),
    "seen_rows": StoredType(
        TrainingRowSketch, {"lowest": "checksums", "by_chance": "duplicate_fraction"}
    ),
    "training_counts": StoredType(
        TrainingCountSketch, {"counters": "counters", "duplicate_fraction": "duplicate_fraction"}
    ),
    "probes": StoredType(Probes, {"inputs": "inputs", "outputs": "outputs"}),
    "chain": StoredType(Chain, {"steps": "steps"}),
    "side_by_side": StoredType(Concatenate, {"parts": "operators"}),
    "sum": StoredType(Sum, {"parts": "operators", "weights": "weights"}),
    "subset": StoredType(SelectColumns, {"index": "index"}),
    "linear": StoredType(Linear, {"weights": "weights", "bias": "bias"}),
    "scaled": StoredType(Affine, {"factor": "factor", "bias": "bias", "divisor": "divisor"}),
    "waves": StoredType(
        PeriodicEmbedding, {"index": "index", "frequencies": "frequencies", "phases": "phases"}
    ),
    "activation": StoredType(Activation, {"name": "name"}),
    "leaf_sum": StoredType(LeafSum, {"values": "values", "width": "width"}),
    "table_sum": StoredType(TableSum, {"table": "table"}),
    "weighted_median": StoredType(WeightedMedian, {"weights": "weights"}),
    "gaussian": StoredType(
        Gaussian, {"mean": "mean", "whitening": "whitening", "offset": "offset"}
    ),
    "kernel": StoredType(
        Kernel,
        {
            "rows": "rows",
            "kind": "kind",
            "gamma": "gamma",
            "coef0": "coef0",
            "degree": "degree",
            "weights": "weights",
            "blocks": "blocks",
        },
    ),
    "pair_sums": StoredType(
        PairwiseMargins, {"first": "first", "second": "second", "bias": "bias"}
    ),
    "pairwise": StoredType(PairwiseCoupling, {"classes": "class_count", "method": "method"}),
    "neighbours": StoredType(
        NearestNeighbors,
        {
            "rows": "rows",
            "targets": "targets",
            "count": "neighbor_count",
            "metric": "metric",
            "power": "power",
            "by_distance": "is_distance_weighted",
            "ties": "ties",
        },
    ),
    "trees": StoredType(
        Trees,
        {
            "sizes": "sizes",
            "outputs": "outputs",
            "features": "features",
            "thresholds": "thresholds",
            "missing_left": "missing_left",
            "levels": "levels",
            "leaves": "leaves",
        },
    ),
    "native": StoredType(
        NativeOperator,
        {
            "extension": "extension",
            "content": "content",
            "version": "version",
            "reason": "reason",
            "classes": "class_count",
            "rounds": "rounds",
            "requires_version": "requires_version",
        },
    ),
}
"""The serializable classes, by the tag that a description stores under the key `part`."""

MANIFEST_ATTRIBUTES = {
    "entry": "entry",
    "spec": "spec",
    "columns": "columns",
    "needed": "required_names",
    "target": "target",
    "id_name": "id_name",
    "missing": "missing_tokens",
    "abstains": "abstains",
    "trained": "fitted_entry",
    "versions": "versions",
    "reading": "read_options",
    "tables": "training_files",
    "average": "background",
    "seen": "training_rows",
    "training_counts": "training_counts",
    "training_checksum": "training_checksum",
    "entity": "entity",
    "names_metrics": "has_explicit_metrics",
    "probes": "probes",
    "time_column": "time_column",
}
"""The attribute of `SavedModel` for each top-level key of a manifest."""
