# How many loaves to bake. Every fold trains on the past only.
data: {path: data/bakery.csv, target: loaves, transform: log}
cv: {time: date}
metrics: [mae]
interval: 0.8
models:
  linear: {type: linear, bins: 6}
  trees: {type: lightgbm, params: {num_leaves: 4, min_child_samples: 10}}
ensembles:
  vote: {method: voting}
pick: vote
