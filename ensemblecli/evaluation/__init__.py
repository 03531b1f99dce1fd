"""Scoring the entries of an experiment, and the analyses behind explain, report and score."""
