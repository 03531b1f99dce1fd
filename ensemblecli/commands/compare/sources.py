"""Resolution of the paths given to `ens compare` into specs and results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ensemblecli.errors import EnsError
from ensemblecli.results.result import Result
from ensemblecli.spec.load import Request
from ensemblecli.store import runs
from ensemblecli.store.protection import list_run_inputs
from ensemblecli.store.table_identity import TableIdentity


class SpecLoader(Protocol):
    """A function that loads a spec and applies the command's overrides to it."""

    def __call__(self, path: Path, /, **overrides: Any) -> Request:
        """Load the spec at `path`. Any `overrides` replace the command's of the same name."""


@dataclass(frozen=True)
class Source:
    """A spec that has yet to run, or a saved result."""

    path: Path
    content: Request | Result

    @property
    def name(self) -> str:
        """The name of the run."""
        if isinstance(self.content, Result):
            return self.content.name
        return self.content.spec.name or ""

    @property
    def has_explicit_metrics(self) -> bool:
        """Whether the spec determines the metrics, rather than the inferred task."""
        if isinstance(self.content, Result):
            return not self.content.default_metrics
        return bool(self.content.spec.metrics or self.content.spec.payoff)

    @property
    def input_paths(self) -> list[str | Path]:
        """The files that this source is read from, which no output may overwrite."""
        if isinstance(self.content, Result):
            return list_run_inputs(self.path)
        return self.content.input_paths

    def identify_table(self) -> TableIdentity:
        """Return the identity of the table that the spec will read, or that the run read."""
        if isinstance(self.content, Result):
            return TableIdentity.from_result(self.content, self.path)
        return TableIdentity.from_spec(self.content.spec)


def find_sources(path: Path, load_spec: SpecLoader) -> list[Source]:
    """Load the spec, the run or the directory of results at `path`."""
    if path.suffix == ".ens":
        raise EnsError(
            f"{path} is a model file, and `ens compare` takes specs and runs. "
            "To compare two models, use `ens score` with `against=`."
        )
    if not is_result_path(path):
        return [Source(path, load_spec(path))]

    result_paths = runs.find_results(path)
    if not result_paths:
        raise EnsError(
            f"{path} is not a run, a result or a directory of results. Create one with `ens run`."
        )
    return [Source(result_path, runs.read_result(result_path)) for result_path in result_paths]


def is_result_path(path: Path) -> bool:
    """Return whether `path` refers to saved results rather than to a spec or a table."""
    is_missing_directory = not path.suffix and not path.exists()
    return path.is_dir() or path.suffix.lower() == ".json" or is_missing_directory
