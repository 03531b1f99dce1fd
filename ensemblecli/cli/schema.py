"""The `ens schema` command."""

import json

from ensemblecli.cli import options
from ensemblecli.cli.console import guard_stdout
lazy from ensemblecli.spec.schema import build_json_schema

EXAMPLES = options.format_examples("ens schema > schema.json")


def handle_command() -> None:
    """Print the spec's JSON Schema, for completion in editors."""
    with guard_stdout():
        print(json.dumps(build_json_schema(), indent=1))
