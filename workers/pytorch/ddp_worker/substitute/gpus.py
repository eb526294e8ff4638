"""The one mapping from the GPU indices that code names to the GPUs that exist.

Code sees a logical GPU for each rank of its machine, or for each entry of the CUDA_VISIBLE_DEVICES that it sets.
Logical GPU i is physical GPU i modulo their count. CUDA stays uninitialised until the code itself uses it.
"""

import itertools
import os
from typing import Any

import torch

from .. import private
from ..environment import get_user_variable, override_variable
from ..patching import Wrapper, wraps
from ..probe import Probe
from ..process.events import seen

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


def _parse_device_list(text: str) -> list[str]:
    """As the driver does, ignores every entry from the first invalid one."""
    entries = (entry.strip() for entry in text.split(","))
    return list(itertools.takewhile(lambda entry: entry.isdigit() or entry.startswith(("GPU-", "MIG-")), entries))


class GpuMapping:
    def __init__(self, probe: Probe) -> None:
        self.initial_value = get_user_variable(VISIBLE_DEVICES)
        allowed = _parse_device_list(self.initial_value or "")[: probe.gpu_count]
        self.available = allowed or [str(index) for index in range(probe.gpu_count)]
        self.default_count = max(probe.gpu_count, int(os.environ.get("LOCAL_WORLD_SIZE", probe.ranks)))
        # The driver reads the variable once, as it is initialised.
        self.final_devices: list[str] | None = None

    def _list_logical_devices(self) -> list[str]:
        """The physical GPU of each logical one."""
        if self.final_devices is not None:
            return self.final_devices
        value, count = get_user_variable(VISIBLE_DEVICES), len(self.available)
        if value is None or value == self.initial_value:
            return [self.available[index % count] for index in range(self.default_count)]
        return [
            self.available[int(entry) % count] if entry.isdigit() and entry not in self.available else entry
            for entry in _parse_device_list(value)
        ]

    def _list_physical_devices(self) -> list[str]:
        return list(dict.fromkeys(self._list_logical_devices()))

    def count_devices(self) -> int:
        return len(self._list_logical_devices())

    def map_index(self, index: int) -> int:
        """An index that is invalid for the code stays invalid."""
        if not 0 <= index < self.count_devices():
            return index
        mapped = index % len(self._list_physical_devices())
        if mapped != index:
            seen.add("gpus_shared")
        return mapped

    def _initialize_cuda(self, initialize: Wrapper) -> None:
        self.final_devices = self._list_logical_devices()
        initialize()
        generators = torch.cuda.default_generators
        vars(torch.cuda)["default_generators"] = tuple(
            generators[index % len(generators)] for index in range(self.count_devices())
        )

    def install(self) -> None:
        override_variable(VISIBLE_DEVICES, lambda: ",".join(self._list_physical_devices()), export=True)
        private.wrap_cuda_initialization(self._initialize_cuda)
        private.map_device_indices(self.map_index)

        @wraps("device_count", torch.cuda)
        def _(_count: Wrapper) -> Any:
            return self.count_devices()
