"""Execution options. Unlike the keys of a spec, they do not affect the result of a fit."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

ProgressCallback = Callable[[int, int, float], None]
"""A function of the finished fit count, the fit count planned so far, and the fraction done."""


@dataclass(frozen=True)
class Options:
    """The resources that a command may use, and the callbacks that it reports to.

    Attributes:
        jobs: The number of CPU cores to use. By default all are used.
        cache: Whether to read fits from the cache and write them to it.
        cluster: The address of a Dask scheduler to train on.
        time_limit: The time in seconds after which to continue with only the finished models.
        progress: A function to call as fits finish, with the number finished, the number planned
            so far, and the fraction of their work that is done.
        notify: A function to call with each notice, such as `print`.

    Example:
        >>> options = ensemblecli.Options(jobs=1, cache=False)
        >>> ensemblecli.run("examples/call_list.yaml", options=options).result.fits["cached"]
        0
    """

    jobs: int | None = None
    cache: bool = True
    cluster: str | None = None
    time_limit: float | None = None
    progress: ProgressCallback | None = None
    notify: Callable[[str], None] = lambda _: None
    started: float = field(default_factory=time.monotonic, repr=False, compare=False)
    """The `time.monotonic` value from which `time_limit` and the elapsed time are measured."""

    def restart_clock(self) -> Options:
        """Return a copy of the options for a command that starts at the time of this call."""
        return replace(self, started=time.monotonic())
