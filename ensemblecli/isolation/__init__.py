"""Running a command in a dedicated process, so that the calling program's state is left alone.

Training forks workers, limits threads and filters warnings, all of which are global to a process.
A call from Python therefore goes to a command server: a child process that stays alive between
calls, with the libraries loaded.
"""
