"""Reports the exception that ended a rank or the reference. `Raised` in src/launch/events.ts documents each field."""

import linecache
import os
import posix
import re
import subprocess
import traceback
from types import FrameType

from ..frames import WORKER_DIRECTORY, first_site, is_users
from . import events
from .stages import stage_of

# Frames that only pass the user's call on.
_GO_BETWEENS = ("ddp_worker/guard/", "ddp_worker/patching.py")
_CALLED_NAME = re.compile(r"(?<![\w.])(\w+)\(")


def _is_forwarding(frame: FrameType, line: int) -> bool:
    """Whether this line of the worker calls a function that it was handed: the original of a patch, or the user's."""
    names = _CALLED_NAME.findall(linecache.getline(frame.f_code.co_filename, line))
    callees = filter(callable, (frame.f_locals.get(name) for name in names))
    return any(not str(getattr(callee, "__module__", "")).startswith("ddp_worker") for callee in callees)


def _is_internal(error: BaseException) -> bool:
    """Whether the worker's own work raised it, in the worker or in a library that the worker called for itself."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if is_users(file):
            return False
        if file.startswith(WORKER_DIRECTORY):
            # The guard's errors are those that the kernel would give.
            is_emulated = isinstance(error, OSError) and "ddp_worker/guard/" in file
            return not (is_emulated or _is_forwarding(frame, line))
    return False


def _names_unwritten_path(message: str) -> bool:
    """Whether an error names a file, or the directory of one, that exists only in the overlay."""
    quoted = [one or other for one, other in re.findall(r"'([^']+)'|\"([^\"]+)\"", message)]
    paths = [path for word in quoted + re.findall(r"[^\s'\",:]+", message) for path in (word, os.path.dirname(word))]
    return any(os.path.exists(path) and not posix.access(path, os.F_OK) for path in paths)


def report_error(error: BaseException) -> None:
    summary = traceback.TracebackException.from_exception(error)
    frames = list(summary.stack)
    sites = [(frame.filename, frame.lineno or 0, frame.name) for frame in reversed(frames)]
    if isinstance(error, SyntaxError) and error.filename:
        sites.insert(0, (error.filename, error.lineno or 1, "<module>"))
    is_internal = _is_internal(error)
    if not is_internal:
        start = next((index for index, frame in enumerate(frames) if is_users(frame.filename)), 0)
        summary.stack[:] = [one for one in frames[start:] if not any(part in one.filename for part in _GO_BETWEENS)]
    text, stage = "".join(summary.format()), stage_of(error)
    # A parser that refuses its arguments has said why.
    if stage != "arguments":
        os.write(2, text.encode(errors="replace"))
    message = f"{type(error).__name__}: {error}"[:2000]
    is_from_guard = "ddp_worker/guard/" in frames[-1].filename
    events.send(
        "error",
        stage=stage,
        message=message,
        traceback=text[-8000:],
        site=first_site(sites),
        isInternal=is_internal,
        isExplicit=is_users(frames[-1].filename) and (frames[-1].line or "").startswith(("raise", "assert")),
        isSystemError=isinstance(error, OSError | subprocess.SubprocessError | SystemExit),
        namesUnwrittenPath=not is_from_guard and _names_unwritten_path(message),
    )
