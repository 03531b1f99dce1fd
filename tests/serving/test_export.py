"""An exported ONNX graph predicts like its model. CI also runs this file with onnxruntime."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from onnx_graphs import run_onnx_graph
from sample_specs import build_full_spec, build_models_of_every_type, build_unaveraged_votes
from support import (
    FILE_SIZE_PATTERN,
    FOREST,
    LGBM,
    TASKS,
    VOTE,
    XGB,
    fit_spec,
    list_notices,
    make_inference_table,
    make_table,
    override_params,
    write_spec,
)
from text_masks import mask_patterns

import ensemblecli

EXPORT_COMMAND = ["export", "m.ens", "-o", "m.onnx"]


def assert_graph_matches_model(fit_result, frame, graph_inputs=None):
    """Export the model and compare predictions for `frame`, which is the default `graph_inputs`."""
    ensemblecli.export(fit_result, "m.onnx")
    outputs = run_onnx_graph("m.onnx", frame if graph_inputs is None else graph_inputs)

    model = fit_result.model
    if "probabilities" in outputs:
        np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(frame), atol=1e-5)
        assert list(outputs["prediction"]) == list(model.predict(frame).fillna(""))
    else:
        np.testing.assert_allclose(outputs["prediction"], model.predict(frame), rtol=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_every_model_type_is_exported(task):
    models = build_models_of_every_type(task)
    spec_path = write_spec(make_table(task, mixed=True), models=models, ensembles={"all": VOTE})

    assert_graph_matches_model(ensemblecli.fit(spec_path, entry="all"), make_inference_table(12))


@pytest.mark.parametrize("task", TASKS)
def test_every_ensemble_method_is_exported(task):
    votes = build_unaveraged_votes(task, members=["lr", "svm", "rf"])
    spec = build_full_spec(task)
    spec["ensembles"] |= votes
    spec_path = write_spec(make_table(task, 300, mixed=True), cv={"folds": 3}, **spec)

    for entry in ["vote", "pool", "deep", *votes]:
        assert_graph_matches_model(ensemblecli.fit(spec_path, entry=entry), make_inference_table(6))


def test_export_describes_the_inputs_for_dates_and_quantities(ens, snapshot):
    dates = pd.Series(pd.date_range("2020-01-01", periods=150, freq="61h"))
    numeric_frame = make_table("regression")
    frame = numeric_frame.assign(
        a=numeric_frame.a.astype(str) + " kg",
        y=numeric_frame.y + dates.dt.day_of_week,
        when=dates.astype(str),
    )
    spec_path = write_spec(frame, models={"lr": "linear", "rf": FOREST}, ensembles={"all": VOTE})
    fit_result = ensemblecli.fit(spec_path, "m.ens", entry="all")

    stdout = ens(*EXPORT_COMMAND).stdout

    assert "kg" in stdout
    assert "1970-01-01" in stdout
    assert mask_patterns(stdout, FILE_SIZE_PATTERN) == snapshot
    graph_inputs = numeric_frame.assign(when=(dates - pd.Timestamp(0)) / pd.Timedelta(days=1))
    assert_graph_matches_model(fit_result, frame[:20], graph_inputs[:20])


def test_export_names_the_outputs_for_interval_bounds(ens, snapshot):
    fit_spec(make_table("regression", 60), interval=0.8)

    stdout = ens(*EXPORT_COMMAND).stdout

    assert "`low`" in stdout
    assert "`high`" in stdout
    assert mask_patterns(stdout, FILE_SIZE_PATTERN) == snapshot


def test_export_rejects_a_text_column(ens, snapshot):
    notes = [f"note number {row % 7} of {row}" for row in range(150)]
    fit_spec(make_table().assign(note=notes), data={"types": {"note": "text"}})

    stderr = ens(*EXPORT_COMMAND, status=2).stderr

    assert 'data.drop: ["note"]' in stderr
    assert stderr == snapshot
    assert not Path("m.onnx").exists()


def test_export_rejects_a_native_model_and_its_input_as_the_output(ens, snapshot):
    fit_spec(make_table(), models={"m": override_params(LGBM, linear_tree=True)})

    assert ens(*EXPORT_COMMAND, status=2).stderr == snapshot(name="native model")
    assert not Path("m.onnx").exists()
    assert ens("export", "m.ens", "-o", "m.ens", status=2).stderr == snapshot(name="overwrite")


@pytest.mark.parametrize("type_name", ["knn", "svm"])
def test_file_with_training_rows_gets_a_privacy_notice(ens, type_name, snapshot):
    spec_path = write_spec(make_table(), models={"m": type_name})

    fit_notices = list_notices(ens("fit", spec_path, "-o", "m.ens").stderr)
    export_notices = list_notices(ens(*EXPORT_COMMAND).stderr)

    assert "keep_rows=false" in fit_notices[0]
    assert fit_notices == snapshot
    assert export_notices == fit_notices


def test_file_without_training_rows_gets_no_notice(ens):
    spec_path = write_spec(make_table(), models={"m": XGB})

    assert list_notices(ens("fit", spec_path, "-o", "m.ens").stderr) == []
    assert list_notices(ens(*EXPORT_COMMAND).stderr) == []
