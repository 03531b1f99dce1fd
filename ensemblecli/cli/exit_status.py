"""The exit statuses of `ens`. An `EnsError` carries one of these as its `status`."""

SUCCESS = 0
GATE_FAILED = 1
INVALID_INPUT = 2
"""Invalid usage, spec or data."""
EXECUTION_FAILED = 3
"""A failed fit, an operating system error, or a bug in `ens`."""
INTERRUPTED = 130
