"""The result of `ens explain`, and its view."""

from collections.abc import Iterator, Sequence
from typing import Any

from ensemblecli.commands.explain.error_view import build_error_blocks, build_error_records
from ensemblecli.errors import format_list
from ensemblecli.evaluation.bias_variance import Decomposition
from ensemblecli.evaluation.contribution import Contribution, SmallestEnsemble
from ensemblecli.evaluation.diversity import AveragingPotential, ModelPair
from ensemblecli.evaluation.error_analysis import ErrorAnalysis
from ensemblecli.evaluation.importance import Importance
from ensemblecli.evaluation.rounds import RoundTrace
from ensemblecli.render.displayable import Displayable
from ensemblecli.render.run import format_metric_direction
from ensemblecli.render.view import GAIN_HEADER, Block, Note, NumberFormatter, Table, View
from ensemblecli.results.result import Record

_MAX_TABLE_ROWS = 25
_FLATTENED_FIELDS = ("weight", "gain")
"""The nested fields that become CSV columns, such as `weight_mean`. Others are omitted."""


class EntryCost(Record):
    """An entry's score on the primary metric, and its mean time per fold."""

    entry: str
    score: float | None
    fit_seconds: float
    predict_seconds: float


class Explanation(Displayable, ErrorAnalysis):
    """The diagnostics of a run's ensembles, and the optional analyses that were requested."""

    name: str
    metric: str
    higher_is_better: bool
    verdict: str
    advice: list[str]
    diversity: list[ModelPair]
    averaging: AveragingPotential | None
    members: list[Contribution]
    costs: list[EntryCost]
    smallest: SmallestEnsemble | None
    bias_variance: Sequence[Decomposition] = ()
    rounds: RoundTrace | None = None
    importance_of: str | None = None
    """The entry that `importance` was measured on."""
    importance: Sequence[Importance] = ()

    def build_view(self) -> View:
        """Return the view. If there is an error analysis, only its JSON has the diagnostics."""
        blocks = list(_build_optional_blocks(self))
        table_names = ["bias_variance", "importance"]
        if self.failures_of is None:
            blocks = [*_build_diagnostic_blocks(self), *blocks, *_build_conclusion_notes(self)]
            table_names = ["diversity", "members", "costs", *table_names]

        data = self.model_dump(mode="json")
        records = [*build_error_records(self), *_build_table_records(data, table_names)]
        return View(blocks=blocks, data=data, records=records)


def _build_table_records(data: dict[str, Any], table_names: list[str]) -> list[dict[str, Any]]:
    """Return the CSV records of the named lists in `data`, and of the lists under `rounds`."""
    tables = {name: data[name] for name in table_names}
    if data["rounds"]:
        tables |= {name: value for name, value in data["rounds"].items() if isinstance(value, list)}

    records = []
    for name, rows in tables.items():
        records += [{"table": name, **_flatten_record(row)} for row in rows]
    return records


def _flatten_record(record: dict[str, Any]) -> dict[str, Any]:
    flat_record = {key: value for key, value in record.items() if not isinstance(value, dict)}
    for field in _FLATTENED_FIELDS:
        if isinstance(record.get(field), dict):
            flat_record |= {f"{field}_{key}": value for key, value in record[field].items()}
    return flat_record


def _build_diagnostic_blocks(explanation: Explanation) -> Iterator[Block]:
    """Yield the blocks on diversity, member contributions and cost."""
    if explanation.averaging:
        yield _build_diversity_table(explanation.diversity)
        yield _build_averaging_note(explanation.averaging)

    score_formatter = NumberFormatter(cost.score for cost in explanation.costs)
    ensemble_names = dict.fromkeys(contribution.ensemble for contribution in explanation.members)
    for ensemble_name in ensemble_names:
        yield _build_contribution_table(explanation, ensemble_name, score_formatter)

    yield _build_cost_table(explanation, score_formatter)
    if explanation.smallest:
        members = format_list(explanation.smallest.members)
        score = score_formatter.format(explanation.smallest.score)
        yield Note(
            "Smallest set of members within noise of the best entry: "
            f"{members} ({explanation.metric} {score})."
        )


def _build_optional_blocks(explanation: Explanation) -> Iterator[Block]:
    """Yield the blocks of the analyses that are computed only on request."""
    yield from build_error_blocks(explanation)
    yield from _build_bias_variance_tables(explanation.bias_variance)
    if explanation.importance:
        yield _build_importance_table(explanation)
    if explanation.rounds:
        yield _build_learning_curve_table(explanation.rounds, explanation.higher_is_better)
        if explanation.rounds.adaboost:
            yield from _build_adaboost_blocks(explanation.rounds)


def _build_conclusion_notes(explanation: Explanation) -> list[Note]:
    advice_notes = [Note(f"• {advice}") for advice in explanation.advice]
    return [Note(explanation.verdict, tone="strong"), *advice_notes]


def _build_diversity_table(pairs: list[ModelPair]) -> Table:
    correlation_formatter = NumberFormatter()
    disagreement_formatter = NumberFormatter(pair.disagreement for pair in pairs)
    rows = [
        [
            pair.first,
            pair.second,
            correlation_formatter.format(pair.correlation),
            disagreement_formatter.format(pair.disagreement),
        ]
        for pair in pairs[:_MAX_TABLE_ROWS]
    ]
    return Table(
        ["model", "and", "error correlation", "disagreement"],
        rows,
        title="Diversity, most correlated first",
        text_columns=(0, 1),
        key_column_count=2,
    )


def _build_averaging_note(averaging: AveragingPotential) -> Note:
    formatter = NumberFormatter([averaging.single])
    return Note(
        f"Squared error: {formatter.format(averaging.single)} for one model, "
        f"{formatter.format(averaging.averaged)} for the average of {averaging.models}, "
        f"and {formatter.format(averaging.floor)} for an average of infinitely many like them "
        f"(ρ = {averaging.rho:.3f})."
    )


def _build_contribution_table(
    explanation: Explanation, ensemble_name: str, formatter: NumberFormatter
) -> Table:
    rows = []
    for contribution in explanation.members:
        if contribution.ensemble != ensemble_name:
            continue
        weight = contribution.weight
        rows.append(
            [
                contribution.member,
                f"{weight.mean:.2f} ± {weight.std:.2f}" if weight else "",
                formatter.format(contribution.without) if contribution.gain else "",
                *formatter.format_gain(contribution.gain),
            ]
        )
    header = ["member", "weight", "without", *GAIN_HEADER]
    title = f"Contribution of each member to {ensemble_name}, in {explanation.metric}"
    return Table(header, rows, title=title, text_columns=(0, 5))


def _build_cost_table(explanation: Explanation, formatter: NumberFormatter) -> Table:
    rows = [
        [
            cost.entry,
            formatter.format(cost.score),
            f"{cost.fit_seconds:.3f}",
            f"{cost.predict_seconds:.3f}",
        ]
        for cost in explanation.costs
    ]
    metric_heading = format_metric_direction(explanation.metric, explanation.higher_is_better)
    return Table(["entry", metric_heading, "fit s", "predict s"], rows, title="Cost on one fold")


def _build_bias_variance_tables(decompositions: Sequence[Decomposition]) -> Iterator[Table]:
    """Yield one table per loss function."""
    decompositions_by_loss: dict[str, list[Decomposition]] = {}
    for decomposition in decompositions:
        decompositions_by_loss.setdefault(decomposition.loss_name, []).append(decomposition)

    for loss_name, group in decompositions_by_loss.items():
        formatter = NumberFormatter(decomposition.loss for decomposition in group)
        rows = []
        for decomposition in group:
            terms = (decomposition.loss, decomposition.bias, decomposition.variance)
            rows.append([decomposition.entry, *map(formatter.format, terms)])
        bias_heading = "bias²" if loss_name == "squared" else "bias"
        header = ["entry", "loss", bias_heading, "variance"]
        yield Table(header, rows, title=f"Bias and variance of {loss_name} loss")


def _build_importance_table(explanation: Explanation) -> Table:
    top_importances = explanation.importance[:_MAX_TABLE_ROWS]
    formatter = NumberFormatter([top_importances[0].mean])
    rows = [
        [importance.column, formatter.format_spread(importance.mean, importance.std)]
        for importance in top_importances
    ]
    header = ["column", f"{explanation.metric} lost when shuffled"]
    return Table(header, rows, title=f"Permutation importance for {explanation.importance_of}")


def _build_learning_curve_table(trace: RoundTrace, higher_is_better: bool) -> Table:
    formatter = NumberFormatter(point.held_out for point in trace.curve)
    rows = [
        [str(point.round), formatter.format(point.training), formatter.format(point.held_out)]
        for point in trace.curve
    ]
    metric_heading = format_metric_direction(trace.metric, higher_is_better)
    title = f"{metric_heading} of {trace.entry} by round, on the first fold"
    return Table(["round", "training", "held out"], rows, title=title, text_columns=())


def _build_adaboost_blocks(trace: RoundTrace) -> Iterator[Block]:
    """Yield AdaBoost's statistics for the rounds of the learning curve, and for its last round."""
    displayed_rounds = {point.round for point in trace.curve}
    displayed_rounds.add(len(trace.adaboost))

    formatter = NumberFormatter()
    rows = []
    for step in trace.adaboost:
        if step.round in displayed_rounds:
            statistics = (step.error, step.alpha, step.training_error)
            rows.append([str(step.round), *map(formatter.format, statistics)])
    header = ["round", "weighted error", "alpha", "training error"]
    yield Table(header, rows, title="AdaBoost on all rows", text_columns=())

    final_weights = trace.adaboost[-1].heaviest
    weighted_rows = ", ".join(f"{row} ({weight:.3g})" for row, weight in final_weights.items())
    yield Note(f"Rows with the largest final sample weights: {weighted_rows}.")
