"""`ens run`: cross-validation of every entry, and saving of the run."""

import time
from pathlib import Path

from ensemblecli.evaluation.saved_run import Run
from ensemblecli.evaluation.scoring import Evaluation, evaluate_experiment
from ensemblecli.execution.runner import complete_experiment, open_memo, open_session
from ensemblecli.files import translate_write_errors
from ensemblecli.options import Options
from ensemblecli.planning.dry_run import run_dry_fits
from ensemblecli.planning.experiment import Experiment, open_experiment
from ensemblecli.results.result import Result
from ensemblecli.spec.load import Request, format_yaml, relocate_spec
from ensemblecli.store import runs
from ensemblecli.store.csv_writer import format_escape_notice
from ensemblecli.store.predictions import write_prediction_table


def run_experiment(
    request: Request,
    options: Options,
    output_directory: Path | None = None,
    *,
    is_gated: bool = False,
) -> Run:
    """Cross-validate every entry, and save the run in `output_directory` or else under runs/.

    With `is_gated`, the run is saved as rejected. The caller accepts it once its gates pass.
    """
    experiment = open_experiment(request, open_memo(request.spec, options))
    run_dry_fits(experiment, experiment.list_goals())
    for notice in experiment.notices:
        options.notify(notice)

    with runs.create_run(experiment.spec.name or "", output_directory) as pending_run:
        with open_session(experiment, options) as session:
            experiment = complete_experiment(experiment, session, options, Experiment.list_goals)
            evaluation = evaluate_experiment(experiment, session)

        with translate_write_errors(pending_run.directory):
            if is_gated:
                runs.mark_rejected(pending_run.temporary_directory)
            result = _write_run_files(pending_run, experiment, evaluation)

        # The result's notices start with the experiment's, which are already reported.
        for notice in result.notices[len(experiment.notices) :]:
            options.notify(notice)

    # The line numbers of a DataFrame's rows start at 1.
    table_positions = None if request.table is None else experiment.loaded_data.line_numbers - 1
    return Run(
        file=pending_run.directory / runs.RESULT_FILE,
        result=result,
        seconds=time.monotonic() - options.started,
        table_positions=table_positions,
        label_type=experiment.data.target.label_type,
    )


def _write_run_files(
    pending_run: runs.PendingRun, experiment: Experiment, evaluation: Evaluation
) -> Result:
    """Write the spec, the predictions and the result, and return the result as written."""
    directory = pending_run.temporary_directory

    spec = relocate_spec(experiment.spec, pending_run.directory)
    (directory / runs.SPEC_FILE).write_text(format_yaml(spec), encoding="utf-8")

    predictions_path = directory / runs.PREDICTIONS_FILE
    escaped_count = write_prediction_table(predictions_path, evaluation.out_of_fold)
    if evaluation.test:
        test_predictions_path = directory / runs.TEST_PREDICTIONS_FILE
        escaped_count += write_prediction_table(test_predictions_path, evaluation.test)

    result = evaluation.result
    if escaped_count:
        notices = [*result.notices, format_escape_notice(escaped_count)]
        result = result.model_copy(update={"notices": notices})
    result_json = result.model_dump_json(indent=1)
    (directory / runs.RESULT_FILE).write_text(result_json + "\n", encoding="utf-8")
    return result
