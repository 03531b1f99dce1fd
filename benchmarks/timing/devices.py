"""Compare XGBoost on `device: cuda` and on the CPU: process time, scores and the saved model.

A case is the size of a synthetic table, such as `1000000x50`.
"""

import argparse
import json
import tempfile
from pathlib import Path

from harness import ENS, measure_command, parse_table_size, write_synthetic_table


def write_spec(table_path, device, round_count):
    """Write spec.yaml next to `table_path`."""
    model = {"type": "xgboost", "device": device, "params": {"n_estimators": round_count}}
    spec = {"data": {"path": table_path.name, "target": "y"}, "models": {"xgb": model}}
    table_path.with_name("spec.yaml").write_text(json.dumps(spec))


def benchmark_case(case, round_count, directory):
    def measure_ens(*arguments):
        return measure_command([*ENS, *arguments], cwd=directory)

    table_path = write_synthetic_table(directory, *parse_table_size(case))
    seconds = {}
    for device in ("cpu", "cuda"):
        write_spec(table_path, device, round_count)
        run = measure_ens("run", "spec.yaml", "--no-cache", "--format", "json")
        seconds[device] = run.seconds
        scores = json.loads(run.stdout)["entries"][0]["scores"]
        mean_scores = ", ".join(f"{name} {score['mean']:.5f}" for name, score in scores.items())
        print(f"{case} on {device}: {run.seconds:.1f} s; {mean_scores}", flush=True)

    # spec.yaml is the one for cuda at this point.
    measure_ens("fit", "spec.yaml", "--no-cache", "-o", "cuda.ens")
    score_output = measure_ens("score", "cuda.ens", table_path.name, "--format", "json").stdout
    training_auc = json.loads(score_output)["scores"]["roc_auc"]["mean"]
    speedup = seconds["cpu"] / seconds["cuda"]
    print(f"{speedup:.2f}x; the saved cuda model has a training AUC of {training_auc:.5f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--rounds", type=int, default=500)
    arguments = parser.parse_args()

    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as directory:
            benchmark_case(case, arguments.rounds, Path(directory))


if __name__ == "__main__":
    main()
