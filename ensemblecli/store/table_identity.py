"""The identity of a run's table, which distinguishes the runs of one spec on several files."""

import os
from dataclasses import dataclass
from pathlib import Path

import yaml

from ensemblecli.results.result import Result
from ensemblecli.spec.schema import Spec
from ensemblecli.spec.stored import StoredData
from ensemblecli.store.runs import RESULT_FILE, SPEC_FILE

_STDIN_PATH = "-"


@dataclass(frozen=True)
class TableIdentity:
    """The files of a table. A file whose rows were edited is still the same table."""

    file_names: tuple[str, ...]
    """Sorted. Empty for standard input and for a DataFrame."""
    sheet: str | None
    paths: frozenset[Path] = frozenset()
    """The resolved paths. Empty for a result file without its run directory."""
    project_directory: Path = Path()
    """The working directory of the run."""

    @staticmethod
    def from_spec(spec: Spec) -> TableIdentity:
        """Return the identity of the table of a spec that has yet to run."""
        paths = [Path(path) for path in spec.data.paths if path != _STDIN_PATH]
        return TableIdentity(
            file_names=tuple(sorted(path.name for path in paths)),
            sheet=spec.data.sheet,
            paths=frozenset(path.resolve() for path in paths),
            project_directory=Path.cwd(),
        )

    @staticmethod
    def from_result(result: Result, result_path: Path) -> TableIdentity:
        """Return the identity of the table of `result`, which was read from `result_path`."""
        stored_data = result.typed_spec.data
        return TableIdentity(
            file_names=tuple(sorted(_list_file_paths(stored_data))),
            sheet=stored_data.sheet,
            paths=_read_table_paths(result_path),
            # The layout is PROJECT/runs/NAME/TIMESTAMP/result.json.
            project_directory=(result_path.parent / "../../..").resolve(),
        )

    def matches(self, earlier: TableIdentity) -> bool:
        """Return whether `earlier`, the table of an earlier run, is this table."""
        if (self.file_names, self.sheet) != (earlier.file_names, earlier.sheet):
            return False
        if not self.paths or not earlier.paths or self.paths == earlier.paths:
            return True
        # Equal names in different directories, such as north/sales.csv and south/sales.csv, are
        # different tables, unless the whole project was copied or the earlier files are gone.
        if self._list_relative_paths() == earlier._list_relative_paths():
            return True
        return not any(os.path.exists(path) for path in earlier.paths)

    def _list_relative_paths(self) -> list[Path]:
        """List the paths relative to the project. A path outside of it stays absolute."""
        directory = self.project_directory
        return sorted(
            path.relative_to(directory) if path.is_relative_to(directory) else path
            for path in self.paths
        )


def _list_file_paths(stored_data: StoredData) -> list[str]:
    paths = [stored_data.path] if isinstance(stored_data.path, str) else stored_data.path or []
    return [path for path in paths if path != _STDIN_PATH]


def _read_table_paths(result_path: Path) -> frozenset[Path]:
    """Read the table's paths from the spec next to `result_path`, if there is a readable one."""
    if result_path.name != RESULT_FILE:
        return frozenset()
    try:
        content = yaml.safe_load(result_path.with_name(SPEC_FILE).read_bytes())
        stored_data = StoredData(path=content["data"]["path"])
    except OSError, yaml.YAMLError, LookupError, TypeError, ValueError:
        return frozenset()
    paths = _list_file_paths(stored_data)
    return frozenset((result_path.parent / path).resolve() for path in paths)
