"""Runs `python` and `ens` command lines in forks of one process that has imported the libraries.

Each fork has the arguments, environment, working directory and standard streams of its client, and
the client exits with the fork's status. Signals and resource limits are not forwarded, so tests of
those, and of imports, need a real interpreter.
"""

import atexit
import functools
import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import pydantic
from speedups import limit_portfolio_rounds, memoize_onnx_inference, run_jobs_inline

MAX_ROUNDS_VARIABLE = "FORK_SERVER_MAX_PORTFOLIO_ROUNDS"
"""The environment variable with which a client sets `max_rounds` of limit_portfolio_rounds."""
SINGLE_PROCESS_VARIABLE = "FORK_SERVER_SINGLE_PROCESS"
"""The environment variable with which a client avoids the command server and the worker pool."""
PID_FILE_VARIABLE = "FORK_SERVER_PID_FILE"
"""The environment variable that names a file to which the fork writes its process ID."""
PRELOADED_LIBRARIES = (
    "lightgbm",
    "matplotlib.backends.backend_svg",
    "matplotlib.figure",
    "multiprocessing.spawn",  # Records sys.executable before it is replaced.
    "onnx",
    "pandas",
    "psutil",
    "pyarrow.pandas_compat",
    "pydantic.type_adapter",
    "rich.table",
    "sklearn.datasets",
    "sklearn.ensemble",
    "sklearn.neural_network",
    "skops.io",
    "xgboost.data",
    "xgboost.sklearn",
)
CLIENT_SOURCE = """
import _socket, marshal, os, sys
client = _socket.socket(_socket.AF_UNIX)
client.connect(sys.argv[1])
descriptors = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
client.sendmsg([b"0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
client.sendall(marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ))))
sys.exit((client.recv(1) or b"\\xff")[0])
"""


def write_launcher(path, command):
    """Write a shell script that runs `command` with the script's arguments appended."""
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o700)


@functools.cache
def start_fork_server():
    """Start the server once per process, and return the directory of its `python` and `ens`."""
    # Not TemporaryDirectory, whose finalizer would also run in the forked workers of a test.
    bin_directory = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, bin_directory)
    address = str(bin_directory / "socket")
    client_command = [sys.executable, "-ISc", CLIENT_SOURCE, address]
    write_launcher(bin_directory / "python", client_command)
    write_launcher(bin_directory / "ens", [*client_command, "-m", "ensemblecli"])

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, __file__, str(listener.fileno()), bin_directory / "python"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[listener.fileno()],
            cwd=bin_directory,
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        )
    atexit.register(server.wait)
    atexit.register(server.kill)

    with server.stdout:
        output = server.stdout.read().decode()
    assert output == "ready\n", f"Preloading the modules failed or warned:\n{output}"
    return bin_directory


def run_preloaded_python(source, *arguments):
    """Run `python -c SOURCE` in a fork of the server, and capture its output."""
    command = [start_fork_server() / "python", "-c", source, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)


def run_preloaded_ens(*arguments, **options):
    """Run `ens` like support.run_subprocess, but in a fork of the server."""
    command = [start_fork_server() / "ens", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, **options)


def build_validators(base_class):
    """Build the validators of the subclasses of `base_class`, which pydantic otherwise defers."""
    for model_class in base_class.__subclasses__():
        model_class.model_rebuild(raise_errors=False)
        build_validators(model_class)


def preload_modules():
    """Import PRELOADED_LIBRARIES and every module of ensemblecli, and build their validators."""
    package = importlib.import_module("ensemblecli")
    modules = pkgutil.walk_packages(package.__path__, "ensemblecli.")
    names = [module.name for module in modules if not module.name.endswith(".__main__")]
    gc.disable()
    with warnings.catch_warnings(action="ignore"):  # It warns that it lacks onnxruntime.
        importlib.import_module("ndonnx")
    for name in (*PRELOADED_LIBRARIES, *names):
        importlib.import_module(name)
    build_validators(pydantic.BaseModel)
    memoize_onnx_inference()
    gc.freeze()
    gc.enable()


def run_python(arguments):
    """Interpret `-m MODULE`, `-c SOURCE` or `SCRIPT`, each with arguments, as `python` does."""
    script_directory = os.getcwd() if arguments[0] in ("-m", "-c") else Path(arguments[0]).parent
    search_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:0] = [os.path.abspath(script_directory), *search_path]
    match arguments:
        case ["-m", module, *program_arguments]:
            sys.argv = [module, *program_arguments]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", source, *program_arguments]:
            sys.argv = ["-c", *program_arguments]
            exec(source, {"__name__": "__main__"})
        case [script, *_]:
            sys.argv = arguments
            runpy.run_path(os.path.abspath(script), run_name="__main__")


def run_request(connection):
    """Adopt the client's state, run its command line and return the exit status."""
    _, client_descriptors, _, _ = socket.recv_fds(connection, bufsize=1, maxfds=3)
    for standard_descriptor, client_descriptor in enumerate(client_descriptors):
        os.dup2(client_descriptor, standard_descriptor)
        os.close(client_descriptor)
    with connection.makefile("rb") as stream:
        arguments, working_directory, environment = marshal.load(stream)
    connection.close()

    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(environment)
    if PID_FILE_VARIABLE in environment:
        Path(os.environ.pop(PID_FILE_VARIABLE)).write_text(str(os.getpid()))
    max_rounds = environment.get(MAX_ROUNDS_VARIABLE)
    if max_rounds:
        limit_portfolio_rounds(int(max_rounds))
    if environment.get(SINGLE_PROCESS_VARIABLE):
        importlib.import_module("ensemblecli.process")._is_dedicated = True
        run_jobs_inline()

    try:
        run_python(arguments)
    except SystemExit as error:
        if not isinstance(error.code, str):
            return error.code or 0
        print(error.code, file=sys.stderr)
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def handle_connection(connection):
    """Run a request and send back its exit status.

    The request runs in a second fork, since a command can end in os._exit or by a signal.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    pid = os.fork()
    if pid == 0:
        status = run_request(connection)
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    _, wait_status = os.waitpid(pid, 0)
    status = os.waitstatus_to_exitcode(wait_status)
    if status < 0:  # Killed by a signal, which a shell reports as 128 plus its number.
        status = 128 - status
    connection.sendall(bytes([status]))


def serve_requests(listener):
    """Fork for each connection until standard input closes, which it does when the parent exits."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                try:
                    handle_connection(connection)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    del sys.path[0]  # A client's search path must not include this script's directory.
    preload_modules()
    sys.executable = sys.argv[2]  # Nested command lines use this server too.
    print("ready", flush=True)
    with open(os.devnull, "w") as null_device:
        for descriptor in (1, 2):
            os.dup2(null_device.fileno(), descriptor)
    serve_requests(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
