"""Changes to the view, with the errors that the kernel would give.

Ranks take no lock. Each change is ordered so that another rank sees the old state or the new one.
"""

import errno
import posix
import stat
from contextlib import suppress

from .view import Place, View, error

# A file may be copied if it takes at most a quarter of what is left of this. So no data set is, whole or by shards.
COPY_BUDGET = 64 << 20


class Changes:
    def __init__(self, view: View) -> None:
        self.view = view
        self.budget = COPY_BUDGET

    def create(self, place: Place) -> str:
        if place.mode:
            raise error(errno.EEXIST)
        return self.view.target(place)

    def overwrite(self, place: Place, size: int = 0) -> str:
        """A path that may be written to. It starts with the first `size` bytes of a protected original."""
        if place.mode and (self.view.owns(place) or not stat.S_ISREG(place.mode)):
            return place.real
        target = self.view.target(place)
        if place.mode:
            spare = self.view.spare_name()
            copy_start(place.real, spare, size)
            if place.written:
                posix.replace(spare, target)
            else:
                # Of ranks that open one file together, the first one's copy is everyone's.
                with suppress(FileExistsError):
                    posix.link(spare, target)
                posix.unlink(spare)
        return target

    def update(self, place: Place) -> str | None:
        """A path that may be written to and has the present content. None for an original too large to copy."""
        protected = stat.S_ISREG(place.mode) and not self.view.owns(place)
        size = posix.stat(place.real).st_size if protected else 0
        if size > self.budget // 4:
            return None
        self.budget -= size
        return self.overwrite(place, size)

    def remove(self, place: Place, folder: bool) -> None:
        if not place.writable:
            self.check_removable(place, folder)
            self.view.hide(place)
        if place.writable or place.written:
            (posix.rmdir if folder else posix.unlink)(self.view.target(place))

    def check_removable(self, place: Place, folder: bool) -> None:
        if not place.mode:
            raise error(errno.ENOENT)
        if stat.S_ISDIR(place.mode) != folder:
            raise error(errno.ENOTDIR if folder else errno.EISDIR)
        if folder and self.view.names(place):
            raise error(errno.ENOTEMPTY)

    def movable(self, source: Place, destination: Place) -> str:
        if not source.mode:
            raise error(errno.ENOENT)
        if source.writable:
            return source.real
        # A borrowed link means nothing outside the overlay. This error makes shutil.move copy instead.
        if destination.writable and not (self.view.owns(source) and stat.S_ISREG(source.mode)):
            raise error(errno.EXDEV)
        return self.view.borrow(source)

    def rename(self, source: Place, destination: Place) -> None:
        if source.mode and source.path == destination.path:
            return
        if destination.path.startswith(source.path + "/"):
            raise error(errno.EINVAL)
        if source.mode and destination.mode:
            self.check_removable(destination, stat.S_ISDIR(source.mode))
        moved = self.movable(source, destination)
        self.view.hide(source)
        posix.rename(moved, self.view.target(destination))
        self.view.hide(destination)

    def link(self, source: Place, destination: Place) -> None:
        if stat.S_ISDIR(source.mode):
            raise error(errno.EPERM)
        posix.link(self.movable(source, destination), self.create(destination), follow_symlinks=False)


def copy_start(source: str, destination: str, size: int) -> None:
    with open(destination, "xb", opener=posix.open) as copy:
        if size:
            with open(source, "rb", opener=posix.open) as original:
                copy.write(original.read(size))
        posix.fchmod(copy.fileno(), stat.S_IMODE(posix.stat(source).st_mode) | stat.S_IWUSR)
