"""`ens init`: generation of an editable spec that lists the default portfolio."""

from pathlib import Path

from ensemblecli.commands.init.spec_text import format_commented_spec
from ensemblecli.execution.runner import open_memo
from ensemblecli.options import Options
from ensemblecli.planning.experiment import Experiment, open_experiment
from ensemblecli.portfolio import MEMBERS
from ensemblecli.spec.checks import RESERVED_NAMES
from ensemblecli.spec.load import Request, relocate_spec


def generate_spec(request: Request, spec_directory: Path, options: Options) -> str:
    """Return the YAML text of a spec whose paths are relative to `spec_directory`."""
    experiment = open_experiment(request, open_memo(request.spec, options))
    spec = relocate_spec(experiment.spec, spec_directory)
    if "name" not in request.document.content:
        del spec["name"]  # The runs are then named after the spec's file.

    id_column = _find_id_column(experiment)
    if id_column is not None:
        spec["data"].setdefault("id", id_column)

    model_descriptions = {name: member.description for name, member in MEMBERS.items()}
    return format_commented_spec(
        spec, experiment.data.target, model_descriptions, experiment.notices
    )


def _find_id_column(experiment: Experiment) -> str | None:
    """Find the first named identifier column whose name is valid as `data.id`."""
    unavailable_names = {*RESERVED_NAMES, *experiment.recipes}
    for name, reason in experiment.loaded_data.excluded_columns.items():
        is_usable = name not in unavailable_names and not name.startswith("Unnamed: ")
        if reason == "identifier" and is_usable:
            return name
    return None
