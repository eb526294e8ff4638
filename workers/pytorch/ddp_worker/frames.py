"""Tells the user's source lines from those of libraries."""

import functools
import os
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import TypedDict

WORKER_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NOT_USERS = (os.path.dirname(os.__file__), WORKER_DIRECTORY, "<")


class Site(TypedDict):
    file: str
    line: int
    function: str


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


@functools.cache
def is_users(path: str) -> bool:
    return not path.startswith(_NOT_USERS) and not is_installed(path)


def first_site(frames: Iterable[tuple[str, int, str]]) -> Site | None:
    """The first of (file, line, function) that is the user's."""
    return next((Site(file=file, line=line, function=name) for file, line, name in frames if is_users(file)), None)


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def find_calling_file(frame: FrameType) -> str:
    """The innermost file of the user or of an installed library. Empty if there is none."""
    files = (caller.f_code.co_filename for caller in stack(frame))
    return next((file for file in files if is_users(file) or is_installed(file)), "")


def site_of(frame: FrameType | None) -> Site | None:
    # Another thread's frame can be caught between two lines, and then has no line number.
    return first_site(
        (f.f_code.co_filename, f.f_lineno or f.f_code.co_firstlineno, f.f_code.co_name) for f in stack(frame)
    )


def current_site() -> Site | None:
    return site_of(sys._getframe())
