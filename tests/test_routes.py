"""Every route from a table to a prediction gives the run's own predictions for `data.test`."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from onnx.reference import ReferenceEvaluator
from routes import (
    COLUMN_KINDS,
    FILE_FORMATS,
    PREDICTION_SOURCES,
    SPECS,
    TRAINING_SOURCES,
    StandardInput,
    select_pairwise_routes,
    write_csv,
)

import ensemblecli

FEATURES = ["x0", "x1"]


def generate_table(route, row_count, seed):
    """Return a table whose target depends on x0, of the route's column kind, and on a number x1."""
    rng = np.random.default_rng(seed)
    codes = pd.Series(rng.permutation(np.arange(row_count) * 40 // row_count))
    x0 = COLUMN_KINDS[route["kind"]].generate(codes)
    x1 = rng.normal(size=row_count).round(4)
    signal = codes / 10 + x1 + rng.normal(0, 0.3, row_count)

    if route["task"] == "regression":
        y = signal.round(4)
    else:
        labels = ["no", "yes"] if route["task"] == "binary" else ["a", "b", "c"]
        y = pd.qcut(signal, len(labels), labels).astype(str)
    return pd.DataFrame({"x0": x0, "x1": x1, "y": y})


def select_outputs(frame, value_column, probability_prefix):
    """Return the probability columns of a prediction table, or else its predicted numbers."""
    probabilities = frame.filter(regex=f"^{probability_prefix}:")
    if probabilities.empty:
        return frame[value_column].to_numpy()
    return probabilities.to_numpy()


class FunctionInterface:
    """Runs the commands through the Python functions."""

    def __init__(self, route, ens, monkeypatch):
        self.route = route
        self.ens = ens
        self.monkeypatch = monkeypatch

    def open_source(self, source):
        """Return the argument that names `source`, after attaching it if it is standard input."""
        if not isinstance(source, StandardInput):
            return source
        self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(source.content)))
        return "-"

    def run_spec(self, source):
        ensemblecli.check("spec.yaml", data=self.open_source(source))
        ensemblecli.run("spec.yaml", data=self.open_source(source), out="run")

    def fit_model(self, source, frame):
        self.model = ensemblecli.fit("run", "model.ens", data=self.open_source(source)).model

    def predict_outputs(self, source):
        is_regression = self.route["task"] == "regression"
        predict = self.model.predict if is_regression else self.model.predict_proba
        if self.route["prediction"] == "dict":
            return np.array([predict(row) for row in source])
        outputs = predict(self.open_source(source))
        table = ensemblecli.predict(self.model, self.open_source(source))
        np.testing.assert_array_equal(select_outputs(table, "prediction", "probability"), outputs)
        return outputs

    def score_model(self, source):
        scores = ensemblecli.score(self.model, self.open_source(source), by="x0").scores
        return {name: score.mean for name, score in scores.items()}

    def explain_run(self, source):
        """Explain the run, write its report, and return the number of rows in its segments."""
        explanation = ensemblecli.explain("run", by="x0", data=self.open_source(source))
        ensemblecli.report("run", "report.html", by="x0", data=self.open_source(source))
        return sum(segment.rows for segment in explanation.segments)

    def export_model(self):
        ensemblecli.export(self.model, "model.onnx")


class EstimatorInterface(FunctionInterface):
    """Fits and predicts through the scikit-learn estimators."""

    def fit_model(self, source, frame):
        is_regression = self.route["task"] == "regression"
        estimator_class = ensemblecli.EnsRegressor if is_regression else ensemblecli.EnsClassifier
        spec = SPECS[self.route["spec"]] | {"cv": {"folds": 2}}
        inputs = source if self.route["training"] == "array" else frame[FEATURES]
        self.estimator = estimator_class(spec).fit(inputs, frame.y)
        self.model = self.estimator.model_

    def predict_outputs(self, source):
        if self.route["prediction"] != self.route["training"]:
            return super().predict_outputs(source)
        if self.route["task"] == "regression":
            return self.estimator.predict(source)
        return self.estimator.predict_proba(source)

    def score_model(self, source):
        return super().score_model(source.rename(columns={"y": self.model.saved.target.name}))


class CommandLineInterface(FunctionInterface):
    """Runs the commands through `ens`."""

    def list_data_flags(self, source):
        paths = source if isinstance(source, list) else [self.open_source(source)]
        return [f"--data={path}" for path in paths]

    def run_spec(self, source):
        self.ens("check", "spec.yaml", *self.list_data_flags(source))
        self.ens("run", "spec.yaml", "--out=run", *self.list_data_flags(source))

    def fit_model(self, source, frame):
        self.ens("fit", "run", "-o", "model.ens", *self.list_data_flags(source))

    def predict_outputs(self, source):
        output = self.ens("predict", "model.ens", self.open_source(source)).stdout
        return select_outputs(pd.read_csv(io.StringIO(output)), "prediction", "probability")

    def score_model(self, source):
        result = self.ens(
            "score", "model.ens", self.open_source(source), "--by=x0", "--format=json"
        )
        return {name: score["mean"] for name, score in result.json["scores"].items()}

    def explain_run(self, source):
        result = self.ens(
            "explain", "run", "--by=x0", "--format=json", *self.list_data_flags(source)
        )
        self.ens("report", "run", "-o", "report.html", "--by=x0", *self.list_data_flags(source))
        return sum(segment["rows"] for segment in result.json["segments"])

    def export_model(self):
        is_exportable = COLUMN_KINDS[self.route["kind"]].to_onnx_input is not None
        expected_status = 0 if is_exportable else 2
        result = self.ens("export", "model.ens", "-o", "model.onnx", status=expected_status)
        if not is_exportable:
            raise ensemblecli.EnsError(result.stderr)


INTERFACES = {
    "cli": CommandLineInterface,
    "functions": FunctionInterface,
    "estimators": EstimatorInterface,
}


def predict_with_onnx(frame, kind):
    graph = ReferenceEvaluator("model.onnx")
    inputs = {"x0": np.asarray(kind.to_onnx_input(frame.x0)), "x1": frame.x1.to_numpy()}
    inputs["x0 [text]"] = frame.x0.to_numpy(object)
    with np.errstate(all="ignore"):
        return graph.run(None, {name: inputs[name] for name in graph.input_names})[-1]


def build_labeled_source(route, test_frame):
    """Return `test_frame` in the route's prediction format, if `score` takes that format."""
    if route["interface"] == "estimators":
        return test_frame
    if route["prediction"] in FILE_FORMATS or route["prediction"] == "frame":
        return PREDICTION_SOURCES[route["prediction"]](test_frame, "labeled")
    return "test.csv"


def format_route_id(route):
    return "-".join(route.values())


@pytest.mark.parametrize("route", select_pairwise_routes(), ids=format_route_id)
def test_route_matches_its_run(route, ens, monkeypatch):
    # Rendering would take most of the time, and does not depend on the route.
    monkeypatch.setattr(Figure, "savefig", lambda _, stream, **__: stream.write("<svg/>"))
    train_frame = generate_table(route, 80, seed=0)
    test_frame = generate_table(route, 8, seed=1)
    spec = {"data": {"target": "y", "test": write_csv(test_frame, "test")}, "cv": {"folds": 2}}
    Path("spec.yaml").write_text(json.dumps(spec | SPECS[route["spec"]]))
    interface = INTERFACES[route["interface"]](route, ens, monkeypatch)
    fit_source = TRAINING_SOURCES[route["training"]](train_frame, "training")
    run_source = train_frame if route["training"] == "array" else fit_source  # A run needs y.

    interface.run_spec(run_source)
    expected = select_outputs(pd.read_csv("run/test_predictions.csv"), "all", "all")
    entries = json.loads(Path("run/result.json").read_bytes())["entries"]
    expected_scores = next(entry["test"] for entry in entries if entry["name"] == "all")
    assert np.ptp(expected, axis=0).all()  # Constant predictions would match too easily.

    interface.fit_model(fit_source, train_frame)
    if route["prediction"] != "onnx":
        prediction_source = PREDICTION_SOURCES[route["prediction"]](test_frame[FEATURES], "new")
        actual = interface.predict_outputs(prediction_source)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)

    scores = interface.score_model(build_labeled_source(route, test_frame))
    assert scores == pytest.approx(expected_scores, rel=1e-4, abs=1e-5)

    assert interface.explain_run(run_source) == len(train_frame)
    assert "x0" in Path("report.html").read_text(encoding="utf-8")

    kind = COLUMN_KINDS[route["kind"]]
    if kind.to_onnx_input is None:
        with pytest.raises(ensemblecli.EnsError, match=r'data\.drop: \["x0"\]'):
            interface.export_model()
    else:
        interface.export_model()
        actual = predict_with_onnx(test_frame, kind)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
