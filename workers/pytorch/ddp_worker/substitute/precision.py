"""Keeps CUDA autocast and GradScaler working on a CPU, where torch would switch them, and their bugs, off."""

import os
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from .. import private
from ..patching import Wrapper, wraps
from ..probe import Probe
from ..process.events import seen
from .products import widen_products

LOSSY_HOOKS = ("powerSGD_hook", "quantization_hooks")


def _keep_full_float32(probe: Probe) -> None:
    """TF32 rounds to ten bits, which would hide real faults or raise false ones."""
    # cuBLAS and cuDNN obey this whatever torch requests.
    os.putenv("NVIDIA_TF32_OVERRIDE", "0")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False

    def ignore_setting(_set: Wrapper, *args: Any, **_: Any) -> None:
        if probe.device == "cuda" and args[-1] in (True, "high", "medium", "tf32"):
            seen.add("tf32_off")

    private.wrap_precision_setters(ignore_setting)


def adapt_mixed_precision(probe: Probe, is_reference: bool) -> None:
    if not probe.timed:
        _keep_full_float32(probe)

    @wraps("__init__", torch.autocast)
    def _(
        init: Wrapper, self: Any, device_type: str, dtype: Any = None, enabled: bool = True, *a: Any, **k: Any
    ) -> None:
        if device_type.startswith("cuda") and probe.device == "cpu":
            device_type, dtype = "cpu", dtype or torch.float16
            if enabled:
                seen.add("autocast_on_cpu")
        if enabled and dtype is not torch.float32:
            seen.add("reduced_precision")
            # A compiled model's narrow tensors pass through no mode.
            if probe.device == "cpu" and probe.precision == "as_written" and not torch.compiler.is_compiling():
                widen_products(dtype or torch.get_autocast_dtype("cpu"))
        init(self, device_type, dtype, enabled and probe.precision == "as_written", *a, **k)

    @wraps("__init__", torch.amp.GradScaler)
    def _(init: Wrapper, self: Any, device: Any = "cuda", *args: Any, **kwargs: Any) -> None:
        if str(device).startswith("cuda") and probe.device == "cpu":
            seen.add("scaler_on_cpu")
        init(self, probe.device, *args, **kwargs)
        # The reference takes every step that the ranks take, and a scaler's kernels have no float64.
        if is_reference or probe.precision == "float64":
            init(self, probe.device, enabled=False)

    @wraps("register_comm_hook", DistributedDataParallel)
    def _(register: Wrapper, ddp: Any, state: Any, hook: Any) -> None:
        lossy = getattr(hook, "__module__", "").endswith(LOSSY_HOOKS)
        if lossy:
            seen.update(("reduced_precision", "lossy_hook"))
        if not lossy or probe.precision == "as_written":
            register(ddp, state, hook)
