"""The calling program's side: starting command servers, reusing them, and answering callbacks."""

import atexit
import contextlib
import json
import multiprocessing.spawn
import os
import pickle
import subprocess
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ensemblecli.definitions import serialize_definitions, serialize_object
from ensemblecli.errors import EnsError, FitError, get_first_line
from ensemblecli.isolation.channel import (
    IDLE_TIMEOUT_SECONDS,
    Call,
    Completion,
    receive_message,
    send_message,
)
from ensemblecli.isolation.server import RemoteHandler
from ensemblecli.options import Options

_SHUTDOWN_TIMEOUT_SECONDS = 2
_MAX_IDLE_SERVERS = 4
_MAX_REUSE_IDLE_SECONDS = 0.9 * IDLE_TIMEOUT_SECONDS
"""A server that has been idle for longer could time out just as it is sent a call."""

# Ctrl-C reaches the whole process group. The caller decides what it means for the server.
_BOOTSTRAP = """
import json, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = json.loads(sys.argv[1])
from ensemblecli.isolation.server import serve_calls
serve_calls()
"""

_idle_servers: defaultdict[int, deque[_Server]] = defaultdict(deque)
"""By the caller's process id, since a process that it forks must not share its servers."""


class _Server:
    """A child process that makes one call at a time."""

    def __init__(self) -> None:
        executable = os.fsdecode(multiprocessing.spawn.get_executable())
        command = [executable, "-P", "-c", _BOOTSTRAP, json.dumps(_get_import_path())]
        self._process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._last_used_time = time.time()

    @property
    def is_available(self) -> bool:
        """Whether it is running, and not about to exit for being idle."""
        is_recent = time.time() - self._last_used_time < _MAX_REUSE_IDLE_SECONDS
        return is_recent and self._process.poll() is None

    def execute(self, call: Call, handlers: Mapping[str, Any]) -> Completion:
        """Send `call`, and answer the server's callbacks with `handlers` until it completes."""
        message = self._send_and_receive(call)
        while not isinstance(message, Completion):
            result = handlers[message.name](*message.arguments)
            message = self._send_and_receive(result)
        self._last_used_time = time.time()
        return message

    def _send_and_receive(self, message: object) -> Any:
        try:
            send_message(self._process.stdin, message)
            return receive_message(self._process.stdout)
        except EOFError, OSError:
            raise FitError(
                f"The ens subprocess ended with status {self._process.wait()}. It crashed, "
                "or was killed for lack of memory. Finished fits are cached."
            ) from None

    def interrupt(self) -> None:
        """Stop a busy server, giving it time to stop its workers and delete unfinished output."""
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SHUTDOWN_TIMEOUT_SECONDS)
        self.stop()

    def stop(self) -> None:
        """Kill the server and close its pipes."""
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        with contextlib.suppress(OSError):
            self._process.stdin.close()


def call_in_server[T](function: Callable[[Options], T], options: Options) -> T:
    """Return `function(options)`, as evaluated by a command server.

    The callbacks of `options` run in the calling thread, and so do reads of standard input.
    """
    handlers = {
        "notify": _discard_result(options.notify),
        "progress": _discard_result(options.progress),
        "read_stdin": lambda size: sys.stdin.buffer.read(size),
        "serialize_definitions": serialize_definitions,
    }
    remote_options = replace(
        options,
        notify=RemoteHandler("notify"),
        progress=RemoteHandler("progress") if options.progress else None,
    )
    try:
        payload = serialize_object((function, remote_options))
    except (pickle.PicklingError, TypeError) as error:
        raise EnsError(
            f"An argument cannot be sent to the ens subprocess ({get_first_line(error)}). "
            "Remove that object from the spec or the table."
        ) from error
    call = Call(os.getcwd(), dict(os.environ), _get_import_path(), payload)

    server = _acquire_server()
    try:
        completion = server.execute(call, handlers)
    except BaseException:
        server.interrupt()
        raise
    _release_server(server, is_reusable=completion.is_reusable)

    result = pickle.loads(completion.payload)
    if completion.is_error:
        raise result
    return result


def _discard_result(callback: Any) -> Callable[..., None]:
    """Wrap a user's callback, whose result may not be picklable."""

    def run_callback(*arguments: Any) -> None:
        callback(*arguments)

    return run_callback


def _get_import_path() -> list[str]:
    return [entry for entry in sys.path if isinstance(entry, str)]


def _acquire_server() -> _Server:
    """Return an idle server, or start a new one if none is available."""
    while True:
        try:
            server = _idle_servers[os.getpid()].pop()
        except IndexError:
            return _Server()
        if server.is_available:
            return server
        server.stop()


def _release_server(server: _Server, *, is_reusable: bool) -> None:
    idle_servers = _idle_servers[os.getpid()]
    if is_reusable and len(idle_servers) < _MAX_IDLE_SERVERS:
        idle_servers.append(server)
    else:
        server.stop()


@atexit.register
def stop_idle_servers() -> None:
    """Stop the servers that are waiting for a call."""
    for server in _idle_servers.pop(os.getpid(), ()):
        server.stop()
