"""The recommendations that `ens explain` derives from its analyses."""

from collections.abc import Iterator

from ensemblecli.errors import format_list
from ensemblecli.evaluation.contribution import Contribution, SmallestEnsemble, is_clear_loss
from ensemblecli.evaluation.diversity import AveragingPotential, ModelPair
from ensemblecli.results.result import Result

_MIN_REDUNDANT_CORRELATION = 0.98
_MAX_REDUNDANT_PAIRS = 3
_MIN_HARMFUL_WEIGHT = 0.1
"""The vote weight below which a weak member is not reported."""
_MIN_USEFUL_ERROR_REDUCTION = 0.05
"""The fraction of the squared error that more models must be able to remove to be suggested."""


def generate_advice(
    result: Result,
    pairs: list[ModelPair],
    averaging: AveragingPotential | None,
    contributions: list[Contribution],
    smallest_ensemble: SmallestEnsemble | None,
) -> Iterator[str]:
    """Yield one message per finding. `pairs` must be sorted by descending correlation."""
    yield from _advise_on_redundant_models(pairs)
    yield from _advise_on_harmful_members(result, contributions)
    if averaging is not None:
        yield from _advise_on_averaging(averaging)
    if smallest_ensemble is not None:
        yield from _advise_on_ensemble_size(result, smallest_ensemble)


def _advise_on_redundant_models(pairs: list[ModelPair]) -> Iterator[str]:
    redundant_pairs = [
        pair for pair in pairs if (pair.correlation or 0) >= _MIN_REDUNDANT_CORRELATION
    ]
    for pair in redundant_pairs[:_MAX_REDUNDANT_PAIRS]:
        yield (
            f"{pair.first} and {pair.second} make nearly the same errors "
            f"(correlation {pair.correlation:.3f}). One of them is enough."
        )


def _advise_on_harmful_members(result: Result, contributions: list[Contribution]) -> Iterator[str]:
    for contribution in contributions:
        if _is_harmful_member(result, contribution):
            yield (
                f"{contribution.ensemble} scores better without {contribution.member}, which is a "
                "much weaker model. Remove that member, or use `weights: greedy`."
            )


def _is_harmful_member(result: Result, contribution: Contribution) -> bool:
    """Return whether a vote puts substantial weight on a weaker member that worsens its score."""
    ensemble = result[contribution.ensemble]
    if ensemble.kind != "voting":
        return False
    gain_over_member = ensemble.versus.get(contribution.member)
    if gain_over_member is None or contribution.gain is None or contribution.weight is None:
        return False
    return (
        is_clear_loss(contribution.gain)
        and gain_over_member.verdict == "better"
        and contribution.weight.mean >= _MIN_HARMFUL_WEIGHT
    )


def _advise_on_averaging(averaging: AveragingPotential) -> Iterator[str]:
    if averaging.averaged <= 0:
        return
    max_reduction = 1 - averaging.floor / averaging.averaged
    if max_reduction < _MIN_USEFUL_ERROR_REDUCTION:
        suggestion = "Try better features, or a different type of model."
    else:
        suggestion = "Adding a few more to the spec may help."
    yield (
        "Averaging more models like these could reduce the squared error by at most "
        f"{max_reduction:.1%}. {suggestion}"
    )


def _advise_on_ensemble_size(result: Result, smallest_ensemble: SmallestEnsemble) -> Iterator[str]:
    members = smallest_ensemble.members
    if result.ensembles and len(members) == 1:
        yield (
            f"One model is enough: {members[0]} scores within about one standard error of the "
            "best entry."
        )
    elif len(members) < len(result.entries[0].members):
        yield (
            f"{smallest_ensemble.ensemble} needs only {format_list(members)} to score within "
            "about one standard error of the full ensemble."
        )
