"""Printing of results to standard output, and of progress and messages to standard error."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress

from ensemblecli.cli.flags import translate_parameters
from ensemblecli.files import translate_write_errors
from ensemblecli.options import Options
from ensemblecli.render.formats import FORMAT_WRITERS
from ensemblecli.render.view import Block, Note, View, escape_control_characters
lazy from ensemblecli.render.step_summary import append_step_summary
lazy from ensemblecli.results.gates import GateResult

_LOG_INTERVAL_SECONDS = 30
_COMPLETION_TOLERANCE = 1e-9


@contextmanager
def guard_stdout() -> Iterator[None]:
    """Flush standard output after the block, and convert write errors to `EnsError`.

    A closed pipe, as in `ens runs | head`, is not an error and must not change the exit status.
    """
    with suppress(BrokenPipeError), translate_write_errors("standard output"):
        yield
        sys.stdout.flush()


def print_view(view: View, output_format: str) -> None:
    """Print `view` to standard output in `output_format`."""
    write_view = FORMAT_WRITERS[output_format]
    with guard_stdout():
        write_view(_translate_view(view), sys.stdout)


def print_gated_view(view: View, output_format: str, gates: Sequence[GateResult]) -> None:
    """Print `view`, and report each failed gate on standard error.

    In GitHub Actions, also append the view to the step summary.
    """
    print_view(view, output_format)

    summary_path = os.environ.get("GITHUB_STEP_SUMMARY")
    if summary_path:
        append_step_summary(Path(summary_path), _translate_view(view))

    for gate in gates:
        if not gate.passed:
            print_message(f"FAIL {gate.run} {gate.gate}: {gate.message}")


def print_message(message: str) -> None:
    """Print `message` to standard error, with flags in place of Python parameters."""
    lines = translate_parameters(message).split("\n")
    print("\n".join(map(escape_control_characters, lines)), file=sys.stderr)


def _translate_view(view: View) -> View:
    """Return `view` with flags in place of Python parameters in its notes, tables and notices."""
    blocks: list[Block] = []
    for block in view.blocks:
        if isinstance(block, Note):
            blocks.append(replace(block, text=translate_parameters(block.text)))
        else:
            rows = [[translate_parameters(text) for text in row] for row in block.rows]
            blocks.append(replace(block, rows=rows))
    notices = [translate_parameters(notice) for notice in view.notices]
    return replace(view, blocks=blocks, notices=notices)


class ProgressReporter:
    """Reports progress on standard error: as a bar in a terminal, or as periodic lines in a log."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._start_time = time.monotonic()
        self._last_log_time = self._start_time

    def print_notice(self, notice: str) -> None:
        """Print `notice` on one line. The next progress report redraws the bar below it."""
        self.close()
        print_message(f"note: {escape_control_characters(notice)}")

    def report_progress(self, completed_count: int, total_count: int, work_fraction: float) -> None:
        """Show the fit counts, and the remaining time as estimated from `work_fraction`."""
        now = time.monotonic()
        description = f"{completed_count}/{total_count} fits"
        if work_fraction == 0:
            self._start_time = now
        else:
            remaining_seconds = (now - self._start_time) * (1 / work_fraction - 1)
            description += f", about {remaining_seconds + 0.5:.0f} s left"  # Rounded up.

        if work_fraction > 1 - _COMPLETION_TOLERANCE:
            self.close()
        elif sys.stderr.isatty():
            self._draw_bar(description, work_fraction)
        elif now - self._last_log_time > _LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            print_message(description)

    def close(self) -> None:
        """Erase the progress bar, if one is shown."""
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def _draw_bar(self, description: str, work_fraction: float) -> None:
        if self._bar is None:
            self._bar = Progress(
                BarColumn(),
                "{task.description}",
                console=Console(stderr=True),
                transient=True,
                auto_refresh=False,  # It starts a thread, and workers fork while the bar is shown.
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task("", total=1)
            self._bar.start()
        task_id = self._bar.task_ids[0]
        self._bar.update(task_id, description=description, completed=work_fraction, refresh=True)


@contextmanager
def open_run_options(
    *,
    quiet: bool,
    jobs: int | None = None,
    no_cache: bool = False,
    cluster: str | None = None,
    time_limit: float | None = None,
) -> Iterator[Options]:
    """Yield the `Options` for these flags, which report progress and notices unless `quiet`."""
    reporter = ProgressReporter()
    options = Options(jobs=jobs, cache=not no_cache, cluster=cluster, time_limit=time_limit)
    if not quiet:
        options = replace(options, progress=reporter.report_progress, notify=reporter.print_notice)
    try:
        yield options
    finally:
        reporter.close()
