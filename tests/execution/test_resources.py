"""The number of workers and threads that the available memory and cores allow."""

from pathlib import Path

import psutil
import pytest

from ensemblecli.execution import resources


@pytest.mark.parametrize(
    ("membership", "limit_path"),
    [
        pytest.param("0::/", Path("memory.max"), id="v2 root"),
        pytest.param("0::/pod/job/step", Path("pod/job/memory.max"), id="v2 parent group"),
        pytest.param(
            "3:cpu:/\n2:memory:/pod/job",
            Path("memory/pod/memory.limit_in_bytes"),
            id="v1 parent group",
        ),
    ],
)
def test_cgroup_memory_limit_lowers_the_worker_count(monkeypatch, tmp_path, membership, limit_path):
    Path("cgroup").write_text(membership)
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP_FILE", Path("cgroup"))
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "count_cores", lambda: 64)
    limit_path.parent.mkdir(parents=True, exist_ok=True)
    limit_path.write_text(str(psutil.Process().memory_info().rss + 900_000_000))

    assert resources.count_workers(100_000_000) == 2
    assert resources.count_workers(10**10) == 1


@pytest.mark.parametrize(
    ("work_fraction", "thread_count"), [(0.01, 1), (0.1, 1), (0.25, 4), (1 / 3, 5), (1.0, 16)]
)
def test_thread_count_follows_the_fraction_of_remaining_work(work_fraction, thread_count):
    budget = resources.CoreBudget(worker_count=16, core_count=16)

    assert budget.count_threads(work_fraction) == thread_count


def test_threads_never_outnumber_the_cores():
    budget = resources.CoreBudget(worker_count=4, core_count=16)

    assert budget.count_free_cores([]) == 16
    assert budget.count_free_cores([8, 4]) == 4
    assert budget.count_free_cores([8, 8]) == 0
    assert budget.count_free_cores([1, 1, 1, 1]) == 0  # Every worker is busy.
