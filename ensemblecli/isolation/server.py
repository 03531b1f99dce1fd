"""The command server's side: making each call as the calling program would have."""

import contextlib
import gc
import importlib
import io
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

lazy import psutil

from ensemblecli.definitions import install_definitions, serialize_object
from ensemblecli.errors import EnsError
from ensemblecli.isolation.channel import (
    IDLE_TIMEOUT_SECONDS,
    Call,
    Callback,
    Completion,
    receive_message,
    send_message,
)
from ensemblecli.process import dedicate_process

_MAX_IDLE_BYTES = 1_000_000_000
"""A server that still holds more memory than this after a call is replaced."""
_STDIN_BUFFER_BYTES = 1 << 20


class _Connection:
    """The pipes to the caller. This process ends as soon as the caller does."""

    def __init__(self) -> None:
        self._process_id = os.getpid()
        self._lock = threading.Lock()
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        incoming = os.fdopen(os.dup(0), "rb")
        self._outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # Whatever a library prints must stay out of the messages.
        sys.stdout = sys.stderr
        threading.Thread(target=self._receive_messages, args=(incoming,), daemon=True).start()

    def _receive_messages(self, incoming: IO[bytes]) -> None:
        try:
            while True:
                self._inbox.put(receive_message(incoming))
        finally:
            os._exit(0)

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked worker, which must not use the pipes."""
        return os.getpid() != self._process_id

    def wait_for_call(self) -> Call:
        """Return the next call. Raise queue.Empty after the idle timeout."""
        return self._inbox.get(timeout=IDLE_TIMEOUT_SECONDS)

    def send(self, message: object) -> None:
        """Send `message` to the caller."""
        send_message(self._outgoing, message)

    def request(self, callback: Callback) -> Any:
        """Send `callback` to the caller, and wait for its result."""
        with self._lock:
            self.send(callback)
            return self._inbox.get()


_connection: _Connection


@dataclass(frozen=True)
class RemoteHandler:
    """In a server, a callable that runs the caller's handler `name`."""

    name: str

    def __call__(self, *arguments: Any) -> Any:
        return _connection.request(Callback(self.name, arguments))


class _RemoteStdin(io.RawIOBase):
    """A stream that reads the caller's standard input."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = RemoteHandler("read_stdin")(len(buffer))
        buffer[: len(content)] = content
        return len(content)


def serve_calls() -> None:
    """Make the caller's calls until it ends, stops this process or stays idle."""
    global _connection
    dedicate_process()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _connection = _Connection()
    with contextlib.suppress(queue.Empty, KeyboardInterrupt, BrokenPipeError):
        while True:
            _connection.send(_execute_call(_connection.wait_for_call()))
            gc.collect()
            gc.freeze()  # What is left is mostly libraries, which later collections can skip.
    os._exit(0)


def _execute_call(call: Call) -> Completion:
    is_error = False
    is_reusable = True
    try:
        _adopt_caller_state(call)
        function, options = pickle.loads(call.payload)
        payload = serialize_object(function(options))
        is_reusable = options.cluster is None  # Dask leaves threads, which make forking unsafe.
    except Exception as error:
        is_error = True
        is_reusable = isinstance(error, EnsError) and "distributed" not in sys.modules
        payload = _serialize_error(error)

    os.chdir(Path.cwd().anchor)  # Windows cannot delete a process's working directory.
    is_within_memory_limit = psutil.Process().memory_info().rss <= _MAX_IDLE_BYTES
    can_reload_modules = _unload_user_modules()
    is_reusable = is_reusable and is_within_memory_limit and can_reload_modules
    return Completion(payload, is_error, is_reusable)


def _adopt_caller_state(call: Call) -> None:
    os.chdir(call.directory)
    os.environ.clear()
    os.environ.update({"OPENBLAS_NUM_THREADS": "1"} | call.environment)
    sys.path[:] = call.import_path
    importlib.invalidate_caches()
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_RemoteStdin(), _STDIN_BUFFER_BYTES))

    # Drop the previous call's definitions. The caller's current ones are fetched on demand.
    main_namespace = vars(sys.modules["__main__"])
    for name in list(main_namespace):
        if not name.startswith("__"):
            del main_namespace[name]
    main_namespace["__getattr__"] = _fetch_definition


def _fetch_definition(name: str) -> Any:
    """Return the attribute `name` of the caller's `__main__`."""
    main_namespace = vars(sys.modules["__main__"])
    if not (name.startswith("__") or _connection.is_inherited):
        install_definitions(RemoteHandler("serialize_definitions")([name]))
    if name not in main_namespace:
        raise AttributeError(f"module '__main__' has no attribute {name!r}")
    return main_namespace[name]


def _unload_user_modules() -> bool:
    """Forget the modules that are not installed, since the user may edit them before the next call.

    Return False if one of them is an extension module, which cannot be imported again.
    """
    standard_library = os.path.dirname(os.__file__)
    can_reload = True
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name.partition(".")[0] in ("ensemblecli", "__main__"):
            continue
        is_standard = file.startswith(standard_library) or name in sys.stdlib_module_names
        if not (is_standard or "site-packages" in file or "dist-packages" in file):
            del sys.modules[name]
            if not file.endswith(".py"):
                can_reload = False
    return can_reload


def _serialize_error(error: Exception) -> bytes:
    if isinstance(error, EnsError):
        return serialize_object(error)
    details = "".join(traceback.format_exception(error))
    try:
        error.add_note(f"In the ens subprocess:\n{details}")
        payload = serialize_object(error)
        pickle.loads(payload)
    except Exception:  # Not every exception survives pickling.
        return pickle.dumps(RuntimeError(details))
    return payload
