"""Each script in benchmarks/ runs to completion on a tiny input. No measurement is checked."""

import ast
import json
import os
import subprocess
from pathlib import Path

import pytest
from fork_server import MAX_ROUNDS_VARIABLE, SINGLE_PROCESS_VARIABLE, start_fork_server
from support import ROOT, make_table, write_spec

import ensemblecli

BENCHMARK_DIRECTORY = ROOT / "benchmarks"
SCRIPT_PATHS = {
    ".".join(path.relative_to(BENCHMARK_DIRECTORY).with_suffix("").parts): path
    for path in sorted(BENCHMARK_DIRECTORY.rglob("*.py"))
}
"""The path of each script, by its module name."""

ARGUMENTS = {
    "speed": ["100 --models lr,lgbm --placements model --memory --rerun"],
    "serving": ["tables/t0.csv:y --before {python} --many 10"],
    "accuracy.against_autogluon": [
        "tables --work work --sets t0 --presets fast --cv --autogluon python"
    ],
    "accuracy.default_folds": ["--rows 100 --seeds 0 --scenarios duplicates_20"],
    "accuracy.intervals": ["holdout groups time --trials 4"],
    "accuracy.metas": ["tables --sets t0 t1 --models lr,lgbm"],
    "accuracy.prediction_intervals": ["tables"],
    "timing.cluster": ["--rows 100 --overhead-rows 100 --repeats 1 --models lr"],
    "timing.commands": [
        "--shapes small --scale 0.1",
        "--shapes small --scale 0.1 --lines check --growth",
    ],
    "timing.overhead": ["100 --models lr,lgbm"],
    "timing.reading": ["--rows 100 --turns 1 --fill-bytes 1 --pause-seconds 0"],
}
"""The command lines of each script that needs only the tables of write_tables."""

SEPARATELY_TESTED_SCRIPTS = {
    "accuracy.reasons",
    "portfolio.select_portfolio",
    "portfolio.train_candidates",
    "timing.devices",
}
CALLERS = {
    "accuracy.time_tables": "accuracy.default_folds",
    "accuracy.group_tables": "accuracy.default_folds",
    "harness": "speed",
    "manifest": "accuracy.against_autogluon",
    "peers.autogluon_fit": "accuracy.against_autogluon",
    "peers.sklearn_commands": "timing.commands",
    "peers.sklearn_run": "speed",
    "portfolio.candidates": "portfolio.train_candidates",
    "timing.shapes": "timing.commands",
}
"""For each module that has no test of its own, a tested script that imports or starts it."""

LIBRARY_STUBS = {
    "autogluon/tabular.py": """
import os
class TabularPredictor:
    def __init__(self, label, *, problem_type, eval_metric, path, verbosity):
        self.path = path
    def fit(self, table, *, presets, time_limit):
        os.mkdir(self.path)
    @classmethod
    def load(cls, path):
        return cls.__new__(cls)
    def predict(self, table):
        return table.a
""",
    "mapie/regression.py": """
import numpy as np
class CrossConformalRegressor:
    def __init__(self, estimator, confidence_level, *, cv):
        pass
    def fit_conformalize(self, X, y):
        return self
    def predict_interval(self, X):
        return None, np.tile([[0.0], [40.0]], (len(X), 1, 1))
""",
    "shap.py": """
import types
class PermutationExplainer:
    def __init__(self, predict, background, *, seed):
        self.predict = predict
    def __call__(self, rows, *, max_evals, silent):
        return types.SimpleNamespace(values=rows * self.predict(rows)[:, None])
""",
}
"""Stubs of the peer libraries, which are not dependencies, so that ens's side of a script runs."""


@pytest.fixture
def benchmark_environment(monkeypatch, tmp_path):
    """Stubs on the import path, and settings that make every Python process a cheap fork."""
    stub_directory = tmp_path / "stubs"
    for relative_path, source in LIBRARY_STUBS.items():
        path = stub_directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)

    monkeypatch.setenv("PYTHONPATH", f"{stub_directory}{os.pathsep}{BENCHMARK_DIRECTORY}")
    monkeypatch.setenv("PATH", str(start_fork_server()), prepend=os.pathsep)
    monkeypatch.setenv(MAX_ROUNDS_VARIABLE, "2")
    monkeypatch.setenv(SINGLE_PROCESS_VARIABLE, "1")
    # Without these, joblib and Dask start new interpreters, which import every library again.
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD", "fork")


pytestmark = pytest.mark.usefixtures("benchmark_environment")


def run_python(*arguments):
    command = [start_fork_server() / "python", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def run_script(module_name, command_line):
    """Run a script as the manual does: by its path at the top level, and otherwise with `-m`."""
    python = start_fork_server() / "python"
    arguments = [argument.format(python=python) for argument in command_line.split()]
    if "." in module_name:
        return run_python("-m", module_name, *arguments)
    return run_python(SCRIPT_PATHS[module_name], *arguments)


def assert_script_prints_results(module_name, command_line):
    process = run_script(module_name, command_line)
    assert process.returncode == 0, process.stderr
    assert process.stdout


def write_tables():
    """Write four tables and their manifest, since select_portfolio.py splits tables in 4 folds."""
    Path("tables").mkdir()
    manifest = []
    for index, task in enumerate(["regression", "binary", "multiclass", "binary"]):
        make_table(task, 80, seed=index).to_csv(f"tables/t{index}.csv", index=False)
        manifest.append({"file": f"t{index}.csv", "task": task, "target": "y", "drop": ["d"]})
    Path("tables/manifest.json").write_text(json.dumps(manifest))


def test_every_script_is_tested_or_has_a_tested_caller():
    tested_scripts = ARGUMENTS.keys() | SEPARATELY_TESTED_SCRIPTS

    assert SCRIPT_PATHS.keys() == tested_scripts | CALLERS.keys()
    for module_name, caller in CALLERS.items():
        assert caller in tested_scripts
        assert SCRIPT_PATHS[module_name].stem in SCRIPT_PATHS[caller].read_text("utf-8")


def test_all_imports_resolve_even_if_lazy_or_nested():
    statements = []
    for path in SCRIPT_PATHS.values():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                statements.append(ast.unparse(node).removeprefix("lazy "))

    process = run_python("-c", "\n".join(statements))

    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("module_name", ARGUMENTS)
def test_script_runs_on_a_tiny_input(module_name):
    write_tables()

    for command_line in ARGUMENTS[module_name]:
        assert_script_prints_results(module_name, command_line)


def test_reasons_runs_on_a_saved_model():
    ensemblecli.fit(write_spec(make_table()), "model.ens")

    assert_script_prints_results("accuracy.reasons", "model.ens spec.csv --rows 10 --shap-rows 10")


def test_train_candidates_stores_predictions():
    write_tables()

    process = run_script(
        "portfolio.train_candidates", "tables --work work --sets t0 --candidates other.kernel*"
    )

    assert process.returncode == 0, process.stderr
    assert list(Path("work/t0").glob("other.kernel*.npz"))


def test_select_portfolio_runs_on_stored_predictions():
    write_tables()
    training = run_script(
        "portfolio.train_candidates", "tables --work work --candidates fast.lgbm fast.linear"
    )
    assert training.returncode == 0, training.stderr

    assert_script_prints_results("portfolio.select_portfolio", "work --budget 2")


def test_devices_runs_at_least_on_the_cpu():
    process = run_script("timing.devices", "100x8 --rounds 2")

    assert "on cpu" in process.stdout, process.stderr
    # Without a GPU, ens rejects the second spec with an error that mentions CUDA.
    assert process.returncode == 0 or "CUDA" in process.stderr, process.stderr
