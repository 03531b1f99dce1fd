"""Selection of each run's baseline. A run is identified by its name and its table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ensemblecli.commands.compare.sources import Source, SpecLoader, is_result_path
from ensemblecli.errors import EnsError
from ensemblecli.results.result import Result
from ensemblecli.store import runs


@dataclass(frozen=True)
class BaselineMatch:
    """The possible baselines of one source, which are read before anything runs."""

    source: Source | None = None
    """The spec or run that the user named, or else the newest run on the same table."""
    alternatives: Sequence[Result] = ()
    """The runs of the same name whose table only its rows can identify, newest first."""

    def find_run_on_same_rows(self, result: Result) -> Result | None:
        """Return the newest alternative with the rows of `result`, as after a file is renamed."""
        for alternative in self.alternatives:
            if alternative.data.has_same_rows(result.data):
                return alternative
        return None


def find_baselines(
    sources: Sequence[Source], baseline_path: Path | None, load_spec: SpecLoader
) -> list[BaselineMatch]:
    """Return the match of each source.

    A `baseline_path` that is one spec or one run applies to any table. A directory of runs or
    results is searched for each source's table. Names must match too, unless there is one source
    and `baseline_path` is one spec, one run or one history such as runs/NAME.
    """
    if baseline_path is None or not baseline_path.exists():
        return [BaselineMatch() for _ in sources]

    source_paths = {source.path.resolve() for source in sources}
    result_path = runs.find_result_file(baseline_path)
    ignores_name = len(sources) == 1 and result_path is not None

    if not is_result_path(baseline_path):
        baseline = _load_baseline_spec(baseline_path, sources, load_spec)
    elif result_path in (baseline_path, baseline_path / runs.RESULT_FILE):
        _require_usable_result(result_path, baseline_path, source_paths)
        baseline = _read_source(result_path)
    else:
        histories = _list_usable_histories(baseline_path, source_paths)
        read_source = cache(_read_source)
        return [
            _search_histories(source, histories, baseline_path, read_source, ignores_name)
            for source in sources
        ]

    return [
        BaselineMatch(baseline if ignores_name or source.name == baseline.name else None)
        for source in sources
    ]


def _read_source(result_path: Path) -> Source:
    return Source(result_path, runs.read_result(result_path))


def _load_baseline_spec(path: Path, sources: Sequence[Source], load_spec: SpecLoader) -> Source:
    """Load the spec at `path`, without the command's `settings` if it is also a source."""
    same_sources = [source for source in sources if source.path.resolve() == path.resolve()]
    if not same_sources:
        return Source(path, load_spec(path))

    source = same_sources[0]
    if load_spec(source.path, settings=()).spec == source.content.spec:
        raise EnsError(
            f"`baseline=` {path} is the spec that is being evaluated, so the gate can never fail. "
            "Change the spec with `settings=`, or pass runs/NAME for the previous run."
        )
    return Source(path, load_spec(path, settings=()))


def _list_usable_histories(baseline_path: Path, source_paths: set[Path]) -> list[list[Path]]:
    histories = runs.find_baseline_histories(baseline_path, source_paths)
    for history in histories:
        _require_usable_result(history[0], baseline_path, source_paths)
    return histories


def _require_usable_result(result_path: Path, baseline_path: Path, source_paths: set[Path]) -> None:
    """Raise if `result_path` is one of the sources, or a rejected run."""
    if result_path.resolve() in source_paths:
        raise EnsError(
            f"`baseline=` {baseline_path} is the run that is being evaluated. "
            "Pass another run as the baseline, or runs/NAME for the previous run."
        )
    if result_path.name == runs.RESULT_FILE and runs.is_rejected(result_path.parent):
        raise EnsError(
            f"`baseline=` {baseline_path} did not pass its own gates. "
            "To accept its scores, run its spec with `ens run`, and pass that run."
        )


def _search_histories(
    source: Source,
    histories: Sequence[Sequence[Path]],
    baseline_path: Path,
    read_source: Callable[[Path], Source],
    ignores_name: bool,
) -> BaselineMatch:
    """Find the newest run on the table of `source` in `histories`, each of them newest first."""
    table = source.identify_table()
    matches: list[Source] = []
    other_tables: list[Source] = []
    for history in histories:
        if not ignores_name and read_source(history[0]).name != source.name:
            continue
        for result_path in history:
            baseline = read_source(result_path)
            if table.matches(baseline.identify_table()):
                matches.append(baseline)
                break
            other_tables.append(baseline)

    if len(matches) > 1:
        raise EnsError(f"{baseline_path} has several baselines named {source.name!r}. Keep one.")
    if matches and table.file_names:
        return BaselineMatch(matches[0])
    if matches:
        # Tables from standard input have no name, so a run on equal rows has priority.
        history = next(history for history in histories if matches[0].path in history)
        other_tables = [read_source(result_path) for result_path in history]

    alternatives = [other.content for other in other_tables if isinstance(other.content, Result)]
    return BaselineMatch(matches[0] if matches else None, alternatives)
