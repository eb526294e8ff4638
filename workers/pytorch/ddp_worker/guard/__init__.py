"""Keeps checked code from changing the user's files and remote objects. docs/protection.md has the threat model."""

import os
from collections.abc import Callable, Sequence

from .calls import Calls
from .clients import intercept_clients
from .libraries import redirect_libraries
from .remote import RemoteWrites
from .standard import redirect_standard_library
from .subprocesses import guard_subprocesses
from .trackers import stop_uploads
from .view import View


class Guard:
    """Its patches do nothing until `activate`. So a parent applies them once, and its forks share those pages."""

    def __init__(self) -> None:
        self.calls = Calls()
        self.remote = RemoteWrites()
        redirect_standard_library(self.calls)
        redirect_libraries(self.calls)
        intercept_clients(self.remote)
        stop_uploads()

    def activate(
        self,
        overlay: str,
        writable: Sequence[str],
        writable_hosts: Sequence[str],
        on_event: Callable[[str], None] = lambda _: None,
    ) -> None:
        """Sends writes to `overlay`, except those in `writable` or to `writable_hosts`. Paths must be real paths.

        `on_event` gets "remote_write" or "subprocess_failed", either of which can explain a later exception.
        """
        objects = os.path.join(overlay, "objects")
        self.calls.activate(View(overlay, [*writable, objects, "/proc", "/sys"]))
        self.remote.activate(objects, writable_hosts, lambda: on_event("remote_write"))
        guard_subprocesses(self.calls, [overlay, writable, writable_hosts], lambda: on_event("subprocess_failed"))
