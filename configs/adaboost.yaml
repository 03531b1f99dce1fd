# yaml-language-server: $schema=schema.json
# Boosting cuts bias. To see it:
#   ens explain runs/adaboost --rounds boosted
#   ens report runs/adaboost -o adaboost.html --boundaries
data: {path: ../examples/data/iris.csv, target: species}
metrics: [accuracy]

models:
  stump: {type: decision_tree, params: {max_depth: 1}}
  boosted: {type: adaboost, base: stump, params: {n_estimators: 500}}
