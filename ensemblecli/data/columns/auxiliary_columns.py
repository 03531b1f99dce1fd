"""Typing of the columns of a new table that are not features, such as weights and segments."""

from ensemblecli.data.columns.column import Column
from ensemblecli.data.columns.inference_table import InferenceTable
from ensemblecli.data.columns.type_inference import TypeInference
from ensemblecli.parsing.names import NameIndex


def resolve_column(table: InferenceTable, name: str) -> Column:
    """Return the model's record of the column `name`, or else infer one from `table`."""
    known_columns = {column.name: column for column in table.schema.columns}
    target_column = table.schema.target.column
    if target_column:
        known_columns[target_column.name] = target_column
    known_name = NameIndex(list(known_columns)).find(name)
    if known_name:
        return known_columns[known_name]

    declared_types = table.schema.declared_types
    declared_name = NameIndex(list(declared_types)).find(name)
    declared_type = declared_types[declared_name] if declared_name else None
    return build_type_inference(table).infer_column(name, declared_type)


def build_type_inference(table: InferenceTable) -> TypeInference:
    """Build a type inference in which training's read options fill in those of `table`."""
    has_same_format = table.raw_table.separator in (None, table.training_options.separator)
    training_decimal = table.training_options.decimal if has_same_format else None
    options = table.options.replace(
        missing=table.missing_tokens,
        date_format=table.options.date_format or table.training_options.date_format,
        decimal=table.options.decimal or training_decimal,
    )
    return TypeInference(table.raw_table, options)
