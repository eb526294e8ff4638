"""The functions of `os` that take a path, over the view. Parameters are named as in `os`."""

import errno
import os
import posix
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .changes import Changes
from .listing import Entry, Listing
from .view import Place, View, error

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
EXCLUSIVE = os.O_CREAT | os.O_EXCL


def _is_link(path: Any, options: dict[str, Any]) -> bool:
    return stat.S_ISLNK(posix.lstat(path, dir_fd=options.get("dir_fd")).st_mode)


class Calls:
    view: View
    changes: Changes

    def __init__(self) -> None:
        self.is_active = False
        self.opened: dict[int, str] = {}
        # Device and inode of each original that was opened for update but is too large to copy.
        self.uncopied: set[tuple[int, int]] = set()

    def activate(self, view: View) -> None:
        self.view, self.changes, self.is_active = view, Changes(view), True

    def locate(self, path: Any, dir_fd: int | None = None, follow: bool = True) -> Place:
        if isinstance(path, int):
            path, dir_fd = ".", path
        name = os.fsdecode(path)
        if dir_fd is not None:
            name = os.path.join(self.opened.get(dir_fd) or posix.readlink(f"/proc/self/fd/{dir_fd}"), name)
        return self.view.locate(name, follow)

    def reading(self, real: Callable[..., Any], follow: bool = True) -> Callable[..., Any]:
        def call(path: Any, *args: Any, **options: Any) -> Any:
            follows = options.get("follow_symlinks", follow)
            # A link may be borrowed, and must then look like its target.
            if isinstance(path, int) or (self.view.untouched() and (follows or not _is_link(path, options))):
                return real(path, *args, **options)
            place = self.locate(path, options.pop("dir_fd", None), follows)
            return real(os.fsencode(place.real) if isinstance(path, bytes) else place.real, *args, **options)

        return call

    def _is_original(self, descriptor: int) -> bool:
        with suppress(OSError):  # A pipe or a deleted file has no path.
            place = self.view.locate(posix.readlink(f"/proc/self/fd/{descriptor}"))
            return bool(place.mode) and not self.view.owns(place)
        return False

    def changing_metadata(self, real: Callable[..., None], follow: bool = True) -> Callable[..., None]:
        """An original keeps its times, mode and owner: the call succeeds and does nothing."""

        def call(path: Any, *args: Any, **options: Any) -> None:
            if isinstance(path, int):
                return None if self._is_original(path) else real(path, *args, **options)
            place = self.locate(path, options.pop("dir_fd", None), options.get("follow_symlinks", follow))
            return real(place.real, *args, **options) if self.view.owns(place) else None

        return call

    def creating(self, real: Callable[..., None]) -> Callable[..., None]:
        def call(path: Any, *args: Any, dir_fd: int | None = None, **options: Any) -> None:
            real(self.changes.create(self.locate(path, dir_fd, False)), *args, **options)

        return call

    def open(self, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        exclusive = flags & EXCLUSIVE == EXCLUSIVE
        place = self.locate(path, dir_fd, not (exclusive or flags & os.O_NOFOLLOW))
        real: str | None = place.real
        if exclusive:
            real = self.changes.create(place)
        elif flags & WRITING and (place.mode or flags & os.O_CREAT):
            real = self.changes.overwrite(place) if flags & os.O_TRUNC else self.changes.update(place)
        if real is None and flags & os.O_WRONLY:
            real, flags = self.view.spare_name(), flags | os.O_CREAT
        elif real is None:
            status = posix.stat(place.real)
            self.uncopied.add((status.st_dev, status.st_ino))
            real, flags = place.real, flags & ~WRITING
        descriptor = posix.open(real, flags, mode)
        self.opened[descriptor] = place.path
        return descriptor

    def open_for_file(self, path: Any, flags: int) -> int:
        if not self.is_active or (not flags & WRITING and self.view.untouched()):
            return posix.open(path, flags, 0o666)
        return self.open(path, flags, 0o666)

    def access(self, path: Any, mode: int, **options: Any) -> bool:
        with suppress(OSError):
            # Whatever exists can be written to in the view, even on a read-only mount.
            return bool(self.reading(posix.access)(path, mode & ~os.W_OK, **options))
        return False

    def truncate(self, path: Any, length: int) -> None:
        if not isinstance(path, int):
            place = self.locate(path)
            path = self.changes.overwrite(place, length) if place.mode else place.real
        posix.truncate(path, length)

    def unlink(self, path: Any, *, dir_fd: int | None = None) -> None:
        self.changes.remove(self.locate(path, dir_fd, False), folder=False)

    def rmdir(self, path: Any, *, dir_fd: int | None = None) -> None:
        self.changes.remove(self.locate(path, dir_fd, False), folder=True)

    def rename(self, src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None) -> None:
        self.changes.rename(self.locate(src, src_dir_fd, False), self.locate(dst, dst_dir_fd, False))

    def link(self, src: Any, dst: Any, *, follow_symlinks: bool = False, **folders: int | None) -> None:
        source = self.locate(src, folders.get("src_dir_fd"), follow_symlinks)
        self.changes.link(source, self.locate(dst, folders.get("dst_dir_fd"), False))

    def symlink(self, src: Any, dst: Any, target_is_directory: bool = False, *, dir_fd: int | None = None) -> None:
        posix.symlink(src, self.changes.create(self.locate(dst, dir_fd, False)))

    def listdir(self, path: Any = None) -> list[Any]:
        if self.view.untouched():
            return posix.listdir(path)
        path = "." if path is None else path
        names = self.view.names(self.locate(path))
        binary = not isinstance(path, int) and isinstance(os.fspath(path), bytes)
        return [os.fsencode(name) for name in names] if binary else names

    def scandir(self, path: Any = None) -> Any:
        if self.view.untouched():
            return posix.scandir(path)
        path = "." if path is None else path
        folder = self.locate(path)
        if not stat.S_ISDIR(folder.mode):
            raise error(errno.ENOTDIR if folder.mode else errno.ENOENT)
        with suppress(OSError):
            if not folder.written and os.path.samestat(posix.stat(path), posix.stat(folder.real)):
                return posix.scandir(path)
        prefix = "" if isinstance(path, int) else os.fspath(path)
        names = self.listdir(path)
        return Listing(Entry(name, os.path.join(prefix, name), f"{folder.path}/{os.fsdecode(name)}") for name in names)
