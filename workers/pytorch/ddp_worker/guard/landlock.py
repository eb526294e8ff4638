"""Landlock refuses writes outside given directories, in every later thread and child process."""

import ctypes
import os
import struct
from collections.abc import Iterable

# From linux/landlock.h. The call numbers are the same on x86-64 and arm64.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
GET_VERSION = PATH_BENEATH = 1
WRITE_FILE = 1 << 1
REMOVE_MAKE_AND_MOVE = (1 << 14) - (1 << 4)
TRUNCATE = 1 << 14
TRUNCATE_VERSION = 3
PR_SET_NO_NEW_PRIVS = 38


def _call(*args: int | bytes) -> int:
    return int(ctypes.CDLL(None).syscall(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args)))


def get_landlock_version() -> int:
    """Negative if the kernel has no Landlock."""
    return _call(CREATE_RULESET, 0, 0, GET_VERSION)


def apply_landlock(directories: Iterable[str]) -> bool:
    """Returns whether the restriction is in force."""
    version = get_landlock_version()
    # Version 1 forbids every move between directories, which the overlay needs.
    if version < 2:
        return False
    rights = WRITE_FILE | REMOVE_MAKE_AND_MOVE | (TRUNCATE if version >= TRUNCATE_VERSION else 0)
    ruleset = _call(CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    if ruleset < 0:
        return False
    for directory in filter(os.path.isdir, directories):
        descriptor = os.open(directory, os.O_PATH)
        _call(ADD_RULE, ruleset, PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    ctypes.CDLL(None).prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    restricted = _call(RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return restricted
