# yaml-language-server: $schema=schema.json
# Bagging cuts variance. To see it: ens explain runs/bagging --bias-variance
data: {path: ../examples/data/diabetes.csv, target: progression}

models:
  tree: decision_tree
  bagged: {type: bagging, base: tree, params: {n_estimators: 50, oob_score: true}}
  pasted:    # without replacement
    {type: bagging, base: tree, params: {n_estimators: 50, bootstrap: false, max_samples: 0.5}}
  subspaces: # each tree sees half of the features
    {type: bagging, base: tree, params: {n_estimators: 50, max_features: 0.5}}
  parts:     # each tree has rows of its own, which suits very large tables
    {type: bagging, base: tree, params: {n_estimators: 5}, disjoint: true}
