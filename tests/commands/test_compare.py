"""`ens compare`: its gates, rankings and reports."""

import copy
import json
import re
import stat
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import FOREST, STACK, VOTE, make_table, run_spec, write_spec
from text_masks import collapse_whitespace, mask_volatile_text

MODELS = {"lr": "linear", "rf": FOREST}
MAX_STEP_SUMMARY_BYTES = 2**20


@pytest.fixture
def write_result():
    """Return a function that writes a result file whose entries have the given mean scores.

    The first entry is the pick. The folds of `stack` differ from its mean by `stack_offsets`
    thousandths, and the folds of other entries equal their means.
    """
    template = run_spec(make_table(), models=MODELS, ensembles={"stack": STACK}).result.model_dump()

    def write_file(path, metric="roc_auc", stack_offsets=(0, 1, -1, 2, -2), **mean_scores):
        entries = {entry["name"]: entry for entry in copy.deepcopy(template["entries"])}
        for name, mean in mean_scores.items():
            offsets = stack_offsets if name == "stack" else [0] * 5
            folds = [mean + offset / 1000 for offset in offsets]
            entries[name]["scores"] = {metric: {"mean": mean, "std": 0, "folds": folds}}

        result = template | {
            "metrics": [{"name": metric, "higher_is_better": metric == "roc_auc"}],
            "default_metrics": False,
            "entries": [entries[name] for name in mean_scores],
            "pick": next(iter(mean_scores)),
            "pick_corrected": None,
            "guessing": None,
        }
        Path(path).write_text(json.dumps(result))
        return path

    return write_file


def list_failed_gates(stderr):
    return re.findall(r"^FAIL \S+ ([\w-]+):", stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("metric", "new_score", "flags", "expected_status"),
    [
        pytest.param("roc_auc", 0.897, ["--max-drop", "0.005"], 0, id="score within the limit"),
        pytest.param("roc_auc", 0.880, ["--max-drop", "0.005"], 1, id="score beyond the limit"),
        pytest.param("roc_auc", 0.950, ["--max-drop", "0"], 0, id="score improves"),
        pytest.param("rmse", 0.903, ["--max-drop", "0.005"], 0, id="loss within the limit"),
        pytest.param("rmse", 0.920, ["--max-drop", "0.005"], 1, id="loss beyond the limit"),
        pytest.param("rmse", 0.800, ["--max-drop", "0"], 0, id="loss improves"),
        pytest.param("roc_auc", 0.896, [], 0, id="within the default limit"),
        pytest.param("roc_auc", 0.895, [], 1, id="beyond the default limit"),
        pytest.param("roc_auc", 0.880, ["--max-drop", "3%"], 0, id="relative limit"),
    ],
)
def test_max_drop_limits_the_regression_from_the_baseline(
    ens, write_result, snapshot, metric, new_score, flags, expected_status
):
    baseline = write_result("old.json", metric, lr=0.9)
    candidate = write_result("new.json", metric, lr=new_score)

    output = ens("compare", candidate, "--baseline", baseline, *flags, status=expected_status)

    gate_table = collapse_whitespace(output.stdout.split("\n\n")[-2])
    assert f"{new_score:g}" in gate_table
    assert gate_table == snapshot


def test_pick_of_the_baseline_is_gated_even_if_a_member_becomes_the_pick(
    ens, write_result, snapshot
):
    baseline = write_result("old.json", stack=0.9, lr=0.899)
    candidate = write_result("new.json", lr=0.899, stack=0.6)

    output = ens("compare", candidate, "--baseline", baseline, status=1)

    assert list_failed_gates(output.stderr) == ["baseline"]
    assert output.stderr == snapshot


def test_min_score_min_gain_and_significant_gates(ens, write_result):
    stable = write_result("stable.json", stack=0.9, lr=0.88)
    noisy = write_result("noisy.json", stack_offsets=(0, 30, -30, 20, -20), stack=0.9, lr=0.88)
    loss = write_result("rmse.json", "rmse", lr=3.0)

    ens("compare", stable, "--min-score", 0.9, "--min-gain", 0.01, "--significant")
    ens("compare", noisy, "--min-gain", 0.01)
    ens("compare", loss, "--min-score", 2.9, status=1)
    output = ens(
        "compare", noisy, "--min-score", 0.95, "--min-gain", 0.03, "--significant", status=1
    )

    assert list_failed_gates(output.stderr) == ["min-score", "min-gain", "significant"]
    assert len(output.stderr.splitlines()) == 3


def test_min_score_applies_to_the_pick_and_not_to_the_best_entry_on_the_metric(ens, snapshot):
    always_positive = {"type": "dummy", "params": {"strategy": "constant", "constant": "yes"}}
    spec_path = write_spec(make_table(), models={"lr": "linear", "always": always_positive})

    output = ens("compare", spec_path, "--metric", "recall", "--min-score", 0.99, status=1)

    assert mask_volatile_text(output.stderr) == snapshot


def test_metric_flag_determines_an_ambiguous_task(ens):
    spec_path = write_spec(make_table().assign(y=[0, 1, 2] * 50))

    comparison = ens("compare", spec_path, "--metric", "rmse", "--format=json").json

    assert comparison["results"][0]["task"] == "regression"


def test_mistyped_label_never_passes_a_gate(ens, snapshot):
    """The typo makes the task multiclass, where the default metric is a loss."""
    frame = make_table()
    frame.loc[0, "y"] = "yse"
    run_directory = run_spec(frame).directory

    for source in ("spec.yaml", run_directory):
        output = ens("compare", source, "--min-score", 0.8, status=2)
        assert output.stderr == snapshot
    output = ens("compare", run_directory, "--metric=f1", "--min-score=0.1", status=2)
    assert "'yse'" in output.stderr


# The order matters: "missing baseline run" saves the run that "other positive class" reads.
INVALID_ARGUMENTS = {
    "no configs directory": "",
    "gain of a spec without an ensemble": "spec.yaml --min-gain 0",
    "gain of a result without an ensemble": "rmse.json --significant",
    "missing run": "runs/absent",
    "missing baseline run": "spec.yaml --baseline runs/absent",
    "missing baseline spec": "spec.yaml --baseline absent.yaml",
    "result as its own baseline": "rmse.json --baseline rmse.json",
    "min score without a metric": "spec.yaml --min-score 0.8",
    "baseline without the metric": "spec.yaml --baseline rmse.json",
    "other positive class": "spec.yaml --baseline runs/spec --set data.positive=no",
    "max drop without a baseline": "spec.yaml --max-drop 0.1",
    "max drop of nan": "spec.yaml --baseline rmse.json --max-drop nan",
    "newer result format": "future.json",
}


def test_input_that_cannot_be_evaluated_is_a_usage_error(ens, write_result, snapshot):
    write_spec(make_table())
    write_result("rmse.json", "rmse", lr=1.0)
    Path("future.json").write_text('{"format": 2}')
    Path("truncated.json").write_text(Path("rmse.json").read_text()[:200])
    Path("incomplete.json").write_text('{"format": 1, "name": "x"}')

    for case, arguments in INVALID_ARGUMENTS.items():
        assert ens("compare", *arguments.split(), status=2).stderr == snapshot(name=case)

    # These two end with a message of json or pydantic, in parentheses.
    truncated_error = ens("compare", "truncated.json", status=2).stderr
    assert truncated_error.partition("(")[0] == snapshot(name="truncated result")
    assert "task: Field required" in ens("compare", "incomplete.json", status=2).stderr


def test_error_for_model_files_suggests_ens_score(ens):
    assert "ens score" in ens("compare", "new.ens", "--baseline", "old.ens", status=2).stderr


def test_specs_in_configs_are_ranked_per_dataset(ens, monkeypatch, snapshot):
    Path("configs").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir("configs")
        write_spec(make_table(), "one", models={"lr": "linear", "dummy": "dummy"})
        write_spec(make_table(), "two", models=MODELS, ensembles={"vote": VOTE})
        write_spec(make_table(seed=1), "zother", models={"lr": "linear", "dummy": "dummy"})

    comparison = ens("compare", "--format", "json").json
    assert [len(ranking["standings"]) for ranking in comparison["rankings"]] == [5, 2]
    assert comparison["rankings"][0]["standings"][-1]["behind"]["verdict"] == "worse"
    assert comparison["mean_ranks"] == {"lr": 1, "dummy": 2}

    table_output = ens("compare", "--baseline", "runs", "--metric", "accuracy").stdout
    assert "mean rank" in table_output

    partial_baseline_error = ens("compare", "--baseline", "runs/one", status=2).stderr
    assert partial_baseline_error == snapshot

    csv_output = ens("compare", "configs/one.yaml", "--metric", "mcc", "--format=csv").stdout
    assert csv_output.count("mcc") == 2


def test_junit_and_step_summary_are_written_when_a_gate_fails(
    ens, write_result, monkeypatch, snapshot
):
    summary_path = Path("summary.md")
    summary_path.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary_path))
    result = write_result("r.json", stack=0.9, lr=0.88)

    ens("compare", result, "--min-score", 0.95, "--min-gain", 0, "--junit", "out/j.xml", status=1)

    suite = ElementTree.parse("out/j.xml").find("testsuite")
    assert suite.get("tests") == "2"
    assert suite.get("failures") == "1"
    assert suite.find("testcase/failure").get("message") == snapshot
    summary = summary_path.read_text(encoding="utf-8")
    assert summary.startswith("earlier\n")
    assert "| FAIL | spec | min-score |" in summary


def test_step_summary_stays_within_the_size_limit_of_github(
    ens, write_result, monkeypatch, snapshot
):
    summary_path = Path("summary.md")
    existing_size = MAX_STEP_SUMMARY_BYTES - 300
    summary_path.write_bytes(b"x" * existing_size)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary_path))

    ens("compare", write_result("a.json", lr=0.9), "--min-score", 2, status=1)

    assert summary_path.stat().st_size <= MAX_STEP_SUMMARY_BYTES
    appended_text = summary_path.read_text(encoding="utf-8")[existing_size:]
    assert "1 of 1" in appended_text
    assert appended_text == snapshot


def test_notices_of_a_saved_run_reach_markdown_stderr_and_junit(ens):
    run = run_spec(make_table().assign(same=1))
    (notice,) = run.result.notices
    assert "same" in notice

    output = ens("compare", run.directory, "--junit", "j.xml", "--format=markdown")

    assert notice in output.stdout
    assert notice in output.stderr
    assert notice in ElementTree.parse("j.xml").findtext("*/system-err")


def test_replaced_junit_file_keeps_its_permissions(ens):
    junit_path = Path("j.xml")
    junit_path.touch(0o600)

    ens("compare", write_spec(make_table()), "--junit", junit_path)

    assert stat.S_IMODE(junit_path.stat().st_mode) == 0o600
