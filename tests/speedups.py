"""A pytest plugin, loaded by `addopts`, that removes work on which no assertion depends.

It sets the thread limits before NumPy loads, so it imports ensemblecli only inside functions.
"""

import functools
import gc
import os
import pickle
import sys

import pytest
from threadpoolctl import ThreadpoolController

GC_THRESHOLD = 200_000
NETWORK_STEPS_PER_ROUND = 5
WORKER_POOL_TEST_PATHS = (
    "tests/cli/",
    "tests/commands/test_run_failures.py",
    "tests/execution/test_cluster.py",
    "tests/execution/test_faults.py",
    "tests/execution/test_resources.py",
    "tests/isolation/",
)
"""The prefixes of the test IDs whose subject includes the worker processes."""


def pytest_load_initial_conftests():
    """Limit the native thread pools, since parallel test workers already use every core."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def pytest_configure():
    """Collect garbage rarely, as `ens` does, since most objects belong to imported libraries."""
    gc.set_threshold(GC_THRESHOLD)


def pytest_collection_finish():
    """Exclude the imported modules and the collected tests from garbage collection."""
    gc.freeze()


def copy_through_pickle(value):
    return pickle.loads(pickle.dumps(value))


class InlineExecutor:
    """A replacement for WorkerPool that does not fork, which costs more than a tiny fit does.

    Jobs and outcomes are still pickled, as they are on their way to and from a worker.
    """

    def __init__(self, data):
        self.data = data

    def run(self, jobs, is_expired):
        for job in jobs:
            if is_expired():
                return
            outcomes = copy_through_pickle(job).run(self.data)
            yield job, copy_through_pickle(outcomes)

    def close(self):
        pass


def run_jobs_inline(set_attribute=setattr):
    """Use InlineExecutor, unless a command has `jobs`, `time_limit` or a custom model class."""
    from ensemblecli.execution import runner

    create_executor = runner._create_executor

    def create_inline_executor(experiment, options):
        executor = create_executor(experiment, options)
        has_custom_classes = runner._list_custom_classes(experiment.spec)
        needs_workers = options.jobs or options.time_limit is not None or has_custom_classes
        if needs_workers or not isinstance(executor, runner.WorkerPool):
            return executor
        return InlineExecutor(experiment.data)  # The pool has started no worker yet.

    set_attribute(runner, "_create_executor", create_inline_executor)


@pytest.fixture(autouse=True)
def avoid_worker_processes(request, monkeypatch):
    """Run jobs in the test process, except in WORKER_POOL_TEST_PATHS."""
    if not request.node.nodeid.startswith(WORKER_POOL_TEST_PATHS):
        run_jobs_inline(monkeypatch.setattr)


@pytest.fixture(scope="session")
def memoized_code_digest():
    """Return a replacement for compute_code_digest that hashes the package once per session."""
    from ensemblecli.execution import cache

    compute_digest = cache.compute_code_digest
    compute_package_digest = functools.cache(compute_digest)

    def get_code_digest(custom_code=()):
        return compute_digest(custom_code) if custom_code else compute_package_digest()

    return get_code_digest


@pytest.fixture(autouse=True)
def memoize_code_digest(request, monkeypatch, memoized_code_digest):
    """Use the memoized digest, except in test_cache.py, which tests its invalidation."""
    from ensemblecli.execution import runner

    if request.path.name != "test_cache.py":
        monkeypatch.setattr(runner, "compute_code_digest", memoized_code_digest)


@functools.lru_cache(maxsize=1)
def scan_thread_pools(module_count, initialize_controller):
    """Return the controllers of the native thread pools that are loaded.

    `module_count` is the cache key, since only an import loads another native library.
    """
    controller = object.__new__(ThreadpoolController)
    initialize_controller(controller)
    return controller.lib_controllers


@pytest.fixture(autouse=True)
def memoize_thread_pool_scan(request, monkeypatch):
    """Avoid parsing /proc/self/maps in each threadpool_limits call.

    test_faults.py is exempt, since it tests the thread limits.
    """
    initialize_controller = ThreadpoolController.__init__

    def initialize_from_cache(controller):
        controller.lib_controllers = [*scan_thread_pools(len(sys.modules), initialize_controller)]

    if request.path.name != "test_faults.py":
        monkeypatch.setattr(ThreadpoolController, "__init__", initialize_from_cache)


def compute_onnx_node_key(node, input_values):
    """Return all that the outputs of a spox node depend on, or None if it is not cacheable."""
    import numpy as np

    if any(node.subgraphs):
        return None

    attributes = node.attrs.get_fields().values()
    inputs = node.inputs.get_var_infos()
    input_ids = [id(variable) for variable in inputs.values()]
    key = [
        type(node),
        *(attribute._to_onnx().SerializeToString() for attribute in attributes if attribute),
        *((name, variable.type) for name, variable in inputs.items()),
        *map(input_ids.index, input_ids),  # Which inputs are the same variable.
        *((name, variable.type) for name, variable in node.outputs.get_var_infos().items()),
    ]
    for name, constant in input_values.items():
        if constant is None:
            continue
        array = constant.value
        if not isinstance(array, np.ndarray) or array.dtype == object:
            return None
        key.append((name, array.dtype, array.shape, array.tobytes()))
    return tuple(key)


def memoize_onnx_node_method(method):
    results = {}

    def get_result(node, input_prop_values):
        key = compute_onnx_node_key(node, input_prop_values)
        if key is None:
            return method(node, input_prop_values)
        if key not in results:
            results[key] = method(node, input_prop_values)
        return dict(results[key])

    return get_result


def memoize_onnx_inference():
    """Infer the output types and constant values of each distinct ONNX node only once."""
    from spox._standard import StandardNode

    for method_name in ("infer_output_types_onnx", "propagate_values_onnx"):
        method = getattr(StandardNode, method_name)
        setattr(StandardNode, method_name, memoize_onnx_node_method(method))


def memoize_command_tree():
    """Convert the typer application to its tree of commands once, not for each command line."""
    import typer.main

    typer.main.get_command = functools.cache(typer.main.get_command)


@pytest.fixture(autouse=True, scope="session")
def memoized_libraries():
    memoize_onnx_inference()
    memoize_command_tree()


def limit_portfolio_rounds(max_rounds, set_attribute=setattr):
    """Cap the boosting rounds and epochs of the portfolio's members at `max_rounds`.

    A round of `periodic_net` is also shortened, since it costs far more than a boosting round.
    """
    from ensemblecli.models.learners import periodic_net
    from ensemblecli.portfolio.shape import DataShape

    compute_rounds = DataShape.compute_round_budget

    def compute_limited_rounds(*arguments, **options):
        return min(max_rounds, compute_rounds(*arguments, **options))

    set_attribute(DataShape, "compute_round_budget", compute_limited_rounds)
    set_attribute(periodic_net, "_STEPS_PER_ROUND", NETWORK_STEPS_PER_ROUND)
