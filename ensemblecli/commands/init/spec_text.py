"""Formatting of the commented YAML spec that `ens init` writes."""

import textwrap
from typing import Any

from ensemblecli.data.columns.target import Target
from ensemblecli.render.view import escape_control_characters
from ensemblecli.spec.load import format_yaml

_COMMENT_WIDTH = 96
_INDENT = "  "
_HEADER_COMMENT = "Run this with `ens run`, then `ens fit`."
_SECTION_COMMENTS = {
    "name": "",
    "data": "Also: drop, features, id, weight, test, types, transform. `ens check` shows the rest.",
    "cv": "For grouped or time-ordered rows, set `group: COLUMN` or `time: COLUMN`.",
    "seed": "",
    "metrics": "Entries are ranked by the first metric.",
    "payoff": "",
    "threshold": "",
    "interval": "",
    "keep_rows": "",
    "pick": "The entry that `ens fit` trains, marked ▶ in the table. Default: the best entry.",
    "models": "`ens models` lists the types. `refit: false` averages a model's fold models.",
    "ensembles": (
        "With no `meta`, a stack learns one non-negative weight for each member. "
        "To try a vote too, add `vote: {method: voting}`."
    ),
}
"""The comment above each top-level key, in the order in which the keys are written."""


def format_commented_spec(
    spec: dict[str, Any], target: Target, model_descriptions: dict[str, str], notices: list[str]
) -> str:
    """Format `spec` as YAML, with the notices at the top and comments on its sections and models.

    The inferred task and positive class and the default fold count are written out explicitly.
    """
    data_section = spec["data"] | {"task": "classification" if target.classes else "regression"}
    if target.positive is not None:
        data_section["positive"] = target.classes[target.positive]
    explicit_spec = {"cv": {"folds": 5}, **spec, "data": data_section}

    header = "".join(map(_format_comment, [_HEADER_COMMENT, *notices]))
    sections = [header]
    key_order = list(_SECTION_COMMENTS)
    for key in sorted(explicit_spec, key=key_order.index):
        if key == "models":
            section_yaml = _format_models(explicit_spec[key], model_descriptions)
        else:
            section_yaml = format_yaml({key: explicit_spec[key]})
        sections.append(_format_comment(_SECTION_COMMENTS[key]) + section_yaml)
    return "\n".join(sections)


def _format_models(models: dict[str, Any], descriptions: dict[str, str]) -> str:
    parts = ["models:\n"]
    for name, model in models.items():
        parts.append(_format_comment(descriptions.get(name, ""), indent=_INDENT))
        parts.append(textwrap.indent(format_yaml({name: model}), _INDENT))
    return "".join(parts)


def _format_comment(text: str, indent: str = "") -> str:
    """Wrap `text` into YAML comment lines. Empty text produces no lines."""
    lines = textwrap.wrap(escape_control_characters(text), _COMMENT_WIDTH - len(indent))
    return "".join(f"{indent}# {line}\n" for line in lines)
