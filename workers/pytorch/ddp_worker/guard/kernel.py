"""Has the kernel refuse the writes that bypass Python."""

import sys
from collections.abc import Sequence

from .landlock import TRUNCATE_VERSION, apply_landlock, get_landlock_version
from .mounts import mount_read_only

# Drivers, shared memory and NCCL need these.
KERNEL_DIRECTORIES = ("/dev", "/proc", "/sys")


def restrict_writes(directories: Sequence[str]) -> bool:
    """Returns whether writes outside `directories` are now refused. Call it before any thread starts."""
    if sys.platform != "linux":
        return False
    writable = [*directories, *KERNEL_DIRECTORIES]
    # A user namespace changes what the code sees of other users and processes, so it is the last resort.
    is_mounted = mount_read_only(writable, use_user_namespace=get_landlock_version() < TRUNCATE_VERSION)
    return apply_landlock(writable) or is_mounted
