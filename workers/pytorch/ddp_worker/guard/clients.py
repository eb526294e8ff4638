"""The points through which Python's clients send requests.

`http.client` carries urllib, requests and boto3; httpcore carries httpx; aiohttp carries fsspec's HTTP, S3 and GCS.
"""

import socket
from functools import partial
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from ..imports import when_imported
from ..patching import Wrapper, wraps
from .remote import RemoteWrites

# fsspec's file systems that do not use HTTP. Their writes cannot be rerouted, so they are refused.
OTHER_FILE_SYSTEMS = {
    "fsspec.implementations.ftp": "FTPFileSystem",
    "fsspec.implementations.sftp": "SFTPFileSystem",
    "fsspec.implementations.smb": "SMBFileSystem",
    "fsspec.implementations.arrow": "ArrowFSWrapper",
}
FSSPEC_WRITES = ("rm", "_rm", "rm_file", "rmdir", "mkdir", "makedirs", "mv", "copy", "cp_file", "put", "put_file")


def _intercept_http_client(remote: RemoteWrites, client: ModuleType) -> None:
    @wraps("putrequest", client.HTTPConnection)
    def _(put_request: Wrapper, connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        # Through a proxy, the target is either the tunnel's or part of an absolute URL.
        host, port = connection._tunnel_host or connection.host, connection._tunnel_port or connection.port
        origin = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        if local_url := remote.reroute(method, origin + url if url.startswith("/") else url):
            local = urlsplit(local_url)
            if connection.sock:
                connection.sock.close()
            connection.sock = socket.create_connection((local.hostname, local.port or 0))
            url = f"{local.path}?{local.query}"
        put_request(connection, method, url, *args, **kwargs)


def _intercept_httpcore(remote: RemoteWrites, httpcore: ModuleType) -> None:
    def send(handle: Wrapper, pool_type: type, pool: Any, request: Any) -> Any:
        if local_url := remote.reroute(request.method.decode(), bytes(request.url).decode()):
            # The client's own pool may lead to a proxy.
            pool, request.url = pool_type(), httpcore.URL(local_url)
        return handle(pool, request)

    for name, pool_type in (
        ("handle_request", httpcore.ConnectionPool),
        ("handle_async_request", httpcore.AsyncConnectionPool),
    ):
        # Without an async library, httpcore's async pool is a placeholder.
        if hasattr(pool_type, name):
            wraps(name, pool_type)(lambda handle, pool, request, kind=pool_type: send(handle, kind, pool, request))


def _intercept_aiohttp(remote: RemoteWrites, requests: ModuleType) -> None:
    @wraps("__init__", requests.ClientRequest)
    def _(init: Wrapper, request: Any, method: str, url: Any, *args: Any, **kwargs: Any) -> None:
        if local_url := remote.reroute(method, str(url)):
            url, kwargs["proxy"] = type(url)(local_url, encoded=True), None
        init(request, method, url, *args, **kwargs)


def _refuse_fsspec_writes(remote: RemoteWrites, name: str, module: ModuleType) -> None:
    def refuse(*_: Any, **__: Any) -> None:
        remote.on_write()
        raise PermissionError(f"Permission denied: a check does not write through {name}.")

    def open_file(open_path: Wrapper, file_system: Any, path: str, mode: str = "rb", *a: Any, **k: Any) -> Any:
        return refuse() if set(mode) & set("wax+") else open_path(file_system, path, mode, *a, **k)

    file_system_type = getattr(module, name)
    wraps("_open", file_system_type)(open_file)
    for method in FSSPEC_WRITES:
        setattr(file_system_type, method, refuse)


def intercept_clients(remote: RemoteWrites) -> None:
    when_imported(
        {
            "http.client": partial(_intercept_http_client, remote),
            **dict.fromkeys(("httpcore", "httpcore2"), partial(_intercept_httpcore, remote)),
            "aiohttp.client_reqrep": partial(_intercept_aiohttp, remote),
            **{module: partial(_refuse_fsspec_writes, remote, name) for module, name in OTHER_FILE_SYSTEMS.items()},
        }
    )
