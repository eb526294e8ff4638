"""Decides which HTTP requests reach their server. Writes go to a local store, as do later reads of those objects."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from urllib.parse import SplitResult, urlsplit

READ_METHODS = ("GET", "HEAD", "OPTIONS", "PROPFIND")
# Requests that reading depends on, although their method is POST or PUT. Matched against host and path.
READ_ENDPOINTS = re.compile(
    r"""/latest/api/token$                    # EC2 instance credentials
    | ^sts[.-][^/]*/$ | ^sts\.[^/]*/v1/token$  # AWS and Google security token services
    | ^(oauth2|oidc)\.[^/]*/token$ | /oauth2?/(v[\d.]+/)?token$ | :generateAccessToken$
    | /api/\w+/.+/paths-info(/|$)              # Hugging Face Hub file metadata
    """,
    re.VERBOSE,
)


def _get_origin(url: SplitResult) -> str:
    return f"{url.hostname}:{url.port or (443 if url.scheme == 'https' else 80)}"


class RemoteWrites:
    def __init__(self) -> None:
        self.directory: str | None = None
        # By process id, since a fork loses the server's thread.
        self.store_urls: dict[int, str] = {}

    def activate(self, directory: str, writable_hosts: Sequence[str], on_write: Callable[[], None]) -> None:
        self.directory, self.writable_hosts, self.on_write = directory, writable_hosts, on_write

    def _start_store(self, directory: str) -> str:
        from .object_store import start_object_store  # Most checks send no request, and need not import a server.

        if os.getpid() not in self.store_urls:
            self.store_urls[os.getpid()] = start_object_store(directory)
        return self.store_urls[os.getpid()]

    def reroute(self, method: str, url: str) -> str | None:
        """The local URL to send this request to, or None if it may reach its server."""
        parts = urlsplit(url)
        if self.directory is None or {parts.hostname, _get_origin(parts)}.intersection(self.writable_hosts):
            return None
        key = hashlib.blake2s(f"{_get_origin(parts)}{parts.path}".encode()).hexdigest()
        if method.upper() in READ_METHODS:
            if not os.path.lexists(os.path.join(self.directory, key)):
                return None
        elif READ_ENDPOINTS.search(f"{parts.hostname}{parts.path or '/'}"):
            return None
        else:
            self.on_write()
        return f"{self._start_store(self.directory)}/{key}?{parts.query}"
