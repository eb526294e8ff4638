"""A loopback HTTP server that accepts the writes of a check as an object store would, and keeps them in the overlay.

An object is a file named by its key. A deleted object is a dangling link.
"""

import hashlib
import os
import re
import secrets
import shutil
import socketserver
import threading
import uuid
from collections.abc import Iterator
from functools import partial
from http.server import BaseHTTPRequestHandler
from io import BufferedIOBase
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

BLOCK_BYTES = 1 << 20
# A PUT with one of these parameters sets a property or stages a block, and has no object as its body.
SUBRESOURCES = {"acl", "tagging", "comp"}


def _read_blocks(stream: BufferedIOBase, size: int) -> Iterator[bytes]:
    while size > 0 and (block := stream.read(min(size, BLOCK_BYTES))):
        size -= len(block)
        yield block


def _read_chunks(stream: BufferedIOBase) -> Iterator[bytes]:
    """Decodes HTTP's chunked transfer coding, whose format S3's aws-chunked content coding shares."""
    while size := int(stream.readline().split(b";")[0], 16):
        yield from _read_blocks(stream, size)
        stream.readline()
    while stream.readline().strip():
        pass


def _compute_etag(path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as stream:
        for block in _read_blocks(stream, path.stat().st_size):
            digest.update(block)
    return f'"{digest.hexdigest()}"'


class ObjectHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, directory: Path, token: str, *args: Any) -> None:
        self.directory, self.token = directory, token
        super().__init__(*args)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        url = urlsplit(self.path)
        prefix, _, key = url.path.rpartition("/")
        if not secrets.compare_digest(prefix.encode(), f"/{self.token}".encode()):
            self.send_error(403)
            return False
        self.object = self.directory / key
        self.query = {name: values[0] for name, values in parse_qs(url.query, keep_blank_values=True).items()}
        return True

    def _send_head(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        # The client must connect to its real server again for its next request.
        for name, value in {"Content-Length": str(length), "Connection": "close", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _respond(self, body: str = "", status: int = 200, **headers: str) -> None:
        content_type = "application/xml" if body.startswith("<") else "application/json"
        self._send_head(status, len(body), {"Content-Type": content_type, **headers})
        self.wfile.write(b"" if self.command == "HEAD" else body.encode())

    def _write_temporary_file(self, blocks: Iterator[bytes]) -> Path:
        path = self.directory / uuid.uuid4().hex
        with path.open("wb") as stream:
            stream.writelines(blocks)
        return path

    def _receive_body(self) -> Path:
        is_chunked = "chunked" in self.headers.get("Transfer-Encoding", "")
        size = int(self.headers.get("Content-Length", 0))
        body = self._write_temporary_file(_read_chunks(self.rfile) if is_chunked else _read_blocks(self.rfile, size))
        if "aws-chunked" not in self.headers.get("Content-Encoding", ""):
            return body
        with body.open("rb") as stream:
            body.unlink()
            return self._write_temporary_file(_read_chunks(stream))

    def _join_parts(self) -> None:
        joined = self._write_temporary_file(iter(()))
        with joined.open("wb") as output:
            for part in sorted(self.directory.glob(f"{self.object.name}.{self.query['uploadId']}.*")):
                with part.open("rb") as stream:
                    shutil.copyfileobj(stream, output)
                part.unlink()
        joined.replace(self.object)

    def do_GET(self) -> None:
        if not self.object.exists():
            self._respond("<Error><Code>NoSuchKey</Code></Error>", 404)
            return
        size = self.object.stat().st_size
        headers = {"ETag": _compute_etag(self.object), "Last-Modified": self.date_time_string()}
        span = range(size)
        if limits := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
            first, last = limits.groups()
            span = span[int(first) : int(last or size) + 1] if first else span[-int(last) :]
            headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{size}"
        self._send_head(206 if limits else 200, len(span), headers)
        with self.object.open("rb") as stream:
            stream.seek(span.start)
            self.wfile.writelines(_read_blocks(stream, len(span) if self.command == "GET" else 0))

    def do_PUT(self) -> None:
        body = self._receive_body()
        etag, is_copy = _compute_etag(body), "x-amz-copy-source" in self.headers
        if "partNumber" in self.query:
            body.replace(f"{self.object}.{self.query['uploadId']}.{int(self.query['partNumber']):05}")
        elif is_copy or SUBRESOURCES.intersection(self.query):
            body.unlink()
        else:
            body.replace(self.object)
        # Azure's clients accept only 201.
        status = 201 if "x-ms-version" in self.headers else 200
        self._respond(f"<CopyObjectResult><ETag>{etag}</ETag></CopyObjectResult>" if is_copy else "", status, ETag=etag)

    def do_POST(self) -> None:
        self._receive_body().unlink()
        if "uploadId" in self.query:
            self._join_parts()
        if not {"uploads", "uploadId", "delete"}.intersection(self.query):
            self._respond("{}")
            return
        self._respond(f"<Result><UploadId>{uuid.uuid4().hex}</UploadId><ETag>0</ETag></Result>")

    def do_DELETE(self) -> None:
        self._receive_body().unlink()
        if "uploadId" not in self.query:
            link = self.directory / uuid.uuid4().hex
            link.symlink_to("deleted")
            link.replace(self.object)
        self._respond(status=202 if "x-ms-version" in self.headers else 204)

    do_HEAD = do_GET
    do_PATCH = do_POST


def start_object_store(directory: str) -> str:
    """Returns the base URL. Its token keeps other users of the machine out."""
    os.makedirs(directory, exist_ok=True)
    token = secrets.token_hex(16)
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), partial(ObjectHandler, Path(directory), token))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_address[1]}/{token}"
