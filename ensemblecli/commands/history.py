"""`ens runs`: the list of saved runs, with the changes between consecutive runs."""

from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from ensemblecli.errors import EnsError, format_list, suggest_name
from ensemblecli.render.view import Block, Note, NumberFormatter, Table, View
from ensemblecli.results.differences import list_differences
from ensemblecli.results.result import Record, Result
from ensemblecli.store import runs
from ensemblecli.store.table_identity import TableIdentity


class PastRun(Record):
    """The summary of a saved run."""

    name: str
    time: datetime
    folder: str
    """The run's directory."""
    data: str
    """The file name of the table."""
    pick: str | None
    metric: str
    score: float | None
    """The pick's mean score on `metric`."""
    rejected: bool
    """Whether the run was gated and has not passed, which excludes it as a baseline."""
    changes: list[str] | None
    """The differences from the previous run on the same table, or else from the previous run.

    None for the first run.
    """


def list_past_runs(name: str | None, notify: Callable[[str], None]) -> list[PastRun]:
    """List the saved runs, grouped by name and oldest first.

    `name` is a run name, the path of a directory of runs, or None for all of runs/.
    """
    past_runs: list[PastRun] = []
    for directory in _find_history_directories(name):
        past_runs += _read_history(directory, notify)
    return past_runs


def _find_history_directories(name: str | None) -> list[Path]:
    """Find the directories such as runs/NAME that `name` selects."""
    directories = {
        directory.name: directory
        for directory in sorted(runs.RUNS_DIRECTORY.glob("*"))
        if runs.list_run_history(directory)
    }
    if name is None:
        return list(directories.values())

    directory_name = runs.to_directory_name(name)
    if directory_name in directories:
        return [directories[directory_name]]
    if runs.list_run_history(Path(name)):
        return [Path(name)]

    hint = suggest_name(name, directories)
    raise EnsError(f"There are no runs named {name!r} in {runs.RUNS_DIRECTORY}/. {hint}")


def _read_history(directory: Path, notify: Callable[[str], None]) -> Iterator[PastRun]:
    """Yield the runs in `directory`, oldest first, and skip unreadable ones with a notice."""
    earlier_runs: list[tuple[TableIdentity, Result]] = []
    for result_path in runs.list_run_history(directory):
        try:
            result = runs.read_result(result_path)
        except EnsError as error:
            notify(f"Skipped a run. {error}")
            continue

        table = TableIdentity.from_result(result, result_path)
        previous_result = _find_previous_result(table, earlier_runs)
        run_directory = result_path.parent
        yield PastRun(
            name=directory.name,
            time=runs.parse_run_time(run_directory),
            folder=str(run_directory),
            data=result.data.file,
            pick=result.pick,
            metric=result.metric,
            score=result[result.pick].scores[result.metric].mean if result.pick else None,
            rejected=runs.is_rejected(run_directory),
            changes=list_differences(previous_result, result) if previous_result else None,
        )
        earlier_runs.append((table, result))


def _find_previous_result(
    table: TableIdentity, earlier_runs: list[tuple[TableIdentity, Result]]
) -> Result | None:
    """Return the last result on `table`, or else the last result on any table."""
    for earlier_table, result in reversed(earlier_runs):
        if table.matches(earlier_table):
            return result
    return earlier_runs[-1][1] if earlier_runs else None


def build_history_view(past_runs: list[PastRun]) -> View:
    """Build the output of `ens runs`, with one table per run name."""
    blocks: list[Block] = []
    for name in dict.fromkeys(run.name for run in past_runs):
        history = [run for run in past_runs if run.name == name]
        blocks.append(_build_history_table(name, history))
    if any(run.rejected for run in past_runs):
        blocks.append(Note("✗ did not pass its gate, and is not used as a baseline.", tone="muted"))
    if not past_runs:
        blocks.append(Note("There are no runs here yet. Create one with `ens run`."))

    data = [run.model_dump(mode="json") for run in past_runs]
    records = [fields | {"changes": "; ".join(fields["changes"] or [])} for fields in data]
    return View(blocks=blocks, data=data, records=records)


def _build_history_table(name: str, history: list[PastRun]) -> Table:
    formatters = {}
    for metric in {run.metric for run in history}:
        formatters[metric] = NumberFormatter(run.score for run in history if run.metric == metric)

    rows = []
    for run in history:
        timestamp = Path(run.folder).name
        score = formatters[run.metric].format(run.score)
        rows.append(
            [
                f"{timestamp} ✗" if run.rejected else timestamp,
                run.pick or "none",
                f"{run.metric} {score}",
                _format_changes(run.changes),
            ]
        )
    header = ["time (UTC)", "pick", "score", "what changed"]
    if len({run.data for run in history}) == 1:
        return Table(header, rows, title=name, text_columns=(0, 1, 3))

    header.insert(1, "table")
    for row, run in zip(rows, history, strict=True):
        row.insert(1, run.data)
    return Table(header, rows, title=name, text_columns=(0, 1, 2, 4))


def _format_changes(changes: list[str] | None) -> str:
    if changes is None:
        return ""
    return format_list(changes, max_items=6) or "nothing"
