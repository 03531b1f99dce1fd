"""Detection of whether a library can train on a CUDA GPU."""

import subprocess
import sys

_successful_probes: set[str] = set()


def run_gpu_probe(probe_source: str) -> bool:
    """Run the Python program `probe_source`, and return whether it exits with status 0.

    It runs in a subprocess, because a process that has initialized CUDA cannot fork workers that
    use it. Only successes are cached: a cached failure would go stale in the long-lived command
    server once the GPU becomes available.
    """
    if probe_source in _successful_probes:
        return True

    process = subprocess.run([sys.executable, "-c", probe_source], capture_output=True)
    if process.returncode != 0:
        return False
    _successful_probes.add(probe_source)
    return True
