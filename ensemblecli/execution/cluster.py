"""The executor that runs jobs on a Dask cluster."""

import contextlib
import logging
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from threadpoolctl import threadpool_limits
lazy import distributed

from ensemblecli.data.dataset import Dataset
from ensemblecli.errors import EnsError, FitError
from ensemblecli.execution.cache import compute_code_digest
from ensemblecli.execution.jobs import Job, Outcomes
from ensemblecli.models.backends import get_library_versions

CONNECT_TIMEOUT_SECONDS = 5
_CLOSE_TIMEOUT_SECONDS = 2
_NO_WORKERS_TIMEOUT_SECONDS = 60
_POLL_INTERVAL_SECONDS = 0.02
_MAX_ERROR_LENGTH = 300
_CRASH_MESSAGE = "it crashed its worker, or was killed for lack of memory."


class ClusterExecutor:
    """An executor that submits each job as a task to the Dask scheduler at `address`."""

    def __init__(self, address: str, data: Dataset) -> None:
        self._client = _connect_client(address)
        self._data = data
        self._data_future: Any = None
        self._expected_versions = _get_versions()
        try:
            self._check_workers(address)
        except BaseException:
            self.close()
            raise

    def run(
        self, jobs: Iterable[Job], is_expired: Callable[[], bool]
    ) -> Iterator[tuple[Job, Outcomes]]:
        jobs_to_retry: list[Job] = []
        for job, future in self._iter_completed(jobs, is_expired):
            if _has_killed_worker(future):
                jobs_to_retry.append(job)
            else:
                yield job, _fetch_outcomes(future, job)

        # Dask blames every task that was on a worker when it died. Retrying them one at a time
        # identifies the model that caused the crash.
        crashed_models = set()
        for job in jobs_to_retry:
            if job.name in crashed_models:
                yield job, job.build_failed_outcomes(_CRASH_MESSAGE)
                continue
            for _, future in self._iter_completed([job], is_expired):
                if _has_killed_worker(future):
                    crashed_models.add(job.name)
                yield job, _fetch_outcomes(future, job)

    def close(self) -> None:
        self._client.close(timeout=_CLOSE_TIMEOUT_SECONDS)

    def _check_workers(self, address: str) -> None:
        """Raise EnsError unless there are workers, all with the same versions as this process."""
        versions_by_worker = self._client.run(_get_versions, on_error="return")
        if not versions_by_worker:
            raise EnsError(f"The scheduler at {address} has no workers. Start some first.")

        worker_info = self._client.scheduler_info(n_workers=-1)["workers"]
        errors = []
        for worker_address, versions in versions_by_worker.items():
            worker_name = worker_info.get(worker_address, {}).get("name")
            for mismatch in _describe_mismatches(versions, self._expected_versions):
                errors.append(f"Worker {worker_name} ({worker_address}) has {mismatch}.")
        if errors:
            raise EnsError("\n".join([*errors, "Install the same versions on every worker."]))

    def _submit_jobs(self, jobs: Iterable[Job]) -> dict[Any, Job]:
        """Submit `jobs` in order of decreasing priority, and return them by their futures."""
        # Dask also blames the dataset's task, if it was waiting on a worker that a job killed.
        if self._data_future is None or _has_killed_worker(self._data_future):
            # Unlike scattered data, a task's result survives the loss of any workers.
            with warnings.catch_warnings(action="ignore"):  # Dask warns about large tasks.
                self._data_future = self._client.submit(_hold_dataset, self._data, pure=False)

        jobs_by_future = {}
        for index, job in enumerate(jobs):
            arguments = (job, self._data_future, self._expected_versions)
            future = self._client.submit(_run_job, *arguments, pure=False, priority=-index)
            jobs_by_future[future] = job
        return jobs_by_future

    def _iter_completed(
        self, jobs: Iterable[Job], is_expired: Callable[[], bool]
    ) -> Iterator[tuple[Job, Any]]:
        """Submit `jobs`, and yield each one with its future as it completes."""
        pending = self._submit_jobs(jobs)
        last_active_time = time.monotonic()
        try:
            while pending and not is_expired():
                time.sleep(_POLL_INTERVAL_SECONDS)
                completed = [future for future in pending if future.done()]
                for future in completed:
                    yield pending.pop(future), future

                if completed or self._has_workers():
                    last_active_time = time.monotonic()
                elif time.monotonic() - last_active_time > _NO_WORKERS_TIMEOUT_SECONDS:
                    raise FitError("The cluster has no workers left. Finished fits are cached.")
        except OSError as error:
            raise FitError(
                f"Lost the Dask scheduler: {error}. Finished fits are cached."
            ) from error
        finally:
            with contextlib.suppress(Exception):
                self._client.cancel(list(pending))

    def _has_workers(self) -> bool:
        return bool(self._client.nthreads())


def _connect_client(address: str) -> Any:
    try:
        client_class = distributed.Client  # The first use triggers the lazy import.
    except ImportError as error:
        raise EnsError(
            "`cluster=` needs ensemblecli[dask]. Install ens with the extra: pip install '.[dask]'"
        ) from error

    # The executor reports errors itself, so Dask's log messages would duplicate them.
    for logger_name in ("distributed", "distributed.client"):
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)

    try:
        return client_class(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise EnsError(f"Cannot reach a Dask scheduler at {address}: {error}") from error


@cache
def _get_versions() -> dict[str, str]:
    """Return the library versions and the code digest, which must match on every worker."""
    return get_library_versions() | {"ensemblecli's code": compute_code_digest()}


def _describe_mismatches(
    versions: dict[str, str] | Exception, expected_versions: dict[str, str]
) -> list[str]:
    """Describe how a worker differs. `versions` is an exception if it could not report them."""
    if not isinstance(versions, dict):
        return [f"no working ensemblecli: {versions}"]
    return [
        f"{name} {versions.get(name)}, not {expected}"
        for name, expected in expected_versions.items()
        if versions.get(name) != expected
    ]


def _hold_dataset(data: Dataset) -> Dataset:
    """Return `data`. As a task, this keeps the dataset on the cluster for the jobs to share."""
    return data


def _run_job(job: Job, data: Dataset, expected_versions: dict[str, str]) -> Outcomes:
    """Run `job` on a worker, which may have joined the cluster after `_check_workers`."""
    versions = _get_versions()
    if versions != expected_versions:
        return job.build_failed_outcomes(f"a worker has different versions: {versions}")
    with threadpool_limits(1):
        return job.run(data)


def _has_killed_worker(future: Any) -> bool:
    return future.status == "error" and isinstance(future.exception(), distributed.KilledWorker)


def _fetch_outcomes(future: Any, job: Job) -> Outcomes:
    if _has_killed_worker(future):
        return job.build_failed_outcomes(_CRASH_MESSAGE)
    try:
        return future.result()
    except Exception as error:
        cause = f"the cluster returned no result: {type(error).__name__}: {error}"
        return job.build_failed_outcomes(cause[:_MAX_ERROR_LENGTH])
