"""Terminates descendants that have left their rank's process group, such as daemons. Linux only."""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def list_children() -> set[int]:
    with suppress(FileNotFoundError):
        return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))
    return set()


def kill_children(excluded_pids: set[int]) -> None:
    """Repeats, because the children of each killed process are adopted in turn."""
    while pids := list_children() - excluded_pids:
        for pid in pids:
            try:
                os.kill(pid, signal.SIGKILL)
            except PermissionError:
                excluded_pids = excluded_pids | {pid}
        for pid in pids - excluded_pids:
            os.waitpid(pid, 0)
