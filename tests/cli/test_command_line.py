"""The `ens` process: its streams, exit statuses, help and informational commands."""

import json
import os
import subprocess
import sys
from pathlib import Path

import faulty_estimators
import pytest
from fork_server import run_preloaded_ens
from spec_texts import SPEC_WITH_MANY_ERRORS
from support import ENS, ROOT, make_table, run_spec, run_subprocess, write_spec

from ensemblecli import api
from ensemblecli.cli.app import app, execute_command_line


def test_stdout_holds_only_json_and_each_warning_is_printed_once():
    models = {
        "lgbm": "lightgbm",
        "verbose": faulty_estimators.model(act="print"),
        "mlp": {"type": "mlp", "params": {"max_iter": 2}},
    }
    spec_path = write_spec(make_table(row_count=50), models=models)

    process = run_subprocess("run", spec_path, "--format", "json")

    assert process.returncode == 0
    assert json.loads(process.stdout)
    assert "chatter" not in process.stdout
    assert process.stderr.count("hasn't converged") == 1  # scikit-learn's ConvergenceWarning.
    assert run_preloaded_ens("run", spec_path, "--quiet").stderr == ""


@pytest.mark.parametrize(
    ("flags", "expected_status", "expected_error_lines"),
    [
        pytest.param([], 0, 0, id="no gate"),
        pytest.param(["--min-score", "2"], 1, 1, id="failed gate"),
    ],
)
def test_closed_stdout_adds_no_error_and_keeps_the_exit_status(
    flags, expected_status, expected_error_lines
):
    command = [*ENS, "compare", run_spec(make_table()).directory, "--metric", "roc_auc", *flags]

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        stderr = process.stderr.read()

    assert process.returncode == expected_status
    assert stderr.count(b"\n") == expected_error_lines


def test_internal_error_has_a_different_status_from_a_failed_gate(monkeypatch, capfd, snapshot):
    monkeypatch.setattr(api, "load_request", None)

    status = execute_command_line(["check", "x.yaml"])

    assert status == 3
    line_after_traceback = capfd.readouterr().err.splitlines()[-1]
    assert line_after_traceback == snapshot


def test_unknown_flag_is_a_usage_error(ens):
    ens("run", "--nonsense", status=2)


def test_help_of_every_command_has_an_example(ens):
    for command in app.registered_commands:
        examples = ens(command.name, "--help").stdout.partition("Examples:")[2]
        assert f"ens {command.name}" in examples


def test_shell_completion_suggests_commands():
    completion_request = {
        "_ENS_COMPLETE": "complete_bash",
        "COMP_WORDS": "ens ex",
        "COMP_CWORD": "1",
    }

    process = run_subprocess(env=os.environ | completion_request)

    assert process.stdout.split() == ["export", "explain"]


@pytest.mark.parametrize("arguments", [["--help"], ["run", "s.yaml"]], ids=["help", "spec error"])
def test_help_and_spec_errors_import_no_slow_library(arguments):
    Path("s.yaml").write_text(SPEC_WITH_MANY_ERRORS)
    command = [sys.executable, "-X", "importtime", "-m", "ensemblecli", *arguments]

    import_log = subprocess.run(command, capture_output=True, text=True).stderr

    assert " typer" in import_log
    for library in ("sklearn", "pandas", "scipy", "pyarrow"):
        assert f" {library}" not in import_log


def test_schema_command_prints_the_committed_schema(ens):
    assert ens("schema").json == json.loads((ROOT / "configs/schema.json").read_text())


def test_models_command_lists_types_and_their_parameters(ens, snapshot):
    assert len(ens("models", "--format", "json").json) == 25
    assert "max_depth" in ens("models", "xgboost").stdout
    assert ens("models", "xgbost", status=2).stderr == snapshot


def test_check_describes_the_task_data_and_folds_as_run_does(ens):
    spec_path = write_spec(make_table())

    check_result = ens("check", spec_path, "--format", "json").json
    run_result = json.loads(run_preloaded_ens("run", spec_path, "--format", "json").stdout)

    for key in ("task", "data", "cv"):
        assert check_result[key] == run_result[key]
