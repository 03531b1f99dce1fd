"""The command line, with one module per command.

Each command parses its arguments, calls the Python API and prints the result. Only this layer
prints or exits. The docstring of a module's `handle_command` is that command's help text.
"""
