"""Training on a real Dask scheduler with two worker processes, all on 127.0.0.1."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import faulty_estimators
import psutil
import pytest
from fork_server import PID_FILE_VARIABLE, start_fork_server
from support import LGBM, STACK, make_table, run_spec, wait_until, write_spec

import ensemblecli
from ensemblecli.execution import cluster as cluster_module

LOCALHOST_FLAGS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@dataclass
class DaskCluster:
    """A running scheduler, and its workers by name."""

    address: str
    scheduler: psutil.Process
    workers: dict[str, psutil.Process]


@contextmanager
def start_cluster(*, restart_workers):
    """Start a scheduler and the workers `east` and `west`, and kill them on exit."""
    from distributed import Client

    # In this directory, the workers see neither the data nor the cache.
    remote_directory = Path("remote")
    remote_directory.mkdir()
    scheduler_file = str(Path("scheduler.json").absolute())
    fork_clients = []
    processes = []

    def start_process(program, *flags):
        """Start a Dask program in the fork server, and return the fork, not its client."""
        command = [start_fork_server() / "python", "-m", f"distributed.cli.dask_{program}", *flags]
        command += ["--scheduler-file", scheduler_file, *LOCALHOST_FLAGS]
        pid_path = Path(f"{len(fork_clients)}.pid").absolute()
        pid_path.touch()
        environment = os.environ | {PID_FILE_VARIABLE: str(pid_path)}
        fork_clients.append(
            subprocess.Popen(
                command, stderr=subprocess.DEVNULL, cwd=remote_directory, env=environment
            )
        )
        wait_until(pid_path.read_text)
        process = psutil.Process(int(pid_path.read_text()))
        processes.append(process)
        return process

    try:
        scheduler = start_process("scheduler", "--port", "0")
        nanny_flag = "--nanny" if restart_workers else "--no-nanny"
        workers = {
            name: start_process("worker", "--name", name, nanny_flag, "--nthreads", "1")
            for name in ("east", "west")
        }
        with Client(scheduler_file=scheduler_file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield DaskCluster(client.scheduler.address, scheduler, workers)
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):  # The test may have killed it.
                process.kill()
        for fork_client in fork_clients:
            fork_client.wait()


@pytest.fixture
def cluster():
    with start_cluster(restart_workers=False) as cluster:
        yield cluster


@pytest.fixture
def restarting_cluster(monkeypatch):
    """Start a cluster that restarts a dead worker, and does not retry the worker's task."""
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with start_cluster(restart_workers=True) as cluster:
        yield cluster


def collect_json_scores(result):
    return {entry["name"]: entry["scores"] for entry in result["entries"]}


def start_cluster_run(cluster, spec_path, *flags, stderr=None):
    ens_path = start_fork_server() / "ens"
    command = [ens_path, "run", spec_path, "--cluster", cluster.address, "--format", "json", *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr)


def assert_run_survives_worker_loss(ens, cluster, spec_path, marker_directory):
    worker = cluster.workers["east"]
    process = start_cluster_run(cluster, spec_path)
    wait_until(lambda: len(list(marker_directory.glob(f"{worker.pid}-*"))) >= 2)

    worker.kill()
    stdout, _ = process.communicate(timeout=120)

    assert process.returncode == 0
    assert 15 <= len(os.listdir(marker_directory)) <= 17  # At most 2 of the 15 fits are repeated.
    assert ens("run", spec_path, "--format", "json").json["fits"] == {"trained": 0, "cached": 30}
    local_result = ens("run", spec_path, "--no-cache", "--format", "json").json
    assert collect_json_scores(json.loads(stdout)) == collect_json_scores(local_result)


def assert_compare_and_fit_succeed(ens, cluster, spec_path):
    gate_flags = ["--metric=roc_auc", "--min-score", 0.5]
    ens("compare", spec_path, "--cluster", cluster.address, *gate_flags, "--set", "models={m: knn}")
    ens("fit", spec_path, "--entry", "lgbm", "--cluster", cluster.address, "-o", "m.ens")
    assert len(ensemblecli.predict("m.ens", "spec.csv")) == 150


def assert_version_mismatch_is_rejected(ens, cluster, spec_path):
    with pytest.MonkeyPatch.context() as patch:
        local_versions = cluster_module._get_versions() | {"xgboost": "0.1"}
        patch.setattr(cluster_module, "get_library_versions", lambda: local_versions)
        cluster_module._get_versions.cache_clear()
        stderr = ens("run", spec_path, "--cluster", cluster.address, status=2).stderr
    cluster_module._get_versions.cache_clear()

    assert "west" in stderr
    assert "xgboost" in stderr
    assert " 0.1" in stderr


def assert_scheduler_loss_fails_the_run(cluster, spec_path, marker_directory):
    earlier_fit_count = len(os.listdir(marker_directory))
    process = start_cluster_run(cluster, spec_path, "--no-cache", stderr=subprocess.PIPE)
    wait_until(lambda: len(os.listdir(marker_directory)) > earlier_fit_count)

    cluster.scheduler.kill()
    _, stderr = process.communicate(timeout=60)

    assert b"Traceback" not in stderr
    assert process.returncode == 3


def test_cluster_matches_local_scores_and_handles_failures(ens, cluster, tmp_path):
    """The scenarios share one cluster, since starting one takes several seconds."""
    marker_directory = tmp_path / "markers"
    marker_directory.mkdir()
    slow_model = faulty_estimators.model(seconds=0.15, marker=str(marker_directory))
    models = {"slow": slow_model, "lgbm": LGBM}
    spec_path = write_spec(make_table(mixed=True), models=models, ensembles={"stack": STACK})

    assert_run_survives_worker_loss(ens, cluster, spec_path, marker_directory)
    assert_compare_and_fit_succeed(ens, cluster, spec_path)
    assert_version_mismatch_is_rejected(ens, cluster, spec_path)
    assert_scheduler_loss_fails_the_run(cluster, spec_path, marker_directory)


def test_model_that_kills_its_worker_is_the_only_failure(restarting_cluster, snapshot):
    models = {
        "bad": faulty_estimators.model(act="SIGKILL"),
        "healthy": faulty_estimators.model(seconds=0.1),
    }
    options = ensemblecli.Options(cluster=restarting_cluster.address)

    result = run_spec(make_table(), options, models=models, cv={"folds": 2}).result

    assert [entry.name for entry in result.entries] == ["healthy"]
    assert result.failures[0].cause == snapshot


def test_unreachable_scheduler_is_an_error(ens, monkeypatch, snapshot):
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"
        stderr = ens("run", write_spec(make_table()), "--cluster", address, status=2).stderr

    assert address in stderr
    assert stderr.partition(address)[0] == snapshot  # Dask's own error follows the address.
    assert not list(Path("runs").glob("*/*"))
