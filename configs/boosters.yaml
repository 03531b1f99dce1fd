# yaml-language-server: $schema=schema.json
# How boosters find their splits, all on log loss.
data: {path: ../examples/data/flights.csv, target: delayed, drop: [tailnum]}
metrics: [log_loss, roc_auc]

models:
  classic: {type: gradient_boosting, params: {n_estimators: 50}}
  exact: {type: xgboost, params: {tree_method: exact, max_depth: 2}}    # every value
  approx: {type: xgboost, params: {tree_method: approx, max_depth: 2}}  # new bins each round
  hist: {type: xgboost, params: {tree_method: hist, max_depth: 2}}      # bins found once
  native: {type: lightgbm, params: {num_leaves: 8}}                     # categories as sets
  one_hot: {type: lightgbm, params: {num_leaves: 8}, categories: one_hot}
