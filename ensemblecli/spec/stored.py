"""The parts of a stored spec that are read back from a run or a model file.

Unlike `Spec`, these ignore unknown keys, so that a file written with a later schema still opens.
"""

from pydantic import BaseModel, ConfigDict, Field

from ensemblecli.spec.schema import ColumnSpec, ColumnType, CustomMetric, CvSpec, Payoff, Spec, Tune


class _StoredSection(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class StoredData(_StoredSection):
    """Keys of the `data` section."""

    path: str | list[str] | None = None
    sheet: str | None = None
    id: str | None = None
    weight: str | None = None
    types: dict[str, ColumnType | ColumnSpec] = {}


class StoredCv(_StoredSection):
    """Keys of the `cv` section."""

    group: str | None = None
    time: str | None = None
    column: str | None = None
    holdout: float | str | None = None

    @property
    def named_time(self) -> str | None:
        """The time column, or None if `time` is unset or `none`."""
        return CvSpec(time=self.time).named_time


class StoredSpec(_StoredSection):
    """A typed view of the `spec` of a result or a model file."""

    data: StoredData = Field(default_factory=StoredData)
    cv: StoredCv = Field(default_factory=StoredCv)
    metrics: list[str | CustomMetric] = []
    payoff: Payoff | None = None
    interval: float | None = None
    threshold: float | Tune | None = None
    pick: str | None = None

    def build_metrics_spec(self) -> Spec:
        """Return a spec that has only the keys that define its metrics."""
        return Spec(metrics=self.metrics, payoff=self.payoff, interval=self.interval)
