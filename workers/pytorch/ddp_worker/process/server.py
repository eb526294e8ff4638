"""The parent: forks the ranks and the reference for each probe, and passes their events on.

It stays single-threaded, runs no torch operation and imports none of the repository's code, so forking it is safe
and every probe sees that code afresh. When its stdin closes, it leaves nothing behind.
"""

import encodings.idna  # noqa: F401  Connecting a socket imports it.
import gc
import json
import os
import selectors
import shutil
import signal
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from .. import private
from ..probe import Probe
from .child import run_child
from .cuda_build import describe_cuda_build
from .meeting import Meeting, Share
from .orphans import adopt_orphans, kill_children, list_children
from .preload import preload, preload_for_every_subject
from .protection import Protection
from .streams import Lines, Log

CHUNK = 1 << 20


class Server:
    def __init__(self, events: int, cache_directory: str) -> None:
        self.protection = Protection(cache_directory)
        self.events = os.fdopen(events, "wb")
        self.selector = selectors.DefaultSelector()
        self.sources: dict[int, int | str] = {}
        self.logs: dict[int | str, Log] = {}
        self.pipes: list[int] = []
        self.folder: str | None = None
        # Processes that preloaded libraries started, which outlive a probe.
        self.library_pids: set[int] = set()

    def send(self, **event: Any) -> None:
        self.write(json.dumps(event).encode())

    def write(self, line: bytes) -> None:
        self.events.write(line + b"\n")
        self.events.flush()

    def forward(self, source: int | str, line: bytes) -> None:
        self.write(b'{"type":"event","source":%s,"event":%s}' % (json.dumps(source).encode(), line))

    def pipe(self, consume: Callable[[bytes], None]) -> int:
        reader, writer = os.pipe()
        self.selector.register(reader, selectors.EVENT_READ, consume)
        self.pipes.append(reader)
        return writer

    def start(self, probe: Probe, share: Share | None) -> None:
        if probe.compiler:
            private.import_compiler()
        os.chdir(probe.working_directory)
        files = preload(probe)
        cuda_build = describe_cuda_build() if probe.device == "cuda" else None
        gc.freeze()
        self.folder = tempfile.mkdtemp(prefix="p")
        meeting = Meeting(Path(self.folder), probe.ranks, share)
        self.protection.prepare(probe, meeting.folder, meeting.overlay)
        self.library_pids = list_children()
        for source in meeting.members:
            self.fork(probe, source, meeting)
        bound = meeting.ports if "store" in meeting.listeners else None
        meeting.keep_only(None)
        self.send(type="started", pids=list(self.sources), sources=files, ports=bound, cudaBuild=cuda_build)

    def fork(self, probe: Probe, source: int | str, meeting: Meeting) -> None:
        self.logs[source] = Log()
        events = self.pipe(Lines(partial(self.forward, source)).add)
        output = self.pipe(self.logs[source].add)
        pid = os.fork()
        if pid == 0:
            try:
                for inherited in (self.events.fileno(), *self.pipes):
                    os.close(inherited)
                run_child(probe, source if isinstance(source, int) else None, meeting, self.protection, events, output)
            finally:
                os._exit(1)
        # Both sides set the group, so that it exists whichever runs first.
        with suppress(OSError):
            os.setpgid(pid, pid)
        os.close(events)
        os.close(output)
        self.sources[pid] = source

    def reap(self, _signals: bytes) -> None:
        for pid, source in list(self.sources.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del self.sources[pid]
                kill_group(pid)
                code = os.waitstatus_to_exitcode(status)
                how = {"code": code} if code >= 0 else {"signal": signal.Signals(-code).name}
                self.forward(source, json.dumps({"type": "exited", **how}).encode())

    def stop(self) -> dict[str, str]:
        for pid in self.sources:
            kill_group(pid)
        for pid in self.sources:
            os.waitpid(pid, 0)
        kill_children(self.library_pids)
        for reader in self.pipes:
            if reader in self.selector.get_map():
                os.set_blocking(reader, False)
                with suppress(BlockingIOError):
                    self.selector.unregister(reader).data(os.read(reader, CHUNK))
            os.close(reader)
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)
        logs = {str(source): log.text() for source, log in self.logs.items()}
        self.sources, self.logs, self.pipes, self.folder = {}, {}, [], None
        return logs

    def handle(self, line: bytes) -> None:
        request = json.loads(line)
        if request["type"] == "start":
            self.start(Probe.parse(request["probe"]), request.get("share"))
        else:
            self.send(type="stopped", logs=self.stop())

    def loop(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.selector.register(woken, selectors.EVENT_READ, self.reap)
        self.selector.register(0, selectors.EVENT_READ, Lines(self.handle).add)
        while True:
            for key, _ in self.selector.select():
                if data := os.read(key.fd, CHUNK):
                    key.data(data)
                elif key.fd == 0:
                    return
                else:
                    self.selector.unregister(key.fd)
                if key.fd == 0:
                    break  # A request may have closed the other descriptors that were ready.


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def serve(events: int, cache_directory: str) -> None:
    preload_for_every_subject()
    adopt_orphans()
    server = Server(events, cache_directory)
    try:
        with suppress(BrokenPipeError):
            server.send(type="ready")
            server.loop()
    finally:
        with suppress(BrokenPipeError):
            server.stop()
