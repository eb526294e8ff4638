"""Maps the CUDA devices that code names to the CPU, or to the GPUs that exist."""

from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from .. import private
from ..patching import Wrapper, wraps
from ..probe import Probe
from ..process.events import seen
from .cuda_emulation import emulate_cuda
from .gpus import GpuMapping


def rank_device(probe: Probe, rank: int) -> torch.device:
    local = int(probe.rank_env[rank].get("LOCAL_RANK", rank))
    return torch.device("cpu") if probe.device == "cpu" else torch.device("cuda", local % probe.gpu_count)


class Devices:
    def __init__(self, probe: Probe, rank: int) -> None:
        self.probe, self.rank = probe, rank
        self.on_cpu = probe.device == "cpu"
        self.cpu = torch.device("cpu")
        self.gpus = None if self.on_cpu else GpuMapping(probe)

    def place(self, device: Any) -> Any:
        """The device that replaces `device`. Anything but a CUDA device is returned unchanged."""
        name = str(device) if isinstance(device, str | torch.device) else ""
        index = device if type(device) is int else None
        if index is None and not name.startswith("cuda"):
            return device
        if self.gpus is None:
            seen.add("cuda_on_cpu")
            return self.cpu
        if index is None and ":" not in name:
            return device
        return torch.device("cuda", self.gpus.map_index(int(name[5:]) if index is None else index))

    def rules(self) -> dict[Any, Any]:
        def cuda(_: Wrapper, tensor: torch.Tensor, device: Any = None, *__: Any, **___: Any) -> torch.Tensor:
            return tensor.to(self.place("cuda" if device is None else device))

        if not self.on_cpu:
            return {torch.Tensor.cuda: cuda}
        unchanged = dict.fromkeys((torch.Tensor.pin_memory, torch.Tensor.record_stream), lambda _, tensor, *__: tensor)
        return {torch.Tensor.cuda: cuda, **unchanged}

    def install(self) -> None:
        if self.gpus is None:
            emulate_cuda(self.probe, self.rank)
        else:
            self.gpus.install()
        # A script selects its own device, as under torchrun.
        if self.gpus and self.probe.kind == "case":
            torch.cuda.set_device(rank_device(self.probe, self.rank))
        self._map_generators()
        private.map_default_device(self.place)

        @wraps("__init__", DistributedDataParallel)
        def _(init: Wrapper, ddp: Any, module: Any, device_ids: Any = None, *args: Any, **kwargs: Any) -> None:
            placed = [self.place(device) for device in device_ids or []]
            if kwargs.get("output_device") is not None:
                kwargs["output_device"] = None if self.on_cpu else self.place(kwargs["output_device"])
            init(ddp, module, None if self.on_cpu else placed or None, *args, **kwargs)

        @wraps("load", torch)
        def _(load: Wrapper, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
            return load(f, "cpu" if self.on_cpu else self.place(map_location), *args, **kwargs)

    def _map_generators(self) -> None:
        """The constructor takes a device without passing through a TorchFunctionMode."""
        original, place = torch.Generator, self.place

        class Placing(type):
            def __call__(cls, device: Any = "cpu") -> torch.Generator:
                return original(place(device))

            def __instancecheck__(cls, instance: Any) -> bool:
                return isinstance(instance, original)

        vars(torch)["Generator"] = Placing("Generator", (), {})
