"""The number of workers and threads that fit the cores and memory of this machine or container."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

lazy import psutil

from ensemblecli.parallel import count_cores

_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")

_DATA_COPIES_PER_WORKER = 2.5
"""A fit holds its training rows, their preprocessed form, and the library's data structures."""
_WORKER_OVERHEAD_BYTES = 150_000_000
_ROUNDING_TOLERANCE = 1e-6


def _iter_cgroup_memory_limits() -> Iterator[int]:
    """Yield the limits in bytes of this process's cgroup and its ancestors, which all apply."""
    if not _CGROUP_MEMBERSHIP_FILE.exists():
        return
    for line in _CGROUP_MEMBERSHIP_FILE.read_text().splitlines():
        _, controllers, cgroup = line.split(":", 2)
        if not controllers:  # cgroup v2 has one hierarchy for all controllers.
            root = _CGROUP_ROOT
            file_name = "memory.max"
        elif "memory" in controllers.split(","):
            root = _CGROUP_ROOT / "memory"
            file_name = "memory.limit_in_bytes"
        else:
            continue

        cgroup_path = Path(cgroup.lstrip("/"))
        for directory in (cgroup_path, *cgroup_path.parents):
            limit_file = root / directory / file_name
            if not limit_file.exists():
                continue
            limit = limit_file.read_text().strip()
            if limit.isdecimal():  # "max" means no limit.
                yield int(limit)


def _measure_available_bytes() -> int:
    used_bytes = psutil.Process().memory_info().rss
    available_bytes = psutil.virtual_memory().available
    for limit in _iter_cgroup_memory_limits():
        available_bytes = min(available_bytes, limit - used_bytes)
    return available_bytes


def count_workers(data_bytes: int) -> int:
    """Return the default number of workers: one per core, or as many as fit in memory."""
    bytes_per_worker = _DATA_COPIES_PER_WORKER * data_bytes + _WORKER_OVERHEAD_BYTES
    max_workers = int(_measure_available_bytes() // bytes_per_worker)
    return max(1, min(count_cores(), max_workers))


@dataclass(frozen=True)
class CoreBudget:
    """The maximum number of concurrent jobs, and the number of cores that they divide."""

    worker_count: int
    core_count: int

    def count_free_cores(self, thread_counts: Sequence[int]) -> int:
        """Return the cores left for a new job, given the thread count of each running job."""
        if len(thread_counts) >= self.worker_count:
            return 0
        return max(self.core_count, self.worker_count) - sum(thread_counts)

    def count_threads(self, work_fraction: float) -> int:
        """Return a job's thread count, in proportion to its fraction of the remaining work."""
        cores_per_worker = self.core_count // self.worker_count
        proportional_cores = int(work_fraction * self.core_count + _ROUNDING_TOLERANCE)
        return max(1, cores_per_worker, proportional_cores)


def compute_core_budget(max_workers: int | None, data_bytes: int) -> CoreBudget:
    """Return the budget for `max_workers` workers, or for the default number if it is None."""
    if not max_workers:
        return CoreBudget(worker_count=count_workers(data_bytes), core_count=count_cores())
    return CoreBudget(worker_count=max_workers, core_count=min(max_workers, count_cores()))
