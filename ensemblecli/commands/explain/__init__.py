"""`ens explain`: diagnostics of why an ensemble did or did not help, and error analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ensemblecli.commands.explain.view import EntryCost, Explanation
from ensemblecli.errors import EnsError, suggest_name
from ensemblecli.evaluation.advice import generate_advice
from ensemblecli.evaluation.bias_variance import decompose_losses
from ensemblecli.evaluation.contribution import compute_contributions, find_smallest_ensemble
from ensemblecli.evaluation.diversity import compute_diversity
from ensemblecli.evaluation.error_analysis import analyze_errors
from ensemblecli.evaluation.importance import compute_importance
from ensemblecli.evaluation.rounds import trace_rounds
from ensemblecli.evaluation.saved_run import Run
from ensemblecli.evaluation.scoring import Scorer
from ensemblecli.execution.runner import open_session
from ensemblecli.options import Options
from ensemblecli.results.result import Result
from ensemblecli.results.verdict import format_verdict


@dataclass(frozen=True)
class ExplainOptions:
    """The optional analyses of an explanation. `ensemblecli.explain` documents the fields."""

    bias_variance: bool = False
    rounds: str | None = None
    importance: bool = False
    entry: str | None = None
    by: Sequence[str] = ()
    worst: int = 0

    @property
    def requires_training(self) -> bool:
        """Whether any requested analysis trains models."""
        return bool(self.bias_variance or self.rounds or self.importance)

    @property
    def has_error_analysis(self) -> bool:
        """Whether the scores by segment or the rows with the largest errors are requested."""
        return bool(self.by or self.worst)

    def select_entry(self, result: Result) -> str:
        """Return the entry that `importance`, `by` and `worst` describe: by default, the pick."""
        return self.entry or result.pick or result.entries[0].name


def explain_run(
    run: Run,
    explain_options: ExplainOptions,
    options: Options,
    data: Any = None,
    trusted_names: Sequence[str] = (),
) -> Explanation:
    """Compute the diagnostics of `run`, and the analyses that `explain_options` requests.

    `data` is the run's table, if it has moved. `trusted_names` lists the dotted paths of the custom
    metric functions that may run.
    """
    result = run.result
    predictions = run.read_predictions()
    data = run.buffer_stdin(data)
    if explain_options.entry and explain_options.entry not in predictions:
        hint = suggest_name(explain_options.entry, predictions)
        raise EnsError(f"`entry=`: there is no entry {explain_options.entry!r}. {hint}")

    model_predictions = {
        entry.name: predictions[entry.name] for entry in result.entries if not entry.members
    }
    model_pairs, averaging = compute_diversity(model_predictions)

    fields: dict[str, Any] = {"members": [], "smallest": None}
    if explain_options.has_error_analysis:
        error_analysis = analyze_errors(
            run,
            explain_options.select_entry(result),
            explain_options.by,
            explain_options.worst,
            data,
            trusted_names,
            options.notify,
        )
        fields |= dict(error_analysis)
    if explain_options.requires_training or not explain_options.has_error_analysis:
        fields |= _analyze_experiment(run, explain_options, options, data, trusted_names)

    advice = generate_advice(result, model_pairs, averaging, fields["members"], fields["smallest"])
    return Explanation(
        name=result.name,
        metric=result.metric,
        higher_is_better=result.metrics[0].higher_is_better,
        verdict=format_verdict(result),
        advice=list(advice),
        diversity=model_pairs,
        averaging=averaging,
        costs=_list_entry_costs(result),
        **fields,
    )


def _analyze_experiment(
    run: Run, explain_options: ExplainOptions, options: Options, data: Any, trusted: Sequence[str]
) -> dict[str, Any]:
    """Reopen the run's experiment, and return the `Explanation` fields that depend on it.

    If it cannot be reopened and the caller passed nothing that needs it, return no fields.
    """
    try:
        experiment = run.open_trusted_experiment(data, trusted)
    except EnsError as error:
        if explain_options.requires_training or data is not None:
            raise
        options.notify(f"Skipped the members' contributions. {error}")
        return {}

    with open_session(experiment, options) as session:
        return _run_analyses(Scorer(experiment, session), run.result, explain_options)


def _run_analyses(scorer: Scorer, result: Result, options: ExplainOptions) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if options.rounds:
        fields["rounds"] = trace_rounds(scorer, result, options.rounds)

    contributions = compute_contributions(scorer, result)
    fields["members"] = contributions
    fields["smallest"] = find_smallest_ensemble(scorer, result, contributions)

    if options.bias_variance:
        entry_names = [options.entry] if options.entry else [entry.name for entry in result.entries]
        fields["bias_variance"] = decompose_losses(scorer, entry_names)

    if options.importance:
        entry_name = options.select_entry(result)
        fields["importance_of"] = entry_name
        fields["importance"] = compute_importance(scorer, entry_name)
    return fields


def _list_entry_costs(result: Result) -> list[EntryCost]:
    return [
        EntryCost(
            entry=entry.name,
            score=entry.scores[result.metric].mean,
            fit_seconds=entry.seconds["fit"],
            predict_seconds=entry.seconds["predict"],
        )
        for entry in result.entries
    ]
