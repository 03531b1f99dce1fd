"""The built-in estimators, which are implemented in NumPy and train directly to operators."""
