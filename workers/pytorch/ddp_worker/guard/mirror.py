"""A writable directory of ours that shows the entries of one of the user's, which stay protected."""

import os
import posix
from contextlib import suppress

from .view import BORROWED, make_folders


def _list_entries(directory: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), posix.scandir(directory) as entries:
        return list(entries)
    return []


def mirror_directory(source: str, destination: str, depth: int = 1) -> None:
    """Links each entry of `source` into `destination`. Down to `depth`, a directory is created instead of linked."""
    make_folders(destination)
    # Another process may be updating the same mirror.
    for entry in _list_entries(destination):
        if entry.is_symlink() and not posix.access(entry.path, os.F_OK):
            with suppress(FileNotFoundError):
                posix.unlink(entry.path)
    for entry in _list_entries(source):
        target = f"{destination}/{entry.name}"
        if depth > 1 and entry.is_dir():
            mirror_directory(entry.path, target, depth - 1)
        else:
            with suppress(FileExistsError):
                posix.symlink(BORROWED + entry.path, target)
