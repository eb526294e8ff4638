"""The copy-on-write view of the file system. All of its state is on disk, so every rank sees the same.

`files/<path>` holds what was written at `<path>`, and always wins over the original. A mark under `hidden/` says that
an original, with everything below it, was removed. A moved original is not copied: a borrowed link stands for it.
"""

import errno
import hashlib
import os
import posix  # The functions of `os` before redirection.
import stat
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

# Starts the target of a borrowed link. The kernel ignores it, and no program would write it.
BORROWED = "/././."
# Links below these lead to pipes and sockets, which only the kernel can follow.
KERNEL_LINKS = ("/proc", "/dev/fd")
MAX_LINKS = 40


def error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def mode_of(path: str) -> int:
    try:
        return posix.lstat(path).st_mode
    except FileNotFoundError:
        return 0


class Place(NamedTuple):
    """What a path leads to."""

    path: str  # As the script knows it: absolute and free of links. The root is "".
    real: str  # Where the content is, or would be.
    mode: int  # 0 when nothing is there.
    writable: bool = False  # Outside the protection.
    written: bool = False  # The overlay has an entry at this path.
    original: bool = False  # An original is at this path, and has not been removed.


def is_borrowed(link: Place) -> bool:
    """Whether a link in a writable directory mirrors an original."""
    return link.writable and posix.readlink(link.real).startswith(BORROWED)


class View:
    def __init__(self, overlay: str, writable: Sequence[str]) -> None:
        self.overlay = overlay
        self.files = f"{overlay}/files"
        self.writable = frozenset(writable)
        self.root = Place("", "/", stat.S_IFDIR, written=True, original=True)

    def untouched(self) -> bool:
        return not posix.access(self.files, os.F_OK)

    def getcwd(self) -> str:
        return posix.getcwd().removeprefix(self.files)

    def marks(self, folder: str) -> str:
        return f"{self.overlay}/hidden/{hashlib.blake2s(os.fsencode(folder)).hexdigest()}"

    def child(self, parent: Place, name: str) -> Place:
        path = f"{parent.path}/{name}"
        if parent.writable or path in self.writable:
            return Place(path, path, mode_of(path), writable=True)
        upper = self.files + path
        written = mode_of(upper) if parent.written else 0
        hidden = parent.written and posix.access(f"{self.marks(parent.path)}/{name}", os.F_OK)
        original = mode_of(path) if parent.original and not hidden else 0
        if original and (not written or (stat.S_ISDIR(written) and stat.S_ISDIR(original))):
            return Place(path, path, original, False, bool(written), True)
        if stat.S_ISLNK(written) and (target := posix.readlink(upper)).startswith(BORROWED):
            upper, written = target.removeprefix(BORROWED), mode_of(target)
        return Place(path, upper, written, False, bool(written), bool(original))

    def locate(self, path: str, follow: bool = True) -> Place:
        """Walks a path as the kernel would. Only its last part may be missing."""
        if not path:
            raise error(errno.ENOENT)
        absolute = path.removeprefix(self.files) if path[0] == "/" else f"{self.getcwd()}/{path}"
        pending = absolute.rstrip("/").split("/")[::-1]
        trail, links = [self.root], 0
        while pending:
            name, here = pending.pop(), trail[-1]
            if not stat.S_ISDIR(here.mode):
                raise error(errno.ENOTDIR if here.mode else errno.ENOENT)
            if name in ("", ".", ".."):
                trail = trail[:-1] or trail if name == ".." else trail
                continue
            if here.path in KERNEL_LINKS:
                rest = "/".join([here.path, name, *pending[::-1]])
                return Place(rest, rest, mode_of(rest), writable=True)
            place = self.child(here, name)
            if stat.S_ISLNK(place.mode) and (pending or follow or is_borrowed(place)):
                if (links := links + 1) > MAX_LINKS:
                    raise error(errno.ELOOP)
                target = posix.readlink(place.real)
                pending += target.rstrip("/").split("/")[::-1]
                trail = [self.root] if target[0] == "/" else trail
            else:
                trail.append(place)
        return trail[-1]

    def owns(self, place: Place) -> bool:
        """Whether the content may be changed where it is."""
        return place.writable or place.real.startswith(self.files + "/")

    def names(self, folder: Place) -> list[str]:
        names = posix.listdir(folder.real)
        if not folder.written or self.owns(folder) or not stat.S_ISDIR(folder.mode):
            return names
        hidden, written = (
            posix.listdir(at) if mode_of(at) else [] for at in (self.marks(folder.path), self.files + folder.path)
        )
        gone = {*hidden, *written}
        return [name for name in names if name not in gone] + written

    def target(self, place: Place) -> str:
        """Where to create what the script puts at this place."""
        if place.writable:
            return place.path
        make_folders(os.path.dirname(self.files + place.path))
        return self.files + place.path

    def hide(self, place: Place) -> None:
        if place.original:
            self.target(place)
            folder, _, name = place.path.rpartition("/")
            make_folders(f"{self.marks(folder)}/{name}")

    def spare_name(self) -> str:
        return f"{self.overlay}/{uuid.uuid4().hex}"

    def borrow(self, place: Place) -> str:
        """Gives an original an entry in the overlay, which can then be moved. No content is copied."""
        target = self.target(place)
        with suppress(FileExistsError):
            if stat.S_ISLNK(place.mode):
                posix.symlink(posix.readlink(place.real), target)
            elif stat.S_ISDIR(place.mode):
                make_folders(target)
            else:
                posix.symlink(BORROWED + place.real, target)
        if stat.S_ISDIR(place.mode) and not self.owns(place):
            for name in self.names(place):
                self.borrow(self.child(place, name))
        return target


def make_folders(path: str) -> None:
    if not mode_of(path):
        make_folders(os.path.dirname(path))
        with suppress(FileExistsError):
            posix.mkdir(path)
