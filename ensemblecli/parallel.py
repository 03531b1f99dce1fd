"""Thread-parallel maps, for functions that release the GIL."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial

lazy import joblib
lazy from threadpoolctl import threadpool_limits

from ensemblecli.process import is_dedicated

MAX_THREADS: ContextVar[int | None] = ContextVar("MAX_THREADS", default=None)
"""The thread limit that the current command's `jobs` option sets."""


def map_in_threads[T](
    function: Callable[..., T],
    argument_tuples: Iterable[tuple],
    max_threads: int,
    initializer: Callable[[], object] | None = None,
) -> Iterator[T]:
    """Yield `function(*arguments)` for each of `argument_tuples`, in order.

    The input is consumed lazily, about two calls per thread ahead of the output. `initializer` is
    called once in each thread.
    """
    thread_count = min(max_threads, MAX_THREADS.get() or max_threads)
    pool = ThreadPoolExecutor(thread_count, initializer=initializer)
    pending_futures: deque[Future[T]] = deque()
    try:
        for arguments in argument_tuples:
            pending_futures.append(pool.submit(function, *arguments))
            if len(pending_futures) > 2 * thread_count:
                yield pending_futures.popleft().result()
        for future in pending_futures:
            yield future.result()
        pool.shutdown()  # Join the threads, because worker processes may be forked next.
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def count_cores() -> int:
    """Return the number of usable cores, respecting CPU affinity and a container's quota."""
    return int(joblib.cpu_count())


def map_on_all_cores[T](
    function: Callable[..., T], argument_tuples: Iterable[tuple]
) -> Iterator[T]:
    """Yield `function(*arguments)` for each of `argument_tuples`, with one thread per core.

    Results are in order. A single call runs in the current thread, to avoid the setup cost.
    """
    iterator = iter(argument_tuples)
    first_tuples = list(itertools.islice(iterator, 2))
    if len(first_tuples) < 2:
        yield from itertools.starmap(function, first_tuples)
        return

    all_tuples = itertools.chain(first_tuples, iterator)
    if not is_dedicated():  # The BLAS thread limit is process-wide, so it must not be changed.
        yield from map_in_threads(function, all_tuples, count_cores())
        return
    limit_openmp_threads = partial(threadpool_limits, 1, "openmp")
    with threadpool_limits(1, "blas"):
        yield from map_in_threads(function, all_tuples, count_cores(), limit_openmp_threads)
