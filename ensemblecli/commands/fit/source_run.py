"""The run that `ens fit` was given: its pick, and whether its scores still apply."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ensemblecli.evaluation.run_metadata import build_data_info
from ensemblecli.planning.experiment import Experiment
from ensemblecli.results.result import Result
from ensemblecli.store import runs


@dataclass(frozen=True)
class SourceRun:
    """A saved run, whose spec is being trained."""

    result: Result
    is_rejected: bool

    @staticmethod
    def from_directory(directory: Path) -> SourceRun:
        """Read the run in `directory`."""
        result = runs.read_result(directory / runs.RESULT_FILE)
        return SourceRun(result, runs.is_rejected(directory))

    def get_pick(self, experiment: Experiment) -> str | None:
        """Return the run's pick, or None if overrides removed it or changed the target."""
        has_same_target = experiment.spec.data.target == self.result.spec.get("data", {}).get(
            "target"
        )
        if has_same_target and self.result.pick in experiment.recipes:
            return self.result.pick
        return None

    def generate_notices(self, experiment: Experiment) -> Iterator[str]:
        """Yield a notice for each reason not to rely on the run's scores."""
        if self.is_rejected:
            yield "This run did not pass its gates."

        old = self.result.data
        new = build_data_info(experiment)
        if new.rows != old.rows:
            difference = f"{old.rows:,} → {new.rows:,} rows"
        elif new.columns.keys() != old.columns.keys():
            difference = "other feature columns"
        elif not new.has_same_rows(old):
            difference = "other values"
        else:
            return
        if new.parser_version != old.parser_version:
            difference += ", as this version of ens reads it"
        yield (
            f"The table differs from the one that this run scored ({difference}), so the run's "
            "scores and pick may not hold for it. Run the spec again to update them."
        )
