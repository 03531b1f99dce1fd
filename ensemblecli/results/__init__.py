"""The result record of a run, and the statistics, verdicts and gates computed for it."""
