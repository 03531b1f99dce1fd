"""The Python API on a DataFrame: run, fit and predict."""

from pathlib import Path

import pandas as pd

import ensemblecli

SPEC = {
    "name": "penguins",
    "data": {"target": "species"},
    "models": {"linear": "linear", "lgbm": "lightgbm"},
    "ensembles": {"stack": {"method": "stacking"}},
}

penguins = pd.read_csv(Path(__file__).parent / "data/penguins.csv")

run = ensemblecli.run(SPEC, data=penguins)
print(run.scores)

ensemblecli.fit(run, "penguins.ens")
model = ensemblecli.load("penguins.ens")
print(model.predict(penguins.tail(3)))
