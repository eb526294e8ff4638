"""Makes every way of starting a process group join this probe's, on its backend."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import device_mesh, distributed_c10d

from ..patching import Wrapper, wraps
from ..probe import Probe
from ..process.events import seen
from .devices import Devices
from .nccl_emulation import emulate_nccl


def redirect_process_groups(
    probe: Probe, rank: int | None, open_store: Callable[[], dist.Store], devices: Devices
) -> None:
    def note_backend(backend: Any) -> None:
        if "nccl" in str(backend).lower() and probe.backend != "nccl":
            seen.add("nccl_on_gloo")

    def chosen_backend(asked: Any) -> str:
        # A case does not say which backend its code expects, so it may send CPU tensors too.
        if probe.kind == "case" and probe.backend == "nccl" and asked is None:
            return "cpu:gloo,cuda:nccl"
        # Code that asks for Gloo beside its GPUs means to send CPU tensors.
        return str(asked) if probe.backend == "nccl" and "gloo" in str(asked).lower() else probe.backend

    def map_device_id(backend: str, device: Any) -> dict[str, Any]:
        return {"device_id": devices.place(device)} if device is not None and "nccl" in backend else {}

    @wraps("init_process_group", dist, distributed_c10d, device_mesh)
    def _(init: Wrapper, backend: Any = None, *_: Any, device_id: Any = None, **__: Any) -> None:
        if rank is None:
            raise RuntimeError("The reference runs alone, and cannot start a process group.")
        note_backend(backend)
        if not dist.is_initialized():
            chosen = chosen_backend(backend)
            init(chosen, store=open_store(), rank=rank, world_size=probe.ranks, **map_device_id(chosen, device_id))
            seen.add("process_group")

    # Teardown can deadlock, so groups live until their process is killed.
    wraps("destroy_process_group", dist, distributed_c10d)(lambda *_, **__: None)

    @wraps("new_group", dist, distributed_c10d)
    def _(new_group: Wrapper, *args: Any, device_id: Any = None, **kwargs: Any) -> Any:
        if kwargs.get("backend"):
            note_backend(kwargs["backend"])
            kwargs["backend"] = chosen_backend(kwargs["backend"])
        return new_group(*args, **kwargs, **map_device_id(kwargs.get("backend") or probe.backend, device_id))

    @wraps("barrier", dist, distributed_c10d)
    def _(barrier: Wrapper, group: Any = None, async_op: bool = False, device_ids: Any = None, **kwargs: Any) -> Any:
        uses_gpus = probe.backend == "nccl" and isinstance(device_ids, list)
        return barrier(group, async_op, [devices.place(i).index for i in device_ids] if uses_gpus else None, **kwargs)

    if probe.backend == "gloo":
        emulate_nccl()
    if devices.on_cpu:

        @wraps("__init__", device_mesh.DeviceMesh)
        def _(init: Wrapper, self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
            init(self, torch.device(devices.place(device_type)).type, *args, **kwargs)
