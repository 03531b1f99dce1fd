"""Serialization of a trained entry, verified by reloading it and comparing its predictions."""

import io
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ensemblecli.commands.fit.conversion import EntryConverter
from ensemblecli.data.background import compute_background_rows
from ensemblecli.data.columns.column import compute_feature_ranges
from ensemblecli.data.columns.drift import attach_profiles
from ensemblecli.data.dataset import Dataset
from ensemblecli.data.features import Features
from ensemblecli.errors import FitError
from ensemblecli.evaluation.run_metadata import dump_portable_spec
from ensemblecli.fitted.ensemble import (
    EntryPredictor,
    FittedEntry,
    build_entry_predictions,
    find_used_features,
    list_models,
)
from ensemblecli.fitted.model import FittedModel
from ensemblecli.fitted.outputs import are_predictions_close
from ensemblecli.fitted.probes import Probes, build_probe_features, generate_probe_inputs
from ensemblecli.fitted.saved_model import SavedModel
from ensemblecli.fitted.training_rows import (
    TrainingCountSketch,
    TrainingRowSketch,
    compute_row_checksums,
    compute_table_checksum,
)
from ensemblecli.metrics import Predictions
from ensemblecli.models.backends import get_library_versions
from ensemblecli.models.conversion import Fidelity
from ensemblecli.parallel import map_on_all_cores
from ensemblecli.planning.experiment import Experiment
from ensemblecli.serialization.model_file import parse_model, write_model
from ensemblecli.serving.model import Model
from ensemblecli.serving.notices import list_custom_classes

_SAMPLED_ROW_COUNT = 200
_PERTURBED_ROW_COUNT = 60
_PERTURBATION_PROBABILITY = 0.2
"""The probability that a perturbed row's value is missing, and also that it is an unseen level."""


def serialize_verified_model(
    experiment: Experiment, entry_name: str, fitted_entry: FittedEntry
) -> tuple[bytes, Model]:
    """Return the content of the model file, and the model that loads from that content.

    The file has the lowest fidelity at which the reloaded model predicts as `fitted_entry` does.
    """
    unconverted = _build_saved_model(experiment, entry_name, fitted_entry)
    check_features = _sample_check_features(experiment.data)
    probe_inputs = generate_probe_inputs(
        unconverted.columns, unconverted.required_names, experiment.data.features
    )
    probe_features = build_probe_features(unconverted.columns, probe_inputs)

    with threadpool_limits(1):
        expected = _predict_unconverted(unconverted, check_features)
        probe_predictions = _predict_unconverted(unconverted, probe_features)
        probes = Probes(probe_inputs, probe_predictions.outputs)

        for fidelity in Fidelity:
            converter = EntryConverter(fitted_entry, check_features, fidelity)
            converted_entry = converter.convert(fitted_entry)
            saved = replace(unconverted, fitted_entry=converted_entry, probes=probes)

            buffer = io.BytesIO()
            write_model(buffer, saved)
            reloaded = parse_model("The new model", buffer, list_custom_classes(saved), Model)
            if _is_equivalent(reloaded, saved, check_features, expected):
                return buffer.getvalue(), reloaded

    raise FitError(
        f"{entry_name} would predict differently once saved. Its predictions must be "
        "deterministic. If it has no custom class, this is a bug in ens."
    )


def _build_saved_model(
    experiment: Experiment, entry_name: str, fitted_entry: FittedEntry
) -> SavedModel:
    """Bundle the unconverted entry with the metadata that predicting and scoring need."""
    data = experiment.data
    spec = experiment.spec
    training_file_sizes = {
        Path(path).name: os.path.getsize(path) for path in spec.data.paths if os.path.isfile(path)
    }
    saved = SavedModel(
        entry=entry_name,
        spec=dump_portable_spec(spec),
        columns=attach_profiles(data.columns, data.features),
        required_names=_find_required_columns(data, fitted_entry),
        target=data.target,
        id_name=experiment.loaded_data.origin.id_name,
        missing_tokens=tuple(spec.data.missing),
        abstains=spec.can_abstain(entry_name),
        fitted_entry=fitted_entry,
        versions=get_library_versions(),
        read_options=experiment.loaded_data.read_options.model_dump(exclude_defaults=True),
        training_files=training_file_sizes,
        background=compute_background_rows(data),
        entity=data.constraints.entity,
        time_column=data.constraints.time_column,
        has_explicit_metrics=not experiment.has_default_metrics,
    )

    checksums = compute_row_checksums(data.features, saved.required_features, data.y_true)
    saved = replace(saved, training_checksum=compute_table_checksum(checksums))
    if not spec.keep_rows:
        return replace(saved, training_counts=TrainingCountSketch.from_checksums(checksums))
    return replace(saved, training_rows=TrainingRowSketch.from_checksums(checksums))


def _find_required_columns(data: Dataset, fitted_entry: FittedEntry) -> tuple[str, ...]:
    """Find the names of the columns that provide any feature that `fitted_entry` uses."""
    feature_count = data.features.values.shape[1]
    used_features = find_used_features(fitted_entry, feature_count)
    return tuple(
        name
        for name, feature_range in compute_feature_ranges(data.columns).items()
        if not used_features.isdisjoint(feature_range)
    )


def _sample_check_features(data: Dataset) -> Features:
    """Sample training rows, and append copies of some with missing values and unseen levels."""
    rng = np.random.default_rng(0)
    sampled_indices = rng.permutation(len(data))[:_SAMPLED_ROW_COUNT]
    perturbed_indices = sampled_indices[:_PERTURBED_ROW_COUNT]
    features = data.features.take(np.append(sampled_indices, perturbed_indices))
    perturbed_values = features.values[len(sampled_indices) :]  # A view, modified in place.

    for column, feature_range in data.iter_readings():
        draws = rng.random(len(perturbed_indices))
        is_missing = draws < _PERTURBATION_PROBABILITY
        if column.levels:
            # Half of these rows are also `is_missing`, which overwrites the unseen level's code.
            is_unseen = draws < 2 * _PERTURBATION_PROBABILITY
            perturbed_values[is_unseen, feature_range.start] = len(column.levels)
        if column.type != "text":
            perturbed_values[is_missing, feature_range.start : feature_range.stop] = np.nan
    return features


def _predict_unconverted(saved: SavedModel, features: Features) -> Predictions:
    """Predict with the libraries' estimators, as cross-validation does."""
    models = list_models(saved.fitted_entry)
    arguments = ((model, features) for model in models)
    model_predictions = map_on_all_cores(FittedModel.predict, arguments)
    predictions_by_id = dict(zip(map(id, models), model_predictions, strict=True))

    predict_entry = EntryPredictor(features, predictions_by_id)
    values = predict_entry(saved.fitted_entry)
    return build_entry_predictions(
        saved.fitted_entry, values, saved.target, features, saved.abstains
    )


def _is_equivalent(
    reloaded: Model, saved: SavedModel, features: Features, expected: Predictions
) -> bool:
    """Return whether `reloaded` has the columns and target of `saved`, and predicts `expected`."""
    if (reloaded.saved.columns, reloaded.saved.target) != (saved.columns, saved.target):
        return False

    actual = reloaded.engine.predict(features)
    if not are_predictions_close(actual.outputs, expected.outputs, len(saved.target.classes)):
        return False
    has_same_labels = expected.is_regression or np.array_equal(
        actual.predicted_classes, expected.predicted_classes
    )
    return has_same_labels and reloaded.verify_probes()
