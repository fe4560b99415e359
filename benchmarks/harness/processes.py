"""Times a child process."""

import os
import subprocess
import time
from typing import NamedTuple


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float  # of the largest process


def timed(command, status=0, until_it_prints=False):
    """It must end with `status`. A server is timed until its first line, and then stopped."""
    started = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.PIPE if until_it_prints else subprocess.DEVNULL)
    printed_at = None
    if process.stdout and process.stdout.readline():
        printed_at = time.monotonic()
        process.terminate()
    _, ending, usage = os.wait4(process.pid, 0)
    if (code := os.waitstatus_to_exitcode(ending)) != status:
        raise SystemExit(f"{' '.join(map(str, command))} ended with the status {code}, expected {status}")
    return Cost((printed_at or time.monotonic()) - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
