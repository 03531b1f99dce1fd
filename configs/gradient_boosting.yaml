# yaml-language-server: $schema=schema.json
# Gradient boosting follows whichever loss you give it. For classes that is log loss.
data: {path: ../examples/data/diabetes.csv, target: progression}

models:
  squared: {type: gradient_boosting, params: {loss: squared_error, max_depth: 2}}
  absolute: {type: gradient_boosting, params: {loss: absolute_error, max_depth: 2}}
  huber: {type: gradient_boosting, params: {loss: huber, max_depth: 2}}
