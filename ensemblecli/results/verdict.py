"""The two or three sentences that conclude a run.

The first gives the pick's score beside the dummy baseline's. The second compares the ensemble with
the best model, by the same gain as the gates. The third has the caveats, if there are any.
"""

from collections.abc import Iterator

from ensemblecli.errors import format_list
from ensemblecli.results import paired
from ensemblecli.results.caveats import list_caveats
from ensemblecli.results.result import DummyBaseline, Entry, Gain, Result, to_loss
from ensemblecli.results.rounding import format_score, format_significant, round_significant

_EQUIVALENCE_MARGIN = 0.005
"""The fraction of a score up to which a difference is of no practical importance."""
_SUGGESTED_REPEAT_COUNT = 3
_MAX_ROW_FACTOR = 100
"""The largest multiple of the current row count for which the verdict estimates a number."""
_DIFFERENCE_DIGIT_COUNT = 2


def format_verdict(result: Result) -> str:
    """Return at most three sentences on the pick, the ensemble and the limits of the scores."""
    best_model = result.select_best(result.models, result.metric)
    if best_model is None:
        return "No entry could be scored."
    if best_model.scores[result.metric].mean is None:
        return f"{result.metric} is undefined on every fold, so the entries cannot be ranked."

    # If the spec's pick failed, the verdict is about the best entry that has a score.
    pick = result[result.pick] if result.pick else result.entries[0]
    caveats = list_caveats(result, pick)
    if result.guessing is not None and not result.guessing.is_beaten:
        conclusion = _describe_unbeaten_dummy(result.guessing)
        return f"{conclusion} {_join_clauses(caveats) or 'Try other features.'}"

    ensemble = result.select_ensemble(result.metric)
    clauses = [*_describe_better_entry(result, pick, ensemble, best_model), *caveats]
    if ensemble is None:
        comparison = "There is no ensemble to evaluate."
    else:
        comparison, suggestion = _compare_ensemble(result, pick, ensemble, best_model)
        if suggestion and not clauses:
            clauses.append(suggestion)
    sentences = [_describe_pick(result, pick), comparison, _join_clauses(clauses)]
    return " ".join(filter(None, sentences))


def _join_clauses(clauses: list[str]) -> str:
    """Join `clauses`, none of which starts with an entry's name, into one sentence."""
    if not clauses:
        return ""
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}."


def _describe_unbeaten_dummy(dummy: DummyBaseline) -> str:
    return (
        "No entry is significantly better than a dummy baseline that ignores the features: "
        f"the best {dummy.metric} is {format_score(dummy.best)}, and the dummy baseline scores "
        f"{format_score(dummy.score)}."
    )


# The first sentence


def _describe_pick(result: Result, pick: Entry) -> str:
    if result.pick is None:
        subject = f"The spec's pick failed, and the best other entry is {pick.name}"
    elif result.typed_spec.pick and not result.portfolio_pick:
        subject = f"The spec's pick is {pick.name}"
    else:
        subject = f"The pick is {pick.name}"

    score = pick.scores[result.metric].mean
    if score is None:
        return f"{subject}, whose {result.metric} is undefined."
    sentence = f"{subject}, with {result.metric} {format_score(score)}"

    corrected_score = result.pick_corrected
    if corrected_score is not None and format_score(corrected_score) != format_score(score):
        sentence += (
            f" ({format_score(corrected_score)} corrected for selection among "
            f"{len(result.entries)} entries)"
        )

    dummy_score = result.dummy_score
    if dummy_score is None:
        return f"{sentence}."
    if result.metrics[0].is_better(score, dummy_score):
        return f"{sentence} against {format_score(dummy_score)} for a dummy baseline."
    return f"{sentence}, which is no better than {format_score(dummy_score)} for a dummy baseline."


# The second sentence


def _compare_ensemble(
    result: Result, pick: Entry, ensemble: Entry, best_model: Entry
) -> tuple[str, str | None]:
    """Return the sentence on the gain of `ensemble`, and a clause on what would settle it."""
    if not all(entry.scores[result.metric].is_complete for entry in (ensemble, best_model)):
        sentence = (
            f"{ensemble.name} cannot be compared with the best model, {best_model.name}, because "
            f"{result.metric} is undefined on some folds."
        )
        return sentence, None

    gain = paired.compute_ensemble_gain(result, ensemble, best_model, result.metric)
    if gain.verdict == "better":
        return _describe_significant_gain(result, ensemble, best_model), None
    if gain.verdict == "worse":
        return _describe_significant_loss(pick, ensemble, best_model), None
    if gain.verdict == "identical":
        return _describe_identical_scores(ensemble, best_model), None

    max_difference = max(abs(gain.low or 0), abs(gain.high or 0))
    margin = _EQUIVALENCE_MARGIN * abs(best_model.scores[result.metric].mean or 0)
    if gain.low is not None and max_difference <= margin:
        sentence = (
            f"{ensemble.name} and the best model, {best_model.name}, are practically equivalent: "
            f"they differ by at most {_format_difference(max_difference)}."
        )
        return sentence, None

    if gain.gain is not None and gain.gain > 0:
        sentence = _describe_uncertain_gain(result, ensemble, best_model)
        return sentence, _suggest_more_evidence(result, gain)
    if ensemble.name == pick.name:
        sentence = (
            f"The best model, {best_model.name}, is not significantly better, so there is no "
            "evidence for changing the pick."
        )
    else:
        sentence = (
            f"The ensemble does not help: {best_model.name} alone scores at least as well as "
            f"{ensemble.name}."
        )
    return sentence, None


def _describe_significant_gain(result: Result, ensemble: Entry, best_model: Entry) -> str:
    unbeaten_models = [
        model.name
        for model in result.models
        if paired.compute_ensemble_gain(result, ensemble, model, result.metric).verdict != "better"
    ]
    if unbeaten_models:
        return (
            f"{ensemble.name} beats the best model, {best_model.name}, but its gain over "
            f"{format_list(unbeaten_models)} may be noise."
        )
    if result.failures or result.unfinished:
        return f"{ensemble.name} beats every model that was scored, but the run is incomplete."
    return f"{ensemble.name} beats every model."


def _describe_significant_loss(pick: Entry, ensemble: Entry, best_model: Entry) -> str:
    if ensemble.name == pick.name:
        return f"{best_model.name} alone is significantly better, so {_suggest_entry(best_model)}."
    return f"The ensemble does not help: {ensemble.name} is worse than {best_model.name} alone."


def _describe_identical_scores(ensemble: Entry, best_model: Entry) -> str:
    sentence = f"{ensemble.name} has the same scores as the best model, {best_model.name}"
    active_members = [member for member, weight in ensemble.weights.items() if weight.mean != 0]
    if active_members == [best_model.name]:
        return f"{sentence}, on which it puts all its weight."
    return f"{sentence}."


def _describe_uncertain_gain(result: Result, ensemble: Entry, best_model: Entry) -> str:
    sentence = (
        f"{ensemble.name} scores better than the best model, {best_model.name}, "
        "but the gain may be noise"
    )
    # The table of gains has no correction for multiple comparisons, so it can say `better`.
    uncorrected_gain = ensemble.versus.get(best_model.name)
    if uncorrected_gain is not None and uncorrected_gain.verdict == "better":
        sentence += f" once its selection among {len(result.ensembles)} ensembles is allowed for"
    return f"{sentence}."


# Clauses of the third sentence


def _describe_better_entry(
    result: Result, pick: Entry, ensemble: Entry | None, best_model: Entry
) -> Iterator[str]:
    """Yield a clause on an entry that outscores `pick`, unless the second sentence covers it."""
    metric = result.metrics[0]
    top_entry = result.entries[0]
    top_score = top_entry.scores[metric.name]
    pick_score = pick.scores[metric.name]
    if to_loss(top_score, metric) == to_loss(pick_score, metric):
        return
    compared_names = {best_model.name, ensemble.name} if ensemble else set()
    is_compared = compared_names == {pick.name, top_entry.name}
    if is_compared and top_entry.name == best_model.name:
        return

    gain = paired.compute_ensemble_gain(result, top_entry, pick, metric.name)
    if gain.verdict == "better":
        suggestion = _suggest_entry(top_entry)
        yield f"the pick is significantly worse than {top_entry.name}, so {suggestion}"
    elif gain.gain is not None and not is_compared:
        difference = _format_difference(gain.gain)
        yield f"the pick scores {difference} worse than {top_entry.name}, which may be noise"


def _suggest_entry(entry: Entry) -> str:
    return f'train {entry.name} instead: pass `entry="{entry.name}"` to `ens fit`'


def _suggest_more_evidence(result: Result, gain: Gain) -> str | None:
    """Say what would make the interval of `gain` exclude 0, if the true gain is as estimated."""
    if gain.high is None or not gain.gain:
        return None
    # The interval must shrink by `shrink_factor`, and its width falls as 1/√rows.
    half_width = gain.high - gain.gain
    shrink_factor = half_width / gain.gain
    row_factor = shrink_factor**2

    if result.cv.folds == 1 and row_factor <= _MAX_ROW_FACTOR:
        return "use `cv.folds` instead of `cv.holdout` for a much narrower confidence interval"

    cv_spec = result.typed_spec.cv
    can_repeat = not (result.cv.time or cv_spec.named_time or cv_spec.column or cv_spec.holdout)
    width_ratio = paired.compute_width_ratio(result.cv, _SUGGESTED_REPEAT_COUNT)
    if can_repeat and shrink_factor * width_ratio < 1:
        return (
            f"`cv.repeats: {_SUGGESTED_REPEAT_COUNT}` would probably make the comparison conclusive"
        )

    if row_factor > _MAX_ROW_FACTOR:
        return f"a conclusive comparison would need over {_MAX_ROW_FACTOR} times as many rows"
    extra_row_count = max(round_significant(result.data.rows * (row_factor - 1), 2), 1)
    return f"a conclusive comparison would need about {extra_row_count:,.0f} more rows"


def _format_difference(difference: float) -> str:
    return format_significant(abs(difference), _DIFFERENCE_DIGIT_COUNT)
