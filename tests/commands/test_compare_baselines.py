"""Which run `ens compare` uses as the baseline, and how it is compared with the candidate."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import faulty_estimators
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from support import make_table, run_spec, write_spec
from text_masks import collapse_whitespace, get_last_paragraph, mask_volatile_text

import ensemblecli
from ensemblecli.cli.app import execute_command_line

GOOD_MODELS = {"m": "linear"}
BAD_MODELS = {"m": "dummy"}
CUSTOM_MODELS = {"m": "faulty_estimators.FaultyEstimator"}
FAILING_MODELS = {"m": faulty_estimators.model(act="raise without the outlier")}
USE_BAD_MODEL = ["--set", "models.m=dummy"]
COMPARE_WITH_HISTORY = ["compare", "spec.yaml", "--baseline", "runs/spec"]
COMPARE_STEPS = ["run_experiment", "compare_with_baseline", "evaluate_gates", "rank_results"]
TABLE_PATHS = ["a.csv", "north/sales.csv", "south/sales.csv"]


def make_noisy_table(noise, seed=0):
    """Return a table whose target is the sign of column `a` plus noise of scale `noise`."""
    frame = make_table(row_count=200, seed=seed)
    signal = frame.a + noise * frame.pop("d")
    return frame.assign(y=(signal > 0).map({True: "yes", False: "no"}))


def write_table(path, frame):
    Path(path).parent.mkdir(exist_ok=True)
    frame.to_csv(path, index=False)


def compare_table(table_path, **gates):
    """Gate spec.yaml on the table at `table_path` against the runs in runs/spec."""
    return ensemblecli.compare("spec.yaml", data=table_path, baseline="runs/spec", **gates)


def interrupt_compare(step):
    """Return a context in which `step` of COMPARE_STEPS raises KeyboardInterrupt."""
    return mock.patch(f"ensemblecli.commands.compare.{step}", side_effect=KeyboardInterrupt)


class ProjectStateMachine(RuleBasedStateMachine):
    """A project in which the spec is edited, run, compared and interrupted in any order."""

    def __init__(self, parent_directory):
        super().__init__()
        os.chdir(tempfile.mkdtemp(dir=parent_directory))
        self.edit_spec(GOOD_MODELS, target_column="y", row_count=60)
        self.run_without_gates()

    @rule(
        models=st.sampled_from([GOOD_MODELS, BAD_MODELS, CUSTOM_MODELS, FAILING_MODELS]),
        target_column=st.sampled_from(["y", "y", "a"]),
        row_count=st.sampled_from([60, 80]),
    )
    def edit_spec(self, models, target_column, row_count):
        frame = make_table(row_count=row_count)
        write_spec(frame, data={"target": target_column}, models=models, cv={"folds": 3})

    @rule()
    def run_without_gates(self):
        execute_command_line(["run", "spec.yaml", "-q", "--format=csv"])

    @rule(
        candidate=st.sampled_from(["spec.yaml", "runs/spec"]),
        flags=st.sampled_from(
            [[], ["--allow-missing-baseline"], ["--metric=f1", "--min-score=0.6"]]
        ),
        interrupted_step=st.sampled_from([None, *COMPARE_STEPS]),
    )
    def check_failure_is_repeatable(self, candidate, flags, interrupted_step):
        command = ["compare", candidate, "--baseline", "runs/spec", "-q", "--format=csv", *flags]
        if execute_command_line(command) == 0:
            return

        with interrupt_compare(interrupted_step) if interrupted_step else contextlib.nullcontext():
            assert execute_command_line(command) != 0
        assert execute_command_line(command) != 0


def test_failed_compare_fails_again_after_any_history(monkeypatch, tmp_path):
    monkeypatch.setenv("ENS_DEBUG", "1")  # Small fits are faster without worker processes.

    run_state_machine_as_test(
        lambda: ProjectStateMachine(tmp_path),
        settings=settings(max_examples=12, stateful_step_count=8),
    )


class TableLoopStateMachine(RuleBasedStateMachine):
    """One spec and several tables, which are edited, gated, fitted and scored in any order."""

    def __init__(self, parent_directory):
        super().__init__()
        os.chdir(tempfile.mkdtemp(dir=parent_directory))
        self.edit_count = 0
        self.accepted_scores = {}
        for table_path in TABLE_PATHS:
            self.edit_table(table_path, noise=0.5)
        write_spec(make_noisy_table(0.5), metrics=["roc_auc"], cv={"folds": 2})
        self.gate_tables(TABLE_PATHS)

    @rule(table_path=st.sampled_from(TABLE_PATHS), noise=st.sampled_from([0.1, 0.5, 5]))
    def edit_table(self, table_path, noise):
        self.edit_count += 1
        write_table(table_path, make_noisy_table(noise, seed=self.edit_count))

    @rule(table_paths=st.permutations(TABLE_PATHS))
    def gate_tables(self, table_paths):
        for table_path in table_paths:
            comparison = compare_table(table_path, allow_missing_baseline=True)
            baseline_scores = [baseline.changes[0].old for baseline in comparison.baselines]
            assert baseline_scores == self.accepted_scores.get(table_path, [])
            if comparison.passed:
                score = comparison.results[0]["lr"].scores["roc_auc"].mean
                self.accepted_scores[table_path] = [score]

    @rule(table_path=st.sampled_from(TABLE_PATHS), keep_rows=st.booleans())
    def check_score_gate_passes_only_on_new_rows(self, table_path, keep_rows):
        fitted = ensemblecli.fit("runs/spec", data=table_path, settings=[f"keep_rows={keep_rows}"])
        for scored_path in TABLE_PATHS:
            scored = ensemblecli.score(fitted, scored_path, min_score=0.01)
            assert scored.passed == (scored_path != table_path)


def test_each_table_is_gated_against_its_own_run_after_any_history(monkeypatch, tmp_path):
    monkeypatch.setenv("ENS_DEBUG", "1")

    run_state_machine_as_test(
        lambda: TableLoopStateMachine(tmp_path),
        settings=settings(max_examples=4, stateful_step_count=6),
    )


def test_loop_over_tables_detects_a_drop_to_above_the_previous_table(ens, snapshot):
    write_spec(make_noisy_table(0.1), cv={"folds": 2})
    write_table("weak.csv", make_noisy_table(5))
    ens("run", "spec.yaml")
    missing = ens(*COMPARE_WITH_HISTORY, "--data", "weak.csv", status=2)
    ens("run", "spec.yaml", "--data", "weak.csv")

    write_table("spec.csv", make_noisy_table(1))
    ens(*COMPARE_WITH_HISTORY, status=1)
    ens("compare", "runs/spec", "--baseline", "runs", status=1)

    assert missing.stderr == snapshot
    newest_run = ensemblecli.runs()[-1]
    assert newest_run.data == "spec.csv"
    assert not any("data.path" in change for change in newest_run.changes)
    assert "weak.csv" in ens("runs").stdout


def test_directory_of_results_holds_one_baseline_for_each_table(ens):
    write_spec(make_noisy_table(0.1), cv={"folds": 2})
    write_table("weak.csv", make_noisy_table(5))
    Path("baselines").mkdir()
    for name in ("spec", "weak"):
        output = ens("run", "spec.yaml", "--data", f"{name}.csv", "--format=json")
        Path(f"baselines/{name}.json").write_text(output.stdout)

    for name in ("spec", "weak"):
        comparison = ensemblecli.compare("spec.yaml", data=f"{name}.csv", baseline="baselines")
        assert comparison.baselines[0].same_rows


def test_renamed_table_keeps_its_baseline_and_both_names_are_shown():
    first_run = run_spec(make_table(), cv={"folds": 2})
    shutil.copy("spec.csv", "renamed.csv")

    assert compare_table("renamed.csv").baselines[0].paired
    (ranking,) = ensemblecli.compare(first_run, "runs/spec").rankings
    assert ranking.data.startswith("spec.csv, renamed.csv · ")


def test_copied_project_uses_the_runs_of_the_original(monkeypatch):
    for directory in ("main", "branch"):
        Path(directory).mkdir()
    monkeypatch.chdir("main")
    run_spec(make_noisy_table(0.1), cv={"folds": 2})
    monkeypatch.chdir("../branch")
    spec_path = write_spec(make_noisy_table(5), cv={"folds": 2})

    (gate,) = ensemblecli.compare(spec_path, baseline="../main/runs").gates

    assert (gate.judged, gate.passed) == (True, False)


def test_spec_is_not_its_own_baseline_without_a_change(ens, snapshot):
    spec_path = write_spec(make_table())

    assert ens("compare", spec_path, "--baseline", spec_path, status=2).stderr == snapshot


def test_max_drop_that_cannot_fail_is_refused_before_training(ens):
    run_spec(make_table(), cv={"folds": 2})

    for candidate in ("spec.yaml", "runs/spec"):
        output = ens("compare", candidate, "--baseline", "runs/spec", "--max-drop", 1, status=2)
        assert "Did you mean 1%?" in output.stderr
    assert [run.rejected for run in ensemblecli.runs()] == [False]


def test_baseline_is_read_before_the_candidate_runs(ens):
    spec_path = write_spec(make_table(), "stack", models=GOOD_MODELS)
    ens("run", spec_path)

    output = ens("compare", spec_path, "--baseline", "runs/stack", *USE_BAD_MODEL, status=1)

    assert "models.m.type: linear → dummy" in collapse_whitespace(output.stdout)


def test_failed_gate_fails_again_with_any_reference_to_the_baseline(ens):
    spec_path = write_spec(make_table(), "stack", models=GOOD_MODELS)
    ens("run", spec_path)

    for baseline in ("runs/stack", "runs/stack", "runs", spec_path):
        ens("compare", spec_path, "--baseline", baseline, *USE_BAD_MODEL, status=1)


def test_run_that_errors_is_interrupted_or_fails_a_gate_is_not_a_baseline(ens, snapshot):
    run_spec(make_table(), models=GOOD_MODELS)

    for _ in range(2):
        output = ens(*COMPARE_WITH_HISTORY, "--target", "a", status=2)
        assert output.stderr == snapshot
    with interrupt_compare("evaluate_gates"):
        ens(*COMPARE_WITH_HISTORY, *USE_BAD_MODEL, status=130)
    ens("compare", "spec.yaml", "--metric=f1", "--min-score=1", *USE_BAD_MODEL, status=1)
    ens(*COMPARE_WITH_HISTORY, *USE_BAD_MODEL, status=1)
    ens(*COMPARE_WITH_HISTORY)

    assert [run.rejected for run in ensemblecli.runs()] == [False] + [True] * 5 + [False]


def test_rejected_run_is_not_a_baseline_even_by_its_path(ens, snapshot):
    run_spec(make_table(), models=GOOD_MODELS)
    ens(*COMPARE_WITH_HISTORY, *USE_BAD_MODEL, status=1)
    rejected_directory = max(Path("runs/spec").iterdir())

    for baseline in (rejected_directory, rejected_directory / "result.json"):
        output = ens("compare", "spec.yaml", "--baseline", baseline, status=2)
        assert mask_volatile_text(output.stderr) == snapshot


def test_newest_run_is_compared_with_the_previous_run(ens, snapshot):
    compare_newest = ["compare", "runs/spec", "--baseline", "runs/spec"]
    run_spec(make_table(), models=GOOD_MODELS)
    ens(*compare_newest, status=2)
    ens(*compare_newest, "--allow-missing-baseline")

    for _ in range(2):  # A CI job may be retried.
        run_spec(make_table(), models=BAD_MODELS)
        output = ens(*compare_newest, status=1)
        assert mask_volatile_text(output.stderr) == snapshot


def test_first_run_shows_its_scores_and_passes_only_if_allowed(ens):
    write_spec(make_table())

    for _ in range(2):
        assert "▶ lr" in ens(*COMPARE_WITH_HISTORY, status=2).stdout
    ens(*COMPARE_WITH_HISTORY, "--allow-missing-baseline")
    ens(*COMPARE_WITH_HISTORY)


@pytest.mark.parametrize("flag", ["--max-drop=1", "--allow-missing-baseline"])
def test_baseline_option_requires_a_baseline(ens, flag, snapshot):
    output = ens("compare", write_spec(make_table()), flag, status=2)

    assert "--baseline" in output.stderr
    assert output.stderr == snapshot


def test_unchanged_score_passes_with_a_max_drop_of_zero(ens):
    baseline = run_spec(make_table()).directory

    ens("compare", "spec.yaml", "--baseline", baseline, "--max-drop", 0)


def test_runs_are_paired_across_column_subsets_but_not_across_edited_values(ens):
    baseline = run_spec(make_table()).directory
    edited_frame = make_table()
    edited_frame.loc[3, "b"] += 0.001

    def compare_without_column_a(frame):
        spec_path = write_spec(frame, data={"drop": ["a"]})
        output = ens(
            "compare", spec_path, "--baseline", baseline, "--max-drop", 0.6, "--format=json"
        )
        return output.json["baselines"][0]

    same_values = compare_without_column_a(make_table())
    edited_values = compare_without_column_a(edited_frame)

    assert same_values["changes"][0]["gain"]["verdict"] == "worse"
    assert same_values["differences"] == ["data.drop: unset → ['a']"]
    assert not edited_values["paired"]


def test_runs_with_different_folds_are_compared_by_their_means(ens, snapshot):
    baseline = run_spec(make_table(), seed=1).directory
    command = ["compare", write_spec(make_table()), "--baseline", baseline, "--max-drop", 0.6]

    (comparison,) = ens(*command, "--format=json").json["baselines"]
    table_output = ens(*command).stdout

    assert not comparison["paired"]
    assert comparison["changes"][0]["gain"]["low"] is None
    assert comparison["differences"] == snapshot(name="differences")
    notes_above_gates = table_output.split("\n\n")[-3]
    assert collapse_whitespace(notes_above_gates) == snapshot(name="notes")


def test_different_data_widens_the_gate_only_by_its_noise(ens, snapshot):
    baseline = run_spec(make_table("regression", 300), metrics=["mae"]).directory

    resampled = write_spec(make_table("regression", 330, seed=4), metrics=["mae"])
    output = ens("compare", resampled, "--baseline", baseline, "--max-drop", 0, "--format=json")
    change = output.json["baselines"][0]["changes"][0]
    assert change["new"] > change["old"]
    assert mask_volatile_text(output.json["gates"][0]["message"]) == snapshot

    degraded = write_spec(make_table("regression", 330).assign(a=0.0), metrics=["mae"])
    ens("compare", degraded, "--baseline", baseline, status=1)


def test_baseline_with_a_different_payoff_is_rejected(ens, snapshot):
    ens("run", write_spec(make_table(), payoff={"tp": 75, "fp": -25}), "--out", "old")
    command = ["compare", "spec.yaml", "--baseline", "old"]

    same_payoff = ens(*command, "--min-score", 1)
    different_payoff = ens(*command, "--set", "payoff.tp=750", status=2)

    assert get_last_paragraph(same_payoff.stdout) == snapshot(name="same payoff")
    assert different_payoff.stderr == snapshot(name="different payoff")
