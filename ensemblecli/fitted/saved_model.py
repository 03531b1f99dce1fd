"""The contents of a model file."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ensemblecli.data.columns.column import Column, compute_feature_ranges
from ensemblecli.data.columns.inference_table import InputSchema
from ensemblecli.data.columns.target import Target
from ensemblecli.fitted.ensemble import FittedEnsemble, FittedEntry
from ensemblecli.fitted.intervals import Interval
from ensemblecli.fitted.probes import Probes
from ensemblecli.fitted.training_rows import TrainingCountSketch, TrainingRowSketch
from ensemblecli.spec.schema import DataSpec, ReadOptions
from ensemblecli.spec.stored import StoredSpec


@dataclass(frozen=True)
class SavedModel:
    """A fitted entry, with the metadata needed to read new tables and to describe its training."""

    entry: str
    """The name of the entry in the spec."""
    spec: dict[str, Any]
    columns: tuple[Column, ...]
    required_names: tuple[str, ...]
    """The names of the columns that at least one active model reads."""
    target: Target
    id_name: str | None
    missing_tokens: tuple[str, ...]
    abstains: bool
    """Whether a row without a majority gets no label."""
    fitted_entry: FittedEntry
    versions: dict[str, str]
    """The versions of the libraries used in training. Only a `NativeOperator` depends on them."""
    read_options: dict[str, Any] = field(default_factory=dict)
    """The options with which the training table was read."""
    training_files: dict[str, int] = field(default_factory=dict)
    """The size in bytes of each training file, by name."""
    background: np.ndarray | None = None
    """The background rows that effects are measured against: variants of the average row."""
    training_rows: TrainingRowSketch | None = None
    entity: str | None = None
    """The column that `ens` detected as the group column, if the spec named none."""
    has_explicit_metrics: bool = False
    """Whether the user chose the metrics, instead of using the task's defaults."""
    probes: Probes | None = None
    """None in files before format 3."""
    training_counts: TrainingCountSketch | None = None
    """The substitute for `training_rows` under `keep_rows: false`."""
    training_checksum: int | None = None
    """The checksum of the whole training table. None in files of release 0.2.0."""
    time_column: str | None = None
    """The column that `ens` detected as the time column, if the spec named none."""

    @property
    def required_features(self) -> list[int]:
        """The feature indices of the columns in `required_names`."""
        feature_ranges = compute_feature_ranges(self.columns)
        return [index for name in self.required_names for index in feature_ranges[name]]

    @property
    def has_interval(self) -> bool:
        """Whether the model predicts intervals."""
        entry = self.fitted_entry
        return isinstance(entry, FittedEnsemble) and isinstance(entry.combiner, Interval)

    @cached_property
    def typed_spec(self) -> StoredSpec:
        """`spec` as a validated object."""
        return StoredSpec.model_validate(self.spec)

    @cached_property
    def schema(self) -> InputSchema:
        """The schema of the training table, by which new tables are read."""
        # A typed file such as Parquet records the separator "", which validation rejects. So the
        # separator is set afterward.
        overrides = {"missing": list(self.missing_tokens), "separator": None}
        options = ReadOptions(**(self.read_options | overrides))
        options = options.replace(separator=self.read_options.get("separator"))

        declared_types = DataSpec(types=self.typed_spec.data.types).declared_types
        return InputSchema(self.columns, self.required_names, self.target, options, declared_types)
