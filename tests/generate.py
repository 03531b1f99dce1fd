"""Rewrites the generated files. test_docs.py fails when one of them is stale."""

import json
from pathlib import Path

from ensemblecli.models.backends import get_model_backend
from ensemblecli.registry import MODEL_TYPES
from ensemblecli.spec import schema
from ensemblecli.spec.parameters import MANAGED_PARAMETERS

ROOT = Path(__file__).parent.parent
PARAMETERS_PATH = ROOT / "ensemblecli/spec/parameters.json"
SCHEMA_PATH = ROOT / "configs/schema.json"
SPEC_PAGE_PATH = ROOT / "docs/spec.md"
GENERATED_TEXT_MARKER = "<!-- The rest is written by tests/generate.py. -->\n\n"

SPEC_SECTIONS = {
    "Top level": schema.Spec,
    "`data`": schema.DataSpec,
    "A column in `data.types`": schema.ColumnSpec,
    "`cv`": schema.CvSpec,
    "A model": schema.ModelSpec,
    "`early_stopping`": schema.EarlyStopping,
    "`search`": schema.Search,
    "A range in `search.params`": schema.Range,
    "An ensemble": schema.EnsembleSpec,
    "A tuned `threshold`": schema.Tune,
    "`payoff`": schema.Payoff,
    "A metric of your own": schema.CustomMetric,
}
METRIC_KEYS = ("metric", "tune")
"""Keys whose values are metric names, which docs/methods.md lists."""


def list_settable_parameters(type_name):
    """Return the parameters that a spec can set for a model type, each with its aliases."""
    backend = get_model_backend(schema.ModelSpec(type=type_name))
    excluded_names = MANAGED_PARAMETERS | backend.forbidden_parameters
    return {
        name: aliases
        for name, aliases in backend.list_parameters(type_name).items()
        if name not in excluded_names
    }


def render_parameters_json():
    """Return the text of parameters.json, with one line for each model type."""
    lines = []
    for type_name in MODEL_TYPES:
        parameters = list_settable_parameters(type_name)
        lines.append(f"{json.dumps(type_name)}: {json.dumps(parameters, sort_keys=True)}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def list_enum_values(node):
    """Return the enumerated values in a JSON Schema node and in its subschemas."""
    values = []
    if "enum" in node:
        values += node["enum"]
    elif "const" in node:
        values.append(node["const"])

    for subschema in [*node.get("anyOf", []), node.get("items"), node.get("additionalProperties")]:
        if isinstance(subschema, dict):
            values += list_enum_values(subschema)
    return values


def describe_key(key, node):
    """Return the description of a spec key, followed by its values and its default."""
    description = node["description"]
    values = list_enum_values(node)
    if values and key not in METRIC_KEYS:
        description += f" Values: {', '.join(f'`{value}`' for value in values)}."
    if node.get("default") not in (None, [], {}):
        default = json.dumps(node["default"]).strip('"')
        description += f" Default: `{default}`."
    return description


def render_key_tables():
    """Return the Markdown reference of the spec, with one table of keys for each section."""
    lines = []
    for title, section_class in SPEC_SECTIONS.items():
        section_schema = section_class.model_json_schema()
        if "properties" not in section_schema:  # A recursive model's schema is only a $ref.
            section_schema = section_schema["$defs"][section_class.__name__]

        lines += [f"## {title}", "", "| key | meaning |", "|---|---|"]
        for key, node in section_schema["properties"].items():
            lines.append(f"| `{key}` | {describe_key(key, node)} |")
        lines.append("")
    return "\n".join(lines)


def render_generated_files():
    """Return the up-to-date text of each generated file, by path."""
    spec_page = SPEC_PAGE_PATH.read_text(encoding="utf-8")
    introduction = spec_page.partition(GENERATED_TEXT_MARKER)[0]
    return {
        PARAMETERS_PATH: render_parameters_json(),
        SCHEMA_PATH: json.dumps(schema.build_json_schema(), indent=1) + "\n",
        SPEC_PAGE_PATH: introduction + GENERATED_TEXT_MARKER + render_key_tables(),
    }


if __name__ == "__main__":
    for path, text in render_generated_files().items():
        path.write_text(text, encoding="utf-8")
