# yaml-language-server: $schema=schema.json
# Regression: how far will diabetes have progressed after a year?
data: {path: ../examples/data/diabetes.csv, target: progression}
metrics: [rmse, mae, r2]

models:
  ridge: ridge
  knn: {type: knn, search: {params: {n_neighbors: [5, 15, 30]}}}  # tuned inside each fold
  trees: {type: extra_trees, params: {min_samples_leaf: 3}}
  lgbm: {type: lightgbm, params: {num_leaves: 4}, early_stopping: true}

ensembles:
  average: {method: voting}
  weighted: {method: voting, weights: grid}
  stack: {method: stacking}
