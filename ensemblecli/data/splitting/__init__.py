"""Splitting rows into folds, without separating entities or duplicates or mixing times."""
