"""Conversion of a raw table to a typed `Dataset`, and the splitting of its rows."""
