"""The one reader of new data for a fitted model.

`ens predict`, `ens score`, `ens explain`, `data.test` and the Python model all read through it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ensemblecli.data.columns.inference_table import InferenceTable, InputSchema
from ensemblecli.parsing.header import ReadHints
from ensemblecli.parsing.reader import read_batches, read_table
from ensemblecli.spec.schema import ReadOptions


@dataclass(frozen=True)
class InferenceReader:
    """Reader of new data, which parses it as the training table of `schema` was parsed."""

    schema: InputSchema
    options: ReadOptions = field(default_factory=ReadOptions)
    """The user's read options for the new table."""
    text_names: Iterable[str | None] = ()
    """Columns other than features whose text must be kept as written, such as ids."""

    def iter_batches(self, source: Any) -> Iterator[InferenceTable]:
        """Yield every row of `source`, empty ones too, in at least one batch."""
        hints = self._build_hints([self.schema], requires_target=False)
        for raw_table in read_batches(source, self.options, hints):
            yield InferenceTable(raw_table, self.schema, self.options)

    def read_table(
        self,
        source: Any,
        *,
        requires_target: bool = False,
        other_schemas: Sequence[InputSchema] = (),
    ) -> InferenceTable:
        """Read the non-empty rows of `source`.

        `other_schemas` belong to other models that will read the same table, since a stream can be
        read only once.
        """
        hints = self._build_hints([self.schema, *other_schemas], requires_target)
        return InferenceTable(read_table(source, self.options, hints), self.schema, self.options)

    def _build_hints(self, schemas: Sequence[InputSchema], requires_target: bool) -> ReadHints:
        target_name = self.schema.target.name
        header_names: list[str] = []
        text_names = [target_name, *filter(None, self.text_names)]
        for schema in schemas:
            header_names += schema.required_names
            text_names += schema.text_names
        if requires_target:
            header_names.append(target_name)
        unique_names = list(dict.fromkeys(header_names))
        return ReadHints(unique_names, text_names, self.schema.training_options, target_name)
