"""Conversion of every model in a trained entry to the representation that is saved."""

from dataclasses import replace

from ensemblecli.data.features import Features
from ensemblecli.fitted.ensemble import EntryPredictor, FittedEnsemble, FittedEntry, list_models
from ensemblecli.fitted.intervals import Interval
from ensemblecli.fitted.model import FittedModel
from ensemblecli.fitted.stacking import Stack
from ensemblecli.models.conversion import Fidelity, convert_model
from ensemblecli.parallel import map_on_all_cores


class EntryConverter:
    """Converts the models of `entry` with at least `min_fidelity`, checking them on `features`.

    Each model is checked on its own inputs, so no later step can hide or amplify a mismatch.
    """

    def __init__(self, entry: FittedEntry, features: Features, min_fidelity: Fidelity) -> None:
        self._features = features
        self._min_fidelity = min_fidelity
        self._predict_member = EntryPredictor(features)
        self._exact_models = _find_models_needing_exactness(entry)

        # The models are converted here in parallel, and the ensembles on demand. The cache is
        # keyed by `id`, so that a member of several ensembles remains one object.
        models = list_models(entry)
        arguments = ((model, features) for model in models)
        converted_models = map_on_all_cores(self._convert_model, arguments)
        self._converted_by_id: dict[int, FittedEntry] = dict(
            zip(map(id, models), converted_models, strict=True)
        )

    def convert(self, entry: FittedEntry) -> FittedEntry:
        """Return the conversion of the converter's entry, or of one of its members."""
        if isinstance(entry, FittedEnsemble) and id(entry) not in self._converted_by_id:
            self._converted_by_id[id(entry)] = self._convert_ensemble(entry)
        return self._converted_by_id[id(entry)]

    def _convert_model(self, model: FittedModel, features: Features) -> FittedModel:
        fidelity = self._min_fidelity
        if model in self._exact_models:
            fidelity = max(fidelity, Fidelity.EXACT)
        return convert_model(model, model.preprocessor.transform(features), fidelity)

    def _convert_ensemble(self, ensemble: FittedEnsemble) -> FittedEnsemble:
        members = tuple(map(self.convert, ensemble.members))
        combiner = ensemble.combiner
        if isinstance(combiner, Stack):
            combiner = self._convert_stack(combiner, members)
        elif isinstance(combiner, Interval) and combiner.residual_model:
            residual_model = self._convert_stack(combiner.residual_model, members)
            combiner = replace(combiner, residual_model=residual_model)
        return FittedEnsemble(combiner, members, ensemble.member_names)

    def _convert_stack(self, stack: Stack, converted_members: tuple[FittedEntry, ...]) -> Stack:
        member_predictions = [self._predict_member(member) for member in converted_members]
        meta_features = stack.build_meta_features(member_predictions, self._features)
        return replace(stack, meta=self._convert_model(stack.meta, meta_features))


def _find_models_needing_exactness(entry: FittedEntry) -> set[FittedModel]:
    """Find the models whose predictions feed a nonlinear meta-model.

    Such a meta-model can split exactly at a value that a member predicts, so an error in the last
    float32 digit would send the row to another leaf.
    """
    if isinstance(entry, FittedModel):
        return set()

    has_nonlinear_meta = isinstance(entry.combiner, Stack) and not entry.combiner.has_linear_meta
    models: set[FittedModel] = set()
    for member in entry.members:
        if has_nonlinear_meta:
            models.update(list_models(member, include_meta_models=True))
        else:
            models.update(_find_models_needing_exactness(member))
    return models
