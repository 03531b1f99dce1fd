"""The implementation of each command, shared by the command line and the Python API."""
