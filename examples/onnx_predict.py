"""Predict with an exported model, where nothing but onnxruntime is installed.

ens fit configs/stack.yaml -o model.ens && ens export model.ens -o model.onnx
python examples/onnx_predict.py model.onnx rows.csv

Each column of the CSV file is an input of the graph, computed as `ens export` prints.
"""

import csv
import json
import sys

import numpy as np
import onnxruntime

model, table = sys.argv[1:]
session = onnxruntime.InferenceSession(model)
with open(table, newline="", encoding="utf-8") as file:
    rows = list(csv.DictReader(file))

inputs = {}
for wanted in session.get_inputs():
    cells = [row[wanted.name] for row in rows]
    if wanted.type == "tensor(string)":
        inputs[wanted.name] = np.array(cells, object)
    else:
        inputs[wanted.name] = np.array([float(cell or "nan") for cell in cells])

names = [output.name for output in session.get_outputs()]
values = session.run(names, inputs)
print(json.dumps({name: each.tolist() for name, each in zip(names, values, strict=True)}))
