"""Selection of the columns that become features, with a reason for excluding each other one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.exclusion import find_exclusion_reason
from ensemblecli.data.columns.type_inference import TypeInference
from ensemblecli.errors import EnsError, format_list
from ensemblecli.parsing.names import NameIndex
from ensemblecli.parsing.raw_table import InvalidValuesError, SourceType
from ensemblecli.spec.checks import iter_models
from ensemblecli.spec.schema import ColumnSpec, Spec


@dataclass(frozen=True)
class FeatureSelector:
    """Selector of the features of a training table, according to the spec and the values."""

    inference: TypeInference
    spec: Spec
    roles: Mapping[str, str]
    """The name of the column that has each role, such as `target`, `weight` or `time`."""
    stored_types: Mapping[str, str] | None = None
    """The type of each feature of a saved run, whose table is read again in the same way."""
    keeps_identifiers: bool = False
    """Whether every candidate counts as declared, as if it were in `data.features`."""

    @cached_property
    def _names(self) -> NameIndex:
        return NameIndex(self.inference.raw_table.names)

    @cached_property
    def _declared_types(self) -> dict[str, ColumnSpec]:
        declared_types = self.spec.data.declared_types
        return {self._names.get(name): declared_types[name] for name in declared_types}

    @cached_property
    def _candidate_names(self) -> list[str]:
        """The columns of `data.features`, or else all columns."""
        names = self.spec.data.features or self.inference.raw_table.names
        return list(dict.fromkeys(map(self._names.get, names)))

    @cached_property
    def _model_feature_names(self) -> set[str]:
        """The columns that some model lists in its `features`."""
        names: set[str] = set()
        for _, model in iter_models(self.spec):
            names.update(map(self._names.get, model.features or []))
        return names

    def infer_column(self, name: str) -> Column:
        """Return the column with its declared type, its stored type, or else an inferred one."""
        declared_type = self._declared_types.get(name)
        if declared_type is None and self.stored_types and name in self.stored_types:
            return self.inference.infer_column_of_type(name, self.stored_types[name])
        return self.inference.infer_column(name, declared_type)

    def select_features(
        self, entity: str | None = None
    ) -> tuple[tuple[Column, ...], dict[str, str]]:
        """Return the feature columns, and the reason for each excluded column by its name.

        `entity` is the column that was detected to group the folds.
        """
        exclusions = self._exclude_by_spec(entity)
        columns = []
        errors = []
        for name in self._candidate_names:
            if name in exclusions:
                continue
            try:
                column = self.infer_column(name)
                reason = self._find_exclusion_reason(column)
            except InvalidValuesError as error:
                errors.append(error)
                continue

            if reason is None or (reason == "identifier" and self._is_requested(name)):
                columns.append(column)
            elif name in self._model_feature_names:
                columns.append(replace(column, is_shared=False))
            elif self.stored_types:
                columns.append(column)
            else:
                exclusions[name] = reason

        if errors:
            raise InvalidValuesError.merge(errors)
        if not columns:
            reasons = format_list(f"{name} ({reason})" for name, reason in exclusions.items())
            raise EnsError(f"{self.inference.raw_table.file} has no usable feature: {reasons}.")
        return tuple(columns), exclusions

    def _exclude_by_spec(self, entity: str | None) -> dict[str, str]:
        """Return the reason for each column that is excluded regardless of its values."""
        candidate_names = set(self._candidate_names)
        all_names = self.inference.raw_table.names
        exclusions = {name: "dropped" for name in all_names if name not in candidate_names}
        for name in self.spec.data.drop:
            exclusions[self._names.get(name)] = "dropped"
        # In reverse, so that a column with several roles is reported under its first.
        for role, name in reversed(list(self.roles.items())):
            if role != "time":
                exclusions[name] = role

        conflicting_names = self._model_feature_names & exclusions.keys()
        if conflicting_names:
            names = format_list(map(repr, conflicting_names))
            raise EnsError(f"A model lists {names} in its features, which `data` excludes.")

        if entity and not self._is_declared(entity) and entity not in self._model_feature_names:
            exclusions.setdefault(entity, "entity")
        if self.stored_types:
            for name in self._candidate_names:
                if name not in self.stored_types:
                    exclusions.setdefault(name, "dropped")
        return exclusions

    def _find_exclusion_reason(self, column: Column) -> str | None:
        raw_table = self.inference.raw_table
        if raw_table.source_types.get(column.name) is SourceType.NESTED:
            return "nested"
        return find_exclusion_reason(column, raw_table[column.name], self.spec.data.missing)

    def _is_declared(self, name: str) -> bool:
        """Return whether the candidate `name` is in `data.features` or `data.types`."""
        return (
            self.keeps_identifiers or bool(self.spec.data.features) or name in self._declared_types
        )

    def _is_requested(self, name: str) -> bool:
        return self._is_declared(name) or name == self.roles.get("time")
