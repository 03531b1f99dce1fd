# yaml-language-server: $schema=schema.json
# Blending: the members train on 70% of each training fold, and the meta on the other 30%.
data: {path: ../examples/data/iris.csv, target: species}
metrics: [accuracy, log_loss]

models:
  svm: svm
  forest: random_forest
  knn: knn

ensembles:
  blend: {method: blending, holdout: 0.3, meta: linear_regression}
