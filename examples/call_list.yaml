# Whom to call, so that they stay. A call costs 5, and saves 80 on average if they would have left.
data: {path: data/customers.csv, target: left, id: customer}
payoff: {tp: 75, fp: -5}
metrics: [profit, roc_auc, lift@10%]
threshold: {tune: profit}
models:
  linear: linear
  trees: {type: lightgbm, params: {num_leaves: 4, n_estimators: 60}}
ensembles:
  stack: {method: stacking}
pick: stack
