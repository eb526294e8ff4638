"""Where times come from: the rank's device, and the counters of delays that are not the rank's own doing."""

import gc
import os
import time
from contextlib import suppress
from typing import Any

import torch


class Moment:
    """A time on the host's clock, and on the GPU's once the code has initialised CUDA."""

    def __init__(self, device: torch.device) -> None:
        self.seconds = time.perf_counter()
        self.event: Any = None
        if device.type == "cuda" and torch.cuda.is_initialized():
            self.event = torch.cuda.Event(enable_timing=True)
            self.event.record(torch.cuda.default_stream((device.index or 0) % torch.cuda.device_count()))

    def query(self) -> bool:
        return self.event is None or bool(self.event.query())

    def elapsed_time(self, later: "Moment") -> float:
        return float(self.event.elapsed_time(later.event)) if self.event else 1000 * (later.seconds - self.seconds)


class Clock:
    """Make it on the main thread, whose wait for a processor it reads."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.collecting = self.collection_began = 0.0
        self.schedule: int | None = None
        with suppress(OSError):
            self.schedule = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        gc.callbacks.append(self._on_collection)

    def _on_collection(self, phase: str, _: object) -> None:
        if phase == "start":
            self.collection_began = time.perf_counter()
        else:
            self.collecting += 1000 * (time.perf_counter() - self.collection_began)

    def now(self) -> Moment:
        """On a GPU, the moment at which it gets through the work queued so far. The host does not wait for it."""
        return Moment(self.device)

    def descheduled(self) -> float:
        """Milliseconds so far in which the main thread could have run, and had no processor. Only Linux says."""
        return 0 if self.schedule is None else int(os.pread(self.schedule, 100, 0).split()[1]) / 1e6
