"""Termination of child processes."""

import os
import signal
import subprocess
from contextlib import suppress


def kill_process_group(process: subprocess.Popen[bytes], grace_seconds: float = 0) -> int:
    """Kill `process` and its descendants, and return its exit status.

    Args:
        process: A child that was started with `start_new_session=True`.
        grace_seconds: How long to wait first for the child to exit.
    """
    with suppress(subprocess.TimeoutExpired):
        process.wait(grace_seconds)
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    return process.wait()
