"""Rules that learn from held-out predictions: votes, stacks, calibration and intervals."""
