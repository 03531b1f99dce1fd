"""Measured durations correct the job order and the progress estimate."""

import pytest

from ensemblecli.execution.jobs import TrainJob
from ensemblecli.execution.workload import Workload


def test_slow_model_is_scheduled_earlier_and_weighs_more_in_progress():
    fast_jobs = [TrainJob("fast", cost) for cost in (9, 5, 4)]
    slow_jobs = [TrainJob("slow", cost) for cost in (8, 3, 2)]
    workload = Workload(fast_jobs + slow_jobs)
    queue = workload.iter_longest_first()
    first_job = next(queue)
    second_job = next(queue)
    assert (first_job.cost, second_job.cost) == (9, 8)

    # At 1 s and 10 s per unit of cost, the two models take 18 s and 130 s in all.
    workload.record_duration(first_job, 9.0)
    workload.record_duration(second_job, 80.0)
    assert workload.completed_fraction == pytest.approx(89 / (18 + 130))
    remaining_jobs = list(queue)
    assert [job.cost for job in remaining_jobs] == [3, 2, 5, 4]

    for job in remaining_jobs:
        workload.record_duration(job, 0.0)  # A failed fit records no duration.
    assert workload.completed_fraction == pytest.approx(1)
