"""Reports a rank's latest collectives and where it stands, so that a hang can be named without waiting it out."""

import math
import sys
import threading
import time
from typing import Any

import torch
import torch.distributed as dist

from .. import private
from ..frames import first_site, site_of
from ..patching import Wrapper
from . import events

INTERVAL = 0.25
# A process that uses less of a core than this is waiting, not working.
IDLE_SHARE = 0.05


def _describe(backend: str, entry: dict[str, Any]) -> dict[str, Any]:
    return {
        # A group may have both backends, and each numbers its own collectives.
        "group": f"{backend}:{entry['process_group'][0]}",
        "sequence": entry["collective_seq_id"],
        "operation": entry["profiling_name"].split(":")[-1],
        "elements": sum(math.prod(size) for size in entry["input_sizes"]),
        "dtype": next(iter(entry["input_dtypes"]), ""),
        "pending": not entry["retired"],
        "explicit": any(frame["filename"].endswith("distributed_c10d.py") for frame in entry.get("frames", [])[:1]),
        "site": first_site((frame["filename"], frame["line"], frame["name"]) for frame in entry.get("frames", [])),
    }


class CollectiveWatch:
    def __init__(self) -> None:
        self.backends: set[str] = set()
        self.lock = threading.Lock()
        self.finished = False
        self.forming = False
        self.calls: list[dict[str, Any]] = []
        private.wrap_group_creation(self._form_group)
        threading.Thread(target=self._poll, daemon=True).start()

    def _form_group(self, create: Wrapper, *args: Any, **kwargs: Any) -> Any:
        """torch crashes if its record is read while a group, or a group's first collective, is being added to it.

        Gloo's members have just waited for each other, so a first call here orders nothing that was not ordered before.
        """
        with self.lock:
            self.forming = True
        try:
            group, store = create(*args, **kwargs)
            if isinstance(group, dist.ProcessGroup):
                with private.unobserved():
                    self._register_group(group)
            return group, store
        finally:
            self.forming = False

    def _register_group(self, group: dist.ProcessGroup) -> None:
        configuration = dist.get_backend_config(group)
        self.backends = self.backends | {name for name in ("gloo", "nccl") if name in configuration}
        if "nccl" in configuration:
            events.seen.add("nccl_group")
        if "cpu:gloo" in configuration:
            group.allreduce([torch.zeros(1, device="cpu")]).wait()

    def _read_calls(self) -> list[dict[str, Any]]:
        return [
            _describe(backend, entry)
            for backend in sorted(self.backends)
            for record in private.flight_record(backend)
            for entry in record.get("entries", [])
            if not entry["is_p2p"]
        ]

    def _poll(self) -> None:
        while not self.finished:
            before = time.process_time()
            time.sleep(INTERVAL)
            self.report(idle=time.process_time() - before < IDLE_SHARE * INTERVAL)

    def report(self, idle: bool = False) -> None:
        with self.lock:
            frame = sys._current_frames()[threading.main_thread().ident or 0]
            in_torch = any(part in frame.f_code.co_filename for part in ("torch/distributed/", "torch/autograd/"))
            if not self.forming:
                self.calls = self._read_calls()
            members = private.group_members()
            events.send(
                "collectives",
                calls=self.calls,
                groups={f"{backend}:{name}": ranks for backend in self.backends for name, ranks in members.items()},
                blocked=idle and in_torch,
                finished=self.finished,
                site=site_of(frame),
            )

    def finish(self) -> None:
        """Says that this rank will call no further collective."""
        events.flush_output()
        self.finished = True
        self.report()
