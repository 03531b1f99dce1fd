"""Runs exported ONNX graphs.

ONNXRUNTIME_PYTHON names a Python that has onnxruntime. Without it, onnx.reference runs the graphs.
"""

import json
import os
import subprocess

import numpy as np
import onnx
import pandas as pd
from onnx.reference import ReferenceEvaluator
from support import ROOT

ONNXRUNTIME_PYTHON = os.environ.get("ONNXRUNTIME_PYTHON")


def run_onnx_graph(path, inputs):
    """Validate the graph at `path`, run it on the columns `inputs` and return its named outputs."""
    onnx.checker.check_model(path)
    if ONNXRUNTIME_PYTHON:
        pd.DataFrame(inputs).to_csv("inputs.csv", index=False)
        command = [ONNXRUNTIME_PYTHON, ROOT / "examples/onnx_predict.py", path, "inputs.csv"]
        return json.loads(subprocess.check_output(command))

    graph = ReferenceEvaluator(path)
    with np.errstate(all="ignore"):
        outputs = graph.run(None, {name: np.asarray(inputs[name]) for name in graph.input_names})
    return dict(zip(graph.output_names, outputs, strict=True))
