"""Measure Dask's overhead per fit, and project from it the speedup on more workers."""

import argparse
import heapq
import tempfile
from pathlib import Path

from distributed import LocalCluster
from harness import add_models_argument, time_call, write_synthetic_table

from ensemblecli.execution.runner import open_session
from ensemblecli.options import Options
from ensemblecli.planning.experiment import open_experiment
from ensemblecli.spec.load import load_request

LOCAL_WORKER_COUNT = 2
PROJECTED_WORKER_COUNTS = (2, 16, 64)


def measure_member_fits(table_path, models, scheduler_address, repeats=1):
    """Run the members' fits of a stack on the cluster.

    Return the wall time, and the seconds of each job in the order in which the jobs start.
    """
    spec = {
        "models": models,
        "ensembles": {"stack": {"method": "stacking"}},
        "cv": {"repeats": repeats},
    }
    experiment = open_experiment(load_request(spec, data=table_path, target="y"))
    with open_session(experiment, Options(cache=False, cluster=scheduler_address)) as session:
        ready_jobs = session.collect_ready_jobs(experiment.list_goals())
        jobs = sorted(ready_jobs, key=lambda job: job.cost, reverse=True)
        _, wall_seconds = time_call(session.execute, jobs)
        return wall_seconds, [sum_job_seconds(session, job) for job in jobs]


def sum_job_seconds(session, job):
    """Return the time that a finished job spent in fitting and predicting."""
    outcomes = [session.get_outcome(*request) for request in job.requests.values()]
    predict_seconds = sum(outcome.metadata["predict_seconds"] for outcome in outcomes)
    return session.get_fit_seconds(job.fit.training_key) + predict_seconds


def simulate_makespan(job_seconds, worker_count, dispatch_seconds):
    """Return the wall time if jobs are dispatched one at a time, each to the first idle worker."""
    idle_times = [0.0] * worker_count
    for job_number, seconds in enumerate(job_seconds, start=1):
        start_time = max(heapq.heappop(idle_times), job_number * dispatch_seconds)
        heapq.heappush(idle_times, start_time + seconds)
    return max(idle_times)


def measure_overhead(table_path, scheduler_address, repeats):
    """Print and return the seconds that Dask adds to each fit of a trivial model."""
    wall_seconds, job_seconds = measure_member_fits(
        table_path, {"dummy": "dummy"}, scheduler_address, repeats
    )
    overhead_seconds = (wall_seconds - sum(job_seconds) / LOCAL_WORKER_COUNT) / len(job_seconds)
    print(f"overhead: {overhead_seconds * 1000:.1f} ms per fit, over {len(job_seconds)} fits")
    return overhead_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000, help="for the projected speedup")
    parser.add_argument("--overhead-rows", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=20, help="cv.repeats, for the overhead")
    add_models_argument(parser)
    arguments = parser.parse_args()

    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(
            n_workers=LOCAL_WORKER_COUNT,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
    ):
        address = cluster.scheduler_address
        small_table = write_synthetic_table(Path(directory), arguments.overhead_rows)
        # This first run makes the workers import their libraries.
        measure_member_fits(small_table, arguments.models, address)
        overhead_seconds = measure_overhead(small_table, address, arguments.repeats)

        large_table = write_synthetic_table(Path(directory), arguments.rows)
        wall_seconds, job_seconds = measure_member_fits(large_table, arguments.models, address)

    serial_seconds = sum(job_seconds)
    print(
        f"{len(job_seconds)} fits of {serial_seconds:.1f} s in total; "
        f"{LOCAL_WORKER_COUNT} workers took {wall_seconds:.1f} s"
    )
    for worker_count in PROJECTED_WORKER_COUNTS:
        speedup = serial_seconds / simulate_makespan(job_seconds, worker_count, overhead_seconds)
        print(f"projected for {worker_count}: {speedup:.1f}x")


if __name__ == "__main__":
    main()
