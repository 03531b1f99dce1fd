"""Execution of a plan: in this process, in worker processes, or on a Dask cluster."""
