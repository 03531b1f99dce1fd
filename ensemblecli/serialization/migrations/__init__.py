"""Readers for the earlier formats of the model file."""
