"""The executor for ENS_DEBUG, under which breakpoints work and failed jobs print tracebacks."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout

lazy from threadpoolctl import threadpool_limits

from ensemblecli.data.dataset import Dataset
from ensemblecli.execution.jobs import Job, Outcomes


class InProcessExecutor:
    """An executor that runs jobs sequentially in the current process."""

    def __init__(self, data: Dataset) -> None:
        self._data = data

    def run(
        self, jobs: Iterable[Job], is_expired: Callable[[], bool]
    ) -> Iterator[tuple[Job, Outcomes]]:
        for job in jobs:
            if is_expired():
                return
            with threadpool_limits(1), redirect_stdout(sys.stderr):
                outcomes = job.run(self._data, print_traceback=True)
            yield job, outcomes

    def close(self) -> None:
        """Do nothing, since there are no workers to stop."""
