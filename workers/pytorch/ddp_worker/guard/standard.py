"""Points the standard library at the view. pathlib, shutil, glob and tempfile are built on what is replaced here."""

import abc
import functools
import io
import mmap
import os
import posix
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from ..imports import rebind
from .calls import Calls

# Classes that keep a function of `os`, or `open`, under a name of their own, in some Python version.
EARLY_BINDERS = (("pathlib", "_NormalAccessor"), ("glob", "_StringGlobber"))
# Without it, Linux refuses a private mapping that is larger than memory.
MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0


class Builtin:
    """Acts as the built-in function that it replaces: it never binds as a method, and is pickled by name."""

    __name__: str

    def __init__(self, calls: Calls, module: str, original: Callable[..., Any], call: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self.__module__ = module
        self.calls, self.original, self.call = calls, original, call

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not self.calls.is_active:
            return self.original(*args, **options)
        try:
            return self.call(*args, **options)
        except OSError as failure:
            # The script should hear of its own path, not the overlay's.
            if args and isinstance(args[0], str | bytes | os.PathLike):
                failure.filename = os.fspath(args[0])
            raise

    def __reduce__(self) -> str:
        return self.__name__


def os_replacements(calls: Calls) -> dict[str, Callable[..., Any]]:
    def each(names: str, wrap: Callable[..., Any], **options: bool) -> dict[str, Any]:
        return {name: wrap(getattr(os, name), **options) for name in names.split() if hasattr(os, name)}

    own = ("open", "access", "truncate", "unlink", "rmdir", "rename", "link", "symlink", "listdir", "scandir")
    return {
        **each("stat statvfs chdir getxattr listxattr", calls.reading),
        **each("lstat readlink", calls.reading, follow=False),
        **each("chmod fchmod chown fchown utime setxattr removexattr", calls.changing_metadata),
        **each("lchown", calls.changing_metadata, follow=False),
        **each("mkdir mkfifo mknod", calls.creating),
        **{name: getattr(calls, name) for name in own},
        "remove": calls.unlink,
        "replace": calls.rename,
        "getcwd": lambda: calls.view.getcwd(),
    }


class StandIn(abc.ABCMeta):
    """Type of a class that replaces its base class: instances of the base, made by native code, count as its own."""

    def __instancecheck__(cls, instance: object) -> bool:
        base = cls.__mro__[1]
        return super().__instancecheck__(instance) if isinstance(base, StandIn) else isinstance(instance, base)


def redirect_classes(calls: Calls) -> None:
    class FileIO(io.FileIO, metaclass=StandIn):
        def __init__(self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None) -> None:
            super().__init__(file, mode, closefd, opener or calls.open_for_file)

    class Map(mmap.mmap, metaclass=StandIn):
        """An original that is too large to copy can still be mapped for writing. The writes stay in the process."""

        def __new__(cls, fileno: int, length: int, *args: Any, **options: Any) -> "Map":
            status = os.fstat(fileno) if calls.uncopied and fileno >= 0 else None
            if status and (status.st_dev, status.st_ino) in calls.uncopied:
                args, options = (mmap.MAP_PRIVATE | MAP_NORESERVE,), {"offset": options.get("offset", 0)}
            return super().__new__(cls, fileno, length, *args, **options)

    vars(io)["FileIO"] = FileIO
    vars(mmap)["mmap"] = Map


class OverlayFinder:
    """Finds a module that the script has generated. The import system itself reads only the originals."""

    def __init__(self, calls: Calls) -> None:
        self.calls = calls

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not self.calls.is_active or self.calls.view.untouched():
            return None
        directories = [self.calls.view.files + os.path.realpath(entry) for entry in path or sys.path]
        for directory in directories:
            sys.path_importer_cache.pop(directory, None)
        return PathFinder.find_spec(name, [entry for entry in directories if posix.access(entry, os.F_OK)], target)


def redirect_standard_library(calls: Calls) -> None:
    plain_open = io.open

    def open_file(file: Any, *args: Any, opener: Any = None, **options: Any) -> Any:
        # Through an opener, the file object keeps the script's path as its name.
        return plain_open(file, *args, opener=opener or calls.open_for_file, **options)  # type: ignore[call-overload]

    replaced: dict[Any, Builtin] = {plain_open: Builtin(calls, "io", plain_open, open_file)}
    for name, call in os_replacements(calls).items():
        original = getattr(os, name)
        replaced[original] = Builtin(calls, "os", original, call)
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if original in supported:
                supported.add(replaced[original])

    rebind(replaced.items())
    for module, member in EARLY_BINDERS:
        owner = getattr(sys.modules.get(module), member, None)
        for name in list(vars(owner)) if owner else ():
            value = getattr(owner, name)
            if isinstance(value, type(plain_open)) and value in replaced:
                setattr(owner, name, replaced[value])
    redirect_classes(calls)
    sys.meta_path.append(OverlayFinder(calls))
