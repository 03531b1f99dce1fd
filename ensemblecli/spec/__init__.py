"""Parsing and validation of a spec, with errors that give their file, line and column."""
