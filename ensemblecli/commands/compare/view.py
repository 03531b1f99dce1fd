"""The result of `ens compare`, and its view."""

from collections.abc import Iterator, Sequence
from typing import Any

from ensemblecli.errors import format_list
from ensemblecli.render.displayable import Displayable
from ensemblecli.render.run import build_result_blocks, format_metric_direction
from ensemblecli.render.view import GAIN_HEADER, Block, Note, NumberFormatter, Table, View
from ensemblecli.results.baseline import BaselineComparison
from ensemblecli.results.gates import GateResult
from ensemblecli.results.ranking import Ranking
from ensemblecli.results.result import Record, Result


class Comparison(Displayable, Record):
    """The rankings, baseline comparisons and gate results of one or more runs."""

    passed: bool
    """Whether every gate passed."""
    gates: list[GateResult]
    rankings: list[Ranking]
    """One ranking per group of runs that share their data, folds and metric."""
    mean_ranks: dict[str, float]
    """The mean rank of each entry that is in all rankings. Empty if there is only one ranking."""
    baselines: list[BaselineComparison]
    results: list[Result]

    @property
    def notices(self) -> list[str]:
        """The notices of all runs, each prefixed with its run's name."""
        return [f"{result.name}: {notice}" for result in self.results for notice in result.notices]

    def build_view(self) -> View:
        if len(self.results) == 1:
            blocks = build_result_blocks(self.results[0])
        else:
            blocks = [_build_ranking_table(ranking) for ranking in self.rankings]
        if self.mean_ranks:
            blocks.append(_build_mean_rank_table(self.mean_ranks, len(self.rankings)))
        for baseline_comparison in self.baselines:
            blocks += _build_baseline_blocks(baseline_comparison)
        blocks += build_gate_blocks(self.gates)

        records = _build_ranking_records(self.rankings)
        return View(blocks=blocks, data=self.model_dump(), records=records, notices=self.notices)


def build_gate_blocks(gates: Sequence[GateResult]) -> Iterator[Block]:
    """Yield the table of gate results and a summary line, or nothing if there are no gates."""
    if not gates:
        return

    rows = []
    for gate in gates:
        status = "pass" if gate.passed else "FAIL"
        rows.append([status, gate.run, gate.gate, gate.message])
    header = ["", "run", "gate", "finding"]
    yield Table(header, rows, title="Gates", text_columns=(0, 1, 2, 3), key_column_count=3)

    failure_count = sum(not gate.passed for gate in gates)
    if failure_count:
        yield Note(f"Failed: {failure_count} of {len(gates)}.", tone="bad")
    else:
        yield Note("Every gate passed.", tone="good")


def _build_ranking_table(ranking: Ranking) -> Table:
    formatter = NumberFormatter(entry.mean for entry in ranking.standings)
    rows = [
        [entry.run, entry.entry, formatter.format(entry.mean), *formatter.format_gain(entry.behind)]
        for entry in ranking.standings
    ]
    metric_heading = format_metric_direction(ranking.metric, ranking.higher_is_better)
    header = ["run", "entry", metric_heading, "vs first", *GAIN_HEADER[1:]]
    return Table(header, rows, title=ranking.data, text_columns=(0, 1, 5), key_column_count=2)


def _build_mean_rank_table(mean_ranks: dict[str, float], dataset_count: int) -> Table:
    rows = [[entry_name, f"{rank:.2f}"] for entry_name, rank in mean_ranks.items()]
    return Table(["entry", "mean rank"], rows, title=f"Over {dataset_count} data sets")


def _build_baseline_blocks(comparison: BaselineComparison) -> Iterator[Block]:
    yield _build_baseline_table(comparison)
    if not comparison.paired:
        yield Note("The baseline has different data or folds, so only the means are compared.")
    if not comparison.same_rows:
        yield Note(
            "When the data has changed, `ens score` with `against=` is fairer: "
            "it scores both models on the same rows."
        )
    if comparison.differences:
        yield Note(f"Differences: {format_list(comparison.differences, max_items=12)}.")


def _build_baseline_table(comparison: BaselineComparison) -> Table:
    rows = []
    previous_entry = None
    for change in comparison.changes:
        if change.entry == previous_entry:
            label = ""
        elif change.entry == change.old_entry:
            label = change.entry
        else:
            label = f"{change.entry} (was {change.old_entry})"
        previous_entry = change.entry

        formatter = NumberFormatter([change.old, change.new])
        scores = [formatter.format(change.old), formatter.format(change.new)]
        rows.append([label, change.metric, *scores, *formatter.format_gain(change.gain)])

    return Table(
        ["entry", "metric", "old", "new", *GAIN_HEADER],
        rows,
        title=f"{comparison.run} against its baseline",
        text_columns=(0, 1, 6),
        key_column_count=2,
    )


def _build_ranking_records(rankings: Sequence[Ranking]) -> list[dict[str, Any]]:
    records = []
    for ranking in rankings:
        for rank, entry in enumerate(ranking.standings, start=1):
            record = {"data": ranking.data, "metric": ranking.metric, "rank": rank}
            record |= entry.model_dump(exclude={"behind"})
            if entry.behind:
                record |= entry.behind.model_dump()
            records.append(record)
    return records
