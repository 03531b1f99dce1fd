"""Interrupts, crashes, time limits and full disks lose no results and cause no hang."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import faulty_estimators
import psutil
import pytest
from fork_server import run_preloaded_ens, run_preloaded_python, start_fork_server
from support import (
    ENS,
    FOREST,
    LGBM,
    NO_CACHE,
    STACK,
    VOTE,
    XGB,
    collect_scores,
    fit_single_model,
    list_notices,
    load_dataset,
    make_table,
    override_params,
    run_spec,
    run_subprocess,
    wait_until,
    write_spec,
)
from text_masks import mask_patterns
from threadpoolctl import threadpool_info

import ensemblecli
from ensemblecli.cli.app import execute_command_line
from ensemblecli.execution import cache, pool
from ensemblecli.execution.jobs import Job, Outcome

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux signals and limits")


@pytest.fixture
def marker_directory():
    """Create a directory for FaultyEstimator's `marker`, and return its name."""
    Path("markers").mkdir()
    return "markers"


def read_fit_process_ids(marker_directory):
    """Return the ids of the processes in which a FaultyEstimator has started a fit."""
    return {int(name.partition("-")[0]) for name in os.listdir(marker_directory)}


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


# Interrupts and crashes


@pytest.mark.parametrize(
    ("send_signal", "signal_number", "expected_status"),
    [
        pytest.param(os.killpg, signal.SIGINT, 130, id="SIGINT to the process group"),
        pytest.param(os.kill, signal.SIGKILL, -9, id="SIGKILL to the parent"),
    ],
)
def test_interrupted_run_leaves_no_worker_and_resumes(send_signal, signal_number, expected_status):
    models = {"slow": faulty_estimators.model(seconds=0.2)}
    spec_path = write_spec(make_table(), models=models, ensembles={"s": STACK})
    process = subprocess.Popen(
        [*ENS, "run", spec_path, "--jobs", "2"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: len(cache.list_entries()) >= 3)
    workers = psutil.Process(process.pid).children()

    send_signal(process.pid, signal_number)
    _, stderr = process.communicate(timeout=10)

    assert b"Traceback" not in stderr
    assert process.returncode == expected_status
    assert len(workers) == 2
    wait_until(lambda: not any(map(is_alive, workers)), timeout_seconds=10)
    assert not list(Path("runs").glob("*/2*"))  # A run's directory name starts with the year.

    resumed_run = ensemblecli.run(spec_path)
    no_delay = ["models.slow.params.seconds=0"]
    uncached_run = ensemblecli.run(spec_path, settings=no_delay, options=NO_CACHE)
    assert 0 < resumed_run.result.fits["cached"] < 15
    assert collect_scores(resumed_run) == collect_scores(uncached_run)


def test_sigterm_does_not_wait_for_a_long_fit(marker_directory):
    slow_model = faulty_estimators.model(seconds=600, marker=marker_directory)
    spec_path = write_spec(make_table(), models={"slow": slow_model})
    process = subprocess.Popen([*ENS, "run", spec_path])
    wait_until(lambda: os.listdir(marker_directory))

    process.terminate()

    assert process.wait(timeout=10) == 130


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGABRT"])
def test_dead_worker_is_reported_with_its_fit(signal_name, snapshot):
    models = {"lr": "linear", "bad": faulty_estimators.model(act=signal_name)}

    process = run_preloaded_ens("run", write_spec(make_table(), models=models))

    assert process.returncode == 3
    assert process.stderr == snapshot
    assert "▶ lr" in process.stdout


def test_debug_mode_fits_in_process_and_prints_tracebacks(marker_directory, monkeypatch, capfd):
    models = {
        "bad": faulty_estimators.model(act="raise without the outlier", marker=marker_directory),
        "typo": override_params(XGB, max_depth="deep"),
    }
    spec_path = write_spec(make_table(), models=models)
    monkeypatch.setenv("ENS_DEBUG", "1")

    assert execute_command_line(["run", str(spec_path)]) == 3

    stderr = capfd.readouterr().err
    assert 'raise ValueError("no outlier here")' in stderr
    assert "xgboost/core.py" in stderr
    assert read_fit_process_ids(marker_directory) == {os.getpid()}


# Write failures


ENS_WITH_FILE_SIZE_LIMIT = """
import resource
from ensemblecli.cli.app import main
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
main()
"""


def test_full_disk_leaves_earlier_results_intact(snapshot):
    earlier_run = run_spec(make_table(), models={"rf": FOREST})
    ensemblecli.fit("spec.yaml", "m.ens")
    paths = [Path("m.ens"), *earlier_run.directory.iterdir()]
    original_contents = [path.read_bytes() for path in paths]

    for command in (["run", "spec.yaml", "--set", "seed=1"], ["fit", "spec.yaml", "-o", "m.ens"]):
        process = run_preloaded_python(ENS_WITH_FILE_SIZE_LIMIT, *command)
        assert process.returncode == 2
        message = mask_patterns(process.stderr.splitlines()[-1], r"(?<=runs/spec/)[^\s:]+")
        assert message == snapshot(name=command[0])

    assert [path.read_bytes() for path in paths] == original_contents
    assert list(earlier_run.directory.parent.iterdir()) == [earlier_run.directory]
    assert not list(Path().rglob("*.draft"))


def test_unwritable_output_directory_fails_before_training(ens, marker_directory, snapshot):
    models = {"m": faulty_estimators.model(marker=marker_directory)}
    spec_path = write_spec(make_table(), models=models)

    # Not even root can write under /sys.
    stderr = ens("run", spec_path, "--out", "/sys/ens", status=2).stderr

    assert "/sys/ens" in stderr
    assert stderr.partition("/sys/ens")[0] == snapshot  # The system's own error follows the path.
    assert os.listdir(marker_directory) == []


# Time limits


def test_time_limit_keeps_the_finished_models(ens, snapshot):
    models = {
        "dummy": "dummy",
        "bayes": "naive_bayes",
        "slow": faulty_estimators.model(seconds=600),
    }
    ensembles = {"vote": VOTE | {"weights": [1, 2, 3]}, "alone": VOTE | {"members": ["slow"]}}
    spec_path = write_spec(make_table(), models=models, ensembles=ensembles)

    output = ens("run", spec_path, "--time-limit", 3, "--format=json")

    entries = {entry["name"]: entry for entry in output.json["entries"]}
    assert set(entries) == {"dummy", "bayes", "vote"}
    assert entries["vote"]["weights"]["bayes"]["mean"] == pytest.approx(2 / 3)
    assert list_notices(output.stderr) == snapshot


def test_gate_fails_on_a_run_that_reached_its_time_limit(ens, snapshot):
    slow_model = faulty_estimators.model(seconds=600)
    models = {"dummy": "dummy", "slow": slow_model, "twin": slow_model}
    spec_path = write_spec(make_table(), models=models, pick="slow")
    gate_flags = ["--metric=accuracy", "--min-score", 0.01]

    stderr = ens("compare", spec_path, "--time-limit", 0, *gate_flags, "-q", status=1).stderr

    assert "time-limit" in stderr
    assert stderr == snapshot


def test_each_command_restarts_the_time_limit():
    options = ensemblecli.Options(time_limit=60, started=time.monotonic() - 3600)
    models = {"dummy": "dummy", "slow": faulty_estimators.model(seconds=0.3)}

    run = run_spec(make_table(), options, models=models, cv={"folds": 2})

    assert not run.result.unfinished


# Processes and threads


def test_concurrent_runs_share_the_cache_and_the_runs_directory():
    models = {"lr": "linear", "rf": FOREST}
    spec_path = write_spec(make_table(), models=models, ensembles={"s": STACK})
    command = [start_fork_server() / "ens", "run", spec_path, "--format", "csv", "--quiet"]

    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(8)]
    distinct_outputs = {process.communicate(timeout=300)[0] for process in processes}

    assert len(distinct_outputs) == 1
    assert {process.returncode for process in processes} == {0}
    assert len(list(Path("runs/spec").glob("*/result.json"))) == 8


def test_spawned_workers_match_forked_workers(monkeypatch):
    spec = {"models": {"lr": "linear", "xgb": XGB, "lgbm": LGBM}, "ensembles": {"s": STACK}}
    forked_run = run_spec(make_table(mixed=True), NO_CACHE, **spec)

    monkeypatch.setattr(pool, "START_METHOD", "spawn")
    spawned_run = run_spec(make_table(mixed=True), NO_CACHE, **spec)

    assert collect_scores(spawned_run) == collect_scores(forked_run)


SCRIPT_WITHOUT_MAIN_GUARD = """
import ensemblecli
from sklearn.naive_bayes import GaussianNB

class Bayes(GaussianNB):
    pass

result = ensemblecli.run("spec.yaml", settings=["models.mine=__main__.Bayes"]).result
print(len(result.entries))
"""


def test_script_needs_no_main_guard_with_spawned_workers(monkeypatch):
    write_spec(make_table(), cv={"folds": 2})
    Path("script.py").write_text(SCRIPT_WITHOUT_MAIN_GUARD)
    # sitecustomize also reaches the command server, which then spawns as on macOS and Windows.
    patch_source = "from ensemblecli.execution import pool\npool.START_METHOD = 'spawn'\n"
    Path("sitecustomize.py").write_text(patch_source)
    monkeypatch.setenv("PYTHONPATH", os.getcwd())

    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)

    assert process.stderr == ""
    assert process.stdout == "2\n"


def test_workers_do_not_hang_after_the_parent_has_used_openmp():
    import lightgbm

    frame = make_table("regression", 5000)
    lightgbm.LGBMRegressor(n_estimators=2, n_jobs=2, verbose=-1).fit(frame[["a", "b"]], frame.y)

    fit_result = ensemblecli.fit(write_spec(frame, models={"m": LGBM}), "m.ens")

    assert fit_result.fits["trained"] == 1


def test_one_cpu_gets_one_worker_with_one_thread(marker_directory):
    model = faulty_estimators.model(marker=marker_directory, act="count threads")
    spec_path = write_spec(make_table(), models={"m": model})
    first_cpu = min(os.sched_getaffinity(0))

    process = run_subprocess(
        "run", spec_path, preexec_fn=lambda: os.sched_setaffinity(0, {first_cpu})
    )

    assert process.returncode == 0
    assert len(read_fit_process_ids(marker_directory)) == 1


class ThreadCountJob(Job):
    """A job that reports the thread count that it is passed, and those of the OpenMP pools."""

    keys = ("threads",)
    is_threaded = True

    def execute(self, data, threads):
        openmp_thread_counts = {
            info["num_threads"] for info in threadpool_info() if info["user_api"] == "openmp"
        }
        return {"threads": Outcome((threads, openmp_thread_counts))}


def test_single_fit_uses_every_core():
    data = load_dataset(make_table())
    fit_single_model(XGB, data)  # Loads XGBoost's OpenMP runtime.

    with closing(pool.WorkerPool(data, 2)) as worker_pool:
        [(_, outcomes)] = worker_pool.run([ThreadCountJob("single", cost=1)], lambda: False)

    assert outcomes["threads"].value == (2, {2})


def test_interrupt_during_a_fork_is_not_lost():
    script = """
import os, signal, sys
from ensemblecli.cli.app import main
os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGTERM))
main()
"""
    arguments = ["run", write_spec(make_table()), "--jobs=2"]

    process = run_preloaded_python(script, *arguments)

    assert process.returncode == 130
