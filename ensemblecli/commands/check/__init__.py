"""`ens check`: validation of a spec and its data, without cross-validating."""

from ensemblecli.commands.check.view import CheckResult, build_check_result
from ensemblecli.execution.runner import open_memo, require_gpu
from ensemblecli.options import Options
from ensemblecli.planning.dry_run import run_dry_fits
from ensemblecli.planning.experiment import open_experiment
from ensemblecli.spec.load import Request


def check_experiment(request: Request, options: Options) -> CheckResult:
    """Validate the spec and its data, dry-run the models, and describe how the data was read."""
    experiment = open_experiment(request, open_memo(request.spec, options))
    require_gpu(experiment)
    run_dry_fits(experiment, experiment.list_goals())
    for notice in experiment.notices:
        options.notify(notice)
    return build_check_result(experiment)
