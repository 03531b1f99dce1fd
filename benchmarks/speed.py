"""Time `ens run` against peers/sklearn_run.py, as whole processes and with the cache off.

A case is the size of a synthetic table (`10000` or `1000000x50`), or FILE:TARGET[:DROPPED...].
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from harness import (
    ENS,
    IMPORT_PANDAS,
    PEERS_DIRECTORY,
    add_models_argument,
    measure_command,
    parse_table_size,
    write_synthetic_table,
)

PEER = [sys.executable, PEERS_DIRECTORY / "sklearn_run.py"]
CACHED_RUN_COUNT = 3


def write_spec(case, models, directory):
    """Write spec.yaml with `models`, their vote and their stack, and return its `data` section."""
    if ":" in case:
        file_name, target, *dropped_columns = case.split(":")
        path = Path(file_name)
    else:
        path = write_synthetic_table(directory, *parse_table_size(case))
        target = "y"
        dropped_columns = []

    spec = {
        "data": {"path": str(path.resolve()), "target": target, "drop": dropped_columns},
        "models": models,
        "ensembles": {
            "vote": {"method": "voting"},
            "stack": {"method": "stacking", "meta": "linear"},
        },
    }
    (directory / "spec.yaml").write_text(json.dumps(spec))
    return spec["data"]


def format_case(case):
    """Return `case` without the directory of its file."""
    return case.rpartition("/")[2]


def select_fastest(measurements):
    return min(measurements, key=lambda measurement: measurement.seconds)


def measure_ens(directory, *flags, sample_memory=False):
    """Measure `ens run` on the spec in `directory`, which also holds the cache."""
    command = [*ENS, "run", "spec.yaml", "--format", "json", *flags]
    environment = os.environ | {"ENS_CACHE_DIR": str(directory / "cache")}
    return measure_command(command, sample_memory=sample_memory, cwd=directory, env=environment)


def measure_peer(data, task, placement, arguments):
    """Return the fastest run of the peer with `n_jobs` at `placement`."""
    model_names = ",".join(arguments.models)
    command = [*PEER, data["path"], data["target"], task, model_names, placement, *data["drop"]]
    return select_fastest(measure_command(command) for _ in range(arguments.runs))


def compute_max_score_difference(ens_result, peer_scores):
    metric = "r2" if ens_result["task"] == "regression" else "roc_auc"
    return max(
        abs(entry["scores"][metric]["mean"] - peer_scores[entry["name"]])
        for entry in ens_result["entries"]
    )


def measure_reruns(directory, model_count, peer_seconds):
    """Time `ens run` with a warm cache, unchanged and after edits. Return the report's parts."""
    measure_ens(directory)  # Fills the cache.
    pandas_import = select_fastest(measure_command(IMPORT_PANDAS) for _ in range(CACHED_RUN_COUNT))
    cached = select_fastest(measure_ens(directory) for _ in range(CACHED_RUN_COUNT))
    import_ratio = cached.seconds / pandas_import.seconds
    report = [f"cached {cached.seconds:.2f} s, {import_ratio:.2f}x the import of pandas"]

    settings = {
        "other weights": f"ensembles.vote.weights={list(range(1, model_count + 1))}",
        "the default meta": "ensembles.stack={method: stacking}",
        "another linear meta": "ensembles.stack.meta={type: linear, params: {C: 0.1}}",
    }
    for description, setting in settings.items():
        seconds = measure_ens(directory, "--set", setting).seconds
        report.append(f"{description} {seconds:.2f} s, {peer_seconds / seconds:.0f}x")
    return report


def benchmark_case(case, arguments, directory):
    """Measure one case, and return the parts of its line in the report."""
    data = write_spec(case, arguments.models, directory)
    ens_run = select_fastest(
        measure_ens(directory, "--no-cache", sample_memory=arguments.memory)
        for _ in range(arguments.runs)
    )
    result = json.loads(ens_run.stdout)
    summary = f"{format_case(case)}: {result['data']['rows']:,} rows, ens {ens_run.seconds:.2f} s"
    if arguments.memory:
        summary += f", {ens_run.peak_gigabytes:.2f} GB"
    if not arguments.placements:
        return [summary]

    peer_runs = {
        placement: measure_peer(data, result["task"], placement, arguments)
        for placement in arguments.placements
    }
    fastest_peer = select_fastest(peer_runs.values())
    peer_times = [f"{placement} {run.seconds:.2f} s" for placement, run in peer_runs.items()]
    score_difference = compute_max_score_difference(result, json.loads(fastest_peer.stdout))
    report = [
        summary,
        f"scikit-learn: {', '.join(peer_times)}",
        f"{fastest_peer.seconds / ens_run.seconds:.2f}x",
        f"scores within {score_difference:.0e}",
    ]
    if arguments.rerun:
        report += measure_reruns(directory, len(arguments.models), fastest_peer.seconds)
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    add_models_argument(parser)
    parser.add_argument(
        "--placements",
        nargs="*",
        default=["folds", "ensemble", "model"],
        help="where the peer sets n_jobs; an empty list skips the peer",
    )
    parser.add_argument("--runs", type=int, default=1, help="report the fastest of this many runs")
    parser.add_argument("--memory", action="store_true", help="sample the PSS of all processes")
    parser.add_argument("--rerun", action="store_true", help="also time reruns from the cache")
    arguments = parser.parse_args()

    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as directory:
            print("; ".join(benchmark_case(case, arguments, Path(directory))), flush=True)


if __name__ == "__main__":
    main()
