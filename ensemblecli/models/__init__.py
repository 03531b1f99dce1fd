"""Validation, training and conversion of a single model, through its library's backend."""
