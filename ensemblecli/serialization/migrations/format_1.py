"""The migration of model files of format 1, which store each estimator in its library's format."""

import io
import zipfile
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemblecli.data.columns.column import Column
from ensemblecli.fitted.model import FittedModel
from ensemblecli.fitted.native import NativeOperator
from ensemblecli.models.backends import list_backends
from ensemblecli.models.backends.base import Backend
from ensemblecli.models.backends.conversion import ConversionOptions
from ensemblecli.models.backends.lightgbm.converter import convert_lightgbm_text
from ensemblecli.operators.basic import Operator, UnsupportedModelError
from ensemblecli.serialization.migrations.skops_attributes import read_attributes


@dataclass(frozen=True)
class Format1Migration:
    """Converts the estimators in a format 1 archive to operators."""

    archive: zipfile.ZipFile
    versions: dict[str, str]
    """The versions of the libraries that wrote the archive."""

    def read_file(self, name: str) -> Any:
        """Load an array file. For an estimator's file, return `name` for `migrate` to resolve."""
        if name.endswith(".npy"):
            return np.load(io.BytesIO(self.archive.read(name)), allow_pickle=False)
        return name

    def migrate(self, value: Any) -> Any:
        """Enable format detection in a column, and convert the estimator of a model."""
        if isinstance(value, Column):
            return replace(value, detects_format=True)
        if isinstance(value, FittedModel) and value.estimator is not None:
            return replace(value, estimator=self._load_operator(value), rounds=None)
        return value

    def _load_operator(self, model: FittedModel) -> Operator:
        """Convert the file that `model.estimator` names, falling back to a `NativeOperator`."""
        file_name = model.estimator
        backend = next(
            backend for backend in list_backends() if file_name.endswith(backend.extension)
        )
        content = self.archive.read(file_name)
        class_count = len(model.training_classes)
        try:
            options = ConversionOptions(model.rounds)
            return _convert_estimator(backend, content, class_count, options)
        except UnsupportedModelError as error:
            return NativeOperator(
                extension=backend.extension,
                content=content,
                version=self.versions[backend.name],
                reason=str(error),
                class_count=class_count,
                rounds=model.rounds,
                # An older booster can silently misread a newer file. scikit-learn warns or raises.
                requires_version=backend.extension != "skops",
            )


def _convert_estimator(
    backend: Backend, content: bytes, class_count: int, options: ConversionOptions
) -> Operator:
    """Convert an estimator that any version of its library saved."""
    if backend.extension == "txt":  # LightGBM's converter needs only the text, not a booster.
        return convert_lightgbm_text(content.decode(), class_count, options)
    if backend.extension == "skops":
        return backend.convert_to_operators(read_attributes(content), class_count, options)
    return backend.convert_to_operators(backend.from_bytes(content), class_count, options)
