# yaml-language-server: $schema=schema.json
# Will a flight from New York be late? A stack and a vote against each of their members.
data:
  path: ../examples/data/flights.csv   # relative to this file
  target: delayed
  drop: [tailnum]
cv: {folds: 5}
metrics: [roc_auc, log_loss, accuracy] # the first one ranks

models:
  lr: logistic_regression              # short for {type: logistic_regression}
  rf: {type: random_forest, params: {min_samples_leaf: 3}}
  xgb: {type: xgboost, params: {max_depth: 3, learning_rate: 0.1}}
  lgbm: {type: lightgbm, params: {num_leaves: 8}}

ensembles:
  vote: {method: voting, vote: soft}
  stack: {method: stacking}            # or name any model as its `meta`
