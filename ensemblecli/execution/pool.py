"""The executor that runs jobs in worker processes on this machine.

The standard library's pools can neither tell which job a dead worker was running, nor cancel a
running job.
"""

import contextlib
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

lazy from threadpoolctl import threadpool_limits

from ensemblecli.data.dataset import Dataset
from ensemblecli.execution import resources
from ensemblecli.execution.jobs import Job, Outcomes
lazy from ensemblecli.definitions import install_definitions

START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_POLL_INTERVAL_SECONDS = 0.1
_EXIT_TIMEOUT_SECONDS = 1
_SIGKILL_EXIT_CODE = -9
_WORKER_GC_THRESHOLD = 10_000


class _RunningJob(NamedTuple):
    job: Job
    thread_count: int


class _SharedDataset(NamedTuple):
    """A pickled dataset whose arrays are out-of-band buffers in shared memory."""

    payload: bytes
    buffers: list[Any]


class WorkerPool:
    """An executor that starts worker processes on demand, and reuses them between jobs.

    `definitions` are the user's classes and functions in `__main__`, serialized. A worker is
    identified by the pool's end of its pipe.
    """

    def __init__(
        self, data: Dataset, max_workers: int | None, definitions: bytes | None = None
    ) -> None:
        self._data: Dataset | _SharedDataset = data
        self._data_bytes = data.features.values.nbytes
        self._max_workers = max_workers
        # A forked worker inherits the definitions.
        self._definitions = None if START_METHOD == "fork" else definitions
        self._context: Any = multiprocessing.get_context(START_METHOD)
        self._processes: dict[Connection, Any] = {}

    @cached_property
    def _budget(self) -> resources.CoreBudget:
        return resources.compute_core_budget(self._max_workers, self._data_bytes)

    def run(
        self, jobs: Iterable[Job], is_expired: Callable[[], bool]
    ) -> Iterator[tuple[Job, Outcomes]]:
        pending = iter(jobs)
        running: dict[Connection, _RunningJob] = {}
        completed: list[tuple[Job, Outcomes]] = []
        try:
            while True:
                # Dispatch before yielding, so that no worker idles while outcomes are stored.
                self._dispatch_jobs(pending, running)
                yield from completed
                if not running or is_expired():
                    return
                completed = self._wait_for_jobs(running)
        finally:
            for worker in running:
                self._stop_worker(worker)

    def close(self) -> None:
        # Kill every worker before joining any, so that they release their memory in parallel.
        for process in self._processes.values():
            process.kill()
        for worker in list(self._processes):
            self._stop_worker(worker)

    def _dispatch_jobs(
        self, pending: Iterator[Job], running: dict[Connection, _RunningJob]
    ) -> None:
        """Start jobs from `pending` and add them to `running`, until no core is free."""
        while True:
            thread_counts = [running_job.thread_count for running_job in running.values()]
            free_cores = self._budget.count_free_cores(thread_counts)
            if not free_cores:
                return
            job = next(pending, None)
            if job is None:
                return

            thread_count = 1
            if job.is_threaded:
                thread_count = min(free_cores, self._budget.count_threads(job.work_fraction))

            idle_workers = [worker for worker in self._processes if worker not in running]
            worker = idle_workers[0] if idle_workers else self._start_worker()
            running[worker] = _RunningJob(job, thread_count)
            with contextlib.suppress(OSError):  # `_receive_outcomes` reports a dead worker.
                worker.send((job, thread_count))

    def _wait_for_jobs(self, running: dict[Connection, _RunningJob]) -> list[tuple[Job, Outcomes]]:
        """Wait up to one poll interval, and move the jobs that completed out of `running`."""
        readable_workers: Any = wait(list(running), timeout=_POLL_INTERVAL_SECONDS)
        completed = []
        for worker in readable_workers:
            job = running.pop(worker).job
            completed.append((job, self._receive_outcomes(worker, job)))
        return completed

    def _receive_outcomes(self, worker: Connection, job: Job) -> Outcomes:
        try:
            return worker.recv()
        except EOFError, OSError:
            # Let the process finish exiting, or `_stop_worker` would overwrite its exit code.
            self._processes[worker].join(_EXIT_TIMEOUT_SECONDS)
            exit_code = self._stop_worker(worker)

        if exit_code == _SIGKILL_EXIT_CODE:
            cause = "its process was killed, most likely for memory. Lower `jobs=`."
        else:
            cause = f"its process crashed with status {exit_code}."
        return job.build_failed_outcomes(cause)

    def _start_worker(self) -> Connection:
        if START_METHOD != "fork" and isinstance(self._data, Dataset):
            self._data = self._copy_to_shared_memory(self._data)

        worker, child_connection = self._context.Pipe()
        arguments = (child_connection, self._data, self._definitions)
        process = self._context.Process(target=_run_worker, args=arguments, daemon=True)
        with _defer_interrupts():
            process.start()
            self._processes[worker] = process
        child_connection.close()
        return worker

    def _copy_to_shared_memory(self, data: Dataset) -> _SharedDataset:
        """Let spawned workers share one copy of `data`, as forked workers do implicitly."""
        buffers: list[pickle.PickleBuffer] = []
        payload = pickle.dumps(data, protocol=5, buffer_callback=buffers.append)
        shared_buffers = []
        for buffer in buffers:
            shared_buffer = self._context.RawArray("B", buffer.raw().nbytes)
            memoryview(shared_buffer).cast("B")[:] = buffer.raw()
            shared_buffers.append(shared_buffer)
        return _SharedDataset(payload, shared_buffers)

    def _stop_worker(self, worker: Connection) -> int:
        """Kill the process of `worker`, and return its exit code."""
        process = self._processes.pop(worker)
        process.kill()
        process.join()
        worker.close()
        return process.exitcode


@contextlib.contextmanager
def _defer_interrupts() -> Iterator[None]:
    """Delay SIGINT and SIGTERM. Python ignores a KeyboardInterrupt raised in an at-fork hook."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def _run_worker(
    connection: Connection, data: Dataset | _SharedDataset, definitions: bytes | None
) -> None:
    """Set up a worker process, and serve jobs until the parent exits for any reason.

    The main thread only waits for the parent. Jobs run on a new thread, which also gets a new
    OpenMP thread team: the team inherited through fork would hang.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(2, 1)  # Whatever a library prints must stay out of the command's standard output.
    sys.stdout = sys.stderr
    gc.freeze()
    gc.set_threshold(_WORKER_GC_THRESHOLD)  # `dedicate_process` nearly disables collection.

    if definitions:
        install_definitions(definitions)
    if isinstance(data, _SharedDataset):
        data = pickle.loads(data.payload, buffers=data.buffers)
    threading.Thread(target=_serve_jobs, args=(connection, data), daemon=True).start()

    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)


def _serve_jobs(connection: Connection, data: Dataset) -> None:
    try:
        # The environment variables limit the libraries that are not imported yet.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        threadpool_limits(1)
        while True:
            job, thread_count = connection.recv()
            with contextlib.ExitStack() as stack:
                if thread_count > 1:  # XGBoost caps its thread count at the OpenMP limit.
                    stack.enter_context(threadpool_limits(thread_count, "openmp"))
                outcomes = job.run(data, thread_count)
            connection.send(outcomes)
    finally:
        os._exit(1)
