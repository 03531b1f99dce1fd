"""A program that imports ensemblecli keeps its global state, and is never forked."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import faulty_estimators
import psutil
import pytest
from jupyter_client.manager import run_kernel
from support import LGBM, VOTE, get_mean_score, make_table, write_spec

import ensemblecli

pytestmark = pytest.mark.usefixtures("host_process")

THREADED_SCRIPT = """
import logging, os, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import ensemblecli, numpy, pandas, scipy.special, threadpoolctl, xgboost

def get_state():
    pools = threadpoolctl.threadpool_info()
    return {
        "filters": list(warnings.filters),
        "main": sys.modules["__main__"],
        "lazy imports": (sys.get_lazy_imports(), sys.get_lazy_imports_filter()),
        "finders": list(sys.meta_path),
        "environment": dict(os.environ),
        "threads": {pool["filepath"]: pool["num_threads"] for pool in pools},
        "logger": logging.getLogger("distributed").level,
    }

def use_model(name):
    model = ensemblecli.fit("spec.yaml", name, options=ensemblecli.Options(cache=False)).model
    rows = pandas.concat([pandas.read_csv("spec.csv")] * 300)  # Several batches.
    for _ in range(3):
        model.predict(rows)
        states.append(get_state())
    ensemblecli.score(model, "spec.csv")

os.register_at_fork(before=lambda: print("forked"))
states = [get_state()]
with ThreadPoolExecutor(2) as pool:
    list(pool.map(use_model, ["a.ens", "b.ens"]))
ensemblecli.export("a.ens", "a.onnx")
try:
    ensemblecli.run("spec.yaml", options=ensemblecli.Options(cluster="not://an.address"))
except ensemblecli.EnsError:
    states.append(get_state())
assert len(states) == 8
for state in states:
    for key, value in states[0].items():
        assert state[key] == value, (key, state[key])
assert not {"sklearn", "lightgbm", "ndonnx"} & sys.modules.keys()

importer = threading.Thread(target=__import__, args=["lightgbm"])
importer.start()
print(ensemblecli.fit("spec.yaml").entry)
importer.join()
"""


def test_threaded_calls_with_warnings_as_errors_leave_the_host_unchanged():
    models = {"mlp": {"type": "mlp", "params": {"max_iter": 2}}, "lgbm": LGBM}  # The MLP warns.
    write_spec(make_table(), models=models, ensembles={"vote": VOTE}, pick="vote")
    Path("script.py").write_text(THREADED_SCRIPT)
    environment = os.environ | {"PYTHONWARNINGS": "error"}
    environment.update(OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")

    command = [sys.executable, "script.py"]
    process = subprocess.run(command, capture_output=True, text=True, env=environment)

    assert process.stdout == "vote\n", process.stderr
    assert not process.stderr


NOTEBOOK_SETUP = """
import json
import ensemblecli
lazy import math
from sklearn.naive_bayes import GaussianNB

class Smoothing:
    amount = 1e-9

class Bayes(GaussianNB):
    def fit(self, X, y):
        self.var_smoothing = math.fabs(Smoothing.amount)
        return super().fit(X, y)

metric = {"name": "mine", "function": "__main__.score", "needs": "probabilities"}
booster = {"type": "lightgbm", "early_stopping": {"metric": "mine", "patience": 3}}
spec = {
    "data": {"path": "spec.csv", "target": "y"},
    "cv": {"folds": 2},
    "metrics": ["roc_auc", metric | {"higher_is_better": True}],
    "models": {"lgbm": booster, "bayes": "__main__.Bayes"},
}

def print_run_summary():
    result = ensemblecli.run(spec).result
    scores = {entry.name: entry.scores["roc_auc"].mean for entry in result.entries}
    print(json.dumps({"scores": scores, "fits": result.fits}))
"""


def test_notebook_can_redefine_its_metric_and_its_class():
    make_table().to_csv("spec.csv", index=False)
    with run_kernel(stderr=subprocess.DEVNULL) as kernel:

        def execute_cell(code):
            messages = []
            reply = kernel.execute_interactive(code, output_hook=messages.append, timeout=120)
            assert reply["content"]["status"] == "ok", reply["content"].get("evalue")
            return "".join(message["content"].get("text", "") for message in messages)

        def run_notebook_spec():
            return json.loads(execute_cell("print_run_summary()"))

        execute_cell(NOTEBOOK_SETUP)
        execute_cell("def score(y, p): return -abs(y - p).mean()")
        original_scores = run_notebook_spec()["scores"]
        repeated_run = run_notebook_spec()
        assert repeated_run["scores"] == original_scores
        assert repeated_run["fits"] == {"trained": 0, "cached": 4}

        execute_cell("def score(y, p): return abs(y - p).mean()")
        new_metric_scores = run_notebook_spec()["scores"]
        assert new_metric_scores["lgbm"] != original_scores["lgbm"]

        execute_cell("Smoothing.amount = 100.0")
        new_class_scores = run_notebook_spec()["scores"]
        assert new_class_scores["bayes"] != new_metric_scores["bayes"]

        execute_cell("model = ensemblecli.fit(spec, entry='bayes').model")
        assert execute_cell("print(len(model.predict('spec.csv')))") == "150\n"


def list_servers():
    """Return the command servers that this process has started."""
    children = psutil.Process().children()
    return [child for child in children if "serve_calls" in " ".join(child.cmdline())]


def assert_server_follows_caller_state(monkeypatch, score):
    """Run with a new directory, import path and standard input, and return the notices."""
    directory = Path(f"project {score}").absolute()
    directory.mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.syspath_prepend(directory)
    Path("my_metrics.py").write_text(f"def score(y_true, y_pred): return {score}")
    content = make_table().assign(constant=1).to_csv(index=False).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    metric = {"name": "mine", "function": "my_metrics.score", "needs": "labels"}
    spec = {"models": {"lr": "linear"}, "metrics": [metric | {"higher_is_better": True}]}
    notices = []
    options = ensemblecli.Options(notify=notices.append)

    run = ensemblecli.run(spec, data="-", target="y", options=options)

    assert get_mean_score(run, "lr", "mine") == score
    assert (directory / run.file).exists()
    assert len(list_servers()) == 1
    return notices


def assert_errors_and_results_reach_the_caller():
    invalid_models = {"m": LGBM | {"params": {"num_leaves": 1}}}
    with pytest.raises(ensemblecli.EnsError, match=r"models\.m\.params\.num_leaves"):
        ensemblecli.check(write_spec(make_table(), models=invalid_models))

    frame = make_table().set_axis(range(1000, 1150))
    run = ensemblecli.run({"models": {"lr": "linear"}}, data=frame, target="y")
    assert run.predictions.index.equals(frame.index)
    assert ensemblecli.compare(run).passed
    assert ensemblecli.explain(run, by="a").segments
    assert "models" in ensemblecli.init("spec.csv", target="y")


def assert_interrupt_stops_the_server():
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    [server] = list_servers()
    spec_path = write_spec(make_table(), models={"slow": faulty_estimators.model(seconds=600)})

    with pytest.raises(KeyboardInterrupt):
        ensemblecli.fit(spec_path, "m.ens", options=ensemblecli.Options(progress=raise_interrupt))

    assert not server.is_running()
    assert not list(Path().rglob("*.draft"))


def test_calls_share_one_server_until_an_interrupt(monkeypatch, snapshot):
    first_notices = assert_server_follows_caller_state(monkeypatch, score=0.25)
    second_notices = assert_server_follows_caller_state(monkeypatch, score=0.125)
    assert first_notices == snapshot
    assert second_notices == first_notices

    assert_errors_and_results_reach_the_caller()
    assert_interrupt_stops_the_server()


def test_dead_server_is_a_fit_error(snapshot):
    def kill_servers(_notice):
        for server in list_servers():
            server.kill()

    spec_path = write_spec(make_table().assign(constant=1))  # The constant column causes a notice.

    with pytest.raises(ensemblecli.FitError, match="-9") as error_info:
        ensemblecli.check(spec_path, options=ensemblecli.Options(notify=kill_servers))

    assert str(error_info.value) == snapshot


def test_spec_with_a_reformatted_number_reaches_the_command_server(host_process):
    """A number keeps its source text if Python would format it differently."""
    make_table().to_csv("table.csv", index=False)
    Path("spec.yaml").write_text(
        "data: {path: table.csv, target: y}\nmodels: {lr: {type: linear, params: {tol: 1e-3}}}\n"
    )

    assert ensemblecli.check("spec.yaml").entries == ["lr"]
