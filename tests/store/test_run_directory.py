"""The files of a run, and their protection from being overwritten."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from fork_server import run_preloaded_ens
from support import FOREST, make_table, run_spec
from text_masks import mask_library_error, mask_volatile_text

import ensemblecli


def test_result_file_is_small_and_has_no_absolute_path(tmp_path):
    models = {"lr": "linear", "rf": FOREST}

    run = run_spec(make_table(), data={"path": str(tmp_path / "spec.csv")}, models=models)

    content = (run.directory / "result.json").read_text(encoding="utf-8")
    assert tmp_path.name not in content
    assert len(content) < 8000


def test_run_never_overwrites_or_leaves_the_runs_directory(ens, snapshot):
    run_directories = {run_spec(make_table()).directory for _ in range(3)}
    assert len(run_directories) == 3

    Path("output").mkdir()
    ens("run", "spec.yaml", "--out", "output")
    for existing_path in ("output", "spec.csv"):
        output = ens("run", "spec.yaml", "--out", existing_path, status=2)
        assert output.stderr == snapshot(name=existing_path)

    ens("run", "spec.yaml", "--set", "name=../../escape")
    assert sorted(os.listdir("runs")) == ["_.._escape", "spec"]


def test_no_output_replaces_an_input_a_baseline_or_a_file_of_a_run(ens, snapshot):
    run_directory = run_spec(make_table()).directory
    ensemblecli.fit("spec.yaml", "m.ens")
    make_table(seed=1).to_csv("new.csv", index=False)
    Path("base").mkdir()
    shutil.copy(run_directory / "result.json", "base/spec.json")
    run_files = [run_directory / name for name in ("result.json", "predictions.csv", "spec.yaml")]
    # Each command ends with its output flag.
    extra_inputs_by_command = {
        ("compare", "spec.yaml", "--baseline", "base", "--junit"): ["spec.yaml", "base/spec.json"],
        ("compare", run_directory, "--junit"): [],
        ("report", run_directory, "-o"): [],
        ("fit", "runs/spec", "-o"): [],
        ("predict", "m.ens", "new.csv", "-o"): ["m.ens", "new.csv"],
    }

    messages = set()
    for command, extra_inputs in extra_inputs_by_command.items():
        for path in map(Path, ["spec.csv", *run_files, *extra_inputs]):
            original_content = path.read_bytes()
            messages.add(ens(*command, path, status=2).stderr.replace(str(path), "<path>"))
            assert path.read_bytes() == original_content
    assert {mask_volatile_text(message) for message in messages} == snapshot

    with open("new.csv") as redirected_input:
        process = run_preloaded_ens(
            "predict", "m.ens", "-", "-o", "new.csv", stdin=redirected_input
        )
    assert process.returncode == 2


def test_predictions_saved_by_a_spreadsheet_may_have_a_bom_but_not_semicolons(snapshot):
    run = run_spec(make_table())
    expected = run.predictions
    path = run.directory / "predictions.csv"
    content = path.read_text()

    path.write_text(content, encoding="utf-8-sig")
    pd.testing.assert_frame_equal(run.predictions, expected)

    path.write_text(content.replace(",", ";"))
    with pytest.raises(ensemblecli.EnsError, match=r"predictions\.csv") as error:
        ensemblecli.explain(run, worst=1)
    message = mask_library_error(error.value).replace(str(path), "<path>")
    assert message == snapshot
