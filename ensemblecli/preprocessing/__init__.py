"""Preprocessing: the transformers from features to a model's inputs, and their fitting."""
