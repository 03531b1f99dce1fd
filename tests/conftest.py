"""Fixtures that isolate each test and run `ens` command lines."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ensemblecli import process
from ensemblecli.cli.app import execute_command_line
from ensemblecli.execution import jobs

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """Give each test a new working directory and cache, and an 80-column terminal without color."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    for name in ("GITHUB_STEP_SUMMARY", "FORCE_COLOR", "NO_COLOR", "ENS_CACHE_MB", "ENS_DEBUG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True, scope="session")
def dedicated_process():
    """Run commands in the test process, as the command line does, so that tests can patch them."""
    process._is_dedicated = True


@pytest.fixture
def host_process(monkeypatch):
    """Run commands as for any program that imports ensemblecli: in a command server."""
    monkeypatch.setattr(process, "_is_dedicated", False)


def is_unexpected_deprecation(warning):
    """Return whether `warning` is a deprecation other than of XGBRFClassifier, which tests name."""
    is_deprecation = issubclass(warning.category, DeprecationWarning | FutureWarning)
    return is_deprecation and "XGBRFClassifier" not in str(warning.message)


@pytest.fixture(autouse=True)
def deprecation_log(tmp_path_factory, monkeypatch):
    """Fail a test in which a fit emits a deprecation warning. Forked workers inherit the patch."""
    log_path = tmp_path_factory.getbasetemp() / "deprecations.txt"
    log_path.write_text("")
    summarize_warnings = jobs.summarize_warnings

    def log_deprecations(caught_warnings):
        for warning in filter(is_unexpected_deprecation, caught_warnings):
            with log_path.open("a") as log:
                print(warning.message, file=log)
        return summarize_warnings(caught_warnings)

    monkeypatch.setattr(jobs, "summarize_warnings", log_deprecations)
    yield log_path
    assert not log_path.read_text(), "A library deprecates something that a fit used."


@dataclass
class CommandResult:
    """The exit status and captured output of one command line."""

    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        """Standard output, parsed as JSON."""
        return json.loads(self.stdout)


@pytest.fixture
def ens(capfd):
    """Return a function that runs a command line in this process and asserts its exit status."""

    def run_command(*arguments, status=0):
        actual_status = execute_command_line([str(argument) for argument in arguments])
        stdout, stderr = capfd.readouterr()
        assert actual_status == status, stderr + stdout
        assert "Traceback" not in stderr
        return CommandResult(actual_status, stdout, stderr)

    return run_command


@pytest.fixture
def model_path():
    """Fit a vote of four models on a mixed table, spec.csv, and return the model file's path."""
    # Imported here, so that its libraries load after the thread limits are set.
    from support import FOREST, LGBM, VOTE, XGB, fit_spec, make_table

    models = {"lr": "linear", "rf": FOREST, "xgb": XGB, "lgbm": LGBM}
    fit_spec(make_table(mixed=True), models=models, ensembles={"vote": VOTE}, pick="vote")
    return "m.ens"
