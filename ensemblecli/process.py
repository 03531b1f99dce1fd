"""Whether this process is dedicated to `ens`, or belongs to a program that imported it.

Only a dedicated process may fork, or change warning filters, thread limits and loggers. Those are
the command line's process and the command servers of `isolation`.
"""

import gc
import os
import warnings
from contextlib import AbstractContextManager, nullcontext

_is_dedicated = False


def dedicate_process() -> None:
    """Declare this process dedicated, and tune it. Call this before importing NumPy."""
    global _is_dedicated
    _is_dedicated = True
    gc.set_threshold(1_000_000)  # Imports allocate many objects and create no garbage.
    # Idle OpenBLAS threads busy-wait, in this process and in each worker.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if any(action == "error" for action, *_ in warnings.filters):  # From `-W error`.
        warnings.resetwarnings()
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", ResourceWarning)


def is_dedicated() -> bool:
    """Return whether `ens` may change this process's global state."""
    return _is_dedicated


def is_debugging() -> bool:
    """Return whether ENS_DEBUG asks for all work to be done in this process."""
    return os.environ.get("ENS_DEBUG", "") not in ("", "0")


def ignore_warnings_if_dedicated() -> AbstractContextManager[object]:
    """Return a context that ignores warnings, unless the filters belong to another program."""
    return warnings.catch_warnings(action="ignore") if _is_dedicated else nullcontext()
