"""The operator that stores a model in its library's native format."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ensemblecli.errors import EnsError, get_first_line
from ensemblecli.fitted.outputs import normalize_output
from ensemblecli.operators.arrays import Array
from ensemblecli.operators.basic import Operator
from ensemblecli.registry import import_backend

_BACKEND_MODULE_BY_EXTENSION = frozendict(skops="scikit_learn", ubj="xgboost", txt="lightgbm")


@dataclass(frozen=True, eq=False)
class NativeOperator(Operator):
    """Runs a model that cannot be converted to other operators. It cannot be traced to ONNX.

    The output has shape `(row_count, class_count)`, or `(row_count, 1)` for regression.
    """

    extension: str
    """The file extension of the native format, which identifies the backend."""
    content: bytes
    version: str
    """The version of the library that saved the model."""
    reason: str
    """The feature of the model that prevented its conversion."""
    class_count: int
    rounds: int | None
    requires_version: bool = True
    """False for a model from a file of format 1 that may run under any version that loads it."""

    @property
    def backend(self) -> Any:
        """The library's backend. It is imported on demand, since no other operator needs one."""
        return import_backend(_BACKEND_MODULE_BY_EXTENSION[self.extension])

    def load_estimator(self, trusted_classes: Sequence[str]) -> None:
        """Deserialize the estimator, allowing it to contain the custom `trusted_classes`."""
        # The dataclass is frozen, so this writes directly to the cache of `_estimator`.
        vars(self)["_estimator"] = self._deserialize_estimator(trusted_classes)

    @cached_property
    def _estimator(self) -> Any:
        return self._deserialize_estimator(trusted_classes=())

    def _deserialize_estimator(self, trusted_classes: Sequence[str]) -> Any:
        backend = self.backend
        try:
            if backend.can_load_version(self.version) or not self.requires_version:
                return backend.from_bytes(self.content, trusted_classes)
            cause = f"the installed version is {backend.get_version()}"
        except EnsError, ModuleNotFoundError:
            raise
        except Exception as error:  # Another version of the library can raise any exception.
            cause = get_first_line(error)
        raise EnsError(
            f"This model needs {backend.name} {self.version} for {self.reason} ({cause}). "
            f"Run `pip install {backend.name}=={self.version}`, or refit it with `ens fit`."
        )

    def __call__(self, x: Array) -> Array:
        thread_count = 1
        output = self.backend.predict(
            self._estimator, x, self.class_count, self.rounds, thread_count
        )
        return normalize_output(output, self.class_count).reshape(len(x), -1)
