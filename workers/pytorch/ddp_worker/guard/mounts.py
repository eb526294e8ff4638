"""Makes every mount read-only in a private mount namespace. Unlike Landlock, this also protects modes and times."""

import ctypes
import errno
import os
import re
from collections.abc import Sequence
from pathlib import Path

# From linux/sched.h and linux/mount.h.
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_SLAVE = 1, 32, 0x1000, 0x4000, 0x80000
# In a user namespace, a remount must repeat these options.
LOCKED_OPTIONS = {b"nosuid": 2, b"nodev": 4, b"noexec": 8}
# The mount point is covered by another mount, or this user cannot reach it.
UNREACHABLE = (errno.ENOENT, errno.EINVAL, errno.EACCES)

_libc = ctypes.CDLL(None, use_errno=True)


def _mount(source: bytes | None, target: bytes, flags: int) -> bool:
    return bool(_libc.mount(source, target, None, ctypes.c_ulong(flags), None) == 0)


def _enter_user_namespace() -> bool:
    """The process keeps its user and group ids."""
    user, group = os.geteuid(), os.getegid()
    if _libc.unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0:
        return False
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)
    return True


def _list_mounts() -> dict[bytes, list[bytes]]:
    """The options of each mount point."""
    rows = (line.split() for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    return {re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), row[4]): row[5].split(b",") for row in rows}


def _remount(writable: list[bytes]) -> bool:
    # A slave still receives the mounts that an automounter makes later.
    if not _mount(None, b"/", MS_REC | MS_SLAVE):
        return False
    mounts = _list_mounts()
    if not all(directory in mounts or _mount(directory, directory, MS_BIND | MS_REC) for directory in writable):
        return False
    prefixes = tuple(directory + b"/" for directory in writable)
    for path, options in mounts.items():
        if b"ro" in options or (path + b"/").startswith(prefixes):
            continue
        flags = MS_REMOUNT | MS_BIND | MS_RDONLY | sum(LOCKED_OPTIONS.get(option, 0) for option in options)
        if not _mount(None, path, flags) and ctypes.get_errno() not in UNREACHABLE:
            return False
    return bool(os.statvfs("/").f_flag & os.ST_RDONLY)


def mount_read_only(writable: Sequence[str], use_user_namespace: bool) -> bool:
    """Returns whether only `writable` can now be written to. The process must have one thread."""
    try:
        has_namespace = _libc.unshare(CLONE_NEWNS) == 0 or (use_user_namespace and _enter_user_namespace())
        return has_namespace and _remount([os.fsencode(directory) for directory in writable])
    except OSError:  # AppArmor lets a process create a user namespace, and then denies it every capability there.
        return False
