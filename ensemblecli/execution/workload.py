"""Estimates of job durations, which order the jobs and drive the progress bar.

A job's `cost` has no unit. Each completed training calibrates its model's seconds per unit of cost.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from ensemblecli.execution.jobs import Job, TrainJob

_MIN_DURATION_SECONDS = 1e-3
"""A failed job reports 0 seconds, which could otherwise lead to a division by zero."""


class Workload:
    """The planned and the completed work of one batch of jobs, by entry name."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._total_costs: dict[str, float] = defaultdict(float)
        for job in jobs:
            self._total_costs[job.name] += job.cost if isinstance(job, TrainJob) else 0
        self._completed_costs: dict[str, float] = defaultdict(float)
        self._elapsed_seconds: dict[str, float] = defaultdict(float)

    def record_duration(self, job: TrainJob, seconds: float) -> None:
        """Record that `job` completed in `seconds`."""
        self._completed_costs[job.name] += job.cost
        self._elapsed_seconds[job.name] += max(seconds, _MIN_DURATION_SECONDS)

    @property
    def completed_fraction(self) -> float:
        """The elapsed fraction of the estimated training time, once a job has completed."""
        seconds_per_cost = self._estimate_seconds_per_cost()
        total_seconds = sum(
            cost * seconds_per_cost[name] for name, cost in self._total_costs.items()
        )
        return sum(self._elapsed_seconds.values()) / total_seconds

    def iter_longest_first(self) -> Iterator[Job]:
        """Yield the jobs by decreasing duration, so that no core idles for long at the end.

        Each job is chosen lazily, from the durations recorded up to then.
        """
        queues: dict[str, deque[Job]] = defaultdict(deque)
        for job in sorted(self._jobs, key=lambda job: -job.cost):
            queues[job.name].append(job)

        while queues:
            seconds_per_cost = self._estimate_seconds_per_cost()
            name = max(queues, key=lambda name: queues[name][0].cost * seconds_per_cost[name])
            yield queues[name].popleft()
            if not queues[name]:
                del queues[name]

    def assign_work_fractions(self, jobs: Iterable[Job]) -> Iterator[Job]:
        """Yield `jobs`, setting each one's `work_fraction` from the latest estimates."""
        for job in jobs:
            if isinstance(job, TrainJob):
                seconds_per_cost = self._estimate_seconds_per_cost()
                remaining_seconds = sum(
                    (cost - self._completed_costs.get(name, 0)) * seconds_per_cost[name]
                    for name, cost in self._total_costs.items()
                )
                job.work_fraction = job.cost * seconds_per_cost[job.name] / remaining_seconds
            yield job

    def _estimate_seconds_per_cost(self) -> dict[str, float]:
        """Return each entry's measured rate, or the overall rate if it has no completed job."""
        overall_rate = 1.0
        if self._completed_costs:
            overall_rate = sum(self._elapsed_seconds.values()) / sum(self._completed_costs.values())

        rates = dict.fromkeys(self._total_costs, overall_rate)
        for name, cost in self._completed_costs.items():
            rates[name] = self._elapsed_seconds[name] / cost
        return rates
