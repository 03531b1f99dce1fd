# yaml-language-server: $schema=schema.json
# What should a meta see of its members: their labels, their probabilities, or the mean of those?
data: {path: ../examples/data/iris.csv, target: species}
metrics: [accuracy, log_loss]

models:
  knn: {type: knn, params: {n_neighbors: 1}}
  forest: random_forest
  bayes: naive_bayes

ensembles:
  labels: {method: stacking, meta: logistic_regression, inputs: labels}
  probabilities: {method: stacking, meta: logistic_regression, inputs: probabilities}
  mean: {method: stacking, meta: logistic_regression, inputs: mean_probabilities}
