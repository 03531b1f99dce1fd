"""Commands import only the libraries that they need."""

import subprocess
import sys

from support import FOREST, LGBM, STACK, VOTE, XGB, make_table, write_spec

TRAINING_LIBRARIES = {"sklearn", "lightgbm"}
"""XGBoost is not one of them, since it runs the saved trees of every library."""

SMALL_INSTALL_SCRIPT = """
import sys

class ImportBlocker:
    def find_spec(self, name, *_):
        if name in ("pandas", "sklearn", "ndonnx"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, ImportBlocker())

import ensemblecli
from ensemblecli.cli.app import execute_command_line

predictions = ensemblecli.load("m.ens").predict([dict(a=1, b=2, c=3, d=4)] * 2)
print("predictions:", len(predictions))
ensemblecli.process.dedicate_process()
print("export status:", execute_command_line(["export", "m.ens", "-o", "m.onnx"]))
"""


def collect_imported_modules(*arguments):
    """Run an `ens` command line in a new interpreter, and return the modules that it imports."""
    command = [sys.executable, "-X", "importtime", "-m", "ensemblecli", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-1000:]
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


def test_commands_that_do_not_train_import_no_training_library(ens):
    spec_path = write_spec(
        make_table(),
        models={"lr": "linear", "rf": FOREST, "xgb": XGB, "lgbm": LGBM},
        ensembles={"vote": VOTE, "stack": STACK | {"meta": "linear"}, "default": STACK},
    )
    uncached_run_modules = collect_imported_modules("run", spec_path, "--out", "first")
    assert {"sklearn.base", "lightgbm.basic", "xgboost.core"} <= uncached_run_modules
    ens("fit", spec_path, "-o", "m.ens")

    for command in [
        ["run", spec_path, "--out", "second"],
        ["run", spec_path, "--set", "ensembles.vote.weights=[1, 2, 3, 4]"],
        ["compare", "second", "--baseline", "first"],
        ["predict", "m.ens", "spec.csv"],
        ["score", "m.ens", "spec.csv"],
    ]:
        modules = collect_imported_modules(*command)
        packages = {module.partition(".")[0] for module in modules}
        assert not packages & TRAINING_LIBRARIES, command
        assert "scipy.stats" not in modules, command


def test_small_install_predicts_and_names_a_missing_dependency(ens, snapshot):
    ens("fit", write_spec(make_table()), "-o", "m.ens")

    command = [sys.executable, "-c", SMALL_INSTALL_SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True)

    assert process.stdout == "predictions: 2\nexport status: 2\n", process.stderr
    assert "ndonnx" in process.stderr
    assert "Traceback" not in process.stderr
    assert process.stderr == snapshot
