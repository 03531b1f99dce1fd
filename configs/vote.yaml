# yaml-language-server: $schema=schema.json
# Four ways to count votes, and weights that are learned instead of guessed.
data:
  path: ../examples/data/penguins.csv
  target: sex
  missing: [NA]
metrics: [accuracy, log_loss]
cv: {folds: 5, repeats: 2}

models:
  lr: logistic_regression
  knn: knn
  tree: {type: decision_tree, params: {max_depth: 4}}
  bayes: naive_bayes

ensembles:
  soft: {method: voting, vote: soft}          # the mean of the probabilities
  hard: {method: voting, vote: hard}          # the most votes
  majority: {method: voting, vote: majority}  # more than half of them, or no answer
  greedy: {method: voting, weights: greedy}   # weights from inner out-of-fold predictions
